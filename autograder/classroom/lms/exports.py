"""Decide whose grades are exported, and say who was held back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autograder.classroom.lms import sheets
from autograder.classroom.records.canvas_grades import CanvasGrades
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.standing import FINAL, Standing
from autograder.classroom.records.store import Imports, LatePolicy, Receipt
from autograder.course import CourseError


@dataclass
class Export:
    sheet: sheets.Sheet
    problems: list[str]
    notices: list[str] = field(default_factory=list)


def held_back(rows: Iterable[Standing]) -> list[str]:
    """Return a line for each reason why a score is not final, with the students to whom it applies."""
    students = defaultdict(list)
    for row in rows:
        if row.state not in FINAL:
            students[row.assignment, " ".join([f"{row.state}.", *row.notes[:1]])].append(row.student)
    return [f"Held back from {week}: {', '.join(names)}: {reason}" for (week, reason), names in students.items()]


def plain_export(rows: Sequence[Standing]) -> Export:
    return Export(sheets.plain_sheet(rows), held_back(rows))


def canvas_export(classroom: Classroom, rows: Sequence[Standing], column: str | None) -> Export:
    """Export the final grades for Canvas.

    If the week's column is not known, a student with any excusal is held back, since it may be for this week.
    """
    week, problems = rows[0].assignment, held_back(rows)
    canvas, is_named = CanvasGrades.load(classroom.root), bool(LatePolicy.load(classroom.root, week).canvas_column)
    exportable, notices = _exportable(rows)
    for row in exportable[:]:
        excusals = canvas.possible_excusals(row.student, week)
        if excusals and not is_named and canvas.grade(row.student, week) is None:
            exportable.remove(row)
            advice = f"Name the column of {week} with --column."
            problems.append(f"Held back from {week}: {row.student} is excused from {excusals[0]!r}. {advice}")
    return Export(sheets.canvas_sheet(exportable, column or week, rows[0].max_score), problems, notices)


def moodle_export(classroom: Classroom, rows: Sequence[Standing]) -> Export:
    """Export the final grades for Moodle, which needs the participant numbers from its own files."""
    week, points, problems = rows[0].assignment, rows[0].max_score, held_back(rows)
    receipts = {row.student: Receipt.load(classroom.root, week, row.student) for row in rows}
    numbers = {student: receipt.lms_id for student, receipt in receipts.items() if receipt.lms == "moodle"}
    if not numbers:
        raise CourseError("Moodle needs its participant numbers. Import its download, with its worksheet as --times.")
    imports = Imports.load(classroom.root, week)
    exportable, notices = _exportable([row for row in rows if row.state != "excused"])
    if unknown := [row.student for row in exportable if row.student not in numbers]:
        problems.append(f"Held back from {week}: {', '.join(unknown)}: no Moodle participant number.")
    if imports.moodle_maximum not in (None, points):
        advice = f"Set it to {points:g} before you upload this file, and import the new worksheet."
        problems.append(f"Moodle's maximum grade is {imports.moodle_maximum:g}. {advice}")
    numbered = [row for row in exportable if row.student in numbers]
    return Export(sheets.moodle_sheet(numbered, numbers, imports.last), problems, notices)


def _exportable(rows: Sequence[Standing]) -> tuple[list[Standing], list[str]]:
    """Return the final rows, but for missing work whose grade was entered in the LMS, and a line on each of those."""
    entered = [row for row in rows if row.state == "missing" and row.lms_grade.strip("0.,")]
    notices = [f"Left out: {row.student} has no work here, and keeps {row.lms_grade} in the LMS." for row in entered]
    return [row for row in rows if row.state in FINAL and row not in entered], notices
