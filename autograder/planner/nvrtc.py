"""Compile CUDA C++ with NVRTC, which needs no driver and no GPU."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from autograder.cards import BLACKWELL
from autograder.findings import AnswerError, Site, fault
from autograder.plan import FILE_NAMES, Kernel, Target
from autograder.planner import assembler, headers
from autograder.planner.host_code import device_code

_ERROR = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)$", re.MULTILINE)
_INSTANTIATED = re.compile(rf"at line (\d+) of {re.escape(FILE_NAMES['cuda'])}")
_WARNING = re.compile(rf"^{re.escape(FILE_NAMES['cuda'])}\((\d+)\): warning #(\d+)-D: (.*)$", re.MULTILINE)
_UNUSED_VARIABLE = ("177", "550")  # warnings that seldom explain a wrong result
_ERRORS_SHOWN = 3
_TENSOR_MAP = 400  # among the codes of kernel_course.h
_OWN_ASSEMBLY = re.compile(r'\b_*asm_*\b|#\s*include\s*"')
_TOO_NEW = "_is_not_supported_before_SM_"  # libcu++ calls such a function, which does not exist, on an older card


@dataclass(frozen=True)
class Parameter:
    pointer: bool
    dtype: np.dtype | None  # of the value, or of what is pointed to; None for void, vectors and structs
    is_tensor_map: bool = False


@dataclass(frozen=True)
class Compiled:
    kernel: Kernel
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Resources:
    """What the compiler gives one kernel on one kind of card."""

    registers: int  # for each thread
    shared_bytes: int  # static, for each block
    spilled_bytes: int  # for each thread: values that did not fit in its registers


def check_source(source: str, target: Target) -> None:
    """Raise the compile error of `source`, if it has one."""
    _compile(source, (), target)


@lru_cache(maxsize=64)
def compile_kernel(source: str, name: str, target: Target) -> Compiled:
    """Compile the kernel `name`, which may be a template instance such as `tile<32>`."""
    signature = f"&kernel_course::signature<decltype(kernel_course::codes(&{name}))>"
    ptx, cubin, (entry, mangled), log = _compile(source, (name, signature), target)
    warnings = [(int(line), text) for line, number, text in _WARNING.findall(log) if number not in _UNUSED_VARIABLE]
    kernel = Kernel(name=name, entry=entry, part="cuda", ptx=ptx, cubin=cubin, warnings=tuple(warnings[:_ERRORS_SHOWN]))
    return Compiled(kernel, tuple(_parameter(int(code)) for code in re.findall(r"Li(\d+)E", mangled)))


@lru_cache(maxsize=8)
def debug_build(source: str, name: str, target: Target) -> Kernel:
    """Compile a kernel for the simulator without optimising it, with DWARF in its PTX."""
    ptx, _, (entry,), _ = _run_nvrtc(without_host_code(source, name), (name,), target, debug=True)
    return Kernel(name=name, entry=entry, part="cuda", ptx=ptx)


def resources(source: str, name: str, target: Target) -> Resources:
    _, _, (entry,), log = _compile(source, (name,), target.model_copy(update={"simulated": False}), verbose=True)
    report = log.partition(f"entry function '{entry}'")[2].partition("Compiling entry function")[0]
    found = (re.search(rf"(\d+) {unit}", report) for unit in ("registers", "bytes smem", "bytes spill stores"))
    return Resources(*(int(match[1]) if match else 0 for match in found))


def without_host_code(source: str, wanted: str) -> str:
    """Return what NVRTC can compile of a whole program, with every declaration that the text `wanted` names."""
    return device_code(source, wanted, _include_folders()).source


def warm_up() -> None:
    """Load the compiler and find its headers now, once, and not in every forked child."""
    headers.supplied_headers()
    check_source("", Target(arch=80, sm_count=1, shared_limit=0, simulated=True))


def version() -> str:
    return ".".join(str(number) for number in _call(nvrtc.nvrtcVersion))


def _parameter(code: int) -> Parameter:
    """Read one of the codes that include/kernel_course.h gives to parameter types."""
    pointer, family, size = code // 1000, code // 100 % 10, code % 100
    if code % 1000 == _TENSOR_MAP:
        return Parameter(bool(pointer), None, is_tensor_map=True)
    return Parameter(bool(pointer), np.dtype(f"{'?iuf'[family]}{size}") if family else None)


def _compile(
    source: str, names: tuple[str, ...], target: Target, verbose: bool = False
) -> tuple[str, bytes, list[str], str]:
    """Return the PTX, the cubin, the mangled names and the log. A whole program is compiled without its host code."""
    try:
        return _compile_as_it_is(source, names, target, verbose)
    except AnswerError:
        program = device_code(source, " ".join(names), _include_folders())
        if program.source == source:
            raise
    try:
        return _compile_as_it_is(program.source, names, target, verbose)
    except AnswerError as error:
        raise AnswerError(program.explained(error.finding)) from None


def _compile_as_it_is(
    source: str, names: tuple[str, ...], target: Target, verbose: bool
) -> tuple[str, bytes, list[str], str]:
    """For the simulator, inline PTX is checked too. What only assembling can check is assembled from the start.

    That is a wgmma's need for registers, and all of Blackwell's PTX, which is too new for the quick check.
    """
    real = target.model_copy(update={"simulated": False})
    try:
        if target.simulated and (target.arch >= BLACKWELL or "wgmma" in source):
            ptx, _, mangled, log = _run_nvrtc(source, names, real)
            return ptx, b"", mangled, log
        compiled = _run_nvrtc(source, names, target, verbose)
        if target.simulated and _may_not_assemble(source, compiled[0], target.arch):
            _run_nvrtc(source, names, real)  # its own ptxas has the last word
        return compiled
    except _AssemblyError as error:
        ptx = _run_nvrtc(source, names, target.model_copy(update={"simulated": True}))[0]
        finding = assembler.complaints(str(error), ptx, "cuda")
        raise (AnswerError(finding) if finding else _compile_error(str(error), names)) from None


def _may_not_assemble(source: str, ptx: str, arch: int) -> bool:
    has_assembly = bool(_OWN_ASSEMBLY.search(source) or headers.wrappers_included(source))
    return _TOO_NEW in ptx or (has_assembly and not assembler.is_well_formed(ptx, arch))


class _AssemblyError(Exception):
    """The C++ compiles, and ptxas refuses its PTX. The message is the log."""


def _run_nvrtc(
    source: str, names: tuple[str, ...], target: Target, verbose: bool = False, debug: bool = False
) -> tuple[str, bytes, list[str], str]:
    options = [option.encode() for option in (f"--gpu-architecture={_architecture(target)}", *_options())]
    options += [b"--device-debug"] * debug
    if verbose:  # since 12.9 NVRTC caches what it compiles, and a result from its cache has no log
        options += [b"--ptxas-options=-v", *([b"--no-cache"] if _call(nvrtc.nvrtcVersion) >= [12, 9] else [])]
    (program,) = _call(nvrtc.nvrtcCreateProgram, source.encode(), FILE_NAMES["cuda"].encode(), 0, [], [])
    try:
        for name in names:
            _call(nvrtc.nvrtcAddNameExpression, program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = _read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program).decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            if status != nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
                raise RuntimeError(f"NVRTC failed with {status.name}: {log}")
            log = log.rstrip("\0")
            is_in_ptx = not target.simulated and re.search(r"^ptxas ", log, re.MULTILINE)
            raise _AssemblyError(log) if is_in_ptx else _compile_error(log, names)
        ptx = _read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program).decode().rstrip("\0")
        cubin = b"" if target.simulated else _read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
        mangled = [_call(nvrtc.nvrtcGetLoweredName, program, name.encode())[0].decode() for name in names]
        return ptx, cubin, mangled, log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _architecture(target: Target) -> str:
    return f"{'compute' if target.simulated else 'sm'}_{assembler.suffixed(target.arch)}"


def _compile_error(log: str, names: tuple[str, ...]) -> AnswerError:
    errors = _ERROR.findall(log)
    if errors and (header := Path(errors[0][0]).name) in headers.wrapper_names():
        return _wrapper_error(log, header, errors[0][2])
    sites = [Site(part="cuda", line=int(line), note=text) for file, line, text in errors if file == FILE_NAMES["cuda"]]
    if sites:
        return fault("compile_error", "The CUDA C++ does not compile.", *sites[:_ERRORS_SHOWN], advice=_include(log))
    if names and errors and errors[0][0] == "__nv_name_map":
        return fault(
            "compile_error",
            f"The CUDA C++ of this answer has no __global__ function named {names[0]}.",
            advice="The launcher and the kernel must spell it alike. A kernel in another cell does not count.",
        )
    if errors:
        file, line, text = errors[0]
        message = f"A header that the CUDA C++ includes does not compile. At line {line} of {Path(file).name}: {text}"
        advice = "If the header is for the host, remove its #include, and paste in what the kernels need from it."
        return fault("compile_error", message, advice=advice)
    log = "".join(re.findall(r"^ptxas (?:error|fatal).*\n?", log, re.MULTILINE)) or log
    return fault("compile_error", f"The CUDA C++ does not compile:\n{log[:2000]}")


def _include(log: str) -> str:
    """Return the advice to include a header of wrappers, if the compiler does not know one of its names."""
    for name in re.findall(r'identifier "(\w+)" is undefined', log):
        if header := headers.header_with(name):
            return f"`{name}` comes from a header of the course. Put `#include <{header}>` at the top."
    return ""


def _wrapper_error(log: str, header: str, text: str) -> AnswerError:
    """Put an error in a header of wrappers down to the answer's call, or else to what stands above the #include."""
    if call := _INSTANTIATED.search(log):
        site = Site(part="cuda", line=int(call[1]), note=f"in {header}: {text}")
        return fault("compile_error", "The CUDA C++ does not compile.", site)
    advice = "Put the #include first, and give your own functions, types and macros other names than the header's."
    return fault("compile_error", f"{header} does not compile after the lines above it: {text}", advice=advice)


@cache
def _options() -> tuple[str, ...]:
    """Return the compiler's flags, which are the same for both devices so that they round alike."""
    includes = [f"--include-path={folder}" for folder in _include_folders()]
    return ("--std=c++17", "--device-int128", "--generate-line-info", "--pre-include=kernel_course.h", *includes)


@cache
def _include_folders() -> tuple[Path, ...]:
    folders = [headers.FOLDER, *(find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc"))]
    return tuple(Path(folder) for folder in dict.fromkeys(folders) if folder)


def _read(get_size: Any, get: Any, program: Any) -> bytes:
    data = bytes(_call(get_size, program)[0])
    _call(get, program, data)
    return data


def _call(function: Any, *args: Any) -> list[Any]:
    status, *results = function(*args)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results
