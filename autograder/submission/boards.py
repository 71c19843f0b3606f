"""GPU MODE's leaderboards, and how each one's tensors become the arguments of an exercise's launcher."""

from collections.abc import Callable
from dataclasses import dataclass

from autograder.cards import CARDS, Card
from autograder.course import CourseError
from autograder.exercises.cases import Case
from autograder.exercises.model import KernelExercise
from autograder.lessons.catalog import all_lessons

# By the name that a board gives the card. The NVFP4 contest called its B200 "NVIDIA".
BOARD_CARDS = {
    "A100": CARDS["a100"],
    "L4": Card("L4", arch=89, sm_count=58, shared_limit=99 << 10),
    "H100": CARDS["h100"],
    "B200": CARDS["b200"],
    "NVIDIA": CARDS["b200"],
}


@dataclass(frozen=True)
class Board:
    name: str
    gpus: tuple[str, ...]  # the first is the default
    is_open: bool
    adapter: str  # defines custom_kernel; {launcher} stands for the answer's function
    tested: tuple[Case, ...]
    timed: tuple[Case, ...]
    typed: Callable[[KernelExercise], KernelExercise] = lambda exercise: exercise  # with the types that it is handed
    note: str = ""  # printed once the file is written
    has_spaced_rows: bool = False  # if so, the adapter may call `_stand_ins`, from spaced_rows.py


def all_boards() -> dict[str, tuple[Board, ...]]:
    """Return the BOARDS of each lesson's boards.py: for an exercise, its board with each adapter, the best first."""
    listed = (each.module("boards").BOARDS for each in all_lessons() if each.files("boards.py"))
    return {name: boards for table in listed for name, boards in table.items()}


def boards_for(exercise_id: str) -> tuple[Board, ...]:
    known = all_boards()
    if exercise_id not in known:
        raise CourseError(f"{exercise_id} has no leaderboard. These have one: {', '.join(known)}.")
    return known[exercise_id]
