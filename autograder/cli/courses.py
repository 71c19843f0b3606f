"""`build` and `init`."""

from pathlib import Path
from typing import Annotated

import typer

from autograder.course import Course
from autograder.progress.shipped import record_release


def build(
    notebooks: Annotated[list[str] | None, typer.Argument(help="Starts of notebook names. Default: all.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit with 1 if a file is out of date.")
    ] = False,
) -> None:
    """Fill source/ from kernels_solution/ and the exercises' data, and regenerate release/.

    In a course folder, the files that it replaces are kept in backups/.
    """
    from autograder.authoring.build import build as build_course

    stale = build_course(Course.find(), notebooks or (), check)
    for name in stale:
        print(f"{'Out of date' if check else 'Wrote'}: {name}")
    if not stale:
        print("Everything is up to date.")
    elif check:
        print("Run `kernel-course build`.")
        raise typer.Exit(1)


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a fresh course folder for an instructor, with a gradebook and an exchange."""
    from autograder.classroom.commands import create_course

    record_release(create_course(Course.shipped(), folder.absolute()))
    print(f"Made {folder}. In it, `kernel-course class handout` makes the students' copy.")
