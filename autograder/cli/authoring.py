"""`new lesson`, `new exercise` and `prove`."""

from pathlib import Path
from textwrap import indent
from typing import Annotated, Literal

import typer

from autograder.cli.options import DeviceOption, week_name
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises, find_exercise, own_exercises
from autograder.judge.judge import Judge
from autograder.lessons.catalog import lesson_of

LanguageOption = Annotated[Literal["cuda", "triton", "python"], typer.Option(help="What the answer is written in.")]


def lesson(
    name: Annotated[str, typer.Argument(help="Its notebook's name, without .ipynb.")],
    week: Annotated[str, typer.Option(callback=week_name, help="The assignment that it is part of, new or not.")],
    title: Annotated[str, typer.Option(help="Default: from its name.")] = "",
    exercise: Annotated[str, typer.Option(metavar="ID", help="Its first exercise. Default: from its name.")] = "",
    language: LanguageOption = "cuda",
) -> None:
    """Write a working lesson for you to change: a notebook, a quiz, a figure, and an exercise with its proof."""
    from autograder.authoring.scaffold import new_lesson

    course = Course.find()
    _announce(course, new_lesson(course, week, name, title, exercise, language))


def exercise(
    exercise_id: Annotated[str, typer.Argument(metavar="ID")],
    lesson: Annotated[str, typer.Option(metavar="NAME", help="The name of the notebook to add it to.")],
    language: LanguageOption = "cuda",
) -> None:
    """Add a working exercise to a lesson for you to change, with its solution and its proof."""
    from autograder.authoring.scaffold import new_exercise

    course = Course.find()
    _announce(course, new_exercise(course, lesson, exercise_id, language))


def _announce(course: Course, paths: list[Path]) -> None:
    for path in paths:
        print(f"Wrote: {path.relative_to(course.root)}")
    notebook = next(path.stem for path in paths if path.suffix == ".ipynb")
    print(f"Make them your own. Then run `kernel-course build {notebook}` and `kernel-course prove`.")


def prove(
    exercise_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Default: your own exercises, or else all.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Grade an exercise's reference, its stub, and the answers in its proof. Exits with 1 if one fares otherwise."""
    from autograder.authoring import proofs

    course, failures = Course.find(), 0
    if not course.notebooks("source"):
        raise CourseError("The proofs are with the solutions, and those are not here.")
    with Judge(device) as judge:
        for each in map(find_exercise, exercise_ids or own_exercises() or all_exercises()):
            print(each.id)
            home = lesson_of(each.notebook)
            judge.choose_card(home.manifest.card if home else None)
            for outcome in proofs.prove(judge, course, each):
                print(f"  {'FAILED' if outcome.problem else 'ok'}: {outcome.title}", flush=True)
                if outcome.problem:
                    print(indent(outcome.problem, "      "))
                    failures += 1
    raise typer.Exit(1 if failures else 0)
