"""Check an answer on shapes too large to simulate whole: the timed ones, and ragged ones that are long or large.

Slices of the kernels show where the whole grid stores, and a few blocks then run with every check. Where even those
cost too much, the shape shrinks, but only as far as it still runs the same lines and turns the same loops.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from autograder.answer import Answer
from autograder.cards import Card
from autograder.devices.gpu import Gpu
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.forecast import Covered, design
from autograder.exercises.model import KernelExercise
from autograder.findings import ENDLESS_LOOP, AnswerError, Finding
from autograder.judge import choosing, sampled
from autograder.judge.boundaries import MAX_COMPILATIONS, Path, boundaries
from autograder.judge.choosing import Point
from autograder.judge.diagnosis.evidence import explained
from autograder.judge.diagnosis.kernels import with_shown_mistake
from autograder.judge.diagnosis.launching import unwritten_pattern
from autograder.judge.diagnosis.related_lines import with_related_lines
from autograder.judge.extreme_values import Passed, extreme_rounds
from autograder.judge.kernel_cases import PROOF_OF_A_BUG, first_failure_in, require_same_buffers
from autograder.judge.other_cards import REFUSALS, with_other_card
from autograder.judge.pairwise import PairwiseChoice, shares_by_a_rule, split_diagonals
from autograder.judge.planned import Planned
from autograder.judge.probes import FailedError, Ladder, Probe
from autograder.judge.random_shapes import mixed_points
from autograder.judge.required import unmet_requirement
from autograder.judge.speculation import Speculation, room_for_forks
from autograder.judge.tiled_trial import TiledTrial
from autograder.judge.verdict import Failure
from autograder.plan import Launch, Plan, Target
from autograder.planner.protocol import Outline
from autograder.planner.sandbox import Sandbox
from autograder.timing import bytes_moved

# In the simulator's units of work, for one shape and one autotune config.
USUAL_BUDGET = 4e8
SEARCH_BUDGET = 5e9  # for a shape that a learner asks for
LAST_BUDGET = 1.5e10  # for a shape whose lines or loops no cheaper one reaches
_MIXED_BUDGET = 1e8  # for one mixed shape
_STAGE_BUDGET, _STAGE_SHARE = 6e8, 0.1  # for them all, or this share of the work before them if that is more
_MIXED_DRAWS = 48
_PAIRWISE_SHAPES, _PAIRWISE_BUDGET = 32, 6e9  # for them all
_PAIRWISE_MOST, _NEW_KERNELS_MOST = 2e9, 4e9  # for one, and for one with a new sequence of kernels
_PLANNED_AHEAD = 8  # shapes
_PROBE_COST = 2.5e7  # of planning and forecasting
_COMPILATION_COST = 1e9
_PTX_COST = 1e4  # of compiling, for each byte of the result
_DIAGNOSED_BYTES = 1 << 16
_HALVINGS_AT_ONCE = 4  # since each attempt that fails has used a whole budget
_WORTH_FORKING = 5e7
_WORTH_TRIMMING = 2e9
_WORTH_SHRINKING = 0.75  # of the cost before


class _BeyondLimitsError(Exception):
    """The plan for a shape passes a limit of the grader's, which a card does not have."""


class LargeCases:
    def __init__(
        self, sandbox: Sandbox, gpu: Gpu | None, card: Card, exercise: KernelExercise, answer: Answer, seed: int
    ) -> None:
        self._sandbox, self._gpu, self._exercise, self._answer, self._seed = sandbox, gpu, exercise, answer, seed
        self._card, self._planned = card, Planned(sandbox, answer, exercise.id)
        self._speculation = Speculation()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._covered = set[Covered]()
        self._tried: dict[str, Point] = {}
        self._work = 0.0  # as forecast, so that every host tries the same shapes
        self._compiled = set[str]()
        self._passed = list[Passed]()
        self.run_in_part = set[str]()  # the cases that were not simulated whole
        self.unchecked = ""  # what the simulator said, if it could not follow an answer that the GPU ran

    def first_failure(self) -> tuple[Point, Failure] | None:
        found = self._speculation.run(self._search_all, 0 if self._gpu else room_for_forks())
        return found and self._smallest(*found)

    def _search_all(self) -> tuple[Point, Failure] | None:
        self._start_afresh()
        return (
            self._search(self._planned_ahead(choosing.large_points(self._exercise)))
            or self._search(boundaries(self._exercise, self._paths, self._plan_ahead))
            or self._search(self._mixed_points(), _MIXED_BUDGET)
            or self._search(self._extreme_points())
            or self._search_pairwise()
            or self._search(choosing.whole_points(self._exercise))
        )

    def _search(self, points: Iterable[Point], budget: float = USUAL_BUDGET) -> tuple[Point, Failure] | None:
        for point in points:
            if str(point.case) not in self._tried and (found := self.failure_at(point, budget)):
                return found
            self._tried[str(point.case)] = point
        return None

    def _search_pairwise(self) -> tuple[Point, Failure] | None:
        """Try shapes that are not shrunk, since a smaller one would be shared out in another way."""
        if not shares_by_a_rule(self._exercise, self._paths):
            return None
        choice = PairwiseChoice(self._exercise, [each.point for each in self._passed], self._outlines)
        limit = self._work_by_code_size() + _PAIRWISE_BUDGET
        for each in islice(iter(choice.take, None), _PAIRWISE_SHAPES):
            most = _NEW_KERNELS_MOST if choice.has_new_sequence(each) else _PAIRWISE_MOST
            if found := self.failure_at(each.point, most=most):
                return found
            choice.cover(each, has_run=any(passed.point is each.point for passed in self._passed))
            if self._work_by_code_size() > limit:
                break
        return self._search(split_diagonals(self._exercise, self._outlines), _NEW_KERNELS_MOST)

    def _work_by_code_size(self) -> float:
        """Return the work so far, with each compilation costed by its size, since small kernels take much less."""
        return self._work + sum(_PTX_COST * len(ptx) - _COMPILATION_COST for ptx in self._compiled)

    def _outlines(self, points: Sequence[Point]) -> list[list[Outline]]:
        calls = [self._trial(point).layout.call for point in points]
        return self._sandbox.outline(self._answer, self._exercise.id, self._card.target, calls)

    def _mixed_points(self) -> Iterator[Point]:
        """Yield mixed shapes while their budget lasts: for Triton, only of the kinds that it has compiled for."""
        limit = self._stage_limit()
        known = {point.specialization for point in self._tried.values()}
        drawn = mixed_points(self._exercise, _MIXED_DRAWS)
        points = [point for point in drawn if self._exercise.language == "cuda" or point.specialization in known]
        compiles_often = len(self._compiled) >= MAX_COMPILATIONS  # so a shape that is planned in vain may be costly
        for point in points if compiles_often else self._planned_ahead(points):
            if self._work > limit:
                return
            yield point

    def _planned_ahead(self, points: Sequence[Point]) -> Iterator[Point]:
        for start in range(0, len(points), _PLANNED_AHEAD):
            batch = points[start : start + _PLANNED_AHEAD]
            self._planned.together([self._trial(point) for point in batch], self._card.target)
            yield from batch

    def _plan_ahead(self, points: Sequence[Point]) -> None:
        self._planned.ahead([self._trial(point) for point in points], self._card.target, MAX_COMPILATIONS)

    def _extreme_points(self) -> Iterator[Point]:
        """Yield a round of shapes with extreme values, and more rounds while their budget lasts."""
        limit = self._stage_limit()
        for points in extreme_rounds(tuple(self._passed)):
            yield from points
            if self._work > limit:
                return

    def _stage_limit(self) -> float:
        return self._work + max(_STAGE_BUDGET, _STAGE_SHARE * self._work)

    def failure_at(self, point: Point, budget: float = USUAL_BUDGET, most: float = 0) -> tuple[Point, Failure] | None:
        """The failure at this shape or at a smaller one that stands for it, with that shape.

        With `most`, no smaller one is taken: a shape that would cost more is only surveyed.
        """
        on_card = self._caught(point, self._run_on_gpu) if self._gpu else None
        simulated = self._caught(point, lambda point: self._simulate(point, budget, most))
        if self._gpu is None:
            return simulated
        # A GPU names no line, and often lets a race or a stray read go unpunished. The simulator does both.
        finding = simulated[1].finding if simulated else None
        if finding and finding.kind == "unsupported":
            self.unchecked = finding.message
        return simulated if finding and (finding.kind in PROOF_OF_A_BUG or finding.cause == ENDLESS_LOOP) else on_card

    def explained(self, point: Point, failure: Failure) -> Failure:
        """With its inputs and its likely cause. The experiments that find a cause mislead on a case that is large."""
        trial = self._trial(point)
        if point.shapes.whole and failure.finding.kind == "wrong_value" and failure.output:
            device = self._gpu or Simulator(counting=False, card=self._card, crowded=True)
            plan = self._plans(trial, device.target)[0]
            failure = with_shown_mistake(failure, self._exercise.mistakes, trial.whole(), plan, device)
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
        else:
            failure = replace(failure, finding=with_related_lines(failure.finding, self._answer))
        return replace(failure, case=str(point.case), trial=trial.whole)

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
        except FailedError as error:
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
                raise FailedError(point, failure)

    def _simulate(self, point: Point, budget: float, most: float) -> None:
        if point.values == point.shapes.whole:
            self._simulate_whole(point)
            return
        ladder = Ladder(point, self._probes)
        for variant in range(len(ladder.probes(0))):
            try:
                probe = ladder.probe(0, variant) if most else self._affordable(ladder, variant, budget)
                if probe.trial.point is not point or not probe.fits_whole(budget):
                    self.run_in_part.add(str(point.case))
                cost = probe.cost_unshrunk(budget) if most else probe.cost(budget)
                if cost > (most or LAST_BUDGET):
                    self._work += probe.cost_again(budget) - probe.cost(budget) if most else 0  # of its survey
                else:
                    self._speculation.check(("run", id(probe.plan)), partial(probe.run, budget), cost > _WORTH_FORKING)
                    self._work += cost
                    self._passed.append(Passed(probe.trial.point, probe.cost_again(budget), probe.lines))
                    self._covered |= probe.forecast.coverage
            except AnswerError as error:
                if not error.finding.is_a_limit:
                    raise FailedError(ladder.latest, Failure(error.finding, printed=error.printed)) from None

    def _simulate_whole(self, point: Point) -> None:
        """Run every block of the shape or, if that passes the simulator's budget, of a far smaller one."""
        for each in point.ladder()[::_HALVINGS_AT_ONCE]:
            try:
                if all(probe.run_whole() for probe in self._probes(each)):
                    return
            except AnswerError as error:
                raise FailedError(each, Failure(error.finding, printed=error.printed)) from None
            self.run_in_part.add(str(point.case))

    def _affordable(self, ladder: Ladder, variant: int, budget: float) -> Probe:
        """The probe of the shape itself or, if that costs too much, of a smaller one that covers as much."""
        full, rung = ladder.probe(0, variant), 0
        if full.cost(budget) > budget and full.survey:
            self._speculation.check(("glance", id(full.plan)), full.glance)
        while (cost := ladder.probe(rung, variant).cost(budget)) > budget and rung < ladder.last:
            lower = min(rung + math.ceil(math.log2(cost / budget)), max(ladder.last_serial, rung + 2), ladder.last)
            if ladder.probe(lower, variant).cost(budget) > _WORTH_SHRINKING * cost and cost <= LAST_BUDGET / 8:
                break
            rung = lower
        # A loop need not turn often again, but a path must be taken again: this shape may be where it is wrong.
        needed = full.lines if full.trial.point.shapes.whole else full.lines | (full.forecast.coverage - self._covered)
        while rung and not needed <= ladder.probe(rung, variant).forecast.coverage:
            if ladder.probe(rung - 1, variant).cost(budget) > LAST_BUDGET:
                break
            rung -= 1
        return self._trimmed(ladder.probe(rung, variant), variant, needed, budget)

    def _trimmed(self, probe: Probe, variant: int, needed: frozenset[Covered], budget: float) -> Probe:
        """Where a sum had to stay long, halve the other sizes, for as long as the shape covers what is needed."""
        while probe.cost(budget) > _WORTH_TRIMMING and (point := probe.trial.point.narrowed()):
            probes = self._probes(point)
            smaller = probes[variant % len(probes)]
            if not needed <= smaller.forecast.coverage or smaller.cost(budget) > _WORTH_SHRINKING * probe.cost(budget):
                break
            probe = smaller
        return probe

    def _paths(self, points: Sequence[Point]) -> list[Path]:
        trials = [self._trial(point) for point in points]
        found = []
        for trial, variants in zip(trials, self._planned.together(trials, self._card.target), strict=False):
            probes = [Probe(trial, plan, self._card) for plan in _settled(trial, variants)]
            launches = [launch for probe in probes for launch in probe.plan.launches]
            sides = frozenset(size for launch in launches for size in launch.grid)
            blocks = frozenset(math.prod(launch.grid) for launch in launches)
            designs, code = frozenset(_design(x.plan) for x in probes), frozenset(x.kernel.ptx for x in launches)
            found.append(Path(designs, code, sides, blocks, partial(_lines, probes)))
        return found

    def _trial(self, point: Point) -> TiledTrial:
        return TiledTrial(self._exercise, point, [self._seed])

    def _probes(self, point: Point) -> list[Probe]:
        trial = self._trial(point)
        plans = self._plans(trial, self._card.target)
        code = {launch.kernel.ptx for plan in plans for launch in plan.launches}
        self._work += _PROBE_COST * len(plans) + _COMPILATION_COST * len(code - self._compiled)
        self._compiled |= code
        return [Probe(trial, plan, self._card) for plan in plans]

    def _plans(self, trial: TiledTrial, target: Target) -> list[Plan]:
        reply = self._planned.alone(trial, target)
        if reply.finding and reply.finding.is_a_limit:
            raise _BeyondLimitsError
        plans = _settled(trial, reply.plans[0] if reply.plans else ())
        findings = [reply.finding, *(unmet_requirement(self._exercise, plan) for plan in plans)]
        if finding := next(filter(None, findings), None):
            raise FailedError(trial.point, Failure(finding, printed=reply.printed))
        return plans


def _settled(trial: TiledTrial, variants: Sequence[Plan]) -> list[Plan]:
    """Return the plans of the calls after tuning, having checked that they are for the trial's arguments."""
    for plan in variants:
        require_same_buffers(trial.layout, plan)
    return [plan for plan in variants if not plan.is_tuning]


def _advised(failure: Failure) -> Finding:
    finding = failure.finding
    if finding.kind == "unwritten_output" and failure.output_map is not None:
        finding = explained(finding, unwritten_pattern(failure.output_map))
        return finding.model_copy(update={"advice": sampled.GRID_ADVICE})  # no value may have been compared
    advice = "Look at what only a large input reaches: a loop's later turns, another path, a large index."
    return finding.model_copy(update={"advice": advice}) if finding.kind == "wrong_value" else finding


def _lines(probes: Sequence[Probe]) -> object:
    """Return the lines that the plans run, or None if a forecast faults."""
    with suppress(AnswerError):
        return frozenset(line for probe in probes for line in probe.lines)
    return None


def _design(plan: Plan) -> object:
    """A plan without its sizes."""
    return frozenset(design(x) if isinstance(x, Launch) else None for x in plan.steps)
