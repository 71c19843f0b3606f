"""Whose marks a regrade changed. The old ones are kept from the first change until `class grade` has listed them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from nbgrader.api import Assignment, SubmittedAssignment

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import Grading


@dataclass(frozen=True)
class Regraded:
    student: str
    before: dict[str, float]  # by NOTEBOOK/CELL
    after: dict[str, float]

    def __str__(self) -> str:
        def shown(marks: float | None) -> str:
            return "none" if marks is None else f"{round(marks, 2):g}"

        changes = ((cell, self.before.get(cell), self.after.get(cell)) for cell in sorted(self.before | self.after))
        cells = [f"{cell.partition('/')[2]} {shown(old)} to {shown(new)}" for cell, old, new in changes if old != new]
        totals = " to ".join(shown(sum(marks.values())) for marks in (self.before, self.after))
        return f"{self.student}: {totals} ({', '.join(cells)})"


def remember_marks(classroom: Classroom, assignment: Assignment, students: Collection[str] | None = None) -> None:
    """Keep the present marks of these students, or of everyone, unless earlier ones are still waiting to be listed."""
    for submission in (each for each in assignment.submissions if students is None or each.student_id in students):
        grading = Grading.load(classroom.root, assignment.name, submission.student_id)
        if not grading.marks_before and (marks := _marks(submission)):
            grading.changed(marks_before=marks).save(classroom.root, assignment.name, submission.student_id)


def changed_marks(classroom: Classroom, assignment: Assignment, students: Collection[str]) -> Iterator[Regraded]:
    """Yield each of these students whose marks differ from those that were kept, and forget the old ones."""
    for submission in sorted(assignment.submissions, key=lambda each: each.student_id):
        student = submission.student_id
        if student in students and (grading := Grading.load(classroom.root, assignment.name, student)).marks_before:
            regraded = Regraded(student, grading.marks_before, _marks(submission))
            if any(
                regraded.before.get(cell, 0) != regraded.after.get(cell, 0) for cell in regraded.before | regraded.after
            ):
                yield regraded
            grading.changed(marks_before={}).save(classroom.root, assignment.name, student)


def _marks(submission: SubmittedAssignment) -> dict[str, float]:
    grades = ((notebook.name, grade) for notebook in submission.notebooks for grade in notebook.grades)
    return {
        f"{notebook}/{grade.name}": round(grade.score, 6)
        for notebook, grade in grades
        if grade.auto_score is not None or grade.manual_score is not None
    }
