"""The queue of asynchronous operations: those that a thread has started, and whose end it has yet to wait for.

An operation ends in one of two ways. Its own thread commits it to a group and waits for that group, or it signals an
mbarrier, whose phase any thread can wait for. Until a thread has seen either, the operation is in flight for that
thread, and the checks report any touch of its operands.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.observers import Observers
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value, scalar

PIECE = 16  # bytes: the unit of bulk copies and of the tensor cores' operands


def swizzled(addresses: Value, span: int, base: int = 0) -> Value:
    """Return where shared addresses go under a swizzle of 32, 64 or 128 bytes, or 0. Its pattern starts at `base`."""
    return addresses ^ (addresses - base >> 3 & span - PIECE) if span else addresses


@dataclass(frozen=True)
class Extent:
    """Memory that an operation reads or writes, as pieces of `access.width` bytes."""

    access: Access  # gives the region, the lanes and, in a cluster, whose shared memory it is
    offsets: Value  # (active lanes, pieces): bytes from the region's start
    swizzle: int | None = None  # the bytes that it spans, 0 for none; None where any layout will do
    kind: str = ""  # of its elements, if a tensor map or a product names them
    base: int = 0  # how many bytes past a multiple of 1,024 its swizzle's pattern starts

    @classmethod
    def of(cls, access: Access) -> "Extent":
        """Return the one piece that each lane of an ordinary access touches."""
        return cls(access, access.lanes.select(access.offset)[0][:, None])

    def positions(self) -> Value:
        """Return where each piece lies in the whole storage, in bytes."""
        access = self.access
        positions = self.offsets + access.region.start
        if access.storage.repeats:
            positions = positions % len(access.storage.data)
        if access.storage.row_starts is not None:
            positions = positions + access.storage.row_starts.take(access.owner_rows())[:, None]
        return positions

    def pieces(self, chosen: Value) -> Iterator[Access]:
        """Yield an ordinary access for each of the pieces that any lane has a flag for."""
        for piece in np.flatnonzero(chosen.any(axis=0)):
            offset = np.zeros(self.access.lanes.batch.shape, np.int64)
            offset[self.access.lanes.indices] = self.offsets[:, piece]
            yield replace(self.access, offset=offset)

    def load(self) -> Value:
        """Return the bytes, as (active lanes, pieces, width)."""
        width = self.access.width
        return self.access.storage.view(np.dtype(np.uint8), width).take(self.positions() // width, axis=0)

    def store(self, data: Value, combine: Callable[[Value, Value], Value] | None = None) -> None:
        """Write bytes, or `combine` those held with them. Pieces that share a place are combined one after another."""
        width = self.access.width
        memory, places = self.access.storage.view(np.dtype(np.uint8), width), self.positions() // width
        if not combine:
            memory[places] = data
            return
        places, data = places.ravel(), data.reshape(-1, width)
        while len(places):
            distinct, firsts = np.unique(places, return_index=True)
            memory[distinct] = combine(memory[distinct], data[firsts])
            places, data = np.delete(places, firsts), np.delete(data, firsts, axis=0)


@dataclass(frozen=True)
class GroupWait:
    line: int
    allowed: int  # how many of the newest groups it leaves in flight
    committed: Value  # how many groups each thread had committed by then
    lanes: Lanes


@dataclass(eq=False)
class AsyncOperation:
    """What one instruction has started, once for each of its lanes. Every extent has those same lanes."""

    name: str  # as a report calls it: "copy"
    line: int
    lanes: Lanes
    kind: str = ""  # of its commit groups, such as "cp.async"; empty if only an mbarrier can tell of its end
    reads: tuple[Extent, ...] = ()
    writes: tuple[Extent, ...] = ()
    effect: Callable[[Lanes], None] | None = None  # what is put off until these lanes wait for it, or the batch ends
    advice: str = ""  # how to wait for it
    party: int = 1  # a wait by any of so many neighbouring threads covers it: 128 for a warpgroup's operation
    needs_proxy_fence: bool = True  # to see what threads have stored in shared memory
    reduces: bool = False  # its writes combine with memory, so they need no order among themselves
    loaded_bytes: int = 0  # from global memory, over the whole grid
    pipeline: Value | None = None  # for each lane, an agent whose later times show its end, as any later commit does
    # Set by the queue:
    unfinished: Lanes | None = None
    group: Value = field(default_factory=lambda: scalar(np.int64(0)))  # groups that each lane had committed before it
    missed_by: GroupWait | None = None  # the latest wait that left it in flight


@dataclass(eq=False, kw_only=True)
class ThreadCopy(AsyncOperation):
    """A cp.async: a few words for each thread, which land when the thread waits for them."""

    destination: Access
    words: list[Value]
    is_deferred: bool = False  # set by the check that guards its destination; otherwise it lands at once
    landed: Value = field(default_factory=lambda: scalar(np.False_))  # the lanes that an mbarrier has taken over


@dataclass(eq=False, kw_only=True)
class BulkStore(AsyncOperation):
    """The writing of global memory by a bulk copy."""

    targets: list[Access]  # each has a row of pieces for each lane


class AsyncQueue:
    def __init__(self) -> None:
        self.observers = Observers()
        self.pending = defaultdict[str, list[AsyncOperation]](list)  # by kind, oldest first
        self.committed = defaultdict[str, Value](lambda: scalar(np.int64(0)))  # by kind: each thread's groups

    def start(self, operation: AsyncOperation) -> None:
        operation.unfinished, operation.group = operation.lanes, self.committed[operation.kind]
        for listener in self.observers.on_async_start:
            listener(operation)
        if operation.kind:
            self.pending[operation.kind].append(operation)

    def signal(self, operation: AsyncOperation, lanes: Lanes, agents: Value) -> None:
        """Tie the end of these lanes' operation to the present phase of mbarriers, with one agent for each lane."""
        for listener in self.observers.on_async_signal:
            listener(operation, lanes, agents)

    def commit(self, kind: str, lanes: Lanes, everyone: bool) -> None:
        self.committed[kind] = self.committed[kind] + (1 if everyone else lanes.on)

    def wait(self, kind: str, lanes: Lanes, allowed: int, line: int) -> None:
        """End the lanes' operations except those in their `allowed` newest groups. With -1, the open group ends too."""
        wait = GroupWait(line, allowed, self.committed[kind], lanes)
        for operation in list(self.pending[kind]):
            assert operation.unfinished
            if due := operation.unfinished.where(lanes.on & (operation.group < wait.committed - allowed)):
                self.finish(operation, due, line)
            if operation.unfinished and (operation.unfinished.on & lanes.on).any():
                operation.missed_by = wait

    def finish(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        """End an operation in some of its unfinished lanes. `line` is that of the wait, or 0 if there is none."""
        assert operation.unfinished
        operation.unfinished = None if lanes is operation.unfinished else operation.unfinished.where(~lanes.on)
        if not operation.unfinished:
            self.pending[operation.kind].remove(operation)
        if operation.effect:
            operation.effect(lanes)
        if not operation.unfinished:
            operation.effect = None  # it may refer back to the operation
        for listener in self.observers.on_async_wait:
            listener(operation, lanes, line)

    def drain(self) -> None:
        """Give effect to all that nobody has waited for."""
        for operations in self.pending.values():
            for operation in operations:
                if operation.effect and operation.unfinished:
                    operation.effect(operation.unfinished)

    def clear(self) -> None:
        for operations in self.pending.values():
            for operation in operations:
                operation.effect = None
        self.pending.clear()
