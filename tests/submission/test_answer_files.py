"""An answer as a learner keeps it, for `check`, `submission` and `profile`."""

import json
import shutil

import pytest
from proof_files import COURSE

from autograder.answer import MAX_ANSWER_CHARACTERS
from autograder.classroom.cells import answer_cells
from autograder.course import CourseError
from autograder.exercises import find_exercise
from autograder.notebook_file import MAX_NOTEBOOK_BYTES
from autograder.submission.reading import answer_in, read_answer

EXERCISE, SOLUTION = find_exercise("vector_add"), COURSE.solution("vector_add")
TEXTS = answer_cells(EXERCISE, SOLUTION)
RELEASED = COURSE.root / "release" / f"{EXERCISE.notebook}.ipynb"


def typed_in(cells):
    return [cell | {"source": TEXTS.get(cell["id"], cell["source"])} for cell in cells]


SAVED = {
    "by JupyterLab": typed_in,
    "with no ids or metadata": lambda cells: [{"source": cell["source"]} for cell in typed_in(cells)],
    "in new cells, under the stubs": lambda cells: [*cells, *({"source": text} for text in TEXTS.values())],
    "without its magic lines": lambda cells: [
        cell | {"source": cell["source"].partition("\n")[2]} if cell["id"] in TEXTS else cell
        for cell in typed_in(cells)
    ],
}


@pytest.mark.parametrize("how", SAVED)
def test_a_notebook_gives_the_answer_that_grading_would_take(tmp_path, how):
    path = tmp_path / "mine.IPYNB"
    path.write_text(json.dumps({"cells": SAVED[how](json.loads(RELEASED.read_text())["cells"])}), encoding="utf-8-sig")
    answer = read_answer(EXERCISE, path)
    assert answer.digest() == SOLUTION.digest() and answer.line("cuda", 2) == SOLUTION.line("cuda", 1)


def test_files_may_be_cells_pasted_with_their_magic_lines(tmp_path):
    (tmp_path / "mine.py").write_text(TEXTS["vector_add-python"], newline="\r\n")
    (tmp_path / "mine.cu").write_text(TEXTS["vector_add-cuda"], encoding="utf-8-sig")
    answer = read_answer(EXERCISE, tmp_path / "mine.py")
    assert answer.digest() == SOLUTION.digest() and answer.line("cuda", 2) == SOLUTION.line("cuda", 1)


def test_an_untouched_notebook_holds_the_stub_and_no_answer(tmp_path):
    path = shutil.copyfile(RELEASED, tmp_path / "mine.ipynb")
    assert "YOUR CODE HERE" in answer_in(EXERCISE, path).cuda
    with pytest.raises(CourseError, match="holds no answer"):
        read_answer(EXERCISE, path)


@pytest.mark.parametrize(("name", "size"), [("a.py", 4 * MAX_ANSWER_CHARACTERS), ("a.ipynb", MAX_NOTEBOOK_BYTES)])
def test_a_file_over_its_limit_is_refused_unread(tmp_path, name, size):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size + 1)
    with pytest.raises(CourseError, match="over the limit"):
        answer_in(find_exercise("roofline"), tmp_path / name)
