"""Tensor memory: 128 lanes of 512 columns of 32 bits in each block, and the operations that use it.

An address has the lane in its upper half and the column in its lower. An observer finds the contents in
`machine.state(TensorMemory)`, and gets a `TensorOperation` in `on_async_start` just before they are used.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.undefined import Source
from autograder.devices.simulator.values import Value, integer
from autograder.findings import AnswerError, Site, fault

LANES, COLUMNS, LANE_SHIFT = 128, 512, 16
BAND = 16  # lanes: the least that an instruction moves, and so the unit in which writes and races are tracked
BANDS = LANES // BAND
BLOCK_BYTES = 5 * LANES * COLUMNS  # that the simulator keeps for a block, with the checks' tables
_CELL = np.dtype(np.uint32)
_MOVE: Cost = (15_000, 0.5)


@dataclass(frozen=True)
class Area:
    """Some columns of some bands, for each lane of an operation."""

    verb: str  # reads, writes, updates or frees
    bands: Value  # (lanes of the operation, bands): BANDS times the block's row in the batch, plus the band's number
    first: int  # column
    width: int
    role: str = ""  # as a report calls it: "the sums"

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + self.width)

    def __str__(self) -> str:
        return (
            f"{name_columns(self.first, self.width)} for {self.role}"
            if self.role
            else name_columns(self.first, self.width)
        )


@dataclass(eq=False, kw_only=True)
class TensorOperation(AsyncOperation):
    """A tcgen05 instruction. The first thread of a warp stands for it in a load, a store or a `dealloc`."""

    areas: tuple[Area, ...] = ()

    def site(self, machine: Machine, area: Area, number: int, band: int) -> Site:
        """Describe what one of its lanes does to one band of an area."""
        lane, row = self.lanes.lane(number), int(area.bands[number, band]) // BANDS
        where = f" in {machine.batch.block_name(row)}" if row != lane[0] else ""
        return machine.site(self.line, lane, f"runs a {self.name} that {area.verb} {area}{where}")


@dataclass(frozen=True)
class Allocation:
    first: int  # column
    width: int
    line: int
    freed_on: int | None = None  # the line

    def __str__(self) -> str:
        return name_columns(self.first, self.width)


def name_columns(first: int, width: int) -> str:
    return f"columns {first} to {first + width - 1}" if width > 1 else f"column {first}"


class TensorMemory:
    """The tensor memory of a batch. The first index of each array and list is a block's row."""

    def __init__(self, machine: Machine) -> None:
        self._machine, rows = machine, machine.batch.rows
        self.cells = np.zeros((rows, LANES, COLUMNS), _CELL)
        self.is_written = np.zeros((rows, BANDS, COLUMNS), bool)
        self.is_allocated = np.zeros((rows, COLUMNS), bool)
        self.allocations: list[list[Allocation]] = [[] for _ in range(rows)]  # oldest first, with those since freed
        self._banded, self._written = self.cells.reshape(-1, BAND, COLUMNS), self.is_written.reshape(-1, COLUMNS)

    def held(self, row: int) -> list[Allocation]:
        return [each for each in self.allocations[row] if each.freed_on is None]

    def room(self, row: int, width: int) -> int | None:
        """Return the first column at which a block has so many free, if it has."""
        is_free = ~self.is_allocated[row].reshape(-1, width).any(axis=1)
        return int(is_free.argmax()) * width if is_free.any() else None

    def allocate(self, row: int, allocation: Allocation) -> None:
        self.allocations[row].append(allocation)
        self.is_allocated[row, allocation.first :][: allocation.width] = True

    def free(self, row: int, allocation: Allocation, line: int) -> None:
        own, first, width = self.allocations[row], allocation.first, allocation.width
        own[own.index(allocation)] = Allocation(first, width, allocation.line, freed_on=line)
        self.is_allocated[row, first : first + width] = self.is_written[row, :, first : first + width] = False

    def start(self, operation: TensorOperation) -> None:
        """Check that an operation's areas are allocated, and show it to the observers."""
        for area in operation.areas:
            is_inside = self.is_allocated[:, area.columns].sum(axis=1) == area.width
            if not is_inside.all() and (outside := ~is_inside[area.bands // BANDS]).any():
                raise self._unallocated(operation, area, *map(int, np.argwhere(outside)[0]))
        self._machine.queue.start(operation)

    def load(self, operation: TensorOperation, area: Area) -> Value:
        """Return (lanes of the operation, lanes of tensor memory, columns). What was never written is undefined."""
        cells, written = self._banded[area.bands, :, area.columns], self._written[area.bands, area.columns]
        self._machine.charge(_MOVE, cells.size)
        if not written.all():
            source: Source = ("tensor_memory", operation.line)
            self._machine.undefined.note(source, partial(self._unwritten, operation, area, ~written))
            cells = np.where(written[:, :, None], cells, integer(self._machine.undefined.bits(source), _CELL))
        return cells.reshape(len(cells), -1, area.width)

    def store(self, area: Area, cells: Value, chosen: Value | None = None) -> None:
        """Write what `load` would return: all of it, or the lanes of tensor memory that have a flag in `chosen`."""
        self._machine.charge(_MOVE, cells.size)
        cells = cells.reshape(*area.bands.shape, BAND, area.width)
        if chosen is None:
            self._written[area.bands, area.columns] = True
        else:
            chosen = np.broadcast_to(chosen.reshape(-1, area.bands.shape[1], BAND), cells.shape[:3])
            cells = np.where(chosen[..., None], cells, self._banded[area.bands, :, area.columns])
            self._written[area.bands[chosen.any(axis=2)], area.columns] = True
        self._banded[area.bands, :, area.columns] = cells

    def _unallocated(self, operation: TensorOperation, area: Area, number: int, band: int) -> AnswerError:
        batch, row = self._machine.batch, int(area.bands[number, band]) // BANDS
        sites = [operation.site(self._machine, area, number, band)]
        overlaps = (each for each in reversed(self.allocations[row]) if 0 <= area.first - each.first < each.width)
        if (last := next(overlaps, None)) and last.freed_on is not None:
            return fault(
                "out_of_bounds",
                f"A {operation.name} {area.verb} tensor memory that has been freed.",
                *sites,
                batch.site(last.freed_on, f"{last} were freed here"),
                advice="Free tensor memory last: put a barrier between every warp's last use and tcgen05.dealloc.",
            )
        sites += [batch.site(each.line, f"{each} are allocated here") for each in self.held(row)]
        return fault(
            "out_of_bounds",
            f"A {operation.name} {area.verb} tensor memory that is not allocated.",
            *sites,
            advice="Allocate a column for each of the N sums in a row, and more for scales or A. Check N in the "
            "instruction descriptor, and that the address counts columns from the one that tcgen05.alloc stored."
            if self.held(row)
            else "Let one warp run tcgen05.alloc, and put a barrier between that and the first use.",
        )

    def _unwritten(self, operation: TensorOperation, area: Area, unwritten: Value) -> AnswerError:
        number, band, column = map(int, np.argwhere(unwritten)[0])
        row, lane = divmod(int(area.bands[number, band]) * BAND, LANES)
        column += area.first
        allocation = next(each for each in self.held(row) if 0 <= column - each.first < each.width)
        return fault(
            "unwritten_shared",
            "Your result depends on a part of tensor memory that nothing has written yet.",
            operation.site(self._machine, area, number, band),
            self._machine.batch.site(
                allocation.line, f"it is allocated here, and lane {lane} of column {column} is not written afterwards"
            ),
            advice="Tensor memory does not start at 0. Pass a false enable-input-d to the first MMA into each tile."
            if area.verb == "updates"
            else "Check the address, and that whatever writes these columns covers them all and comes first.",
        )
