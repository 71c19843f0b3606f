"""What a diagnosis works from, and what it arrives at."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autograder.exercises.tolerance import Expected
from autograder.findings import Finding, Site
from autograder.judge.trial import outside_bound

Inputs = Mapping[str, Any]
ENOUGH_VALUES = 4  # different wrong values that an explanation must account for: fewer can fit by chance
GROSS = 2.0**-7  # of the largest output: more than a step in FP16, BF16 or TF32 loses


@dataclass(frozen=True)
class Cause:
    name: str  # empty for a symptom that has many causes
    advice: str
    inputs: tuple[str, ...] = ()  # those whose loads are worth a look
    sites: tuple[Site, ...] = ()


@dataclass(frozen=True)
class Sample:
    """One run of a wrong answer. `got` and `expected` are float64, and of one shape."""

    inputs: Inputs
    got: np.ndarray
    expected: np.ndarray
    bound: np.ndarray | float = 0.0

    @cached_property
    def wrong(self) -> np.ndarray:
        return outside_bound(self.got, Expected(self.expected, self.bound))

    @property
    def far_off(self) -> bool:
        """Whether it is wrong by more than lost precision could explain."""
        size = np.abs(self.expected[np.isfinite(self.expected)]).max(initial=0)
        return not (np.abs(self.got - self.expected)[self.wrong] <= GROSS * size).all()

    def agrees_with(self, other: Expected | None) -> bool:
        return other is not None and other.value.size == self.got.size and not outside_bound(self.got, other).any()

    def explained_by(self, other: Expected | None) -> int:
        """Count the distinct wrong values that `other` predicts, or return -1 if it disagrees with any.

        A value whose bound is so loose that the right one fits too does not count.
        """
        if other is None or not self.agrees_with(other):
            return -1
        pinned = self.wrong & ~(2 * other.bound > np.abs(self.got - self.expected))
        return len(np.unique(self.got[pinned]))


def wrong_values(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Return the wrong elements of all the samples, and what each should be."""
    return (
        np.concatenate([sample.got[sample.wrong] for sample in samples]),
        np.concatenate([sample.expected[sample.wrong] for sample in samples]),
    )


def enough(samples: Sequence[Sample]) -> bool:
    """Return whether the samples hold enough distinct wrong values to test an explanation."""
    return len(np.unique(wrong_values(samples)[0])) >= ENOUGH_VALUES


def attempt(function: Callable[..., Any], *args: Any, **inputs: Any) -> Any:
    """Call a function, and return None if it raises.

    An oracle may refuse altered inputs, and a test for a mistake may meet a result of another form.
    """
    try:
        return function(*args, **inputs)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, StopIteration, TypeError, ValueError):
        return None


def first(causes: Iterable[Cause | None]) -> Cause | None:
    """Return the first cause that is not None, with NumPy's warnings off."""
    with np.errstate(all="ignore"):
        return next(filter(None, causes), None)


def explained(finding: Finding, cause: Cause | None) -> Finding:
    """Return the finding with a likely cause's advice and lines added."""
    if cause is None:
        return finding
    advice = f"{cause.advice} {finding.advice}".strip()
    return finding.model_copy(update={"cause": cause.name, "advice": advice, "sites": (*finding.sites, *cause.sites)})


def with_certain_cause(finding: Finding, cause: Cause) -> Finding:
    """Return the finding with a certain cause: its lines come first, and its advice replaces the symptom's."""
    sites = (*cause.sites, *finding.sites)
    return finding.model_copy(update={"cause": cause.name, "advice": cause.advice, "sites": sites})


def listed(names: Iterable[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last
