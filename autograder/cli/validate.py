"""`validate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from autograder.course import CourseError
from autograder.notebook_file import read_cells
from autograder.progress.migration import is_old


def validate(notebooks: Annotated[list[Path], typer.Argument(metavar="NOTEBOOK...")]) -> None:
    """Run notebooks as nbgrader's Validate button does. Exits with 1 if a visible check fails."""
    from autograder.classroom.records.folder import nbgrader_environment
    from autograder.classroom.validator import RecordingValidator

    for path in notebooks:
        read_cells(path)  # for its message on a file that is no notebook
        if is_old(path):
            raise CourseError(f"{path} is from an earlier release. Run `kernel-course update`, which keeps a backup.")
    os.environ.update(nbgrader_environment())
    validator = RecordingValidator()
    for path in notebooks:
        print(path, flush=True)
        validator.validate_and_print(str(path.absolute()))
    raise typer.Exit(0 if validator.all_passed else 1)
