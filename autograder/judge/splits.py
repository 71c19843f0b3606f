"""Find the shapes at which an answer that splits a sum among blocks is likeliest to leave a block with nothing to do.

Such a grid grows with the sum's length until it reaches a cap, which often falls as the other sizes fill the card. Just
beyond that length, shares that are rounded up to whole tiles use up the sum before the last blocks have had any.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from autograder.exercises.model import KernelExercise
from autograder.judge import choosing
from autograder.judge.boundaries import PathFinder, affordable
from autograder.judge.choosing import Point

_SPLITS = 64  # a cap of a quarter to a half of this shows the rounding, and is quick to run
_LENGTHS_PER_DOUBLING, _DOUBLINGS = 64, 8

_Grids = Callable[[Point], frozenset[int]]  # the number of blocks in each launch


def spare_splits(exercise: KernelExercise, find: PathFinder) -> Iterator[Point]:
    def grids(point: Point) -> frozenset[int]:
        return next((path.blocks for path in find([point])), frozenset())

    for shapes in exercise.shapes[:1]:
        for name, chain in zip(choosing.long_sizes(shapes), choosing.size_chains(exercise), strict=False):
            if not shapes.ranges[name].period and grids(chain[0]) != grids(chain[-1]):
                capped = _capped(exercise, name, affordable(exercise, chain[::-1]), grids)
                yield from _just_capped(capped, name, grids) if capped else ()


def _capped(exercise: KernelExercise, name: str, chain: list[Point], grids: _Grids) -> Point | None:
    """Return a shape whose grid would not grow if this size were doubled. The chain runs from short to long."""
    if len(chain) < 2:
        return None
    many = _SPLITS * max(grids(chain[0]), default=0)
    split = bisect_left(chain, True, 1, len(chain) - 1, key=lambda point: max(grids(point), default=0) >= many)
    for shorter, longer in (chain[split - 1 : split + 1], chain[-2:]):

        def is_capped(point: Point, length: int = shorter.own[name]) -> bool:
            return grids(point) == grids(point.resized(**{name: length}))

        widths = affordable(exercise, choosing.widened(longer))
        if is_capped(widths[-1]):
            narrowest = widths[0] if is_capped(widths[0]) else widths[bisect_left(widths, True, key=is_capped)]
            return narrowest.resized(**{name: shorter.own[name]})
    return None


def _just_capped(capped: Point, name: str, grids: _Grids) -> Iterator[Point]:
    """Yield the shortest shape with this grid, and one that is half as long again."""
    shares = (
        2 ** (step / _LENGTHS_PER_DOUBLING - _DOUBLINGS) for step in range(_DOUBLINGS * _LENGTHS_PER_DOUBLING + 1)
    )
    points, cap = [choosing.scaled(capped, name, share) for share in shares], grids(capped)
    if grids(points[0]) != cap:
        shortest = points[bisect_left(points, True, key=lambda point: grids(point) == cap)]
        yield from (shortest, choosing.scaled(shortest, name, 1.5))
