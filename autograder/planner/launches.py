"""Turn one kernel call into a Launch, refusing what a card would refuse or silently misread."""

import math
import numbers
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograder.cards import BLACKWELL, HOPPER, advice_for_more
from autograder.findings import AnswerError, Finding, fault
from autograder.plan import (
    MAX_BLOCK,
    MAX_CLUSTER,
    MAX_GRID,
    MAX_MAPS,
    MAX_THREADS,
    PACKED_MAP_BITS,
    Argument,
    Dim3,
    Kernel,
    Launch,
    Pointer,
    Scalar,
    Target,
    TensorMap,
    TensorMapArray,
    is_usual_block,
    maps_in,
)
from autograder.planner.nvrtc import Compiled, Parameter
from autograder.planner.tensor_maps import MappedTensor, mapped_tensors

NULL = Scalar(data=bytes(8))

# Gives the address and element type of an array, or None for a value that is no array.
Locate = Callable[[object], tuple[Pointer, str] | None]


@dataclass(frozen=True)
class Geometry:
    grid: Any
    block: Any
    shared_mem: int = 0
    cluster: Any = None


def make_launch(kernel: Kernel, geometry: Geometry, args: Sequence[Argument], target: Target) -> Launch:
    grid, block = _dim3("grid", geometry.grid, MAX_GRID), _dim3("block", geometry.block, MAX_BLOCK)
    if math.prod(block) > MAX_THREADS:
        raise fault("launch_error", f"A block of {block} has {math.prod(block)} threads; the limit is {MAX_THREADS}.")
    shared_mem = geometry.shared_mem
    if not isinstance(shared_mem, numbers.Integral) or not 0 <= shared_mem <= target.shared_limit:
        raise fault(
            "launch_error",
            f"The launch asks for {shared_mem} bytes of shared memory; a block can have {target.shared_limit}.",
            advice=advice_for_more(shared_bytes=shared_mem) if isinstance(shared_mem, int) and shared_mem > 0 else "",
        )
    for each in (each for argument in args for each in maps_in(argument)):
        _require("tensor maps", HOPPER, target)
        if each.element in PACKED_MAP_BITS:
            _require(f"tensor maps of {each.element}", BLACKWELL, target)
        if each.box_bytes > target.shared_limit:
            message = f"A tensor map has a box of {each.box_bytes} bytes; a block can have {target.shared_limit}."
            raise fault("launch_error", message)
    cluster = _cluster(kernel, geometry.cluster, grid, target)
    return Launch(kernel=kernel, grid=grid, block=block, args=tuple(args), shared_mem=int(shared_mem), cluster=cluster)


def _cluster(kernel: Kernel, asked: Any, grid: Dim3, target: Target) -> Dim3:
    """Return the size of a cluster, which the launch or the kernel's own `__cluster_dims__` gives."""
    header = kernel.ptx.partition(f".entry {kernel.entry}(")[2].partition("{")[0]
    declared = re.search(r"\.reqnctapercluster ([\d, ]+)", header)
    required = _dim3("cluster", [int(size) for size in declared[1].split(",")], MAX_GRID) if declared else None
    if asked is None and required is None and ".explicitcluster" in header:
        raise fault(
            "launch_error", f"{kernel.name} has __cluster_dims__() with no size, so the launch needs `cluster=`."
        )
    cluster = (required or (1, 1, 1)) if asked is None else _dim3("cluster", asked, MAX_GRID)
    if required and cluster != required:
        message = f"{kernel.name} is declared with clusters of {required}, and the launch asks for {cluster}."
        raise fault("launch_error", message, advice="Leave out `cluster=`: the kernel's own size is used.")
    if math.prod(cluster) > 1:
        _require("clusters", HOPPER, target)
    rank = re.search(r"\.maxclusterrank (\d+)", header)
    if math.prod(cluster) > (limit := min(int(rank[1]), MAX_CLUSTER) if rank else MAX_CLUSTER):
        raise fault("launch_error", f"A cluster of {cluster} has {math.prod(cluster)} blocks; the limit is {limit}.")
    if any(map(operator.mod, grid, cluster)):
        advice = "The grid counts blocks, not clusters. Round it up to whole clusters."
        raise fault("launch_error", f"A grid of {grid} does not divide into clusters of {cluster}.", advice=advice)
    return cluster


def _require(feature: str, arch: int, target: Target) -> None:
    if target.arch < arch:
        message = f"This card is sm_{target.arch}, and {feature} need sm_{arch}."
        raise fault("launch_error", message, advice=advice_for_more(arch=arch))


def tensor_map(mapped: MappedTensor, locate: Locate) -> TensorMap:
    located = locate(mapped.tensor)
    if located is None:
        raise fault("launch_error", "A tensor map describes an array that lives on the CPU.")
    return mapped.layout.model_copy(update={"start": located[0]})


def cuda_launch(compiled: Compiled, geometry: Geometry, args: object, locate: Locate, target: Target) -> Launch:
    name, parameters = compiled.kernel.name, compiled.parameters
    if not isinstance(args, tuple | list):
        raise fault("launch_error", f"Pass the arguments of {name} as a tuple, such as (a, b, n) or (a,).")
    if len(args) != len(parameters):
        raise fault("launch_error", f"{name} takes {len(parameters)} arguments, and the launch passes {len(args)}.")
    bound = [
        _argument(f"Argument {position} of {name}", parameter, value, locate)
        for position, (parameter, value) in enumerate(zip(parameters, args, strict=True), start=1)
    ]
    _refuse_swapped(geometry)
    return make_launch(compiled.kernel, geometry, bound, target)


def _refuse_swapped(geometry: Geometry) -> None:
    """Raise if the grid and block look exchanged. That gives as many threads in all, so small inputs would pass."""
    grid, block = _dim3("grid", geometry.grid, MAX_GRID), _dim3("block", geometry.block, (MAX_GRID[0],) * 3)
    if math.prod(block) > MAX_THREADS and is_usual_block(grid):
        message = f"The block is {geometry.block}, and a block can have only {MAX_THREADS} threads."
        advice = (
            f"The grid is {geometry.grid}, which looks like a block: have the two changed places? "
            "A launch is kernel(grid, block, args): first how many blocks, and then the threads in each."
        )
        raise AnswerError(Finding(kind="launch_error", message=message, advice=advice, cause="grid_and_block_swapped"))


def scalar(label: str, dtype: np.dtype, value: Any) -> Scalar:
    """Encode `value` in the width and format that the kernel declares."""
    if dtype.kind == "f" and isinstance(value, numbers.Real):
        return Scalar(data=dtype.type(value).tobytes())
    if not isinstance(value, numbers.Integral | np.bool_):
        advice = "In Python, / gives a float; // gives a whole number." if isinstance(value, float) else ""
        raise fault("launch_error", f"{label} is a {dtype} number, and the launch passes {value!r}.", advice=advice)
    if not np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:
        raise fault("launch_error", f"{label} is an {dtype}, which cannot hold {value}.")
    return Scalar(data=dtype.type(value).tobytes())


def _argument(label: str, parameter: Parameter, value: object, locate: Locate) -> Argument:
    if parameter.is_tensor_map and not parameter.pointer:
        if not isinstance(value, MappedTensor):
            advice = "Make one with kernels.tensor_map(tensor, box), and check the order of the arguments."
            advice = "For a list of maps, declare `const CUtensorMap* maps`." if mapped_tensors(value) else advice
            raise fault(
                "launch_error", f"{label} is a CUtensorMap, and the launch passes no tensor map.", advice=advice
            )
        return tensor_map(value, locate)
    if maps := mapped_tensors(value):
        if parameter.is_tensor_map:
            if len(maps) > MAX_MAPS:
                raise fault("launch_error", f"{label} is given {len(maps)} tensor maps; the limit is {MAX_MAPS}.")
            return TensorMapArray(maps=tuple(tensor_map(each, locate) for each in maps))
        advice = "Declare it as `const __grid_constant__ CUtensorMap map`, with <cuda.h>, and give TMA `&map`."
        raise fault("launch_error", f"{label} is no CUtensorMap, and the launch passes a tensor map.", advice=advice)
    array = locate(value)
    if not parameter.pointer:
        if array is not None:
            raise fault("launch_error", f"{label} is a number, and the launch passes an array. Check their order.")
        if parameter.dtype is None:
            raise fault("launch_error", f"{label} is a struct or a vector. Pass its fields one by one.")
        return scalar(label, parameter.dtype, value)
    if value is None:
        return NULL
    if array is None:
        raise fault("launch_error", f"{label} is a pointer, and the launch passes {value!r:.40}. Check their order.")
    pointer, dtype = array
    if parameter.dtype is not None and _misreads(parameter.dtype, dtype):
        raise fault(
            "launch_error",
            f"{label} points to {parameter.dtype} values, and the array holds {dtype}.",
            advice=f"A kernel sees only bytes. Make the array with dtype={parameter.dtype}, or change the parameter.",
        )
    return pointer


def _misreads(declared: np.dtype, actual: str) -> bool:
    """Return whether a pointer's type is surely wrong for the array. Reading narrow values as wider integers is not."""
    if declared.kind == "f":
        return actual != declared.name
    return declared.itemsize == 4 and actual in ("int64", "float64")


def _dim3(label: str, value: Any, limits: Dim3) -> Dim3:
    try:
        sizes = [operator.index(size) for size in (value if isinstance(value, tuple | list) else (value,))]
    except TypeError:
        raise fault(
            "launch_error",
            f"The {label} is {value!r:.60}, and it must hold whole numbers.",
            advice="A launch is kernel(grid, block, args). In Python, / gives a float; // gives a whole number.",
        ) from None
    if not 1 <= len(sizes) <= 3:
        raise fault("launch_error", f"The {label} has {len(sizes)} dimensions; it can have 1, 2 or 3.")
    if min(sizes) < 1:
        advice = "Dividing with // rounds down, to 0 for a small input. Round up."
        raise fault("launch_error", f"The {label} is {tuple(sizes)}, so nothing would run.", advice=advice)
    x, y, z = [*sizes, 1, 1][:3]
    if any(size > limit for size, limit in zip((x, y, z), limits, strict=True)):
        raise fault("launch_error", f"The {label} is {tuple(sizes)}; the limits are {limits}.")
    return x, y, z
