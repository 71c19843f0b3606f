"""Each folder in stored/ holds what one release wrote for a small class and a learner. It must open whole, for good."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from class_files import Class
from typer.testing import CliRunner

from autograder import results
from autograder.classroom.cells import answers_in
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import Grading, Receipt
from autograder.classroom.recovery import recover
from autograder.cli import app
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise
from autograder.progress import log
from autograder.submission.reading import read_answer

NOTEBOOK = "week1/day01_setup.ipynb"


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name)
def root(request, course, tmp_path, monkeypatch):
    """The stored files, beside today's release of their notebook."""
    root = shutil.copytree(request.param, tmp_path / "course")
    with closing(sqlite3.connect(root / "gradebook.db")) as database:
        database.executescript((root / "gradebook.sql").read_text())
    (root / "release/week1").mkdir(parents=True)
    shutil.copy(course.root / "release" / NOTEBOOK, root / "release/week1")
    monkeypatch.chdir(root)
    return root


def test_a_class_keeps_its_marks_dates_statuses_and_findings(root):
    room = Class(root)
    assert room.exported("raw_score", "score", "days_late", "status") == {
        "broken_upload": ("", "", "0", "attention"),
        "complete": ("11.5", "11.5", "0", "graded"),
        "wrong_roofline": ("", "", "1", "unmarked"),
    }
    assert "4.5/12" in room.run("status", "week1")
    assert "The answers come from mine.ipynb" in room.run("status", "week1")
    assert "complete has until Wed 2026-10-07 23:59 EDT" in room.run("due", "week1")
    assert Receipt.load(root, "week1", "wrong_roofline").uploads == {"mine.ipynb": "rooflinewrong_LATE_102_902_"}
    room.run("page", "week1")
    assert "wrong shape" in (root / "week1-class.html").read_text()


def test_a_class_has_totals_for_its_term(root):
    room = Class(root)
    room.run("export", exit_code=1)
    totals = {row["student_id"]: (row["total"], row["status"]) for row in room.table("term-grades.csv")}
    assert totals == {
        "broken_upload": ("", "pending"),
        "complete": ("95.83", "final"),
        "wrong_roofline": ("", "pending"),
    }


def test_graded_work_is_still_the_same_work_after_it_was_opened(root):
    folder = root / "submitted/complete/week1"
    shutil.copytree(folder, folder / ".ipynb_checkpoints")
    assert Classroom.open(Course(root)).work_digest("complete", "week1") == Grading.load(root, "week1", "complete").work


def test_a_submission_is_recovered_on_todays_notebook_and_is_still_right(root, judge):
    [found] = recover(
        root / "submitted/complete/week1", {"day01_setup": nbformat.read(f"release/{NOTEBOOK}", 4)}
    ).values()
    assert found.status.state in ("graded", "recovered")
    assert next(c.source for c in found.notebook.cells if c.id == "gemv-summary").startswith("Each weight is used once")
    assert judge.correctness(find_exercise("roofline"), answers_in(found.notebook)["roofline"]).passed


def test_a_learners_answers_and_progress_survive_an_update(root):
    assert "Updated" in CliRunner().invoke(app, ["update"], catch_exceptions=False).stdout
    entries, damaged = log.read(root / "work")
    assert [(entry.exercise, entry.passed) for entry in entries[:2]] == [("gemv_python", True), ("roofline", False)]
    for entry in entries[:2]:
        assert read_answer(find_exercise(entry.exercise), root / "work" / NOTEBOOK).digest() == entry.answer
    assert damaged == [] and "Each weight is used once." in (root / "work" / NOTEBOOK).read_text()


def test_an_instructors_exercise_is_checked_from_its_recording(root, judge):
    halve = find_exercise("halve")
    right, stub = (answers_in(nbformat.read(f"{each}/{NOTEBOOK}", 4))["halve"] for each in ("work", "work/.originals"))
    assert judge.correctness(halve, right).cases_passed == 2
    assert judge.correctness(halve, stub).failure.finding.kind == "not_attempted"


def test_recorded_timings_are_read(root, monkeypatch):
    monkeypatch.setenv(results.FOLDER_VARIABLE, str(root / "results"))
    assert results.recorded_bench().exercises["vector_add"].nbytes == 805_306_368
    assert results.recorded_experiment("day01_gemv").measured_on.card == "NVIDIA H100 80GB HBM3"


@pytest.mark.parametrize(
    ("path", "data", "words"),
    [
        ("status/complete/week1/day01_setup.json", b'{"state": "gra', "day01_setup.json is damaged"),
        ("status/complete/week1/day01_setup.json", b'{"version": 99}', "later release"),
        ("class/week1/terms.json", b'{"extensions": {"complete": "2026-10-08 12:00"}}', "should have timezone"),
        ("class/week1/terms.json", "{}".encode("utf-16"), "not UTF-8"),
        ("submitted/complete/week1/timestamp.txt", "2026".encode("utf-16"), "does not hold a time"),
        ("autograded/complete/" + NOTEBOOK, b'{"cells": [', "day01_setup.ipynb is not a whole notebook"),
        ("gradebook.db", b"not a database" * 100, "gradebook.db cannot be opened"),
        ("nbgrader_config.py", b"c = get_config(\n", "nbgrader_config.py.*line 1"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(root, path, data, words):
    (root / path).write_bytes(data)
    with pytest.raises(CourseError, match=words):
        Class(root).run("page", "week1")
    assert (root / path).read_bytes() == data
