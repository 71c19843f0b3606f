"""Which phases of an mbarrier each thread has waited for, so that a report can name a wait with the wrong parity."""

import numpy as np

from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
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
        self._repeat = np.zeros(shape, np.int32)  # the number of a wait that it passed twice on one phase

    def forget(self, rows: Value) -> None:
        self.seen[rows] = self._latest[rows] = self._repeat[rows] = 0
        self._is_stale[rows] = self._is_stale_again[rows] = False

    def note(self, lanes: Lanes, line: int, phases: Value) -> None:
        """Record that the lanes have passed a wait. `phases` has, for each block, how many have ended."""
        number = self._numbers.setdefault((line, *callers_of(line)), len(self._lines))
        if number == len(self._lines):
            self._lines.append(line)
        own, phase = lanes.indices, phases[lanes.indices[0]]
        is_stale, latest = self.seen[own] == phase, self._latest[own]
        if (repeats := is_stale & (latest == number)).any():
            self._repeat[own[0][repeats], own[1][repeats]] = number
        self._is_stale[own], self._is_stale_again[own] = is_stale, is_stale & (latest > 0)
        self.seen[own], self._latest[own] = phase, number

    def stale(self, lane: Lane, even_the_first: bool) -> Site | None:
        """Return the site of a thread's latest wait, if it passed with no new phase. A producer's first is meant to."""
        is_stale = (self._is_stale if even_the_first else self._is_stale_again)[lane]
        return self._site(lane, self._latest) if is_stale else None

    def repeated(self, row: int) -> Site | None:
        """Return the site of a wait that a thread of this block passed twice on one phase."""
        repeats = (self._repeat != 0) & (self._machine.batch.row == row)
        return self._site(first_lane(repeats), self._repeat) if repeats.any() else None

    def _site(self, lane: Lane, numbers: Value) -> Site:
        note = f"passed this wait at once, with no new phase of {self._name} ended"
        return self._machine.site(self._lines[numbers[lane]], lane, note)
