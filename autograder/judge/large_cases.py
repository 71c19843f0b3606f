"""Check an answer on shapes too large to simulate whole: the timed ones, and ragged ones that are long or large.

Slices of the kernels show where the whole grid stores, and a few blocks then run with every check. Where even those
cost too much, the shape shrinks, but only as far as it still runs the same lines and turns the same loops.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from autograder.answer import Answer
from autograder.cards import Card
from autograder.devices.gpu import Gpu
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.footprint import UnknownFootprintError
from autograder.devices.simulator.forecast import Covered, Forecast, design, forecast
from autograder.devices.simulator.sampling import SparseMemory, Survey, Surveyor
from autograder.exercises.model import KernelExercise
from autograder.findings import ENDLESS_LOOP, AnswerError, Finding
from autograder.judge import choosing, sampled
from autograder.judge.boundaries import Path, boundaries
from autograder.judge.choosing import Point
from autograder.judge.diagnosis.evidence import explained
from autograder.judge.diagnosis.launching import unwritten_pattern
from autograder.judge.kernel_cases import PROOF_OF_A_BUG, first_failure_in, other_language, require_same_buffers
from autograder.judge.other_cards import REFUSALS, with_other_card
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.verdict import Failure
from autograder.plan import Launch, Plan, Target
from autograder.planner.sandbox import Sandbox
from autograder.timing import bytes_moved

# In the simulator's units of work, for one shape and one autotune config.
USUAL_BUDGET = 4e8
SEARCH_BUDGET = 5e9  # for a shape that a learner asks for
LAST_BUDGET = 1.5e10  # for a shape whose lines or loops no cheaper one reaches
WHOLE_BYTES = 4 << 20  # a case of this size is run whole, if the budget allows
_DIAGNOSED_BYTES = 1 << 16
_BYTE_COST = 8  # of drawing an input, or of the oracle's result
_GLANCE_BUDGET, _GLANCE_BYTES = 1e8, 32 << 20
_FORECAST_MARGIN = 4
_WORTH_SHRINKING = 0.75  # of the cost before


class _BeyondLimitsError(Exception):
    """The plan for a shape passes a limit of the grader's, which a card does not have."""


class _FailedError(Exception):
    def __init__(self, point: Point, failure: Failure) -> None:
        self.point, self.failure = point, failure


@dataclass
class _Probe:
    """One plan for one shape. What is known of it is worked out when it is first asked for."""

    trial: TiledTrial
    plan: Plan
    card: Card

    @cached_property
    def memory(self) -> SparseMemory:
        return SparseMemory(self.plan, self.trial.patterns)

    @cached_property
    def surveyor(self) -> Surveyor:
        return Surveyor(self.memory, self.card.target)

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.plan, self.memory.fresh(), self.memory.inputs, self.card.target)

    @cached_property
    def survey(self) -> Survey | None:
        """None where slices cannot tell what the plan stores. Raises _FailedError if it misses some output."""
        try:
            survey = self.surveyor.survey(sampled.targets(self.trial))
        except UnknownFootprintError:
            return None
        self.fail(sampled.unwritten(self.trial, self.surveyor, survey))
        return survey

    def fits_whole(self, budget: float) -> bool:
        return bytes_moved(self.trial.layout.arguments) <= WHOLE_BYTES and self.forecast.cost() <= budget

    def cost(self, budget: float) -> float:
        if self.fits_whole(budget):
            return self.forecast.cost()
        if not self.survey:
            return self.forecast.cost() + _BYTE_COST * bytes_moved(self.trial.layout.arguments)
        work = self.forecast.cost([len(blocks) for blocks in self.survey.blocks])
        return work + _BYTE_COST * max(0, self.trial.tile_bytes - WHOLE_BYTES)

    def run(self, budget: float) -> None:
        if self.fits_whole(budget) or not self.survey:
            self.fail(self.trial.whole().run(self.plan, Simulator(counting=False, card=self.card)))
        else:
            room = _FORECAST_MARGIN * max(budget, self.cost(budget))
            self.fail(sampled.wrong_values(self.trial, self.surveyor, self.survey, room))

    def glance(self) -> None:
        """For a shape that costs too much to run: check its loads, and run its blocks for a short while."""
        if self.survey is None:
            return
        with suppress(UnknownFootprintError):
            self.fail(sampled.unread(self.trial, self.surveyor, self.survey))
        if self.trial.tile_bytes <= _GLANCE_BYTES:
            try:
                self.surveyor.begin(self.survey, _GLANCE_BUDGET)
            except AnswerError as error:
                self.fail(Failure(error.finding, printed=error.printed))

    def fail(self, failure: Failure | None) -> None:
        if failure and not failure.finding.is_a_limit:
            raise _FailedError(self.trial.point, failure)


class LargeCases:
    def __init__(
        self, sandbox: Sandbox, gpu: Gpu | None, card: Card, exercise: KernelExercise, answer: Answer, seed: int
    ) -> None:
        self._sandbox, self._gpu, self._exercise, self._answer, self._seed = sandbox, gpu, exercise, answer, seed
        self._card = card
        self._covered = set[Covered]()
        self._tried = set[str]()
        self.run_in_part = set[str]()  # the cases that were not simulated whole

    def first_failure(self) -> tuple[Point, Failure] | None:
        points = choosing.large_points(self._exercise)
        return self._search(points) or self._search(boundaries(self._exercise, self._paths))

    def _search(self, points: Iterable[Point]) -> tuple[Point, Failure] | None:
        for point in points:
            if str(point.case) not in self._tried and (found := self.failure_at(point)):
                return self._smallest(*found)
            self._tried.add(str(point.case))
        return None

    def failure_at(self, point: Point, budget: float = USUAL_BUDGET) -> tuple[Point, Failure] | None:
        """The failure at this shape or at a smaller one that stands for it, with that shape."""
        on_card = self._caught(point, self._run_on_gpu) if self._gpu else None
        simulated = self._caught(point, lambda point: self._simulate(point, budget))
        if self._gpu is None:
            return simulated
        # A GPU names no line, and often lets a race or a stray read go unpunished. The simulator does both.
        finding = simulated[1].finding if simulated else None
        return simulated if finding and (finding.kind in PROOF_OF_A_BUG or finding.cause == ENDLESS_LOOP) else on_card

    def explained(self, point: Point, failure: Failure) -> Failure:
        """With its inputs and its likely cause. The experiments that find a cause mislead on a case that is large."""
        trial = self._trial(point)
        if bytes_moved(trial.layout.arguments) <= _DIAGNOSED_BYTES:
            again = first_failure_in(
                self._sandbox, self._gpu, self._card, self._exercise, self._answer, [trial.whole()]
            )[1]
            failure = again if again and not again.finding.is_a_limit else failure
        elif failure.finding.kind in REFUSALS:
            plan_for = partial(self._sandbox.plan, self._answer, self._exercise.id, calls=[trial.call])
            failure = with_other_card(failure, (self._gpu or self._card).target, plan_for)
        elif not failure.finding.advice:
            failure = replace(failure, finding=_advised(failure))
        return replace(failure, case=str(point.case), inputs=lambda: trial.whole().given)

    def _smallest(self, point: Point, failure: Failure) -> tuple[Point, Failure]:
        """Bisect between the failing shape and the smallest one like it, since a small case is easier to study."""
        ladder = point.ladder(serial_first=False)
        low, high = 0, len(ladder)
        while high - low > 1 and failure.finding.kind != "unsupported":
            middle = (low + high) // 2
            if found := self.failure_at(ladder[middle]):
                low, (point, failure) = middle, found
            else:
                high = middle
        return point, failure

    def _caught(self, point: Point, check: Callable[[Point], None]) -> tuple[Point, Failure] | None:
        try:
            check(point)
        except _FailedError as error:
            return error.point, error.failure
        except _BeyondLimitsError:
            smaller = point.halved(serial_first=False)
            return self._caught(smaller, check) if smaller else None
        return None

    def _run_on_gpu(self, point: Point) -> None:
        assert self._gpu
        trial = self._trial(point)
        plans, whole = self._plans(trial, self._gpu.target), trial.whole()
        for plan in plans:
            failure = whole.run(plan, self._gpu)
            if failure and failure.finding.kind != "timeout":  # it may only be slow; the simulator can tell
                raise _FailedError(point, failure)

    def _simulate(self, point: Point, budget: float) -> None:
        ladder = _Ladder(point, self._probes)
        for variant in range(len(ladder.probes(0))):
            try:
                probe = self._affordable(ladder, variant, budget)
                if probe.trial.point is not point or not probe.fits_whole(budget):
                    self.run_in_part.add(str(point.case))
                if probe.cost(budget) <= LAST_BUDGET:
                    probe.run(budget)
                    self._covered |= probe.forecast.coverage
            except AnswerError as error:
                if not error.finding.is_a_limit:
                    raise _FailedError(ladder.latest, Failure(error.finding, printed=error.printed)) from None

    def _affordable(self, ladder: "_Ladder", variant: int, budget: float) -> _Probe:
        """The probe of the shape itself or, if that costs too much, of a smaller one that covers as much."""
        full, rung = ladder.probe(0, variant), 0
        if full.cost(budget) > budget:
            full.glance()
        while (cost := ladder.probe(rung, variant).cost(budget)) > budget and rung < ladder.last:
            lower = min(rung + math.ceil(math.log2(cost / budget)), max(ladder.last_serial, rung + 2), ladder.last)
            if ladder.probe(lower, variant).cost(budget) > _WORTH_SHRINKING * cost and cost <= LAST_BUDGET / 8:
                break
            rung = lower
        # A loop need not turn often again, but a path must be taken again: this shape may be where it is wrong.
        needed = {each for each in full.forecast.coverage if isinstance(each[-1], str) or each not in self._covered}
        while rung and not needed <= ladder.probe(rung, variant).forecast.coverage:
            if ladder.probe(rung - 1, variant).cost(budget) > LAST_BUDGET:
                break
            rung -= 1
        return ladder.probe(rung, variant)

    def _paths(self, points: Sequence[Point]) -> list[Path]:
        trials = [self._trial(point) for point in points]
        reply = self._sandbox.plan(self._answer, self._exercise.id, self._card.target, [x.call for x in trials])
        found = []
        for trial, variants in zip(trials, reply.plans, strict=False):
            probes = [_Probe(trial, plan, self._card) for plan in variants if not plan.is_tuning]
            for probe in probes:
                require_same_buffers(trial.layout, probe.plan)
            launches = [launch for probe in probes for launch in probe.plan.launches]
            grids = frozenset(size for launch in launches for size in (*launch.grid, math.prod(launch.grid)))
            designs, code = frozenset(_design(x.plan) for x in probes), frozenset(x.kernel.ptx for x in launches)
            found.append(Path(designs, code, grids, partial(_lines, probes)))
        return found

    def _trial(self, point: Point) -> TiledTrial:
        return TiledTrial(self._exercise, point, [self._seed])

    def _probes(self, point: Point) -> list[_Probe]:
        trial = self._trial(point)
        return [_Probe(trial, plan, self._card) for plan in self._plans(trial, self._card.target)]

    def _plans(self, trial: TiledTrial, target: Target) -> list[Plan]:
        reply = self._sandbox.plan(self._answer, self._exercise.id, target, [trial.call])
        if reply.finding and reply.finding.is_a_limit:
            raise _BeyondLimitsError
        plans = [plan for plan in reply.plans[0] if not plan.is_tuning] if reply.plans else []
        findings: list[Finding | None] = [reply.finding, *(other_language(self._exercise, plan) for plan in plans)]
        if finding := next(filter(None, findings), None):
            raise _FailedError(trial.point, Failure(finding, printed=reply.printed))
        for plan in plans:
            require_same_buffers(trial.layout, plan)
        return plans


class _Ladder:
    """A shape and its halves, each planned when it is first asked for."""

    def __init__(self, point: Point, make: Callable[[Point], list[_Probe]]) -> None:
        self._points, self._make, self._probes = point.ladder(), make, dict[int, list[_Probe]]()
        self.last = len(self._points) - 1
        parallel = [[x.own[name] for name, size in x.shapes.ranges.items() if size.period] for x in self._points]
        self.last_serial = parallel.count(parallel[0]) - 1  # the rungs down to here differ only in serial sizes
        self.latest = point  # that was asked for

    def probes(self, rung: int) -> list[_Probe]:
        self.latest = self._points[rung]
        if rung not in self._probes:
            self._probes[rung] = self._make(self.latest)
        return self._probes[rung]

    def probe(self, rung: int, variant: int) -> _Probe:
        probes = self.probes(rung)
        return probes[variant % len(probes)]


def _advised(failure: Failure) -> Finding:
    finding = failure.finding
    if finding.kind == "unwritten_output" and failure.output_map is not None:
        finding = explained(finding, unwritten_pattern(failure.output_map))
        return finding.model_copy(update={"advice": sampled.GRID_ADVICE})  # no value may have been compared
    advice = "Look at what only a large input reaches: a loop's later turns, another path, a large index."
    return finding.model_copy(update={"advice": advice}) if finding.kind == "wrong_value" else finding


def _lines(probes: Sequence[_Probe]) -> object:
    """The lines that the plans run, whatever the number of turns of their loops. None if a forecast faults."""
    with suppress(AnswerError):
        return frozenset(x for probe in probes for x in probe.forecast.coverage if isinstance(x[-1], str))
    return None


def _design(plan: Plan) -> object:
    """A plan without its sizes."""
    return frozenset(design(x) if isinstance(x, Launch) else None for x in plan.steps)
