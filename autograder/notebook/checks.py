"""The visible checks. Only their `hidden=True` needs source/ and kernels_solution/."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autograder.course import CourseError
from autograder.exercises import find_exercise
from autograder.exercises.model import Exercise
from autograder.judge.choosing import Point
from autograder.judge.searching import Shape, chosen_points, save_inputs
from autograder.judge.verdict import RegradeError, Verdict
from autograder.notebook.current import UnknownAnswerError, current_answer
from autograder.notebook.errors import FailedCheckError
from autograder.notebook.hidden_cells import has_hidden_tests, run_hidden_tests
from autograder.notebook.showing import record_of, show
from autograder.notebook.workspace import workspace
from autograder.progress.log import last_attempt, note
from autograder.report.content import Report, correctness_report
from autograder.report.numbers import counted
from autograder.report.speed import Attempt, speed_report
from autograder.report.text import as_text

_BEFORE_ANY_STEP = ("python_error", "launch_error", "unsupported")  # the debugger has nothing to show of these


def check(
    exercise_id: str,
    shape: Shape | None = None,
    *,
    random: int = 0,
    seed: int = 0,
    save: str | Path | None = None,
    card: str | None = None,
    hidden: bool = False,
) -> None:
    """Run your answer on the visible cases, smallest first, then on large shapes, and report the first that fails.

    `shape={"m": 33, "k": 70}` checks that shape instead, and `random=50` that many random ones. `seed` draws other
    values and shapes. `save="case.npz"` writes a failing case's inputs, for `np.load`. `card="h100"` chooses the
    simulated card for this check. `hidden=True` runs the hidden tests instead, if your copy of the course has them.
    """
    exercise = find_exercise(exercise_id)
    if workspace().submission:
        return  # the hidden tests run the visible cases too
    try:
        current_answer(exercise)
        if hidden and (shape or random or seed or save or card):
            raise CourseError("The hidden tests choose their own cases and card, so `hidden=True` takes nothing else.")
        if hidden:
            run_hidden_tests(exercise)
            return
        points = chosen_points(exercise, shape, random, seed)
    except (CourseError, RegradeError) as error:
        conclude(Report("waiting", f"{exercise_id}: not checked", str(error)))
        return
    with workspace().judge.on_card(card):
        verdict = _fresh_verdict(exercise, points, seed)
    saved = save_inputs(verdict.failure, Path(save)) if save else None
    report, record = correctness_report(verdict, saved=saved), record_of(verdict)
    if verdict.failure and verdict.failure.trial and verdict.failure.finding.kind not in _BEFORE_ANY_STEP:
        report = replace(report, footer=f'{report.footer} · debug("{exercise_id}") steps through it')
    if verdict.passed and not points:
        record["has_hidden_tests"] = can_run = has_hidden_tests(exercise)
        when = f', which `check("{exercise_id}", hidden=True)` runs' if can_run else ""
        marks = f"That is {counted(exercise.marks, 'mark')}, if it also passes the hidden tests{when}."
        report = replace(report, message=f"{report.message} {marks}".strip())
    conclude(report, record)


def check_speed(exercise_id: str, *, card: str | None = None) -> None:
    """Time your answer on a GPU, or else estimate its time on an H100, and compare that with its targets."""
    exercise, state = find_exercise(exercise_id), workspace()
    if exercise.speed is None:
        raise ValueError(f"{exercise_id} has no speed target")
    if not state.submission:
        with state.judge.on_card(card):
            conclude(*measure_speed(exercise))


def measure_speed(exercise: Exercise) -> tuple[Report, dict[str, object] | None]:
    """Judge the answer's speed, and return the report with the record to save under it."""
    exercise_id, state = exercise.id, workspace()
    try:
        current_answer(exercise)
    except UnknownAnswerError as error:
        return Report("waiting", f"{exercise_id}: not measured", str(error)), None
    verdict = state.verdicts.get(exercise_id)
    if verdict is None or (verdict.answer, verdict.card) != (state.answer(exercise_id), state.judge.card(exercise)):
        verdict = _fresh_verdict(exercise)
    try:
        speed = state.speeds[exercise_id] = state.judge.speed(verdict)
    except RegradeError as error:
        return Report("waiting", f"{exercise_id}: not measured", f"Try again: {error}"), None
    before = last_attempt(Path.cwd(), verdict)
    note(verdict, speed)
    attempt = Attempt(before.seconds, before.speed is None) if before and before.seconds else None
    return speed_report(speed, attempt), record_of(verdict, speed)


def _fresh_verdict(exercise: Exercise, points: Sequence[Point] = (), seed: int = 0) -> Verdict:
    state = workspace()
    verdict = state.judge.check(exercise, state.answer(exercise.id), points, seed)
    if not (points and verdict.passed):  # a few chosen shapes can show an answer wrong, but not right
        state.verdicts[exercise.id] = verdict
        note(verdict)
    return verdict


def conclude(report: Report, record: dict[str, object] | None = None) -> None:
    """Show a check's report. A failure raises only under nbgrader's Validate, so it never stops "Run All"."""
    show(report, record)
    if os.environ.get("NBGRADER_EXECUTION") == "validate" and report.status != "pass":
        raise FailedCheckError(as_text(report))
