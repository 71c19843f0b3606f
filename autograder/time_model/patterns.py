"""What the addresses of warps cost the SM's own memory: wavefronts, cache lines and sectors."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autograder.counters import SECTOR_BYTES
from autograder.devices.simulator.counting import BANK_BYTES, CACHE_LINE_BYTES, WAVEFRONT_BYTES
from autograder.devices.simulator.values import WARP, Value
from autograder.time_model.rates import L1_REQUEST, L1_TAGS
from autograder.time_model.tracing import IDLE


@dataclass(frozen=True)
class Pattern:
    """The accesses of a block's warps to global memory. The counts are sums over those warps."""

    cycles: float  # of the L1
    lines: int
    sectors: int
    ragged_lines: int  # with a sector that is only partly used
    repeats: int  # the most lanes of the first warp that have one address
    distinct: Value  # the block's sectors, from the start of its first line


def distinct(units: Value) -> Value:
    """Return how many different values each row has, apart from idle lanes."""
    return np.asarray(_firsts(units)[1].sum(axis=1))


def repeats(offsets: Value) -> Value:
    """Return, for each warp, the most lanes that have one address."""
    return np.asarray(
        ((offsets[:, :, None] == offsets[:, None, :]) & (offsets[:, :, None] != IDLE)).sum(axis=2).max(axis=1)
    )


def wavefronts(offsets: Value, width: int, pairs: bool = False) -> Value:
    """Return each warp's passes through the banks.

    Wide accesses go a half or a quarter of a warp at a time. With `pairs`, as for loads from shared memory, twice as
    many lanes go together if neighbours have the same address.
    """
    unit, lanes = max(width, BANK_BYTES), np.arange(WARP)
    units, banks = offsets // unit, WAVEFRONT_BYTES // unit
    is_paired = pairs and banks < WARP and any((units == units[:, lanes ^ step]).all() for step in (1, 2))
    ordered, is_first = _firsts(units.reshape(-1, banks << is_paired))
    places = ordered % banks + banks * np.arange(len(ordered))[:, None]
    busiest = np.bincount(places[is_first], minlength=banks * len(ordered)).reshape(-1, banks).max(axis=1)
    return np.asarray(busiest.reshape(len(offsets), -1).sum(axis=1))


def copy_requests(sources: Value, destinations: Value) -> float:
    """Return a cp.async's requests to the L2 for each line that it reads.

    A request fills one line of shared memory. A sector that lands across two, as in a padded row, needs its own.
    """
    partners = np.arange(WARP) ^ 1
    sectors, landings, lines = sources // SECTOR_BYTES, destinations // SECTOR_BYTES, sources // CACHE_LINE_BYTES
    is_split = (sectors == sectors[:, partners]) & (landings != landings[:, partners])
    whole = np.where(is_split | (sources == IDLE), IDLE, lines << 16 | destinations // CACHE_LINE_BYTES)
    return float((distinct(whole) + distinct(np.where(is_split, sectors, IDLE))).sum() / distinct(lines).sum())


def pattern_of(offsets: Value, width: int) -> tuple[Pattern, int]:
    """Return the pattern of these offsets, and the sector at which its first line starts."""
    start = int(offsets.view(np.uint64).min()) // CACHE_LINE_BYTES * CACHE_LINE_BYTES
    return _pattern(np.maximum(offsets - start, IDLE).tobytes(), width), start // SECTOR_BYTES


@lru_cache(maxsize=256)
def _pattern(data: bytes, width: int) -> Pattern:
    offsets = np.frombuffer(data, np.int64).reshape(-1, WARP)
    lines, sectors = distinct(offsets // CACHE_LINE_BYTES), distinct(offsets // SECTOR_BYTES)
    is_ragged = distinct(offsets) * width < sectors * SECTOR_BYTES
    return Pattern(
        cycles=float(np.maximum(wavefronts(offsets, width), np.maximum(lines / L1_TAGS, L1_REQUEST)).sum()),
        lines=int(lines.sum()),
        sectors=int(sectors.sum()),
        ragged_lines=int(lines[is_ragged].sum()),
        repeats=int(repeats(offsets[:1])[0]),
        distinct=np.unique(offsets[offsets != IDLE] // SECTOR_BYTES),
    )


def _firsts(units: Value) -> tuple[Value, Value]:
    """Return each row in order, and a flag on the first of each value."""
    ordered = np.sort(units, axis=1)
    return ordered, np.diff(ordered, axis=1, prepend=IDLE) != 0
