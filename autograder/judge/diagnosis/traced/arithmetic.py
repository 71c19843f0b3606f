"""Causes in the arithmetic: where a NaN is born, where digits are lost, and which lines only wrong elements run."""

from collections.abc import Iterator
from itertools import islice
from math import isfinite, isnan

import numpy as np

from autograder.devices.simulator.operands import Constant
from autograder.devices.simulator.tracing import Node, Origin, follow, sources, stored_at
from autograder.devices.simulator.tracing.operand_bits import kinds
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause, listed
from autograder.judge.diagnosis.traced import numbers
from autograder.judge.diagnosis.traced.element import TracedElement, following
from autograder.judge.diagnosis.traced.numbers import FLOATS, calculation, is_arithmetic, is_move, is_product, written

LINES_SHOWN = 3
_LAST_STEPS, _STEPS_BACK = 6, 20_000
_NARROW = {"f16": "FP16", "bf16": "BF16", "tf32": "TF32", "e4m3": "E4M3", "e5m2": "E5M2"}


def not_finite(traced: TracedElement) -> Cause | None:
    """Follow a NaN or an infinity back to the steps that made it from numbers."""
    if isfinite(traced.got) or not isfinite(traced.needs.expected):
        return None
    node, kind = traced.store, f"f{8 * traced.kernel.trial.outputs[traced.kernel.output].dtype.itemsize}"
    sites = list[Site]()
    for _ in range(_STEPS_BACK):
        if not is_move(node) and numbers.result_kind(node) in FLOATS:
            kind = numbers.operand_kind(node)
            sites = [*_born(traced, node), *sites]
        earlier = sources(node) if kind in FLOATS else []
        spoilt = [x for x in earlier if isinstance(x, Node) and (x.raw is None or not isfinite(_value(x, kind)))]
        if not spoilt:
            unset = [x.region.name for x in earlier if isinstance(x, Origin) and x.region.is_buffer]
            if unset and unset[0] not in traced.inputs:
                advice = "It reads memory that nothing has written, and that starts with leftovers."
                found = traced.sites(node.step, f"reads a part of `{unset[0]}` that has no value yet", 2)
                return Cause("not_cleared", advice, sites=tuple(found))
            break
        node = max(spoilt, key=lambda x: x.raw is not None and isnan(_value(x, kind)))  # noqa: B023
    return Cause("", f"The {written(traced.got)} in {traced.name} begins there.", sites=tuple(sites)) if sites else None


def _value(node: Node, kind: str) -> float:
    own = numbers.result_kind(node)
    return 0.0 if own == "pred" else numbers.result(node, own if own in FLOATS and not is_move(node) else kind)


def _born(traced: TracedElement, node: Node) -> list[Site]:
    """Return a step's line if it makes a NaN from no NaN, or an infinity from finite numbers."""
    made = numbers.result(node)
    if node.step.instruction.name == "cvt" and numbers.operand_kind(node) in FLOATS:
        (before, *_), to = numbers.operands(node), numbers.result_kind(node)
        is_lost = isfinite(before) and not isfinite(made)
        return (
            traced.sites(node.step, f"converts {written(before)} to {_NARROW.get(to, to)}, which overflows") * is_lost
        )
    if not is_arithmetic(node) or isfinite(made):
        return []
    read = numbers.operands(node)
    is_first = not any(map(isnan, read)) if isnan(made) else all(map(isfinite, read))
    return traced.sites(node.step, f"computes {calculation(node)}") * is_first


def lost_digits(traced: TracedElement) -> Cause | None:
    """Name the steps that round to a narrow type or a whole number, other than the last rounding for the store."""
    losses: dict[int, tuple[float, Node, str]] = {}
    for node in traced.nodes:
        loss, note = _loss(traced, node)
        if loss > losses.get(node.step.line, (0.0,))[0]:
            losses[node.step.line] = loss, node, note
    worst = sorted(losses.values(), key=lambda each: -each[0])[:2]
    sites = tuple(site for _, node, note in worst for site in traced.sites(node.step, note))
    advice = ""
    if any("TF32" in site.note and site.part == "python" for site in sites):
        advice = '`tl.dot` cuts float32 to TF32 unless it is given `input_precision="ieee"`.'
    return Cause("", advice, sites=sites) if sites else None


def _loss(traced: TracedElement, node: Node) -> tuple[float, str]:
    if is_move(node) or all(map(is_move, traced.flow.path(node)[1:])):
        return 0, ""
    kind, name = numbers.result_kind(node), node.step.instruction.name
    if "tf32" in kinds(node.step):
        return np.inf, "keeps only 11 bits of each factor, as TF32"
    if name == "cvt" and numbers.operand_kind(node) in FLOATS and kind not in ("f32", "f64", "e2m1"):
        before, after = numbers.operands(node)[0], numbers.result(node)
        return abs(before - after), f"rounds {before:.9g} to {after:.9g}, in {_NARROW.get(kind, 'an integer')}"
    if kind in _NARROW and is_product(node):
        return abs(numbers.result(node)), f"keeps its sums in {_NARROW[kind]}"
    if kind in _NARROW and name in ("add", "sub", "mul", "fma"):
        x, y, *z = numbers.operands(node)
        exact = x + y if name == "add" else x - y if name == "sub" else x * y + sum(z)
        return abs(exact - numbers.result(node)), f"computes {calculation(node)} in {_NARROW[kind]}"
    return 0, ""


def spoilt(traced: TracedElement) -> Cause | None:
    """Detect a step that turns the element's right value into another."""
    expected = traced.needs.expected
    if not traced.sample.far_off or float(np.float16(expected)) == expected:  # a round number can be there by chance
        return None
    for node in islice(filter(is_arithmetic, reversed(traced.nodes)), _LAST_STEPS):
        if any(abs(x - expected) <= min(traced.bound, abs(expected) / 500) for x in numbers.operands(node)):
            sites = traced.sites(node.step, f"computes {calculation(node)}")
            return Cause(
                "", f"{traced.name} has its right value, {written(expected)}, until that step.", sites=tuple(sites)
            )
    return None


def suspects(traced: TracedElement) -> Cause | None:
    """Name the lines that work on this element and on no right one or, failing that, its last few steps."""
    if not traced.sample.far_off:
        return lost_digits(traced)
    if not traced.is_whole:
        return None
    has_data = bool(traced.flow.origins) and any(traced.used.values())
    nodes = (
        traced.nodes if has_data else sorted(follow(traced.flow.roots, True, 200).sources, key=lambda x: x.step.clock)
    )
    last = {x.step.line: x for x in nodes if x.step.line and not is_move(x) and x.step.instruction.name != "cvt"}
    last |= {x.step.line: x for x in nodes if x.step.line and is_arithmetic(x)}
    if not has_data:
        sites = traced.sites(traced.store.step, f"stores {written(traced.got)}", 2)
        advice = f"{traced.name} is made from no input at all."
        if traced.kernel.trial.outputs[traced.kernel.output].dtype.kind in "iu":  # as an index or a count rightly is
            advice = f"No input's value flows into {traced.name}. If it is an index or a count, look at what chose it."
        return Cause("", advice * bool(traced.arrays), sites=tuple(sites))
    innocent = {node.step.line for flow in islice(_right_flows(traced), 3) for node in flow}
    advice = f"The trace of {traced.name} shows no input that is missing or spare."
    if innocent and 0 < len(own := [node for line, node in last.items() if line not in innocent]) <= LINES_SHOWN:
        return Cause("", f"{advice} Right elements near it do not go through these lines.", sites=_shown(traced, own))
    latest = sorted(last.values(), key=lambda x: (not is_arithmetic(x), not _has_constant(x), -x.step.clock))[
        :LINES_SHOWN
    ]
    which = "These lines do" if len(last) <= LINES_SHOWN else "These are some of the lines that do"
    return Cause("", f"{advice} {which} its arithmetic.", sites=_shown(traced, latest)) if latest else None


def _right_flows(traced: TracedElement) -> Iterator[list[Node]]:
    """Yield the values behind the nearest right elements and, for a later output, behind the first output's."""
    right = np.flatnonzero(~traced.sample.wrong & (traced.sample.expected != 0))
    places = [(traced.kernel.output, int(x)) for x in right[np.argsort(np.abs(right - traced.element))[:3]]]
    first = next(iter(traced.kernel.trial.outputs))
    for output, element in [(first, 0)] * (first != traced.kernel.output) + places:
        traced.kernel.require_time()
        yield list(following(stored_at(traced.tracer, output, element)).sources)


def _has_constant(node: Node) -> bool:
    return is_arithmetic(node) and any(isinstance(operand, Constant) for operand in node.step.instruction.operands)


def _shown(traced: TracedElement, nodes: list[Node]) -> tuple[Site, ...]:
    return tuple(traced.sites(node.step, note)[0] for node in nodes if (note := _work(traced, node)))


def _work(traced: TracedElement, node: Node) -> str:
    """Say what a step does to the data. One that touches none gets no words."""
    if is_arithmetic(node):
        return f"computes {calculation(node)}"
    units = {unit for span in traced.spans[node].values() for unit in span}
    if len(units) == 1:
        unit = units.pop()
        return f"{'decodes' if traced.inputs[unit.array].dtype == np.uint8 else 'takes'} {unit.name(traced.inputs)}"
    return f"combines values from {listed(traced.spans[node])}" if units else ""
