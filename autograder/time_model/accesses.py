"""What each machine instruction's access to memory costs, from the trace of the PTX that it came from."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from autograder.counters import SECTOR_BYTES
from autograder.devices.simulator.counting import BANK_BYTES, CACHE_LINE_BYTES, WAVEFRONT_BYTES
from autograder.devices.simulator.values import WARP
from autograder.time_model import rates
from autograder.time_model.caches import Residence, Traffic, l1_misses, l2_misses
from autograder.time_model.costs import Cost, Role
from autograder.time_model.machine_code import Operation
from autograder.time_model.matching import Ptx
from autograder.time_model.patterns import copy_requests, distinct, repeats, wavefronts
from autograder.time_model.tracing import IDLE, Event, Trace
from autograder.time_model.units import Unit, demand

_GENERIC = {
    "LD": ("LDG", "LDS", "LDL", "LDC"),
    "ST": ("STG", "STS", "STL", "STG"),
    "ATOM": ("ATOMG", "ATOMS", "LDL", "LDC"),
}
_SPACES = ("global", "shared", "local", "const")
_BULK = ("UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED")
_GLOBAL = ("LDG", "STG", "LDGSTS", "ATOMG", "REDG", "RED", *_BULK, *_GENERIC)
_SHARED = ("LDS", "STS", "LDSM", "STSM", "ATOMS")
ACCESSES = {*_GLOBAL, *_SHARED, "LDC"}
_BITS = re.compile(r"\.[US]?(8|16|64|128|256)\b")


class _Totals(NamedTuple):
    """Of one warp's access to global memory."""

    sectors: float
    lines: float
    ragged_lines: float
    missed: float  # the sectors that are not in the L1
    fetched: float  # bytes from DRAM
    evicted: float  # and to it

    @property
    def nbytes(self) -> float:
        return self.sectors * SECTOR_BYTES


class Accesses:
    def __init__(
        self,
        trace: Trace,
        ptx: Ptx,
        traffic: Sequence[Traffic],
        runs: Mapping[int, float],
        residence: Residence,
        local_bytes: float,
    ) -> None:
        """`runs` counts a mean block's accesses in machine code, by line of PTX.

        `local_bytes` is all that a block touches between two uses of a word of its local memory.
        """
        self._trace, self._ptx, self._runs = trace, ptx, runs
        self._events, self._traffic = defaultdict[int, list[Event]](list), defaultdict[int, list[Traffic]](list)
        for event in trace.events:
            self._events[event.ptx_line].append(event)
        for each in traffic:
            self._traffic[each.event.ptx_line].append(each)
        # ptxas makes one load of several, and that one has the misses of them all.
        self._merged = defaultdict[int, list[int]](list)
        kinds = {line: (found[0].event.region, ptx.writes_global(line)) for line, found in self._traffic.items()}
        for line in kinds.keys() - runs.keys():
            if alike := [other for other in kinds if other in runs and kinds[other] == kinds[line]]:
                self._merged[min(alike, key=lambda other: abs(other - line))].append(line)
        self._local_misses = (
            float(l1_misses(local_bytes * residence.together, residence.l1_bytes)),
            float(l2_misses(local_bytes * residence.wave)),
        )
        self._known: dict[tuple[str, int], Cost | None] = {}
        self.conflicts: dict[tuple[str, int], float] = {}  # of each request to shared memory

    def added_to(self, cost: Cost, operation: Operation) -> Cost:
        """Return an instruction's cost with that of its access, if it makes one."""
        key = operation.opcode, operation.ptx_line
        if operation.text.startswith("@!PT"):  # it never runs
            return cost
        if key not in self._known:
            self._known[key] = self._cost(operation)
        access = self._known[key]
        return replace(access, demand=access.demand + cost.demand) if access else cost

    def _cost(self, operation: Operation) -> Cost | None:
        name, line = operation.name, operation.ptx_line
        events, bits = self._events.get(line, []), _BITS.search(operation.opcode)
        width = int(bits[1]) // 8 if bits else BANK_BYTES
        if name in _GENERIC and events:
            name = _GENERIC[name][_SPACES.index(events[0].region.space) if events[0].region.space in _SPACES else 0]
        is_known = line in self._trace.taken and line in self._runs
        share = min(self._made(line) / self._runs[line], 1) if operation.is_guarded and is_known else 1
        if name in _SHARED:
            cost = self._shared(name, operation, width, [each for each in events if each.region.space == "shared"])
        elif name in ("LDL", "STL"):
            cost = self._local(name == "STL", width, [each for each in events if each.region.space == "local"])
        elif name == "LDC" and events:
            addresses = float(np.mean([distinct(each.offsets // max(width, BANK_BYTES)).mean() for each in events]))
            latency = rates.CONSTANT_LATENCY + rates.CONSTANT_REPLAY * (addresses - 1)
            cost = Cost(demand(CONSTANT=rates.CONSTANT_ADDRESS * addresses), latency=latency)
        elif name in _GLOBAL and line in self._traffic:
            return self._global(name, operation, share)
        else:
            return None
        return replace(cost, demand=cost.demand * share, service=cost.service * share)

    def _made(self, line: int) -> float:
        """Return how often the warps of a mean block make the access on a line of PTX."""
        return self._trace.taken[line] / float(self._trace.sample.blocks.sum())

    def _shared(self, name: str, operation: Operation, width: int, events: Sequence[Event]) -> Cost:
        lanes = WARP
        if name in ("LDSM", "STSM"):
            width, lanes = 16, 8 * int(operation.opcode[-1] if operation.opcode[-2] == "." else 1)
        least = cycles = max(lanes * width / WAVEFRONT_BYTES, 1)
        if events:
            offsets = np.where(np.arange(WARP) < lanes, np.concatenate([each.offsets for each in events]), IDLE)
            cycles = float(wavefronts(offsets, width, pairs=name == "LDS").mean())
        self.conflicts[operation.opcode, operation.ptx_line] = max(cycles - least, 0)
        latency = rates.SHARED_LATENCY + (rates.WAVEFRONT_LATENCY - 1) * (cycles - 1)
        if name == "ATOMS" and events and "POPC" not in operation.opcode:  # adding 1, lanes with one address go as one
            retries = float(np.mean([repeats(each.offsets).mean() for each in events])) - 1
            is_loop = "CAS" in operation.opcode
            cycles += 1 + retries * (rates.RETRY if is_loop else 1)
            latency += retries * rates.RETRY_LATENCY * is_loop
        return Cost(demand(SHARED=cycles), Role.ON_CHIP, latency, service=cycles)

    def _local(self, is_store: bool, width: int, events: Sequence[Event]) -> Cost:
        """Each word of local memory is a cache line for the warp, so lanes that index an array apart scatter."""
        apart = float(np.mean([distinct(each.offsets).mean() for each in events])) if events else 1
        words = max(width / BANK_BYTES, 1)
        nbytes = words * SECTOR_BYTES * min(apart * CACHE_LINE_BYTES / SECTOR_BYTES, WARP)
        cycles, (missed, far) = words * max(apart / rates.L1_TAGS, 1), self._local_misses
        if is_store:
            l2 = max(nbytes * rates.L2_WRITE, words * apart * rates.L2_RAGGED_LINE)
            asked = demand(
                LOCAL=cycles,
                PORT_OUT=nbytes * rates.PORT_WRITE,
                L2_WRITE=l2,
                DRAM_WRITE=far * nbytes * rates.DRAM_WRITE,
            )
            return Cost(asked, Role.ON_CHIP, service=cycles)
        return _load(
            Unit.LOCAL, cycles, missed * nbytes, missed * words * apart, missed * far * nbytes, missed, missed * far
        )

    def _global(self, name: str, operation: Operation, share: float) -> Cost:
        line = operation.ptx_line
        own, totals = self._traffic[line], _Totals(*self._totals(line) / self._runs[line])
        cycles = share * _mean(own, [each.pattern.cycles / len(each.event.offsets) for each in own])
        if name in ("ATOMG", "REDG", "RED"):
            queued = share * _mean(own, [each.pattern.repeats for each in own])
            asked = demand(L1=cycles, ATOMICS=self._atomic(operation, own[0].event, queued, totals.sectors))
            asked += demand(DRAM_READ=totals.fetched * rates.DRAM_READ, DRAM_WRITE=totals.evicted * rates.DRAM_WRITE)
            return Cost(asked, Role.GLOBAL_LOAD, rates.ATOMIC_LATENCY)
        if self._ptx.writes_global(line):
            return _store(totals, totals.nbytes / WAVEFRONT_BYTES if name in _BULK else cycles)
        skips_l1 = name in _BULK or any(word in operation.opcode for word in ("BYPASS", "STRONG.GPU", "STRONG.SYS"))
        # A warp waits for its slowest sector, also where another warp has asked for it a moment before.
        missing = [min(each.l1_misses * each.pattern.sectors / len(each.event.offsets), 1) for each in own]
        far = 1 if skips_l1 else _mean(own, missing)
        cold = _mean(own, [min(each.fetched / len(each.pattern.distinct) / SECTOR_BYTES, 1) for each in own])
        nbytes = totals.nbytes if skips_l1 else totals.missed * SECTOR_BYTES
        lines = totals.lines * nbytes / max(totals.nbytes, 1e-9)
        cost = _load(Unit.L1, cycles, nbytes, lines, totals.fetched, far, min(cold, far))
        each_byte = rates.L2_READ_TOGETHER + own[0].copies * (rates.L2_READ - rates.L2_READ_TOGETHER)
        requests = cost.lines * (self._copy_requests(line) if name == "LDGSTS" and skips_l1 else 1)
        cost.demand[Unit.L2_READ] = max(nbytes * each_byte, requests * rates.L2_LINE)
        if name == "LDG":
            return cost
        cost.demand[Unit.L1] = 0 if name in _BULK else share * totals.lines / rates.L1_TAGS if skips_l1 else cycles
        cost.demand[Unit.SHARED] = totals.nbytes / WAVEFRONT_BYTES
        return replace(cost, role=Role.BULK_COPY if name in _BULK else Role.COPY)

    def _copy_requests(self, line: int) -> float:
        pairs = zip(self._events[line], self._events[-line], strict=False)
        whole = [
            (source.offsets, to.offsets + to.region.start)
            for source, to in pairs
            if source.offsets.shape == to.offsets.shape
        ]
        return copy_requests(*whole[0]) if whole else 1

    def _totals(self, line: int) -> np.ndarray:
        """Return the fields of `_Totals` for all of a mean block's accesses on a line of PTX."""
        totals = np.zeros(len(_Totals._fields))
        for source in (line, *sorted(self._merged[line])):
            found, is_own = self._traffic[source], source == line
            counts = np.array([(each.pattern.sectors, each.pattern.lines, each.pattern.ragged_lines) for each in found])
            misses = [(each.l1_misses * len(each.pattern.distinct), each.fetched, each.evicted) for each in found]
            counts = np.hstack([counts * is_own, misses])
            weights = np.array([each.weight for each in found])
            runs = max((weights * [each.event.runs for each in found]).sum(), 1)
            totals += (weights[:, None] * counts).sum(axis=0) / runs * self._made(source)
        return totals

    def _atomic(self, operation: Operation, event: Event, queued: float, sectors: float) -> float:
        """Updates of one cache line wait in one queue, and a large array has many."""
        lowest, highest = self._trace.spans[event.region]
        queues = (int(highest.max()) - int(lowest.min())) // (2 * CACHE_LINE_BYTES) + 1
        each = rates.ATOMIC_FLOAT if re.search(r"\.B?F\d", operation.opcode) else rates.ATOMIC_INTEGER
        in_queue = max(queued * each, sectors * rates.ATOMIC_INTEGER) / queues
        return rates.CARD.sm_count * max(in_queue, max(queued, sectors) * rates.ATOMIC_SPREAD)


def _mean(traffic: Sequence[Traffic], amounts: Sequence[float]) -> float:
    """Return the mean of an amount that each event has, over the warps that they stand for."""
    return fmean(amounts, [each.weight * len(each.event.offsets) for each in traffic])


def _store(totals: _Totals, cycles: float) -> Cost:
    lines, ragged = max(totals.lines, 1e-9), totals.ragged_lines
    # Beyond three sectors a line, kernels that fill lines piece by piece were no slower.
    ragged_line = rates.L2_RAGGED_LINE + rates.L2_RAGGED_SECTOR * (min(totals.sectors / lines, 3) - 1)
    asked = demand(
        L1=cycles,
        PORT_OUT=(totals.nbytes + (ragged > 0) * lines * SECTOR_BYTES) * rates.PORT_WRITE,
        L2_WRITE=max(
            totals.nbytes * rates.L2_WRITE * (1 - ragged / lines), lines * rates.L2_LINE, ragged * ragged_line
        ),
        DRAM_WRITE=totals.evicted * rates.DRAM_WRITE,
    )
    return Cost(asked, Role.ON_CHIP, service=cycles)


def _load(unit: Unit, cycles: float, nbytes: float, lines: float, fetched: float, far: float, cold: float) -> Cost:
    """`nbytes` come from the L2 and `fetched` from DRAM. `far` and `cold` are the chances of waiting for each."""
    asked = demand(
        PORT_IN=nbytes * rates.PORT_READ, L2_READ=nbytes * rates.L2_READ, DRAM_READ=fetched * rates.DRAM_READ
    )
    asked[unit] = cycles
    latency = (
        rates.L1_LATENCY + far * (rates.L2_LATENCY - rates.L1_LATENCY) + cold * (rates.DRAM_LATENCY - rates.L2_LATENCY)
    )
    if not far:
        return Cost(asked, Role.ON_CHIP, latency, service=cycles)
    return Cost(asked, Role.GLOBAL_LOAD, latency, service=cycles, nbytes=nbytes, lines=lines, from_dram=cold)
