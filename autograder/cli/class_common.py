"""What the `class` commands share: how each opens the course folder, and how each ends."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autograder.cli.options import week_name
from autograder.course import Course, CourseError
from autograder.stored import Outputs

if TYPE_CHECKING:
    from autograder.classroom.records.folder import Classroom
    from autograder.classroom.records.standing import Standing
    from autograder.classroom.records.totals import Total

Encoding = Annotated[str | None, typer.Option(help="Of a CSV file that is not UTF-8, UTF-16 or cp1252.")]
Section = Annotated[str | None, typer.Option(help="Only this section of the roster.")]
Target = Annotated[Path | None, typer.Option("--to", dir_okay=False, help="The file to write.")]
WeekOrTerm = Annotated[
    str | None,
    typer.Argument(
        metavar="[WEEK]", callback=lambda typed: typed and week_name(typed), help="Default: the whole term."
    ),
]
Zone = Annotated[str | None, typer.Option(help="A time zone, such as America/New_York.")]
_NO_STUDENTS = "There are no students yet. `kernel-course class roster FILE.csv` adds them."


def open_classroom(week: str | None = None) -> "Classroom":
    """Open the course folder that the command runs in. Refuse a `week` that its gradebook lacks."""
    from autograder.classroom.records.folder import Classroom

    classroom = Classroom.open(Course.find())
    if week is not None:
        classroom.notebooks(week)
    return classroom


@contextmanager
def file_to_write(command: str, path: Path) -> Iterator[Path]:
    """Yield a draft of the file. A name that is taken is refused before any work is done."""
    course = Course.find()
    if course.is_inside_wheel:
        raise CourseError("Run this in a course folder. `kernel-course init DIR` makes one.")
    if not path.parent.is_dir():
        raise CourseError(f"There is no folder {path.parent}.")
    with Outputs(course.root, command).writing(path) as draft:
        yield draft


def default_path(classroom: "Classroom", week: str | None, ending: str, section: str | None) -> Path:
    """Return a name such as hw1-grades.csv, or hw1-Evening-grades.csv, which no other section's file has."""
    from autograder.classroom.records.folder import digest
    from autograder.classroom.records.policies import find_section
    from autograder.classroom.records.store import Term

    parts = [week or "term"]
    if section:
        section = find_section(classroom, section)
        names = {each: re.sub(r"\W+", "_", each)[:40] for each in Term.load(classroom.root).sections.values()}
        parts.append(names[section])
        if sum(name.casefold() == names[section].casefold() for name in names.values()) > 1:
            parts.append(digest([section])[:6])
    return Path("-".join([*parts, ending]))


def standings_of(classroom: "Classroom", week: str, section: str | None = None) -> list["Standing"]:
    from autograder.classroom.records.policies import find_section
    from autograder.classroom.records.standing import standings

    section = section and find_section(classroom, section)
    with classroom.gradebook() as gradebook:
        if rows := [row for row in standings(classroom, gradebook, week) if section in (None, row.section)]:
            return rows
    raise CourseError(_NO_STUDENTS)


def totals_of(classroom: "Classroom", section: str | None = None) -> list["Total"]:
    from autograder.classroom.records.policies import find_section
    from autograder.classroom.records.totals import totals

    section = section and find_section(classroom, section)
    with classroom.gradebook() as gradebook:
        if rows := [row for row in totals(classroom, gradebook) if section in (None, row.who.section)]:
            return rows
    raise CourseError(_NO_STUDENTS)


def named_students(
    classroom: "Classroom",
    names: Sequence[str] | None,
    file: Path | None = None,
    encoding: str | None = None,
    week: str | None = None,
) -> list[str]:
    """Return the ids of the students that a command names, or that its table lists."""
    from autograder.classroom.lms.roster import StudentLookup, read_students

    if bool(names) == bool(file):
        raise CourseError("Give either students or --file.")
    if file:
        return read_students(classroom, file, encoding, week)
    with classroom.gradebook() as gradebook:
        lookup = StudentLookup(gradebook)
    if unknown := [lookup.why_not_found(name) for name in names or () if not lookup.find(name)]:
        raise CourseError("\n".join(unknown))
    return [*filter(None, map(lookup.find, names or ()))]


def tally(rows: Sequence["Standing"] | Sequence["Total"]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(row.state for row in rows).most_common()) + "."


def printable(text: str) -> str:
    """Replace control codes with spaces. A student's file name may hold some, which a terminal would obey."""
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)


def finish(problems: Iterable[str]) -> None:
    if lines := [printable(problem) for problem in problems]:
        typer.echo("\n".join(lines), err=True)
        raise typer.Exit(1)
