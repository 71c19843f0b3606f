"""`demo`."""

import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn
from rich.table import Column, Table

from autograder.cli.options import DeviceOption, week_name
from autograder.course import Course, CourseError
from autograder.devices.choice import DeviceChoice
from autograder.judge.judge import Judge
from autograder.shared_cache import CACHE_VARIABLE

if TYPE_CHECKING:
    from autograder.classroom.demo import Mark


def demo(
    device: DeviceOption = "auto",
    folder: Annotated[Path | None, typer.Option(help="Where to work. Default: a new temporary folder.")] = None,
    week: Annotated[str | None, typer.Option(help="The week to hand out. Default: the first.")] = None,
) -> None:
    """Release a week, submit sample work, autograde it and write feedback, all with real nbgrader."""
    from autograder.classroom.demo import Demo

    course = Course.shipped()
    week = week_name(week) if week else course.weeks("release")[0]
    if week not in course.weeks("release"):
        raise CourseError(f"The course has no {week}. It has: {', '.join(course.weeks('release'))}.")
    with Judge(device) as judge:
        name = judge.gpu.name if judge.gpu else "simulator"
        kind: DeviceChoice = "gpu" if judge.gpu else "sim"
    folder = folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="kernel-course-demo-"))
    os.environ.setdefault(CACHE_VARIABLE, str(folder / "compiled"))  # the samples share most of their answers
    run = Demo(course, folder, week, kind)
    console, began = Console(markup=False, highlight=False, soft_wrap=True), time.monotonic()
    console.print(f"Grading {len(run.students)} sample students on the {name}, in {folder}")
    columns = (SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        for line in progress.track(run.run(), total=run.step_count):
            console.print(f"{time.monotonic() - began:4.0f} s  {line}")
    marks = run.marks()
    console.print(_table(marks), markup=True, soft_wrap=False)
    console.print(f"Feedback pages: {run.feedback}/STUDENT/{week}/NOTEBOOK.html")
    if any(mark.awarded is None for row in marks.values() for mark in row.values()):
        raise CourseError(f"Some tests reached no verdict. The notebooks in {run.course.root / 'autograded'} say why.")


def _table(marks: Mapping[str, Mapping[str, "Mark"]]) -> Table:
    """Return the marks, with students across and exercises down. Speed marks follow correctness after a +."""
    headings = [Column(student.replace("_", "\n"), justify="right", no_wrap=True) for student in marks]
    table = Table(
        Column("exercise", no_wrap=True),
        *headings,
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        pad_edge=False,
        show_edge=False,
    )
    first = next(iter(marks.values()))
    for exercise_id in (name.removesuffix("-correct") for name in first if name.endswith("-correct")):
        if tests := [name for name in (f"{exercise_id}-correct", f"{exercise_id}-speed") if name in first]:
            table.add_row(exercise_id, *("+".join(_cell(row[name]) for name in tests) for row in marks.values()))
    totals = (f"{sum(mark.awarded or 0 for mark in row.values()):g}" for row in marks.values())
    table.add_row(f"total of {sum(mark.possible for mark in first.values()):g}", *totals, style="bold")
    table.caption = "Automatic marks: correctness + speed. Written answers are marked in Formgrader."
    return table


def _cell(mark: "Mark") -> str:
    if mark.awarded is None:
        return "[yellow]regrade[/]"
    return f"{mark.awarded:g}" if mark.awarded == mark.possible else f"[red]{mark.awarded:g}[/]"
