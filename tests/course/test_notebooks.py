"""Every notebook runs: the source to full marks, and the release, with no solutions near, to its end."""

import os
import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient
from proof_files import COURSE

from autograder.classroom.cells import is_test, marks_of
from autograder.exercises import all_exercises
from autograder.lessons import quiz
from autograder.lessons.catalog import all_lessons, find_files, find_lesson
from autograder.lessons.chapters import chapters

pytestmark = pytest.mark.slow

SOURCES = COURSE.notebooks("source")
GIVEN_TO_MEND = ("fix_the_kernel", "fix_the_race")
each_source = pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)


def executed(path, folder):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook, timeout=900, shutdown_kernel="immediate", resources={"metadata": {"path": folder}}
    ).execute()
    for cell in notebook.cells:
        problems = [out for out in cell.get("outputs", []) if out.output_type == "error" or out.get("name") == "stderr"]
        assert not problems, cell.id
    return notebook


def statuses(cell):
    records = [output.get("metadata", {}).get("kernel_course") for output in cell.get("outputs", [])]
    return [record["status"] for record in records if record]


def assert_only_intended_faults(notebook, failing=()):
    for cell in notebook.cells:
        assert ("fail" in statuses(cell)) == ("shows-fault" in cell.metadata.get("tags", []) or cell.id in failing), (
            cell
        )


@each_source
def test_a_source_notebook_earns_its_points(path, tmp_path):
    notebook = executed(path, tmp_path)
    assert_only_intended_faults(notebook)
    for cell in filter(is_test, notebook.cells):
        assert statuses(cell) == ["pass", "pass"], cell
        assert marks_of(cell) == cell.metadata.nbgrader.points, cell


@pytest.mark.parametrize("path", COURSE.notebooks("release"), ids=lambda path: path.stem)
def test_an_untouched_release_notebook_runs_to_its_end(path, tmp_path, student_copy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(student_copy), os.environ.get("PYTHONPATH", "")]))
    notebook = executed(shutil.copy(path, tmp_path), tmp_path)
    assert_only_intended_faults(notebook, failing=[f"{name}-correct" for name in GIVEN_TO_MEND])
    for cell in filter(is_test, notebook.cells):
        if not cell.id.startswith(GIVEN_TO_MEND):
            assert "not attempted" in cell.outputs[0].data["text/plain"], cell.id


@each_source
def test_a_notebook_follows_the_pattern(path):
    cells = nbformat.read(path, as_version=4).cells
    assert all(word in cells[0].source for word in ("**Goal:**", "**Time:**", "**Builds on:**"))
    lesson = find_lesson(path.stem).manifest
    assert all(text in cells[0].source for text in (f"# {lesson.title}\n", lesson.goal, lesson.time))
    assert f'setup("{path.stem}")' in cells[1].source and lesson.chapter in chapters()
    own = [each for each in all_exercises().values() if each.notebook == f"{path.parent.name}/{path.stem}"]
    assert cells[1].id == "setup" and lesson.min_arch == max(getattr(each, "min_arch", 75) for each in own)
    assert any("## What was measured" in cell.source for cell in cells)
    assert re.fullmatch(r'quiz\("\w+/review"\)', cells[-2].source)
    following = SOURCES[SOURCES.index(path) + 1 :][:1]
    assert all(f"{later.name})" in cells[-1].source for later in following)
    for target in re.findall(r"\]\(([^)#]+\.ipynb)", "".join(cell.source for cell in cells)):
        assert (path.parent / target).exists(), target


def test_every_quiz_is_valid_and_is_asked():
    owners = [path.stem for path in find_files("book/quizzes/*.toml")] + [lesson.key for lesson in all_lessons()]
    written = {f"{owner}/{name}" for owner in owners for name in quiz.load_quizzes(owner)}
    code = "".join(cell.source for path in SOURCES for cell in nbformat.read(path, as_version=4).cells)
    pages = "".join(path.read_text() for path in (COURSE.root / "course/book").rglob("*.md"))
    assert {*re.findall(r'quiz\("([^"]+)"\)', code), *re.findall(r"\{quiz\} (\S+)", pages)} == written
