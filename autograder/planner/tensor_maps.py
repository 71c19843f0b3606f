"""Describe a tensor to the tensor memory accelerator (TMA), refusing what the driver would refuse."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from autograder.findings import fault
from autograder.plan import MAP_ELEMENTS, PACKED_MAP_BITS, Pointer, TensorMap

_LAYOUT_ADVICE = (
    "TMA needs every row of the tensor to start at a multiple of 16 bytes. A row of the box, which is its last side, "
    "takes a multiple of 16 bytes too, and with a swizzle no more than the swizzle's."
)


@dataclass(frozen=True, repr=False)
class MappedTensor:
    """What `kernels.tensor_map` returns. Its buffer gets a name when a kernel is given it."""

    tensor: Any
    layout: TensorMap

    def __repr__(self) -> str:
        return f"<tensor map of {self.layout.sizes[::-1]} in boxes of {self.layout.box[::-1]}>"


def mapped_tensors(argument: Any) -> list[MappedTensor]:
    """Return the maps in a launch's argument: itself, the members of a list of maps, or none."""
    members = argument if isinstance(argument, tuple | list) else [argument]
    return list(members) if all(isinstance(each, MappedTensor) for each in members) else []


def map_tensor(tensor: Any, box: Any, element: str | None, element_strides: Any = None, **options: Any) -> MappedTensor:
    """Describe a torch tensor or a NumPy array. The box and the element strides are in the order of its shape."""
    if isinstance(tensor, np.ndarray):
        dtype, itemsize, offset = tensor.dtype.name, tensor.itemsize, 0
        strides = list(tensor.strides)
    elif hasattr(tensor, "storage_offset"):
        dtype, itemsize = str(tensor.dtype).removeprefix("torch."), tensor.element_size()
        strides, offset = [stride * itemsize for stride in tensor.stride()], tensor.storage_offset() * itemsize
    else:
        message = f"A tensor map describes a tensor, and this one is given {tensor!r:.40}."
        raise fault("launch_error", message, advice="Write kernels.tensor_map(tensor, box).")
    if strides and strides[-1] != itemsize and tensor.shape[-1] > 1:
        message = "A tensor map needs a tensor whose last dimension is contiguous."
        raise fault("launch_error", message, advice="Map the tensor as it lies in memory, and not its transpose.")
    element = element or (dtype if dtype in MAP_ELEMENTS else f"uint{8 * itemsize}")  # a copy only moves their bits
    if MAP_ELEMENTS.get(element, itemsize) != itemsize:
        raise fault("launch_error", f"A tensor of {dtype} cannot be mapped as {element}, which has another size.")
    sides = _whole_numbers("box", box)
    steps = (1,) * len(sides) if element_strides is None else _whole_numbers("element strides", element_strides)
    sizes = list(tensor.shape)
    if element in PACKED_MAP_BITS and sizes:
        sizes[-1] = sizes[-1] * 8 // PACKED_MAP_BITS[element][0]
    return described(tensor, offset, element, sizes, strides[:-1], sides, steps, **options)


def described(
    tensor: Any,
    offset: int,
    element: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element_strides: Sequence[int],
    **options: Any,
) -> MappedTensor:
    """Check a map whose sequences have the outermost dimension first, and whose offset and strides are bytes."""
    lists = {"sizes": sizes, "strides": strides, "box": box, "element_strides": element_strides}
    fields: dict[str, Any] = {name: tuple(values)[::-1] for name, values in lists.items()} | options
    try:
        layout = TensorMap(start=Pointer(buffer="", offset=offset), element=element, **fields)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"]:
            message = f"The tensor map's {first['loc'][0]} cannot be {first['input']!r:.40}. {first['msg']}."
            raise fault("launch_error", message) from None
        problem = str(first["ctx"]["error"])
        advice = _LAYOUT_ADVICE if " bytes" in problem else ""
        raise fault("launch_error", f"The tensor map cannot be made. {problem}", advice=advice) from None
    return MappedTensor(tensor, layout)


def _whole_numbers(label: str, value: Any) -> tuple[int, ...]:
    try:
        return tuple(operator.index(size) for size in (value if isinstance(value, tuple | list) else (value,)))
    except TypeError:
        message = f"The {label} of a tensor map must be whole numbers, one for each dimension, and not {value!r:.60}."
        raise fault("launch_error", message) from None
