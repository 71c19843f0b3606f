"""Causes in decoding: what each code of an input has become by the time that it meets another input."""

from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from math import frexp, isfinite

import numpy as np

from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.tracing import Node
from autograder.devices.simulator.tracing.record import lowest_bit
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.failing_kernel import InconclusiveError
from autograder.judge.diagnosis.misreadings import role
from autograder.judge.diagnosis.traced import numbers
from autograder.judge.diagnosis.traced.element import TracedElement
from autograder.judge.diagnosis.traced.units import WHOLE, Unit, with_changed

LINES_SHOWN = 3
_UNITS_TRIED = 6  # one whose partner is 0 shows nothing
_NOT_ZERO = {"scales": 0x3B, "codes": 0x33}  # with bits set in each field
_FORMATS = {0x0F: "e2m1", 0xF0: "e2m1", WHOLE: "e4m3"}


def wrong_code(traced: TracedElement) -> Cause | None:
    """Detect a code of E2M1 or E4M3 that becomes the wrong number. A common power of two may be applied later."""
    for name, decoded in _decoded(traced).items():
        kind = _FORMATS[next(iter(decoded)).bits]
        codes = {unit: _code(traced, unit) for unit in decoded if _FORMATS[unit.bits] == kind}
        ratios = Counter(decoded[unit][1] / VALUES[kind][code] for unit, code in codes.items() if VALUES[kind][code])
        powers = [ratio for ratio, _ in ratios.most_common() if isfinite(ratio) and frexp(ratio)[0] == 0.5]
        if not powers and len(set(ratios)) < 2:
            continue
        factor = float(powers[0]) if powers and ratios[powers[0]] > 1 else 1.0
        wrong = [
            x for x, code in codes.items() if not np.isclose(decoded[x][1], factor * VALUES[kind][code], 1e-3, 0, True)
        ]
        if wrong and len(set(ratios)) > 1 and any(_has_two_zeros(traced, x) for x in list(codes)[:_UNITS_TRIED]):
            (node, value), code = decoded[wrong[0]], codes[wrong[0]]
            scaled = f", or {numbers.written(factor * VALUES[kind][code])} on the scale of the other codes" * (
                factor != 1
            )
            advice = (
                f"Code {code:#x} in {wrong[0].name(traced.inputs)} becomes {numbers.written(value)}, and in "
                f"{kind.upper()} it is {numbers.written(VALUES[kind][code])}{scaled}."
            )
            if len(bad := sorted({codes[unit] for unit in wrong})) > 1:
                listing = ", ".join(f"{x:#x}" for x in bad[:8]) + " and more" * (len(bad) > 8)
                advice += f" The codes that go wrong here are {listing}."
            right = [decoded[unit][0] for unit in codes if codes[unit] not in bad]
            return Cause("wrong_decoding", advice, (name,), _lines(traced, node, wrong[0], right))
    return None


def zero_factor(traced: TracedElement, unit: Unit) -> Cause | None:
    """Detect a missing unit that is only hidden by a factor of 0: it counts once another array has no zeros."""
    for kind, byte in _NOT_ZERO.items() if traced.reach(unit).changes else ():
        for name in (name for name in traced.arrays if name != unit.array and role(name, traced.inputs[name]) == kind):
            inputs = {**traced.inputs, name: np.full_like(traced.inputs[name], byte)}
            with suppress(InconclusiveError):
                runs = (traced.kernel.run(x).got.flat[traced.element] for x in (inputs, with_changed(inputs, unit)))
                if abs(np.subtract(*runs)) > 0:
                    advice = (
                        f"{unit.name(traced.inputs)} should count in {traced.name}, and does so only with other "
                        f"values in `{name}`. So it meets a 0 that should not be there: look at how `{name}` is "
                        "decoded, and at which of its elements is taken."
                    )
                    lines = decoding_lines(traced, [name])
                    sites = (*(lines.sites if lines else ()), *traced.kernel.accesses("load", [name]))
                    return Cause("zero_factor", advice[0].upper() + advice[1:], (name,), sites)
    return None


def decoding_lines(traced: TracedElement, arrays: Collection[str]) -> Cause | None:
    """Return the lines that decode the first of some arrays that the element uses."""
    for name, decoded in _decoded(traced).items():
        if name in arrays:
            unit = max(decoded, key=lambda x: _code(traced, x))
            return Cause("", "", sites=_lines(traced, decoded[unit][0], unit, []))
    return None


def _decoded(traced: TracedElement) -> dict[str, dict[Unit, tuple[Node, float]]]:
    """Return the number that each packed unit has become. An array is left out if a unit becomes two numbers."""
    found, doubtful = defaultdict[str, dict[Unit, tuple[Node, float]]](dict), set[str]()
    for node in traced.nodes:
        kind = "s8" if node.step.instruction.name == "dp4a" else numbers.operand_kind(node)
        is_product = numbers.is_product(node) or node.step.instruction.name in ("mul", "fma", "dp4a")
        if not is_product or kind not in (*numbers.FLOATS, "s8") or len(traced.spans[node]) < 2:
            continue
        for source in traced.flow.sources[node]:
            if isinstance(source, Node) and source.raw is not None and (unit := _only_unit(traced, source)):
                value = numbers.result(source, kind)
                if not np.array_equal(found[unit.array].setdefault(unit, (source, value))[1], value, equal_nan=True):
                    doubtful.add(unit.array)
    return {name: units for name, units in found.items() if name not in doubtful}


def _only_unit(traced: TracedElement, node: Node) -> Unit | None:
    """Return the nibble or byte of a packed array that a value comes from, if it comes from nothing else."""
    for first, last in traced.spans[node].values():
        if len(traced.spans[node]) == 1 and first == last and traced.inputs[first.array].dtype == np.uint8:
            is_scale = role(first.array, traced.inputs[first.array]) == "scales"  # however few of its bits survive
            return first._replace(bits=WHOLE if is_scale else next(x for x in _FORMATS if not first.bits & ~x))
    return None


def _code(traced: TracedElement, unit: Unit) -> int:
    return (int(traced.inputs[unit.array].flat[unit.element]) & unit.bits) >> lowest_bit(unit.bits)


def _has_two_zeros(traced: TracedElement, unit: Unit) -> bool:
    """Return whether the oracle reads a unit as a float, in which 0 with the sign bit set is 0 too, and 1 is not."""
    results = []
    for bits in (0, 1 << unit.bits.bit_length() - 1, 0x33 & unit.bits):
        array = np.array(traced.inputs[unit.array], order="C")
        array.flat[unit.element] = int(array.flat[unit.element]) & ~unit.bits | bits
        results.append(traced.needs.value({**traced.inputs, unit.array: array}))
    return results[0] == results[1] != results[2]


def _lines(traced: TracedElement, decoded: Node, unit: Unit, right: list[Node]) -> tuple[Site, ...]:
    """Return the lines that work on a code, first those that no right code goes through, and then the busiest."""
    steps = _behind(traced, [decoded])
    innocent, work = {node.step.line for node in _behind(traced, right)}, Counter(node.step.line for node in steps)
    lines = sorted(work, key=lambda line: (line in innocent, -work[line]))[:LINES_SHOWN]
    by_line = {node.step.line: node.step for node in steps}
    note = f"decodes {unit.name(traced.inputs)}"
    found = [traced.sites(by_line[line], note) for line in lines]
    return (*(sites[0] for sites in found), *(call for sites in found for call in sites[1:]))


def _behind(traced: TracedElement, nodes: list[Node]) -> list[Node]:
    found, waiting = dict.fromkeys(nodes), list(nodes)
    while waiting:
        earlier = [x for x in traced.flow.sources.get(waiting.pop(), ()) if isinstance(x, Node) and x not in found]
        found |= dict.fromkeys(earlier)
        waiting += earlier
    return [x for x in found if x.step.line and (not numbers.is_move(x) or x.step.instruction.name == "selp")]
