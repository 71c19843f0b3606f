"""Find the shapes at which an answer changes path: each path is likeliest to be wrong at the edge of its range."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from autograder.exercises.model import KernelExercise
from autograder.judge import choosing
from autograder.judge.choosing import Point

_TRITON_BATCH = 2  # shapes planned at a time, since each may be a compilation
_MAX_COMPILATIONS = 5  # along one chain, for a Triton answer that compiles its sizes in


@dataclass(frozen=True)
class Path:
    """What an answer does for one shape."""

    design: object  # its kernels and tilings
    code: object  # their exact instructions
    lines: Callable[[], object]  # works out which of them run


# For each shape up to the first that cannot be planned, what the answer does.
PathFinder = Callable[[Sequence[Point]], list[Path]]


def boundaries(exercise: KernelExercise, find: PathFinder) -> Iterator[Point]:
    """The shapes on both sides of each change of design with size, and the least aligned shape that takes each path."""
    for chain in choosing.size_chains(exercise):
        for (larger, path), (smaller, other) in pairwise(_followed(exercise, chain, find)):
            if path is None or other is None or path.design != other.design:
                yield from (larger, *choosing.just_above(smaller), smaller)
    for chain in choosing.alignment_chains(exercise):
        taken = set[object]()
        for point, path in _followed(exercise, chain, find):
            signature = path and (path.design, path.lines())
            if signature not in taken:
                taken.add(signature)
                yield point


def _followed(
    exercise: KernelExercise, chain: Sequence[Point], find: PathFinder
) -> Iterator[tuple[Point, Path | None]]:
    """Each shape with its path. A shape that cannot be planned has None."""
    codes, start = set[object](), 0
    while start < len(chain) and (exercise.language == "cuda" or len(codes) < _MAX_COMPILATIONS):
        batch = chain[start : start + (_TRITON_BATCH if exercise.language == "triton" else len(chain))]
        paths: list[Path | None] = [*find(batch)]
        codes.update(path.code for path in paths if path)
        paths += [None] * (len(paths) < len(batch))
        yield from zip(batch, paths, strict=False)
        start += len(paths)
