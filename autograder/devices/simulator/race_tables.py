"""The tables in which `races` keeps the lowest and the highest thread that touched each place of shared memory."""

from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value, flat

# A stamp is thread | time | line, so the largest stamp is the latest access of the highest thread. 0 is none.
TIME_SHIFT, THREAD_SHIFT = 20, 48
LAST_THREAD = (1 << 14) - 1  # of a cluster
_MAX_WAITING = 1 << 21  # addresses held back from a table


@dataclass(frozen=True)
class Touch:
    access: Access
    time: int


class Table:
    def __init__(self, verb: str, granule: int, places: int) -> None:
        self.verb = verb
        self.granule = granule
        self.places = places  # granules in one block's shared memory
        self.waiting: list[Touch] = []
        self.waiting_size = 0
        # (2, rows, places): by highest and by lowest thread. One row serves while all blocks behave alike.
        self.stamps: Value | None = None

    def __bool__(self) -> bool:
        return bool(self.waiting) or self.stamps is not None

    def add(self, touch: Touch) -> None:
        self.waiting.append(touch)
        self.waiting_size += touch.access.offset.size + touch.access.lanes.on.size
        if self.waiting_size > _MAX_WAITING:
            self._enter_waiting()

    def clear(self, rows: Value | None = None) -> None:
        if rows is None:
            self.waiting, self.waiting_size, self.stamps = [], 0, None
        elif self:
            self.stamps = np.where(rows, 0, self._enter_waiting())

    def look_up(self, place: Value, owner: Value | None) -> Value:
        """Return both stamps at each lane's place, as (2, rows, threads), with the threads as they are numbered."""
        stamps = self._enter_waiting()
        rows = stamps.shape[1]
        index = place + (np.arange(rows)[:, None] if owner is None else owner) * self.places if rows > 1 else place
        found = stamps.reshape(2, -1).take(index, axis=1)
        found[1] ^= (found[1] != 0) * (LAST_THREAD << THREAD_SHIFT)
        return found

    def granules(self, access: Access) -> list[Value]:
        first = np.atleast_2d((access.offset + access.region.start) // self.granule)
        return [first + step for step in range(max(access.width // self.granule, 1))]

    def _enter_waiting(self) -> Value:
        if self.stamps is None:
            self.stamps = np.zeros((2, 1, self.places), np.int64)
        for touch in self.waiting:
            lanes, granules = touch.access.lanes, self.granules(touch.access)
            rows = max(len(granules[0]), len(lanes.on), len(lanes.batch.agent), self.stamps.shape[1])
            if rows > self.stamps.shape[1]:
                self.stamps = self.stamps.repeat(rows, axis=1)
            when = touch.time << TIME_SHIFT | touch.access.line % (1 << TIME_SHIFT)
            shape, thread = (rows, lanes.batch.width), lanes.batch.agent
            row_starts = owners(touch.access)[:rows] * self.places
            places = [flat(place + row_starts, shape) for place in granules]
            for table, order in zip(self.stamps, (thread, thread ^ LAST_THREAD), strict=True):
                stamp = flat((order << THREAD_SHIFT | when) * lanes.on, shape)
                for place in places:
                    np.maximum.at(table.reshape(-1), place, stamp)
        self.waiting, self.waiting_size = [], 0
        return self.stamps


def owners(access: Access) -> Value:
    return access.lanes.batch.row if access.owner is None else access.owner
