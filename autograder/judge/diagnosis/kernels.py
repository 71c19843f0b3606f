"""Diagnose a kernel: try each explanation in turn, from the most particular to the most general."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import tee

import numpy as np

from autograder.devices.base import Device, Memory
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise
from autograder.judge.diagnosis import experiments, launching
from autograder.judge.diagnosis.evidence import Cause, Sample, attempt, explained, first, with_certain_cause
from autograder.judge.diagnosis.failing_kernel import FailingKernel, InconclusiveError
from autograder.judge.diagnosis.misreadings import misreading
from autograder.judge.diagnosis.patterns import all_zero, low_precision, not_finite, output_pattern
from autograder.judge.diagnosis.rewrites import Source, rewritten
from autograder.judge.diagnosis.source import indexed_as_in_numpy
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.plan import Plan
from autograder.timing import bytes_moved

MAX_CPU_SECONDS = 15  # for all the experiments on one answer
RERUN_BYTES = 16 << 20  # a larger case is diagnosed from its output alone
PATTERN_ELEMENTS = 1 << 22

Detector = Callable[[FailingKernel], Cause | None]


def diagnosed(
    failure: Failure, exercise: KernelExercise, runs: Iterable[tuple[Trial, Plan]], device: Device, source: Source
) -> Failure:
    """Return the failure of the first of `runs`, with its likely cause.

    With one term or one row, many mistakes look alike. So if the smallest case shows no cause, the next are tried.
    """
    if failure.finding.cause:
        return failure
    deadline = time.thread_time() + MAX_CPU_SECONDS
    runs = iter(runs)
    kernel = FailingKernel(exercise, *next(runs), device, failure.output, deadline)
    runs, again = tee(runs)
    later = (FailingKernel(exercise, *run, device, failure.output, deadline) for run in again if _rerunnable(run[0]))
    if cause := indexed_as_in_numpy(failure.finding, source.answer) or _small_fix(
        kernel, later, failure, device, source
    ):
        return replace(failure, finding=with_certain_cause(failure.finding, cause))
    cause = _cause(kernel, failure, exercise.mistakes)
    if failure.finding.kind == "wrong_value":
        larger = (_in_a_larger_case(exercise, trial, plan, device, deadline) for trial, plan in runs)
        cause = cause or first(larger) or first(_try_detector(detector, kernel) for detector in _SYMPTOMS)
    return replace(failure, finding=explained(failure.finding, cause))


def _small_fix(
    kernel: FailingKernel, later: Iterable[FailingKernel], failure: Failure, device: Device, source: Source
) -> Cause | None:
    """Look for a small change to the answer that makes it right.

    A GPU can be right by luck, so source rewrites are tried only on the simulator.
    """
    if failure.finding.kind == "timeout" or not _rerunnable(kernel.trial):
        return None
    detectors: list[Detector] = [partial(launching.swapped_grid_and_block, larger=later)]
    if failure.finding.kind == "out_of_bounds":
        detectors.append(launching.swapped_sizes)
    if device.kind == "sim":
        detectors.append(partial(rewritten, source=source))
    return first(_try_detector(detector, kernel) for detector in detectors)


def _rerunnable(trial: Trial) -> bool:
    return bytes_moved(trial.arguments) <= RERUN_BYTES


def _cause(kernel: FailingKernel, failure: Failure, mistakes: Sequence[Mistake]) -> Cause | None:
    kind, detectors = failure.finding.kind, list[Detector]()
    rerunnable = _rerunnable(kernel.trial)
    if kind == "modified_input":
        detectors = [launching.swapped_pointers] * rerunnable
    elif kind == "unwritten_output" and (output_map := failure.output_map) is not None:
        detectors = [partial(launching.why_unwritten, output_map=output_map)] * rerunnable
        detectors.append(lambda _: launching.unwritten_pattern(output_map))
    elif kind == "wrong_value":
        detectors = [partial(_if_matches, mistake=mistake) for mistake in mistakes]
        detectors += _OF_VALUES if rerunnable else [_in_the_output]
    cause = first(_try_detector(detector, kernel) for detector in detectors)
    return cause and replace(cause, sites=kernel.loads(cause.inputs))


def _in_a_larger_case(
    exercise: KernelExercise, trial: Trial, plan: Plan, device: Device, deadline: float
) -> Cause | None:
    if not _rerunnable(trial) or time.thread_time() > deadline:
        return None
    failure = trial.run(plan, device)
    if failure is None or failure.finding.kind != "wrong_value" or failure.finding.cause:
        return None
    exact = [mistake for mistake in exercise.mistakes if mistake.gives]  # `shows` takes it that smaller cases pass
    cause = _cause(FailingKernel(exercise, trial, plan, device, failure.output, deadline), failure, exact)
    return cause and replace(cause, advice=f"It fails on {trial.case} too, which shows more. {cause.advice}")


def diagnosed_from_output(failure: Failure, trial: Trial, outputs: Memory) -> Failure:
    """Diagnose from the output alone. This is for a timed shape, which is too large to rerun."""
    assert failure.output_map is not None
    cause, out = None, trial.outputs[failure.output]
    if failure.finding.kind == "unwritten_output":
        cause = launching.unwritten_pattern(failure.output_map)
    elif failure.output_map.size <= PATTERN_ELEMENTS:
        expected = trial.expected[failure.output]
        got, right = (
            x.astype(np.float64).reshape(out.shape) for x in (outputs[failure.output].view(out.dtype), expected.value)
        )
        cause = output_pattern([Sample(trial.given, got, right, expected.bound)])
    return replace(failure, finding=explained(failure.finding, cause))


def _try_detector(detector: Detector, kernel: FailingKernel) -> Cause | None:
    try:
        return detector(kernel)
    except InconclusiveError:
        return None


def _if_matches(kernel: FailingKernel, mistake: Mistake) -> Cause | None:
    if mistake.gives is not None:
        matches = all(sample.agrees_with(kernel.predict(sample.inputs, mistake.gives)) for sample in kernel.samples)
    else:
        assert mistake.shows is not None
        failing = (sample for sample in kernel.samples if sample.wrong.any())
        matches = all(attempt(mistake.shows, sample.got, sample.expected, **sample.inputs) for sample in failing)
    return Cause(mistake.cause, mistake.advice) if matches and kernel.failing else None


def _misread(kernel: FailingKernel) -> Cause | None:
    batched = any(name.startswith("batch") and size > 1 for name, size in kernel.trial.case.sizes.items())
    return misreading(kernel.samples, kernel.predict, batched)


def _in_the_output(kernel: FailingKernel) -> Cause | None:
    return output_pattern(kernel.samples)


def _not_finite(kernel: FailingKernel) -> Cause | None:
    if not not_finite(kernel.samples):
        return None
    advice = (
        "Every wrong element is NaN or infinite. Look for a variable with no first value, memory that nothing has "
        "written, 0 / 0, or infinity minus infinity."
    )
    return Cause("", advice)


def _when_far_off(detector: Detector) -> Detector:
    """Restrict a detector to large errors. One just outside its bound comes and goes with any change of inputs."""
    return lambda kernel: detector(kernel) if kernel.failing.far_off else None


_OF_VALUES: tuple[Detector, ...] = (
    experiments.uninitialised,
    _misread,
    _in_the_output,
    launching.uncovered,
    _when_far_off(experiments.overflow),
    experiments.wrong_index,
    experiments.miscounted_terms,
    lambda kernel: low_precision(kernel.samples),
    _when_far_off(experiments.wrong_decoding),
    experiments.misread_scales,
)
_SYMPTOMS: tuple[Detector, ...] = (
    lambda kernel: all_zero(kernel.samples),
    _not_finite,
)
