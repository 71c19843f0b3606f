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
from autograder.findings import AnswerError, Finding
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.judge.verdict import REFERENCE_SHARE, EstimatedTiming, RegradeError, target_beside
from autograder.plan import Plan
from autograder.planner.sandbox import Sandbox
from autograder.time_model.estimates import VERSION, Estimate, mean_of
from autograder.time_model.plans import MODELLED_CARD, assemble_all, bare_seconds, estimate
from autograder.timing import Bare, bytes_moved

_SAME_KERNEL = 1.3  # a recorded timing that is further from the estimate is taken to be of another reference
_LEAST_OF_A_BARE_READ = 0.75  # no plan that moves its arguments takes a smaller share of that time
MISSED_WORK = Finding(
    kind="unsupported",
    message="Its time cannot be estimated. The time model could not follow all of its work. "
    "In a class, these marks wait for the instructor.",
    advice="The model does not see what another kernel or block has stored in global memory. If a size or a loop's "
    "bound comes from there, pass it as an argument. Give a long loop a counter that moves in equal steps.",
)


def misses_work(estimate: Estimate, reference: float, nbytes: int) -> bool:
    """Return whether an estimate is too short to move the arguments. Where the reference's is too, none need do so."""
    return estimate.seconds < _LEAST_OF_A_BARE_READ * bare_seconds(nbytes, "read") <= reference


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
    recorded, name, nothing = _recorded(exercise.id, speed), speed.baseline_name, [0.0] * len(nbytes)
    baselines = [each.baselines[name] for each in recorded]
    if not baselines and isinstance(speed.baseline, Bare):
        baselines = [bare_seconds(size, speed.baseline.motion) for size in nbytes]
    if stands_in := not baselines:
        if not references:
            raise RegradeError(f"{exercise.id} has no recorded estimate. `kernel-course build` records it.")
        name, baselines = "the reference solution", list(references)
    timed = [each.solutions[exercise.id].seconds for each in recorded if exercise.id in each.solutions]

    def timing(
        estimate: Estimate, baseline: float, reference: float, measured: float, size: int, *shapes: EstimatedTiming
    ) -> EstimatedTiming:
        # Estimates are compared with each other, so that an error which they have in common cancels.
        scale = measured / reference if reference and 1 / _SAME_KERNEL < measured / reference < _SAME_KERNEL else 1
        reference_speed = baseline / (reference * scale) if reference and not stands_in else None
        return EstimatedTiming(
            seconds=estimate.seconds,
            baseline_seconds=baseline,
            speed=baseline / (estimate.seconds * scale),
            target=REFERENCE_SHARE * bool(speed.target) if stands_in else target_beside(speed, reference_speed),
            reference_speed=reference_speed,
            nbytes=size,
            shapes=shapes if len(shapes) > 1 else (),
            estimate=estimate,
            baseline=name,
            baseline_is_measured=bool(recorded),
            reference_seconds=0 if stands_in else reference,
            tiers=() if stands_in else speed.tiers,
        )

    shapes = map(timing, estimates, baselines, references or nothing, timed or nothing, nbytes)
    baseline, reference, measured = (geometric_mean(each) if each else 0 for each in (baselines, references, timed))
    return timing(mean_of(estimates), baseline, reference, measured, round(geometric_mean(nbytes)), *shapes)


def _shapes(speed: Speed) -> list[str]:
    return [case.shape for case in speed.cases]


def _recorded(exercise_id: str, speed: Speed) -> list[results.Benchmark]:
    """Return what the modelled card measured on each timed shape, or nothing if that lacks a shape or the baseline."""
    bench = results.recorded_bench(exercise_id)
    result = bench.exercises.get(exercise_id)
    if result is None or MODELLED_CARD.name not in bench.measured_on.card:
        return []
    shapes = result.shapes or [result]
    return (
        shapes if [each.case for each in shapes] == _shapes(speed) and speed.baseline_name in result.baselines else []
    )
