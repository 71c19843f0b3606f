"""Deadlines, slip days and late penalties. A penalty is worked out afresh when it is used, so it follows new marks."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from nbgrader.api import Assignment, Gradebook, SubmittedAssignment

from autograder.classroom.records.canvas_grades import EXCUSED, CanvasGrades
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.store import LatePolicy, Term
from autograder.classroom.records.times import for_gradebook, from_gradebook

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


def days_late(submitted: datetime | None, due: datetime | None, grace_minutes: int) -> int:
    """Return the number of 24-hour periods begun since the deadline. A deadline of 23:59 includes that minute."""
    if submitted is None or due is None:
        return 0
    late = submitted.replace(second=0, microsecond=0) - due
    return math.ceil(late / timedelta(days=1)) if late > timedelta(minutes=grace_minutes) else 0


def in_term_order(assignments: Iterable[Assignment]) -> list[Assignment]:
    """Return the assignments by due date, and then by name. Those with no date come last."""
    return sorted(assignments, key=lambda each: (each.duedate or datetime.max, len(each.name), each.name))


class Lateness:
    """The term's rules on time, as they stood when this was made."""

    def __init__(self, classroom: Classroom, gradebook: Gradebook) -> None:
        self._classroom, self._gradebook = classroom, gradebook
        self.term, self.canvas = Term.load(classroom.root), CanvasGrades.load(classroom.root)
        self._assignments = in_term_order(gradebook.assignments)
        self.policies = {each.name: LatePolicy.load(classroom.root, each.name) for each in self._assignments}
        self._submissions: dict[str, dict[str, SubmittedAssignment]] = {}

    def submissions(self, assignment: Assignment) -> dict[str, SubmittedAssignment]:
        if assignment.name not in self._submissions:
            self._submissions[assignment.name] = {each.student_id: each for each in assignment.submissions}
        return self._submissions[assignment.name]

    def due_date(self, assignment: Assignment, student: str) -> datetime | None:
        """Return the due date of the student's section, or else of the class."""
        dates = self.policies[assignment.name].section_dates
        return assignment.duedate and dates.get(self.term.sections.get(student, ""), from_gradebook(assignment.duedate))

    def deadline(self, assignment: Assignment, student: str) -> datetime | None:
        """Return a student's deadline, or None. An extension granted through nbgrader counts if there is none here."""
        due, extensions = self.due_date(assignment, student), self.policies[assignment.name].extensions
        if due and student in extensions:
            return max(due, extensions[student])
        submission = self.submissions(assignment).get(student)
        return due and (from_gradebook(submission.duedate) if submission and submission.extension else due)

    def is_excused(self, assignment: str, student: str) -> bool:
        policy = self.policies[assignment]
        return student in policy.excused or self.canvas.grade(student, policy.canvas_column or assignment) == EXCUSED

    def slip_days(self, student: str) -> dict[str, int]:
        """Return the slip days that the student spends on each assignment: the earliest due takes what it needs."""
        left, spent = self.term.slip_days_of(student), {}
        for assignment in self._assignments:
            name, policy = assignment.name, self.policies[assignment.name]
            if left and policy.percent_a_day and not self.is_excused(name, student):
                submission = self.submissions(assignment).get(student)
                handed_in = self._classroom.timestamp(student, name) or (submission and submission.timestamp)
                days = days_late(from_gradebook(handed_in), self.deadline(assignment, student), policy.grace_minutes)
                spent[name] = min(left, days)
                left -= spent[name]
        return spent

    def apply_penalty(self, submission: SubmittedAssignment) -> None:
        """Bring the extension and the penalties in the gradebook up to date. The caller commits."""
        student, assignment = submission.student_id, submission.assignment
        policy, due = self.policies[assignment.name], self.deadline(assignment, student)
        if due and student in policy.extensions:
            submission.extension = for_gradebook(due) - assignment.duedate
        if policy.percent_a_day is not None:
            days = days_late(from_gradebook(submission.timestamp), due, policy.grace_minutes)
            days = days and max(0, days - self.slip_days(student).get(assignment.name, 0))
            share = min(1.0, days * policy.percent_a_day / 100)
            for notebook in submission.notebooks:
                notebook.late_submission_penalty = round(share * notebook.score, 6) or None

    def apply_penalties(self) -> None:
        """Bring the whole gradebook up to date, since a change to one assignment can move slip days to another."""
        for assignment in self._assignments:
            for submission in assignment.submissions:
                self.apply_penalty(submission)
        self._gradebook.db.commit()
