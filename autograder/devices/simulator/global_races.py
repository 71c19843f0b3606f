"""Finds two threads of a launch that touch the same global memory in no fixed order, where the order matters.

Tables stamp each place with the threads that last touched it, and when. An earlier access is in order if a barrier lies
between, or if `handover` finds that its block has handed it to the present one. In doubt an access counts as in order,
so a report is never a guess.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograder.devices.simulator.global_race_reports import (
    ADDS,
    HANDOVER_ADVICE,
    READS,
    UPDATES,
    WRITES,
    Missing,
    explanation,
)
from autograder.devices.simulator.global_shadows import (
    AGREED,
    TIME_SHIFT,
    WORD,
    GlobalTouch,
    Shadow,
    count_places,
    thread_of,
)
from autograder.devices.simulator.handover import Signals
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.polls import only_reads
from autograder.devices.simulator.storage import Access, name_element, name_region
from autograder.devices.simulator.values import WARP, Value
from autograder.findings import AnswerError, Site, fault

_CHECK: Cost = (25_000, 8)


class GlobalHistory:
    """What the batches of one launch have done to global memory."""

    def __init__(self) -> None:
        self.shadows: dict[int, Shadow] = {}  # by address
        self.events: dict[int, tuple[int, str]] = {}  # by time: the line and the verb


class GlobalRaces(Observer):
    def __init__(self, machine: Machine, history: GlobalHistory, signals: Signals | None) -> None:
        """It must listen before `signals`, which is None if the blocks never poll global memory."""
        self._machine, self._order, self._undefined = machine, machine.order, machine.undefined
        self._shadows, self._events, self._signals = history.shadows, history.events, signals
        self._storing: tuple[GlobalTouch, Value] | None = None  # the store that is under way, with its stamps

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.region.space != "global":
            return
        if self._signals and self._machine.instruction.ptx_line in self._signals.polls.compared:
            self._shadow(access).mark_polled(access)
        elif self._signals or not access.semantics:
            self._charge(self._read(access) + self._read_volatile_data(access))

    def _read_volatile_data(self, access: Access) -> int:
        """Check a read of other blocks' volatile stores, which need a handover too unless they are the signal."""
        shadow, width = self._shadow(access), self._machine.batch.width
        if shadow.volatile_writers is None or access.width < WORD:
            return 0
        touch = GlobalTouch.of(access, WORD, self._begin(access, READS)[1])
        stamps = shadow.volatile_writers.take(touch.places)
        is_data = (thread_of(stamps) // width != touch.threads // width) & ~shadow.is_polled(touch)
        self._check(touch, stamps * is_data)
        return len(touch.places)

    def _write_volatile(self, access: Access, values: Sequence[Value]) -> None:
        """Record a volatile store, and find the other blocks that read its words as data without waiting for it."""
        if not self._signals:
            return
        (shadow, time), width = self._begin(access, WRITES), self._machine.batch.width
        shadow.write_volatile(access, time)
        if shadow.readers.held and shadow.fit(access):
            touch = GlobalTouch.of(access, shadow.granule, time)
            is_data = ~shadow.is_polled(touch) & touch.spread(access.differs(values))
            for stamps in shadow.readers.look_up(touch, shadow.granule):
                self._check(touch, stamps * (is_data & (thread_of(stamps) // width != touch.threads // width)))

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if access.region.space != "global":
            return
        instruction, shadow = self._machine.instruction, self._shadow(access)
        if self._signals and instruction.ptx_line in self._signals.polls.used:
            if only_reads(instruction) and instruction.ptx_line not in self._signals.polls.compared:
                self._charge(self._read_volatile_data(access))
            else:
                shadow.mark_polled(access)
        elif self._signals and operation == "exch":
            self._write_volatile(access, operands)
        if operation not in ("cas", "exch"):
            self._charge(self._update(access, adds=operation == "add"))
        elif shadow.writers is not None:  # a plain store may have released this lock
            shadow.writers[GlobalTouch.of(access, shadow.granule, 0).places] = 0

    def _charge(self, elements: int) -> None:
        if elements:
            self._machine.charge(_CHECK, elements)

    def _read(self, access: Access) -> int:
        """Check and record a load. Like `_update`, return the number of elements that it worked on."""
        shadow, time = self._begin(access, READS)
        shadow.readers.held.append((access, time))
        if not shadow.granule or not shadow.is_checked(access.region):
            return 0
        touch = GlobalTouch.of(access, shadow.granule, time)
        if shadow.writers is not None:
            self._check(touch, shadow.writers.take(touch.places), lambda stamps: stamps & AGREED == 0)
        # Peeking at a maximum or a lock before the atomic is a technique. Reading a sum that is under way is not.
        for stamps in shadow.updaters.look_up(touch, shadow.granule):
            self._check(touch, stamps, partial(self._have_verb, ADDS))
        if shadow.readers.tables is not None:
            shadow.readers.enter(touch)
        return len(touch.places)

    def _update(self, access: Access, adds: bool) -> int:
        shadow, time = self._begin(access, ADDS if adds else UPDATES)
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
        if access.region.space != "global":
            return
        if access.semantics:
            self._write_volatile(access, values)
            return
        shadow, time = self._begin(access, WRITES)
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
        return self._shadow(access), time

    def _shadow(self, access: Access) -> Shadow:
        if access.region.address not in self._shadows:
            self._shadows[access.region.address] = Shadow()
        return self._shadows[access.region.address]

    def _have_verb(self, verb: str, stamps: Value) -> Value:
        times = stamps >> TIME_SHIFT
        return np.isin(times, [time for time in np.unique(times) if time and self._events[time][1] == verb])

    def _check(self, touch: GlobalTouch, stamps: Value, matters: Callable[[Value], Value] | None = None) -> None:
        if not (others := (stamps != 0) & (thread_of(stamps) != touch.threads)).any():
            return
        unordered = others & self._unordered(touch, stamps)
        if not unordered.any() or not (found := unordered & matters(stamps) if matters else unordered).any():
            return
        race, earliest = partial(self._race, touch, stamps, found), int((stamps[found] >> TIME_SHIFT).min())
        shadow = self._shadows[touch.access.region.address]
        if self._events[touch.time][1] == READS and self._machine.instruction.name != "atom":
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
        unordered = (others != threads) & (stamps != 0)
        is_own_block = others // batch.width == threads // batch.width
        if batch.launch.kernel.part == "python":  # Triton's compiler orders a program's threads
            unordered &= ~is_own_block
        elif order.polled.any():  # a warp that has polled may have waited for any other of its block
            unordered &= ~is_own_block | (times > order.at(order.polled, (lanes[0], lanes[1] // WARP)))
        size = batch.cluster_size * batch.width
        if (near := unordered & (others // size == threads // size)).any():
            unordered &= ~(near & order.precedes(others % size, times, lanes, loosely=True))
        if self._signals and (far := np.flatnonzero(unordered)).size:
            positions = np.arange(len(touch.places))[chosen][far]
            unordered[far] = ~self._is_handed_over(self._signals, touch, positions, stamps[far])
        return unordered

    def _is_handed_over(self, signals: Signals, touch: GlobalTouch, positions: Value, stamps: Value) -> Value:
        """Return whether signals put these elements of an access after those stamps. Only data needs a fence."""
        threads, others, times = touch.threads[positions], thread_of(stamps), stamps >> TIME_SHIFT
        is_data = self._have_verb(WRITES, stamps)
        if self._events[touch.time][1] == READS:
            is_data |= ~self._shadow(touch.access).is_polled(touch)[positions]
        ordered = signals.may_follow(threads, others, times)
        if is_data.any():
            opcode = self._machine.instruction.opcode
            is_cached = opcode.startswith("ld.") and not touch.access.semantics and ".cg" not in opcode
            ordered[is_data] = signals.follow(threads[is_data], others[is_data], times[is_data], is_cached)
        return ordered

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
        message, advice = explanation({verb, other_verb}, one // batch.width != other // batch.width, part == "python")
        if self._signals and one // batch.width != other // batch.width:
            time = int(stamps[first] >> TIME_SHIFT)
            handover = HANDOVER_ADVICE["wait" if other_verb == READS else _missing(self._signals, one, other, time)]
            advice = handover[part] if {verb, other_verb} == {READS, WRITES} else f"{handover[part]} {advice}"
        what = "writes another value there" if verb == other_verb else f"{other_verb} it"
        return fault(
            "race",
            f"{message} {name_region(access.region)}: the result depends on which is first.",
            Site(part=part, line=access.line, note=f"{batch.name_in_grid(one)} {verb} {element}"),
            Site(part=part, line=other_line, note=f"{batch.name_in_grid(other)} {what}, before or after"),
            advice=advice,
        )


def _missing(signals: Signals, thread: int, writer: int, time: int) -> Missing:
    if signals.follow(np.array([thread]), np.array([writer]), np.array([time]), through_cache=False)[0]:
        return "acquire"
    return "wait" if signals.handovers.cover(-1, writer // WARP, time) else "release"
