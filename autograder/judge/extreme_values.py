"""Choose, among the shapes that an answer has passed, those to run again on its exercise's extreme values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autograder.devices.simulator.forecast import Covered
from autograder.judge.choosing import Point, long_sizes

_LONG_BUDGET = 2e8  # in the simulator's units of work
_LEAST_COST = 5e7  # so that of two cheap shapes the one that covers more is taken


@dataclass(frozen=True)
class Passed:
    point: Point
    cost: float
    lines: frozenset[Covered]


def extreme_rounds(passed: Sequence[Passed]) -> Iterator[list[Point]]:
    """Yield rounds of shapes that together run every line, and the longest sums. Families take turns on each shape."""
    usable = [each for each in passed if each.point.shapes.extremes]
    points = list({each.point.case.shape: each.point for each in (*_longest(usable), *_covering(usable))}.values())
    for turn in range(max((len(point.shapes.extremes) for point in points), default=0)):
        yield [
            replace(point, values=families[(turn + index) % len(families)])
            for index, point in enumerate(points)
            for families in [point.shapes.extremes]
        ]


def _longest(passed: Sequence[Passed]) -> Iterator[Passed]:
    for shapes in {id(each.point.shapes): each.point.shapes for each in passed}.values():
        cheap = [each for each in passed if each.point.shapes is shapes and each.cost <= _LONG_BUDGET]
        for name, size in long_sizes(shapes).items():
            if cheap and not size.period:
                yield max(cheap, key=lambda each: each.point.own[name])


def _covering(passed: Sequence[Passed]) -> Iterator[Passed]:
    left = {line for each in passed for line in each.lines}
    while left:
        best = max(passed, key=lambda each: len(each.lines & left) / max(each.cost, _LEAST_COST))
        left -= best.lines
        yield best
