"""The hidden tests. Each ends its cell with the marks, as the built-in float that nbgrader reads."""

import secrets

from autograder.exercises import find_exercise
from autograder.exercises.cases import Case, case
from autograder.judge.grading_cards import graded_correctness, graded_speed
from autograder.judge.verdict import Failure, RegradeError
from autograder.notebook.current import current_answer
from autograder.notebook.showing import record_of, show
from autograder.notebook.workspace import workspace
from autograder.progress.log import note
from autograder.report.content import correctness_report
from autograder.report.speed import speed_report

__all__ = ["case", "grade", "grade_speed"]


def grade(exercise_id: str, *cases: Case) -> float:
    """Return all the correctness marks if the visible cases and these pass on fresh values, and otherwise 0."""
    exercise, state = find_exercise(exercise_id), workspace()
    seed = state.submission.seed if state.submission else secrets.randbits(32)
    answer, reference = current_answer(exercise), state.reference(exercise_id)
    verdict = graded_correctness(state.judge, exercise, answer, cases, seed, reference)
    show(correctness_report(verdict, graded=True), record_of(verdict))
    _leave_to_the_instructor(verdict.failure)
    state.graded[exercise_id] = verdict
    if not state.submission:
        note(verdict, hidden=True)
    return verdict.marks


def grade_speed(exercise_id: str) -> float:
    """Return the speed marks of an answer that `grade` has judged, measured beside the baseline and the reference."""
    state = workspace()
    verdict = state.graded.get(exercise_id)
    if verdict is None or verdict.answer != current_answer(verdict.exercise):
        raise RegradeError(f"{exercise_id} has no correctness grade, which its speed marks depend on")
    speed = graded_speed(state.judge, verdict, state.reference(exercise_id))
    show(speed_report(speed), record_of(verdict, speed))
    _leave_to_the_instructor(speed.failure)
    if not state.submission:
        note(verdict, speed, hidden=True)
    return speed.marks


def _leave_to_the_instructor(failure: Failure | None) -> None:
    if failure and failure.finding.kind == "unsupported":
        raise RegradeError(f"this answer needs the instructor: {failure.finding.message}")
