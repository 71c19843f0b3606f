"""What `climb` tells a learner about a rung."""

from dataclasses import replace

import pytest
from proof_files import COURSE

from autograder.classroom.cells import answer_cells
from autograder.exercises import find_exercise
from autograder.exercises.metrics import THREADS
from autograder.exercises.model import Rung

pytestmark = pytest.mark.slow

RUNGS = (
    Rung("vector_add", "a start", speed=0.1),
    Rung("vector_add", "too fast", speed=5, advice="Try harder."),
    Rung("vector_add", "few threads", techniques=(THREADS.at_most(1),)),
    Rung("vector_add", "within reach", speed=0.2),
)


@pytest.fixture
def climb(editor, monkeypatch):
    exercise = find_exercise("vector_add")
    monkeypatch.setattr("autograder.notebook.climbing.find_exercise", lambda _: replace(exercise, rungs=RUNGS))
    monkeypatch.setattr("autograder.notebook.climbing.draw_rungs", lambda *_: None)
    monkeypatch.setattr("autograder.notebook.climbing._climbed", {"vector_add": {}})

    def run(rung, old="", new=""):
        for text in answer_cells(exercise, COURSE.solution("vector_add")).values():
            editor.run(text.replace(old, new))
        return editor.run(f"from autograder.notebook import climb\nclimb('vector_add', {rung})")

    return run


@pytest.mark.parametrize(("rung", "words"), [(1, "Next is rung 2: too fast"), (2, "Try harder."), (3, THREADS.advice)])
def test_it_says_what_to_do_next(climb, rung, words):
    assert words in " ".join(climb(rung).split())


def test_an_unchanged_answer_is_not_measured_as_the_next_rung(climb):
    climb(1)
    assert "still that of rung 1" in climb(2)


def test_an_unchanged_answer_is_credited_with_a_later_rung_that_it_reaches(climb):
    climb(1)
    assert "Rung 4, within reach: reached" in climb(4)


def test_a_wrong_answer_is_shown_its_failure(climb):
    assert "wrong" in climb(1, " + b[", " - b[")


def test_the_rungs_verdict_comes_before_the_marks(climb):
    said = climb(1)
    assert said.index("Rung 1, a start: reached") < said.index("speed marks")
