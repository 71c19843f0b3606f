"""A course of one short notebook, cut from Week 1, so that a batch of many submissions is cheap to grade."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_notebook
from nbgrader.api import Gradebook
from stock_nbgrader import nbgrader

from autograder.classroom.commands import create_course
from autograder.classroom.demo import fill_in
from autograder.classroom.status import load_status
from autograder.course import Course

LAB, WRITTEN, TEST = "lab", "gemv-summary", "roofline-correct"
CUDA, LAUNCHER, PYTHON = "vector_add-cuda", "vector_add-python", "roofline-python"
SUMMARY = "It is memory-bound.\nEach weight is used once."
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


class SmallCourse:
    """One graded Python exercise, a written answer, and the two cells of a CUDA answer that no test runs."""

    def __init__(self, folder: Path, further_cells=()):
        shipped, original = Course.shipped(), folder / "original"
        day1, day3 = (nbformat.read(next(shipped.root.glob(f"source/week1/day0{day}*")), 4) for day in (1, 3))
        cells = {cell.id: cell for cell in day1.cells + day3.cells}
        question = day1.cells[day1.cells.index(cells[WRITTEN]) - 1].id
        kept = ("setup", "double-cuda", CUDA, LAUNCHER, "vector_add-try-it", PYTHON, TEST, question, WRITTEN, "next")
        for stage in ("source", "release"):
            (original / stage / "week1").mkdir(parents=True)
        lab = new_notebook(cells=[*(cells[name] for name in kept), *further_cells], metadata=day1.metadata)
        nbformat.write(lab, original / f"source/week1/{LAB}.ipynb")
        shutil.copytree(shipped.solutions / "week1", original / "kernels_solution/week1")
        shutil.copy(shipped.root / "nbgrader_config.py", original)
        self.course = create_course(Course(original), folder / "course")
        self.root = self.course.root
        self._blank = (self.root / f"release/week1/{LAB}.ipynb").read_text()
        (folder / "solved.ipynb").write_text(self._blank)
        fill_in(folder / "solved.ipynb", self.course.solution)
        self._solved = (folder / "solved.ipynb").read_text()

    def blank(self):
        return nbformat.reads(self._blank, 4)

    def solved(self):
        notebook = nbformat.reads(self._solved, 4)
        cell_of(notebook, WRITTEN).source = SUMMARY
        return notebook

    def submit(self, student, files):
        """`files` maps names to notebooks or bytes."""
        folder = self.root / "submitted" / student / "week1"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else as_bytes(content))
        return folder

    def run(self, command, *options):
        nbgrader(self.root, command, "week1", *options)

    def status(self, student):
        return load_status(self.root, student, "week1", LAB)

    def autograded(self, student):
        return nbformat.read(self.root / f"autograded/{student}/week1/{LAB}.ipynb", 4)

    def feedback(self, student):
        return (self.root / f"feedback/{student}/week1/{LAB}.html").read_text()

    def grades(self, name=TEST):
        """By student: the score, if there is one, and whether a person must look at it."""
        with Gradebook(f"sqlite:///{self.root / 'gradebook.db'}") as gradebook:
            return {
                submitted.student.id: (
                    grade.auto_score if grade.manual_score is None else grade.manual_score,
                    grade.needs_manual_grade,
                )
                for submitted in gradebook.notebook_submissions(LAB, "week1")
                for grade in submitted.grades
                if grade.name == name
            }


def cell_of(notebook, name):
    return next(cell for cell in notebook.cells if cell.id == name)


def as_bytes(notebook):
    return json.dumps(notebook).encode()
