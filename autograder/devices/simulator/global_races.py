"""Finds two threads of a launch that touch the same global memory in no fixed order, where the order matters.

Tables stamp each place with the threads that last touched it, and when. An earlier access is in order if it
happens before the present one, or if the present block has since polled memory, as with a lock or a counter of
finished blocks. A write must also have been handed over by its own block. In doubt an access counts as in order,
so a report is never a guess.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograder.devices.simulator.global_shadows import (
    AGREED,
    MAX_PLACES,
    TIME_SHIFT,
    GlobalTouch,
    Shadow,
    count_places,
    thread_of,
)
from autograder.devices.simulator.handover import Handovers
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access, name_element, name_region
from autograder.devices.simulator.values import Value
from autograder.findings import AnswerError, Site, fault

_CHECK: Cost = (25_000, 8)

_WORD = 4
_FENCE_ADVICE = {
    "cuda": "To hand data to another block, write it, then call __threadfence(), then __syncthreads() if other threads "
    "wrote some, and only then signal with the atomic or the flag.",
    "python": "To hand data to another program, store it before the atomic that signals, with the default `sem`.",
}
_ADDS, _READS, _UPDATES, _WRITES = "adds to", "reads", "updates", "writes"


class GlobalHistory:
    """What the batches of one launch have done to global memory."""

    def __init__(self) -> None:
        self.shadows: dict[int, Shadow] = {}  # by address
        self.events: dict[int, tuple[int, str]] = {}  # by time: the line and the verb
        self.handovers: Handovers | None = None  # only if the blocks poll global memory


class GlobalRaces(Observer):
    def __init__(self, machine: Machine, history: GlobalHistory) -> None:
        self._machine, self._order, self._undefined = machine, machine.order, machine.undefined
        self._shadows, self._events = history.shadows, history.events
        self._handovers = history.handovers
        self._storing: tuple[GlobalTouch, Value] | None = None  # the store that is under way, with its stamps

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.region.space == "global" and not access.semantics and (elements := self._read(access)):
            self._charge(elements)
        if self._handovers and access.region.space == "global" and access.line not in self._handovers.flag_lines:
            self._read_volatile_data(access, self._handovers)

    def _read_volatile_data(self, access: Access, handovers: Handovers) -> None:
        """Check a read of volatile stores, which need a fence too if they carry data and are not the signal."""
        shadow = self._shadows.get(access.region.address)
        if shadow and shadow.volatile_writers is not None and access.width >= _WORD:
            touch = GlobalTouch.of(access, _WORD, self._begin(access, _READS)[1])
            stamps, width = shadow.volatile_writers.take(touch.places), self._machine.batch.width
            others, times = thread_of(stamps), stamps >> TIME_SHIFT
            found = (stamps != 0) & (others // width != touch.threads // width) & ~handovers.covers(others, times)
            if found.any():
                self._undefined.note_race(access, touch.lanes_of(found), partial(self._race, touch, stamps, found))

    def _write_volatile_data(self, access: Access) -> None:
        shadow, time = self._begin(access, _WRITES)
        if access.width >= _WORD and count_places(access.region, _WORD) <= MAX_PLACES:
            if shadow.volatile_writers is None:
                shadow.volatile_writers = np.zeros(count_places(access.region, _WORD), np.int64)
            touch = GlobalTouch.of(access, _WORD, time)
            shadow.volatile_writers[touch.places] = touch.stamps

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if access.region.space != "global":
            return
        if operation not in ("cas", "exch"):
            self._charge(self._update(access, adds=operation == "add"))
        elif (shadow := self._shadows.get(access.region.address)) and shadow.writers is not None:
            shadow.writers[GlobalTouch.of(access, shadow.granule, 0).places] = (
                0  # a plain store may have released this lock
            )

    def _charge(self, elements: int) -> None:
        if elements:
            self._machine.charge(_CHECK, elements)

    def _read(self, access: Access) -> int:
        """Check and record a load. Like `_update`, return the number of elements that it worked on."""
        shadow, time = self._begin(access, _READS)
        shadow.readers.held.append((access, time))
        if not shadow.granule or not shadow.is_checked(access.region):
            return 0
        touch = GlobalTouch.of(access, shadow.granule, time)
        if shadow.writers is not None:
            self._check(touch, shadow.writers.take(touch.places), lambda stamps: stamps & AGREED == 0)
        # Peeking at a maximum or a lock before the atomic is a technique. Reading a sum that is under way is not.
        for stamps in shadow.updaters.look_up(touch, shadow.granule):
            self._check(touch, stamps, self._are_sums)
        if shadow.readers.tables is not None:
            shadow.readers.enter(touch)
        return len(touch.places)

    def _update(self, access: Access, adds: bool) -> int:
        shadow, time = self._begin(access, _ADDS if adds else _UPDATES)
        is_checked = shadow.fit(access)
        shadow.updaters.held.append((access, time))
        untouched = shadow.writers is None and shadow.readers.tables is None and not shadow.readers.held
        if not is_checked or untouched:
            return 0
        touch = GlobalTouch.of(access, shadow.granule, time)
        if shadow.writers is not None:
            self._check(touch, shadow.writers.take(touch.places))
        for stamps in shadow.readers.look_up(touch, shadow.granule) if adds else ():
            self._check(touch, stamps)
        if shadow.updaters.tables is not None:
            shadow.updaters.enter(touch)
        return len(touch.places)

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        """Check a store against earlier accesses. One that leaves memory as it was can only race with an atomic."""
        if self._handovers and access.region.space == "global" and access.semantics == "volatile":
            self._write_volatile_data(access)
        if access.region.space != "global" or access.semantics:
            return
        shadow, time = self._begin(access, _WRITES)
        if not shadow.fit(access):
            return
        touch = GlobalTouch.of(access, shadow.granule, time)
        if shadow.writers is None:
            shadow.writers = np.zeros(count_places(access.region, shadow.granule), np.int64)

        def changes(_: Value | None = None) -> Value:
            return touch.spread(access.differs(values))

        earlier, stamps = shadow.writers.take(touch.places), touch.stamps
        if earlier.any():
            self._check(touch, earlier, changes)
            stamps = stamps | ((earlier != 0) & ~changes()) * AGREED
        for visitors, matters in ((shadow.updaters, None), (shadow.readers, changes)):
            for found in visitors.look_up(touch, shadow.granule):
                self._check(touch, found, matters)
        self._storing = touch, stamps

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        """Find the lanes of one store that wrote different values to one place."""
        if not self._storing:
            return
        (touch, stamps), self._storing = self._storing, None
        writers = self._shadows[access.region.address].writers
        assert writers is not None
        writers[touch.places] = stamps
        if (overwritten := (winners := writers.take(touch.places)) != stamps).any():
            if (lost := overwritten & touch.spread(access.differs(values))).any():
                raise self._race(touch, winners, lost)
            writers[touch.places[overwritten]] = winners[overwritten] | AGREED
        self._charge(len(touch.places))

    def _begin(self, access: Access, verb: str) -> tuple[Shadow, int]:
        time = self._order.tick()
        self._events[time] = (access.line, verb)
        if access.region.address not in self._shadows:
            self._shadows[access.region.address] = Shadow()
        return self._shadows[access.region.address], time

    def _are_sums(self, stamps: Value) -> Value:
        times = stamps >> TIME_SHIFT
        return np.isin(times, [time for time in np.unique(times) if time and self._events[time][1] == _ADDS])

    def _check(self, touch: GlobalTouch, stamps: Value, matters: Callable[[Value], Value] | None = None) -> None:
        if not (others := (stamps != 0) & (thread_of(stamps) != touch.threads)).any():
            return
        unordered = others & self._unordered(touch, stamps)
        if not unordered.any() or not (found := unordered & matters(stamps) if matters else unordered).any():
            return
        race, earliest = partial(self._race, touch, stamps, found), int((stamps[found] >> TIME_SHIFT).min())
        shadow = self._shadows[touch.access.region.address]
        if self._events[touch.time][1] == _READS:
            self._undefined.note_race(touch.access, touch.lanes_of(found), race)
        elif any(time == earliest for _, time in shadow.readers.held):
            self._note_overtaken_reads(shadow, touch, found, race)
        else:
            raise race()

    def _unordered(self, touch: GlobalTouch, stamps: Value, chosen: Value | slice = slice(None)) -> Value:
        """Return whether each stamp's access and the `chosen` elements of this one may happen in either order."""
        batch, order = self._machine.batch, self._order
        times, others, threads = stamps >> TIME_SHIFT, thread_of(stamps), touch.threads[chosen]
        lanes = touch.spread(touch.access.lanes.batch.row)[chosen], threads % batch.width
        unordered = (others != threads) & (times > order.at(order.polled, lanes))
        if order.polled.any():
            unordered |= (others // batch.width != threads // batch.width) & ~self._is_handed_over(touch, others, times)
        if batch.launch.kernel.part == "python":  # Triton's compiler orders a program's threads
            unordered &= others // batch.width != threads // batch.width
        size = batch.cluster_size * batch.width
        if (near := unordered & (others // size == threads // size)).any():
            unordered &= ~(near & order.precedes(others % size, times, lanes, loosely=True))
        return unordered

    def _is_handed_over(self, touch: GlobalTouch, threads: Value, times: Value) -> Value:
        """Return whether a block that has polled since can count on these accesses of other blocks."""
        if not self._handovers:
            return np.zeros(times.shape, bool)
        verbs = {time: self._events[time][1] for time in np.unique(times).tolist() if time}
        is_write = np.isin(times, [time for time, verb in verbs.items() if verb == _WRITES])
        is_sum = np.isin(times, [time for time, verb in verbs.items() if verb == _ADDS])
        # The atomic that is itself the signal needs no fence. Its time is one before the signal's own.
        is_sum &= (self._events[touch.time][1] == _READS) & self._handovers.is_signalled_after(threads, times + 1)
        return ~(is_write | is_sum) | self._handovers.covers(threads, times)

    def _note_overtaken_reads(
        self, shadow: Shadow, touch: GlobalTouch, found: Value, race: Callable[[], AnswerError]
    ) -> None:
        """Find every lane that has read one of these places in no fixed order with the lane that now writes it."""
        places, firsts = np.unique(touch.places[found], return_index=True)
        for access, time in shadow.readers.held:
            read = GlobalTouch.of(access, shadow.granule, time)
            nearest = np.searchsorted(places, read.places).clip(max=len(places) - 1)
            writers = np.flatnonzero(found)[firsts[nearest]]
            if (racing := (places[nearest] == read.places) & self._unordered(touch, read.stamps, writers)).any():
                self._undefined.note_race(access, read.lanes_of(racing), race)

    def _race(self, touch: GlobalTouch, stamps: Value, found: Value) -> AnswerError:
        access, batch, first = touch.access, self._machine.batch, int(found.argmax())
        one, other = int(touch.threads[first]), int(thread_of(stamps[first]))
        verb, (other_line, other_verb) = self._events[touch.time][1], self._events[stamps[first] >> TIME_SHIFT]
        offset = max(int(touch.places[first]) * touch.granule, int(touch.spread(access.offset)[first]))
        element, part = name_element(access.region, offset, access.width), batch.launch.kernel.part
        message, advice = _explanation({verb, other_verb}, one // batch.width != other // batch.width, part == "python")
        if self._handovers and one // batch.width != other // batch.width and other_verb != _READS:
            advice = f"{_FENCE_ADVICE[part]} {advice}"
        what = "writes another value there" if verb == other_verb else f"{other_verb} it"
        return fault(
            "race",
            f"{message} {name_region(access.region)}: the result depends on which is first.",
            Site(part=part, line=access.line, note=f"{batch.name_in_grid(one)} {verb} {element}"),
            Site(part=part, line=other_line, note=f"{batch.name_in_grid(other)} {what}, before or after"),
            advice=advice,
        )


def _explanation(verbs: set[str], blocks_differ: bool, is_triton: bool) -> tuple[str, str]:
    unit = "program" if is_triton else "block" if blocks_differ else "thread"
    two = "Two elements of one store" if is_triton and not blocks_differ else f"Two {unit}s"
    atomic, position = ("tl.atomic_add", "tl.program_id") if is_triton else ("atomicAdd", "blockIdx")
    if verbs == {_WRITES}:
        index = position if blocks_differ else "its own offset" if is_triton else "threadIdx"
        combine = f"use {atomic}" if blocks_differ else "reduce them first and store the result once"
        advice = f"If each has a result of its own, check that the index uses {index}. To combine results, {combine}."
        return f"{two} write different values to the same element of", advice
    if verbs == {_READS, _WRITES}:
        order = "write to another array" if blocks_differ else "put __syncthreads() between the two"
        advice = f"To add to an element that others add to, use {atomic}. Otherwise check the indices, or {order}."
    elif _WRITES in verbs:
        advice = f"No {unit} is sure to run first. Set the starting value in the launcher, with `zero_()` or `fill_()`."
    else:
        advice = f"A sum over all {unit}s is complete only when the kernel ends. Read it in a second kernel."
    if not blocks_differ and verbs != {_READS, _WRITES}:
        advice += " __syncthreads() between the two is enough only if no other block adds to that element."
    return f"{two} race on", advice
