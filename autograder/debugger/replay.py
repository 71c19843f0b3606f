"""One recorded cluster, with all that is worked out from its record, and a position in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from autograder.debugger.fragments import fragment_steps
from autograder.debugger.history import History
from autograder.debugger.places import Place, named_in
from autograder.debugger.recording import Recording, record
from autograder.debugger.stops import Stop, Stops
from autograder.debugger.subject import Subject
from autograder.debugger.tensors import Tensors
from autograder.debugger.timeline import tracks
from autograder.debugger.variables import Variables
from autograder.debugger.view import Track
from autograder.devices.simulator.tracing import Step
from autograder.devices.simulator.values import WARP
from autograder.findings import Finding
from autograder.startup import fewer_collections


class Replay:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.trace, self.history = recording, recording.trace, History(recording)
        has_names = recording.is_debug_build
        self.tensors = Tensors(recording) if has_names and recording.is_triton else None
        self.variables = Variables(recording, self.history) if has_names and not recording.is_triton else None
        self.stops = Stops(recording, self.tensors.line_of if self.tensors else lambda step: step.line)
        fault = recording.fault
        if fault and fault.kind in ("deadlock", "barrier_divergence"):
            self.stops.add_stuck(recording.extras.arrivals)
        if fault and fault.line and all(fault != doubt for _, doubt in recording.extras.doubts):
            place = self.places_of(fault)[0]
            if place.cluster == recording.cluster and self.duration <= len(self.trace.steps):
                self.stops.add_fault(self.number_of(place), fault.line)

    @cached_property
    def tracks(self) -> list[Track]:
        return tracks(self.recording, self.stops)

    @cached_property
    def fragment_steps(self) -> list[Step]:
        return fragment_steps(self.trace)

    @property
    def duration(self) -> int:
        return self.stops.all[-1].end if self.stops.all else 0

    def places_of(self, finding: Finding) -> list[Place]:
        return named_in(finding, self.recording.launch, Place(self.recording.index, self.recording.cluster))

    def number_of(self, place: Place) -> int:
        """Return a thread's number in the trace."""
        return place.rank * self.trace.batch.width + (place.thread or 0)

    def meeting(self, fault: Finding) -> tuple[int, Finding] | None:
        """Return when this run meets a fault like that of another run, and what it says of it."""
        ending = [(self.duration, self.recording.fault)] if self.recording.fault else []
        if self.trace.is_cut and fault.kind == "timeout":
            ending = [(self.duration, fault)]
        alike = [(time, each) for time, each in (*self.recording.extras.doubts, *ending) if each.kind == fault.kind]
        return max(alike, key=lambda each: each[1].line == fault.line, default=None)

    def depth(self, stop: Stop) -> int:
        """Return how many calls a stop is inside."""
        if self.tensors:
            return self.tensors.depth(stop)
        return len(self.variables.scopes.stack(stop.position)) if self.variables else 1


@lru_cache(maxsize=3)  # a record is large, and can be made again
@fewer_collections()
def replay_of(subject: Subject, launch: int, cluster: int, debug: bool, others: tuple[int, ...]) -> Replay:
    return Replay(record(subject, launch, cluster, debug, others))


@dataclass(frozen=True)
class Cursor:
    """A thread, at the moment when so many instructions of its cluster have run."""

    replay: Replay
    thread: int
    time: int

    @property
    def warp(self) -> int:
        return self.thread // WARP

    @property
    def stops(self) -> list[Stop]:
        return self.replay.stops.of_warp(self.warp)

    @property
    def number(self) -> int:
        """The index of its warp's present stop, or -1 before the first."""
        return self.replay.stops.number(self.warp, self.time)

    @property
    def upcoming(self) -> int:
        """The index of its warp's first stop that has not ended."""
        number = self.number
        return number + (number < 0 or self.stops[number].end <= self.time)

    @property
    def stop(self) -> Stop:
        """Its warp's present stop, cut short or drawn out to this moment."""
        if self.number < 0:
            return Stop(self.time, self.time, 0, 0, np.zeros((self.replay.stops.warps, WARP), bool), False)
        return replace(self.stops[self.number], end=self.time)

    @property
    def is_finished(self) -> bool:
        """Whether the present line has run to its end."""
        if self.number < 0 or self.stops[self.number].end > min(self.time, len(self.replay.trace.steps)):
            return False
        return not self._calls(self.number)

    def at(self, number: int) -> "Cursor":
        """Go to a stop of this warp, or to the nearest that there is."""
        stops = self.stops
        return replace(self, time=stops[min(max(number, 0), len(stops) - 1)].end) if stops else self

    def settled(self) -> "Cursor":
        """Go on to the end of the present stop."""
        return self.at(self.number)

    def seek(self, wanted: Callable[[Stop], bool], direction: int) -> "Cursor | None":
        """Go to the warp's next such stop, or with a direction of -1 to its previous one."""
        number = next((each for each in self._ahead(direction) if wanted(self.stops[each])), None)
        return None if number is None else self.at(number)

    def over(self, direction: int) -> "Cursor":
        """Go to the next line of this function or its caller, past the lines of the functions that it calls."""
        depth, stops, last = self.replay.depth(self.stop), self.stops, None
        for number in (each for each in self._ahead(direction) if self.replay.depth(stops[each]) <= depth):
            if last is not None and stops[number].line != stops[last].line:
                break
            last = number
            if direction < 0 and self._calls(number) and stops[number].line == self.stop.line:
                last = None
            elif direction < 0 or not self._calls(number):
                break
        return self.at(self.number + direction * len(stops) if last is None else last)

    def on_line(self, line: int) -> "Cursor | None":
        """Go back to where this thread last ran a line, or else to where any thread of its block did."""
        width = self.replay.trace.batch.width
        first = self.thread - self.thread % width
        for threads in (range(self.thread, self.thread + 1), range(first, first + width)):
            for stop in (each for each in reversed(self.replay.stops.all) if each.line == line):
                active = stop.active.ravel()[threads.start : threads.stop]
                if stop.start < self.time and active.any():
                    return Cursor(self.replay, threads[int(active.argmax())], stop.end).settled()
        return None

    def at_access(self, line: int, other: "Cursor") -> "Cursor | None":
        """Go back to this thread's access on a line: to the bytes that `other` has just touched, or else its last."""
        wanted = {
            byte
            for step in self.replay.trace.steps[other.stop.start : other.time]
            for byte in _bytes(step, other.thread)
        }
        on_line = (step for step in reversed(self.replay.trace.steps[: self.time]) if step.line == line)
        accesses = [(step, touched) for step in on_line if (touched := _bytes(step, self.thread))]
        best = max(accesses, key=lambda access: not wanted.isdisjoint(access[1]), default=None)
        return replace(self, time=best[0].index + 1).settled() if best else None

    def _ahead(self, direction: int) -> range:
        return range(self.number - 1, -1, -1) if direction < 0 else range(self.upcoming, len(self.stops))

    def _calls(self, number: int) -> bool:
        here, *later = self.stops[number : number + 2]
        return bool(later) and self.replay.depth(later[0]) > self.replay.depth(here)


def _bytes(step: Step, thread: int) -> set[int]:
    """Return the addresses of global and shared memory that a thread touches in a step."""
    return {
        each.region.address + offset + byte
        for each in step.transfers
        if each.region.space in ("global", "shared")
        for offset in each.offsets[each.threads == thread].ravel().tolist()
        for byte in range(each.width * (offset >= 0))
    }
