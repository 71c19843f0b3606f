"""Finds two threads of a launch that touch the same global memory in no fixed order, where the order matters.

Tables stamp each place with the threads that last touched it, and when. An earlier access is in order if the present
thread has since met its warp or its block, as applies, or if its block has since polled memory: that is how a lock or
a counter of finished blocks hands data on. In doubt an access counts as in order, so a report is never a guess.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from autograder.devices.simulator.lanes import Batch, Lanes
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.storage import Access, name_element, name_region
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.values import WARP, Value
from autograder.findings import AnswerError, Site, fault

Party = Literal["warp", "block", "grid"]

# A stamp is time | agreed | thread of the grid, and 0 is none. Agreed: several threads wrote this same value.
_AGREED = 1 << 36
_TIME_SHIFT = 37
_HELD_BACK = 32
_MAX_PLACES = 1 << 24  # a larger array goes unchecked, which bounds the tables' memory
_ADDS, _READS, _UPDATES, _WRITES = "adds to", "reads", "updates", "writes"


@dataclass(frozen=True)
class _Touch:
    """One access as flat arrays, with an element for each place that each active lane touches."""

    access: Access
    places: Value
    threads: Value
    time: int

    @classmethod
    def of(cls, access: Access, granule: int, time: int) -> "_Touch":
        places, threads = access.lanes.select(access.index(granule), access.lanes.batch.grid_thread)
        if (steps := access.width // granule) > 1:
            places, threads = (places[:, None] + np.arange(steps)).ravel(), threads.repeat(steps)
        return cls(access, places, threads, time)

    @property
    def stamps(self) -> Value:
        return self.threads | self.time << _TIME_SHIFT

    def spread(self, value: Value) -> Value:
        (active,) = self.access.lanes.select(value)
        return active.repeat(len(self.places) // len(active))

    def lanes_of(self, flags: Value) -> Value:
        """The lanes that have a flag on any of their places."""
        lanes = self.access.lanes
        found = np.zeros(lanes.batch.shape, bool)
        found[lanes.indices] = flags.reshape(lanes.size, -1).any(axis=1)
        return found


class _Visitors:
    """Two different threads that touched each place, so that one of them is not the thread that asks.

    Most arrays are only read or only updated, so until somebody asks, the latest few accesses are merely held.
    """

    def __init__(self) -> None:
        self.held: deque[tuple[Access, int]] = deque(maxlen=_HELD_BACK)
        self.tables: Value = None

    def look_up(self, touch: _Touch, granule: int) -> list[Value]:
        if self.tables is None and self.held:
            self.tables = np.zeros((2, _places(touch.access.region, granule)), np.int64)
            for access, time in self.held:
                self.enter(_Touch.of(access, granule, time))
        return [] if self.tables is None else [table.take(touch.places) for table in self.tables]

    def enter(self, touch: _Touch) -> None:
        (latest, other), places, stamps = self.tables, touch.places, touch.stamps
        before = latest.take(places)
        latest[places] = stamps
        after = latest.take(places)
        displaced = np.where(after != stamps, stamps, before)
        if (kept := (displaced != 0) & (_thread(displaced) != _thread(after))).any():
            other[places[kept]] = displaced[kept]


class _Shadow:
    """What is known of one array."""

    def __init__(self) -> None:
        self.granule = 0  # the narrowest write so far, so that no write covers only part of a place
        self.writers: Value = None
        self.readers, self.updaters = _Visitors(), _Visitors()

    def fit(self, access: Access) -> bool:
        """Prepare for a write or an atomic, and say whether the array is small enough to check."""
        if not self.granule or access.width < self.granule:
            self.granule = access.width
            self.writers = self.readers.tables = self.updaters.tables = None
        return self.is_checked(access.region)

    def is_checked(self, region: Region) -> bool:
        return bool(self.granule) and _places(region, self.granule) <= _MAX_PLACES


class GlobalRaces:
    """Lasts for one launch."""

    def __init__(self, undefined: UndefinedValues) -> None:
        self._undefined = undefined
        self._shadows: dict[int, _Shadow] = {}  # by address
        self._events: list[tuple[int, str]] = [(0, "")]  # by time: the line and the verb
        self._met: dict[str, Value] = {}  # for each lane of the present batch, the time of its latest meeting

    def start(self, batch: Batch) -> None:
        # Triton's compiler orders a program's threads, and may have several of them load one element.
        within_block = np.iinfo(np.int64).max if batch.launch.kernel.part == "python" else 0
        self._met = {"warp": np.int64(0), "block": np.int64(within_block), "grid": np.int64(0)}

    def meet(self, party: Party, lanes: Lanes, everyone: bool) -> None:
        now = np.maximum(self._met[party], len(self._events) - 1)
        self._met[party] = (
            now if everyone else np.where(lanes.on if party == "warp" else lanes.on_rows, now, self._met[party])
        )

    def read(self, access: Access) -> int:
        """Like `write` and `update`, it returns the number of elements that it worked on."""
        shadow, time = self._begin(access, _READS)
        shadow.readers.held.append((access, time))
        if not shadow.is_checked(access.region):
            return 0
        touch = _Touch.of(access, shadow.granule, time)
        if shadow.writers is not None:
            self._check(touch, shadow.writers.take(touch.places), lambda stamps: stamps & _AGREED == 0)
        # Peeking at a maximum or a lock before the atomic is a technique. Reading a sum that is under way is not.
        for stamps in shadow.updaters.look_up(touch, shadow.granule):
            self._check(touch, stamps, self._are_sums)
        if shadow.readers.tables is not None:
            shadow.readers.enter(touch)
        return len(touch.places)

    def update(self, access: Access, adds: bool) -> int:
        shadow, time = self._begin(access, _ADDS if adds else _UPDATES)
        is_checked = shadow.fit(access)
        shadow.updaters.held.append((access, time))
        untouched = shadow.writers is None and shadow.readers.tables is None and not shadow.readers.held
        if not is_checked or untouched:
            return 0
        touch = _Touch.of(access, shadow.granule, time)
        if shadow.writers is not None:
            self._check(touch, shadow.writers.take(touch.places))
        for stamps in shadow.readers.look_up(touch, shadow.granule) if adds else ():
            self._check(touch, stamps)
        if shadow.updaters.tables is not None:
            shadow.updaters.enter(touch)
        return len(touch.places)

    def write(self, access: Access, values: Sequence[Value]) -> int:
        """Check a store and carry it out. One that leaves memory as it was can only race with an atomic."""
        shadow, time = self._begin(access, _WRITES)
        if not shadow.fit(access):
            access.store(values)
            return 0
        touch = _Touch.of(access, shadow.granule, time)
        if shadow.writers is None:
            shadow.writers = np.zeros(_places(access.region, shadow.granule), np.int64)

        def changes(_: Value = None) -> Value:
            return touch.spread(access.differs(values))

        earlier, stamps = shadow.writers.take(touch.places), touch.stamps
        if earlier.any():
            self._check(touch, earlier, changes)
            stamps = stamps | ((earlier != 0) & ~changes()) * _AGREED
        for visitors, matters in ((shadow.updaters, None), (shadow.readers, changes)):
            for found in visitors.look_up(touch, shadow.granule):
                self._check(touch, found, matters)
        access.store(values)
        shadow.writers[touch.places] = stamps
        if (overwritten := (winners := shadow.writers.take(touch.places)) != stamps).any():
            if (lost := overwritten & changes()).any():
                raise self._race(touch, winners, lost)
            shadow.writers[touch.places[overwritten]] = winners[overwritten] | _AGREED
        return len(touch.places)

    def _begin(self, access: Access, verb: str) -> tuple[_Shadow, int]:
        self._events.append((access.line, verb))
        if access.region.address not in self._shadows:
            self._shadows[access.region.address] = _Shadow()
        return self._shadows[access.region.address], len(self._events) - 1

    def _are_sums(self, stamps: Value) -> Value:
        times = stamps >> _TIME_SHIFT
        return np.isin(times, [time for time in np.unique(times) if self._events[time][1] == _ADDS])

    def _check(self, touch: _Touch, stamps: Value, matters: Callable[[Value], Value] | None = None) -> None:
        if not (others := (stamps != 0) & (_thread(stamps) != touch.threads)).any():
            return
        unordered = others & self._unordered(touch, stamps)
        if not unordered.any() or not (found := unordered & matters(stamps) if matters else unordered).any():
            return
        race, earliest = partial(self._race, touch, stamps, found), int((stamps[found] >> _TIME_SHIFT).min())
        shadow = self._shadows[touch.access.region.address]
        if self._events[touch.time][1] == _READS:
            self._undefined.note_race(touch.access, touch.lanes_of(found), race)
        elif any(time == earliest for _, time in shadow.readers.held):
            self._note_overtaken_reads(shadow, touch, found, race)
        else:
            raise race()

    def _unordered(self, touch: _Touch, stamps: Value, chosen: Value = slice(None)) -> Value:
        """Whether each stamp's access and the `chosen` elements of this one may happen in either order."""
        times, others, threads = stamps >> _TIME_SHIFT, _thread(stamps), touch.threads[chosen]
        unordered = (others != threads) & (times > touch.spread(self._met["grid"])[chosen])
        for party, size in (("block", touch.access.lanes.batch.width), ("warp", WARP)):
            unordered &= (others // size != threads // size) | (times > touch.spread(self._met[party])[chosen])
        return unordered

    def _note_overtaken_reads(
        self, shadow: _Shadow, touch: _Touch, found: Value, race: Callable[[], AnswerError]
    ) -> None:
        """Find every lane that has read one of these places in no fixed order with the lane that now writes it."""
        places, firsts = np.unique(touch.places[found], return_index=True)
        for access, time in shadow.readers.held:
            read = _Touch.of(access, shadow.granule, time)
            nearest = np.searchsorted(places, read.places).clip(max=len(places) - 1)
            writers = np.flatnonzero(found)[firsts[nearest]]
            if (racing := (places[nearest] == read.places) & self._unordered(touch, read.stamps, writers)).any():
                self._undefined.note_race(access, read.lanes_of(racing), race)

    def _race(self, touch: _Touch, stamps: Value, found: Value) -> AnswerError:
        access, batch, first = touch.access, touch.access.lanes.batch, int(found.argmax())
        one, other = (divmod(int(thread), batch.width) for thread in (touch.threads[first], _thread(stamps[first])))
        verb, (other_line, other_verb) = self._events[touch.time][1], self._events[stamps[first] >> _TIME_SHIFT]
        granule = self._shadows[access.region.address].granule
        offset = max(int(touch.places[first]) * granule, int(touch.spread(access.offset)[first]))
        element, part = name_element(access.region, offset, access.width), batch.launch.kernel.part
        message, advice = _explanation({verb, other_verb}, one[0] != other[0], part == "python")
        what = "writes another value there" if verb == other_verb else f"{other_verb} it"
        return fault(
            "race",
            f"{message} {name_region(access.region)}: the result depends on which is first.",
            Site(part=part, line=access.line, note=f"{batch.name_in_grid(*one)} {verb} {element}"),
            Site(part=part, line=other_line, note=f"{batch.name_in_grid(*other)} {what}, before or after"),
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
    elif not blocks_differ:
        advice = "Put __syncthreads() between the plain access and the atomic."
    elif _WRITES in verbs:
        advice = f"No {unit} is sure to run first. Set the starting value in the launcher, with `zero_()` or `fill_()`."
    else:
        advice = f"A sum over all {unit}s is complete only when the kernel ends. Read it in a second kernel."
    return f"{two} race on", advice


def _thread(stamps: Value) -> Value:
    return stamps & (_AGREED - 1)


def _places(region: Region, granule: int) -> int:
    return region.nbytes // granule + 1
