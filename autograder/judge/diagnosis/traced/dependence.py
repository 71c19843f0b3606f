"""Which inputs an output element should come from, found by changing them and asking the oracle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain

import numpy as np

from autograder.judge.diagnosis.evidence import Inputs
from autograder.judge.diagnosis.failing_kernel import FailingKernel, InconclusiveError
from autograder.judge.diagnosis.misreadings import role
from autograder.judge.diagnosis.traced.units import WHOLE, Unit, changed, with_changed

_NOISE = 1e-9  # relative: the oracle works in float64
_ROUNDING = 1e-5  # relative: the kernel works in FP32
_SLICES_TRIED = 24  # at each end of an axis
_NONZERO = 0x11  # no 4-bit code with its lowest bit set stands for 0


class Dependence:
    def __init__(self, kernel: FailingKernel, element: int) -> None:
        self._kernel, self._element, self._given = kernel, element, kernel.trial.given
        self.expected = self.value(self._given)

    def value(self, inputs: Inputs) -> float:
        return float(self._kernel.right(inputs).flat[self._element])

    def first_needed(self, array: str, unused: np.ndarray) -> Unit | None:
        """Return the first unit that matters in this case, of those that `unused` has a mask for, by element."""
        tries = [unused * (unused == WHOLE)]
        if self._given[array].dtype == np.uint8:
            unsigned = role(array, self._given[array]) == "scales"  # so a kernel may ignore the top bit
            tries += [unused & 0x55, unused & (0x2A if unsigned else 0xAA)]
        for masks in tries:
            if (element := _first(np.flatnonzero(masks), partial(self._some_matter, array, masks))) is not None:
                free = int(unused[element])
                parts = [free] if free == WHOLE else [free & 0x0F, free & 0xF0, *(free & 1 << x for x in range(8))]
                if bits := next((part for part in parts if part and self._matters(array, [element], part)), 0):
                    return Unit(array, element, bits)
        return None

    def ends(self, array: str) -> Iterator[Unit]:
        """Yield the last element of an array that matters in this case, and then the first."""
        elements = np.arange(self._given[array].size)
        found = (_first(order, partial(self._matters, array, bits=WHOLE)) for order in (elements[::-1], elements))
        return (Unit(array, element) for element in found if element is not None)

    def _some_matter(self, array: str, masks: np.ndarray, elements: np.ndarray) -> bool:
        return self._matters(array, elements, masks[elements])

    def not_needed(self, array: str, used: Sequence[int]) -> list[int]:
        """Return those of some elements that lie in a row or column that matters neither here nor on other values."""
        elements = np.array(sorted(used))
        spare = np.zeros(len(elements), bool)
        if not self._may_matter(array, np.arange(self._given[array].size)):
            return []  # it repeats what other inputs say, as a table of sums does
        for axis in np.unravel_index(elements, self._given[array].shape):
            indices = np.unique(axis)
            for index in np.union1d(indices[:_SLICES_TRIED], indices[-_SLICES_TRIED:]):
                if len(some := elements[(axis == index) & ~spare]) and not self._may_matter(array, some):
                    spare |= axis == index
        return [*map(int, elements[spare])]

    def partner(self, unit: Unit, other: Unit) -> tuple[Unit, bool] | None:
        """Return what `unit` should be multiplied by in the array of `other`, if that is certainly not `other`.

        The flag says that the kernel multiplies it by that one too.
        """
        for is_alone in (True, False):  # with the rest zero, only a product can join the two, even under a softmax
            zeros = {name: np.zeros_like(self._given[name]) for name in (unit.array, other.array) if is_alone}
            tests = (self._meeting({**inputs, **zeros}, unit, other.array) for inputs, _ in self._ordinary)
            meets = next(tests)
            if any(each([other.element], other.bits) for each in chain([meets], tests)):
                return None
            if (found := _first(np.arange(self._given[other.array].size), meets)) is not None:
                met = [bits for bits in (0x0F, 0xF0) if other.bits != WHOLE and meets([found], bits)]
                inputs = {**self._ordinary[0][0], **zeros}
                if not self._meet_in_the_kernel(inputs, unit, other):
                    raise InconclusiveError
                meant = Unit(other.array, found, met[0] if len(met) == 1 else WHOLE)
                return meant, self._meet_in_the_kernel(inputs, unit, meant)
        return None

    def _meet_in_the_kernel(self, inputs: Inputs, unit: Unit, other: Unit) -> bool:
        """Confirm a product by its effect, since a packed word can seem to hold units that play no part in it."""
        with_unit = with_changed(inputs, unit)
        cases = (inputs, with_unit, with_changed(inputs, other), with_changed(with_unit, other))
        runs = list(map(self._kernel.run, cases))
        neither, one, two, both = (float(run.got.flat[self._element]) for run in runs)
        rounding = sum(float(np.broadcast_to(run.bound, run.got.shape).flat[self._element]) for run in runs)
        return abs(both - one - two + neither) > rounding + _ROUNDING * max(map(abs, (neither, one, two, both)))

    def _meeting(self, inputs: Inputs, unit: Unit, array: str) -> Callable[..., bool]:
        """Return a test of whether some elements of an array alter the effect that a unit has."""
        with_unit = with_changed(inputs, unit)
        before, after = self.value(inputs), self.value(with_unit)

        def meets(elements: np.ndarray | list[int], bits: int = WHOLE) -> bool:
            one, other = (self.value(changed(each, array, elements, bits)) for each in (inputs, with_unit))
            if not np.isfinite(effect := other - one - after + before):
                raise InconclusiveError
            return abs(effect) > _NOISE * max(map(abs, (one, other, before, after)))

        return meets

    @cached_property
    def _ordinary(self) -> list[tuple[Inputs, float]]:
        """Other values of the same shapes, with few zeros and no extremes, each with its result."""
        found = []
        for seed in range(2):
            inputs: Inputs = self._given
            with suppress(InconclusiveError):
                inputs = self._kernel.redrawn(seed, ("normal",))
            kept = {name: x for name, x in self._given.items() if role(name, x) is None}  # such as lengths
            codes = {name: x | _NONZERO for name, x in inputs.items() if role(name, x) == "codes" and not seed}
            found.append(({**inputs, **kept, **codes}, self.value({**inputs, **kept, **codes})))
        return sorted(found, key=lambda pair: not np.isfinite(pair[1]))

    def _matters(self, array: str, elements: np.ndarray | list[int], bits: np.ndarray | int) -> bool:
        return _differ(self.value(changed(self._given, array, elements, bits)), self.expected)

    def _may_matter(self, array: str, elements: np.ndarray) -> bool:
        cases = (*self._ordinary, (self._given, self.expected))
        return any(_differ(self.value(changed(inputs, array, elements)), value) for inputs, value in cases)


def _differ(one: float, other: float) -> bool:
    return not np.isclose(one, other, rtol=_NOISE, atol=0, equal_nan=True)


def _first(elements: np.ndarray, holds: Callable[[np.ndarray], bool]) -> int | None:
    """Halve the elements until one is left for which a test of groups holds."""
    if not len(elements) or not holds(elements):
        return None
    while len(elements) > 1:
        half = elements[: len(elements) // 2]
        elements = half if holds(half) else elements[len(half) :]
    return int(elements[0]) if holds(elements) else None
