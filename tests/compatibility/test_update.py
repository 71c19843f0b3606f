"""`update` on all 29 notebooks of 0.1.0, in a learner's working copy and in the course folder of a graded class."""

import runpy
import shutil
from contextlib import chdir

import nbformat
import pytest
from class_files import Class
from IPython.core.interactiveshell import InteractiveShell
from nbformat.v4 import new_code_cell
from notebook_names import resolve_names
from typer.testing import CliRunner

from autograder.classroom.cells import is_answer
from autograder.classroom.demo import fill_in
from autograder.cli import app, start
from autograder.course import Course, CourseError
from autograder.notebook import errors
from autograder.progress.migration import migrated_cell, migrated_module, without_proxies
from autograder.progress.shipped import digests_of, given_to

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("update")]
DAY3 = "week1/day03_vector_add.ipynb"
EDITED = "from autograder.notebook.figures import day03  # mine\n\nprint(day03.__doc__)"
OWN_EXERCISE = """from dataclasses import replace
from autograder.exercises import shipped_exercises
from autograder.exercises.nvfp4 import BLOCK

EXERCISES = [replace(shipped_exercises()["nvfp4_scale_layout"], marks=BLOCK)]
gemv = shipped_exercises()["gemv_coalesced"]
EXERCISES += [replace(gemv, speed=replace(gemv.speed, marks=7, proxies=()))]
"""


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def texts(path, only=lambda cell: True):
    return {cell.id: cell.source for cell in nbformat.read(path, as_version=4).cells if only(cell)}


def contents(root, *names):
    paths = (path for name in names for path in (root / name, *(root / name).rglob("*")) if path.is_file())
    return {path.relative_to(root): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def learner(first_course, tmp_path_factory):
    """A working copy with every answer written, before and after `update`."""
    before = shutil.copytree(first_course / "release", tmp_path_factory.mktemp("learner") / "before")
    shutil.copytree(first_course / "release", before / ".originals")
    for path in before.glob("week*/*.ipynb"):
        fill_in(path, Course(first_course).solution)
    notebook = nbformat.read(before / DAY3, as_version=4)
    next(cell for cell in notebook.cells if cell.id == "bounds-picture").source = EDITED
    nbformat.write(notebook, before / DAY3)
    shutil.copy(before / "week2/day13b_nvfp4.ipynb", before / "week2/day13b_nvfp4-Copy1.ipynb")
    after = shutil.copytree(before, before.with_name("after"))
    run("update", "--folder", after)
    return before, after


def pairs(learner):
    before, after = learner
    paths = sorted(before.glob("week*/*.ipynb"))
    assert len(paths) == 29 + 1
    return [(path, after / path.relative_to(before)) for path in paths]


def test_every_answer_is_kept(learner):
    for old, new in pairs(learner):
        assert texts(old, is_answer).items() <= texts(new).items(), new


def test_every_name_in_an_updated_notebook_exists(learner):
    for _, new in pairs(learner):
        resolve_names(new)


def test_no_cell_is_doubled(learner, course):
    for released in course.notebooks("release"):
        assert list(texts(learner[1] / released.relative_to(course.root / "release"))) == list(texts(released))


def test_an_edited_cell_keeps_the_edit(learner):
    cell = texts(learner[1] / DAY3)["bounds-picture"]
    assert cell.endswith('day03 = lesson("day03_vector_add").figures  # mine\n\nprint(day03.__doc__)')


def test_each_previous_file_is_kept(learner):
    [backups] = (learner[1] / "backups").iterdir()
    for old, _ in pairs(learner):
        assert (backups / old.relative_to(learner[0])).read_bytes() == old.read_bytes()


def test_a_second_update_does_nothing(learner):
    assert run("update", "--folder", learner[1]) == "Your notebooks are up to date.\n"


def test_start_updates_an_old_working_copy(first_course, tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / ".originals"):
        shutil.copytree(first_course / "release/week1", folder / "week1")
    monkeypatch.setenv("KERNEL_COURSE_SITE", "elsewhere")
    monkeypatch.setattr(start.os, "execve", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    assert f"Updated {DAY3}" in run("start")


def test_notebooks_fetched_with_nbgrader_are_updated_where_they_are(first_course, tmp_path, monkeypatch):
    shutil.copytree(first_course / "release/week1", tmp_path / "week1")
    monkeypatch.chdir(tmp_path)
    run("update")
    resolve_names(tmp_path / DAY3)
    assert {path.name for path in tmp_path.iterdir()} == {"week1", "backups"}


def test_a_failing_old_cell_names_the_update(capsys):
    shell = InteractiveShell.instance()
    try:
        errors.name_the_remedy(shell.run_cell(EDITED))
    finally:
        InteractiveShell.clear_instance()
    assert "run `kernel-course update`" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        "from autograder.exercises import nvfp4, shipped_exercises\nsize = nvfp4.BLOCK + 0 * len(shipped_exercises())",
        "import autograder.exercises.nvfp4 as formats\nsize = formats.BLOCK",
        "from autograder.exercises.nvfp4 import (\n    BLOCK as size,  # of a group\n    decoded,\n)",
        "if True:\n    from autograder.exercises.nvfp4 import BLOCK\n    size = BLOCK",
        "from autograder.exercises.nvfp4 import *\nsize = BLOCK",
    ],
)
@pytest.mark.parametrize("migrated", [migrated_module, lambda text: migrated_cell(text, "mine")])
def test_an_import_is_migrated_however_it_is_written(text, migrated, tmp_path):
    (tmp_path / "cell.py").write_text(migrated(text))
    assert runpy.run_path(str(tmp_path / "cell.py"))["size"] == 16


@pytest.mark.parametrize(
    ("text", "migrated"),
    [
        ("Speed(marks=1, proxies=(A.at_most(5), B), flops=2)", "Speed(marks=1, flops=2)"),
        ("m.Speed(\n  marks=1,  # µs\n  proxies=(\n    A,\n  ),  # counted\n)", "m.Speed(\n  marks=1,  # µs\n)"),
        ("requests.get(url, proxies=mine)", "requests.get(url, proxies=mine)"),
    ],
)
def test_proxies_are_taken_out_however_they_are_written(text, migrated):
    assert without_proxies(text) == migrated


@pytest.fixture(scope="module")
def instructor(first_course, tmp_path_factory):
    """A course folder with an edited notebook, an exercise and pages of its own, before and after `update`."""
    before = shutil.copytree(first_course, tmp_path_factory.mktemp("instructor") / "before")
    notebook = nbformat.read(before / "source" / DAY3, as_version=4)
    notebook.cells.append(new_code_cell(EDITED, id="mine"))
    next(cell for cell in notebook.cells if cell.id == "bounds-picture").source = EDITED
    nbformat.write(notebook, before / "source" / DAY3)
    for name, text in {"exercises/week2/marks.py": OWN_EXERCISE, "course/index.md": "# Mine\n"}.items():
        (before / name).parent.mkdir(parents=True)
        (before / name).write_text(text)
    after = shutil.copytree(before, before.with_name("after"))
    with chdir(after):
        after.with_name("printed").write_text(run("update"))
    return before, after


@pytest.mark.parametrize("command", ["build", "class handout", "site", "list", f"validate release/{DAY3}"])
def test_a_command_that_cannot_use_an_old_course_folder_names_the_update(instructor, command):
    with chdir(instructor[0]), pytest.raises(CourseError, match="un `kernel-course update`"):
        run(*command.split())


def test_every_name_in_an_updated_course_folder_exists(instructor, course):
    paths = [path for stage in ("source", "release") for path in Course(instructor[1]).notebooks(stage)]
    assert len(paths) == 2 * len(course.notebooks("source"))
    for path in paths:
        resolve_names(path)


def test_the_instructors_own_work_is_carried_over(instructor):
    assert "print(day03.__doc__)" in texts(instructor[1] / "release" / DAY3)["mine"]
    assert "16 for correctness" in texts(instructor[1] / "release/week2/day13b_nvfp4.ipynb")["nvfp4_scale_layout-terms"]
    assert (
        "7 for bandwidth" in texts(instructor[1] / "release/week2/day08_coalesced_gemv.ipynb")["gemv_coalesced-terms"]
    )
    assert (instructor[1] / "course/book/index.md").read_text() == "# Mine\n"


def test_what_the_instructor_left_alone_is_this_releases(instructor, course):
    edited = {DAY3, "week2/day08_coalesced_gemv.ipynb", "week2/day13b_nvfp4.ipynb"}
    for shipped in course.notebooks("release"):
        if (name := str(shipped.relative_to(course.root / "release"))) not in edited:
            assert list(texts(instructor[1] / "release" / name).items()) == list(texts(shipped).items()), name
    assert digests_of(Course(instructor[1])).files == digests_of(course).files


def test_a_cell_that_both_changed_is_kept_and_named(instructor):
    assert "print(day03.__doc__)" in texts(instructor[1] / "source" / DAY3)["bounds-picture"]
    printed = instructor[1].with_name("printed").read_text()
    assert [line for line in printed.splitlines() if line.startswith("  ")] == [f"  source/{DAY3}, cell bounds-picture"]


def test_a_second_update_of_a_course_folder_does_nothing(instructor):
    with chdir(instructor[1]):
        assert run("update") == "The course folder is up to date.\n"


def test_the_digests_of_the_first_release_are_those_of_its_folder(first_course):
    assert given_to(Course(first_course)) == digests_of(Course(first_course))


def test_the_course_folders_previous_files_are_kept(instructor):
    first = min((instructor[1] / "backups").glob("*_*"))
    names = (f"source/{DAY3}", f"release/{DAY3}", "exercises/week2/marks.py", "course")
    assert contents(first, *names) == contents(instructor[0], *names)


def test_the_classs_work_and_marks_are_untouched(instructor):
    names = ("submitted", "autograded", "status", "class/week1", "gradebook.db")
    assert contents(instructor[1], *names) == contents(instructor[0], *names)


def test_old_submissions_are_still_graded_and_grade_again_to_the_same_marks(instructor, tmp_path, monkeypatch):
    room = Class(shutil.copytree(instructor[1], tmp_path / "course"))
    monkeypatch.chdir(room.root)
    marks = {"complete": ("16", "graded"), "wrong_roofline": ("3", "graded")}  # as 0.1.0 gave them
    assert room.exported() == marks
    room.run("grade", "week1", "--force", "--serial", "--device", "sim")
    assert room.exported() == marks
