"""Which phases of an mbarrier each thread has waited for, so that a report can name a wait with the wrong parity."""

import numpy as np

from autograder.devices.simulator.lanes import Lane, Lanes
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.values import Value
from autograder.findings import Site, callers_of


class PhaseWaits:
    def __init__(self, machine: Machine, name: str) -> None:
        self._machine, self._name, shape = machine, name, machine.batch.shape
        self._lines, self._numbers = [0], dict[tuple[int, ...], int]()  # of the waits; a number for each chain of calls
        self.seen = np.zeros(shape, np.int32)  # how many phases each thread has seen end
        self._latest = np.zeros(shape, np.int32)  # the number of each thread's latest wait
        # Whether that wait saw no new phase, and whether it was not the thread's first either.
        self._is_stale, self._is_stale_again = np.zeros((2, *shape), bool)
        self.latest_at = np.zeros(shape, np.int64)  # the machine's work by then, or 0 if the thread has not waited
        # For each block, the first wait that passed on a new barrier, and the first that passed twice on one phase.
        self._unearned = np.zeros((2, shape[0], 3), np.int64)  # its time, thread and number

    def forget(self, rows: Value) -> None:
        self.seen[rows] = self._latest[rows] = self.latest_at[rows] = self._unearned[:, rows] = 0
        self._is_stale[rows] = self._is_stale_again[rows] = False

    def note(self, lanes: Lanes, line: int, phases: Value) -> None:
        """Record that the lanes have passed a wait. `phases` has, for each block, how many have ended."""
        number = self._numbers.setdefault((line, *callers_of(line)), len(self._lines))
        if number == len(self._lines):
            self._lines.append(line)
        own, phase = lanes.indices, phases[lanes.indices[0]]
        is_stale, latest = self.seen[own] == phase, self._latest[own]
        for known, previous in zip(self._unearned, (0, number), strict=True) if is_stale.any() else ():
            new = np.flatnonzero(is_stale & (latest == previous) & (known[own[0], 0] == 0))
            rows, firsts = np.unique(own[0][new], return_index=True)
            known[rows, 0], known[rows, 1], known[rows, 2] = self._machine.work, own[1][new[firsts]], number
        self._is_stale[own], self._is_stale_again[own] = is_stale, is_stale & (latest > 0)
        self.seen[own], self._latest[own], self.latest_at[own] = phase, number, self._machine.work

    def stale(self, lane: Lane, even_the_first: bool) -> Site | None:
        """Return the site of a thread's latest wait, if it passed with no new phase. A producer's first is meant to."""
        is_stale = (self._is_stale if even_the_first else self._is_stale_again)[lane]
        return self._stale_site(lane, self._latest[lane]) if is_stale else None

    def unearned(self, row: int, even_the_first: bool) -> list[tuple[int, Site]]:
        """Return the time and site of a block's first wait that passed twice on one phase, and perhaps on none."""
        known = self._unearned[0 if even_the_first else 1 :, row].tolist()
        return [(time, self._stale_site((row, thread), number)) for time, thread, number in known if time]

    def latest(self, lane: Lane, remark: str) -> Site:
        """Return the site of a thread's latest wait."""
        note = f"last waited here, for phase {self.seen[lane] - 1} of {self._name}, {remark}"
        return self._machine.site(self._lines[self._latest[lane]], lane, note)

    def _stale_site(self, lane: Lane, number: int) -> Site:
        note = f"passed this wait at once, with no new phase of {self._name} ended"
        return self._machine.site(self._lines[number], lane, note)
