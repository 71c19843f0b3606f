"""Choose shapes among those that an exercise allows: large ones, smaller ones like them, and those at an edge."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from autograder.exercises.cases import Case
from autograder.exercises.model import KernelExercise
from autograder.exercises.shapes import Shapes, Size

ALIGNMENT = 16  # a size that is a multiple of this takes the vector paths, and Triton compiles for it anew
_THIN = (3, 5, 7)  # steps of the sizes beside a long one
_FEW = 64  # a size with no more steps than this gets no long shape of its own
MIDDLING = 256
_SEVERAL, _OVER_A_TILE = 13, 135
_LARGEST_SHARE = 8192
_MOST_ALIGNED = 4096
_SHORTEST_SUM = 256  # serial sizes are halved first, down to about this


@dataclass(frozen=True)
class Point:
    """One of an exercise's shapes."""

    shapes: Shapes
    own: Mapping[str, Any]
    values: str

    @property
    def case(self) -> Case:
        return self.shapes.case(self.values, self.own)

    @property
    def specialization(self) -> object:
        """What Triton compiles anew for: each listed value, and whether each other size is 1 or aligned."""
        ranges = self.shapes.ranges
        return tuple((x == 1, x % ALIGNMENT == 0) if name in ranges else x for name, x in self.case.sizes.items())

    def resized(self, **sizes: int) -> "Point":
        return replace(self, own={**self.own, **sizes})

    def halved(self, serial_first: bool = True) -> "Point | None":
        """The shape with its longest size halved, and as ragged as before. None if it is as small as can be."""
        ranges, halves = self.shapes.ranges, self._halves()
        sums = {name: half for name, half in halves.items() if not ranges[name].period and half >= _SHORTEST_SUM}
        return self._with_longest((serial_first and sums) or halves)

    def narrowed(self) -> "Point | None":
        """The shape with its longest parallel size halved. None if none can be."""
        return self._with_longest({name: x for name, x in self._halves().items() if self.shapes.ranges[name].period})

    def _halves(self) -> dict[str, int]:
        halves = {name: _half(size, self.own[name]) for name, size in self.shapes.ranges.items()}
        return {name: half for name, half in halves.items() if half < self.own[name]}

    def _with_longest(self, halves: Mapping[str, int]) -> "Point | None":
        longest = max(halves, key=self.own.__getitem__, default=None)
        return self.resized(**{longest: halves[longest]}) if longest else None

    def ladder(self, serial_first: bool = True) -> list["Point"]:
        """This shape, and each that halving leads to."""
        points = [self]
        while smaller := points[-1].halved(serial_first):
            points.append(smaller)
        return points


def _half(size: Size, value: int) -> int:
    """It keeps the low bits, which decide what is left over after whole tiles."""
    steps = value // size.step
    top = 1 << max(steps.bit_length() - 2, 0)
    half = (top + steps % top) * size.step
    return half if half >= max(size.least, 2) and (half % ALIGNMENT == 0) == (value % ALIGNMENT == 0) else value


def _ragged(size: Size, about: int, aligned: bool = False) -> int:
    """An odd number of steps, at most `about`. Aligned, a step is at least ALIGNMENT elements."""
    step = math.lcm(size.step, ALIGNMENT) if aligned and about >= 3 * ALIGNMENT else size.step
    steps = max(min(about, size.most) // step, 1)
    return max((steps - 1 + steps % 2) * step, size.least)


def locate(exercise: KernelExercise, sizes: Mapping[str, Any]) -> Point:
    """Raises ValueError, with the reason, for a shape that the exercise does not allow."""
    parameters = list(inspect.signature(exercise.arguments).parameters.values())[1:]
    given = {each.name: each.default for each in parameters if each.default is not each.empty} | dict(sizes)
    reasons = []
    for shapes in exercise.shapes:
        if sizes.keys() - shapes.sizes.keys() or shapes.sizes.keys() - given.keys():
            reasons.append(f"its sizes are {', '.join(shapes.sizes)}")
            continue
        try:
            return Point(shapes, shapes.own_sizes(given), shapes.values[0])
        except ValueError as error:
            reasons.append(str(error))
    raise ValueError(reasons[0] if reasons else "it lists no `shapes` beyond its cases")


def timed_points(exercise: KernelExercise) -> Iterator[Point]:
    for case in exercise.speed.cases if exercise.speed else ():
        point = Point(Shapes({name: (size,) for name, size in case.sizes.items()}), case.sizes, case.values)
        with suppress(ValueError):
            point = locate(exercise, case.sizes)
        yield point


def _point(shapes: Shapes, turn: int, sizes: Mapping[str, int]) -> Point:
    """Listed values and families take turns, the last listed first."""
    own = {
        name: sizes[name] if isinstance(rule, Size) else rule[~(turn % len(rule))]
        for name, rule in shapes.sizes.items()
    }
    return Point(shapes, own, shapes.values[turn % len(shapes.values)])


def _thin(shapes: Shapes) -> dict[str, int]:
    """A few steps of each size, or one where steps are long or the size never is."""
    sizes = {}
    for index, (name, size) in enumerate(shapes.ranges.items()):
        steps = _THIN[index % len(_THIN)] if size.step <= ALIGNMENT and _can_be_long(size) else 1
        sizes[name] = _ragged(size, steps * size.step)
    return sizes


def _can_be_long(size: Size) -> bool:
    return size.most > _FEW * size.step


def large_points(exercise: KernelExercise) -> list[Point]:
    """Ragged shapes that are large every way, the same with one long size, and the timed shapes."""
    points = list[Point]()
    for shapes in exercise.shapes:
        ranges = shapes.ranges
        divisors = range(2, len(ranges) + 2) if len(ranges) > 1 else (8,)
        aligned = {
            name: _ragged(x, x.large // by, True) for by, (name, x) in zip(divisors, ranges.items(), strict=False)
        }
        # A later family of shapes differs in a layout or a mask, which matters along the sums.
        long = [x for x, size in long_sizes(shapes).items() if len(ranges) > 1 and not (points and size.period)]
        thin = [_thin(shapes) | {name: _ragged(ranges[name], ranges[name].most)} for name in long]
        wanted = [aligned, *thin, {name: _ragged(size, size.large) for name, size in ranges.items()}]
        points += [_point(shapes, len(wanted) - 1 - index, sizes) for index, sizes in enumerate(wanted)]
    return [*points, *timed_points(exercise)]


def whole_points(exercise: KernelExercise) -> Iterator[Point]:
    """The largest ragged shapes, for exercises that ask for those to be simulated whole."""
    for shapes in (each for each in exercise.shapes if each.whole):
        largest = {name: _ragged(size, size.large) for name, size in shapes.ranges.items()}
        yield replace(_point(shapes, 0, largest), values=shapes.whole)


def size_chains(exercise: KernelExercise) -> Iterator[list[Point]]:
    """Shapes whose sizes lie a step under powers of two, largest first: each long size alone, and then all at once."""
    for shapes in exercise.shapes[:1]:
        long = long_sizes(shapes)
        ends = [{name: size.most} for name, size in long.items()]
        for end in ends + [{name: size.large for name, size in long.items()}] * (len(long) > 1):
            powers = {name: 1 << most.bit_length() - 1 for name, most in end.items()}
            chain = [{name: _ragged(long[name], most) for name, most in end.items()}]
            while max(powers.values()) >= _FEW:
                chain.append({name: _ragged(long[name], power - 1) for name, power in powers.items()})
                powers = {name: power // 2 for name, power in powers.items()}
            yield _distinct([_point(shapes, 0, _thin(shapes) | sizes) for sizes in chain])


def widening_chain(shapes: Shapes) -> list[Point]:
    """Shapes with short sums, whose parallel sizes start large and are doubled in turn, as far as they may go."""
    wide = {name: size for name, size in long_sizes(shapes).items() if size.period}
    if len(wide) < 2:
        return []
    chain = [_point(shapes, 0, _thin(shapes) | {name: _ragged(size, size.large) for name, size in wide.items()})]
    while doubled := [name for name, size in wide.items() if 2 * chain[-1].own[name] <= size.most]:
        name = min(doubled, key=chain[-1].own.__getitem__)
        chain.append(chain[-1].resized(**{name: _ragged(wide[name], 2 * chain[-1].own[name])}))
    return chain


def just_above(point: Point) -> Iterator[Point]:
    """The shape with each size that lies a step under a power of two raised to it, and then to a step beyond."""
    ranges = point.shapes.ranges
    under = [x for x in ranges if point.own[x] >= _FEW // 2 and (point.own[x] + ranges[x].step).bit_count() == 1]
    for steps in (1, 2):
        yield point.resized(**{x: min(point.own[x] + steps * ranges[x].step, top(ranges[x])) for x in under})


def long_sizes(shapes: Shapes) -> dict[str, Size]:
    return {name: size for name, size in shapes.ranges.items() if _can_be_long(size)}


def alignment_chain(shapes: Shapes, name: str, about: int, others: tuple[int, int]) -> list[Point]:
    """Shapes in which one size is a little over `about`, and an odd multiple of 1, 2, 4 and so on.

    `others` gives the other sizes: beside one that is no multiple of ALIGNMENT, and beside one that is.
    """
    size, chain = shapes.ranges[name], []
    wide = {x: each for x, each in long_sizes(shapes).items() if each.large >= MIDDLING}
    for unit in (size.step << power for power in range(_MOST_ALIGNED.bit_length())):
        value = (max(about // unit, 2) | 1) * unit
        if unit <= _MOST_ALIGNED and value <= size.most:
            beside = {x: math.lcm(others[unit >= ALIGNMENT], each.step) for x, each in wide.items()}
            chain.append(_point(shapes, 0, _thin(shapes) | beside | {name: value}))
    return chain


def realigned(point: Point, name: str, least: int) -> list[Point]:
    """Nearby shapes in which one size is an odd multiple of `least`, twice that and so on, and the rest are round."""
    ranges = point.shapes.ranges
    rounded = {x: point.own[x] - point.own[x] % math.lcm(MIDDLING, size.step) for x, size in ranges.items()}
    others = {x: value for x, value in rounded.items() if ranges[x].allows(value)}
    units = [ranges[name].step << power for power in range(MIDDLING.bit_length())]
    values = [(max(point.own[name] // unit - 1, 2) | 1) * unit for unit in units if least <= unit <= MIDDLING]
    return [point.resized(**others | {name: value}) for value in values if ranges[name].allows(value)]


def listed_chain(shapes: Shapes) -> list[Point]:
    """A middling shape with each listed value in turn, where the large shapes are too few for them."""
    turns = max((len(rule) for rule in shapes.sizes.values() if isinstance(rule, tuple)), default=0)
    middling = {name: _ragged(size, min(size.large, MIDDLING)) for name, size in long_sizes(shapes).items()}
    return [_point(shapes, turn, _thin(shapes) | middling) for turn in range(turns if turns > 2 else 0)]


def short_points(shapes: Shapes, steps: Sequence[int]) -> list[Point]:
    """Shapes in which one long size has only so many steps, beside others that have several."""
    long = long_sizes(shapes)
    others = _thin(shapes) | {name: _ragged(size, _SEVERAL) for name, size in long.items()}
    sizes = [others | {name: max(count * size.step, size.least)} for name, size in long.items() for count in steps]
    return [_point(shapes, 0, each) for each in sizes]


def offset_points(shapes: Shapes, about: int = _OVER_A_TILE, offsets: Sequence[int] = (0, 1, 127)) -> list[Point]:
    """Where one size is at least another, shapes with these differences: at or beside a multiple of any tile."""
    few = {name: _ragged(size, 3) for name, size in shapes.ranges.items() if size.times}
    return [
        _point(shapes, 0, _thin(shapes) | few | {size.at_least: base, name: base + offset * size.step})
        for name, size in shapes.ranges.items()
        if size.at_least
        for base in [_ragged(shapes.ranges[size.at_least], about)]
        for offset in offsets
    ]


def just_over_shares(point: Point, name: str, workers: int) -> Point | None:
    """The shape with one size cut to a little over `workers` equal shares, each a power of two, if it has those."""
    size = point.shapes.ranges[name]
    share = min(1 << max((point.own[name] - size.step) // workers, 1).bit_length() - 1, _LARGEST_SHARE)
    value = workers * share + size.step * min(workers - 1, ALIGNMENT + 1)  # so that a whole vector is left over too
    return point.resized(**{name: value}) if share >= _FEW and size.allows(value) else None


def top(size: Size) -> int:
    """The largest value that a size can have."""
    return size.most - size.most % size.step


def _distinct(points: list[Point]) -> list[Point]:
    return list({str(point.case): point for point in points}.values())
