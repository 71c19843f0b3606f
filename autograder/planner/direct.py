"""A person's own arrays and tensors: plan one launch on them with no sandbox, and hand back a launcher's result."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograder.findings import fault
from autograder.plan import Buffer, Plan, Pointer, Result, Target, View
from autograder.planner.launches import Geometry, cuda_launch
from autograder.planner.nvrtc import compile_kernel
from autograder.planner.tensor_maps import mapped_tensors


def as_array(value: Any) -> Any:
    """Return a torch tensor on the CPU as the NumPy array that shares its memory, and any other value as it is."""
    if not is_tensor(value):
        return np.asarray(value) if hasattr(value, "__dlpack__") else value
    if value.device.type != "cpu":
        message = f"A tensor lives on {value.device}, and the course copies arrays to the device itself."
        raise fault("launch_error", message, advice="Pass its `.cpu()`, or a NumPy array.")
    bits = getattr(sys.modules["torch"], f"int{8 * min(value.itemsize, 8)}")  # NumPy cannot take bfloat16 from torch
    return value.detach().view(bits).numpy().view(numpy_dtype(str(value.dtype).removeprefix("torch.")))


def numpy_dtype(name: str) -> np.dtype:
    """Return the dtype that torch calls `name`. Packed pairs of FP4 are bytes."""
    import ml_dtypes  # slow to import, and every command imports the planner

    return np.dtype(getattr(ml_dtypes, name, "uint8" if name.endswith("_x2") else name))


def is_tensor(value: object) -> bool:
    """Return whether a value is a torch tensor, without importing torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def plan_launch(
    source: str, name: str, geometry: Geometry, args: Sequence[object], target: Target
) -> tuple[Plan, dict[str, np.ndarray]]:
    """Return the plan, and the array behind each of its buffers. An array that is passed twice is one buffer."""
    names: dict[int, str] = {}
    arrays: dict[str, np.ndarray] = {}
    values = args if isinstance(args, tuple | list) else ()
    labels = _parameter_names(source, name, len(values))
    for name_of_parameter, given in zip(labels, values, strict=True):
        maps = mapped_tensors(given)
        for number, value in enumerate([each.tensor for each in maps] or [given]):
            if isinstance(array := as_array(value), np.ndarray):
                label = names.setdefault(id(value), name_of_parameter + f"#{number}" * (len(maps) > 1))
                arrays[label] = _with_its_gaps(array) if maps else arrays.get(label, array)

    def locate(value: object) -> tuple[Pointer, str] | None:
        buffer = names.get(id(value))
        return None if buffer is None else (Pointer(buffer=buffer), arrays[buffer].dtype.name)

    launch = cuda_launch(compile_kernel(source, name, target), geometry, args, locate, target)
    buffers = {buffer: Buffer(nbytes=array.nbytes, itemsize=array.itemsize) for buffer, array in arrays.items()}
    return Plan(buffers=buffers, steps=(launch,)), arrays


def returned_by(
    plan: Plan, memory: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray], args: Sequence[object]
) -> Any:
    """Return what a plan's launcher returns, once the plan has run: tensors if any of `args` is one, or else arrays."""

    def value_of(result: Result) -> Any:
        if not isinstance(result, View):
            return result
        dtype, given = numpy_dtype(result.dtype), arrays.get(result.start.buffer)
        data = given if given is not None and given.flags.c_contiguous else memory[result.start.buffer]
        strides = [stride * dtype.itemsize for stride in result.strides]
        array = np.ndarray(result.shape, dtype, data.reshape(-1).view(np.uint8), result.start.offset, strides)
        if not any(map(is_tensor, args)):
            return array
        torch = sys.modules["torch"]
        return torch.from_numpy(array.view(f"i{dtype.itemsize}")).view(getattr(torch, result.dtype))

    return tuple(map(value_of, plan.returned)) if isinstance(plan.returned, tuple) else value_of(plan.returned)


def _with_its_gaps(array: np.ndarray) -> np.ndarray:
    """Return the memory from a view's first element to its last, since a tensor map follows the view's own strides."""
    if array.flags.c_contiguous:
        return array
    span = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return np.lib.stride_tricks.as_strided(array, (span // array.itemsize + 1,), (array.itemsize,))


def _parameter_names(source: str, kernel: str, count: int) -> list[str]:
    """Return the kernel's parameter names for reports, or positions if its parameter list is too hard to read."""
    listed = re.search(rf"__global__[^;{{]*?\b{re.escape(kernel.partition('<')[0])}\s*\(([^()/]*)\)", source)
    names = re.findall(r"(\w+)\s*(?:,|$)", listed[1]) if listed else []
    return names if len(set(names)) == len(names) == count else [f"args[{position}]" for position in range(count)]
