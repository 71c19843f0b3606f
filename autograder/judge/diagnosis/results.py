"""Diagnose a Python answer from what it returned for all the cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autograder.exercises.mistakes import Explained, Mistake
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference
from autograder.exercises.tolerance import Expected
from autograder.findings import Finding
from autograder.judge.diagnosis.evidence import Cause, Inputs, Sample, attempt, enough, explained, first
from autograder.judge.diagnosis.misreadings import misreading
from autograder.judge.diagnosis.patterns import output_pattern
from autograder.values import Raised

LOOSEST = 1e-6  # relative: a result in FP32 can still agree with a formula in float64


@dataclass(frozen=True)
class Call:
    arguments: Inputs
    result: Any
    expected: Any


def diagnosed(finding: Finding, problem: str, exercise: PythonExercise, failed: Call, calls: Sequence[Call]) -> Finding:
    """Return the finding with its likely cause.

    `problem` is what the comparison said of `failed`. The passing `calls` are evidence too.
    """
    calls = [call for call in calls if not isinstance(call.expected, Raised)]
    refusal = isinstance(failed.expected, Raised)
    cause = None if refusal else first(_if_matches(mistake, failed, calls) for mistake in exercise.mistakes)
    if cause is None and isinstance(problem, Explained):
        cause = Cause(problem.cause, "")
    if cause is None and not exercise.driver:
        cause = first(_general(exercise, failed, calls))
    return explained(finding, cause)


def _if_matches(mistake: Mistake, failed: Call, calls: Sequence[Call]) -> Cause | None:
    if mistake.gives is None:
        assert mistake.shows is not None
        matches = attempt(mistake.shows, failed.result, failed.expected, **failed.arguments)
    else:
        predicted = partial(attempt, mistake.gives)
        matches = all(_agrees(call.result, predicted(**call.arguments)) for call in calls)
        matches = matches and not _agrees(failed.expected, predicted(**failed.arguments))
    return Cause(mistake.cause, mistake.advice) if matches else None


def _agrees(result: Any, prediction: Any) -> bool:
    """Return whether a result matches a prediction.

    A predicted dict may leave out the keys that the mistake says nothing about.
    """
    if isinstance(result, dict) and isinstance(prediction, dict):
        result = {key: result.get(key) for key in prediction}
    return prediction is not None and difference(result, prediction, LOOSEST) is None


def _general(exercise: PythonExercise, failed: Call, calls: Sequence[Call]) -> Iterator[Cause | None]:
    """Yield patterns in the first part of the result that is wrong."""
    keys = [key for key in _parts(failed.expected) if (one := _sample(failed, key)) is None or one.wrong.any()]
    samples = [sample for call in calls if keys and (sample := _sample(call, keys[0]))]
    if not samples or _sample(failed, keys[0]) is None:
        return
    right = _parts(failed.expected)[keys[0]]
    if isinstance(right, np.ndarray) and right.dtype == np.uint8:
        yield _nibbles_swapped(samples)
    if exercise.oracle is not None:
        batched = any(name.startswith("batch") for case in exercise.cases for name in case.sizes)
        yield misreading(samples, partial(_prediction, exercise, keys[0]), batched)
    cause = output_pattern(samples)
    yield cause and Cause(cause.name, cause.advice if keys[0] is None else f"In `result[{keys[0]!r}]`: {cause.advice}")


def _nibbles_swapped(samples: Sequence[Sample]) -> Cause | None:
    if enough(samples) and all(np.array_equal(s.got, s.expected % 16 * 16 + s.expected // 16) for s in samples):
        return Cause(
            "nibbles_swapped", "The two nibbles of every byte are swapped. The even element goes in the low one."
        )
    return None


def _parts(result: Any) -> Mapping[Any, Any]:
    """Split a result into a dict's values, or a tuple's arrays. Anything else is one part."""
    if isinstance(result, dict):
        return result
    if isinstance(result, list | tuple) and any(isinstance(part, np.ndarray) for part in result):
        return dict(enumerate(result))
    return {None: result}


def _numbers(value: Any) -> np.ndarray | None:
    array = attempt(np.atleast_1d, value)
    return array.astype(np.float64) if array is not None and array.dtype.kind in "biuf" and array.size else None


def _sample(call: Call, key: Any) -> Sample | None:
    got, expected = (_numbers(_parts(result).get(key)) for result in (call.result, call.expected))
    if got is None or expected is None or got.shape != expected.shape:
        return None
    arrays = {name: _numbers(value) for name, value in call.arguments.items() if isinstance(value, list)}
    inputs = {**call.arguments, **{name: array for name, array in arrays.items() if array is not None}}
    return Sample(inputs, got, expected, LOOSEST * np.abs(expected))


def _prediction(exercise: PythonExercise, key: Any, inputs: Inputs) -> Expected | None:
    assert exercise.oracle is not None
    value = _numbers(_parts(attempt(exercise.oracle, **inputs)).get(key))
    return None if value is None else Expected(value, LOOSEST * np.abs(value))
