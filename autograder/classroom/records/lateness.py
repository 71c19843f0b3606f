"""Deadlines, extensions and late penalties. A penalty is worked out afresh when it is used, so it follows new marks."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

from nbgrader.api import Assignment, SubmittedAssignment

from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import MAX_GRACE_MINUTES, LatePolicy
from autograder.classroom.records.times import find_zone, for_gradebook, from_gradebook, read_time
from autograder.course import CourseError

MAX_MISREADING = timedelta(hours=14)  # the largest offset of any time zone


def due_date_doubt(assignment: Assignment, policy: LatePolicy) -> str:
    """Say why the gradebook's due date may be hours out, or return "" if it can be trusted.

    Stock nbgrader reads an offset of -0500 as 500 seconds, and stores only the result. Where nothing records who set
    the date, a round time is trusted, since that mistake moves a round time off the hour and the half hour.
    """
    due = from_gradebook(assignment.duedate)
    if due is None or due == policy.typed_due:
        return ""
    if policy.typed_due == "unknown" and due.minute in (0, 29, 30, 59) and due.second in (0, 59):
        return ""
    return (
        "The due date may have been set through nbgrader, which misreads an offset such as -0500. "
        f"Set it with `kernel-course class due {assignment.name} DATE`."
    )


def deadline(
    assignment: Assignment, policy: LatePolicy, student: str, submission: SubmittedAssignment | None
) -> datetime | None:
    """Return a student's own deadline, or None. An extension granted through nbgrader counts if there is none here."""
    due = from_gradebook(assignment.duedate)
    if due and student in policy.extensions:
        return max(due, policy.extensions[student])
    return due and from_gradebook(submission.duedate if submission else assignment.duedate)


def days_late(submitted: datetime | None, due: datetime | None, grace_minutes: int) -> int:
    """Return the number of 24-hour periods begun since the deadline. A deadline of 23:59 includes that minute."""
    if submitted is None or due is None:
        return 0
    late = submitted.replace(second=0, microsecond=0) - due
    return math.ceil(late / timedelta(days=1)) if late > timedelta(minutes=grace_minutes) else 0


def apply_late_penalty(submission: SubmittedAssignment, policy: LatePolicy) -> None:
    """Bring the extension and the penalties in the gradebook up to date. The caller commits."""
    student, assignment = submission.student.id, submission.assignment
    due = deadline(assignment, policy, student, submission)
    if due and student in policy.extensions:
        submission.extension = for_gradebook(due) - assignment.duedate
    if policy.percent_a_day is not None:
        days = days_late(from_gradebook(submission.timestamp), due, policy.grace_minutes)
        share = min(1.0, days * policy.percent_a_day / 100)
        for notebook in submission.notebooks:
            notebook.late_submission_penalty = round(share * notebook.score, 6) or None


def set_late_policy(
    classroom: Classroom, assignment: str, when: str | None, zone: str | None, percent: float | None, grace: int | None
) -> tuple[datetime | None, LatePolicy, str]:
    """Change what is given and keep the rest. Return the due date, the policy, and any doubt about the date."""
    if percent is not None and not 0 <= percent <= 100:
        raise CourseError("The penalty is a percentage a day, from 0 to 100.")
    if grace is not None and not 0 <= grace <= MAX_GRACE_MINUTES:
        raise CourseError(f"The grace is in minutes, from 0 to {MAX_GRACE_MINUTES:,}, which is a week.")
    zone = None if zone is None else str(find_zone(zone))
    changes = {"zone": zone, "percent_a_day": percent, "grace_minutes": grace}
    policy = LatePolicy.load(classroom.root, assignment)
    if policy.typed_due == "unknown" and percent and not policy.percent_a_day:
        policy = policy.changed(typed_due=None)
    policy = policy.model_copy(update={name: value for name, value in changes.items() if value is not None})
    with classroom.gradebook() as gradebook:
        entry = gradebook.find_assignment(assignment)
        if when is not None:
            due = read_time(when, policy.zone, deadline=True)
            entry.duedate, policy = for_gradebook(due), policy.changed(typed_due=due)
        policy.save(classroom.root, assignment)
        for submission in entry.submissions:
            apply_late_penalty(submission, policy)
        gradebook.db.commit()
        return from_gradebook(entry.duedate), policy, due_date_doubt(entry, policy)


def due_date(classroom: Classroom, assignment: str) -> datetime:
    with classroom.gradebook() as gradebook:
        entry = gradebook.find_assignment(assignment)
        if doubt := due_date_doubt(entry, LatePolicy.load(classroom.root, assignment)):
            raise CourseError(doubt)
        if due := from_gradebook(entry.duedate):
            return due
    raise CourseError(f"{assignment} has no due date. Set one with `kernel-course class due {assignment} DATE`.")


def extend(classroom: Classroom, assignment: str, deadlines: Mapping[str, datetime | None]) -> None:
    """Grant extensions. Each replaces the student's earlier extension; None withdraws it."""
    policy = LatePolicy.load(classroom.root, assignment)
    extensions = {student: until for student, until in {**policy.extensions, **deadlines}.items() if until}
    policy = policy.model_copy(update={"extensions": extensions})
    policy.save(classroom.root, assignment)
    with classroom.gradebook() as gradebook:
        for submission in gradebook.find_assignment(assignment).submissions:
            if submission.student.id in deadlines:
                submission.extension = None
                apply_late_penalty(submission, policy)
        gradebook.db.commit()
