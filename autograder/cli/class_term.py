"""The `class` commands that set up a term: its assignments, students, dates and exceptions."""

from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.class_common import Encoding, Section, Zone, named_students, open_classroom, printable
from autograder.cli.options import Week
from autograder.course import ASSIGNMENTS_FILE, Course, CourseError

Students = Annotated[list[str] | None, typer.Argument(metavar="[STUDENT]...", help="Ids or email addresses.")]
StudentFile = Annotated[Path | None, typer.Option("--file", help="A table that lists the students.")]
Undo = Annotated[bool, typer.Option("--undo", help="Take it back.")]


def assign() -> None:
    """Make the assignments that assignments.toml lists. With no such file, write one for you to change."""
    from autograder.authoring import assigning
    from autograder.classroom.records.standing import standings

    classroom = open_classroom()
    if not (path := classroom.root / ASSIGNMENTS_FILE).exists():
        path.write_text(assigning.starting_file(Course(classroom.root)), encoding="utf-8")
        print(f"Wrote {path}, which assigns each week whole. Change it, and run this again.")
        return
    with classroom.lock():
        removed = assigning.assign(classroom)
    with classroom.gradebook() as gradebook:
        for each in gradebook.assignments:
            is_held = each.submissions and any(
                row.state == "regrade" for row in standings(classroom, gradebook, each.name)
            )
            advice = f" Its scores are held until `kernel-course class grade {each.name}`." if is_held else ""
            print(f"{each.name}: {each.max_score:g} marks, in {', '.join(n.name for n in each.notebooks)}.{advice}")
    if removed:
        print(f"Not assigned: {', '.join(removed)}.")


def roster(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or .xlsx.")],
    encoding: Encoding = None,
    drop_absent: Annotated[
        bool, typer.Option("--drop-absent", help="The file is the whole class: anyone else has dropped.")
    ] = False,
) -> None:
    """Add or update students, from Canvas's gradebook, Moodle's participants or a plain table."""
    from autograder.classroom.lms.exports import some_of
    from autograder.classroom.lms.roster import enrol, read_roster
    from autograder.classroom.records.policies import settle

    classroom, people = open_classroom(), read_roster(file, encoding)
    result = enrol(classroom, people, drop_absent)
    settle(classroom)
    for person in people:
        name = ", ".join(filter(None, (person.last_name, person.first_name)))
        print(printable(f"{person.id:24} {name:32} {person.email} {person.lms_user_id} {person.section}").rstrip())
    print(f"{len(people)} on the roster, of whom {result.added} new.")
    if result.absent:
        names = some_of(result.absent)
        print(f"Dropped: {names}." if drop_absent else f"Not in this file: {names}. --drop-absent would drop them.")
    if result.returned:
        print(f"{'Back in the class' if drop_absent else 'Listed, but still dropped'}: {', '.join(result.returned)}.")


def due(
    week: Week,
    when: Annotated[list[str] | None, typer.Argument(metavar="[DATE]", help="Such as 2026-10-05 23:59.")] = None,
    zone: Zone = None,
    penalty: Annotated[float | None, typer.Option(help="Percent of the score, for each day begun.")] = None,
    grace: Annotated[int | None, typer.Option(min=0, help="Minutes of lateness that cost nothing.")] = None,
    section: Section = None,
) -> None:
    """Set or show an assignment's due date and late penalty. What you leave out stays as it is."""
    from autograder.classroom.records.policies import set_late_policy, set_section_date
    from autograder.classroom.records.times import shown

    classroom, typed = open_classroom(week), " ".join(when) if when else None
    if section:
        if not typed or penalty is not None or grace is not None:
            raise CourseError("A section has only its own date, or none. The penalty and the grace are the class's.")
        set_section_date(classroom, week, section, typed, zone)
        typed = zone = None
    date, policy, doubt = set_late_policy(classroom, week, typed, zone, penalty, grace)
    print(f"{week} is due {shown(date, policy.zone)} ({date:%d %b %H:%M} UTC)." if date else f"{week} has no due date.")
    if doubt:
        print(doubt)
    if policy.percent_a_day:
        print(f"Late work loses {policy.percent_a_day:g}% a day, with {policy.grace_minutes} minutes' grace.")
    for name, until in sorted(policy.section_dates.items()):
        print(printable(f"Section {name} has until {shown(until, policy.zone)}."))
    for student, until in sorted(policy.extensions.items()):
        print(f"{student} has until {shown(until, policy.zone)}.")


def extend(
    week: Week,
    student: Annotated[str | None, typer.Argument(metavar="[STUDENT]")] = None,
    when: Annotated[
        list[str] | None, typer.Argument(metavar="[WHEN]", help="A date, 2 days, 36 hours or none.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="A table with the columns student and until.")] = None,
    encoding: Encoding = None,
) -> None:
    """Grant extensions. Penalties follow at once, with no regrade."""
    from autograder.classroom.lms.extensions import one_extension, read_extensions
    from autograder.classroom.records import policies

    classroom = open_classroom(week)
    if file and not student:
        deadlines = read_extensions(classroom, week, file, encoding)
    elif student and when and not file:
        deadlines = one_extension(classroom, week, student, " ".join(when))
    else:
        raise CourseError("Give either a student and a date or length, or --file.")
    policies.extend(classroom, week, deadlines)
    due(week)


def slips(
    days: Annotated[int, typer.Argument(metavar="DAYS", min=0, max=365, help="For the whole term.")],
    students: Students = None,
    file: StudentFile = None,
    encoding: Encoding = None,
) -> None:
    """Set the slip days of the class, or of the students named. Each pays for one late day, the earliest first."""
    from autograder.classroom.records.policies import set_slip_days
    from autograder.classroom.records.store import Term

    classroom = open_classroom()
    set_slip_days(classroom, days, named_students(classroom, students, file, encoding) if students or file else ())
    term = Term.load(classroom.root)
    print(f"Slip days for the term: {term.slip_days}.")
    for student, own in sorted(term.own_slip_days.items()):
        print(f"{student} has {own}.")


def excuse(
    week: Week, students: Students = None, file: StudentFile = None, undo: Undo = False, encoding: Encoding = None
) -> None:
    """Excuse students from an assignment. Its weight goes to their other assignments."""
    from autograder.classroom.records import policies
    from autograder.classroom.records.lateness import Lateness

    classroom = open_classroom(week)
    named = named_students(classroom, students, file, encoding, week)
    policies.excuse(classroom, week, named, undo)
    with classroom.gradebook() as gradebook:
        lateness = Lateness(classroom, gradebook)
        excused = sorted(each.id for each in gradebook.students if lateness.is_excused(week, each.id))
    print(f"Excused from {week}: {', '.join(excused) or 'nobody'}.")
    if undo and (still := sorted({*named} & {*excused})):
        print(f"Canvas excuses {', '.join(still)}. Change it there, and give its gradebook as the roster again.")


def drop(students: Students = None, file: StudentFile = None, undo: Undo = False, encoding: Encoding = None) -> None:
    """Record that students have left the class. Their work and marks are kept, and no longer graded or sent."""
    from autograder.classroom.records import policies
    from autograder.classroom.records.store import Term

    classroom = open_classroom()
    policies.drop(classroom, named_students(classroom, students, file, encoding), undo)
    print(f"Dropped: {', '.join(Term.load(classroom.root).dropped) or 'nobody'}.")
