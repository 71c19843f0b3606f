"""Choose shapes for an answer that shares its work out by a rule, which may fail for some mixes of sizes only.

Outlines are cheap, so many random shapes get one. Those are run whose grids and arguments pair up in the most new ways.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from autograder.exercises.model import KernelExercise
from autograder.judge import choosing
from autograder.judge.boundaries import PathFinder
from autograder.judge.choosing import Point
from autograder.judge.random_shapes import corner_points, spread_points
from autograder.judge.tiled_trial import TiledTrial
from autograder.planner.protocol import Outline

_DRAWS = 128
_RUNS_OF_A_SEQUENCE = 2  # of kernels, before it is no longer new
_OVER_A_SPLIT = 533  # keys
_CORNER_WEIGHT = 2.0  # a cap or a capacity gives out first where two sizes are at their largest
_COSTLY_BYTES = 64 << 20
_ORACLE_EXCESS = 2  # times the oracle's work on the costliest of the exercise's large shapes
_FULL_CARD = 64  # blocks; a smaller grid that stops growing is one of few tiles
_LAUNCHES_TOLD_APART, _NUMBERS_TOLD_APART = 5, 24

OutlineFinder = Callable[[Sequence[Point]], list[list[Outline]]]  # the launches of each shape, or of the first few


def shares_by_a_rule(exercise: KernelExercise, find: PathFinder) -> bool:
    """Return whether the answer's grid grows along a sum, or stops growing along the other sizes.

    A block for each term is no rule.
    """
    if not exercise.shapes or len(ranges := exercise.shapes[0].ranges) < 2:
        return False
    names = [*choosing.long_sizes(exercise.shapes[0]), None]
    for name, chain in zip(names, choosing.size_chains(exercise), strict=False):
        terms = chain[0].own[name] if name and not ranges[name].period else 0
        match [max(path.blocks, default=0) for path in find([chain[0], chain[-1]] if terms else chain[1:3])]:
            case [longest, shortest] if terms and longest not in (shortest, terms):
                return True
            case [longer, halved] if not terms and _FULL_CARD <= longer < 1.5 * halved:
                return True
    return False


def split_diagonals(exercise: KernelExercise, outline: OutlineFinder) -> Iterator[Point]:
    """Yield a causal shape, small enough to run whole, whose keys the answer splits where the diagonal crosses them."""
    for shapes in exercise.shapes:
        short, long = (choosing.offset_points(shapes, _OVER_A_SPLIT, (offset,)) for offset in (0, _OVER_A_SPLIT))
        for pair in zip(short, long, strict=True):
            if len({tuple(launch.grid for launch in launches) for launches in outline(pair)}) > 1:
                yield pair[1]


@dataclass(frozen=True)
class Candidate:
    point: Point
    weight: float  # less for a shape that is costly to survey
    sequence: Hashable  # of its kernels
    pairs: set[Hashable]


class PairwiseChoice:
    def __init__(self, exercise: KernelExercise, passed: Sequence[Point], outline: OutlineFinder) -> None:
        weighted = [(point, _CORNER_WEIGHT) for point in corner_points(exercise)]
        weighted += [(point, 1 / (1 + nbytes / _COSTLY_BYTES)) for point, nbytes in spread_points(exercise, _DRAWS)]
        most = _ORACLE_EXCESS * max(_oracle_work(exercise, point) for point in choosing.large_points(exercise))
        weighted = [(point, weight) for point, weight in weighted if _oracle_work(exercise, point) <= most]
        count = len(weighted)
        weighted += [(point, 0) for point in passed]
        known = [
            Candidate(point, weight, *_pairs(point, launches))
            for (point, weight), launches in zip(weighted, outline([point for point, _ in weighted]), strict=False)
        ]
        self._waiting, self._covered = known[:count], set[Hashable]()
        self._runs = Counter[Hashable]()  # of each sequence of kernels
        for each in known[count:]:
            self.cover(each, has_run=True)

    def take(self) -> Candidate | None:
        """Return the shape with the most new pairs for its cost, if any has some. New sequences of kernels go first."""
        worth = [(self.has_new_sequence(x), x.weight * len(x.pairs - self._covered)) for x in self._waiting]
        return self._waiting.pop(worth.index(max(worth))) if any(map(any, worth)) else None

    def has_new_sequence(self, candidate: Candidate) -> bool:
        return self._runs[candidate.sequence] < _RUNS_OF_A_SEQUENCE

    def cover(self, candidate: Candidate, has_run: bool) -> None:
        """Note a shape that was tried. Its pairs count though it was too costly to run, as others like it would be."""
        self._covered |= candidate.pairs
        self._runs[candidate.sequence] += has_run


def _oracle_work(exercise: KernelExercise, point: Point) -> float:
    return TiledTrial(exercise, point, [0]).tile_weight


def _pairs(point: Point, launches: Sequence[Outline]) -> tuple[Hashable, set[Hashable]]:
    """Return a shape's sequence of kernels, and the pairs of kinds of number that it brings together in them."""
    launches, ranges = launches[:_LAUNCHES_TOLD_APART], point.shapes.ranges
    listed = tuple(value for name, value in point.own.items() if name not in ranges)
    sequence = hash((listed, *(launch.name for launch in launches)))
    numbers = [point.own[name] for name in ranges] + [x for each in launches for x in (*each.grid, *each.numbers)]
    places = dict[int, int]()  # where each number first comes
    for place, number in enumerate(numbers):
        places.setdefault(number, place)
    kinds = [(place, kind) for number, place in [*places.items()][:_NUMBERS_TOLD_APART] for kind in _kinds(number)]
    return sequence, {(sequence, *pair) for pair in combinations(kinds, 2)}


def _kinds(number: int) -> tuple[int, str]:
    """Return a number's rough size, and how round it is."""
    return number.bit_length() // 3, str(number) if number.bit_count() == 1 else "ragged" if number % 4 else "round"
