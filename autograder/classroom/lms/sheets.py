"""Grades as CSV: for a spreadsheet, for Canvas's gradebook, and for Moodle's grading worksheet."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from autograder.classroom.records.canvas_grades import EXCUSED
from autograder.classroom.records.standing import Standing
from autograder.classroom.records.totals import Total

MOODLE_MARGIN = timedelta(days=30)
Sheet = Iterator[Sequence[object]]
_STOCK = "assignment duedate timestamp student_id last_name first_name email raw_score late_submission_penalty score"


def plain_sheet(rows: Sequence[Standing]) -> Sheet:
    """Yield a table with nbgrader's own columns, in its order, and then five more."""
    yield [*_STOCK.split(), "max_score", "days_late", "status", "notes", "slip_days", "section"]
    for row in rows:
        who = [row.student, row.last_name, row.first_name, row.email]
        scores = [None] * 3 if row.score is None else [row.raw_score, row.penalty, row.score]
        ending = [row.max_score, row.days_late, row.state, " ".join(row.notes), row.slip_days, row.section]
        yield [row.assignment, _utc(row.due), _utc(row.submitted), *who, *scores, *ending]


def term_sheet(totals: Sequence[Total]) -> Sheet:
    """Yield a row for each student: the final score or the status of each assignment, and the total in percent."""
    columns = [f"{row.assignment} (out of {row.max_score:g})" for row in totals[0].standings]
    ending = ["total", "total_so_far", "slip_days_left", "status"]
    yield ["student_id", "last_name", "first_name", "email", "section", *columns, *ending]
    for total in totals:
        who, scores = total.who, [row.state if row.score is None else row.score for row in total.standings]
        sums = [total.percent, total.percent_so_far, total.slip_days_left, total.state]
        yield [who.student, who.last_name, who.first_name, who.email, who.section, *scores, *sums]


def canvas_sheet(students: Sequence[Sequence[Standing]], columns: Sequence[tuple[str, float]]) -> Sheet:
    """Yield a table for Canvas's gradebook. Each student has a standing for each column's heading and points.

    Canvas matches a student by ID, or else by login, and posts whatever a row holds, even a blank.
    """
    yield ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *(heading for heading, _ in columns)]
    yield ["Points Possible", "", "", "", "", *(points for _, points in columns)]
    for rows in students:
        who, scores = rows[0], [EXCUSED if row.state == "excused" else row.score for row in rows]
        name = ", ".join(filter(None, (who.last_name, who.first_name))) or who.student
        yield [name, who.lms_user_id, "", who.student, "", *scores]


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
