"""Finds two threads of a block or a cluster that touch the same shared memory in no fixed order.

Lanes run in lockstep here, which hides races from the results, so they are looked for directly. For each kind of
access, a table keeps the lowest and the highest thread that touched each place since the last barrier: if anyone
other than a given thread did, one of those two is such a thread. Accesses enter their table only when a later one
could conflict with them, so the usual phases of a tiled kernel (all write, barrier, all read) cost little.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation, ThreadCopy
from autograder.devices.simulator.in_flight import MARKER
from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.race_tables import LAST_THREAD, THREAD_SHIFT, TIME_SHIFT, Table, Touch, owners
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import WARP, Value, scalar
from autograder.findings import AnswerError, Site, fault

_CHECK: Cost = (50_000, 30)
_ATOMIC = ("relaxed", "acquire", "release")  # a load or store with these races with no atomic
_REMEMBERED_WRITES = 256
_REMEMBERED_READS = 256


class RaceDetector(Observer):
    def __init__(self, machine: Machine, shared_bytes: int, granule: int) -> None:
        """`granule` is the size of the kernel's narrowest store: no write covers only part of one."""
        self._batch, self._order, self._undefined = machine.batch, machine.order, machine.undefined
        self._charge = partial(machine.charge, _CHECK)
        self._reads, self._writes, self._atomics = (
            Table(verb, granule, shared_bytes // granule) for verb in ("reads", "writes", "updates")
        )
        self._recent_writes: deque[Touch] = deque(maxlen=_REMEMBERED_WRITES)
        self._recent_reads: deque[Touch] = deque(maxlen=_REMEMBERED_READS)
        self._waits: dict[int, int] = {}  # for each time at which a copy landed, the line that waited for it
        self._latest = 0  # the time of the latest access

    def on_block_barrier(self, lanes: Lanes, everyone: bool) -> None:
        if self._batch.cluster_size == 1:
            self._forget(None if everyone else lanes.on_rows)

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.region.space == "shared" and self._watches(access):
            if access.semantics in _ATOMIC:
                self._atomic(access, "reads", spares_reads=True)
            else:
                self._read(access, values[0].itemsize)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if self._watches(access):  # a compare-and-swap loop starts with a plain read, by design
            self._atomic(access, "updates", spares_reads=operation == "cas")

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        if self._watches(access):
            self._charge(0)
            if access.semantics in _ATOMIC:
                self._atomic(access, "updates", spares_reads=False)
            else:
                self._check_overwrite(access, values)

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        if access.region.space != "shared" or access.semantics in _ATOMIC:
            return
        self._record_write(access)
        if _has_collisions(access) and (lost := access.lanes.on & access.differs(values)).any():
            lane, place = first_lane(lost), access.index(access.width)
            rivals = np.broadcast_to(access.lanes.on & (place == self._batch.pick(place, lane)), self._batch.shape)
            winner = int(np.flatnonzero(rivals)[-1]) % (self._batch.cluster_size * self._batch.width)
            raise self._race(access, values[0].itemsize, "writes", lane, "writes", winner, access.line)

    def on_async_start(self, operation: AsyncOperation) -> None:
        """Check that a cp.async may overwrite its destination from now on. It counts as a write only once it lands."""
        if isinstance(operation, ThreadCopy) and self._watches(operation.destination):
            self._check_overwrite(operation.destination, [MARKER] * len(operation.words))

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        if isinstance(operation, ThreadCopy) and (landing := lanes.where(~operation.landed)):
            self._record_write(replace(operation.destination, lanes=landing))
            self._waits[self._latest] = line

    def _watches(self, access: Access) -> bool:
        """Return whether an access is to shared memory, and first forget what every thread is now sure to follow."""
        if 0 < self._latest <= self._order.settled:
            self._forget(None)
        return access.region.space == "shared"

    def _forget(self, rows: Value | None) -> None:
        for table in (self._reads, self._writes, self._atomics):
            table.clear(rows)
        if rows is None:
            self._recent_writes.clear()
            self._recent_reads.clear()
            self._waits.clear()
            self._latest = 0

    def _read(self, access: Access, itemsize: int) -> None:
        if self._writes:
            self._check(access, itemsize, "reads", self._writes, lambda place: ~self._also_wrote(access, place))
        if self._atomics:
            self._check(access, itemsize, "reads", self._atomics)
        touch = self._touch(access)
        self._reads.add(touch)
        self._recent_reads.append(touch)

    def _atomic(self, access: Access, verb: str, spares_reads: bool) -> None:
        if self._writes:
            self._check(access, access.width, verb, self._writes)
        if self._reads and not spares_reads:
            self._check(access, access.width, verb, self._reads)
        if verb != "reads":
            self._atomics.add(self._touch(access))

    def _check_overwrite(self, access: Access, values: Sequence[Value]) -> None:
        """Check a store against earlier accesses, in the lanes where it changes memory."""
        for table in (self._reads, self._writes, self._atomics):
            if table:
                self._check(access, values[0].itemsize, "writes", table, lambda _: access.differs(values))

    def _record_write(self, access: Access) -> None:
        touch = self._touch(access)
        self._writes.add(touch)
        self._recent_writes.append(touch)

    def _touch(self, access: Access) -> Touch:
        self._latest = self._order.tick()
        return Touch(access, self._latest)

    def _check(
        self, access: Access, itemsize: int, verb: str, table: Table, matters: Callable[[Value], Value] | None = None
    ) -> None:
        thread = self._batch.agent
        for place in table.granules(access):
            entering = len(table.waiting)
            stamps = table.look_up(place, access.owner)
            self._charge((1 + entering) * max(stamps[0].size, access.lanes.on.size))
            other = stamps >> THREAD_SHIFT
            conflicts = (stamps != 0) & (other != thread) & access.lanes.on
            if not conflicts.any():
                continue
            time = (stamps & ((1 << THREAD_SHIFT) - 1)) >> TIME_SHIFT
            conflicts = conflicts & ~self._order.precedes(other, time)
            if matters and conflicts.any():
                conflicts = conflicts & matters(place)
            if conflicts.any():
                lane = first_lane(conflicts.any(axis=0))
                stamp = int(self._batch.pick(stamps[1 if conflicts[1][lane] else 0], lane))
                line = stamp % (1 << TIME_SHIFT)
                wait = self._waits.get(stamp % (1 << THREAD_SHIFT) >> TIME_SHIFT, 0)
                race = partial(self._race, access, itemsize, verb, lane, table.verb, stamp >> THREAD_SHIFT, line, wait)
                if verb == "reads":
                    self._undefined.note_race(access, conflicts.any(axis=0), race)
                elif table is self._reads and len(self._recent_reads) < _REMEMBERED_READS:
                    self._note_overtaken_reads(access, place, conflicts.any(axis=0), race)
                else:
                    raise race()

    def _note_overtaken_reads(
        self, access: Access, place: Value, writing: Value, race: Callable[[], AnswerError]
    ) -> None:
        """Find every lane that has read one of these places in no fixed order with the lane that now writes it."""
        batch = self._batch
        writers = np.full((2, batch.rows, self._reads.places), -1)  # the last and the first, as each may have read too
        rows, places, lanes = Lanes(batch, writing).select(
            owners(access), place, batch.row * batch.width + batch.thread
        )
        _, firsts = np.unique(rows * self._reads.places + places, return_index=True)
        writers[0, rows, places], writers[1, rows[firsts], places[firsts]] = lanes, lanes[firsts]
        for touch in self._recent_reads:
            for read in self._reads.granules(touch.access):
                writer = writers[:, owners(touch.access), read]
                ordered = self._order.precedes(
                    batch.agent, scalar(np.int64(touch.time)), np.divmod(writer, batch.width)
                )
                if (racing := touch.access.lanes.on & ((writer >= 0) & ~ordered).any(axis=0)).any():
                    self._undefined.note_race(touch.access, racing, race)
                self._charge(writer.size)

    def _also_wrote(self, read: Access, place: Value) -> Value:
        """Return whether a reader is sure to see the value anyway, because it or its synchronized warp stored it too.

        Writes of different values were reported when they happened, so the writers of one place agree.
        """
        if len(self._recent_writes) == _REMEMBERED_WRITES:  # too many to tell: excuse every place with two writers
            writers = self._writes.look_up(place, read.owner) >> THREAD_SHIFT
            return writers[0] != writers[1]
        wrote, places, threads = np.zeros(self._batch.shape, bool), self._writes.places, LAST_THREAD + 1
        for touch in reversed(self._recent_writes):
            if (wrote | ~read.lanes.on).all():
                break
            for party, applies in ((1, True), (WARP, self._order.warp_synced >= touch.time)):
                member = self._batch.agent // party
                asked = (place + owners(read) * places) * threads + member
                for written in self._writes.granules(touch.access):
                    (keys,) = touch.access.lanes.select((written + owners(touch.access) * places) * threads + member)
                    wrote |= np.isin(asked, keys) & applies
                    self._charge(3 * wrote.size)
        return wrote

    def _race(
        self,
        access: Access,
        itemsize: int,
        verb: str,
        lane: Lane,
        other_verb: str,
        other: int,
        other_line: int,
        wait_line: int = 0,
    ) -> AnswerError:
        """Describe a race. `wait_line` is set when the other access is a cp.async."""
        name = self._batch.name_in_cluster(lane[0], other)
        notes = [(other_line, f"{name} {other_verb} it, with no barrier between them")]
        if wait_line:
            notes = [(other_line, f"{name} copies into it"), (wait_line, "and waits here, with no barrier afterwards")]
            advice = "A wait covers only the thread's own copies: put __syncthreads() after the wait, not before it."
        elif verb == "reads":
            advice = "Put __syncthreads() between the two, so that every write is done before any thread reads."
        elif other_verb == "reads":
            advice = "Put __syncthreads() between the two, so that every read is done before any thread overwrites."
        elif verb == other_verb:
            advice = "Give each thread an element of its own, use an atomic, or put __syncthreads() between the two."
        else:
            advice = "Put __syncthreads() between the plain write and the atomic."
        own = int(self._batch.pick(self._batch.agent, lane))
        if other // self._batch.width != own // self._batch.width:
            advice = advice.replace("__syncthreads()", "cluster.sync()")
        if other_line == access.line and not wait_line and {verb, other_verb} == {"reads", "writes"}:
            advice = (
                "Both are on one line. If they are in different turns of a loop, end each turn with a barrier. If "
                "they are in the same turn, read into a variable, wait at a barrier, write, and wait again. "
                "The barrier is __syncwarp() if only one warp takes part, and otherwise __syncthreads(). "
                "If several threads add to one element, use atomicAdd."
            )
        if other // WARP == own // WARP and "reads" in (verb, other_verb):
            advice = advice.removesuffix(".") + " (even the threads of one warp need not run in step)."
        part, element = self._batch.launch.kernel.part, access.element_name(lane, itemsize)
        return fault(
            "race",
            f"Two threads race on {name_region(access.region)} in shared memory: the result depends on which is first.",
            Site(part=part, line=access.line, note=f"{self._batch.name(lane)} {verb} {element}"),
            *(Site(part=part, line=line, note=note) for line, note in notes),
            advice=advice,
        )


def _has_collisions(access: Access) -> bool:
    lanes = access.lanes
    if access.owner is not None:
        return len(np.unique(lanes.select(access.index(access.width))[0])) < lanes.size
    ordered = np.sort(np.where(lanes.on, access.offset, ~lanes.batch.thread).astype(np.int32), axis=1)
    return bool((ordered[:, 1:] == ordered[:, :-1]).any())
