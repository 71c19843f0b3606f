"""`class`: from a roster to exported grades. Grading itself is in class_grading.py."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from autograder.cli.class_common import file_to_write, finish, open_classroom, printable, standings_of, tally
from autograder.cli.options import Week, week_name
from autograder.course import Course, CourseError

if TYPE_CHECKING:
    from autograder.classroom.records.standing import Standing

Encoding = Annotated[str | None, typer.Option(help="Of a CSV file that is not UTF-8, UTF-16 or cp1252.")]
Target = Annotated[Path | None, typer.Option("--to", dir_okay=False, help="The file to write.")]
Zone = Annotated[str | None, typer.Option(help="A time zone, such as America/New_York.")]


def roster(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or .xlsx.")], encoding: Encoding = None
) -> None:
    """Add or update students, from Canvas's gradebook, Moodle's participants or a plain table."""
    from autograder.classroom.lms.roster import enrol, read_roster

    classroom, people = open_classroom(), read_roster(file, encoding)
    added = enrol(classroom, people)
    for person in people:
        name = ", ".join(filter(None, (person.last_name, person.first_name)))
        print(printable(f"{person.id:24} {name:32} {person.email} {person.lms_user_id}").rstrip())
    print(f"{len(people)} on the roster, of whom {added} new.")


def due(
    week: Week,
    when: Annotated[list[str] | None, typer.Argument(metavar="[DATE]", help="Such as 2026-10-05 23:59.")] = None,
    zone: Zone = None,
    penalty: Annotated[float | None, typer.Option(help="Percent of the score, for each day begun.")] = None,
    grace: Annotated[int | None, typer.Option(min=0, help="Minutes of lateness that cost nothing.")] = None,
) -> None:
    """Set or show a week's due date and late penalty. What you leave out stays as it is."""
    from autograder.classroom.records.lateness import set_late_policy
    from autograder.classroom.records.times import shown

    date, policy, doubt = set_late_policy(
        open_classroom(week), week, " ".join(when) if when else None, zone, penalty, grace
    )
    print(f"{week} is due {shown(date, policy.zone)} ({date:%d %b %H:%M} UTC)." if date else f"{week} has no due date.")
    if doubt:
        print(doubt)
    if policy.percent_a_day:
        print(f"Late work loses {policy.percent_a_day:g}% a day, with {policy.grace_minutes} minutes' grace.")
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
    from autograder.classroom.records import lateness

    classroom = open_classroom(week)
    if file and not student:
        deadlines = read_extensions(classroom, week, file, encoding)
    elif student and when and not file:
        deadlines = one_extension(classroom, week, student, " ".join(when))
    else:
        raise CourseError("Give either a student and a date or length, or --file.")
    lateness.extend(classroom, week, deadlines)
    due(week)


def import_(
    week: Week,
    download: Annotated[Path, typer.Argument(metavar="DOWNLOAD", help="The LMS's zip, or that zip unpacked.")],
    times: Annotated[Path | None, typer.Option(help="Moodle's worksheet, or a table of submission times.")] = None,
    zone: Zone = None,
    encoding: Encoding = None,
    drafts: Annotated[bool, typer.Option("--drafts", help="Take what Moodle's worksheet calls a draft, too.")] = False,
) -> None:
    """Put a Canvas or Moodle download into submitted/. Exits with 1 if something in it was not taken."""
    from autograder.classroom.lms.downloads import import_download
    from autograder.classroom.lms.worksheets import Times, read_times

    if zone and not times:
        raise CourseError("--zone says how to read the file of --times, and there is none.")
    classroom = open_classroom(week)
    with classroom.lock():
        known = read_times(classroom, week, times, zone, encoding) if times else Times()
        result = import_download(classroom, week, download, known, drafts)
    for student, change in result.changes.items():
        if change.notebooks:
            kept = f"; kept {', '.join(change.kept)}" if change.kept else ""
            print(printable(f"{student}: {change.kind} {', '.join(change.notebooks)}{kept}."))
    kinds = Counter(change.kind for change in result.changes.values())
    print(f"{kinds['new']} new, {kinds['replaced']} replaced, {kinds['unchanged']} unchanged.")
    finish(result.problems)


def accept(week: Week, students: Annotated[list[str], typer.Argument(metavar="STUDENT...")]) -> None:
    """Let what is in submitted/ stand, despite a refused or unmatched upload or an unknown time. No work is 0."""
    from autograder.classroom.lms.roster import StudentLookup
    from autograder.classroom.records import intake

    classroom = open_classroom(week)
    with classroom.lock():
        with classroom.gradebook() as gradebook:
            found = dict(zip(students, map(StudentLookup(gradebook).find, students), strict=True))
        if unknown := [name for name, student in found.items() if student is None]:
            raise CourseError(f"{unknown[0]!r} is not one student on the roster.")
        for student in filter(None, found.values()):
            intake.accept(classroom, week, student)
        _show([row for row in standings_of(classroom, week) if row.student in found.values()])


def status(week: Week) -> None:
    """Show each student's score and status."""
    rows = standings_of(open_classroom(week), week)
    _show(rows)
    print(tally(rows))


def _show(rows: Sequence["Standing"]) -> None:
    for row in rows:
        score = "" if row.score_so_far is None else f"{round(row.score_so_far, 2):g}/{row.max_score:g}"
        late = f"Days late: {row.days_late}." if row.days_late else ""
        print(f"{row.student:24} {score:>10}  {row.state:12}", *filter(None, (late, *map(printable, row.notes[:3]))))


def export(
    week: Week,
    lms: Annotated[Literal["canvas", "moodle"] | None, typer.Option(help="Default: a table with every detail.")] = None,
    column: Annotated[str | None, typer.Option(help="The assignment's name in Canvas. Default: WEEK.")] = None,
    to: Target = None,
) -> None:
    """Write the final grades as CSV. Exits with 1, and says who, if some are not final and were held back."""
    from autograder.classroom.lms import exports
    from autograder.classroom.lms.tables import write_table
    from autograder.classroom.records.store import LatePolicy

    classroom, path = open_classroom(week), to or Path(f"{week}-{lms or 'grades'}.csv")
    with file_to_write("export", path) as draft:
        if column and lms == "canvas":
            LatePolicy.load(classroom.root, week).changed(canvas_column=column).save(classroom.root, week)
        rows = standings_of(classroom, week)
        if lms == "canvas":
            result = exports.canvas_export(classroom, rows, column)
        else:
            result = exports.moodle_export(classroom, rows) if lms else exports.plain_export(rows)
        write_table(draft, result.sheet)
    print(f"Wrote {path}. {tally(rows)}", *map(printable, result.notices), sep="\n")
    finish(result.problems)


def feedback(week: Week, to: Target = None) -> None:
    """Pack for the LMS the feedback of everyone whose score is final. Exits with 1 if someone's was held back."""
    from rich.progress import track

    from autograder.classroom.lms.exports import held_back
    from autograder.classroom.lms.feedback import pack_feedback

    classroom, path = open_classroom(week), to or Path(f"{week}-feedback.zip")
    with classroom.lock(), file_to_write("feedback", path) as draft:
        rows = standings_of(classroom, week)
        students = [row.student for row in rows if row.state == "graded"]
        steps = track(pack_feedback(classroom, week, students, draft), "Feedback", total=len(students), transient=True)
        problems = list(filter(None, steps))
    print(f"Wrote {path}, with the feedback of {len(students) - len(problems)}. {tally(rows)}")
    finish([*problems, *held_back(row for row in rows if row.state not in ("not due", "not imported"))])


def page(week: Week, to: Target = None) -> None:
    """Write a page for staff: marks by exercise, the commonest findings and a speed ranking."""
    from autograder.classroom.overview.page import write_page

    classroom, path = open_classroom(week), to or Path(f"{week}-class.html")
    with file_to_write("page", path) as draft:
        write_page(classroom, week, draft)
    print(f"Wrote {path}.")


def handout(
    weeks: Annotated[list[str] | None, typer.Argument(metavar="[WEEK]...", help="Default: every week.")] = None,
    to: Target = None,
) -> None:
    """Write a zip for students: released notebooks, the site and a checker, with no solutions or hidden tests."""
    from autograder.authoring.handout import write_handout

    path = to or Path("handout.zip")
    with file_to_write("handout", path) as draft:
        write_handout(Course.find(), [*map(week_name, weeks or ())], draft)
    print(f"Wrote {path}. Its README tells students how to start.")
