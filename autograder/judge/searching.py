"""A learner's own search for a failing case: a shape of their choice or random ones, and a file of its inputs."""

import ast
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autograder.course import CourseError
from autograder.exercises.model import Exercise, KernelExercise
from autograder.judge.choosing import Point, locate
from autograder.judge.random_shapes import random_point
from autograder.judge.trial import case_bytes
from autograder.judge.verdict import Failure

Shape = Mapping[str, Any] | str  # {"m": 33, "k": 70}, or "m=33, k=70"

MAX_RANDOM_SHAPES = 1000
MAX_BYTES = 2 << 30  # of a case's arrays
_ROOM = (1 << 12, 1 << 22)  # the product of a random shape's sizes is at most a number in this range


def chosen_points(exercise: Exercise, shape: Shape | None, random: int, seed: int) -> list[Point]:
    """The given shape, and then so many random ones, smallest first. Raises CourseError for a bad request."""
    if not 0 <= seed < 2**64:
        raise CourseError(f"The seed is {seed}, and must be a whole number from 0 up, of at most 64 bits.")
    if not 0 <= random <= MAX_RANDOM_SHAPES:
        raise CourseError(f"A search tries from 1 to {MAX_RANDOM_SHAPES:,} random shapes, not {random:,}.")
    if shape is None and not random:
        return []
    if not isinstance(exercise, KernelExercise) or not exercise.shapes:
        raise CourseError(f"{exercise.id} has only its fixed cases, so it cannot be checked on other shapes.")
    rng = np.random.default_rng(seed)
    drawn = [random_point(exercise, rng, int(2 ** rng.uniform(*np.log2(_ROOM)))) for _ in range(random)]
    given = [] if shape is None else [_given_point(exercise, shape)]
    return given + sorted(drawn, key=lambda point: point.case.weight)


def _given_point(exercise: KernelExercise, shape: Shape) -> Point:
    try:
        point = locate(exercise, _parsed(shape) if isinstance(shape, str) else _plain(shape))
    except ValueError as error:
        raise CourseError(f"{exercise.id} cannot be checked on that shape: {error}.") from None
    if point.case.weight > MAX_BYTES**2 or _nbytes(exercise, point) > MAX_BYTES:
        raise CourseError(f"The arrays of {point.case.shape} take more than {MAX_BYTES >> 30} GiB, the limit.")
    return point


def _nbytes(exercise: KernelExercise, point: Point) -> int:
    try:
        return case_bytes(exercise, point.case)
    except MemoryError:
        return MAX_BYTES + 1


def _plain(sizes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: size.item() if isinstance(size, np.generic) else size for name, size in sizes.items()}


def _parsed(text: str) -> dict[str, Any]:
    """It takes a shape as a report prints it, such as "m = 100,003, k = 7" or "33 x 70"."""
    text = re.sub(r"\s+with \S+ values$", "", text.strip())
    if matrix := re.fullmatch(r"(\d+)\s*[x×]\s*(\d+)", text):
        return {"rows": int(matrix[1]), "cols": int(matrix[2])}
    start, *parts = re.split(r"(?:^|[\s,;]+)(\w+)\s*=\s*", text)
    if start or not parts or len(set(parts[::2])) < len(parts) // 2:
        raise ValueError("give each size once, as in m=33,k=70")
    return {name: _value(value) for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _value(text: str) -> Any:
    if re.fullmatch(r"\d{1,3}(,\d{3})+|\d+(_\d+)*", text):
        return int(text.replace(",", ""))
    return ast.literal_eval(text.title()) if text.lower() in ("true", "false") else text.strip("'\"")


def save_inputs(failure: Failure | None, path: Path) -> Path | None:
    """Write the failing case's arguments for `np.load`, under a numbered name if `path` is taken. Return that name."""
    if failure is None or failure.trial is None:
        return None
    arguments: dict[str, Any] = {name: value for name, value in failure.trial().given.items() if value is not None}
    stem = path.with_name(path.name.removesuffix(".npz"))
    names = (Path(f"{stem}{f'-{number}' if number > 1 else ''}.npz") for number in itertools.count(1))
    free = next(name for name in names if not name.exists() and not name.is_symlink())
    with free.open("xb") as file:
        np.savez(file, **arguments)
    return free
