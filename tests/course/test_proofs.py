"""Every exercise's proof: what should pass does, and what should fail does so for the stated reason.

The reference solutions earn their marks in test_notebooks.py.
"""

import pytest
from proof_files import COURSE, attempts, diagnosis_figures, hidden_cases, named_by, stub

from autograder.devices.simulator import TARGET
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.bench import rungs, runs_on
from autograder.judge.diagnosis.traced.diagnosis import Tracing
from autograder.lessons.catalog import lesson_of
from autograder.report.content import correctness_report
from autograder.report.speed import speed_report
from autograder.report.text import as_text

pytestmark = pytest.mark.slow

each_exercise = pytest.mark.parametrize("exercise_id", all_exercises())
FURTHER_RUNGS = [(name, rung) for name in all_exercises() for rung in rungs(COURSE, name) if rung != name]


def graded(judge, exercise_id, answer):
    exercise, cases = find_exercise(exercise_id), hidden_cases(exercise_id)
    with judge.on_card(lesson_of(exercise.notebook).manifest.card):
        return judge.correctness(exercise, answer, cases, 7, COURSE.solution(exercise_id))


def assert_full_marks(judge, exercise_id, answer, speed_too=True):
    verdict = graded(judge, exercise_id, answer)
    assert verdict.marks == verdict.exercise.marks, as_text(correctness_report(verdict))
    if verdict.exercise.speed and speed_too:
        speed = judge.speed(verdict, COURSE.solution(exercise_id))
        assert speed.failure is None and speed.marks == speed.max_marks, as_text(speed_report(speed))


@each_exercise
def test_the_proof_is_whole(exercise_id):
    exercise = find_exercise(exercise_id)
    assert len(attempts("wrong", exercise_id)) >= 3
    assert attempts("right", exercise_id)
    assert attempts("slow", exercise_id) or not (exercise.speed and exercise.speed.marks)
    assert all(exercise.hints) and len(exercise.hints) == 3


@pytest.mark.parametrize(("exercise_id", "rung"), FURTHER_RUNGS)
def test_a_further_rung_is_correct(judge, exercise_id, rung):
    if not runs_on(rung, judge.gpu.target if judge.gpu else TARGET):
        pytest.skip("this GPU is no Hopper card")
    assert_full_marks(judge, exercise_id, COURSE.solution(rung), speed_too=False)


@each_exercise
def test_the_stub_earns_nothing_even_with_a_comment_added(judge, exercise_id):
    untouched = stub(exercise_id)
    assert graded(judge, exercise_id, untouched).failure.finding.kind == "not_attempted"
    touched = graded(judge, exercise_id, untouched.model_copy(update={"python": untouched.python + "\n# later"}))
    assert touched.marks == 0 and touched.failure.finding.kind != "not_attempted"


@pytest.mark.parametrize("attempt", attempts("wrong"), ids=str)
def test_a_wrong_answer_fails_for_its_reason(judge, attempt, monkeypatch):
    # Tracing only adds lines to a cause that is known, and no label reads those.
    with_lines = Tracing.with_lines
    monkeypatch.setattr(Tracing, "with_lines", lambda tracing, known: known or with_lines(tracing, None))
    verdict = graded(judge, attempt.exercise_id, attempt.answer)
    report = as_text(correctness_report(verdict))
    assert verdict.marks == 0, report
    assert verdict.failure.finding.kind == attempt.kind, report
    assert attempt.says in report
    if attempt.named:
        assert named_by(attempt, verdict.failure.finding) == attempt.named, report


def test_nine_wrong_answers_in_ten_have_their_cause_or_line_named():
    """From the labels, each of which the test above holds to the report."""
    figures = diagnosis_figures()
    print(figures)
    assert figures["all"].named >= 0.9 * figures["all"].answers, figures


@pytest.mark.parametrize("attempt", attempts("right"), ids=str)
def test_another_right_answer_passes(judge, attempt):
    assert_full_marks(judge, attempt.exercise_id, attempt.answer, attempt.full_speed)


@pytest.mark.parametrize("attempt", attempts("slow"), ids=str)
def test_a_slow_answer_is_correct_and_misses_speed_marks(judge, attempt):
    verdict = graded(judge, attempt.exercise_id, attempt.answer)
    assert verdict.passed, as_text(correctness_report(verdict))
    speed = judge.speed(verdict, COURSE.solution(attempt.exercise_id))
    assert speed.marks < speed.max_marks, as_text(speed_report(speed))
