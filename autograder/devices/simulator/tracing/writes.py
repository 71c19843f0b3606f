"""Every write to memory in a traced run, and the search for those that a read has seen."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.tracing.record import (
    OWNER_SHIFT,
    Node,
    Origin,
    Source,
    Step,
    Trace,
    Transfer,
    Unrecorded,
    ones,
)
from autograder.devices.simulator.values import Value

MAX_ATOMICS = 25_000  # on one place. Earlier ones count as unrecorded.


@dataclass(frozen=True)
class _Write:
    clock: int
    transfer: Transfer  # with no step, its `threads` are the clusters that wrote
    step: Step | None
    launch: int
    line: int


class _Index:
    """The writes to one array, in units of the narrowest, sorted by place and then by time."""

    def __init__(self, writes: list[_Write]) -> None:
        self.writes, self.unit = writes, min(write.transfer.width for write in writes)
        places, numbers, items = [], [], []
        for number, transfer in enumerate(write.transfer for write in writes):
            moved, units = np.flatnonzero(transfer.offsets >= 0), transfer.width // self.unit
            starts = (transfer.offsets + (transfer.owners[:, None] << OWNER_SHIFT)).ravel()[moved] // self.unit
            places.append((starts[:, None] + np.arange(units)).ravel())
            items.append(moved.repeat(units))
            numbers.append(np.full(len(moved) * units, number))
        order = np.argsort(joined := np.concatenate(places), kind="stable")
        self.places: Value = joined[order]
        self.numbers, self.items = np.concatenate(numbers)[order], np.concatenate(items)[order]
        self.clocks = np.array([write.clock for write in writes])[self.numbers]

    def seen(self, position: int, clock: float) -> Iterator[tuple[_Write, int]]:
        """Yield the writes to a position before a time, latest first, each with its flat index in `offsets`."""
        place = position // self.unit
        low, high = self.places.searchsorted((place, place + 1)).tolist()
        for entry in range(low + int(self.clocks[low:high].searchsorted(clock)) - 1, low - 1, -1):
            yield self.writes[self.numbers[entry]], int(self.items[entry])


class Writes:
    def __init__(self) -> None:
        self.clock = 0
        self._writes = defaultdict[Hashable, list[_Write]](list)
        self._indices: dict[Hashable, _Index] = {}

    def add(self, step: Step, transfer: Transfer) -> None:
        write = _Write(step.clock, transfer, step, step.trace.launch, step.line)
        self._writes[_key(transfer.region, step.trace)].append(write)

    def add_unrecorded(self, launch: int, line: int, transfer: Transfer) -> None:
        self._writes[_key(transfer.region, None)].append(_Write(self.clock, transfer, None, launch, line))

    def sources(
        self, region: Region, offset: int, bits: int, trace: Trace | None = None, owner: int = 0, clock: float = np.inf
    ) -> list[Source]:
        """Return what had put these bits in memory by some time: the last store, and every atomic since."""
        key = _key(region, trace)
        if key not in self._writes:
            return [Origin(region, offset, bits)]
        if key not in self._indices:
            self._indices[key] = _Index(self._writes[key])
        index, found = self._indices[key], list[Source]()
        offset, bits = offset - offset % index.unit, bits << 8 * (offset % index.unit)
        while bits:
            if part := bits & ones(8 * index.unit):
                found += _writers(index, Origin(region, offset, part), owner, clock)
            offset, bits = offset + index.unit, bits >> 8 * index.unit
        return found


def _writers(index: _Index, place: Origin, owner: int, clock: float) -> Iterator[Source]:
    for count, (write, item) in enumerate(index.seen(place.offset + (owner << OWNER_SHIFT), clock)):
        transfer = write.transfer
        row, piece = divmod(item, transfer.offsets.shape[1])
        if count == MAX_ATOMICS:
            yield Unrecorded(write.launch, 0, write.line)
            return
        if write.step is None:
            yield Unrecorded(write.launch, int(transfer.threads[row]), write.line)
        else:
            bits = place.bits << 8 * (place.offset - int(transfer.offsets[row, piece]))
            yield Node(write.step, int(transfer.threads[row]), write.step.transfers.index(transfer), bits, piece)
        if transfer.verb == "writes":
            return
    yield place


def _key(region: Region, trace: Trace | None) -> Hashable:
    return (trace, region.address) if region.space in ("shared", "local") else (region.space, region.name)
