"""Stock nbgrader's commands in a course folder: changes to a graded week, the lock, dates and `validate`."""

import contextlib
import shutil
from datetime import datetime, timedelta, timezone

import nbformat
import pytest
from class_files import GRADE, NOTEBOOK, WRITTEN, graded_fixture, room_fixture  # noqa: F401
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from stock_nbgrader import nbgrader
from typer.testing import CliRunner

from autograder.authoring.build import build
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import Withdrawn
from autograder.classroom.records.times import read_nbgrader_time
from autograder.cli import app
from autograder.course import Course, CourseError

pytestmark = pytest.mark.slow

GENERATE = ("generate_assignment", "week1", "--force")


@contextlib.contextmanager
def editing(room):
    path = room.root / f"source/week1/{NOTEBOOK}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    yield notebook
    nbformat.write(notebook, path)


def graded_cell(new_cell, text, name, **role):
    fields = {"grade": True, "grade_id": name, "locked": False, "points": 2, "schema_version": 3, "solution": False}
    return new_cell(text, id=name, metadata={"nbgrader": fields | role})


def test_an_exercise_can_be_withdrawn_after_grading(graded):
    graded.mark("complete", WRITTEN, 4)
    graded.mark("wrong_roofline", "roofline-correct", 1)
    with editing(graded) as notebook:
        notebook.cells = [cell for cell in notebook.cells if not cell.id.startswith("roofline-")]
    build(Course(graded.root))
    nbgrader(graded.root, *GENERATE)
    assert graded.exported()["complete"] == ("", "regrade")
    graded.run(*GRADE)
    rows = graded.exported("score", "max_score")
    assert (rows["complete"], rows["wrong_roofline"]) == (("7", "7"), ("3", "7"))
    assert 1 in [record.get("manual_score") for record in Withdrawn.load(graded.root, "week1").records]


def test_a_cell_and_a_notebook_can_be_added_after_grading_and_the_notebook_withdrawn(graded):
    with editing(graded) as notebook:
        notebook.cells.append(graded_cell(new_markdown_cell, "Why?", "why", solution=True))
    extra = graded.root / "source/week1/extra.ipynb"
    cells = [graded_cell(new_markdown_cell, "How?", "how", solution=True)]
    nbformat.write(new_notebook(cells=cells, metadata=notebook.metadata), extra)
    nbgrader(graded.root, *GENERATE)
    graded.run(*GRADE)
    assert graded.exported("score", "max_score")["wrong_roofline"] == ("3", "14")
    extra.unlink()
    nbgrader(graded.root, *GENERATE)
    assert graded.exported("score", "max_score")["wrong_roofline"] == ("3", "12")


def test_a_mark_is_asked_for_again_when_its_cell_changes_in_worth(graded):
    graded.mark("complete", WRITTEN, 2)
    graded.run(*GRADE, "--student", "complete", "--force")
    with editing(graded) as notebook:
        next(cell for cell in notebook.cells if cell.id == WRITTEN).metadata.nbgrader.points = 2
    assert graded.exported()["complete"] == ("", "regrade")
    nbgrader(graded.root, *GENERATE)
    graded.run(*GRADE, "--student", "complete", "--force")
    assert graded.exported()["complete"] == ("", "unmarked")


def test_stock_autogrades_marks_are_held_when_a_test_changes(graded):
    shutil.rmtree(graded.root / "class/week1/gradings")
    nbgrader(graded.root, "autograde", "week1", "--student=wrong_roofline", "--force", "--ExecuteTests.device=sim")
    assert graded.exported()["wrong_roofline"] == ("3", "graded")
    with editing(graded) as notebook:
        next(cell for cell in notebook.cells if cell.id == "roofline-correct").metadata.nbgrader.points = 1
    nbgrader(graded.root, *GENERATE)
    assert graded.exported()["wrong_roofline"] == ("", "regrade")


def test_a_failed_generate_assignment_keeps_the_release(room):
    released = room.root / f"release/week1/{NOTEBOOK}.ipynb"
    before = released.read_bytes()
    with editing(room) as notebook:
        notebook.cells.append(new_code_cell("### BEGIN HIDDEN TESTS"))
    with pytest.raises(CourseError, match="error processing"):
        nbgrader(room.root, *GENERATE)
    assert released.read_bytes() == before


@pytest.mark.parametrize("command", ["autograde", "generate_assignment", "generate_feedback"])
def test_a_stock_command_changes_nothing_while_a_class_command_is_at_work(graded, command):
    with Classroom.open(Course(graded.root)).lock(), pytest.raises(CourseError, match="is at work"):
        nbgrader(graded.root, command, "week1", "--force")
    assert graded.exported()["wrong_roofline"] == ("3", "graded")


@pytest.mark.parametrize("penalty_first", [False, True])
@pytest.mark.parametrize("typed", ["23:59:00 -0500", "23:55:00 -0300"])  # the second is misread as a round time
def test_a_due_date_that_nbgrader_misread_costs_nobody_a_mark(graded, typed, penalty_first):
    (graded.root / "submitted/wrong_roofline/week1/timestamp.txt").write_text("2020-10-05 23:00:00 -0300")
    with graded.gradebook() as gradebook:
        gradebook.update_or_create_submission("week1", "wrong_roofline", timestamp=datetime(2020, 10, 6, 2))
    if penalty_first:
        graded.run("due", "week1", "2020-10-01 23:59 UTC", "--penalty", "50")
    nbgrader(graded.root, "db", "assignment", "add", "week1", f"--duedate=2020-10-05 {typed}")
    assert "misreads an offset" in graded.run("due", "week1", "--penalty", "50")
    assert graded.exported()["wrong_roofline"] == ("", "attention")
    with pytest.raises(CourseError, match="class due week1 DATE"):
        graded.run("extend", "week1", "wrong_roofline", "2 days")
    graded.run("due", "week1", f"2020-10-05 {typed}")
    assert graded.exported()["wrong_roofline"] == ("3", "graded")


def test_nobody_is_missing_while_the_true_due_date_may_be_still_to_come(graded):
    due = datetime.now(timezone(timedelta(hours=-5))) + timedelta(hours=2)
    nbgrader(graded.root, "db", "assignment", "add", "week1", f"--duedate={due:%F %H:%M}:00 -0500")
    assert graded.exported()["no_submission"] == ("", "attention")


def test_stock_autograde_reads_a_timestamps_offset_in_hours(room):
    room.submit("complete", room.work("gemv_python", "roofline"), "2026-10-05 23:59:00 -0500")
    nbgrader(room.root, "autograde", "week1", "--ExecuteTests.enabled=False")
    with room.gradebook() as gradebook:
        assert gradebook.find_submission("week1", "complete").timestamp == datetime(2026, 10, 6, 4, 59)


@pytest.mark.parametrize(
    "text",
    [
        "2026-10-06 04:59:00.000000 UTC",
        "2026-10-06 04:59",
        "2026-10-06 10:29:00 +0530",
        "2026-10-05T23:59 -05:00",
        "2026-10-05 23:59:00 America/Chicago",
        "2026-10-05 23:59:00 EST",
        "2026-10-06 06:59:00 UTC+2",
    ],
)
def test_every_spelling_that_nbgrader_is_given_is_the_same_instant(text):
    assert read_nbgrader_time(text) == datetime(2026, 10, 6, 4, 59)


def test_an_unknown_zone_is_not_taken_for_utc():
    with pytest.raises(ValueError, match="XYZ is not a known time zone"):
        read_nbgrader_time("2026-10-05 23:59:00 XYZ")


def with_test(room, text):
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        new_notebook(cells=[graded_cell(new_code_cell, text, "test")], metadata=metadata), room.root / "a.ipynb"
    )
    return "a.ipynb"


@pytest.mark.parametrize(("text", "exit_code"), [("assert True", 0), ("assert False", 1)])
def test_our_validate_needs_no_course_folder(room, text, exit_code):
    (room.root / "nbgrader_config.py").unlink()
    assert CliRunner().invoke(app, ["validate", with_test(room, text)], catch_exceptions=False).exit_code == exit_code
