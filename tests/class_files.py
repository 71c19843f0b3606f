"""A one-notebook course, and the files that an instructor brings to it."""

import contextlib
import csv
import functools
import os
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from nbgrader.api import Gradebook
from typer.testing import CliRunner

from autograder.answer import Answer
from autograder.classroom.cells import grade_id
from autograder.classroom.commands import create_course
from autograder.classroom.demo import fill_in
from autograder.cli import app
from autograder.course import PACKAGE, Course

NOTEBOOK = "day01_setup"  # two Python exercises of 3 marks, and a written answer of 4
WRITTEN = "gemv-summary"
GRADE = ("grade", "week1", "--serial", "--device", "sim")
CANVAS_ROSTER = """Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (501),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,10.00,(read only)
"Answers, Complete",101,S1,Complete,Kernels,,
"Roofline, Wrong",102,S2,wrong_roofline,Kernels,,
"Submission, No",103,S3,no_submission,Kernels,,
"Student, Test",199,,0f1e2d3c,Kernels,,
"""


def small_course(folder, notebook=NOTEBOOK):
    shipped, original = Course.shipped(), folder / "original"
    shutil.copytree(shipped.solutions / "week1", original / "kernels_solution/week1")
    shutil.copy(shipped.root / "nbgrader_config.py", original)
    for stage in ("source", "release"):
        (original / stage / "week1").mkdir(parents=True)
        shutil.copy(shipped.root / stage / f"week1/{notebook}.ipynb", original / stage / "week1")
    return create_course(Course(original), folder / "course")


@functools.cache
def _template(base):
    return small_course(base / "class_template")


@dataclass
class Class:
    root: Path

    def run(self, *arguments, exit_code=0):
        """What `kernel-course class` prints. A refusal is raised."""
        result = CliRunner().invoke(app, ["class", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    def file(self, name, text):
        (self.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.root / name

    def zip(self, files, name="download.zip"):
        with zipfile.ZipFile(self.root / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, data in files.items():
                archive.writestr(member, data)
        return self.root / name

    def work(self, *wrong, written=""):
        """A notebook with the reference solutions, but for the `wrong` exercises."""
        path = Path(shutil.copyfile(self.root / f"release/week1/{NOTEBOOK}.ipynb", self.root / "work.ipynb"))
        solution = Course(self.root).solution
        fill_in(path, lambda name: Answer(python=f"def {name}(*_): return 0") if name in wrong else solution(name))
        notebook = nbformat.read(path, as_version=4)
        for cell in notebook.cells:
            cell.source = written if written and grade_id(cell) == WRITTEN else cell.source
        return nbformat.writes(notebook).encode()

    def submit(self, student, work, timestamp=""):
        folder = self.root / "submitted" / student / "week1"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{NOTEBOOK}.ipynb").write_bytes(work)
        if timestamp:
            (folder / "timestamp.txt").write_text(timestamp)

    def gradebook(self):
        return Gradebook(f"sqlite:///{self.root / 'gradebook.db'}", "kernel-course")

    def mark(self, student, cell, score):
        """As Formgrader does."""
        with self.gradebook() as gradebook:
            grade = gradebook.find_grade(cell, NOTEBOOK, "week1", student)
            grade.manual_score, grade.needs_manual_grade = score, False
            gradebook.db.commit()

    def table(self, name):
        with (self.root / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def exported(self, *columns):
        """The plain export, which must exit with 1 just when it holds a score back."""
        result = CliRunner().invoke(app, ["class", "export", "week1"], catch_exceptions=False)
        rows = self.table("week1-grades.csv")
        assert result.exit_code == any(row["score"] == "" and row["status"] != "excused" for row in rows)
        columns = columns or ("score", "status")
        return {row["student_id"]: tuple(map(row.get, columns)) for row in rows}


def new_class(folder, tmp_path_factory):
    return Class(shutil.copytree(_template(tmp_path_factory.getbasetemp()).root, folder))


@pytest.fixture(name="room")
def room_fixture(tmp_path, tmp_path_factory, monkeypatch):
    room = new_class(tmp_path / "course", tmp_path_factory)
    monkeypatch.chdir(room.root)
    return room


@functools.cache
def _graded_template(base):
    room = Class(shutil.copytree(_template(base).root, base / "graded_template"))
    with contextlib.chdir(room.root):
        room.run("roster", room.file("roster.csv", CANVAS_ROSTER))
        download = {
            "answerscomplete_101_9001_day01_setup-1.ipynb": room.work(written="Half a FLOP a byte."),
            "rooflinewrong_LATE_102_9002_day01_setup.ipynb": room.work("roofline"),
        }
        room.run("import", "week1", room.zip(download))
        assert "2/2 wrong_roofline" in room.run(*GRADE)
    return room


@pytest.fixture(name="graded")
def graded_fixture(room, tmp_path_factory):
    """A class from Canvas: one student with a written answer to mark, one late and partly wrong, one with no work."""
    shutil.copytree(_graded_template(tmp_path_factory.getbasetemp()).root, room.root, dirs_exist_ok=True)
    return room


# Every Python process that a test starts loads this. It stops any use of an address other than 127.0.0.1.
_LOOPBACK_ONLY = """
import sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        # When it is imported, urllib3 would bind ::1 and close it, to learn whether there is IPv6. It is stopped too.
        if sys._getframe(1).f_code.co_name != "_has_ipv6":
            with open({log!r}, "a") as log:
                print(arguments[1][0], file=log)
        if arguments[1][0] != "127.0.0.1":
            raise PermissionError(f"{{event}} {{arguments[1]}}")

sys.addaudithook(watch)
"""


def importing_from(*folders):
    """An environment whose Python looks in these folders first."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [*map(str, folders), os.getenv("PYTHONPATH")]))}


def loopback_only(folder):
    """An environment for child processes, and a function that gives the addresses which they have tried."""
    folder.mkdir()
    (folder / "addresses").touch()
    (folder / "sitecustomize.py").write_text(_LOOPBACK_ONLY.format(log=str(folder / "addresses")))
    return importing_from(folder, PACKAGE.parent), lambda: set((folder / "addresses").read_text().split())
