"""What a check says of marks, and the hidden tests in a learner's notebook."""

import pytest
from ipython_editor import CHECK, RIGHT, WRONG
from proof_files import COURSE

from autograder.answer import MAGICS, Answer, cell_body
from autograder.exercises import all_exercises
from autograder.exercises.recordings import is_unwritten
from autograder.notebook_file import read_cells
from autograder.progress import log

HIDDEN = "check('roofline', hidden=True)"


@pytest.fixture(scope="module")
def released():
    return {cell.id: cell.text for path in COURSE.notebooks("release") for cell in read_cells(path)}


def test_a_passing_check_gives_its_marks(editor):
    editor.run(RIGHT)
    assert "That is 3 marks" in editor.run(CHECK)


@pytest.mark.parametrize(("answer", "passed"), [(RIGHT, True), (WRONG, False)], ids=["right", "wrong"])
def test_the_hidden_tests_run_from_the_notebook_and_are_logged(editor, tmp_path, answer, passed):
    editor.run(answer)
    editor.run(HIDDEN)
    assert [(entry.hidden, entry.passed) for entry in log.read(tmp_path)[0]] == [(True, passed)]


def test_a_student_is_told_who_has_the_hidden_tests(editor, tmp_path, monkeypatch):
    monkeypatch.setattr("autograder.notebook.hidden_cells._source_notebook", lambda _: tmp_path / "absent.ipynb")
    editor.run(RIGHT)
    assert "hidden=True" not in editor.run(CHECK) and "your instructor runs them" in editor.run(HIDDEN)


def test_only_the_kernels_that_are_given_to_be_mended_are_run_untouched(released):
    def stub(exercise):
        parts = MAGICS[exercise.language]
        return Answer.model_validate({part: cell_body(released[f"{exercise.id}-{part}"]) for part in parts})

    whole = [name for name, exercise in all_exercises().items() if not is_unwritten(name, stub(exercise))]
    assert whole == ["fix_the_kernel", "fix_the_race"]


@pytest.mark.slow
def test_an_untouched_kernel_to_mend_shows_its_first_bug_and_is_no_attempt(editor, released, tmp_path):
    for part in ("cuda", "python"):
        editor.run(released[f"fix_the_kernel-{part}"])
    assert "out of bounds on n = 1" in editor.run("check('fix_the_kernel')")
    assert log.read(tmp_path) == ([], [])
