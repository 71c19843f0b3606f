"""`class`: from the handout to exported grades. Its other commands are in the class_*.py beside this."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from autograder.cli.class_common import (
    Encoding,
    Section,
    Target,
    WeekOrTerm,
    Zone,
    default_path,
    file_to_write,
    finish,
    named_students,
    open_classroom,
    printable,
    standings_of,
    tally,
    totals_of,
)
from autograder.cli.options import Week, week_name
from autograder.course import Course, CourseError

if TYPE_CHECKING:
    from autograder.classroom.records.standing import Standing


def import_(
    week: Week,
    download: Annotated[Path, typer.Argument(metavar="DOWNLOAD", help="The LMS's zip, or that zip unpacked.")],
    times: Annotated[Path | None, typer.Option(help="Moodle's worksheet, or a table of submission times.")] = None,
    zone: Zone = None,
    encoding: Encoding = None,
    drafts: Annotated[bool, typer.Option("--drafts", help="Take what Moodle's worksheet calls a draft, too.")] = False,
) -> None:
    """Put a Canvas, Moodle or Gradescope download into submitted/. Exits with 1 if something in it was not taken."""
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
    from autograder.classroom.records import intake

    classroom = open_classroom(week)
    with classroom.lock():
        found = named_students(classroom, students)
        for student in found:
            intake.accept(classroom, week, student)
        _show([row for row in standings_of(classroom, week) if row.student in found])


def status(week: WeekOrTerm = None, section: Section = None) -> None:
    """Show each student's score and status, for one assignment or for the term."""
    classroom = open_classroom(week)
    if week:
        _show(rows := standings_of(classroom, week, section))
        print(tally(rows))
        return
    totals = totals_of(classroom, section)
    print(f"{'':24}", *(f"{row.assignment:>12}" for row in totals[0].standings), f"{'total':>8}")
    for total in totals:
        scores = (row.state if row.score is None else _out_of(row) for row in total.standings)
        percent = "" if total.percent_so_far is None else f"{total.percent_so_far:.1f}%"
        print(f"{total.who.student:24}", *(f"{score:>12}" for score in scores), f"{percent:>8} ", total.state)
    print(tally(totals))


def _show(rows: Sequence["Standing"]) -> None:
    for row in rows:
        slipped = f", of which slip days: {row.slip_days}" if row.slip_days else ""
        late = f"Days late: {row.days_late}{slipped}." if row.days_late else ""
        notes = filter(None, (late, *map(printable, row.notes[:3])))
        print(f"{row.student:24} {_out_of(row):>10}  {row.state:12}", *notes)


def _out_of(row: "Standing") -> str:
    return "" if row.score_so_far is None else f"{round(row.score_so_far, 2):g}/{row.max_score:g}"


def markers(
    week: Week,
    names: Annotated[list[str] | None, typer.Argument(metavar="[MARKER]...", help="Default: those last named.")] = None,
    to: Target = None,
) -> None:
    """Divide the unmarked answers among markers, and write them as a table in which to enter marks."""
    from autograder.classroom.lms.marks import marking_sheet
    from autograder.classroom.lms.tables import write_table
    from autograder.classroom.records.marking import unmarked_answers
    from autograder.classroom.records.store import Marking

    classroom, path = open_classroom(week), to or Path(f"{week}-marks.csv")
    with classroom.lock(), file_to_write("markers", path) as draft:
        rows, marking = standings_of(classroom, week), Marking.load(classroom.root, week)
        if names and set(names) != set(marking.markers):
            Marking(markers=[*dict.fromkeys(names)]).save(classroom.root, week)
        with classroom.gradebook() as gradebook:
            answers = unmarked_answers(classroom, gradebook, rows)
        write_table(draft, marking_sheet(week, answers))
    print(f"Wrote {path}, with {len(answers)} to mark.")
    for marker, count in Counter(answer.marker for answer in answers if answer.marker).items():
        print(printable(f"{marker}: {count}"))


def marks(
    week: Week, file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or .xlsx.")], encoding: Encoding = None
) -> None:
    """Enter marks and comments from a table. If a row is bad, none is entered."""
    from autograder.classroom.lms.marks import enter_marks

    classroom = open_classroom(week)
    with classroom.lock():
        entered = enter_marks(classroom, week, file, encoding)
    if entered.replaced:
        print("Replaced:", *entered.replaced, sep="\n  ")
    print(f"Entered {entered.marks} marks and {entered.comments} comments. {tally(standings_of(classroom, week))}")


def export(
    week: WeekOrTerm = None,
    lms: Annotated[Literal["canvas", "moodle"] | None, typer.Option(help="Default: a table with every detail.")] = None,
    column: Annotated[str | None, typer.Option(help="The assignment's name in Canvas. Default: WEEK.")] = None,
    section: Section = None,
    to: Target = None,
) -> None:
    """Write the final grades of an assignment or the term as CSV. Exits with 1 if some were held back."""
    from autograder.classroom.lms import exports
    from autograder.classroom.lms.tables import write_table
    from autograder.classroom.records.store import LatePolicy

    if not week and (column or lms == "moodle"):
        raise CourseError(f"{'--column' if column else 'A Moodle worksheet'} is for one assignment. Name it.")
    classroom = open_classroom(week)
    path = to or default_path(classroom, week, f"{lms or 'grades'}.csv", section)
    with file_to_write("export", path) as draft:
        if not week:
            counts = tally(totals := totals_of(classroom, section))
            result = exports.canvas_term_export(classroom, totals) if lms else exports.term_export(totals)
        else:
            if column and lms == "canvas":
                LatePolicy.load(classroom.root, week).changed(canvas_column=column).save(classroom.root, week)
            counts = tally(rows := standings_of(classroom, week, section))
            if lms == "canvas":
                result = exports.canvas_export(classroom, rows, column)
            else:
                result = exports.moodle_export(classroom, rows) if lms else exports.plain_export(rows)
        write_table(draft, result.sheet)
    print(f"Wrote {path}. {counts}", *map(printable, result.notices), sep="\n")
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


def page(week: WeekOrTerm = None, section: Section = None, to: Target = None) -> None:
    """Write a page for staff, on the term or on one assignment: scores, findings, answers to mark and likely copies."""
    from autograder.classroom.overview.page import assignment_page, term_page

    classroom = open_classroom(week)
    path = to or default_path(classroom, week, "class.html", section)
    with file_to_write("page", path) as draft:
        if week:
            text = assignment_page(classroom, week, standings_of(classroom, week, section))
        else:
            text = term_page(totals_of(classroom, section))
        draft.write_text(text, encoding="utf-8")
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
