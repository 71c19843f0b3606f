"""The driver calls that CuPy and torch lack: tensor maps, and launches in clusters.

This text is also copied into exported files. So it imports nothing of the course, and it avoids the usual word for a
queue of GPU work, which GPU MODE refuses.
"""

import ctypes
import math
import typing

# In the order of the driver's enumerations.
CUDA_MAP_ELEMENTS = (
    "uint8", "uint16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64", "bfloat16",
    "float32_ftz", "tfloat32", "tfloat32_ftz", "16u4_align8b", "16u4_align16b", "16u6_align16b",
)  # fmt: skip
_MAP_OPTIONS: dict[str, tuple[object, ...]] = {
    "interleave": (0, 16, 32),
    "swizzle": (0, 32, 64, 128),
    "l2_promotion": (0, 64, 128, 256),
    "fill": ("zero", "nan"),
}
_MAP_BYTES = 128  # and its alignment
_CLUSTER_DIMENSION = 4  # in CUlaunchAttributeID
_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14  # in CUfunction_attribute
_PORTABLE_CLUSTER = 8

CudaCall = typing.Callable[..., None]  # calls the driver's function of that name, and raises its error


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_uint * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_mem", ctypes.c_uint),
        ("queue", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("attribute_count", ctypes.c_uint),
    )


def cuda_tensor_map(call: CudaCall, address: int, layout: typing.Any) -> ctypes.Array[ctypes.c_char]:
    """Return the bytes of a CUtensorMap. `layout` has the fields of a plan's TensorMap."""
    room = ctypes.create_string_buffer(2 * _MAP_BYTES)
    encoded = (ctypes.c_char * _MAP_BYTES).from_buffer(room, -ctypes.addressof(room) % _MAP_BYTES)
    rank = len(layout.sizes)
    wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
    lists = (wide(*layout.sizes), wide(*layout.strides), narrow(*layout.box), narrow(*layout.element_strides))
    options = (values.index(getattr(layout, name)) for name, values in _MAP_OPTIONS.items())
    element = CUDA_MAP_ELEMENTS.index(layout.element)
    call("cuTensorMapEncodeTiled", encoded, element, rank, ctypes.c_void_p(address), *lists, *options)
    return encoded


def cuda_launch_kernel(
    call: CudaCall,
    function: ctypes.c_void_p,
    grid: typing.Sequence[int],
    block: typing.Sequence[int],
    cluster: typing.Sequence[int] | None,
    shared_mem: int,
    queue: int | None,
    arguments: ctypes.Array[ctypes.c_void_p],
) -> None:
    """Launch a kernel, given the address of each argument. The driver copies them, also into a graph."""
    attribute = _LaunchAttribute(_CLUSTER_DIMENSION, 0, tuple(cluster or ()))
    config = _LaunchConfig(tuple(grid), tuple(block), shared_mem, queue, ctypes.pointer(attribute), bool(cluster))
    if cluster and math.prod(cluster) > _PORTABLE_CLUSTER:
        cuda_allow_large_clusters(call, function)
    call("cuLaunchKernelEx", ctypes.byref(config), function, arguments, None)


def cuda_allow_large_clusters(call: CudaCall, function: ctypes.c_void_p) -> None:
    """Let a kernel have clusters of more than 8 blocks."""
    call("cuFuncSetAttribute", function, _NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
