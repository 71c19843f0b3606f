"""The simulator as a device: it runs a whole plan, or counts on a sample of its blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from autograder.cards import Card, card_named
from autograder.counters import Counters, Counts
from autograder.devices.base import Bytes, DeviceKind, Memory, Run
from autograder.devices.simulator.hangs import NeedsWholeGridError, endless, stalled, too_large
from autograder.devices.simulator.launch import Grid, Session, Watch, launch_size
from autograder.devices.simulator.layout import WIDEST_ACCESS, round_up
from autograder.devices.simulator.scratch_reads import ScratchReads
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.waiting import OutOfWorkError, StalledError
from autograder.findings import AnswerError
from autograder.plan import Fill, Launch, Plan
from autograder.startup import fewer_collections

TARGET = card_named().target

# In the units of Machine.work. An endless loop holds up the first batch that enters it, so the budget of a batch
# finds it in the same time on any grid.
BATCH_BUDGET = 2.5e9
PLAN_BUDGET = 60e9
COUNT_BUDGET = 1.5e9
_CROWDED_BUDGET = 3 * BATCH_BUDGET

_SAMPLED_BLOCKS, _FEW_BLOCKS = 8, 64
# The first blocks of a grid may have all the work, so a forecast waits for several batches. After a costly
# start it waits only until one more batch has used up its share of what is left.
_BATCHES_BEFORE_FORECAST = 8
_WORK_BEFORE_FORECAST = 5e8
_DEFAULT_PATTERN_BYTES = 4096


class Simulator:
    kind: DeviceKind = "sim"
    name = "simulator"

    def __init__(
        self, counting: bool = True, card: Card | None = None, observers: Sequence[Watch] = (), crowded: bool = False
    ) -> None:
        """Without `counting` a run finds the same faults sooner, and its counters hold only the `requests`.

        Each of `observers` makes an `Observer` for each batch that `run` simulates. With `crowded`, blocks that read
        each other's flags start as many at once as the card can hold.
        """
        self._counting, self._observers, self._crowded = counting, observers, crowded
        self.card = card or card_named()
        self.target = self.card.target

    @fewer_collections()
    def run(self, plan: Plan, memory: Memory) -> Run:
        """Carry out the plan, changing `memory` in place. Raises AnswerError when a kernel faults."""
        for name, buffer in plan.buffers.items():
            if memory[name].shape != (buffer.nbytes,) or memory[name].dtype != np.uint8:
                raise ValueError(f"the memory for {name!r} is not {buffer.nbytes} flat bytes")
        before = {name: memory[name].copy() for name in plan.buffers}
        try:
            return self._run(plan, memory, before, self._crowded)
        except NeedsWholeGridError:
            for name, data in before.items():
                memory[name][:] = data
            return self._run(plan, memory, before, crowded=True)

    def _run(self, plan: Plan, memory: Memory, before: Memory, crowded: bool) -> Run:
        session = Session.on(plan, {name: Storage(memory[name]) for name in plan.buffers}, self.target, self._counting)
        session.crowded, reads = crowded, ScratchReads(plan)
        session.observers = [*self._observers, lambda _: reads] if reads.written_first else self._observers
        with session.output.kept_on_fault():
            run_steps(plan, session)
            session.undefined.require_unused(partial(_differs, plan, session, before, memory))
        if not self._counting:
            session.counts.clear()
        return Run(session.output.text(), _counters(session, complete=True), frozenset(reads.written_first))

    @fewer_collections()
    def count(self, plan: Plan, patterns: Mapping[str, Bytes]) -> Counters:
        """Estimate the counts of a plan that is too large to run, from a few blocks of each launch.

        Each pattern stands for its buffer, repeated; a buffer with no pattern holds zeros. None is changed.
        """
        data = {name: _own_copy(patterns.get(name)) for name in plan.buffers}
        data |= {name: np.zeros(round_up(plan.buffers[name].nbytes, WIDEST_ACCESS), np.uint8) for name in plan.tables}
        session = Session.on(
            plan, {name: Storage(pattern, repeats=True) for name, pattern in data.items()}, self.target, True
        )
        session.holds_back = False  # which would add its waits to the counts
        complete = True
        for step in plan.steps:
            if isinstance(step, Fill):
                session.fill(step)
                continue
            grid = Grid(step, session)
            blocks, weights = sample(grid.size)
            if grid.program.polls.reads_flags:  # a block may wait for those before it, or take any tile that is left
                weights = np.ones(grid.size, np.int64) if grid.size <= _FEW_BLOCKS else weights
                blocks = np.arange(len(weights))
            try:
                grid.run(blocks, weights, COUNT_BUDGET, checked=False)
            except OutOfWorkError:
                complete = False
        return _counters(session, complete)


def run_steps(
    plan: Plan, session: Session, chosen: Sequence[NDArray[np.int64]] = (), batch_budget: float = BATCH_BUDGET
) -> None:
    """Run every cluster of each launch, or only its `chosen` ones."""
    blocks = iter(chosen)
    try:
        for step in plan.steps:
            if isinstance(step, Fill):
                session.fill(step)
            else:
                _run_blocks(step, session, next(blocks, range(launch_size(step))), batch_budget)
    except AnswerError as error:
        if error.finding.is_a_limit:
            raise
        raise session.undefined.first_race or error from None  # what a racing read returned may have led to the fault


def _differs(plan: Plan, first: Session, before: Memory, after: Memory, undefined: UndefinedValues) -> bool:
    """Return whether the results change with filler in place of undefined values."""
    again = {name: data.copy() for name, data in before.items()}
    try:
        session = Session.on(plan, {name: Storage(data) for name, data in again.items()}, first.target)
        run_steps(plan, replace(session, undefined=undefined, crowded=first.crowded))
    except AnswerError:
        return True
    return any((again[name] != after[name]).any() for name, buffer in plan.buffers.items() if not buffer.scratch)


def _own_copy(pattern: Bytes | None) -> Bytes:
    if pattern is None:
        return np.zeros(_DEFAULT_PATTERN_BYTES, np.uint8)
    if len(pattern).bit_count() != 1:
        raise ValueError(f"a pattern has {len(pattern)} bytes, which is not a power of two")
    return np.resize(pattern, max(len(pattern), WIDEST_ACCESS))


def _run_blocks(launch: Launch, session: Session, chosen: range | NDArray[np.int64], batch_budget: float) -> None:
    grid, checked = Grid(launch, session), not session.undefined.filled
    if session.crowded and grid.program.polls.reads_flags:
        first, chosen = np.array(chosen[: grid.resident]), chosen[grid.resident :]
        _run_batch(launch, grid, first, _CROWDED_BUDGET, checked)
    starts = range(0, len(chosen), grid.batch_size)
    cheapest = float("inf")
    for done, start in enumerate(starts):
        room = PLAN_BUDGET - session.work
        share = room / (len(starts) - done)
        is_doubtful = done > 0 and cheapest > share
        if room < 0 or (is_doubtful and done >= _BATCHES_BEFORE_FORECAST):
            raise too_large(launch, grid.size, start + max(int(room / cheapest), 0) * starts.step)
        is_on_trial = is_doubtful and done * cheapest > _WORK_BEFORE_FORECAST
        blocks = np.array(chosen[start : start + starts.step])
        try:
            work = _run_batch(launch, grid, blocks, share if is_on_trial else batch_budget, checked)
        except AnswerError as error:
            if is_on_trial and error.finding.is_a_limit and not isinstance(error, NeedsWholeGridError):
                raise too_large(launch, grid.size, start + int(room / cheapest) * starts.step) from None
            raise
        cheapest = min(cheapest, work)


def _run_batch(launch: Launch, grid: Grid, blocks: NDArray[np.int64], budget: float, checked: bool) -> float:
    try:
        return grid.run(blocks, np.ones_like(blocks), budget, checked)
    except StalledError as error:
        raise stalled(launch, grid, error.site, later_blocks=blocks[-1] < grid.size - 1) from None
    except OutOfWorkError as error:
        raise endless(launch, grid, error.line) from None


def sample(size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the blocks or clusters to run, and how many each stands for.

    The first and the last are often special (a ragged edge, a final sum), so they stand only for themselves.
    """
    if size <= _SAMPLED_BLOCKS:
        return np.arange(size), np.ones(size, np.int64)
    strata = _SAMPLED_BLOCKS - 2
    edges = np.array([0, *(1 + (size - 2) * stratum // strata for stratum in range(strata + 1)), size])
    weights = np.diff(edges)
    # Steps of the golden ratio keep the samples out of any one column of a two-dimensional grid.
    within = (np.arange(len(weights)) * 0.6180339887) % 1
    return edges[:-1] + (within * weights).astype(np.int64), weights


def _counters(session: Session, complete: bool) -> Counters:
    lines = {int(line): counts for line, counts in sorted(session.counts.items()) if line}
    by_line = {item.name: [getattr(counts, item.name) for counts in session.counts.values()] for item in fields(Counts)}
    totals = {name: max(each, default=0) if name == "stages_in_flight" else sum(each) for name, each in by_line.items()}
    return Counters(**totals, lines=lines, requests=list(session.requests.values()), complete=complete)
