"""Draw shapes at random among those that an exercise allows."""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np

from autograder.exercises.model import KernelExercise
from autograder.exercises.shapes import Shapes, Size
from autograder.judge.choosing import ALIGNMENT, MIDDLING, Point
from autograder.judge.trial import Trial
from autograder.timing import bytes_moved

_MIXED_BYTES = 1 << 20
_MIXED_BITS = (11, 19)  # a mixed shape's wide sizes multiply to two to a power in this range
_MOST_OF_A_NARROW_SIZE = 3  # in steps: heads and batches
_EXTREME_SHARE = 0.4
_ALIGNMENTS = (1, 1, 1, 2, 4, 8, 16, 32, 128)


def random_point(exercise: KernelExercise, rng: np.random.Generator, room: int) -> Point:
    """Each size is spread evenly over its powers of two, and is often at or beside one. Their product fits `room`."""
    shapes = exercise.shapes[rng.integers(len(exercise.shapes))]
    own = _listed(shapes, rng)
    for name in rng.permutation(list(shapes.ranges)):
        size = shapes.ranges[name]
        most = max(min(size.most, room) // size.step, 1)
        steps = int((most + 1) ** rng.random())
        if rng.random() < 0.5:
            steps = (1 << steps.bit_length() - 1) * int(rng.choice([1, 1, 3])) + int(rng.integers(-1, 2))
        own[name] = max(min(max(steps, 1), most) * size.step, size.least)
        room //= own[name]
    return Point(shapes, own, _family(shapes, rng))


def mixed_points(exercise: KernelExercise, count: int) -> Iterator[Point]:
    """Middling shapes that combine lengths and alignments in no pattern. Every check draws the same ones."""
    rng = np.random.default_rng(0)
    for shapes in islice(cycle(exercise.shapes), count):
        for point in _mixed_point(shapes, rng).ladder(serial_first=False):
            if bytes_moved(Trial(exercise, point.case, [0], shapes_only=True).arguments) <= _MIXED_BYTES:
                yield point
                break


def _mixed_point(shapes: Shapes, rng: np.random.Generator) -> Point:
    own = _listed(shapes, rng)
    wide = [name for name, size in shapes.ranges.items() if size.large >= MIDDLING]
    total = rng.uniform(*_MIXED_BITS) + 3 * max(len(wide) - 2, 0)  # a third size adds reuse more than data
    bits = dict(zip(wide, total * rng.dirichlet([6] * len(wide)), strict=True)) if wide else {}
    for name, size in shapes.ranges.items():
        if name in bits:
            about = min(int(2 ** bits[name]) * max(size.step // ALIGNMENT, 1), size.most)
            unit = math.lcm(size.step, int(rng.choice([each for each in _ALIGNMENTS if each <= about])))
        else:
            about, unit = size.step * int(rng.integers(1, _MOST_OF_A_NARROW_SIZE + 1)), size.step
        value = max(about // unit, 1) * unit
        own[name] = max(min(value, size.most - size.most % size.step), size.least)
    return Point(shapes, own, _family(shapes, rng))


def _listed(shapes: Shapes, rng: np.random.Generator) -> dict[str, Any]:
    """Draw each size that has a list of values. The others hold their places."""
    return {
        name: rule if isinstance(rule, Size) else rule[rng.integers(len(rule))] for name, rule in shapes.sizes.items()
    }


def _family(shapes: Shapes, rng: np.random.Generator) -> str:
    families = shapes.extremes if shapes.extremes and rng.random() < _EXTREME_SHARE else shapes.values
    return families[rng.integers(len(families))]
