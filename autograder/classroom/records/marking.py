"""The written answers that await marks, and their division among markers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nbgrader.api import Grade, Gradebook

from autograder.answer import Answer
from autograder.classroom.records.folder import Classroom, digest
from autograder.classroom.records.standing import Standing
from autograder.classroom.records.store import Marking
from autograder.notebook_file import Cell, read_cells


@dataclass(frozen=True)
class Unmarked:
    marker: str  # empty if the assignment has none
    notebook: str
    question: str
    student: str
    points: float
    answer: str
    version: str


def unmarked_answers(classroom: Classroom, gradebook: Gradebook, rows: Sequence[Standing]) -> list[Unmarked]:
    """Return the answers of these students that await marks, by marker. An answer stays with the marker who got it."""
    waiting: dict[str, Grade] = {}
    for row in (row for row in rows if row.state == "unmarked"):
        for notebook in gradebook.find_submission(row.assignment, row.student).notebooks:
            grades = (g for g in notebook.grades if g.needs_manual_grade or (g.manual_score or 0) > g.max_score)
            waiting |= {f"{notebook.name}/{grade.name}/{row.student}": grade for grade in grades}
    if not waiting:
        return []
    marking = Marking.load(classroom.root, rows[0].assignment)
    given = divide(sorted(waiting), marking.markers, marking.given)
    if given != marking.given:
        marking.changed(given=given).save(classroom.root, rows[0].assignment)
    answers = [_unmarked(classroom, given.get(key, ""), grade) for key, grade in sorted(waiting.items())]
    return sorted(answers, key=lambda answer: answer.marker)


def divide(waiting: Sequence[str], markers: Sequence[str], given: dict[str, str]) -> dict[str, str]:
    """Give each answer that has no marker to one, so that the totals are as even as they can be.

    A marker gets a run of `waiting`, and so as few different questions as may be.
    """
    given = {key: marker for key, marker in given.items() if marker in markers}
    fresh, loads, shares = [key for key in waiting if key not in given], Counter(given.values()), Counter[str]()
    for _ in fresh if markers else ():
        shares[min(markers, key=lambda marker: loads[marker] + shares[marker])] += 1
    return given | dict(zip(fresh, (marker for marker in markers for _ in range(shares[marker])), strict=False))


def answer_version(classroom: Classroom, grade: Grade) -> str:
    """Return a digest of the graded answer to a question. Its first letter makes a spreadsheet keep it as text."""
    return _version(_answer_cells(classroom, grade))


def _version(cells: Sequence[Cell]) -> str:
    return "v" + digest((cell.text, cell.attachments) for cell in cells)[:12]


def _answer_cells(classroom: Classroom, grade: Grade) -> list[Cell]:
    """Return a written answer's cell, or the cells that a test judges."""
    path = classroom.folder("autograded", grade.student.id, grade.assignment.name) / f"{grade.notebook.name}.ipynb"
    exercise = grade.name.rpartition("-")[0]
    names = {f"{exercise}-{part}" for part in Answer.model_fields} if grade.cell_type == "code" else {grade.name}
    return [cell for cell in read_cells(path) if names.intersection(cell.names)]


def _unmarked(classroom: Classroom, marker: str, grade: Grade) -> Unmarked:
    cells = _answer_cells(classroom, grade)
    text = cells[0].text.replace("\u2060", "") if cells and grade.cell_type != "code" else ""
    return Unmarked(marker, grade.notebook.name, grade.name, grade.student.id, grade.max_score, text, _version(cells))
