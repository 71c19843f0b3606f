"""Feedback on each rung of a lab, in which one answer is improved a step at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from autograder import results
from autograder.exercises import find_exercise
from autograder.exercises.model import KernelExercise
from autograder.judge.rung_progress import rung_progress
from autograder.judge.verdict import SpeedVerdict
from autograder.notebook.checks import check, conclude, measure_speed
from autograder.notebook.showing import show
from autograder.notebook.workspace import workspace
from autograder.report import plots
from autograder.report.rungs import draw_rungs, rung_report

_climbed: dict[str, dict[int, SpeedVerdict]] = defaultdict(dict)  # by exercise and rung


def climb(exercise_id: str, rung: int) -> None:
    """Check and measure your answer, and say whether it has reached this rung, which counts from 1.

    Then plot your rungs so far, and the reference's.
    """
    exercise = find_exercise(exercise_id)
    if not isinstance(exercise, KernelExercise) or not exercise.rungs:
        raise ValueError(f"{exercise_id} has no rungs")
    if not 1 <= rung <= len(exercise.rungs):
        raise ValueError(f"{exercise_id} has rungs 1 to {len(exercise.rungs)}")
    climbed = _climbed[exercise_id]
    answer = workspace().answer(exercise_id)
    climbed.pop(rung, None)
    unchanged = next((below for below in climbed if below < rung and climbed[below].correctness.answer == answer), None)
    verdict, show_speed = (climbed[unchanged], _nothing) if unchanged else _measured(exercise)
    if verdict:
        progress = rung_progress(workspace().judge.sandbox, verdict, exercise.rungs[rung - 1])
        if unchanged and not progress.is_reached:
            print(f"Your answer is still that of rung {unchanged}. Edit it, run it, then run this cell again.")
        else:  # an answer that is run through every rung's cell ends at the highest that it reaches
            climbed[rung] = climbed.pop(unchanged) if unchanged else verdict
        show(rung_report(exercise, rung, progress))
        show_speed()
    _draw_yours(exercise, {number: climbed[number] for number in sorted(climbed) if number <= rung})
    _draw_reference(exercise, rung)


def _measured(exercise: KernelExercise) -> tuple[SpeedVerdict | None, Callable[[], None]]:
    """Return a correct answer's speed, and a function that shows its report. Show any other answer's reports now."""
    state = workspace()
    state.speeds.pop(exercise.id, None)
    if state.submission:
        return None, _nothing
    show_report = partial(conclude, *measure_speed(exercise))
    verdict = state.speeds.get(exercise.id)
    if verdict and verdict.correctness.passed and not verdict.failure:
        return verdict, show_report
    show_report()
    if verdict and (failure := verdict.correctness.failure) and failure.finding.kind != "not_attempted":
        check(exercise.id)
    return None, _nothing


def _nothing() -> None:
    pass


def _draw_yours(exercise: KernelExercise, verdicts: Mapping[int, SpeedVerdict]) -> None:
    assert exercise.speed is not None
    timings = {number: verdict.timing or verdict.estimated for number, verdict in verdicts.items()}
    if shares := {_label(exercise, number): timing.speed for number, timing in timings.items() if timing}:
        gpu = workspace().judge.gpu if all(verdict.timing for verdict in verdicts.values()) else None
        title = f"Your rungs on the {gpu.name}" if gpu else "Your rungs on an H100 (estimated)"
        draw_rungs(shares, exercise.speed, title, plots.BLUE)


def _draw_reference(exercise: KernelExercise, last: int) -> None:
    assert exercise.speed is not None
    bench = results.recorded_bench(exercise.id)
    recorded = bench.exercises[exercise.id].solutions if exercise.id in bench.exercises else {}
    shares = {
        _label(exercise, number): recorded[rung.solution].speed[exercise.speed.baseline_name]
        for number, rung in enumerate(exercise.rungs[:last], start=1)
        if rung.solution in recorded
    }
    if shares:
        draw_rungs(shares, exercise.speed, f"The reference rungs on an {bench.measured_on.card} (recorded)", plots.SKY)


def _label(exercise: KernelExercise, number: int) -> str:
    return f"{number} {exercise.rungs[number - 1].title}"
