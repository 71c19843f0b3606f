"""Grades as CSV: for a spreadsheet, for Canvas's gradebook, and for Moodle's grading worksheet."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from autograder.classroom.records.canvas_grades import EXCUSED
from autograder.classroom.records.standing import Standing

MOODLE_MARGIN = timedelta(days=30)
Sheet = Iterator[Sequence[object]]
_STOCK = "assignment duedate timestamp student_id last_name first_name email raw_score late_submission_penalty score"


def plain_sheet(rows: Sequence[Standing]) -> Sheet:
    """Yield a table with nbgrader's own columns, in its order, and then three more."""
    yield [*_STOCK.split(), "max_score", "days_late", "status", "notes"]
    for row in rows:
        who = [row.student, row.last_name, row.first_name, row.email]
        scores = [None] * 3 if row.score is None else [row.raw_score, row.penalty, row.score]
        ending = [row.max_score, row.days_late, row.state, " ".join(row.notes)]
        yield [row.assignment, _utc(row.due), _utc(row.submitted), *who, *scores, *ending]


def canvas_sheet(rows: Sequence[Standing], column: str, points: float) -> Sheet:
    """Yield a table for Canvas's gradebook.

    Canvas matches a student by ID, or else by login, and posts whatever a row holds, even a blank.
    """
    yield ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", column]
    yield ["Points Possible", "", "", "", "", points]
    for row in rows:
        name = ", ".join(filter(None, (row.last_name, row.first_name))) or row.student
        yield [name, row.lms_user_id, "", row.student, "", EXCUSED if row.state == "excused" else row.score]


def moodle_sheet(rows: Sequence[Standing], numbers: Mapping[str, str], imported: datetime | None) -> Sheet:
    """Yield a Moodle grading worksheet.

    Moodle skips a row that is older than its own grade, and makes a grade when feedback is uploaded, so a score is
    dated in the future. The 0 of missing work is dated at the import, so that a grade entered since wins.
    """
    yield ["Identifier", "Full name", "Email address", "Status", "Grade", "Maximum Grade", "Last modified (grade)"]
    for row in rows:
        who = [f"Participant {numbers[row.student]}", f"{row.first_name} {row.last_name}".strip(), row.email]
        date = imported if row.state == "missing" else datetime.now(UTC) + MOODLE_MARGIN
        yield [*who, row.state, row.score, row.max_score, _utc(date)]


def _utc(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC" if moment else ""
