"""What a trace holds. A thread's number is `block * width + thread`, where `block` counts the trace's own blocks."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograder.devices.simulator.lanes import Batch
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.values import UNSIGNED, Value

if TYPE_CHECKING:
    from autograder.devices.simulator.tracing.writes import Writes

OWNER_SHIFT = 32  # a position in shared or local memory has its block or thread above its offset


@dataclass(eq=False, repr=False)
class Transfer:
    """One access by some threads. Each moves a row of pieces: one piece, unless it is a bulk copy or a wgmma."""

    verb: str  # reads, writes or updates
    region: Region
    threads: Value  # ascending
    offsets: Value  # (threads, pieces): bytes from the region's start, or -1 for a piece that is not moved
    width: int  # bytes of a piece
    owners: Value  # for each thread: the block whose shared memory it is, itself in local memory, and otherwise 0
    data: Value | None = None  # (threads, pieces, width) bytes, of a write by threads or a read of shared memory's tile

    @cached_property
    def rows(self) -> dict[int, int]:
        """Each thread's row in `offsets`."""
        return {thread: row for row, thread in enumerate(self.threads.tolist())}


@dataclass(eq=False, slots=True, repr=False)
class Step:
    """One instruction, as the threads that reached it together ran it. A branch is `bra`, with its condition."""

    trace: "Trace"
    index: int  # in `trace.steps`
    clock: int  # orders the steps of all the traces of a run
    instruction: Instruction
    active: Value  # flags that broadcast to (blocks, width): the threads that reached it
    ran: Value  # those of them that its guard let through
    results: tuple[Value, ...]  # for each register that it writes; only the elements of `ran` mean anything
    transfers: tuple[Transfer, ...]
    is_data: bool  # it may work on what was loaded from an array, and not only on indices and constants

    @property
    def line(self) -> int:
        return self.instruction.line

    def threads(self) -> Value:
        """Return the numbers of the threads that ran it."""
        return np.flatnonzero(np.broadcast_to(self.ran, self.trace.shape))


@dataclass(eq=False, repr=False)
class Flight:
    """An asynchronous operation, from the step that starts it to the first that has waited for it."""

    name: str  # "copy" or "wgmma"
    start: int
    threads: Value
    end: int | None = None


@dataclass(eq=False, repr=False)
class Trace:
    """The record of some whole clusters that ran together."""

    launch: int  # its index in `plan.launches`
    batch: Batch  # of the recorded blocks alone; it names threads and blocks
    first_registers: list[Value]
    writes: "Writes"  # of the whole run
    shared: tuple[Region, ...]
    steps: list[Step] = field(default_factory=list)
    flights: list[Flight] = field(default_factory=list)
    is_cut: bool = False  # it reached the limit, and the blocks ran on unrecorded

    @property
    def shape(self) -> tuple[int, int]:
        return self.batch.shape

    def name(self, thread: int) -> str:
        """Return "thread (0,1) of block 3", or "program 3" in Triton."""
        return self.batch.name(divmod(thread, self.batch.width))

    def pick(self, value: Value, thread: int) -> Any:
        """Return one thread's element of a value."""
        if not value.ndim:
            return value[()]
        rows, columns = value.shape
        return value[thread // self.batch.width % rows, thread % self.batch.width % columns]

    def writer(self, register: int, thread: int, before: int) -> tuple[Step, int] | None:
        """Return the last step before this index in which a thread set a register, and which of its results that is."""
        indices = self._writers.get(register, ())
        for position in range(bisect_left(indices, before) - 1, -1, -1):
            step = self.steps[indices[position]]
            if self.pick(step.ran, thread):
                return step, step.instruction.registers()[1].index(register)
        return None

    def register(self, register: int, thread: int, before: int) -> Any:
        """Return what a thread's register holds before the step with this index, as a NumPy scalar."""
        found = self.writer(register, thread, before)
        return self.pick(found[0].results[found[1]] if found else self.first_registers[register], thread)

    @cached_property
    def _writers(self) -> dict[int, list[int]]:
        found = defaultdict[int, list[int]](list)
        for step in self.steps:
            for register in dict.fromkeys(step.instruction.registers()[1]):
                found[register].append(step.index)
        return found


class Node(NamedTuple):
    """Some bits of a value that one thread made in one step: a result or, with a `piece`, what it put in memory."""

    step: Step
    thread: int
    slot: int  # in the step's results or, with a piece, in its transfers
    bits: int  # a mask
    piece: int | None = None

    @property
    def transfer(self) -> Transfer | None:
        return None if self.piece is None else self.step.transfers[self.slot]

    @property
    def offset(self) -> int:
        """For a write to memory: the first byte of it that is meant, from the region's start."""
        transfer = self.step.transfers[self.slot]
        return int(transfer.offsets[transfer.rows[self.thread], self.piece]) + lowest_bit(self.bits) // 8

    @property
    def raw(self) -> int | None:
        """The whole register or piece, as an unsigned number. None for what a copy has moved."""
        if transfer := self.transfer:
            data = transfer.data
            return None if data is None else int.from_bytes(data[transfer.rows[self.thread], self.piece], "little")
        return unsigned(self.step.trace.pick(self.step.results[self.slot], self.thread))


class Origin(NamedTuple):
    """Memory that no kernel had written: an input, a parameter, a table, or what a buffer started with."""

    region: Region
    offset: int  # bytes
    bits: int  # a mask, from that byte on


class Unrecorded(NamedTuple):
    """A write by a block that the run did not record."""

    launch: int
    cluster: int
    line: int


Source = Node | Origin | Unrecorded


def unsigned(number: Any) -> int:
    """Return the bits of a NumPy scalar."""
    return int(number.view(UNSIGNED[number.itemsize]))


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def ones(count: int) -> int:
    return (1 << count) - 1
