"""The shapes that an exercise allows. The judge chooses its large and random cases among them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autograder.exercises.cases import Case


@dataclass(frozen=True)
class Size:
    """The whole numbers from `least` to `most` that are multiples of `step`."""

    most: int
    large: int  # about what it is in a shape that is large every way at once
    step: int = 1
    least: int = 1
    period: int = 0  # see `parallel`; 0 for a serial size
    times: str = ""  # a size that multiplies this one, as the heads of keys multiply a group of query heads
    at_least: str = ""  # a size that this one is never below

    def allows(self, value: object) -> bool:
        return isinstance(value, int) and self.least <= value <= self.most and value % self.step == 0

    def __str__(self) -> str:
        span = f"from {max(self.least, self.step):,} to {self.most:,}"
        if self.times:
            return f"`{self.times}` times a number {span}"
        floor = f", and at least `{self.at_least}`" if self.at_least else ""
        return f"{f'a multiple of {self.step} ' if self.step > 1 else ''}{span}{floor}"


def serial(most: int, large: int = 0, **rules: Any) -> Size:
    """Declare a size along which an output gathers its inputs, such as the length of a sum."""
    return Size(most, large or most, **rules)


def parallel(most: int, large: int = 0, period: int = 0, **rules: Any) -> Size:
    """Declare a size that only counts independent results, such as rows.

    If the inputs repeat along it, so do the outputs, and the judge then needs the oracle for one repeat alone. That
    must hold for a repeat of any multiple of `period`.
    """
    return Size(most, large or most, period=period or rules.get("step", 1), **rules)


@dataclass(frozen=True)
class Shapes:
    """Every combination of these sizes. A tuple lists the values that a size can have."""

    sizes: Mapping[str, Size | tuple[Any, ...]]
    values: tuple[str, ...] = ("normal",)  # families that keep an error visible in a long sum
    extremes: tuple[str, ...] = ()  # families that strain precision or range, and are legal on any of these shapes
    whole: str = ""  # see `whole_on`

    @property
    def ranges(self) -> dict[str, Size]:
        return {name: size for name, size in self.sizes.items() if isinstance(size, Size)}

    def whole_on(self, family: str) -> "Shapes":
        """Have the largest shape simulated whole, on a family of its own. It is for outputs that need most blocks."""
        return replace(self, whole=family)

    def case(self, values: str, own: Mapping[str, Any]) -> Case:
        """Return the case with these `own` sizes, which are the values before `times` and `at_least` are applied."""
        sizes = dict(own)
        for name, size in self.ranges.items():
            sizes[name] = max(own[name] * own.get(size.times, 1), own.get(size.at_least, 0))
        return Case(sizes, values)

    def own_sizes(self, sizes: Mapping[str, Any]) -> dict[str, Any]:
        """Invert `case`. Raise ValueError, with the reason, for a shape that is not among these."""
        own = {}
        for name, rule in self.sizes.items():
            own[name] = value = sizes[name]
            if isinstance(rule, Size):
                factor = sizes.get(rule.times, 1)
                own[name] = value // factor if isinstance(value, int) and value % factor == 0 else None
                is_legal = rule.allows(own[name]) and value >= sizes.get(rule.at_least, 0)
            else:
                is_legal = value in rule
            if not is_legal:
                raise ValueError(f"`{name}` is {value!r}, and must be {wording(rule)}")
        return own


def shapes(*values: str, extremes: tuple[str, ...] = (), **sizes: Size | tuple[Any, ...]) -> Shapes:
    """Declare the families of values, then each size: `shapes("integer", m=parallel(10_000), k=serial(10_000))`."""
    return Shapes(sizes, values or ("normal",), extremes)


def wording(rule: Size | tuple[Any, ...]) -> str:
    return str(rule) if isinstance(rule, Size) else " or ".join(map(repr, rule))
