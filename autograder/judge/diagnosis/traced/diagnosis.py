"""Trace the first wrong element of a case, and put what that shows beside any cause that its values have shown."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from autograder.answer import Answer
from autograder.judge.diagnosis.evidence import Cause, attempt, first
from autograder.judge.diagnosis.failing_kernel import FailingKernel, InconclusiveError
from autograder.judge.diagnosis.related_lines import each_line_once
from autograder.judge.diagnosis.traced import arithmetic, decoding, exponentials, routing, terms
from autograder.judge.diagnosis.traced.element import TracedElement

Result = TypeVar("Result")
SITES_SHOWN = 5
_FEW = 4
_OF_PRECISION = ("low_precision", "integer_arithmetic")
_OF_DECODING = ("wrong_decoding", "sign_ignored", "subnormals_", "scales_misread", "large_scales_")
_OF_INDICES = ("wrong_index", "transposed", "first_batch_only", "wrong_input", "arguments_swapped")


def causes(traced: TracedElement) -> Iterator[Cause | None]:
    """Yield what each test finds, in turn. A right element passes them all.

    A wrong partner or a code that becomes 0 also leaves terms out, so those come before that.
    """
    yield _tried(exponentials.softmax_mistake, traced)
    if routing.from_tensor_memory(traced):
        return  # the trace ends there, so every input would seem to be left out
    comparison = _tried(routing.Comparison, traced)
    exchanged = _tried(comparison.exchanged) if comparison else None
    yield _tried(routing.misplaced, traced, exchanged.sites if exchanged else ()) or exchanged
    yield _tried(terms.wrong_pair, traced, comparison.missing if comparison else {})
    yield _tried(decoding.wrong_code, traced)
    yield from (_tried(test) for test in ((comparison.left_out, comparison.taken_too) if comparison else ()))
    for test in (terms.repeated, terms.repeated_weight, terms.constant_added, routing.miscounted):
        yield _tried(test, traced)


class Tracing:
    def __init__(self, kernel: FailingKernel, answer: Answer, is_wanted: bool = True) -> None:
        self._kernel, self._answer, self._is_wanted = kernel, answer, is_wanted

    @property
    def is_trivial(self) -> bool:
        """Whether the case is so small, or has so few rows, that the trace of a larger one may show more."""
        trial = self._kernel.trial
        sizes = [size for name, size in trial.case.sizes.items() if type(size) is int and not name.startswith("batch")]
        return not self._traced or not any(self._traced.used.values()) or min(sizes, default=0) < _FEW

    @property
    def cause(self) -> Cause | None:
        """What the trace proves by itself. An element that uses no input at all lacks each, for any of many reasons."""
        is_empty = self._traced and not any(self._traced.used.values())
        return None if is_empty and self._found and self._found.name == "input_ignored" else self._found

    def with_lines(self, known: Cause | None) -> Cause | None:
        """Return a cause that the values have shown with the lines that the trace shows, or the trace's own cause."""
        own = self.cause
        if not known or (own and own.name == "arrays_overlap"):
            found = self._first(arithmetic.suspects) if own and not own.sites else own
            return own and _shortened(replace(own, sites=found.sites if found else ()))
        if own and own.name == "misplaced" and (loads := self._first(partial(routing.loads_of, arrays=known.inputs))):
            return _shortened(replace(known, sites=(*loads.sites[:3], *own.sites)))  # a misread input moves values too
        if own and own.sites and (not known.inputs or not own.inputs or set(known.inputs) & set(own.inputs)):
            is_exercises = any(known.advice == mistake.advice for mistake in self._kernel.exercise.mistakes)
            says_more = not is_exercises and (not known.inputs or own.name == "wrong_decoding")
            advice = f"{known.advice} {own.advice}" if says_more else known.advice
            return _shortened(replace(known, advice=advice, sites=own.sites))
        found = self._lines_for(known)
        if found and found.sites:
            return _shortened(replace(known, advice=f"{known.advice} {found.advice}".strip(), sites=found.sites))
        return known

    def symptom(self) -> Cause | None:
        """Return the lines that are worth a look where there is no cause."""
        tests = (arithmetic.not_finite, arithmetic.spoilt, arithmetic.suspects, routing.from_tensor_memory)
        found = self._found or self._first(*tests)
        return found and _shortened(replace(found, name="" if found is self._found else found.name))

    def _lines_for(self, known: Cause) -> Cause | None:
        if known.name in _OF_PRECISION:
            return self._first(arithmetic.lost_digits)
        if known.name in _OF_INDICES:
            return self._first(partial(routing.loads_of, arrays=known.inputs))
        tests = [partial(decoding.decoding_lines, arrays=known.inputs)] * known.name.startswith(_OF_DECODING)
        found = self._first(*tests, arithmetic.not_finite, arithmetic.spoilt, arithmetic.suspects)
        return found and replace(found, advice="")

    @cached_property
    def _traced(self) -> TracedElement | None:
        return _tried(TracedElement, self._kernel, self._answer) if self._is_wanted else None

    @cached_property
    def _found(self) -> Cause | None:
        return first(causes(self._traced)) if self._traced else None

    def _first(self, *tests: Callable[[TracedElement], Cause | None]) -> Cause | None:
        return first(_tried(test, self._traced) for test in tests if self._traced)


def _tried(function: Callable[..., Result], *arguments: object) -> Result | None:
    """Inline PTX can take forms that tracing does not foresee. That costs the report its lines, and never the mark."""
    with suppress(InconclusiveError), np.errstate(all="ignore"):
        found: Result | None = attempt(function, *arguments)
        return found
    return None


def _shortened(cause: Cause) -> Cause:
    return replace(cause, sites=tuple(each_line_once(cause.sites)[:SITES_SHOWN]))
