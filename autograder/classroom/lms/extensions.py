"""Extensions, from the command line or from a table."""

from datetime import datetime
from pathlib import Path

from autograder.classroom.lms.roster import WHO, StudentLookup
from autograder.classroom.lms.tables import Row, read_rows, read_table, rows_for
from autograder.classroom.records.folder import Classroom, folded
from autograder.classroom.records.lateness import Lateness
from autograder.classroom.records.policies import require_due_date
from autograder.classroom.records.times import LENGTH, read_extension, shown
from autograder.course import CourseError

_WHEN = {
    "until": ("until", "extension", "new deadline", "new due date", "deadline", "due date", "due"),
    "days": ("days", "extra days", "extension days"),
    "hours": ("hours", "extra hours", "extension hours"),
}
_HEADINGS = WHO | _WHEN | {"assignment": ("assignment",)}


def read_extensions(
    classroom: Classroom, assignment: str, path: Path, encoding: str | None
) -> dict[str, datetime | None]:
    rows = read_table(path, encoding, _HEADINGS, tuple(WHO), tuple(_WHEN))
    with classroom.gradebook() as gradebook:
        wanted = [*rows_for(assignment, rows, [each.name for each in gradebook.assignments])]
    if not wanted:
        raise CourseError(f"{path} lists no extensions for {assignment}.")
    return _deadlines(classroom, assignment, wanted)


def one_extension(classroom: Classroom, assignment: str, student: str, when: str) -> dict[str, datetime | None]:
    return _deadlines(classroom, assignment, [Row("The extension", {"name": student, "until": when})])


def _deadlines(classroom: Classroom, assignment: str, rows: list[Row]) -> dict[str, datetime | None]:
    require_due_date(classroom, assignment)
    deadlines: dict[str, datetime | None] = {}
    with classroom.gradebook() as gradebook:
        lookup, lateness = StudentLookup(gradebook), Lateness(classroom, gradebook)
        entry = gradebook.find_assignment(assignment)

        def take(row: Row) -> None:
            student = lookup.required(row)
            until = row.read(_until, row, lateness.due_date(entry, student), lateness.policies[assignment].zone)
            if deadlines.setdefault(student, until) != until:
                raise CourseError(f"{row.place}: {student} already has another extension in this file.")

        read_rows(rows, take)
    return deadlines


def _until(row: Row, due: datetime, zone: str | None) -> datetime | None:
    given = [field for field in _WHEN if row.get(field)]
    if len(given) != 1:
        raise CourseError("give either a new deadline, or days, or hours.")
    text = row.get(given[0])
    if folded(text) == "none":
        return None
    if given[0] != "until":
        text = f"{text} {given[0]}" if text[-1].isdigit() else text
        if not LENGTH.fullmatch(text):
            raise CourseError(f"{row.get(given[0])!r} is not a number of {given[0]}, such as 2 or 1.5.")
    until = read_extension(text, due, zone)
    if until < due:
        raise CourseError(f"{text!r} is before the due date, {shown(due, zone)}.")
    return until
