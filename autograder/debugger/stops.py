"""A trace's instructions, grouped into the steps of a debugger: one for each time that some lanes run a line."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autograder.debugger.probe import Arrival
from autograder.debugger.recording import Recording
from autograder.debugger.view import Warp
from autograder.devices.simulator.isa import Trait
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.tracing import Step
from autograder.devices.simulator.values import WARP, Value


@dataclass(frozen=True)
class Stop:
    """The debugger shows the moment after it, when `end` steps of the trace have run."""

    start: int
    end: int
    line: int
    position: int  # of its last instruction in the kernel
    active: Value  # (warps, 32)
    waits: bool  # at a barrier, or for an asynchronous operation


def is_wait(instruction: Instruction) -> bool:
    blocks = instruction.has(Trait.BLOCKS) and instruction.spec.pipe != "tensor"
    return blocks or instruction.is_warp_barrier or ".wait" in instruction.key


class Stops:
    def __init__(self, recording: Recording, line_of: Callable[[Step], int]) -> None:
        """`line_of` gives 0 for a step that belongs with the next one that has a line."""
        self._trace = trace = recording.trace
        self.all: list[Stop] = []
        steps, positions, start, line = trace.steps, recording.positions, 0, 0
        is_plain = recording.is_debug_build and not recording.is_triton
        targets = recording.program.linked.branch_targets() if is_plain else set()
        entered = line_ends = 0  # the steps that began the latest basic block, and that follow the last with a line
        for index, step in enumerate(steps):
            own, before = line_of(step), steps[index - 1]
            parts = step.active is not before.active and not np.array_equal(step.active, before.active)
            loops = index > 0 and positions[index] < positions[index - 1]
            if index and (parts or (line and (own not in (0, line) or loops))):
                cut = index if parts else line_ends
                if is_plain and loops and own == line and not parts:
                    cut = max(entered, start)  # `++i` goes with the turn that it begins, which so shows the i it used
                if cut > start:
                    self._add(start, cut, line, positions[cut - 1])
                start, line = cut, 0
            if loops or (positions[index] in targets and positions[index] != positions[index - 1]):
                entered = index
            if own:
                line, line_ends = own, index + 1
        self._add(start, len(steps), line, positions[-1] if positions else 0)
        self.has_ended = not (trace.is_cut or recording.fault)
        self._by_warp: dict[int, list[Stop]] = {}

    def _add(self, start: int, end: int, line: int, position: int) -> None:
        steps = self._trace.steps[start:end]
        if line := line or next((step.line for step in reversed(steps) if step.line), 0):
            active = np.broadcast_to(steps[0].active, self._trace.shape).reshape(-1, WARP)
            self.all.append(Stop(start, end, line, position, active, any(is_wait(x.instruction) for x in steps)))

    def add_fault(self, thread: int, line: int) -> None:
        """Add the line on which a thread faulted, which the record lacks since it never finished."""
        at = divmod(thread, WARP)
        last = next((stop.active for stop in reversed(self.all) if stop.active[at]), None)
        lanes = np.ones((self.warps, WARP), bool) if last is None else last
        self._add_unfinished(lanes & (np.arange(self.warps) == at[0])[:, None], line, waits=False)

    def add_stuck(self, arrivals: Sequence[Arrival]) -> None:
        """Add the waits that threads have come to and never passed."""
        ran_until = np.zeros((self.warps, WARP), int)
        for stop in self.all:
            ran_until[stop.active] = stop.end
        for arrival in arrivals:
            if (stuck := arrival.threads.reshape(-1, WARP) & (ran_until <= arrival.time)).any():
                self._add_unfinished(stuck, arrival.line, waits=True)

    def _add_unfinished(self, active: Value, line: int, waits: bool) -> None:
        position = next((stop.position for stop in reversed(self.all) if (stop.active & active).any()), 0)
        end = len(self._trace.steps)
        self.all.append(Stop(end, end + 1, line, position + 1, active, waits))

    @property
    def warps(self) -> int:
        return self._trace.shape[0] * self._trace.shape[1] // WARP

    def of_warp(self, warp: int) -> list[Stop]:
        """Return the stops of a warp. Where only other warps have interrupted a line, its parts are joined."""
        if warp not in self._by_warp:
            own = self._by_warp[warp] = list[Stop]()
            for stop in (each for each in self.all if each.active[warp].any()):
                last = own[-1] if own else None
                goes_on = last and last.line == stop.line and last.position < stop.position
                if last and goes_on and (last.active[warp] == stop.active[warp]).all():
                    own[-1] = replace(stop, start=last.start, waits=last.waits or stop.waits)
                else:
                    own.append(stop)
        return self._by_warp[warp]

    def number(self, warp: int, time: int) -> int:
        """Return the index of the latest stop that a warp has begun before a time, or -1."""
        return bisect_left(self.of_warp(warp), time, key=lambda stop: stop.start) - 1

    def where(self, warp: int, time: int) -> Warp:
        own, number = self.of_warp(warp), self.number(warp, time)
        block, within = divmod(warp, self._trace.batch.width // WARP)
        name = f"{block}.{within}" if self._trace.batch.cluster_size > 1 else str(within)
        if number < 0:
            return Warp(name, 0)
        stop, later = own[number], own[number + 1 : number + 2]
        if stop.waits and stop.end > min(time, len(self._trace.steps)):
            return Warp(name, stop.line, "waits")
        if stop.end < time and later and later[0].waits and later[0].start > time:
            return Warp(name, later[0].line, "waits")
        return Warp(name, stop.line, "done" if not later and self.has_ended and stop.end <= time else "")
