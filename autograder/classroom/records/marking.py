"""The written answers that await marks, and their division among markers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nbgrader.api import Grade, Gradebook

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.standing import Standing
from autograder.classroom.records.store import Marking
from autograder.notebook_file import read_cells


@dataclass(frozen=True)
class Unmarked:
    marker: str  # empty if the assignment has none
    notebook: str
    question: str
    student: str
    points: float
    answer: str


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


def _unmarked(classroom: Classroom, marker: str, grade: Grade) -> Unmarked:
    notebook, student = grade.notebook.name, grade.student.id
    path = classroom.folder("autograded", student, grade.assignment.name) / f"{notebook}.ipynb"
    text = (
        next((cell.text for cell in read_cells(path) if grade.name in cell.names), "")
        if grade.cell_type != "code"
        else ""
    )
    return Unmarked(marker, notebook, grade.name, student, grade.max_score, text.replace("\u2060", ""))
