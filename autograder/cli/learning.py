"""`status`, `grade` and `solution`: a self-learner's commands."""

import json
import sys
from itertools import groupby
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autograder.cli.options import DeviceOption, FolderOption, JsonOption, Week
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise
from autograder.progress import log, working_copy
from autograder.progress.summary import Summary, marks_of


def status(
    folder: FolderOption = None,
    everything: Annotated[bool, typer.Option("--all", help="List the weeks that you have not begun too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what you have passed, your best speeds, and what to do next."""
    if folder and not folder.is_dir():
        raise CourseError(f"There is no folder {folder}.")
    course = Course.find()
    folder = folder or working_copy.default_folder(course)
    entries, damaged = log.read(folder)
    for place in damaged:
        print(f"Skipped {place}, which is damaged.", file=sys.stderr)
    summary = Summary.of(course, folder, entries)
    if as_json:
        print(json.dumps(summary.as_data()))
        return
    absent = "" if folder.is_dir() else ", which does not exist yet"
    print(f"Your progress in {summary.folder}{absent}:\n")
    console = Console(highlight=False, markup=False)
    for week, group in groupby(summary.standings, key=lambda standing: standing.exercise.week):
        rows = list(group)
        console.print(f"Week {week}: {sum(row.passed for row in rows)} of {len(rows)} passed", style="bold")
        if everything or any(row.entries for row in rows):
            table = Table("exercise", "state", "marks", "best speed", box=None, padding=(0, 0, 0, 2))
            for row in rows:
                colour = "green" if row.passed else "red" if row.entries else "dim"
                table.add_row(
                    row.exercise.id, Text(row.state, colour), "{:g} of {}".format(*marks_of(row)), row.best_speed
                )
            console.print(table)
    print("\nNext:", *summary.next, sep="\n  ")


def grade(week: Week, folder: FolderOption = None, device: DeviceOption = "auto") -> None:
    """Run a week's hidden tests on your saved notebooks. Exits with 1 if any mark is missing."""
    from autograder.classroom.self_grading import grade_week

    course, earned, possible = Course.find(), 0.0, 0.0
    folder = folder or working_copy.default_folder(course)
    for notebook in grade_week(course, folder if folder.resolve().name == week else folder / week, week, device):
        print(notebook.name, *notebook.notes, sep="\n  ", flush=True)
        for test in notebook.tests:
            marks = "no verdict" if test.marks is None else f"{test.marks:g} of {test.out_of:g}"
            details = [] if test.marks == test.out_of else test.report.splitlines()
            if not test.attempted:
                marks, details = f"{marks}, not attempted", []
            print(f"  {test.test}: {marks}", *details, sep="\n      ", flush=True)
            earned, possible = earned + (test.marks or 0), possible + test.out_of
    print(f"{week}: {earned:g} of {possible:g} automatic marks")
    raise typer.Exit(0 if earned == possible else 1)


def solution(exercise_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Show an exercise's reference solution, and why it works."""
    from rich.markdown import Markdown
    from rich.syntax import Syntax

    from autograder.classroom.regions import without_markers
    from autograder.judge.bench import rungs

    exercise, course, console = find_exercise(exercise_id), Course.find(), Console(highlight=False, markup=False)
    if not course.solutions.is_dir():
        raise CourseError("This copy of the course has no solutions. In a class, your instructor holds them.")
    path, answer = course.solution_path(exercise.id), course.solution(exercise.id)
    if path.with_suffix(".md").exists():  # an instructor's own exercise may have none
        console.print(Markdown(path.with_suffix(".md").read_text(encoding="utf-8-sig")))
    for suffix, language, code in ((".cu", "cuda", answer.cuda), (".py", "python", answer.python)):
        if code:
            console.rule(path.with_suffix(suffix).name)
            listing = Syntax("", language, theme="ansi_dark").highlight(without_markers(code))
            console.print(listing, soft_wrap=True, end="")
    if further := [name for name in rungs(course, exercise.id) if name != exercise.id]:
        print(f"\nOther rungs, in {path.parent}: {', '.join(further)}")
