"""Counts the traffic of loads and stores, with their sectors and bank conflicts, and keeps a sample of them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from autograder.counters import SECTOR_BYTES, Counts, Request, Verb
from autograder.devices.simulator.asynchronous import AsyncOperation, ThreadCopy
from autograder.devices.simulator.lanes import Lanes, Pieces
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import WARP, Value

CACHE_LINE_BYTES = 128
BANK_BYTES = 4
WAVEFRONT_BYTES = 128  # 32 banks
_IDLE = np.uint32(0xFFFFFFFF)  # stands in an inactive lane, and sorts last


Requests = dict[tuple[int, str, Verb, str], Request]  # the first of each line, space, verb and array


class RequestSampler(Observer):
    """Keeps one warp's addresses for each line and array."""

    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    def on_load(self, access: Access, values: list[Value]) -> None:
        if (access.line, access.region.space, "load", access.region.name) not in self._requests:
            self._note(access, "load")

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        self._note(access, "store")

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self._note(access, "atomic")

    def on_async_start(self, operation: AsyncOperation) -> None:
        if isinstance(operation, ThreadCopy):
            self._note(operation.destination, "store")

    def _note(self, access: Access, verb: Verb) -> None:
        key = (access.line, access.region.space, verb, access.region.name)
        if key not in self._requests and access.region.space in ("global", "shared"):
            self._requests[key] = _first_warp(access, verb)


class TrafficCounter(Observer):
    def __init__(self, counts: defaultdict[int, Counts]) -> None:
        self._counts = counts
        # For each copy in flight: the bytes that it loads, and how many tensor-core instructions had run by its start.
        self._copies: dict[AsyncOperation, tuple[int, int]] = {}
        self._signalling = defaultdict[int, list[AsyncOperation]](list)  # those copies, by their mbarrier's agent

    def on_load(self, access: Access, values: list[Value]) -> None:
        _count_load(self._counts[access.line], access)

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        _count_store(self._counts[access.line], access)

    def on_async_start(self, operation: AsyncOperation) -> None:
        if isinstance(operation, ThreadCopy):
            _count_store(self._counts[operation.line], operation.destination)
        if operation.loaded_bytes:
            self._copies[operation] = operation.loaded_bytes, self._tensor_core_instructions()

    def on_async_signal(self, operation: AsyncOperation, lanes: Lanes, agents: Value) -> None:
        self._signalling[int(agents[0])].append(operation)

    def on_phase_seen(self, agents: Value) -> None:
        for agent in self._signalling.keys() & np.unique(agents).tolist() if self._signalling else ():
            for operation in self._signalling.pop(agent):
                self._count_overlap(operation)

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        self._count_overlap(operation)

    def _count_overlap(self, operation: AsyncOperation) -> None:
        if (copy := self._copies.pop(operation, None)) and self._tensor_core_instructions() > copy[1]:
            self._counts[operation.line].overlapped_copy_bytes += copy[0]

    def _tensor_core_instructions(self) -> int:
        return sum(counts.tensor_core_instructions for counts in self._counts.values())


class StageCounter(Observer):
    """Counts the mbarriers that have loads in flight. It goes by happens-before, so the warps' turns do not matter."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._loads = defaultdict[int, dict[int, int]](dict)  # by cluster and mbarrier's agent: its latest load's time

    def on_async_signal(self, operation: AsyncOperation, lanes: Lanes, agents: Value) -> None:
        if operation.loaded_bytes:
            machine, (row, thread) = self._machine, lanes.first
            loads = self._loads[row // machine.batch.cluster_size]
            loads[int(agents[0])] = machine.order.now + 1  # the earliest at which its phase can end
            barriers, times = np.array(list(loads.items())).T
            has_landed = machine.order.precedes(barriers, times, (np.array([row]), np.array([thread])))
            counts = machine.counts[operation.line]
            counts.stages_in_flight = max(counts.stages_in_flight, int(np.count_nonzero(~has_landed)))


def _first_warp(access: Access, verb: Verb) -> Request:
    batch, (row, thread) = access.lanes.batch, access.lanes.first
    warp = slice(thread - thread % WARP, thread - thread % WARP + WARP)
    on, offsets = (np.broadcast_to(x, batch.shape)[row, warp].tolist() for x in (access.lanes.on, access.offset))
    shown = tuple(offset if active else None for offset, active in zip(offsets, on, strict=True))
    return Request(access.line, access.region.space, verb, access.region.name, access.width, shown)


def _count_load(counts: Counts, access: Access) -> None:
    lanes = access.lanes
    if access.region.space == "global":
        counts.global_load_requests += lanes.warps
        counts.global_load_sectors += (touched := sectors(access))
        counts.bulk_load_sectors += touched * isinstance(lanes.batch, Pieces)
        counts.global_load_bytes += lanes.threads * access.width
        counts.global_load_accesses += lanes.threads
    elif access.region.space == "shared":
        counts.shared_load_requests += lanes.warps
        counts.shared_load_bytes += lanes.threads * access.width
        counts.shared_bank_conflicts += bank_conflicts(access)
    elif access.region.space in ("const", "local"):
        counts.table_replays += sectors(access, max(access.width, BANK_BYTES)) - lanes.warps


def _count_store(counts: Counts, access: Access) -> None:
    lanes = access.lanes
    if access.region.space == "global":
        counts.global_store_requests += lanes.warps
        counts.global_store_sectors += (touched := sectors(access))
        counts.bulk_store_sectors += touched * isinstance(lanes.batch, Pieces)
        counts.global_store_cache_lines += sectors(access, CACHE_LINE_BYTES)
        counts.global_store_bytes += lanes.threads * access.width
    elif access.region.space == "shared":
        counts.shared_store_requests += lanes.warps
        counts.shared_bank_conflicts += bank_conflicts(access)


def sectors(access: Access, size: int = SECTOR_BYTES) -> int:
    """Count the distinct sectors, or aligned pieces of another size, of each warp. No access straddles two."""
    if _same_in_all_threads(access):
        return access.lanes.warps
    units = _units(access, size)
    return access.lanes.batch.total(_sort_and_mark(units.reshape(-1, WARP)).reshape(len(units), -1))


def bank_conflicts(access: Access) -> int:
    if _same_in_all_threads(access):
        return 0
    unit = max(access.width, BANK_BYTES)
    units, group = _units(access, unit), WAVEFRONT_BYTES // unit
    if len(units) == 1:
        return access.lanes.batch.total(_remembered_extra_wavefronts(units.tobytes(), group))
    return access.lanes.batch.total(_extra_wavefronts(units, group))


@lru_cache(maxsize=4096)
def _remembered_extra_wavefronts(units: bytes, group: int) -> Value:
    """Return `_extra_wavefronts` from a cache, since tiled kernels repeat the same few patterns."""
    return _extra_wavefronts(np.frombuffer(units, np.uint32).reshape(1, -1).copy(), group)


def _extra_wavefronts(units: Value, group: int) -> Value:
    """Count the wavefronts beyond one of each group: 32 lanes, or 16 for 8-byte and 8 for 16-byte accesses.

    They take as many wavefronts as the busiest bank has distinct words.
    """
    groups = units.reshape(-1, group)
    distinct = _sort_and_mark(groups)
    banks = groups % group + np.arange(0, groups.size, group)[:, None]
    busiest = np.bincount(banks[distinct], minlength=groups.size).reshape(-1, group).max(axis=1)
    return np.maximum(busiest - 1, 0).reshape(len(units), -1)


def _same_in_all_threads(access: Access) -> bool:
    return not access.offset.ndim or access.offset.shape[1] == 1


def _units(access: Access, unit: int) -> Value:
    units = (access.offset >> (unit.bit_length() - 1)).astype(np.uint32)
    return units if access.lanes.full else np.where(access.lanes.on, units, _IDLE)


def _sort_and_mark(groups: Value) -> Value:
    """Sort each row in place, and flag the first of each run of equal units."""
    flat, distinct = groups.ravel(), np.empty(groups.shape, bool)
    np.less(flat[1:], flat[:-1], out=distinct.ravel()[1:])
    distinct[:, 0] = False
    if distinct.any():  # a coalesced access is in order already
        groups.sort(axis=1)
        flat = groups.ravel()
    np.not_equal(flat[1:], flat[:-1], out=distinct.ravel()[1:])
    distinct[:, 0] = True
    return distinct & (groups != _IDLE)
