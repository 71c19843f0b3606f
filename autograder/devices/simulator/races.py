"""Finds two threads of a block that touch the same shared memory with no barrier between them.

Lanes run in lockstep here, which hides races from the results, so they are looked for directly. For each kind of
access, a table keeps the lowest and the highest thread that touched each place since the last barrier: if anyone
other than a given thread did, one of those two is such a thread. Accesses enter their table only when a later one
could conflict with them, so the usual phases of a tiled kernel (all write, barrier, all read) cost little.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from autograder.devices.simulator.lanes import Batch, Lane, Lanes, first_lane
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.values import WARP, Value
from autograder.findings import AnswerError, Site, fault

# A stamp is thread | time | line, so the largest stamp is the latest access of the highest thread. 0 is none.
_TIME_SHIFT, _THREAD_SHIFT = 20, 52
_LAST_THREAD = 1023
_MAX_WAITING = 1 << 21  # addresses held back from a table
_REMEMBERED_WRITES = 256
_REMEMBERED_READS = 256


@dataclass(frozen=True)
class _Touch:
    access: Access
    time: int


class _Table:
    def __init__(self, verb: str, granule: int, places: int) -> None:
        self.verb = verb
        self.granule = granule
        self.places = places  # granules in one block's shared memory
        self.waiting: list[_Touch] = []
        self.waiting_size = 0
        # (2, rows, places): by highest and by lowest thread. One row serves while all blocks behave alike.
        self.stamps: Value = None

    def __bool__(self) -> bool:
        return bool(self.waiting) or self.stamps is not None

    def add(self, touch: _Touch) -> None:
        self.waiting.append(touch)
        self.waiting_size += touch.access.offset.size + touch.access.lanes.on.size
        if self.waiting_size > _MAX_WAITING:
            self._enter_waiting()

    def clear(self, rows: Value = None) -> None:
        if rows is None:
            self.waiting, self.waiting_size, self.stamps = [], 0, None
        elif self:
            self._enter_waiting()
            self.stamps = np.where(rows, 0, self.stamps)

    def look_up(self, place: Value) -> Value:
        """Both stamps at each lane's place, as (2, rows, threads), with the threads as they are numbered."""
        self._enter_waiting()
        rows = self.stamps.shape[1]
        index = place + np.arange(rows)[:, None] * self.places if rows > 1 else place
        found = self.stamps.reshape(2, -1).take(index, axis=1)
        found[1] ^= (found[1] != 0) * (_LAST_THREAD << _THREAD_SHIFT)
        return found

    def granules(self, access: Access) -> list[Value]:
        first = np.atleast_2d((access.offset + access.region.start) // self.granule)
        return [first + step for step in range(max(access.width // self.granule, 1))]

    def _enter_waiting(self) -> None:
        for touch in self.waiting:
            lanes = touch.access.lanes
            if self.stamps is None:
                self.stamps = np.zeros((2, 1, self.places), np.int64)
            granules = self.granules(touch.access)
            rows = max(len(granules[0]), len(lanes.on), self.stamps.shape[1])
            if rows > self.stamps.shape[1]:
                self.stamps = self.stamps.repeat(rows, axis=1)
            when = touch.time << _TIME_SHIFT | touch.access.line % (1 << _TIME_SHIFT)
            shape, thread = (rows, lanes.batch.width), lanes.batch.thread
            row_starts = np.arange(rows)[:, None] * self.places
            for table, order in zip(self.stamps, (thread, thread ^ _LAST_THREAD), strict=True):
                stamp = np.broadcast_to((order << _THREAD_SHIFT | when) * lanes.on, shape).ravel()
                for place in granules:
                    np.maximum.at(table.reshape(-1), np.broadcast_to(place + row_starts, shape).ravel(), stamp)
        self.waiting, self.waiting_size = [], 0


class RaceDetector:
    def __init__(
        self, batch: Batch, shared_bytes: int, granule: int, undefined: UndefinedValues, charge: Callable[[int], None]
    ) -> None:
        """`granule` is the size of the kernel's narrowest store: no write covers only part of one."""
        self._batch = batch
        self._granule = granule
        self._undefined = undefined
        self._charge = charge
        self._reads, self._writes, self._atomics = (
            _Table(verb, granule, shared_bytes // granule) for verb in ("reads", "writes", "updates")
        )
        self._recent_writes: deque[_Touch] = deque(maxlen=_REMEMBERED_WRITES)
        self._recent_reads: deque[_Touch] = deque(maxlen=_REMEMBERED_READS)
        self._waits: dict[int, int] = {}  # for each time at which a copy landed, the line that waited for it
        self._time = 0
        self._warp_synced: Value = np.int64(0)  # the time of each thread's last __syncwarp

    def barrier(self, lanes: Lanes, everyone: bool) -> None:
        for table in (self._reads, self._writes, self._atomics):
            table.clear(None if everyone else lanes.on_rows)
        if everyone:
            self._recent_writes.clear()
            self._recent_reads.clear()
            self._waits.clear()

    def sync_warp(self, lanes: Lanes) -> None:
        self._time += 1
        self._warp_synced = np.where(lanes.on, self._time, self._warp_synced)

    def read(self, access: Access, itemsize: int) -> None:
        if self._writes:
            self._check(access, itemsize, "reads", self._writes, lambda place: ~self._also_wrote(access.lanes, place))
        if self._atomics:
            self._check(access, itemsize, "reads", self._atomics)
        touch = self._touch(access)
        self._reads.add(touch)
        self._recent_reads.append(touch)

    def atomic(self, access: Access, compares: bool) -> None:
        if self._writes:
            self._check(access, access.width, "updates", self._writes)
        if self._reads and not compares:  # a compare-and-swap loop starts with a plain read, by design
            self._check(access, access.width, "updates", self._reads)
        self._atomics.add(self._touch(access))

    def write(self, access: Access, values: Sequence[Value]) -> None:
        """Check a store and carry it out. One that leaves memory as it was harms nobody."""
        itemsize = values[0].itemsize
        self._overwrite(access, values)
        self._record_write(access)
        if _has_collisions(access) and (lost := access.lanes.on & access.differs(values)).any():
            lane = first_lane(lost)
            rivals = access.lanes.on & (access.offset == self._batch.pick(access.offset, lane))
            winner = int(np.flatnonzero(rivals[lane[0] % len(rivals)])[-1])
            raise self._race(access, itemsize, "writes", lane, "writes", winner, access.line)

    def start_copy(self, access: Access, markers: Sequence[Value]) -> None:
        """A cp.async may overwrite its destination from now on, but counts as a write only once it lands."""
        self._overwrite(access, markers)

    def land_copy(self, access: Access, wait_line: int) -> None:
        self._record_write(access)
        self._waits[self._time] = wait_line

    def _overwrite(self, access: Access, values: Sequence[Value]) -> None:
        for table in (self._reads, self._writes, self._atomics):
            if table:
                self._check(access, values[0].itemsize, "writes", table, lambda _: access.differs(values))
        access.store(values)

    def _record_write(self, access: Access) -> None:
        touch = self._touch(access)
        self._writes.add(touch)
        self._recent_writes.append(touch)

    def _touch(self, access: Access) -> _Touch:
        self._time += 1
        return _Touch(access, self._time)

    def _check(
        self, access: Access, itemsize: int, verb: str, table: _Table, matters: Callable[[Value], Value] | None = None
    ) -> None:
        thread = self._batch.thread
        for place in table.granules(access):
            entering = len(table.waiting)
            stamps = table.look_up(place)
            self._charge((1 + entering) * max(stamps[0].size, access.lanes.on.size))
            other = stamps >> _THREAD_SHIFT
            conflicts = (stamps != 0) & (other != thread) & access.lanes.on
            if not conflicts.any():
                continue
            time = (stamps & ((1 << _THREAD_SHIFT) - 1)) >> _TIME_SHIFT
            conflicts = conflicts & ((other // WARP != thread // WARP) | (time > self._warp_synced))
            if matters and conflicts.any():
                conflicts = conflicts & matters(place)
            if conflicts.any():
                lane = first_lane(conflicts.any(axis=0))
                stamp = int(self._batch.pick(stamps[1 if conflicts[1][lane] else 0], lane))
                line = stamp % (1 << _TIME_SHIFT)
                wait = self._waits.get(stamp % (1 << _THREAD_SHIFT) >> _TIME_SHIFT, 0)
                race = partial(self._race, access, itemsize, verb, lane, table.verb, stamp >> _THREAD_SHIFT, line, wait)
                if verb == "reads":
                    self._undefined.note_race(access, conflicts.any(axis=0), race)
                elif table is self._reads and len(self._recent_reads) < _REMEMBERED_READS:
                    self._note_overtaken_reads(place, conflicts.any(axis=0), race)
                else:
                    raise race()

    def _note_overtaken_reads(self, place: Value, writing: Value, race: Callable[[], AnswerError]) -> None:
        """Find every lane that has read one of these places in no fixed order with the lane that now writes it."""
        thread, row = self._batch.thread, np.arange(self._batch.rows)[:, None]
        writers = np.full((self._batch.rows, self._reads.places), -1)
        rows, places, threads = Lanes(self._batch, writing).select(row, place, thread)
        writers[rows, places] = threads
        synced = np.broadcast_to(self._warp_synced, self._batch.shape)
        for touch in self._recent_reads:
            for read in self._reads.granules(touch.access):
                writer = writers[row, read]
                unordered = (writer // WARP != thread // WARP) | (touch.time > synced[row, writer])
                if (racing := touch.access.lanes.on & (writer >= 0) & (writer != thread) & unordered).any():
                    self._undefined.note_race(touch.access, racing, race)
                self._charge(writer.size)

    def _also_wrote(self, readers: Lanes, place: Value) -> Value:
        """Whether a reader is sure to see the value anyway, because it or its synchronized warp stored it too.

        Writes of different values were reported when they happened, so the writers of one place agree.
        """
        if len(self._recent_writes) == _REMEMBERED_WRITES:  # too many to tell: excuse every place with two writers
            writers = self._writes.look_up(place) >> _THREAD_SHIFT
            return writers[0] != writers[1]
        wrote = np.zeros(self._batch.shape, bool)
        row_starts = np.arange(self._batch.rows)[:, None] * self._writes.places
        for touch in reversed(self._recent_writes):
            if (wrote | ~readers.on).all():
                break
            for party, applies in ((1, True), (WARP, self._warp_synced > touch.time)):
                member = self._batch.thread // party
                asked = (place + row_starts) * self._batch.width + member
                for written in self._writes.granules(touch.access):
                    (keys,) = touch.access.lanes.select((written + row_starts) * self._batch.width + member)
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
        """`wait_line` is set when the other access is a cp.async."""
        name = self._batch.thread_name(other)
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
        if other // WARP == lane[1] // WARP and "reads" in (verb, other_verb):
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
    ordered = np.sort(np.where(lanes.on, access.offset, ~lanes.batch.thread).astype(np.int32), axis=1)
    return bool((ordered[:, 1:] == ordered[:, :-1]).any())
