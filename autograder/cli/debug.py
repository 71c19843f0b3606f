"""`debug`."""

from pathlib import Path
from typing import Annotated

import typer

from autograder.cli.options import CardOption
from autograder.course import Course
from autograder.exercises import find_exercise
from autograder.findings import AnswerError
from autograder.judge.judge import Judge
from autograder.judge.searching import chosen_points
from autograder.judge.verdict import Failure
from autograder.lessons.catalog import lesson_of
from autograder.report.content import failure_report
from autograder.report.text import as_text
from autograder.submission.reading import answer_in


def debug(
    exercise_id: Annotated[str, typer.Argument(metavar="ID")],
    file: Annotated[
        Path | None, typer.Argument(help="FILE.py or FILE.cu, or a saved notebook. Default: the reference.")
    ] = None,
    card: CardOption = None,
    shape: Annotated[str | None, typer.Option(help="Use this shape, such as m=33,k=70.")] = None,
    seed: Annotated[int, typer.Option(help="Draw other values.")] = 0,
    do: Annotated[str | None, typer.Option(help="Carry out these commands, print the view, and exit.")] = None,
) -> None:
    """Step through an answer's failing case on the simulator. It reads commands; `help` lists them."""
    from autograder.debugger.session import Debugger
    from autograder.debugger.subject import require_kernel, subject_of
    from autograder.debugger.terminal import converse, text_after

    exercise = require_kernel(find_exercise(exercise_id))
    answer = answer_in(exercise, file or Course.find().solution_path(exercise_id))
    points, home = chosen_points(exercise, shape, 0, seed), lesson_of(exercise.notebook)
    with Judge("sim", card=card or (home.manifest.card if home else None)) as judge:
        verdict = judge.check(exercise, answer, points, seed)
        try:
            debugger = Debugger(subject_of(verdict, judge.sandbox, points))
        except AnswerError as error:
            print(as_text(failure_report(exercise_id, answer, verdict.failure or Failure(error.finding))))
            raise typer.Exit(1) from None
        print(text_after(debugger, do or ""))
        if do is None:
            converse(debugger)
