"""What a compiled kernel takes of an SM: registers, local and shared memory, and so its occupancy."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from cuda.pathfinder import find_nvidia_header_directory

from autograder.plan import Launch, Target
from autograder.simulation import simulate

WARP = 32
RESERVED_SHARED = 1024  # for each block, from sm_80 on; from sm_90 on, a cubin counts it as the kernel's own
# The warps and the KB of shared memory that one SM holds, by architecture.
SM_SIZES = {75: (32, 64), 80: (64, 164), 86: (48, 100), 89: (48, 100), 90: (64, 228), 100: (64, 228), 120: (48, 100)}
LIMITS = ("the SM's places for blocks", "the SM's places for warps", "registers", "shared memory")
_FRAME_SIZE, _REGISTER_COUNT, _SIZED = 0x11, 0x2F, 4  # in a cubin's .nv.info: two attributes, and their format

# Working out the occupancy is an exercise, so this asks NVIDIA's own calculator, which is a C++ header.
_CALCULATE = """
__global__ void calculate(int arch, int warps, int sm_bytes, int reserved, int threads, int registers, int shared,
                          int* out) {
    cudaOccDeviceProp card;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    card.computeMajor = arch / 10;
    card.computeMinor = arch % 10;
    card.numSms = 1;
    card.warpSize = 32;
    card.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    card.maxThreadsPerMultiprocessor = 32 * warps;
    card.regsPerBlock = card.regsPerMultiprocessor = 65536;
    card.sharedMemPerBlock = 48 * 1024;
    card.sharedMemPerMultiprocessor = sm_bytes;
    card.reservedSharedMemPerBlock = reserved;
    card.sharedMemPerBlockOptin = kernel.maxDynamicSharedSizeBytes = sm_bytes - reserved;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.numRegs = registers;
    cudaOccResult fit;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &card, &kernel, &state, threads, shared)) return;
    out[0] = fit.blockLimitBlocks;
    out[1] = fit.blockLimitWarps;
    out[2] = fit.blockLimitRegs;
    out[3] = fit.blockLimitSharedMem;
}
"""


@dataclass(frozen=True)
class Occupancy:
    blocks: int  # on one SM at once
    share: float  # of the warps that it could hold
    limit: str  # one of LIMITS


@dataclass(frozen=True)
class Usage:
    name: str
    blocks: int  # in the grid
    threads: int  # in a block
    registers: int  # for each thread
    local_bytes: int  # for each thread: spilled registers, and arrays that could not be kept in registers
    shared_bytes: int  # for each block, static and dynamic
    occupancy: Occupancy | None
    sm_count: int  # of the card


def usage(launch: Launch, cubin: bytes, target: Target) -> Usage | None:
    """Return what a launch takes of an SM, or None if its cubin, which may come from the sandbox, cannot be read."""
    try:
        registers, local_bytes, static = _read_cubin(cubin, launch.kernel.entry)
    except (struct.error, LookupError, ValueError):
        return None
    shared = (max(static - RESERVED_SHARED, 0) if target.arch >= 90 else static) + launch.shared_mem
    threads = math.prod(launch.block)
    fit = occupancy(target.arch, threads, registers, shared)
    return Usage(
        launch.kernel.name, math.prod(launch.grid), threads, registers, local_bytes, shared, fit, target.sm_count
    )


def occupancy(arch: int, threads: int, registers: int, shared_bytes: int) -> Occupancy | None:
    """Return a kernel's occupancy, or None for a card that the table or the installed calculator does not know."""
    if arch not in SM_SIZES or max(threads, registers, shared_bytes) >= 2**31:
        return None
    (warps, kilobytes), limits = SM_SIZES[arch], np.full(len(LIMITS), -1, np.int32)
    sm = (arch, warps, kilobytes << 10, RESERVED_SHARED if arch >= 80 else 0)
    simulate(_calculator(), "calculate", (1,), (1,), (*sm, threads, registers, shared_bytes, limits))
    blocks = int(limits.min())
    return (
        Occupancy(blocks, blocks * math.ceil(threads / WARP) / warps, LIMITS[limits.argmin()]) if blocks >= 0 else None
    )


@cache
def _calculator() -> str:
    """Return NVIDIA's occupancy calculator as a kernel.

    Its header is host code that needs nothing from its includes, so it compiles as device code too.
    """
    header = (Path(find_nvidia_header_directory("cudart") or "") / "cuda_occupancy.h").read_text(encoding="utf-8")
    body = re.sub(r"#\s*include.*", "", header)
    return f"#include <climits>\n#define inline __device__ inline\n{body}{_CALCULATE}"


def _read_cubin(cubin: bytes, entry: str) -> tuple[int, int, int]:
    """Return a kernel's registers, local bytes and static shared bytes, from the ELF file that holds it."""
    (table,), (size, count, names) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<3H", cubin, 58)
    headers = [struct.unpack_from("<I20xQQ", cubin, table + index * size) for index in range(count)]

    def text(strings: int, offset: int) -> str:
        return cubin[strings + offset : cubin.index(0, strings + offset)].decode()

    sections = {text(headers[names][1], name): (start, length) for name, start, length in headers}
    symbols, strings = sections[".symtab"][0], sections[".strtab"][0]
    own = {
        attribute: value
        for attribute, symbol, value in _attributes(cubin, *sections[".nv.info"])
        if text(strings, struct.unpack_from("<I", cubin, symbols + 24 * symbol)[0]) == entry
    }
    return own[_REGISTER_COUNT], own.get(_FRAME_SIZE, 0), sections.get(f".nv.shared.{entry}", (0, 0))[1]


def _attributes(cubin: bytes, start: int, length: int) -> Iterator[tuple[int, int, int]]:
    position = start
    while position < start + length:
        form, attribute, size = struct.unpack_from("<BBH", cubin, position)
        if attribute in (_FRAME_SIZE, _REGISTER_COUNT):
            symbol, value = struct.unpack_from("<II", cubin, position + 4)
            yield attribute, symbol, value
        position += 4 + (size if form == _SIZED else 0)
