"""What the `class` commands share: how each opens the course folder, and how each ends."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from autograder.course import Course, CourseError
from autograder.stored import Outputs

if TYPE_CHECKING:
    from autograder.classroom.records.folder import Classroom
    from autograder.classroom.records.standing import Standing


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


def standings_of(classroom: "Classroom", week: str) -> list["Standing"]:
    from autograder.classroom.records.standing import standings

    with classroom.gradebook() as gradebook:
        if rows := standings(classroom, gradebook, week):
            return rows
    raise CourseError("There are no students yet. `kernel-course class roster FILE.csv` adds them.")


def tally(rows: Sequence["Standing"]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(row.state for row in rows).most_common()) + "."


def printable(text: str) -> str:
    """Replace control codes with spaces. A student's file name may hold some, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def finish(problems: Iterable[str]) -> None:
    if lines := [printable(problem) for problem in problems]:
        typer.echo("\n".join(lines), err=True)
        raise typer.Exit(1)
