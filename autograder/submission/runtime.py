"""`kernels` for an exported answer. This text is copied into the file, after that of devices/gpu/driver_calls.py.

It calls the two libraries that a CUDA build of torch relies on: NVRTC and the driver. torch's own helper
for that passes every Python float as a double and every int in 32 bits, whatever the kernel declares.
"""

import ctypes
import functools
import os
import pathlib
import re
import shutil
import struct
import types
import typing

import torch

from autograder.devices.gpu.driver_calls import (
    CUDA_MAP_ELEMENTS,
    cuda_allow_large_clusters,
    cuda_launch_kernel,
    cuda_tensor_map,
)

# By the codes of kernel_course.h. Anything from 1000 on is a pointer.
_PACKING = {101: "b", 102: "h", 104: "i", 108: "q", 201: "B", 202: "H", 204: "I", 208: "Q"}
_PACKING |= {302: "e", 304: "f", 308: "d"}
_TENSOR_MAP = 400
_MAX_DYNAMIC_SHARED_SIZE = 8  # in the driver's CUfunction_attribute
_NVIDIA_WHEELS = pathlib.Path(torch.__file__).parents[1] / "nvidia"


@functools.cache
def _cuda_library(name: str) -> ctypes.CDLL:
    if name == "cu":
        return ctypes.CDLL("libcuda.so.1")
    major = (torch.version.cuda or "").partition(".")[0]
    for builtins in _NVIDIA_WHEELS.glob(f"*/lib/libnvrtc-builtins.so.{major}.*"):
        ctypes.CDLL(str(builtins))  # NVRTC asks for this by name, and does not look in its own folder
    return ctypes.CDLL(str(next(_NVIDIA_WHEELS.glob(f"*/lib/libnvrtc.so.{major}"), f"libnvrtc.so.{major}")))


def _cuda_call(function: str, *args: object) -> None:
    if status := getattr(_cuda_library("nvrtc" if function.startswith("nvrtc") else "cu"), function)(*args):
        raise RuntimeError(f"{function} failed with error {status}")


def _cuda_include_options() -> list[str]:
    """Return include flags for the headers that came with torch, which match its NVRTC, and then the toolkit's."""
    roots = sorted(_NVIDIA_WHEELS.glob("*"))
    nvcc = shutil.which("nvcc")
    toolkits = (os.environ.get("CUDA_HOME"), nvcc and pathlib.Path(nvcc).resolve().parents[1], "/usr/local/cuda")
    roots += [pathlib.Path(toolkit) for toolkit in toolkits if toolkit]
    folders = (root / part for root in roots for part in ("include", "include/cccl"))
    return [f"--include-path={folder}" for folder in folders if folder.is_dir()]


def _c_strings(texts: typing.Collection[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def _nvrtc_output(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _cuda_call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    _cuda_call(f"nvrtcGet{what}", program, data)
    return data.raw


def _nvrtc_compile(source: str, headers: dict[str, str], name: str, arch: int) -> tuple[bytes, bytes, list[int], str]:
    """Return the cubin, the kernel's name in it, a code for the type of each of its parameters, and the PTX."""
    names = (name, f"&kernel_course::signature<decltype(kernel_course::codes(&{name}))>")
    options = [f"--gpu-architecture=sm_{arch}{'a' if arch >= 90 else ''}", "--std=c++17", "--device-int128"]
    options += ["--pre-include=kernel_course.h", *_cuda_include_options()]
    program, entry, signature = ctypes.c_void_p(), ctypes.c_char_p(), ctypes.c_char_p()
    included = (len(headers), _c_strings(headers.values()), _c_strings(headers))
    _cuda_call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"answer.cu", *included)
    try:
        for expression in names:
            _cuda_call("nvrtcAddNameExpression", program, expression.encode())
        if _cuda_library("nvrtc").nvrtcCompileProgram(program, len(options), _c_strings(options)):
            raise RuntimeError(f"{name} does not compile:\n{_nvrtc_output(program, 'ProgramLog')[:-1].decode()}")
        for expression, lowered in zip(names, (entry, signature), strict=True):
            _cuda_call("nvrtcGetLoweredName", program, expression.encode(), ctypes.byref(lowered))
        codes = [int(code) for code in re.findall(rb"Li(\d+)E", signature.value or b"")]
        return _nvrtc_output(program, "CUBIN"), entry.value or b"", codes, _nvrtc_output(program, "PTX")[:-1].decode()
    finally:
        _cuda_call("nvrtcDestroyProgram", ctypes.byref(program))


def _sizes(sizes: typing.Any) -> list[int]:
    return [*map(int, sizes if isinstance(sizes, tuple | list) else (sizes,))]


def _three_sizes(sizes: typing.Any) -> list[int]:
    return [*_sizes(sizes), 1, 1][:3]


def _address(argument: typing.Any) -> int:
    """Return where a tensor is on the card, or a tensor map or a list of them."""
    if not isinstance(argument, torch.Tensor):
        maps = argument if isinstance(argument, tuple | list) else [argument]
        argument = _maps_on_card(b"".join(map(bytes, maps)))
    return int(argument.data_ptr())


@functools.lru_cache(maxsize=1024)
def _maps_on_card(maps: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(maps), dtype=torch.uint8).cuda()


class _LoadedKernel:
    """`kernel(grid, block, args, shared_mem=0, cluster=None)`. It joins the GPU's default queue, like torch."""

    def __init__(self, image: bytes, entry: bytes, codes: list[int], arch: int) -> None:
        """Load the kernel `entry` from `image`, which is a cubin or PTX."""
        torch.cuda.synchronize()  # makes torch's context current in this thread
        module, self._function = ctypes.c_void_p(), ctypes.c_void_p()
        _cuda_call("cuModuleLoadData", ctypes.byref(module), image)
        _cuda_call("cuModuleGetFunction", ctypes.byref(self._function), module, entry)
        self._has_clusters = arch >= 90
        if self._has_clusters:  # for `__cluster_dims__`, which no launch mentions
            cuda_allow_large_clusters(_cuda_call, self._function)
        self._shared_mem = 0
        self._codes = codes
        self._maps = [index for index, code in enumerate(codes) if code == _TENSOR_MAP]
        # Each argument has a slot of 8 bytes, which the driver copies at the launch. A tensor map has its own memory.
        formats = ["Q" if code >= _TENSOR_MAP else _PACKING[code] for code in codes]
        self._layout = struct.Struct("<" + "".join(f"{form}{8 - struct.calcsize(form)}x" for form in formats))
        self._slots = ctypes.create_string_buffer(self._layout.size)
        start = ctypes.addressof(self._slots)
        self._addresses = (ctypes.c_void_p * len(codes))(*range(start, start + self._layout.size, 8))

    def __call__(
        self,
        grid: object,
        block: object,
        args: typing.Sequence[typing.Any],
        shared_mem: int = 0,
        cluster: object = None,
    ) -> None:
        if shared_mem > self._shared_mem:
            _cuda_call("cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_SIZE, int(shared_mem))
            self._shared_mem = shared_mem
        values = (
            arg if code < _TENSOR_MAP else 0 if arg is None or code == _TENSOR_MAP else _address(arg)
            for code, arg in zip(self._codes, args, strict=True)
        )
        self._layout.pack_into(self._slots, 0, *values)
        for index in self._maps:
            self._addresses[index] = ctypes.addressof(args[index])
        cluster = cluster if self._has_clusters or _three_sizes(cluster or 1) != [1, 1, 1] else None
        sizes = _three_sizes(grid), _three_sizes(block), None if cluster is None else _three_sizes(cluster)
        cuda_launch_kernel(_cuda_call, self._function, *sizes, int(shared_mem), None, self._addresses)


class _ExportedKernels:
    """`kernels.NAME` and `kernels["NAME<32>"]`, each compiled for the present card when it is first used."""

    def __init__(self, source: str, headers: dict[str, str]) -> None:
        self._compiled = functools.cache(lambda name: _nvrtc_compile(source, headers, name, self.target.arch))
        self._loaded: dict[str, _LoadedKernel] = {}

    @functools.cached_property
    def target(self) -> types.SimpleNamespace:
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        return types.SimpleNamespace(
            arch=10 * card.major + card.minor,
            sm_count=card.multi_processor_count,
            sm_warps=card.max_threads_per_multi_processor // 32,
            shared_limit=card.shared_memory_per_block_optin,
            simulated=False,
        )

    def tensor_map(
        self,
        tensor: torch.Tensor,
        box: typing.Any,
        *,
        element: str | None = None,
        element_strides: typing.Any = None,
        **options: object,
    ) -> ctypes.Array[ctypes.c_char]:
        dtype, itemsize = str(tensor.dtype).removeprefix("torch."), tensor.element_size()
        bits = int(element[3]) if element and element.startswith("16u") else 8  # 16u4 and 16u6 are packed into bytes
        layout = types.SimpleNamespace(
            element=element or (dtype if dtype in CUDA_MAP_ELEMENTS else f"uint{8 * itemsize}"),
            sizes=[tensor.shape[-1] * 8 // bits, *tensor.shape[-2::-1]],
            strides=[stride * itemsize for stride in tensor.stride()[-2::-1]],
            box=_sizes(box)[::-1],
            element_strides=_sizes(element_strides or [1] * tensor.dim())[::-1],
            **{"swizzle": 0, "fill": "zero", "l2_promotion": 0, "interleave": 0} | options,
        )
        return cuda_tensor_map(_cuda_call, tensor.data_ptr(), layout)

    def __getitem__(self, name: str) -> _LoadedKernel:
        if name not in self._loaded:
            self._loaded[name] = _LoadedKernel(*self._compiled(name)[:3], self.target.arch)
        return self._loaded[name]

    def __getattr__(self, name: str) -> _LoadedKernel:
        if name.startswith("_") or name == "target":
            raise AttributeError(name)
        return self[name]
