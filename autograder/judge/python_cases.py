"""Correctness of a Python answer: call it in the sandbox, and compare what comes back."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from autograder import values
from autograder.answer import Answer
from autograder.exercises.cases import Case, Draw
from autograder.exercises.mistakes import Explained
from autograder.exercises.model import PythonExercise
from autograder.exercises.recordings import load_recording
from autograder.exercises.results import difference
from autograder.findings import AnswerError, Finding
from autograder.judge.diagnosis.results import Call, diagnosed
from autograder.judge.verdict import Failure, RegradeError
from autograder.planner.refereed import unexpected_message
from autograder.planner.sandbox import Sandbox

Example = Mapping[str, Any]  # "arguments" and "expected"
ARGUMENTS_SHOWN = 200  # characters


class _Failed(Exception):
    def __init__(self, finding: Finding, printed: str) -> None:
        self.finding, self.printed = finding, printed


def examples(
    sandbox: Sandbox, exercise: PythonExercise, cases: Sequence[Case], seed: int, reference: Answer | None
) -> Sequence[Example]:
    """Return inputs and right results: from the oracle, else from the reference solution, else as recorded."""
    calls = [
        exercise.arguments(Draw(np.random.default_rng([seed, index]), case.values), **case.sizes)
        for index, case in enumerate(cases)
    ]
    if exercise.oracle is not None:
        results = [exercise.oracle(**call) for call in calls]
    elif reference is not None:
        refusable = range(len(calls) if exercise.may_raise else 0)
        try:
            results = [result for result, _ in _results(sandbox, exercise, reference, calls, refusable)]
        except _Failed as failed:
            raise RegradeError(f"the reference solution of {exercise.id} failed: {failed.finding.message}") from None
        if exercise.digest is not None:
            results = [exercise.digest(result, **call) for result, call in zip(results, calls, strict=True)]
    else:
        recorded = load_recording(exercise.id).examples
        if tuple(cases) != exercise.cases or len(recorded) != len(cases):
            raise RegradeError(f"these cases of {exercise.id} need its reference solution, from kernels_solution/")
        return recorded
    return [{"arguments": call, "expected": result} for call, result in zip(calls, results, strict=True)]


def first_failure(
    sandbox: Sandbox, exercise: PythonExercise, answer: Answer, cases: Sequence[Case], known: Sequence[Example]
) -> tuple[int, Failure | None]:
    refusable = [index for index, example in enumerate(known) if isinstance(example["expected"], values.Raised)]
    results = _results(sandbox, exercise, answer, [example["arguments"] for example in known], refusable)
    calls: list[Call] = []
    failed, printed = None, ""
    try:
        for example, (result, printed) in zip(known, results, strict=True):  # noqa: B007
            calls.append(Call(example["arguments"], result, example["expected"]))
            if exercise.referee and problem_with(exercise, calls[-1]):  # each further case would take a process
                break
    except _Failed as error:
        failed = error
    for passed, (case, call) in enumerate(zip(cases, calls, strict=False)):
        if problem := problem_with(exercise, call):
            advice = _call_shown(exercise, case, call.arguments)
            finding = Finding(kind="wrong_value", message=str(problem), advice=advice)
            return passed, Failure(diagnosed(finding, problem, exercise, call, calls), str(case), printed=printed)
    passed = len(calls)
    if failed is None:
        return passed, None
    named = passed < len(cases) and failed.finding.kind != "compile_error"
    return passed, Failure(failed.finding, str(cases[passed]) if named else "", printed=failed.printed)


def _results(
    sandbox: Sandbox,
    exercise: PythonExercise,
    answer: Answer,
    calls: Sequence[Mapping[str, Any]],
    refusable: Iterable[int],
) -> Iterator[tuple[Any, str]]:
    """Yield each call's result with what the answer has printed, and raise _Failed at the first that has none."""
    if exercise.referee:
        yield from _refereed_results(sandbox, exercise, answer, calls)
        return
    arguments = [list(call.values()) for call in calls]
    reply = sandbox.call(answer, exercise.id, exercise.imports, arguments, refusable, driver=exercise.driver)
    try:
        results = [values.loads(value) for value in reply.values[: len(calls)]]
    except values.MALFORMED:
        raise _Failed(unexpected_message().finding, reply.printed) from None
    yield from ((result, reply.printed) for result in results)
    if reply.finding:
        raise _Failed(reply.finding, reply.printed)


def _refereed_results(
    sandbox: Sandbox, exercise: PythonExercise, answer: Answer, calls: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[Any, str]]:
    referee, printed = pkgutil.resolve_name(exercise.referee), ""
    for call in calls:
        try:
            with sandbox.refereed(answer, exercise.id, exercise.imports, exercise.driver) as run:
                result = referee(run.start, **call)
        except AnswerError as error:
            raise _Failed(error.finding, printed + run.printed) from None
        printed += run.printed
        yield result, printed


def problem_with(exercise: PythonExercise, call: Call) -> str | None:
    if isinstance(call.expected, values.Raised):
        refused = isinstance(call.result, values.Raised)
        return None if refused else Explained("not_refused", "This input must be refused with a ValueError.")
    if exercise.compare is None:
        return difference(call.result, call.expected, exercise.tolerance)
    try:
        return exercise.compare(call.result, call.expected, **call.arguments)
    except ValidationError:  # from a `compare` that reads a driver's record with pydantic
        return unexpected_message().finding.message


def _call_shown(exercise: PythonExercise, case: Case, arguments: Mapping[str, Any]) -> str:
    """Return the call to try by hand, or "" if the case's label already spells it out or it is too long."""
    shown = ", ".join(f"{name}={' '.join(repr(value).split())}" for name, value in arguments.items())
    if exercise.driver or list(arguments) == list(case.sizes) or len(shown) > ARGUMENTS_SHOWN:
        return ""
    return f"The call was `{exercise.id}({shown})`."
