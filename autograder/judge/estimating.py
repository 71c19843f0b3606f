"""The speed of a correct answer with no GPU: its estimate on the timed shapes, beside the exercise's target."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import numpy as np

from autograder import results
from autograder.answer import Answer
from autograder.cards import Card
from autograder.exercises.model import KernelExercise, Speed
from autograder.exercises.recordings import load_recording
from autograder.findings import AnswerError
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.judge.verdict import REFERENCE_SHARE, EstimatedTiming, RegradeError, target_beside
from autograder.plan import Plan
from autograder.planner.sandbox import Sandbox
from autograder.time_model.estimates import VERSION, Estimate, mean_of
from autograder.time_model.plans import MODELLED_CARD, assemble_all, bare_seconds, estimate
from autograder.timing import Bare, bytes_moved


def stand_in_inputs(exercise: KernelExercise, timed: Trial) -> dict[str, np.ndarray]:
    """Return the inputs of a timed shape, with a small case's values for those that were not drawn.

    Values matter, since a table's lookups cost more when their codes differ.
    """
    sizes = max(exercise.cases, key=lambda case: case.weight).sizes
    small = Trial(exercise, replace(timed.case, sizes=sizes), [0]).inputs
    return {name: array if all(array.strides) else small.get(name, array) for name, array in timed.inputs.items()}


class TimedPlans:
    """An answer's plans on each timed shape, as made for the card on which it was checked."""

    def __init__(self, sandbox: Sandbox, card: Card, exercise: KernelExercise, answer: Answer) -> None:
        assert exercise.speed is not None
        self.shapes: list[tuple[list[Plan], dict[str, np.ndarray]]] = []
        self.nbytes: list[int] = []
        for case in exercise.speed.cases:
            trial = Trial(exercise, case, [0], shapes_only=True)
            inputs = stand_in_inputs(exercise, trial)
            self.shapes.append((plan_variants(sandbox, exercise.id, answer, trial, card.target), inputs))
            self.nbytes.append(bytes_moved(trial.arguments))
        self._card = card

    def estimates(self, on: Card) -> tuple[list[Estimate], int]:
        """Return the estimate of the fastest autotune config on each shape, and which that is on the first."""
        assemble_all([plan for plans, _ in self.shapes for plan in plans], on)
        found = [[estimate(plan, inputs, on, self._card) for plan in plans] for plans, inputs in self.shapes]
        fastest = [int(np.argmin([each.seconds for each in variants])) for variants in found]
        return [variants[index] for variants, index in zip(found, fastest, strict=True)], fastest[0]


def reference_record(
    sandbox: Sandbox, exercise: KernelExercise, reference: Answer, known: dict[str, Any]
) -> dict[str, Any]:
    """Return what `build` records of a reference's estimate: `known`, unless it is out of date."""
    assert exercise.speed is not None
    key = {"model": VERSION, "solution": reference.fingerprint(), "shapes": _shapes(exercise.speed)}
    if key.items() <= known.items():
        return known
    estimates, _ = TimedPlans(sandbox, MODELLED_CARD, exercise, reference).estimates(MODELLED_CARD)
    return key | {"seconds": [each.seconds for each in estimates]}


def reference_seconds(sandbox: Sandbox, exercise: KernelExercise, reference: Answer | None) -> Sequence[float]:
    """Return the reference's estimate on each shape, or nothing. Students hold no reference, so `build` records it."""
    assert exercise.speed is not None
    known = load_recording(exercise.id).estimate
    if reference is None:
        return (
            known["seconds"] if (known.get("model"), known.get("shapes")) == (VERSION, _shapes(exercise.speed)) else []
        )
    try:
        seconds: list[float] = reference_record(sandbox, exercise, reference, known)["seconds"]
    except AnswerError as error:
        raise RegradeError(f"the reference solution of {exercise.id} failed: {error}") from error
    return seconds


def beside_target(
    exercise: KernelExercise, estimates: Sequence[Estimate], nbytes: Sequence[int], references: Sequence[float]
) -> EstimatedTiming:
    """Hold the estimates to the exercise's target. Where no H100 has timed its library, the reference stands in."""
    speed = exercise.speed
    assert speed is not None
    name, baselines, is_measured = speed.baseline.name, _recorded_baseline(exercise.id, speed), True
    if not baselines and isinstance(speed.baseline, Bare):
        baselines, is_measured = [bare_seconds(size, speed.baseline.motion) for size in nbytes], False
    if stands_in := not baselines:
        if not references:
            raise RegradeError(f"{exercise.id} has no recorded estimate. `kernel-course build` records it.")
        name, baselines, is_measured = "the reference solution", list(references), False

    def timing(
        estimate: Estimate, baseline: float, reference: float, size: int, *shapes: EstimatedTiming
    ) -> EstimatedTiming:
        reference_speed = baseline / reference if reference and not stands_in else None
        return EstimatedTiming(
            seconds=estimate.seconds,
            baseline_seconds=baseline,
            speed=baseline / estimate.seconds,
            target=REFERENCE_SHARE * bool(speed.target) if stands_in else target_beside(speed, reference_speed),
            reference_speed=reference_speed,
            nbytes=size,
            shapes=shapes if len(shapes) > 1 else (),
            estimate=estimate,
            baseline=name,
            baseline_is_measured=is_measured,
            tiers=() if stands_in else speed.tiers,
        )

    shapes = map(timing, estimates, baselines, references or [0.0] * len(nbytes), nbytes)
    reference = geometric_mean(references) if references else 0.0
    return timing(mean_of(estimates), geometric_mean(baselines), reference, round(geometric_mean(nbytes)), *shapes)


def _shapes(speed: Speed) -> list[str]:
    return [case.shape for case in speed.cases]


def _recorded_baseline(exercise_id: str, speed: Speed) -> list[float]:
    """Return the baseline's time on each shape as the modelled card measured it, or nothing."""
    bench = results.recorded_bench(exercise_id)
    result = bench.exercises.get(exercise_id)
    if (
        result is None
        or MODELLED_CARD.name not in bench.measured_on.card
        or speed.baseline.name not in result.baselines
    ):
        return []
    shapes = result.shapes or [result]
    return (
        [each.baselines[speed.baseline.name] for each in shapes]
        if [each.case for each in shapes] == _shapes(speed)
        else []
    )
