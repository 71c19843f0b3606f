"""An H100's rates and latencies, read from the microbenchmarks in h100.json. tools/microbenchmarks records that file.

Times are in cycles. A throughput is the cycles that one SM needs, while every SM does the same.
"""

import json
from math import log2
from pathlib import Path

from autograder.cards import CARDS

CARD = CARDS["h100"]
_PROBES: dict[str, tuple[float, int]] = json.loads(Path(__file__).with_name("h100.json").read_bytes())["probes"]
_KB, _MB, _SMS = 1 << 10, 1 << 20, CARD.sm_count


def _seconds(name: str) -> float:
    return _PROBES[name][0]


def _cycles(name: str, steps: int) -> float:
    return _PROBES[name][1] / steps


LAUNCH_SECONDS = _seconds("launch 132x256 0")
FILL_SECONDS = _seconds("fill 32768 0")


def _clock(name: str) -> float:
    return _cycles(name, 1) / (_seconds(name) - LAUNCH_SECONDS)


def _running(name: str) -> float:
    return (_seconds(name) - LAUNCH_SECONDS) * CLOCK


def _per_byte(name: str, nbytes: float) -> float:
    return _running(name) * _SMS / nbytes


CLOCK = _clock("outer product float 1")
TENSOR_CLOCK = _clock("wgmma 256 shared 4 1 256")  # the card slows down while its tensor cores work

BLOCK_START = _running("blocks 256 0") / 1000
BLOCK_TURNOVER = _running("blocks 32 204800") / 1000  # from one block's end to the next one's start
WARP_TURNOVER = (_running("turnover 1024 204800") - _running("turnover 32 204800")) / 256 / 31

# For each byte. Turning the bus round costs time, the most when half of the bytes are written.
DRAM_READ = _per_byte("size read 512", 512 * _MB)
DRAM_WRITE = _per_byte("size write 512", 512 * _MB)
DRAM_TURNING = _per_byte("size copy 512", 512 * _MB) - DRAM_READ - DRAM_WRITE
# Blocks that live long drift apart, and share fewer of the DRAM's open pages.
DRAM_DRIFT = _seconds("dram copy 16x4 32") / _seconds("size copy 256")
L2_READ = _per_byte("l2 size read 16", 32 * 16.5 * _MB)
L2_READ_TOGETHER = _per_byte("l2 tiles 16 128", 32 * _SMS * 16 * 64 * 512)  # by many SMs at once
L2_WRITE = _per_byte("l2 size write 16", 32 * 16.5 * _MB)
# For each cache line of a request, however few its bytes; and for one with a sector that is partly written.
L2_LINE = _per_byte("l2 tiles 16 32", 32 * _SMS * 64 * 64 * 16)
L2_RAGGED_LINE = _per_byte("rows write 4 1 32768 256", 248 * 32 * 2048)
L2_RAGGED_SECTOR = _per_byte("l2 sparse write 64", 32 * _SMS * 4 * 64 * 16) - L2_RAGGED_LINE  # for each further one
PORT_READ = _running("few read 1") / (4 * _MB)  # between one SM and the L2
PORT_WRITE = _running("few write 1") / (4 * _MB)
# A working set starts to miss at the first size, and always does at the second: see "l2 size" and "l1 size".
L2_FITS = (36 * _MB, 56 * _MB)
L1_FITS = (0.8, 1.25)  # as shares of what shared memory leaves
L1_BYTES, CARVE_OUTS = 256 * _KB, tuple(size * _KB for size in (8, 16, 32, 64, 100, 132, 164, 196, 228))
L1_REQUEST = _running("l1 4 4") / (32 * 64 * 32)
L1_TAGS = 4  # cache lines looked up in a cycle: see "l1 4 132"

_DEPENDENT = _cycles("latency LOP3", 4096)  # a chase has such instructions between its loads
L1_LATENCY = _cycles("latency l1 4", 256) - 3 * _DEPENDENT
L2_LATENCY = _cycles("latency l2 4", 2048) - 3 * _DEPENDENT
DRAM_LATENCY = _cycles("latency dram 4", 2048) - 3 * _DEPENDENT
SHARED_LATENCY = _cycles("latency shared LOAD 4", 1024) - 2 * _DEPENDENT
WAVEFRONT_LATENCY = (_cycles("latency shared LOAD 16", 1024) - _cycles("latency shared LOAD 4", 1024)) / 3
# The slowest of many lines comes later than one, by this much for each doubling of their number.
L2_SPREAD = (_cycles("latency l2 16777344", 2048) - _cycles("latency l2 4", 2048) - 32) / log2(32)
DRAM_SPREAD = (2048 * _per_byte("dram read 16x4 1", 256 * _MB) - 128 * _per_byte("dram read 4x1 1", 16 * _MB)) / log2(
    16
)
# Loads wait longer as the DRAM gets busier with a mix of reads and writes: by this share, when it is always busy.
_BUSY = DRAM_READ / _per_byte("dram copy 4x1 16", 512 * _MB)
DRAM_MIXING = (_seconds("dram copy 4x1 16") / _seconds("dram copy 4x1 1") - 1) / _BUSY

CONSTANT_ADDRESS = _cycles("constant 32 4 1024", 256 * 32) / 32
CONSTANT_LATENCY = _cycles("constant 1 4 32", 256) - 3 * _DEPENDENT
CONSTANT_REPLAY = (_cycles("constant 32 4 32", 256) - _cycles("constant 1 4 32", 256)) / 31

# Of the whole card: for each update of one address, each sector of one line, and each of either when they are spread.
_ATOMIC_WARPS = 32 * _SMS
ATOMIC_FLOAT = _running("atomic FLOAT 1 one address") / (8 * _ATOMIC_WARPS)
ATOMIC_INTEGER = _running("atomic INTEGER 1 one address") / (8 * _ATOMIC_WARPS)
ATOMIC_SPREAD = _running("atomic FLOAT 32 coalesced") / (4 * 64 * _ATOMIC_WARPS)
ATOMIC_LATENCY = _cycles("latency atomic RETURNED", 256)
FENCE_LATENCY = _cycles("latency atomic FENCED", 256)
# Shared memory has no atomic sum of floats, so lanes with one address try again and again.
RETRY = _cycles("shared ADD_FLOAT 0 256", 64 * 8) / 32
RETRY_LATENCY = _cycles("shared ADD_FLOAT 0 32", 64) / 32

BARRIER = _cycles("barrier 32", 1024)
BARRIER_WARP = (_cycles("barrier 1024", 1024) - BARRIER) / 31
BRANCH = _cycles("loop 8 128", 1 << 14) - 8 - 3 * _DEPENDENT  # beyond its stall count, when it is taken
# The cycles for each instruction that a warp fetches, in loops of more than so many.
FETCHES = tuple((size * 5 // 8, _cycles(f"loop {size} 128", 1 << 17)) for size in (16384, 4096))


def throughput(name: str) -> float:
    """Return the cycles for a warp's instruction on an SM, to the nearest quarter."""
    return round(4 * _cycles(f"pipe {name}", 4096 * 32)) / 4


def latency(name: str) -> float:
    return _cycles(f"latency {name}", 4096)


MMA = _cycles("mma f16 8 512", 16 << 15)  # m16n8k16 in FP16, or as many bytes of another type
HALF_MMA = _cycles("mma f16 k8 8 512", 16 << 15)
WGMMA_COLUMN = _cycles("wgmma 256 shared 4 1 128", 1 << 13) / 256
WGMMA_LEAST = _cycles("wgmma 16 registers 4 1 256", 2 << 13)
WGMMA_LATENCY = _cycles("wgmma 256 registers 1 0 128", 1 << 13) - 256 * WGMMA_COLUMN
