"""Diagnose a kernel: try each explanation in turn, from the most particular to the most general."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import tee

import numpy as np

from autograder.answer import Answer
from autograder.devices.base import Device, Memory
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise
from autograder.findings import AnswerError
from autograder.judge.diagnosis import experiments, launching
from autograder.judge.diagnosis.evidence import Cause, Sample, attempt, explained, first, with_certain_cause
from autograder.judge.diagnosis.failing_kernel import FailingKernel, InconclusiveError
from autograder.judge.diagnosis.misreadings import misreading
from autograder.judge.diagnosis.patterns import all_zero, low_precision, not_finite, output_pattern
from autograder.judge.diagnosis.related_lines import behind, store_lines, with_related_lines
from autograder.judge.diagnosis.rewrites import Source, rewritten
from autograder.judge.diagnosis.source import indexed_as_in_numpy
from autograder.judge.diagnosis.traced.diagnosis import Tracing
from autograder.judge.trial import Trial
from autograder.judge.verdict import UNWRITTEN, Failure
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
    if failure.finding.kind != "wrong_value":
        finding = with_related_lines(failure.finding, source.answer)
        return replace(failure, finding=explained(finding, _of_a_fault(kernel, failure, source.answer)))
    tracing = Tracing(kernel, source.answer)
    cause = _of_values(kernel, exercise.mistakes, tracing)
    if cause is None:
        tracing_of = partial(Tracing, answer=source.answer, is_wanted=tracing.is_trivial)
        cause = first(_in_a_larger_case(exercise, *run, device, deadline, tracing_of) for run in runs)
        if not (cause and cause.sites) and (symptoms := _symptoms(kernel, tracing)):
            cause = replace(cause, sites=symptoms.sites) if cause else symptoms
    # A compiler's warning is often false, so it is shown only where the trace has no line of its own to offer.
    finding = failure.finding.model_copy(update={"sites": ()}) if tracing.cause else failure.finding
    return replace(failure, finding=explained(finding, cause))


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


def _of_a_fault(kernel: FailingKernel, failure: Failure, answer: Answer) -> Cause | None:
    rerunnable, output_map = _rerunnable(kernel.trial), failure.output_map
    if failure.finding.kind == "modified_input" and rerunnable:
        return _try_detector(launching.swapped_pointers, kernel)
    if failure.finding.kind != "unwritten_output" or output_map is None:
        return None
    for mistake in kernel.exercise.mistakes:
        if mistake.leaves and mistake.leaves(output_map == UNWRITTEN, kernel.trial.expected[failure.output].value):
            return Cause(mistake.cause, mistake.advice)
    cause = _try_detector(partial(launching.why_unwritten, output_map=output_map), kernel) if rerunnable else None
    cause = cause or launching.unwritten_pattern(output_map) or Cause("", "")
    if not rerunnable or cause.name in ("grid_swapped", "grid_too_small"):
        return cause
    with suppress(InconclusiveError):
        kernel.run(kernel.trial.given)  # to learn its lines
    stores = kernel.accesses("store", [failure.output]) or store_lines(kernel.plan.launches[-1].kernel)
    return replace(cause, sites=tuple(x for store in stores[:1] for x in behind(answer, store, failure.output)))


def _of_values(kernel: FailingKernel, mistakes: Sequence[Mistake], tracing: Tracing) -> Cause | None:
    """Return what the values show with the trace's lines, or what the trace shows, or else what an experiment does."""
    detectors: list[Detector] = [partial(_if_matches, mistake=mistake) for mistake in mistakes]
    if not _rerunnable(kernel.trial):
        return first(_try_detector(detector, kernel) for detector in (*detectors, _in_the_output))
    cause = first(_try_detector(detector, kernel) for detector in (*detectors, *_OF_VALUES))
    if cause is None and (tracing.cause is None or tracing.cause.name in ("wrong_decoding", "zero_factor")):
        cause = first(_try_detector(detector, kernel) for detector in _EXPERIMENTS)
    return tracing.with_lines(cause and replace(cause, sites=kernel.accesses("load", cause.inputs)))


def _symptoms(kernel: FailingKernel, tracing: Tracing) -> Cause | None:
    """Return what can be said where no cause is known."""
    seen, traced = first(_try_detector(detector, kernel) for detector in _SYMPTOMS), tracing.symptom()
    return replace(traced, advice=f"{seen.advice} {traced.advice}") if seen and traced else seen or traced


def _in_a_larger_case(
    exercise: KernelExercise,
    trial: Trial,
    plan: Plan,
    device: Device,
    deadline: float,
    tracing_of: Callable[[FailingKernel], Tracing],
) -> Cause | None:
    if not _rerunnable(trial) or time.thread_time() > deadline:
        return None
    failure = trial.run(plan, device)
    if failure is None or failure.finding.kind != "wrong_value" or failure.finding.cause:
        return None
    exact = [mistake for mistake in exercise.mistakes if mistake.gives]  # `shows` takes it that smaller cases pass
    kernel = FailingKernel(exercise, trial, plan, device, failure.output, deadline)
    cause = _of_values(kernel, exact, tracing_of(kernel))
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
            x.astype(np.float64).reshape(out.shape) for x in (out.read(outputs[failure.output]), expected.value)
        )
        cause = output_pattern([Sample(trial.given, got, right, expected.bound)])
    return replace(failure, finding=explained(failure.finding, cause))


def with_shown_mistake(
    failure: Failure, mistakes: Sequence[Mistake], trial: Trial, plan: Plan, device: Device
) -> Failure:
    """Return the failure with the first of the mistakes that its output shows, from one more run."""
    with suppress(AnswerError):
        got = trial.outputs_of(plan, device, trial.given)[0][failure.output].astype(np.float64)
        right = trial.expected[failure.output].value.astype(np.float64).reshape(got.shape)
        for mistake in mistakes if (got != right).any() else ():
            if mistake.shows and attempt(mistake.shows, got, right, **trial.given):
                return replace(failure, finding=explained(failure.finding, Cause(mistake.cause, mistake.advice)))
    return failure


def _try_detector(detector: Detector, kernel: FailingKernel) -> Cause | None:
    try:
        return detector(kernel)
    except InconclusiveError:
        return None


def _if_matches(kernel: FailingKernel, mistake: Mistake) -> Cause | None:
    if mistake.gives is not None:
        matches = all(sample.agrees_with(kernel.predict(sample.inputs, mistake.gives)) for sample in kernel.samples)
    elif mistake.shows is None:
        return None
    else:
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
)
_EXPERIMENTS: tuple[Detector, ...] = (
    _when_far_off(experiments.overflow),
    lambda kernel: low_precision(kernel.samples),
    _when_far_off(experiments.wrong_decoding),
    experiments.misread_scales,
)
_SYMPTOMS: tuple[Detector, ...] = (
    lambda kernel: all_zero(kernel.samples),
    _not_finite,
)
