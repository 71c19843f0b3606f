"""Where each student stands in an assignment: a score only if it can be trusted, and a status that says why not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from nbgrader.api import Gradebook, Student, SubmittedAssignment

from autograder.classroom.records.canvas_grades import EXCUSED
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.lateness import MAX_MISREADING, Lateness, days_late, due_date_doubt
from autograder.classroom.records.store import Grading, Imports, Receipt
from autograder.classroom.records.times import from_gradebook
from autograder.classroom.records.unmatched import is_described, possible_uploads
from autograder.classroom.records.versions import tests_version
from autograder.classroom.status import Status, load_status, save_status

State = Literal[
    "graded", "unmarked", "missing", "excused", "dropped", "not due", "not imported", "ungraded", "regrade", "attention"
]
HELD: tuple[State, ...] = ("ungraded", "regrade", "attention")  # no score until the instructor acts
FINAL: tuple[State, ...] = ("graded", "missing", "excused", "dropped")


@dataclass(frozen=True)
class Standing:
    assignment: str
    student: str
    first_name: str
    last_name: str
    email: str
    lms_user_id: str
    max_score: float
    due: datetime | None
    state: State = "graded"
    notes: tuple[str, ...] = ()
    submitted: datetime | None = None
    raw_score: float | None = None
    penalty: float = 0.0
    days_late: int = 0
    lms_grade: str = ""  # what the LMS held, when we last saw
    slip_days: int = 0  # of the days late, those that cost nothing
    section: str = ""

    @property
    def is_scored(self) -> bool:
        """Whether their work was graded, and its marks can be trusted."""
        return self.state in ("graded", "unmarked")

    @property
    def score_so_far(self) -> float | None:
        """The score for staff to see, which lacks the written answers that are not yet marked."""
        if self.raw_score is None or not (self.is_scored or self.state == "missing"):
            return None
        return max(0.0, self.raw_score - self.penalty)

    @property
    def score(self) -> float | None:
        """The score, if it is final."""
        return self.score_so_far if self.state in FINAL else None


def standings(
    classroom: Classroom, gradebook: Gradebook, name: str, only: str | None = None, also: Iterable[str] = ()
) -> list[Standing]:
    """Return the standing of each student in the gradebook, submitted/ or `also`, after updating late penalties."""
    week = _Week(classroom, gradebook, name, also)
    submissions = {each.student_id: each for each in week.assignment.submissions if only in (None, each.student_id)}
    for submission in submissions.values():
        week.lateness.apply_penalty(submission)
    gradebook.db.commit()
    known = {each.id: each for each in gradebook.students}  # in one query, since the commit has expired them
    chosen = [known.get(name, student) for name, student in sorted(week.students.items()) if only in (None, name)]
    return [week.standing(student, submissions.get(student.id)) for student in chosen]


def withhold_marks(classroom: Classroom, assignment: str, student: str, notebooks: list[str], reason: str) -> None:
    """Keep a student's old marks out of every export until they are graded again."""
    for notebook in notebooks:
        save_status(classroom.root, student, assignment, notebook, Status(state="unfinished", notes=(reason,)))


class _Week:
    """What is read once for the standings of a whole class."""

    def __init__(self, classroom: Classroom, gradebook: Gradebook, name: str, also: Iterable[str]) -> None:
        self.classroom, self.name, self.assignment = classroom, name, gradebook.find_assignment(name)
        self.lateness = Lateness(classroom, gradebook)
        self.policy, self.imports = self.lateness.policies[name], Imports.load(classroom.root, name)
        self.term, self.tests = self.lateness.term, tests_version(classroom, self.assignment)
        self.due_doubt = due_date_doubt(self.assignment, self.policy)
        self.submitters = classroom.submitters(name)
        self.students = {each: Student(id=each) for each in (*self.submitters, *also)}
        self.students |= {each.id: each for each in gradebook.students}
        self.off_roster = [each for each in self.submitters if not is_described(self.students[each])]
        self.off_roster = [each for each in self.off_roster if each not in self.term.dropped]

    def standing(self, student: Student, submission: SubmittedAssignment | None) -> Standing:
        names = (student.first_name, student.last_name, student.email, student.lms_user_id)
        first, last, email, lms_id = (text or "" for text in names)
        due = self.lateness.deadline(self.assignment, student.id)
        receipt = Receipt.load(self.classroom.root, self.name, student.id)
        lms_grade = self.lateness.canvas.grade(student.id, self.policy.canvas_column or self.name) or receipt.lms_grade
        row = Standing(self.name, student.id, first, last, email, lms_id, self.assignment.max_score, due)
        row = replace(row, lms_grade=lms_grade, section=self.term.sections.get(student.id, ""))
        if student.id in self.term.dropped:
            return replace(row, state="dropped")
        if self.lateness.is_excused(self.name, student.id) or lms_grade == EXCUSED:
            return replace(row, state="excused")
        row = replace(row, slip_days=self.lateness.slip_days(student.id).get(self.name, 0))
        work = self.classroom.work_digest(student.id, self.name)
        if receipt.refused and receipt.refused_over == work:
            return replace(row, state="attention", notes=(receipt.refused,))
        statuses = {
            notebook.name: load_status(self.classroom.root, student.id, self.name, notebook.name)
            for notebook in self.assignment.notebooks
        }
        row = replace(row, notes=tuple(dict.fromkeys(_notes(statuses))))
        if submission is not None and (any(statuses.values()) or _was_graded(submission)):
            row = self._of_graded(row, submission, statuses, receipt, work)
        elif student.id in self.submitters:
            return replace(row, state="ungraded")
        else:
            row = self._of_absent(row, receipt)
        uploads = possible_uploads(self.imports.unmatched, student, receipt, has_work=row.is_scored)
        if row.state == "missing" and is_described(student) and not receipt.checked:
            uploads += [f"submitted/{each}" for each in self.off_roster]
        if uploads and row.score_so_far is not None:
            note = f"Work that matches nobody on the roster may be theirs: {', '.join(uploads[:3])}."
            return replace(row, state="attention", notes=(note, *row.notes))
        return row

    def _of_absent(self, row: Standing, receipt: Receipt) -> Standing:
        """Return the standing of a student with no work. That is 0 only after an import since their deadline."""
        last = max(filter(None, (self.imports.last, receipt.checked)), default=None)
        if row.due and row.due > datetime.now(UTC):
            return replace(row, state="not due")
        if last is None and not self.submitters:
            return replace(row, state="not imported", notes=("No work has been brought in for this week.",))
        if row.due and self.imports.last and last and last < row.due:
            return replace(row, state="not imported", notes=("The last import was before their deadline.",))
        if row.due and self.due_doubt and (last or datetime.now(UTC)) < row.due + MAX_MISREADING:
            return replace(row, state="attention", notes=(self.due_doubt,))
        return replace(row, state="missing", raw_score=0.0)

    def _of_graded(
        self,
        row: Standing,
        submission: SubmittedAssignment,
        statuses: dict[str, Status | None],
        receipt: Receipt,
        work: str,
    ) -> Standing:
        submitted = from_gradebook(submission.timestamp)
        row = replace(row, submitted=submitted, days_late=days_late(submitted, row.due, self.policy.grace_minutes))
        if self.classroom.timestamp(row.student, self.name) not in (None, submission.timestamp):
            return replace(row, state="ungraded", notes=("A newer submission has not been graded.",))
        if not self.classroom.folder("autograded", row.student, self.name).is_dir():
            return replace(row, state="regrade", notes=row.notes or ("The last grading failed.",))
        state, notes = _state_of_marks(submission, statuses)
        if state != "regrade" and (outdated := self._outdated(row.student, statuses, work)):
            state, notes = outdated
        elif state not in HELD and receipt.accepted != work:
            if not _has_manual_marks(submission) and all(s and s.state == "missing" for s in statuses.values()):
                state, notes = "attention", (f"The upload holds none of the notebooks of {self.name}.",)
            elif self.policy.percent_a_day and row.due and _is_untimed(submitted, receipt):
                state, notes = "attention", ("Its time is not known, and it may be late. Import it with --times.",)
        if state not in HELD and self._may_be_mispenalised(row):
            state, notes = "attention", (self.due_doubt,)
        scores = {"raw_score": submission.score, "penalty": submission.late_submission_penalty}
        return replace(row, state=state, notes=tuple(dict.fromkeys(notes + row.notes)), **scores)

    def _may_be_mispenalised(self, row: Standing) -> bool:
        """Return whether a late penalty, ours or nbgrader's, depends on a due date that is in doubt."""
        config = self.classroom.config
        has_penalty = self.policy.percent_a_day or config.LateSubmissionPlugin or config.AssignLatePenalties
        return bool(
            self.due_doubt and has_penalty and row.due and row.submitted and row.submitted > row.due - MAX_MISREADING
        )

    def _outdated(
        self, student: str, statuses: dict[str, Status | None], work: str
    ) -> tuple[State, tuple[str, ...]] | None:
        """Return why the marks are not those of today's work under today's tests, if they are not."""
        if self.tests.problem:
            return "regrade", (self.tests.problem,)
        grading = Grading.load(self.classroom.root, self.name, student)
        for record in (status if status and status.work else grading for status in statuses.values()):
            if student in self.submitters and record.work not in ("", work):
                return "ungraded", ("The work has changed since it was graded.",)
            if self.tests.digest and record.tests not in ("", self.tests.digest):
                return "regrade", ("The week's tests, marks or solutions have changed since it was graded.",)
        return None


def _is_untimed(submitted: datetime | None, receipt: Receipt) -> bool:
    """Return whether the work may be late for all we know. Canvas gives no times, but does mark late work."""
    is_vouched_for = receipt.lms == "canvas" and not receipt.late
    return (submitted is None or submitted in receipt.outdated_times) and not is_vouched_for


def _has_manual_marks(submission: SubmittedAssignment) -> bool:
    return any(grade.manual_score is not None for notebook in submission.notebooks for grade in notebook.grades)


def _was_graded(submission: SubmittedAssignment) -> bool:
    """Return whether any test has a score. Granting an extension through nbgrader can make an empty submission."""
    return any(grade.auto_score is not None for notebook in submission.notebooks for grade in notebook.grades)


def _state_of_marks(
    submission: SubmittedAssignment, statuses: dict[str, Status | None]
) -> tuple[State, tuple[str, ...]]:
    """Return a submission's state and notes, from its marks and its notebooks' statuses.

    Marks entered in Formgrader resolve a test with no verdict, and a notebook that could not be recovered.
    """
    found: dict[State, list[str]] = {"regrade": [], "attention": [], "unmarked": []}
    for notebook in sorted(submission.notebooks, key=lambda each: each.name):
        status, grades = statuses[notebook.name], notebook.grades
        tests = [grade for grade in grades if grade.cell_type == "code"]
        open_tests = [grade.name for grade in tests if grade.auto_score is None and grade.manual_score is None]
        if status and status.state == "unfinished":
            found["regrade"].extend(status.notes or ["Its grading did not finish."])
        elif status and status.needs_instructor and not status.retry:
            if any(grade.needs_manual_grade for grade in tests) or all(grade.manual_score is None for grade in tests):
                found["attention"].append(f"{notebook.name} is {status.state.replace('_', ' ')}.")
        elif any((grade.auto_score or 0) > grade.max_score for grade in tests):
            found["regrade"].append("It was graded when a test was worth more.")
        elif open_tests:
            found["regrade"].append(f"No verdict on {', '.join(open_tests)}.")
        for grade in (grade for grade in grades if grade.manual_score and grade.manual_score > grade.max_score):
            over = f"{grade.name} has a mark of {grade.manual_score:g}, and is worth {grade.max_score:g}."
            found["unmarked"].append(f"{over} Mark it again in Formgrader.")
        if waiting := [grade.name for grade in grades if grade.needs_manual_grade]:
            found["unmarked"].append(f"To mark in Formgrader: {', '.join(waiting)}.")
    return next(((state, tuple(dict.fromkeys(notes))) for state, notes in found.items() if notes), ("graded", ()))


def _notes(statuses: dict[str, Status | None]) -> Iterator[str]:
    for name, status in sorted(statuses.items()):
        if status:
            yield from (note if status.state == "unfinished" else f"{name}: {note}" for note in status.notes)
