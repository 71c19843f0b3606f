"""A course of three notebooks, divided into two assignments, and students' work for it."""

import contextlib
import functools
import shutil
from dataclasses import dataclass

import nbformat
import pytest
from class_files import Class

from autograder.answer import Answer
from autograder.classroom.cells import grade_id
from autograder.classroom.commands import create_course
from autograder.classroom.demo import fill_in
from autograder.classroom.regions import without_markers
from autograder.course import Course

NOTEBOOKS = ("day01_setup", "day02_gpu_model", "day06_shared_memory")
WRITTEN = "gemv-summary"
ASSIGNMENTS = """
[hw1]
notebooks = ["day01"]
marks = { roofline = 5, gemv-summary = 2 }   # and gemv_python's 3
weight = 25

[hw2]
notebooks = ["day02_gpu_model"]
exercises = ["occupancy", "e2m1_table"]
marks = { occupancy = 6, e2m1_table = 4 }
weight = 75
"""
ROSTER = """id,name,email,section
complete,Complete Answers,complete@example.org,Morning
always_late,Always Late,late@example.org,Morning
wrong_roofline,Wrong Roofline,wrong@example.org,Evening
no_submission,No Submission,none@example.org,Evening
"""
DUE = {"hw1": "2026-01-10 12:00 UTC", "hw2": "2026-02-10 12:00 UTC"}
ESSAY = (
    "Every weight is fetched from memory once and takes part in only two operations, so the multipliers sit idle "
    "while the bytes arrive. A faster chip would therefore change nothing, but narrower weights would: with half as "
    "many bytes to move, the same product should finish in about half of the time that it takes today."
)
ON_TIME = "2026-01-09 12:00:00 UTC"


@dataclass
class Term(Class):
    def assign(self, text):
        self.file("assignments.toml", text)
        return self.run("assign")

    def released(self, assignment):
        [path] = (self.root / "release" / assignment).glob("*.ipynb")
        return nbformat.read(path, as_version=4)

    def answered(self, assignment, written="", **answers):
        """The assignment's one notebook, by name, with these answers and the reference solutions for the rest."""
        [released] = (self.root / "release" / assignment).glob("*.ipynb")
        path = shutil.copyfile(released, self.root / "work.ipynb")
        fill_in(path, lambda name: answers.get(name) or reference(name))
        notebook = nbformat.read(path, as_version=4)
        for cell in notebook.cells:
            cell.source = written if written and grade_id(cell) == WRITTEN else cell.source
        return {released.name: nbformat.writes(notebook)}

    def hand_in(self, student, assignment, files, timestamp=ON_TIME):
        folder = self.root / "submitted" / student / assignment
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in (files | {"timestamp.txt": timestamp}).items():
            (folder / name).write_text(text)

    def grade(self, assignment, *options):
        return self.run("grade", assignment, "--serial", "--device", "sim", *options)

    def grades(self, *arguments, columns=("score", "status"), exit_code=0):
        self.run("export", *arguments, "--to", "grades.csv", exit_code=exit_code)
        return {row["student_id"]: tuple(map(row.get, columns)) for row in self.table("grades.csv")}

    def totals(self, exit_code=0):
        return {student: total for student, (total,) in self.grades(columns=["total"], exit_code=exit_code).items()}


def reference(name):
    answer = Course.shipped().solution(name)
    return Answer(cuda=without_markers(answer.cuda), python=without_markers(answer.python))


def wrong(name):
    return Answer(python=f"def {name}(*_): return 0")


def copied(term, folder):
    return Term(shutil.copytree(term.root, folder, symlinks=True))


@functools.cache
def assigned_template(base):
    shipped, original = Course.shipped(), base / "term_original"
    shutil.copytree(shipped.solutions / "week1", original / "kernels_solution/week1")
    shutil.copy(shipped.root / "nbgrader_config.py", original)
    for stage in ("source", "release"):
        (original / stage / "week1").mkdir(parents=True)
        for name in NOTEBOOKS:
            shutil.copy(shipped.root / stage / f"week1/{name}.ipynb", original / stage / "week1")
    term = Term(create_course(Course(original), base / "term_template").root)
    with contextlib.chdir(term.root):
        term.assign(ASSIGNMENTS)
    return term


@functools.cache
def _graded_template(base):
    term = copied(assigned_template(base), base / "graded_term_template")
    with contextlib.chdir(term.root):
        term.run("roster", term.file("roster.csv", ROSTER))
        term.hand_in("complete", "hw1", term.answered("hw1", "Half a FLOP a byte, and a < b."))
        term.hand_in("wrong_roofline", "hw1", term.answered("hw1", "Memory.", roofline=wrong("roofline")))
        term.hand_in("always_late", "hw1", term.answered("hw1"), "2026-01-12 11:00:00 UTC")
        term.hand_in("complete", "hw2", term.answered("hw2"))
        term.hand_in("always_late", "hw2", term.answered("hw2"), "2026-02-12 11:00:00 UTC")
        for name, due in DUE.items():
            term.run("due", name, due, "--penalty", 10)
            term.grade(name)
    return term


@pytest.fixture(name="assigned")
def assigned_fixture(tmp_path, tmp_path_factory, monkeypatch):
    term = copied(assigned_template(tmp_path_factory.getbasetemp()), tmp_path / "course")
    monkeypatch.chdir(term.root)
    return term


@pytest.fixture(name="term")
def term_fixture(tmp_path, tmp_path_factory, monkeypatch):
    """Both assignments are graded, and two written answers await marks. always_late is two days late with each."""
    term = copied(_graded_template(tmp_path_factory.getbasetemp()), tmp_path / "course")
    monkeypatch.chdir(term.root)
    return term


@pytest.fixture(name="marked")
def marked_fixture(term):
    term.run("marks", "hw1", term.file("marks.csv", "student,mark\ncomplete,2\nwrong_roofline,1\n"))
    return term
