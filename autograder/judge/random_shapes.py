"""Draw shapes at random among those that an exercise allows."""

import math
from collections.abc import Iterator
from itertools import cycle, islice, permutations, takewhile
from typing import Any

import numpy as np

from autograder.exercises.model import KernelExercise
from autograder.exercises.shapes import Shapes, Size
from autograder.judge.choosing import ALIGNMENT, MIDDLING, Point, long_sizes, top
from autograder.judge.trial import case_bytes

_MIXED_BYTES = 1 << 20
_MIXED_BITS = (11, 19)  # a mixed shape's wide sizes multiply to two to a power in this range
_MOST_OF_A_NARROW_SIZE = 3  # in steps: heads and batches
_SPREAD_BYTES = (1 << 18, 1 << 27)
_HALVINGS_AT_ONCE = 3
_EXTREME_SHARE, _JUST_OVER_SHARE = 0.4, 0.3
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
            if case_bytes(exercise, point.case) <= _MIXED_BYTES:
                yield point
                break


def spread_points(exercise: KernelExercise, count: int) -> Iterator[tuple[Point, int]]:
    """Shapes from all over the sizes' ranges, often at their ends, with their bytes. Every check draws the same."""
    rng = np.random.default_rng(1)
    drawn = (_spread_point(shapes, rng) for shapes in islice(cycle(exercise.shapes), 20 * count))
    sized = ((point, _bytes_up_to(_SPREAD_BYTES[1], exercise, point)) for point in drawn)
    return islice(((point, nbytes) for point, nbytes in sized if _SPREAD_BYTES[0] <= nbytes <= _SPREAD_BYTES[1]), count)


def corner_points(exercise: KernelExercise) -> Iterator[Point]:
    """Shapes with a long sum at its longest, one other size as large as fits, and the rest at their least."""
    for shapes in exercise.shapes[:1]:
        ranges, sums = shapes.ranges, [name for name, size in long_sizes(shapes).items() if not size.period]
        least = _listed(shapes, np.random.default_rng(0)) | {name: _allowed(size, 1) for name, size in ranges.items()}
        for name, other in (pair for pair in permutations(ranges, 2) if pair[0] in sums):
            longest = Point(shapes, least | {name: _allowed(ranges[name], ranges[name].most)}, shapes.values[0])
            size = ranges[other]
            widths = (_allowed(size, size.most >> shift) for shift in reversed(range(size.most.bit_length())))
            widened = (longest.resized(**{other: width}) for width in widths)
            yield from [*takewhile(lambda x: case_bytes(exercise, x.case) <= _SPREAD_BYTES[1], widened)][-1:]


def _bytes_up_to(most: int, exercise: KernelExercise, point: Point) -> int:
    """Return a shape's bytes, or any number over `most`. A vast one is never laid out, which might allocate it."""
    ladder = [point]
    while math.prod(ladder[-1].own[x] for x in point.shapes.ranges) > most and (half := ladder[-1].halved(False)):
        ladder.append(half)
    for each in ladder[::_HALVINGS_AT_ONCE][::-1]:
        if (nbytes := case_bytes(exercise, each.case)) > most:
            break
    return nbytes


def _spread_point(shapes: Shapes, rng: np.random.Generator) -> Point:
    own = _listed(shapes, rng)
    for name, size in shapes.ranges.items():
        about = int(size.step * (size.most / size.step) ** np.clip(rng.uniform(-0.1, 1.2), 0, 1))
        own[name] = _just_over(size, about) if rng.random() < _JUST_OVER_SHARE else _aligned(size, about, rng)
    return Point(shapes, own, shapes.values[rng.integers(len(shapes.values))])


def _just_over(size: Size, about: int) -> int:
    """Return an allowed size that is one step more than a round number under `about`."""
    unit = 1 << max((about // size.step).bit_length() - 3, 0)
    return _allowed(size, ((about // size.step - 1) // unit * unit + 1) * size.step)


def _aligned(size: Size, about: int, rng: np.random.Generator) -> int:
    """Return an allowed size a little under `about`, with an alignment that is drawn."""
    return _allowed(size, about, int(rng.choice([x for x in _ALIGNMENTS if x <= about])))


def _allowed(size: Size, about: int, alignment: int = 1) -> int:
    unit = math.lcm(size.step, alignment)
    return max(min(max(about // unit, 1) * unit, top(size)), size.least)


def _mixed_point(shapes: Shapes, rng: np.random.Generator) -> Point:
    own = _listed(shapes, rng)
    wide = [name for name, size in shapes.ranges.items() if size.large >= MIDDLING]
    total = rng.uniform(*_MIXED_BITS) + 3 * max(len(wide) - 2, 0)  # a third size adds reuse more than data
    bits = dict(zip(wide, total * rng.dirichlet([6] * len(wide)), strict=True)) if wide else {}
    for name, size in shapes.ranges.items():
        if name in bits:
            own[name] = _aligned(size, min(int(2 ** bits[name]) * max(size.step // ALIGNMENT, 1), size.most), rng)
        else:
            own[name] = _allowed(size, size.step * int(rng.integers(1, _MOST_OF_A_NARROW_SIZE + 1)))
    return Point(shapes, own, _family(shapes, rng))


def _listed(shapes: Shapes, rng: np.random.Generator) -> dict[str, Any]:
    """Draw each size that has a list of values. The others hold their places."""
    return {
        name: rule if isinstance(rule, Size) else rule[rng.integers(len(rule))] for name, rule in shapes.sizes.items()
    }


def _family(shapes: Shapes, rng: np.random.Generator) -> str:
    families = shapes.extremes if shapes.extremes and rng.random() < _EXTREME_SHARE else shapes.values
    return families[rng.integers(len(families))]
