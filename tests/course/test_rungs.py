"""A lab's feedback tells its rungs apart. That each rung is correct is for test_proofs.py."""

import pytest
from proof_files import COURSE

from autograder.exercises import all_exercises, find_exercise
from autograder.judge.rung_progress import rung_progress
from autograder.judge.speed import judge_speed
from autograder.judge.verdict import Verdict
from autograder.lessons.catalog import lesson_of
from autograder.report.rungs import rung_report
from autograder.report.text import as_text

pytestmark = pytest.mark.slow

RUNGS = [(name, index) for name, each in all_exercises().items() for index in range(len(getattr(each, "rungs", ())))]


@pytest.mark.parametrize(("exercise_id", "index"), RUNGS)
def test_a_rungs_solution_reaches_it_and_not_the_next(judge, exercise_id, index):
    exercise = find_exercise(exercise_id)
    with judge.on_card(lesson_of(exercise.notebook).manifest.card):
        answer, card = COURSE.solution(exercise.rungs[index].solution), judge.card(exercise)
    correct = Verdict(exercise=exercise, answer=answer, device="sim", device_name="simulator", card=card, seed=0)
    verdict = judge_speed(judge.sandbox, None, correct, None)
    for number, rung in enumerate(exercise.rungs[index : index + 2], start=index + 1):
        progress = rung_progress(judge.sandbox, verdict, rung)
        assert progress.is_reached == (number == index + 1), as_text(rung_report(exercise, number, progress))
