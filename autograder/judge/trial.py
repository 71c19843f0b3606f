"""One case of a kernel exercise: its inputs, and the comparison of what a device leaves behind."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from autograder.devices.base import NAN_BYTE, Bytes, Device, Memory, Run, as_bytes
from autograder.exercises.cases import Case, Draw
from autograder.exercises.model import KernelExercise
from autograder.exercises.tolerance import Expected
from autograder.findings import AnswerError, Finding
from autograder.judge.verdict import RIGHT, UNWRITTEN, WRONG, Failure
from autograder.plan import Plan
from autograder.planner.protocol import Arguments, TensorSpec, describe
from autograder.timing import Output, bytes_moved

SECOND_POISON_BYTES = 1 << 18  # larger cases run once, unless they have scratch
_SECOND_POISON_WITH_SCRATCH = 64 << 20  # on the simulator
Poison = Callable[[int], Bytes]
_STARTS_FROM_LEFTOVERS = Finding(
    kind="wrong_value",
    message="The result is right only if the output and scratch start as zeros, and they start with leftovers.",
    advice="Clear what you add to, or start from 0 in a register.",
    cause="not_cleared",
)


def _nans(size: int) -> Bytes:
    return np.full(size, NAN_BYTE, np.uint8)


def _zeros(size: int) -> Bytes:
    return np.zeros(size, np.uint8)


class Trial:
    def __init__(self, exercise: KernelExercise, case: Case, seed: list[int], shapes_only: bool = False) -> None:
        self.case, self.seed = case, seed
        self._oracle = exercise.oracle
        self._rng = np.random.default_rng(seed)
        self.arguments = exercise.arguments(Draw(self._rng, case.values, shapes_only), **case.sizes)
        self.outputs = {name: value for name, value in self.arguments.items() if isinstance(value, Output)}
        self.inputs = {name: value for name, value in self.arguments.items() if isinstance(value, np.ndarray)}

    @property
    def call(self) -> Arguments:
        known = describe(self.given.items())
        known |= {name: TensorSpec(shape=out.shape, dtype=out.dtype.name) for name, out in self.outputs.items()}
        return {name: known[name] for name in self.arguments}

    @property
    def given(self) -> dict[str, Any]:
        """Every argument but the outputs."""
        return {name: value for name, value in self.arguments.items() if name not in self.outputs}

    @cached_property
    def expected(self) -> Mapping[str, Expected]:
        return self._oracle(**self.given)

    def with_values(self, given: Mapping[str, Any], expected: Callable[[], Mapping[str, Expected]]) -> "Trial":
        """Return the same case on other arguments, whose results are known without the oracle."""
        other = copy(self)
        other.arguments, other._oracle = {**self.arguments, **given}, lambda **_: expected()
        other.inputs = {name: given[name] for name in self.inputs}
        return other

    def run(self, plan: Plan, device: Device) -> Failure | None:
        """Run a plan, and return its failure.

        Outputs and scratch are first poisoned: filled with NaN, which spreads to the result if it is read. A case that
        is small or has scratch is rerun with random bits, since fmaxf ignores NaN.
        """
        failure, poison_matters = self._run(plan, device, _nans)
        # An element that looks unwritten may have been written with that very NaN.
        if failure.finding.kind == "unwritten_output" if failure else poison_matters and self._can_rerun(plan, device):
            failure = self._run(plan, device, self._random_bits)[0] or failure
        if failure and failure.output_map is not None and self._needs_zeros(plan, device, failure.output_map):
            return Failure(_STARTS_FROM_LEFTOVERS, failure.case, printed=failure.printed)
        return failure

    def compare(self, results: Memory, poison: Memory | None = None, printed: str = "") -> Failure | None:
        """Return a failure unless every element of every output is within its bound. The oracle sets their order."""
        for name, out in sorted(self.outputs.items(), key=lambda item: list(self.expected).index(item[0])):
            got, expected = out.read(results[name]).reshape(out.shape), self.expected[name]
            wrong = outside_bound(got, expected)
            if wrong.any():
                before = poison[name] if poison else _nans(out.nbytes)
                untouched = (results[name] == before).reshape(*out.shape, -1).all(axis=-1)
                output_map = np.where(wrong, np.where(untouched, UNWRITTEN, WRONG), RIGHT).astype(np.uint8)
                return Failure(_finding(name, got, expected, output_map), str(self.case), output_map, printed, name)
        return None

    def outputs_of(self, plan: Plan, device: Device, given: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], Run]:
        """Run the plan on other inputs of the same shapes, and return its outputs."""
        memory = self._poison(plan, _nans) | {name: as_bytes(np.array(given[name], order="C")) for name in self.inputs}
        run = device.run(plan, memory)
        return {name: out.read(memory[name]).reshape(out.shape) for name, out in self.outputs.items()}, run

    def _can_rerun(self, plan: Plan, device: Device) -> bool:
        if not any(buffer.scratch for buffer in plan.buffers.values()):
            return bytes_moved(self.arguments) <= SECOND_POISON_BYTES
        return device.kind == "gpu" or bytes_moved(self.arguments) <= _SECOND_POISON_WITH_SCRATCH

    def _random_bits(self, size: int) -> Bytes:
        return self._rng.integers(256, size=size, dtype=np.uint8)

    def _needs_zeros(self, plan: Plan, device: Device, output_map: np.ndarray) -> bool:
        some_zero = any((expected.value == 0).any() for expected in self.expected.values())  # unwritten would pass
        return (not some_zero or WRONG in output_map) and self._run(plan, device, _zeros)[0] is None

    def _poison(self, plan: Plan, fill: Poison) -> dict[str, Bytes]:
        scratch = {name: fill(buffer.nbytes) for name, buffer in plan.buffers.items() if buffer.scratch}
        return scratch | {name: fill(out.nbytes) for name, out in self.outputs.items()}

    def _run(self, plan: Plan, device: Device, fill: Poison) -> tuple[Failure | None, bool]:
        """Return the failure, and whether a rerun with other filler bytes could differ."""
        poison = self._poison(plan, fill)
        inputs = {name: as_bytes(np.ascontiguousarray(value)) for name, value in self.inputs.items()}
        memory = {name: data.copy() for name, data in (poison | inputs).items()}
        try:
            run = device.run(plan, memory)
        except AnswerError as error:
            return Failure(error.finding, str(self.case), printed=error.printed), True
        for name, data in inputs.items():
            if not np.array_equal(memory[name], data):
                message = f"The kernel changes its input `{name}`."
                advice = "Compare the order of the launch's arguments with the kernel's parameters."
                finding = Finding(kind="modified_input", message=message, advice=advice)
                return Failure(finding, str(self.case), printed=run.printed), True
        return self.compare(memory, poison, run.printed), self._depends_on(poison, run, memory)

    def _depends_on(self, poison: Memory, run: Run, results: Memory) -> bool:
        """Return whether the filler bytes could have affected the result.

        They could if a kernel read them, or an output still holds some. A GPU cannot tell, so there it is assumed.
        """
        unsure = poison.keys() - run.written_first
        if run.counters is None or any(each.verb != "store" and each.array in unsure for each in run.counters.requests):
            return True
        kept = ((results[name] == poison[name]).reshape(-1, out.dtype.itemsize) for name, out in self.outputs.items())
        return any(same.all(axis=1).any() for same in kept)


def case_bytes(exercise: KernelExercise, case: Case, seed: Sequence[int] = (0,)) -> int:
    """Return the bytes of a case's arrays, without drawing them."""
    return bytes_moved(Trial(exercise, case, list(seed), shapes_only=True).arguments)


def outside_bound(got: np.ndarray, expected: Expected) -> np.ndarray:
    value = expected.value.reshape(got.shape)
    with np.errstate(invalid="ignore"):
        wrong: np.ndarray = got != value
        if wrong.any():
            actual = got.astype(np.float64)
            close = np.isfinite(value) & (np.abs(actual - value) <= expected.bound)
            wrong &= ~(close | (np.isnan(actual) & np.isnan(value)))
    return wrong


def element_name(name: str, shape: tuple[int, ...], flat_index: int) -> str:
    return f"{name}[{', '.join(str(index) for index in np.unravel_index(flat_index, shape))}]"


def mismatch(place: str, dtype: np.dtype, got: Any, right: Any) -> str:
    """Say what an element is and what it should be. Bytes hold codes, so they are in hexadecimal."""
    texts = [f"0x{int(x):02X}" if dtype == np.uint8 else f"{float(x):.9g}" for x in (got, right)]
    return f"{place} is {texts[0]}, and should be {texts[1]}."


def _finding(name: str, got: np.ndarray, expected: Expected, output_map: np.ndarray) -> Finding:
    value = expected.value.reshape(got.shape)
    state = UNWRITTEN if (output_map == UNWRITTEN).any() else WRONG
    first = int(np.argmax(output_map == state))
    place = element_name(name, got.shape, first)
    count = int(np.count_nonzero(output_map == state))
    share = f" That goes for {count:,} of the {got.size:,} elements." if count > 1 else ""
    if state == UNWRITTEN:
        return Finding(kind="unwritten_output", message=f"{place} is never written.{share}")
    share = f" {count:,} of the {got.size:,} elements are wrong." if count > 1 else ""
    message = f"{mismatch(place, got.dtype, got.flat[first], value.flat[first])}{share}"
    return Finding(kind="wrong_value", message=message)
