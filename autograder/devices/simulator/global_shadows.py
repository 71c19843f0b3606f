"""The tables in which `global_races` stamps each place of an array with the threads that last touched it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value

# A stamp is time | agreed | thread of the grid, and 0 is none. Agreed: several threads wrote this same value.
AGREED = 1 << 36
TIME_SHIFT = 37
WORD = 4
_HELD_BACK = 32
MAX_PLACES = 1 << 24  # a larger array goes unchecked, which bounds the tables' memory


@dataclass(frozen=True)
class GlobalTouch:
    """One access as flat arrays, with an element for each place that each active lane touches."""

    access: Access
    places: Value
    threads: Value
    time: int
    granule: int

    @classmethod
    def of(cls, access: Access, granule: int, time: int) -> "GlobalTouch":
        places, threads = access.lanes.select(access.index(granule), access.lanes.batch.grid_thread)
        if (steps := access.width // granule) > 1:
            places, threads = (places[:, None] + np.arange(steps)).ravel(), threads.repeat(steps)
        return cls(access, places, threads, time, granule)

    @property
    def stamps(self) -> Value:
        return self.threads | self.time << TIME_SHIFT

    def spread(self, value: Value) -> Value:
        (active,) = self.access.lanes.select(value)
        return active.repeat(len(self.places) // len(active))

    def lanes_of(self, flags: Value) -> Value:
        """Return the lanes that have a flag on any of their places."""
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
        self.tables: Value | None = None

    def look_up(self, touch: GlobalTouch, granule: int) -> list[Value]:
        if self.tables is None and self.held:
            self.tables = np.zeros((2, count_places(touch.access.region, granule)), np.int64)
            for access, time in self.held:
                self.enter(GlobalTouch.of(access, granule, time))
        return [] if self.tables is None else [table.take(touch.places) for table in self.tables]

    def enter(self, touch: GlobalTouch) -> None:
        assert self.tables is not None
        (latest, other), places, stamps = self.tables, touch.places, touch.stamps
        before = latest.take(places)
        latest[places] = stamps
        after = latest.take(places)
        displaced = np.where(after != stamps, stamps, before)
        if (kept := (displaced != 0) & (thread_of(displaced) != thread_of(after))).any():
            other[places[kept]] = displaced[kept]


class Shadow:
    """What is known of one array."""

    def __init__(self) -> None:
        self.granule = 0  # the narrowest write so far, so that no write covers only part of a place
        self.writers: Value | None = None
        self.volatile_writers: Value | None = None  # by word
        self._polled: Value | None = None  # the words that have been read as signals
        self.readers, self.updaters = _Visitors(), _Visitors()

    def fit(self, access: Access) -> bool:
        """Prepare for a write or an atomic, and say whether the array is small enough to check."""
        if not self.granule or access.width < self.granule:
            self.granule = access.width
            self.writers = self.readers.tables = self.updaters.tables = None
        return self.is_checked(access.region)

    def write_volatile(self, access: Access, time: int) -> None:
        if access.width >= WORD and count_places(access.region, WORD) <= MAX_PLACES:
            if self.volatile_writers is None:
                self.volatile_writers = np.zeros(count_places(access.region, WORD), np.int64)
            touch = GlobalTouch.of(access, WORD, time)
            self.volatile_writers[touch.places] = touch.stamps

    def mark_polled(self, access: Access) -> None:
        if self._polled is None:
            self._polled = np.zeros(count_places(access.region, WORD), bool)
        self._polled[GlobalTouch.of(access, WORD, 0).places] = True

    def is_polled(self, touch: GlobalTouch) -> Value:
        if self._polled is None:
            return np.zeros(len(touch.places), bool)
        return self._polled.take(touch.places * touch.granule // WORD)

    def is_checked(self, region: Region) -> bool:
        return bool(self.granule) and count_places(region, self.granule) <= MAX_PLACES


def thread_of(stamps: Value) -> Value:
    return stamps & (AGREED - 1)


def count_places(region: Region, granule: int) -> int:
    return region.nbytes // granule + 1
