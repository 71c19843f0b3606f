"""The `kernel-course` command. Each command imports what it needs when it runs, so that the others start quickly."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from autograder.cli import (
    answers,
    authoring,
    bench,
    class_copies,
    class_grading,
    class_systems,
    class_term,
    classes,
    courses,
    debug,
    demo,
    doctor,
    learning,
    profile,
    site,
    start,
    submission,
    updating,
    validate,
)
from autograder.cli.install import install, needing
from autograder.course import CourseError
from autograder.devices.gpu import NoGpuError
from autograder.exercises import UnknownExerciseError
from autograder.judge.verdict import RegradeError

app = typer.Typer(
    help="Learn GPU kernels in notebooks, and grade them with nbgrader.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(needing("teach", demo.demo))
app.command()(needing("lab", start.start))
app.command()(site.site)
app.command()(learning.status)
app.command()(learning.grade)
app.command()(learning.solution)
app.command()(updating.update)
app.command()(doctor.doctor)
app.command()(install)
app.command("list")(answers.list_exercises)
app.command()(answers.check)
app.command()(debug.debug)
app.command()(needing("teach", validate.validate))
app.command()(bench.bench)
app.command()(profile.profile)
app.command()(submission.submission)
app.command()(needing("teach", courses.build))
app.command()(needing("teach", courses.init))
app.command()(authoring.prove)

new_app = typer.Typer(help="Start a lesson or an exercise from a working example.", no_args_is_help=True)
new_app.command()(authoring.lesson)
new_app.command()(authoring.exercise)
app.add_typer(new_app, name="new")

class_app = typer.Typer(help="Run a class: roster, import, grade, export, feedback.", no_args_is_help=True)
class_app.command()(class_term.assign)
class_app.command()(classes.handout)
class_app.command()(class_term.roster)
class_app.command()(class_term.due)
class_app.command()(class_term.extend)
class_app.command()(class_term.slips)
class_app.command()(class_term.excuse)
class_app.command()(class_term.drop)
class_app.command("import")(classes.import_)
class_app.command()(class_grading.grade)
class_app.command()(classes.status)
class_app.command()(classes.accept)
class_app.command()(class_copies.copies)
class_app.command()(classes.markers)
class_app.command()(classes.marks)
class_app.command()(classes.export)
class_app.command()(classes.feedback)
class_app.command()(classes.page)
class_app.command()(class_systems.gradescope)
class_app.command()(class_systems.hub)
for _command in class_app.registered_commands:
    assert _command.callback
    _command.callback = needing("teach", _command.callback)
app.add_typer(class_app, name="class")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kernel-course {metadata.version('kernel-course')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release.")] = False,
) -> None:
    """The options that come before a command."""


def main() -> None:
    """Run the command. When it cannot do what was asked, print a message, not a traceback, and exit with 2."""
    try:
        app(prog_name="kernel-course")
    except NoGpuError as error:
        _refuse(f"There is no usable GPU: {error}. `kernel-course doctor` says more.")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (CourseError, UnknownExerciseError, RegradeError) as error:
        _refuse(str(error))


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)
