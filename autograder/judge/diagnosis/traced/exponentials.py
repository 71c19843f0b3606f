"""Causes in a softmax's bookkeeping. Each exp(score − maximum) is followed with the maximum that it was taken from.

Sums may meet only under one maximum, a divisor must hold every term above it, and no term may come from padding.
"""

from dataclasses import dataclass, replace
from math import isfinite, log

import numpy as np

from autograder.devices.simulator.tracing import Node, sources
from autograder.devices.simulator.tracing.record import Source
from autograder.devices.simulator.tracing.sources import factors
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.traced.element import TracedElement, is_maximum
from autograder.judge.diagnosis.traced.numbers import (
    is_arithmetic,
    is_move,
    is_product,
    operand_sources,
    operands,
    result,
    written,
)

_EXPF_LOW_PART = float(
    np.uint32(0x32A57060).view(np.float32)
)  # of log₂e, in the last step of the argument of an accurate `expf`
_LOOKED_BACK = 6
_ABSOLUTE, _RELATIVE = 0.01, 1e-5


@dataclass(frozen=True)
class _Weights:
    """A value that is a sum of exponentials, perhaps each times something else. All are in natural logarithms."""

    maximum: float | None  # None where it could not be told
    scores: frozenset[float]
    first: Node  # one of the exponentials
    score: float | None = None  # of a lone exponential, which may yet prove to be a factor that changes the maximum
    padding: tuple[Node, Node] | None = None  # an exponential of no input, and what made its score
    maxima: frozenset[float] = frozenset()
    is_reciprocal: bool = False


class _FoundError(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def softmax_mistake(traced: TracedElement) -> Cause | None:
    try:
        _Softmax(traced)
    except _FoundError as found:
        return found.cause
    return None


def _same(one: float, other: float) -> bool:
    return abs(one - other) <= _ABSOLUTE + _RELATIVE * abs(one)


class _Softmax:
    def __init__(self, traced: TracedElement) -> None:
        self._traced, self._weights = traced, dict[Source, _Weights]()
        for node in traced.nodes:
            if weights := self._of(node):
                self._weights[node] = weights
        self._require_whole(traced.store, None, self._weights.get(traced.store), 1)  # `logf` is no one instruction

    def _of(self, node: Node) -> _Weights | None:
        name, inputs = node.step.instruction.name, self._traced.flow.sources[node]
        if name == "ex2":
            return self._exponential(node)
        if not any(source in self._weights for source in inputs) or name in ("setp", "max", "min"):
            return None
        if name in ("div", "lg2"):
            above = self._sum(node, operand_sources(node, 1)) if name == "div" else None
            below = self._sum(node, operand_sources(node, 1 + (name == "div")))
            self._require_whole(node, above, below, operands(node)[-1])
            return replace(below, is_reciprocal=True) if below and not above and name == "div" else None
        if node.raw is not None and not node.raw & node.bits:
            return None
        if name in ("mul", "fma") and (pairs := factors(node)):
            left, right = (self._sum(node, side) for side in pairs[0])
            addend = operand_sources(node, 3) if name == "fma" else []
            term = self._product(node, left, right) if all(operands(node)[:2]) else None
            found = self._added(node, [term, self._sum(node, addend)])
            return replace(found, score=None) if found and addend else found
        found = self._sum(node, inputs)
        if found and name == "rcp":
            return replace(found, is_reciprocal=True)
        return replace(found, score=None) if found and (name in ("add", "atom", "red") or is_product(node)) else found

    def _sum(self, node: Node, parts: list[Source]) -> _Weights | None:
        return self._added(node, [self._weights.get(part) for part in parts])

    def _added(self, node: Node, parts: list[_Weights | None]) -> _Weights | None:
        if not (present := [part for part in parts if part]):
            return None
        first = present[0]
        for other in present[1:]:
            if first.maximum is not None and other.maximum is not None and not _same(first.maximum, other.maximum):
                raise self._mismatch(node, "adds terms", first, other)
            first = replace(
                first,
                maximum=None if other.maximum is None else first.maximum,
                scores=first.scores | other.scores,
                maxima=first.maxima | other.maxima,
                padding=first.padding or other.padding,
            )
        return first

    def _product(self, node: Node, one: _Weights | None, other: _Weights | None) -> _Weights | None:
        if not one or not other:
            return one or other
        if one.is_reciprocal or other.is_reciprocal:
            self._require_whole(node, *((other, one) if one.is_reciprocal else (one, other)), 1)
            return None
        maxima = (
            one.maxima | other.maxima | one.scores.intersection([one.score]) | other.scores.intersection([other.score])
        )
        for terms, factor in ((one, other), (other, one)):
            if factor.score is None or factor.maximum is None or terms.maximum is None:
                continue
            if terms.score is None or _same(terms.maximum, factor.score):
                moved = terms.maximum + factor.maximum - factor.score
                return replace(terms, maximum=moved, maxima=maxima, first=factor.first)
        return replace(one, maximum=None, scores=one.scores | other.scores, maxima=maxima, score=None)

    def _exponential(self, node: Node) -> _Weights | None:
        found = _difference(node) if is_arithmetic(node) and result(node) else None
        if found is None:
            return None
        subtraction, score, maximum, made = found
        if not (isfinite(score) and isfinite(maximum)):
            return None
        spans = [self._traced.spans.get(source) for source in made if isinstance(source, Node)]
        is_constant = not any(spans) and not any(map(_holds_a_maximum, made)) and self._traced.is_whole
        is_empty_sum = score == 0 and any(len(span) > 1 or x != y for span in spans if span for x, y in span.values())
        if len({name for span in spans if span for name, (x, y) in span.items() if x != y}) > 1:
            is_empty_sum = False  # a real query and key, whose products happen to cancel
        makers = [source for source in made if isinstance(source, Node)]
        maker = max(makers, key=lambda source: source.step.is_data, default=subtraction)  # and not the scores' scale
        padding = (node, maker) if is_constant or is_empty_sum else None
        return _Weights(maximum, frozenset([score]), node, score, padding, frozenset([maximum]))

    def _require_whole(self, node: Node, above: _Weights | None, below: _Weights | None, divisor: float) -> None:
        traced = self._traced
        if below and below.padding and len(below.scores) > 1:  # a sigmoid has one exponential, of 0 − x
            exponential, maker = below.padding
            note = f"gives the weight {written(result(exponential))} to a place that has no data"
            sites = traced.sites(exponential.step, note)
            if maker.step.line != exponential.step.line:
                sites = traced.sites(maker.step, "gives a finite score to a place that has no data") + sites
            advice = "The sum of the weights includes places that have no data. Their scores must be −∞, to weigh 0."
            raise _FoundError(Cause("padding_counts", advice, sites=tuple(sites)))
        if not above or (not below and divisor):
            return
        if (
            below
            and above.maximum is not None
            and below.maximum is not None
            and not _same(above.maximum, below.maximum)
        ):
            raise self._mismatch(node, "divides terms", above, below)
        held = np.array([*below.scores, *below.maxima] if below else [])
        if lacking := [x for x in above.scores if not np.isclose(held, x, _RELATIVE, _ABSOLUTE / 100).any()]:
            note = f"divides by a sum of weights that leaves out {len(lacking):,} of them"
            advice = (
                "The divisor is only a part of the sum of the weights. Every part must be added before the division."
            )
            raise _FoundError(Cause("terms_dropped", advice, sites=tuple(traced.sites(node.step, note))))

    def _mismatch(self, node: Node, verb: str, one: _Weights, other: _Weights) -> _FoundError:
        traced = self._traced
        if node.step.instruction.name == "ld":  # it only reads what atomics have added
            node = next((x for x in traced.flow.sources[node] if isinstance(x, Node)), node)
        maxima = " and ".join(written(each.maximum or 0) for each in (one, other))
        sites = traced.sites(node.step, f"{verb} that were taken from different maxima, {maxima}")
        blocks = {(x.first.step.trace, x.first.thread // x.first.step.trace.batch.width) for x in (one, other)}
        if len(blocks) > 1:
            advice = (
                "Each block's part has its own maximum. Multiply it by exp(that maximum − the largest) to add them."
            )
            return _FoundError(Cause("splits_not_weighted", advice, sites=tuple(sites)))
        is_in_one_pass = not is_product(node) or None not in (one.score, other.score)  # and neither is an old sum
        if one.first.thread != other.first.thread and not traced.is_triton and is_in_one_pass:
            advice = (
                "Threads use different maxima, so their exponentials do not fit together. Either the maximum must "
                "reach every thread, or each part must be rescaled by exp(its maximum − the common one)."
            )
            lower = min(one, other, key=lambda each: each.maximum or 0).first
            for maker in _maxima_behind(lower):
                note = f"{maker.step.trace.name(maker.thread)} ends with a maximum of its own"
                sites = [*traced.sites(maker.step, note), *sites]
            return _FoundError(Cause("maximum_not_shared", advice, sites=tuple(sites)))
        advice = "When the maximum rises, all that has been gathered must be multiplied by exp(old maximum − new)."
        for each in (x for x in (one, other) if len(x.maxima) > 1):
            sites += traced.sites(each.first.step, "gives the last factor that was applied")
        return _FoundError(Cause("not_rescaled", advice, sites=tuple(sites)))


def _difference(exponential: Node) -> tuple[Node, float, float, list[Source]] | None:
    """Return the subtraction behind an exponential, its two sides as `exp` would take them, and the first's source."""
    factor, made = log(2), operand_sources(exponential, 1)
    for _ in range(_LOOKED_BACK):
        if len(made) != 1 or not isinstance(node := made[0], Node):
            return None
        instruction = node.step.instruction
        if is_move(node):
            made = sources(node)[:1]
            continue
        if not is_arithmetic(node):
            return None
        values = operands(node)
        if instruction.name == "fma" and values[1] == _EXPF_LOW_PART:
            factor, made = 1.0, operand_sources(node, 1)
        elif instruction.name == "mul":
            varying = 1 if any(isinstance(x, Node) and x.step.is_data for x in operand_sources(node, 1)) else 2
            factor, made = factor * values[2 - varying], operand_sources(node, varying)
        elif instruction.name == "sub":
            return node, factor * values[0], factor * values[1], operand_sources(node, 1)
        elif instruction.name == "fma":
            return (
                node,
                factor * values[0] * values[1],
                -factor * values[2],
                operand_sources(node, 1) + operand_sources(node, 2),
            )
        else:
            return None
    return None


def _holds_a_maximum(source: Source, depth: int = 12) -> bool:
    if not isinstance(source, Node) or not depth:
        return False
    return is_maximum(source) or any(_holds_a_maximum(each, depth - 1) for each in sources(source)[:2])


def _maxima_behind(exponential: Node) -> list[Node]:
    found = _difference(exponential)
    last = operand_sources(found[0], len(found[0].step.instruction.operands) - 1) if found else []
    return [source for source in last if isinstance(source, Node)]
