"""Change due dates, extensions, excusals, slip days and who has dropped. Penalties follow at once."""

from collections.abc import Collection, Mapping
from datetime import datetime

from autograder.classroom.records.folder import Classroom, folded
from autograder.classroom.records.lateness import Lateness, due_date_doubt
from autograder.classroom.records.store import MAX_GRACE_MINUTES, LatePolicy, Term
from autograder.classroom.records.times import find_zone, for_gradebook, from_gradebook, read_time
from autograder.course import CourseError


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
        Lateness(classroom, gradebook).apply_penalties()
        return from_gradebook(entry.duedate), policy, due_date_doubt(entry, policy)


def set_section_date(classroom: Classroom, assignment: str, section: str, when: str, zone: str | None) -> None:
    """Give a section its own due date. The word "none" returns it to the class's."""
    require_due_date(classroom, assignment)
    policy, section = LatePolicy.load(classroom.root, assignment), find_section(classroom, section)
    dates = {name: date for name, date in policy.section_dates.items() if name != section}
    if folded(when) != "none":
        dates[section] = read_time(when, zone or policy.zone, deadline=True)
    policy.changed(section_dates=dates).save(classroom.root, assignment)
    settle(classroom)


def find_section(classroom: Classroom, typed: str) -> str:
    sections = {folded(name): name for name in Term.load(classroom.root).sections.values()}
    if folded(typed) not in sections:
        known = f"The roster has: {', '.join(sorted(sections.values()))}." if sections else "The roster has none."
        raise CourseError(f"There is no section {typed!r}. {known}")
    return sections[folded(typed)]


def require_due_date(classroom: Classroom, assignment: str) -> None:
    with classroom.gradebook() as gradebook:
        entry = gradebook.find_assignment(assignment)
        if doubt := due_date_doubt(entry, LatePolicy.load(classroom.root, assignment)):
            raise CourseError(doubt)
        if not entry.duedate:
            raise CourseError(
                f"{assignment} has no due date. Set one with `kernel-course class due {assignment} DATE`."
            )


def extend(classroom: Classroom, assignment: str, deadlines: Mapping[str, datetime | None]) -> None:
    """Grant extensions. Each replaces the student's earlier extension; None withdraws it."""
    policy = LatePolicy.load(classroom.root, assignment)
    extensions = {student: until for student, until in {**policy.extensions, **deadlines}.items() if until}
    policy.changed(extensions=extensions).save(classroom.root, assignment)
    with classroom.gradebook() as gradebook:
        for submission in gradebook.find_assignment(assignment).submissions:
            if submission.student_id in deadlines:
                submission.extension = None
        Lateness(classroom, gradebook).apply_penalties()


def excuse(classroom: Classroom, assignment: str, students: Collection[str], undo: bool) -> None:
    policy = LatePolicy.load(classroom.root, assignment)
    policy.changed(excused=_toggled(policy.excused, students, undo)).save(classroom.root, assignment)
    settle(classroom)


def drop(classroom: Classroom, students: Collection[str], undo: bool) -> None:
    term = Term.load(classroom.root)
    term.changed(dropped=_toggled(term.dropped, students, undo)).save(classroom.root)


def set_slip_days(classroom: Classroom, days: int, students: Collection[str]) -> None:
    """Set the slip days for the term: those of these students or, if none are named, those of the class."""
    term = Term.load(classroom.root)
    changes = {"own_slip_days": term.own_slip_days | dict.fromkeys(students, days)} if students else {"slip_days": days}
    term.changed(**changes).save(classroom.root)
    settle(classroom)


def settle(classroom: Classroom) -> None:
    """Bring every penalty in the gradebook up to date."""
    with classroom.gradebook() as gradebook:
        Lateness(classroom, gradebook).apply_penalties()


def _toggled(present: Collection[str], students: Collection[str], undo: bool) -> list[str]:
    return sorted({*present} - {*students} if undo else {*present, *students})
