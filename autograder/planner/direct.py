"""Plan one launch of a person's own kernel on their own arrays, with no launcher and so no sandbox."""

import re
from collections.abc import Sequence

import numpy as np

from autograder.plan import Buffer, Plan, Pointer, Target
from autograder.planner.launches import Geometry, cuda_launch
from autograder.planner.nvrtc import compile_kernel
from autograder.planner.tensor_maps import MappedTensor


def as_array(value: object) -> object:
    """Return a torch tensor on the CPU as the NumPy array that shares its memory, and any other value as it is."""
    return np.asarray(value) if hasattr(value, "__dlpack__") else value


def plan_launch(
    source: str, name: str, geometry: Geometry, args: Sequence[object], target: Target
) -> tuple[Plan, dict[str, np.ndarray]]:
    """Return the plan, and the array behind each of its buffers. An array that is passed twice is one buffer."""
    names: dict[int, str] = {}
    arrays: dict[str, np.ndarray] = {}
    values = args if isinstance(args, tuple | list) else ()
    labels = _parameter_names(source, name, len(values))
    for position, given in enumerate(values):
        value = given.tensor if isinstance(given, MappedTensor) else given
        if isinstance(array := as_array(value), np.ndarray):
            label = names.setdefault(id(value), labels[position])
            arrays[label] = _with_its_gaps(array) if isinstance(given, MappedTensor) else arrays.get(label, array)

    def locate(value: object) -> tuple[Pointer, str] | None:
        buffer = names.get(id(value))
        return None if buffer is None else (Pointer(buffer=buffer), arrays[buffer].dtype.name)

    launch = cuda_launch(compile_kernel(source, name, target), geometry, args, locate, target)
    buffers = {buffer: Buffer(nbytes=array.nbytes, itemsize=array.itemsize) for buffer, array in arrays.items()}
    return Plan(buffers=buffers, steps=(launch,)), arrays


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
