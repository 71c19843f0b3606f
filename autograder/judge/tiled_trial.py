"""A large case whose inputs repeat along its parallel sizes, so that a small oracle gives every output."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from autograder.devices.base import Bytes, as_bytes
from autograder.exercises.cases import Draw
from autograder.exercises.model import KernelExercise
from autograder.exercises.tolerance import Expected
from autograder.judge.choosing import Point
from autograder.judge.trial import Trial, case_bytes
from autograder.planner.protocol import Arguments

# The lengths that a repeat can have, in periods. Being prime, none divides a tile or the range of a narrow index.
_PRIMES = ((251, 241, 239, 233), (61, 59, 53, 47), (13, 11, 7, 5))
_SHORTEST = 3
_SEEDS_COMPARED = 24  # a scalar that is drawn from two values is most unlikely to be the same in all
_TILE_BYTES = 1 << 20  # a longer repeat is taken only if it stays under this, or adds little


class TiledTrial:
    def __init__(self, exercise: KernelExercise, point: Point, seed: list[int]) -> None:
        self.exercise, self.point, self.seed = exercise, point, seed
        self.case = point.case
        self.layout = Trial(exercise, self.case, seed, shapes_only=True)

    @cached_property
    def call(self) -> Arguments:
        call = self.layout.call
        return call | {name: self._drawn_scalars[name] for name in self._drawn_scalars if name not in self.case.sizes}

    @cached_property
    def _drawn_scalars(self) -> Arguments:
        """The floats that come with the tile's values. Constants, such as an epsilon, need no large tile drawn."""
        laid_out = _floats(self.layout.given)
        if laid_out and self.tile_bytes > _TILE_BYTES:
            least = self.point.ladder()[-1].case
            if laid_out == _constants(self.exercise.arguments, least.values, *least.sizes.items()):
                return laid_out
        return laid_out and _floats(self.tile.given)

    @cached_property
    def tile(self) -> Trial:
        """One repeat."""
        return Trial(self.exercise, self._tile_point.case, self.seed)

    @cached_property
    def tile_bytes(self) -> int:
        return self._bytes(self._tile_point)

    @property
    def tile_weight(self) -> float:
        """The product of one repeat's sizes, which the oracle's work follows."""
        return self._tile_point.case.weight

    @cached_property
    def _tile_point(self) -> Point:
        sizes = {name: size for name, size in self.point.shapes.ranges.items() if size.period}
        tile = self.point.resized(**{name: min(self.point.own[name], _SHORTEST * sizes[name].period) for name in sizes})
        room = max(_TILE_BYTES, 1.5 * self._bytes(tile))
        for index, (name, size) in enumerate(reversed(sizes.items())):
            lengths = (min(self.point.own[name], primes[index % len(primes)] * size.period) for primes in _PRIMES)
            tile = next((x for x in (tile.resized(**{name: n}) for n in lengths) if self._bytes(x) <= room), tile)
        return tile

    @property
    def patterns(self) -> dict[str, Callable[[], Bytes]]:
        """For each input, a function that gives bytes which are its own when they are repeated."""
        return {name: partial(self._pattern, name) for name in self.layout.inputs}

    def expected_at(self, name: str, places: np.ndarray) -> Expected:
        """The oracle's result at these flat indices of an output."""
        expected, shape = self.tile.expected[name], self.tile.outputs[name].shape
        large = np.unravel_index(places, self.layout.outputs[name].shape)
        index = tuple(position % length for position, length in zip(large, shape, strict=True))
        return Expected(expected.value.reshape(shape)[index], np.broadcast_to(expected.bound, shape)[index])

    def whole(self) -> Trial:
        """The case with all its arrays written out."""
        inputs = {name: _repeated(array, self.layout.inputs[name].shape) for name, array in self.tile.inputs.items()}
        return self.layout.with_values(inputs | self._drawn_scalars, self._expected)

    def _expected(self) -> Mapping[str, Expected]:
        def grown(name: str, array: np.ndarray) -> np.ndarray:
            return _repeated(array.reshape(self.tile.outputs[name].shape), self.layout.outputs[name].shape)

        return {
            name: Expected(grown(name, x.value), grown(name, np.asarray(x.bound)) if np.ndim(x.bound) else x.bound)
            for name, x in self.tile.expected.items()
        }

    def _pattern(self, name: str) -> Bytes:
        """The outermost axis that repeats is left as it is."""
        array, shape = self.tile.inputs[name], self.layout.inputs[name].shape
        outer = next((axis for axis, length in enumerate(shape) if length > 1), 0) + 1
        return as_bytes(np.ascontiguousarray(_repeated(array, array.shape[:outer] + shape[outer:])))

    def _bytes(self, point: Point) -> int:
        return case_bytes(self.exercise, point.case, self.seed)


def _floats(arguments: Mapping[str, object]) -> Arguments:
    return {name: float(value) for name, value in arguments.items() if isinstance(value, float | np.floating)}


@lru_cache(maxsize=256)
def _constants(arguments: Callable[..., Mapping[str, object]], family: str, *sizes: tuple[str, Any]) -> Arguments:
    """Return the floats among a small case's arguments if they are the same whatever is drawn, and otherwise none."""
    draws = (Draw(np.random.default_rng(seed), family) for seed in range(_SEEDS_COMPARED))
    first, *others = (_floats(arguments(draw, **dict(sizes))) for draw in draws)
    return first if all(each == first for each in others) else {}


def _repeated(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape == shape:
        return array
    repeats = [-(-length // max(own, 1)) for length, own in zip(shape, array.shape, strict=True)]
    return np.ascontiguousarray(np.tile(array, repeats)[tuple(map(slice, shape))])
