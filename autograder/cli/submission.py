"""`submission`."""

import hashlib
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from autograder.answer import Answer
from autograder.cli.options import DeviceOption
from autograder.course import Course, CourseError
from autograder.exercises import find_exercise
from autograder.exercises.model import KernelExercise
from autograder.judge.judge import Judge
from autograder.lessons.assignments import released_exercises
from autograder.progress.working_copy import default_folder
from autograder.report.content import correctness_report, failure_report
from autograder.report.text import as_text
from autograder.submission.boards import BOARD_CARDS, Board, boards_for
from autograder.submission.compiling import card_words, failure_on_card
from autograder.submission.export import export
from autograder.submission.reading import read_answer


def submission(
    exercise_id: Annotated[str, typer.Argument(metavar="ID")],
    file: Annotated[
        Path | None,
        typer.Argument(help="A saved notebook, or FILE.py with FILE.cu beside it. Default: your notebook in work/."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: submission_ID.py.")] = None,
    gpu: Annotated[str | None, typer.Option(help="Which of the board's cards to ask for.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Check your answer on the board's card, simulated unless you have it, and write one file for GPU MODE.

    Nothing is sent anywhere.
    """
    exercise, boards = find_exercise(exercise_id), boards_for(exercise_id)
    board = boards[0]
    assert isinstance(exercise, KernelExercise)
    card = next((name for name in board.gpus if gpu is None or name.lower() == gpu.lower()), None)
    if card is None:
        raise CourseError(f"The {board.name} board runs on {', '.join(board.gpus)}; not on {gpu}.")
    output = output or Path(f"submission_{exercise_id}.py")
    if output.exists() and not _is_as_written(output.read_bytes()):
        cause = "this command did not write it, or it has been edited since"
        raise CourseError(f"{output} exists, and {cause}. Choose another name with --output.")
    path = file or _working_copy(exercise)
    answer = read_answer(exercise, path)
    print(f"Reading {exercise_id} from {path}")
    with Judge(device, card=BOARD_CARDS[card]) as judge:
        board = _checked(judge, exercise, answer, boards)
        text = export(exercise_id, answer, board, card)
        if failure := failure_on_card(judge.sandbox, exercise, answer, board, card):
            print(f"On the board's card, the {card_words(card)}, it would fail:")
            print(as_text(failure_report(exercise_id, answer, failure)))
            print("No file was written.")
            raise typer.Exit(1)
    print(f"It compiles for the {card_words(card)}, on all {len(board.tested + board.timed)} of the board's shapes.")
    output.write_bytes(_with_checksum(text.encode()))
    print(f"Wrote {output}, for the {board.name} board on {card}.")
    if board.note:
        print(board.note)
    if board.is_open:
        print(f"Test it there with: popcorn-cli submit --mode test {shlex.quote(str(output))}")
    else:
        print("That board has closed. The file still runs on any machine with torch, Triton and a GPU that suits it.")


def _with_checksum(text: bytes) -> bytes:
    return text + f"# SHA-256 of the lines above: {hashlib.sha256(text).hexdigest()}\n".encode()


def _is_as_written(data: bytes) -> bool:
    return data == _with_checksum(b"".join(data.splitlines(keepends=True)[:-1]))


def _working_copy(exercise: KernelExercise) -> Path:
    course = Course.find()
    path = default_folder(course) / f"{released_exercises(course).get(exercise.id, exercise.notebook)}.ipynb"
    if not path.exists():
        raise CourseError(f"You have no working copy at {path}. Name your notebook or .py file after the id.")
    return path


def _checked(judge: Judge, exercise: KernelExercise, answer: Answer, boards: tuple[Board, ...]) -> Board:
    """Return the board, with the adapter under which the answer is right. Exit with 1 if there is none."""
    board = boards[0]
    verdict = judge.correctness(board.typed(exercise), answer)
    for other in boards[1:]:
        if verdict.passed:
            break
        converted = judge.correctness(other.typed(exercise), answer)
        # If both fail, the report is for the type that the kernel's parameters accept.
        if converted.passed or (converted.failure and converted.failure.finding.kind != "launch_error"):
            verdict, board = converted, other
    if verdict.failure and verdict.failure.needs_card:  # the board has chosen, so naming another card would mislead
        advice = f"It needs what the board's card, the {verdict.card.name}, lacks."
        finding = verdict.failure.finding.model_copy(update={"advice": advice})
        verdict = replace(verdict, failure=replace(verdict.failure, finding=finding))
    print(as_text(correctness_report(verdict)))
    if not verdict.passed:
        print("No file was written.")
        raise typer.Exit(1)
    return board
