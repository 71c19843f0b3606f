"""Which of a block's accesses to global memory stay in the L1, which reach the L2, and which reach DRAM.

A sector that the block has touched before is in a cache if all that was touched in between fits there, counting the
other blocks that use that cache. A new one comes from DRAM, unless a neighbouring block has brought it in.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from autograder.counters import SECTOR_BYTES
from autograder.devices.simulator.counting import CACHE_LINE_BYTES
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.values import Value
from autograder.time_model import rates
from autograder.time_model.matching import Ptx
from autograder.time_model.patterns import Pattern, pattern_of
from autograder.time_model.sharing import BURST_BYTES, Sharing
from autograder.time_model.tracing import Event, Trace

_NEVER = -1  # as the event that touched a sector before


@dataclass(frozen=True)
class Residence:
    """How a launch's blocks lie on the card."""

    blocks: int  # in the grid
    together: int  # on the busiest SM at once
    wave: int  # on the card at once
    l1_bytes: int  # that shared memory leaves


@dataclass(frozen=True)
class Traffic:
    """One event's way through the caches. Its counts are for all the warps of the block."""

    event: Event
    pattern: Pattern
    weight: float  # how many events it stands for
    l1_misses: float  # the share of the block's sectors that a load does not find in the L1
    copies: float  # the share of the blocks in a wave that have different sectors
    fetched: float  # bytes that a load brings from DRAM
    evicted: float  # bytes that a store sends there


def l1_misses(nbytes: Value | float, capacity: int) -> Value:
    return np.asarray(np.interp(nbytes / capacity, rates.L1_FITS, (0, 1)))


def l2_misses(nbytes: Value | float) -> Value:
    return np.asarray(np.interp(nbytes, rates.L2_FITS, (0, 1)))


def global_traffic(trace: Trace, ptx: Ptx, residence: Residence, warm: Collection[str]) -> list[Traffic]:
    """`warm` names the buffers that earlier launches have left in the L2."""
    by_row = defaultdict[int, list[Event]](list)
    for event in trace.events:
        if event.region.space == "global":
            by_row[event.row].append(event)
    histories = [_History(trace, ptx, events) for events in by_row.values()]
    footprints: dict[Region, float] = {}
    for history in sorted(histories, key=lambda each: len(each.events)):  # the typical block has the last word
        footprints |= history.footprints
    sharing = Sharing(trace, footprints)
    return [traffic for history in histories for traffic in history.traffic(sharing, residence, warm)]


class _History:
    """The accesses of one block, in order."""

    def __init__(self, trace: Trace, ptx: Ptx, events: list[Event]) -> None:
        numbers = [event.touch for event in events]
        self.events, self._weights = events, trace.weights[numbers]
        found = [pattern_of(event.offsets, event.width) for event in self.events]
        self._patterns = [pattern for pattern, _ in found]
        sectors = [
            each.distinct + start + x.region.address // SECTOR_BYTES
            for x, (each, start) in zip(self.events, found, strict=True)
        ]
        owners, flat = np.arange(len(sectors)).repeat([len(each) for each in sectors]), np.concatenate(sectors)
        is_store = np.array([ptx.writes_global(event.ptx_line) for event in self.events])
        self._sectors, self._new, self._before = self._reuse(owners, flat)
        self._bursts, self._new_bursts, _ = self._reuse(owners, flat // (BURST_BYTES // SECTOR_BYTES))
        self._new_stores = self._reuse(owners[is_store[owners]], flat[is_store[owners]])[1]
        skips = [(bisect_left(numbers, x.start), bisect_left(numbers, x.stop), x.factor) for x in trace.skips]
        self._distances = self._line_distances(*self._reuse(owners, flat // (CACHE_LINE_BYTES // SECTOR_BYTES)), skips)
        self.footprints: dict[Region, float] = {}
        self._fresh = np.ones(len(sectors))  # the share of seemingly new sectors that no skipped turn has touched
        for region in dict.fromkeys(event.region for event in self.events):
            chosen, row = np.array([event.region is region for event in self.events]), self.events[0].row
            span = float(trace.spans[region][1][row]) - float(trace.spans[region][0][row]) + 2 * BURST_BYTES
            seeming = float((self._weights * self._new_bursts)[chosen].sum()) * BURST_BYTES
            self.footprints[region] = max(min(seeming, span), 1)
            self._fresh[chosen] = min(span / max(seeming, 1), 1)

    def traffic(self, sharing: Sharing, residence: Residence, warm: Collection[str]) -> list[Traffic]:
        footprint, wave = sum(self.footprints.values()), residence.wave
        spread = sharing.nbytes(wave) / footprint  # how many blocks' worth of bytes a wave touches
        l1_again = l1_misses(self._distances * residence.together, residence.l1_bytes)
        l2_again = l2_misses(self._distances * spread)
        l1_skipped, l2_skipped = (
            l1_misses(footprint * residence.together, residence.l1_bytes),
            l2_misses(footprint * spread),
        )
        run = wave  # the consecutive blocks that share the L2
        while run < residence.blocks and not l2_misses(sharing.nbytes(2 * run)):
            run = min(2 * run, residence.blocks)
        # Blocks on one SM drift apart, so what one brings in has to outlast a block's worth of other data.
        lost = float(l1_misses(footprint, residence.l1_bytes))
        in_l1 = {region: max(_share_on_sm(sharing.copies(region, wave), residence), lost) for region in self.footprints}
        in_run, in_wave = ({region: sharing.copies(region, n) / n for region in self.footprints} for n in (run, wave))
        found = []
        for index, (event, pattern) in enumerate(zip(self.events, self._patterns, strict=True)):
            region, fresh, new = event.region, self._fresh[index], self._new[index] / self._sectors[index]
            is_beside = self._before[index] != _NEVER and self.events[self._before[index]].step == event.step
            missed = new * in_l1[region] * (fresh + (1 - fresh) * l1_skipped) + (1 - new) * l1_again[index] * (
                not is_beside
            )
            first, again = in_run[region] * (fresh + (1 - fresh) * l2_skipped), in_wave[region] * l2_again[index]
            bursts, stores = self._new_bursts[index], self._new_stores[index]
            fetched = BURST_BYTES * (
                bursts * first * (region.name not in warm) + (self._bursts[index] - bursts) * again
            )
            evicted = SECTOR_BYTES * (stores * first + (self._sectors[index] - stores) * again)
            found.append(
                Traffic(
                    event, pattern, self._weights[index], float(missed), in_wave[region], float(fetched), float(evicted)
                )
            )
        return found

    def _reuse(self, owners: Value, units: Value) -> tuple[Value, Value, Value]:
        """Return, for each event: its units, how many are new, and the event that last touched the middle other one."""
        is_first = (np.diff(units, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0)
        owners, units, count = owners[is_first], units[is_first], len(self.events)
        order, earlier = np.argsort(units, kind="stable"), np.full(len(units), _NEVER)
        is_repeat = units[order[1:]] == units[order[:-1]]
        earlier[order[1:][is_repeat]] = owners[order[:-1][is_repeat]]
        every, new = np.bincount(owners, minlength=count), np.bincount(owners[earlier == _NEVER], minlength=count)
        ranked = np.append(earlier[np.lexsort((earlier, owners))], _NEVER)
        return every, new, np.where(new < every, ranked[every.cumsum() - (every - new + 1) // 2], _NEVER)

    def _line_distances(self, lines: Value, new: Value, before: Value, skips: list[tuple[int, int, float]]) -> Value:
        """Return, for each event, the bytes of the different lines that were touched since its sectors last were."""
        gaps = np.zeros(len(lines) + 1)  # the lines of the turns that were skipped before each event
        for start, stop, factor in skips:
            gaps[stop] += (factor - 1) * (new[start:stop].sum() + gaps[start + 1 : stop + 1].sum())
        certain, old, distances = (new + gaps[:-1]).cumsum(), lines - new, np.zeros(len(lines))
        for index in np.flatnonzero(self._sectors > self._new_bursts):
            last = self._before[index] if self._before[index] != _NEVER else max(before[index], 0)
            between = slice(last + 1, index + 1)
            distances[index] = certain[index] - certain[last] + old[between][before[between] <= last].sum()
        return distances * CACHE_LINE_BYTES


def _share_on_sm(copies: float, residence: Residence) -> float:
    """Return the share of a region's sectors that no other block has brought into this block's L1."""
    blocks = residence.together * (residence.blocks / residence.wave if copies == 1 else 1)
    return float(copies * (1 - (1 - 1 / copies) ** blocks) / blocks)
