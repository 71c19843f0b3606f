"""`list` and `check`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from autograder.cli.options import CardOption, DeviceOption, JsonOption
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.judge import Judge
from autograder.judge.searching import chosen_points, save_inputs
from autograder.lessons.catalog import lesson_of
from autograder.report.content import correctness_report
from autograder.report.data import as_data
from autograder.report.speed import speed_report
from autograder.report.text import as_text
from autograder.submission.reading import answer_in


def list_exercises(as_json: JsonOption = False) -> None:
    """List the exercises."""
    rows = [
        {
            "id": exercise.id,
            "week": exercise.week,
            "notebook": Path(exercise.notebook).name,
            "language": exercise.language,
        }
        for exercise in all_exercises().values()
    ]
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    table = Table("exercise", "week", "notebook", "language", "marks", box=None)
    for row, exercise in zip(rows, all_exercises().values(), strict=True):
        speed = f" + {exercise.speed.marks}" if exercise.speed and exercise.speed.marks else ""
        table.add_row(*map(str, row.values()), f"{exercise.marks}{speed}")
    Console().print(table)


def check(
    exercise_id: Annotated[str, typer.Argument(metavar="ID")],
    file: Annotated[
        Path | None,
        typer.Argument(
            help="FILE.py or FILE.cu, with the other beside it, or a saved notebook. Default: the reference."
        ),
    ] = None,
    device: DeviceOption = "auto",
    card: CardOption = None,
    as_json: JsonOption = False,
    shape: Annotated[str | None, typer.Option(help="Check this shape alone, such as m=33,k=70.")] = None,
    random: Annotated[int, typer.Option(metavar="N", help="Check N random shapes that the exercise allows.")] = 0,
    seed: Annotated[int, typer.Option(help="Draw other values, and other random shapes.")] = 0,
    save: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Save a failing case's inputs.")] = None,
) -> None:
    """Run an exercise's visible checks on an answer. Exits with 0 if it is correct, and 1 if not."""
    exercise = find_exercise(exercise_id)
    path = file or Course.find().solution_path(exercise_id)
    answer = answer_in(exercise, path)
    points = chosen_points(exercise, shape, random, seed)
    home = lesson_of(exercise.notebook)
    chosen = card or (home.manifest.card if home else None)
    with Judge(device, card=chosen) as judge:
        if device == "gpu" and chosen and judge.gpu is None:
            advice = "Leave out --card, or --device gpu." if card else "Its lesson names that. Leave out --device gpu."
            raise CourseError(f"This GPU is no {judge.card().name}. {advice}")
        verdict = judge.check(exercise, answer, points, seed)
        is_timed = verdict.passed and not points and exercise.speed
        speed = judge.speed(verdict) if is_timed else None
    saved = save_inputs(verdict.failure, save) if save else None
    data = as_data(verdict, speed) | ({"saved": str(saved)} if saved else {})
    if as_json:
        print(json.dumps(data, indent=1))
    else:
        if file is None:
            print(f"Checking the reference solution, {path}")
        print(as_text(correctness_report(verdict, saved=saved)))
        if speed:
            print(as_text(speed_report(speed)))
    raise typer.Exit(0 if data["passed"] else 1)
