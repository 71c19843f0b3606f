"""Decide whose grades are exported, and say who was held back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autograder.classroom.lms import sheets
from autograder.classroom.records.canvas_grades import CanvasGrades
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.standing import FINAL, Standing
from autograder.classroom.records.store import Imports, LatePolicy, Receipt
from autograder.classroom.records.totals import Total
from autograder.course import Course, CourseError
from autograder.lessons.assignments import read_assignments

NAMED = 20  # students in one message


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
    return [f"Held back from {week}: {some_of(names)}: {reason}" for (week, reason), names in students.items()]


def some_of(names: Sequence[str]) -> str:
    """Return the first names as a list in prose, with the number of the rest."""
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" if len(names) > NAMED else "")


def plain_export(rows: Sequence[Standing]) -> Export:
    return Export(sheets.plain_sheet(rows), held_back(rows))


def term_export(totals: Sequence[Total]) -> Export:
    entered = (row for total in totals for row in total.standings if _is_graded_elsewhere(row))
    notices = [
        f"{row.student} has 0 for {row.assignment}, with no work here, but {row.lms_grade} in the LMS."
        for row in entered
    ]
    return Export(sheets.term_sheet(totals), held_back(row for total in totals for row in total.waiting), notices)


def canvas_export(classroom: Classroom, rows: Sequence[Standing], column: str | None) -> Export:
    exportable, problems, notices = _for_canvas(classroom, rows)
    sheet = sheets.canvas_sheet([[row] for row in exportable], [(column or rows[0].assignment, rows[0].max_score)])
    return Export(sheet, problems, notices)


def canvas_term_export(classroom: Classroom, totals: Sequence[Total]) -> Export:
    """Export each assignment that anyone has a final score in. A student has a row only if it would have no blank."""
    columns = zip(*(total.standings for total in totals), strict=True)
    begun = [rows for rows in columns if any(row.score is not None for row in rows)]
    if not begun:
        raise CourseError("Nobody has a final score yet.")
    parts = [_for_canvas(classroom, rows) for rows in begun]
    whole = set.intersection(*({row.student for row in rows} for rows, _, _ in parts))
    names = [LatePolicy.load(classroom.root, rows[0].assignment).canvas_column or rows[0].assignment for rows in begun]
    students = [rows for rows in zip(*begun, strict=True) if rows[0].student in whole]
    sheet = sheets.canvas_sheet(students, [(name, rows[0].max_score) for name, rows in zip(names, begun, strict=True)])
    notices = [f"{line} Export each assignment to send their others." for _, _, lines in parts for line in lines]
    return Export(sheet, [line for _, lines, _ in parts for line in lines], notices)


def _for_canvas(classroom: Classroom, rows: Sequence[Standing]) -> tuple[list[Standing], list[str], list[str]]:
    """Return the rows that may go to Canvas, the problems with the others, and notices.

    If the week's column is not known, a student with any excusal is held back, since it may be for this week.
    """
    week, problems = rows[0].assignment, held_back(rows)
    canvas, is_named = CanvasGrades.load(classroom.root), bool(LatePolicy.load(classroom.root, week).canvas_column)
    exportable, notices = _exportable(rows)
    others = read_assignments(Course(classroom.root)).keys() - {week}
    for row in exportable[:]:
        excusals = canvas.possible_excusals(row.student, week, others)
        if excusals and not is_named and canvas.grade(row.student, week) is None:
            exportable.remove(row)
            advice = f"Name the column of {week} with --column."
            problems.append(f"Held back from {week}: {row.student} is excused from {excusals[0]!r}. {advice}")
    return exportable, problems, notices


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


def _is_graded_elsewhere(row: Standing) -> bool:
    return row.state == "missing" and bool(row.lms_grade.strip("0.,"))


def _exportable(rows: Sequence[Standing]) -> tuple[list[Standing], list[str]]:
    """Return the final rows, but for missing work whose grade was entered in the LMS, and a line on each of those."""
    entered = [*filter(_is_graded_elsewhere, rows)]
    notices = [f"Left out: {row.student} has no work here, and keeps {row.lms_grade} in the LMS." for row in entered]
    return [row for row in rows if row.state in FINAL and row.state != "dropped" and row not in entered], notices
