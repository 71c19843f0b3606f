"""A course folder made by this release follows a later one, but for what its instructor changed or withdrew."""

import shutil
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from autograder.course import Course, CourseError
from autograder.lessons import catalog
from autograder.progress.corrections import corrections_for
from autograder.progress.course_folder import require_current
from autograder.progress.shipped import FIRST_RECORD, record_release

NOTEBOOK, LAUNCHER, KERNEL = "source/week1/a.ipynb", "kernels_solution/week1/x.py", "kernels_solution/week1/x.cu"
FIRST = {"intro": "1", "example": "2", "x-terms": "3", "x-correct": "4", "end": "5"}


def write(root, name, content):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        (root / name).write_bytes(content.encode())
        return
    roles = {"x-terms": {"nbgrader": {"locked": True}}, "x-correct": {"nbgrader": {"grade": True, "points": 2}}}
    cells = [new_code_cell(text, id=key, metadata=roles.get(key, {})) for key, text in content.items()]
    nbformat.write(new_notebook(cells=cells), root / name)


def cells(root):
    return [(cell.id, cell.source) for cell in nbformat.read(root / NOTEBOOK, as_version=4).cells]


def without(*ids):
    return {key: text for key, text in FIRST.items() if key not in ids}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    shipped, own, backups = tmp_path / "shipped", tmp_path / "own", tmp_path / "backups"
    for name, content in {NOTEBOOK: FIRST, LAUNCHER: "launch\n", KERNEL: "kernel\n"}.items():
        write(shipped, name, content)
    write(shipped, "course/moved.toml", (Course.shipped().lessons / "moved.toml").read_text())
    write(shipped, f"course/{FIRST_RECORD}", "{}")
    monkeypatch.setattr(Course, "shipped", lambda: Course(shipped))
    record_release(Course(shutil.copytree(shipped, own)))

    def update():
        found = corrections_for(Course(own))
        found.apply(Course(own), backups)
        record_release(Course(own))
        return found

    return SimpleNamespace(shipped=shipped, own=own, backups=backups, update=update)


MOVED = {"example": "2", **FIRST}
CASES = {  # the instructor's cells, the later release's, the result, and the cells that are named
    "corrected": (FIRST, FIRST | {"example": "new"}, FIRST | {"example": "new"}, []),
    "edited": (FIRST | {"end": "mine"}, FIRST | {"intro": "new"}, FIRST | {"intro": "new", "end": "mine"}, []),
    "both changed": (FIRST | {"end": "mine"}, FIRST | {"end": "new"}, FIRST | {"end": "mine"}, ["end"]),
    "generated": (FIRST | {"x-terms": "mine"}, FIRST | {"x-terms": "new"}, FIRST | {"x-terms": "mine"}, []),
    "added": (FIRST | {"my": ""}, {"intro": "1", "b": "", **FIRST}, {"intro": "1", "b": "", **FIRST, "my": ""}, []),
    "deleted": (without("end"), FIRST | {"end": "new"}, without("end"), []),
    "withdrawn": (without("x-terms", "x-correct"), FIRST | {"x-speed": ""}, without("x-terms", "x-correct"), []),
    "dropped": (FIRST, without("example", "x-correct"), without("example"), []),
    "dropped but edited": (FIRST | {"end": "mine"}, without("end"), FIRST | {"end": "mine"}, ["end"]),
    "moved by the release": (FIRST, MOVED, MOVED, []),
    "moved by the instructor": (MOVED, FIRST | {"intro": "new"}, MOVED | {"intro": "new"}, []),
}


@pytest.mark.parametrize(("own", "later", "expected", "named"), CASES.values(), ids=CASES)
def test_cells_are_merged(folders, own, later, expected, named):
    write(folders.own, NOTEBOOK, own)
    write(folders.shipped, NOTEBOOK, later)
    assert folders.update().kept == [f"{NOTEBOOK}, cell {name}" for name in named]
    assert cells(folders.own) == list(expected.items())


def test_a_cell_follows_one_release_after_another(folders):
    for text in ("second", "third"):
        write(folders.shipped, NOTEBOOK, FIRST | {"x-correct": text})
        assert folders.update().retested == {"week1"}
        assert ("x-correct", text) in cells(folders.own)


def test_a_solution_that_was_only_saved_on_windows_is_replaced_and_backed_up(folders):
    write(folders.own, KERNEL, "\ufeffkernel\r\n")
    write(folders.shipped, KERNEL, "new")
    folders.update()
    assert (folders.own / KERNEL).read_text() == "new"
    assert (folders.backups / KERNEL).read_bytes() == "\ufeffkernel\r\n".encode()


def test_the_launcher_of_an_edited_kernel_is_kept(folders):
    write(folders.own, KERNEL, "mine")
    write(folders.shipped, LAUNCHER, "new")
    assert folders.update().kept == [LAUNCHER]
    assert (folders.own / LAUNCHER).read_text() == "launch\n"


def test_new_files_are_added_but_not_to_a_withdrawn_week(folders):
    shutil.rmtree(folders.own / "source/week1")
    for name in ("source/week1/b.ipynb", "source/week2/c.ipynb"):
        write(folders.shipped, name, FIRST)
    write(folders.shipped, "kernels_solution/week2/y.py", "new")
    assert set(folders.update().contents) == {"source/week2/c.ipynb", "kernels_solution/week2/y.py"}


def test_the_instructors_own_files_are_kept_when_a_release_takes_their_names(folders):
    names = {"kernels_solution/week1/y.py": ("mine", "new"), "source/week1/c.ipynb": ({"mine": ""}, {"intro": ""})}
    for name, (own, shipped) in names.items():
        write(folders.own, name, own)
        write(folders.shipped, name, shipped)
    found = folders.update()
    assert (found.kept, found.contents) == (["kernels_solution/week1/y.py"], {})
    assert "week1/c, since you have a notebook of that name" in found.left_out[0]


NEW_WEEK = {"source/week2/c.ipynb": {"y-terms": ""}, "kernels_solution/week2/y.py": "new"}
CLASHES = {  # a file of the instructor's, and what `update` says that they have
    "a notebook in the week": ("source/week2/mine.ipynb", {"mine": ""}, "a week2 of your own"),
    "only work for the week": ("submitted/complete/week2/mine.ipynb", {"mine": ""}, "a week2 of your own"),
    "the exercise's id": ("kernels_solution/week1/y.py", "mine", "a solution y"),
    "the lesson's key": ("course/week1/short/lesson.toml", 'title = "Mine"', "a lesson short"),
}


@pytest.mark.parametrize(("name", "content", "reason"), CLASHES.values(), ids=CLASHES)
def test_a_new_lesson_is_left_out_for_as_long_as_it_would_clash(folders, name, content, reason):
    write(folders.own, name, content)
    for each in (NEW_WEEK | {"course/week2/c/lesson.toml": 'title = "C"\nkey = "short"'}).items():
        write(folders.shipped, *each)
    for _ in range(2):
        found = folders.update()
        assert (found.contents, found.retested) == ({}, set())
        assert f"since you have {reason}" in found.left_out[0]
        require_current(Course(folders.own))
    shutil.rmtree((folders.own / name).parent)
    assert set(folders.update().contents) == set(NEW_WEEK)


@pytest.mark.parametrize(
    ("assignments", "is_added"),
    [("[week2]", False), ('[hw]\nnotebooks = ["week2"]', False), ('[week2]\nnotebooks = ["mine"]', True)],
)
def test_a_new_week_joins_the_instructors_own_only_where_no_assignment_would_grow(folders, assignments, is_added):
    write(folders.own, "source/week2/mine.ipynb", {"mine": ""})
    write(folders.own, "assignments.toml", assignments)
    for each in NEW_WEEK.items():
        write(folders.shipped, *each)
    assert set(folders.update().contents) == (set(NEW_WEEK) if is_added else set())


def test_an_instructors_lesson_is_found_by_a_key_that_a_release_takes(folders, monkeypatch):
    write(folders.own, "course/week1/short/lesson.toml", 'title = "Mine"')
    write(folders.shipped, "course/week2/c/lesson.toml", 'title = "C"\nkey = "short"')
    monkeypatch.setattr(catalog, "_chosen", [Course(folders.own)])
    assert catalog.find_lesson("short").notebook == "week1/short"


def test_a_folder_that_is_behind_is_told_to_update(folders):
    write(folders.shipped, KERNEL, "new")
    with pytest.raises(CourseError, match="kernel-course update"):
        require_current(Course(folders.own))
    folders.update()
    require_current(Course(folders.own))
