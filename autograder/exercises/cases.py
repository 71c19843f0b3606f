"""Test cases, and the families of values that fill them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    sizes: Mapping[str, Any]
    values: str

    def __str__(self) -> str:
        if self.values == "normal":
            return self.shape or "its one case"
        return f"{self.shape} with {self.values} values" if self.shape else f"{self.values} values"

    @property
    def shape(self) -> str:
        if list(self.sizes) == ["rows", "cols"]:
            return f"{self.sizes['rows']} x {self.sizes['cols']}"
        return ", ".join(f"{name} = {_grouped(size)}" for name, size in self.sizes.items())

    @property
    def weight(self) -> float:
        """The product of the sizes. Cases run in this order, so that the first failure is the smallest."""
        return float(np.prod([size for size in self.sizes.values() if isinstance(size, int)], dtype=float))


def _grouped(size: object) -> str:
    return f"{size:,}" if isinstance(size, int) and size >= 100_000 else str(size)


def case(values: str = "normal", **sizes: Any) -> Case:
    """Make a test case. `values` names a family in FAMILIES, or one that the exercise's `arguments` function knows."""
    return Case(sizes, values)


def _small_integers(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Draw nonzero integers from -3 to 3, so that every term counts and FP32 sums are exact in any order."""
    values = rng.integers(-3, 3, shape, dtype=np.int8)
    return values + (values >= 0)


def _one_hot(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Draw rows with one 1 each. The first row has it in the last place, which tail handling tends to miss."""
    places = rng.integers(shape[-1], size=shape[:-1])
    places.flat[0] = shape[-1] - 1
    return np.arange(shape[-1]) == places[..., None]


FAMILIES: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape, dtype=np.float32),
    "integer": _small_integers,
    "positive": lambda rng, shape: rng.uniform(0.5, 1.5, shape),
    "wide-range": lambda rng, shape: rng.standard_normal(shape) * 2.0 ** rng.integers(-20, 21, shape),
    "large": lambda rng, shape: rng.uniform(-120, 120, shape),
    "one-hot": _one_hot,
    "counting": lambda rng, shape: np.arange(np.prod(shape)).reshape(shape),
}


@dataclass(frozen=True)
class Draw:
    """Makes the inputs of one case: `draw(rows, cols)`."""

    rng: np.random.Generator
    family: str
    shapes_only: bool = False  # a timed shape is being counted: an array of ones that takes no memory will do

    def __call__(self, *shape: int, dtype: DTypeLike = np.float32, family: str | None = None) -> np.ndarray:
        if self.shapes_only:
            return np.broadcast_to(np.ones((), dtype), shape)
        return FAMILIES[family or self.family](self.rng, shape).astype(dtype, copy=False)

    def integers(self, low: int, high: int, *shape: int, dtype: DTypeLike) -> np.ndarray:
        """Draw integers uniformly from `low` to `high`, both included: codes, packed bytes, quantized weights."""
        if self.shapes_only:
            return np.broadcast_to(np.array(high, dtype), shape)
        return self.rng.integers(low, high, shape, dtype=np.dtype(dtype), endpoint=True)
