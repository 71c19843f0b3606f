"""A wrong kernel on its smallest failing case, to be run again on other inputs."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from autograder.counters import Counters
from autograder.devices.base import Device
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.tracing import Tracer
from autograder.exercises.model import KernelExercise
from autograder.exercises.tolerance import Expected
from autograder.findings import AnswerError, Site
from autograder.judge.diagnosis.evidence import Inputs, Sample, attempt, enough
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.plan import Plan

MAX_RUNS = 100
MAX_REDRAWS = 8
LINES_SHOWN = 2


class InconclusiveError(Exception):
    """An experiment ran out of time, or the kernel or the oracle could not take its inputs."""


class FailingKernel:
    def __init__(
        self, exercise: KernelExercise, trial: Trial, plan: Plan, device: Device, output: str, deadline: float
    ) -> None:
        """Prepare to rerun a kernel until `deadline`, which is in processor time (`time.thread_time`)."""
        self.exercise, self.trial, self.plan, self.output = exercise, trial, plan, output
        self._device = device
        self._counters: Counters | None = None
        self._runs_left = MAX_RUNS
        self._deadline = deadline

    @cached_property
    def samples(self) -> list[Sample]:
        """The case that failed, then its shape with new values: once, or until there are enough wrong ones."""
        samples = [self.run(self.trial.given)]
        for seed in range(MAX_REDRAWS):
            try:
                samples.append(self.run(self.redrawn(seed)))
            except InconclusiveError:
                break
            if enough(samples):
                break
        return samples

    @property
    def failing(self) -> Sample:
        """The latest sample that is wrong. The first may have tidy values that hide the cause."""
        for sample in reversed(self.samples):
            if sample.wrong.any():
                return sample
        raise InconclusiveError

    def predict(self, inputs: Inputs, oracle: Callable[..., Mapping[str, Expected]] | None = None) -> Expected | None:
        self.require_time()
        outputs = attempt(oracle or self.exercise.oracle, **inputs)
        return outputs.get(self.output) if outputs else None

    def right(self, inputs: Inputs) -> np.ndarray:
        """Return the oracle's output for these inputs."""
        return self._expected(inputs).value.astype(np.float64).reshape(self.trial.outputs[self.output].shape)

    def run(self, inputs: Inputs) -> Sample:
        expected, out = self._expected(inputs), self.trial.outputs[self.output]
        value = expected.value.astype(np.float64).reshape(out.shape)
        if out.dtype.kind == "f" and (np.abs(value[np.isfinite(value)]) > np.finfo(out.dtype).max).any():
            raise InconclusiveError
        self._spend()
        try:
            outputs, run = self.trial.outputs_of(self.plan, self._device, inputs)
        except AnswerError:
            if self._device.kind == "gpu":
                self._runs_left = 0  # each fault costs a new process
            raise InconclusiveError from None
        self._counters = self._counters or run.counters
        return Sample(inputs, outputs[self.output].astype(np.float64), value, expected.bound)

    def observed(self, inputs: Inputs, tracer: Tracer) -> np.ndarray:
        """Run with a tracer, and return the output. A GPU cannot be traced."""
        if not isinstance(self._device, Simulator):
            raise InconclusiveError
        self._spend()
        try:
            outputs, _ = self.trial.outputs_of(self.plan, Simulator(False, self._device.card, [tracer]), inputs)
        except AnswerError:
            raise InconclusiveError from None
        return outputs[self.output].astype(np.float64)

    def failure_of(self, plan: Plan) -> Failure | None:
        """Run the same case under another plan, and return its failure."""
        self._spend()
        failure = self.trial.run(plan, self._device)
        if failure and failure.output_map is None and self._device.kind == "gpu":
            self._runs_left = 0
        return failure

    def accesses(self, verb: str, arrays: Collection[str]) -> tuple[Site, ...]:
        """Return the lines that "load" or "store" these arrays. Only the simulator knows them."""
        parts = {launch.kernel.part for launch in self.plan.launches}
        requests = self._counters.requests if self._counters and len(parts) == 1 else []
        notes = {
            request.line: f"{verb}s `{request.array}`"
            for request in requests
            if request.line and (request.space, request.verb) == ("global", verb) and request.array in arrays
        }
        return tuple(Site(part=part, line=n, note=notes[n]) for part in parts for n in list(notes)[:LINES_SHOWN])

    def require_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise InconclusiveError

    def _expected(self, inputs: Inputs) -> Expected:
        expected = self.predict(inputs)
        if expected is None:
            raise InconclusiveError
        return expected

    def _spend(self) -> None:
        self._runs_left -= 1
        self.require_time()
        if self._runs_left < 0:
            raise InconclusiveError

    def redrawn(self, seed: int, families: Sequence[str] = ()) -> Inputs:
        """Return new random inputs of the same shapes, from the first family of values that gives some.

        The plan holds the scalars, so only the arrays change. Fixed or sparse families of values are replaced by random
        ones.
        """
        given, own = self.trial.inputs, self.trial.case.values
        for family in families or ("integer" if own == "one-hot" else own, "normal"):
            other = attempt(Trial, self.exercise, replace(self.trial.case, values=family), [*self.trial.seed, 1 + seed])
            if other is None or {n: x.shape for n, x in other.inputs.items()} != {n: x.shape for n, x in given.items()}:
                break
            if any(other.inputs[name].tobytes() != array.tobytes() for name, array in given.items()):
                return {**self.trial.given, **other.inputs}
        raise InconclusiveError
