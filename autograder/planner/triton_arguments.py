"""Turn the arguments of a Triton or Gluon launch into the parameters of its PTX, as Triton's own launcher does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from triton.backends.nvidia.driver import make_tensordesc_arg
from triton.runtime import _allocation

from autograder.findings import fault
from autograder.plan import MAP_ELEMENTS, Argument, Target
from autograder.planner.launches import NULL, scalar, tensor_map
from autograder.planner.recorder import Recorder
from autograder.planner.tensor_maps import described
from autograder.planner.torch_card import REGISTERS, WARP_SIZE

_SCALAR_TYPES = {"i1": "u1", "u1": "u1", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "fp32": "f4", "fp64": "f8"}
_SWIZZLES = (0, 32, 64, 128)  # bytes, by CUtensorMapSwizzle
_L2_PROMOTION = 128  # bytes, which Triton asks for in every map


@dataclass(frozen=True)
class _Encoding:
    """What Triton asks its driver to encode. Sequences have the outermost dimension first, and count elements."""

    address: int
    swizzle: int
    itemsize: int
    element: int
    box: Sequence[int]
    sizes: Sequence[int]
    strides: Sequence[int]
    fills_with_nan: int


class StandInUtils:
    """Stands for the C functions of Triton's driver."""

    fill_tma_descriptor = fill_tma_descriptor_tiled = _Encoding  # Triton 3.6 has the first name, and 3.7 the second

    def __init__(self, target: Target) -> None:
        self._target = target

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self._target.shared_limit,
            "max_num_regs": REGISTERS,
            "multiprocessor_count": self._target.sm_count,
            "warpSize": WARP_SIZE,
        }


def bind(recorder: Recorder, compiled: Any, values: Mapping[str, object], grid: Sequence[int]) -> list[Argument]:
    """Return one argument for each parameter of the compiled kernel."""
    metadata = compiled.metadata
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())  # none on a card without TMA
    bound = [
        argument
        for name, kind in compiled.src.signature.items()
        for argument in _arguments(recorder, name, kind, values[name], layouts)
    ]
    # Every Triton kernel ends in two more pointers: its own scratch, and its profiler's.
    if nbytes := metadata.global_scratch_size * metadata.num_ctas * math.prod(grid):
        return [*bound, _scratch(recorder, nbytes, metadata.global_scratch_align), NULL]
    return [*bound, NULL, NULL]


def _arguments(recorder: Recorder, name: str, kind: Any, value: Any, layouts: Iterator[Any]) -> Iterator[Argument]:
    if isinstance(kind, tuple):
        for item_kind, item in zip(kind, value, strict=True):
            yield from _arguments(recorder, name, item_kind, item, layouts)
    elif kind.startswith("tensordesc"):
        yield from _descriptor(recorder, name, value, next(layouts, None))
    elif kind != "constexpr":
        yield _plain(recorder, name, kind, value)


def _plain(recorder: Recorder, name: str, kind: str, value: object) -> Argument:
    if located := recorder.locate(value):
        return located[0]
    if kind not in _SCALAR_TYPES:
        message = f"`{name}` has the type {kind}. The planner passes only tensors, descriptors and numbers."
        raise fault("unsupported", message)
    return scalar(f"`{name}`", np.dtype(_SCALAR_TYPES[kind]), value)


def _descriptor(recorder: Recorder, name: str, descriptor: Any, layout: Any) -> Iterator[Argument]:
    """Yield a tensor map, or without TMA a pointer and what describes it, and then the sizes and strides."""
    first, *numbers = make_tensordesc_arg(descriptor, layout)
    rank = len(descriptor.shape)
    kinds = [*("i1" if isinstance(x, bool) else "i64" for x in numbers[: -2 * rank]), *["i32"] * rank, *["i64"] * rank]
    if isinstance(first, _Encoding):
        yield _encoded(recorder, descriptor.base, first)
    else:
        yield _plain(recorder, name, "pointer", first)
    for kind, number in zip(kinds, numbers, strict=True):
        yield _plain(recorder, name, kind, number)


def _encoded(recorder: Recorder, base: torch.Tensor, asked: _Encoding) -> Argument:
    mapped = described(
        base,
        offset=int(base.storage_offset()) * base.element_size(),
        element=list(MAP_ELEMENTS)[asked.element],
        sizes=asked.sizes,
        strides=[stride * asked.itemsize for stride in asked.strides[:-1]],
        box=asked.box,
        element_strides=[1] * len(asked.box),
        swizzle=_SWIZZLES[asked.swizzle],
        l2_promotion=_L2_PROMOTION,
        fill="nan" if asked.fills_with_nan else "zero",
    )
    return tensor_map(mapped, recorder.locate)


def _scratch(recorder: Recorder, nbytes: int, alignment: int) -> Argument:
    """Return memory for descriptors that the kernel makes: from `triton.set_allocator`'s function, if there is one."""
    allocator = _allocation._allocator.get()
    if isinstance(allocator, _allocation.NullAllocator):
        scratch = torch.empty(nbytes, dtype=torch.uint8, device="meta")
    else:
        scratch = allocator(nbytes, alignment, 0)
    located = recorder.locate(scratch)
    if located is None or scratch.numel() * scratch.element_size() < nbytes:
        advice = 'Return torch.empty(size, dtype=torch.int8, device="cuda").'
        raise fault("launch_error", f"Triton's allocator must return a tensor of {nbytes} bytes.", advice=advice)
    return located[0]
