"""Moodle's grading worksheet, or any table of students and the times at which they submitted."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from autograder.classroom.lms.roster import WHO, StudentLookup
from autograder.classroom.lms.tables import Row, read_rows, read_table
from autograder.classroom.records.folder import Classroom, folded
from autograder.classroom.records.store import LatePolicy
from autograder.classroom.records.times import read_time
from autograder.course import CourseError

_HEADINGS = WHO | {
    "participant": ("Identifier",),
    "time": ("submitted", "submitted at", "Last modified (submission)", "submission time", "timestamp", "time"),
    "status": ("Status",),
    "grade": ("Grade",),
    "maximum": ("Maximum Grade",),
}


@dataclass
class Times:
    submitted: dict[str, datetime] = field(default_factory=dict)
    participants: dict[str, str] = field(default_factory=dict)  # students, by Moodle's number
    is_draft: dict[str, bool] = field(default_factory=dict)
    grades: dict[str, str] = field(default_factory=dict)
    maximum: float | None = None
    unmatched: list[str] = field(default_factory=list)


def read_times(classroom: Classroom, assignment: str, path: Path, zone: str | None, encoding: str | None) -> Times:
    with classroom.gradebook() as gradebook:
        lookup = StudentLookup(gradebook)
    times, zone = Times(), zone or LatePolicy.load(classroom.root, assignment).zone

    def take(row: Row) -> None:
        student = lookup.in_row(row)
        if student is None:
            times.unmatched.append(lookup.unmatched(row))
            return
        if number := re.search(r"\d+$", row.get("participant")):
            times.participants[number[0]] = student
            times.grades[student] = row.get("grade").strip("-")
        if row.get("status"):
            times.is_draft[student] = folded(row.get("status")).startswith(("draft", "reopened"))
        if re.fullmatch(r"\d+([.,]\d+)?", row.get("maximum")):
            times.maximum = float(row.get("maximum").replace(",", "."))
        if row.get("time") not in ("", "-"):
            moment = row.read(read_time, row.get("time"), zone, deadline=False)
            if times.submitted.setdefault(student, moment) != moment:
                raise CourseError(f"{row.place}: {student} already has another time in this file.")

    read_rows(read_table(path, encoding, _HEADINGS, tuple(WHO), ("time",)), take)
    if times == Times():
        raise CourseError(f"{path} holds no submission times.")
    return times
