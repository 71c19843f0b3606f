"""Causes among the right inputs: two are multiplied that do not belong together, or a term is added twice."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import TypeVar

import numpy as np

from autograder.devices.simulator.tracing import Node, follow
from autograder.devices.simulator.tracing.record import Source
from autograder.devices.simulator.tracing.sources import factors
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.failing_kernel import InconclusiveError
from autograder.judge.diagnosis.related_lines import never_reset
from autograder.judge.diagnosis.traced.element import INDEX_LINES, Span, TracedElement, holds, joined
from autograder.judge.diagnosis.traced.numbers import (
    is_arithmetic,
    is_product,
    operand_sources,
    operands,
    result,
    written,
)
from autograder.judge.diagnosis.traced.parting import unpacking
from autograder.judge.diagnosis.traced.units import Unit

_STEPS_TRIED, _PRODUCTS_TRIED = 200, 12  # of each line: ordinary steps, or those on tensor cores
_PAIRS_TRIED = 40  # for each line and pair of arrays
_DOUBTS = 2  # pairs that could not be confirmed, after which no more of those two arrays are tried
_CLOSE = 0.03
Item = TypeVar("Item")


def wrong_pair(traced: TracedElement, missing: Mapping[str, Unit]) -> Cause | None:
    """Detect a product of two units that have no joint effect in the oracle.

    That does not say which of the two is astray, unless an array's `missing` unit is never even loaded.
    """
    doubts, unloaded = Counter[tuple[str, str]](), {x: y for x, y in missing.items() if not traced.reach(y).changes}
    for node, one, other, side in _pairs(traced):
        if one.array in unloaded and other.array not in unloaded:
            one, other, side = other, one, node
        try:
            found = traced.needs.partner(one, other) if doubts[one.array, other.array] < _DOUBTS else None
        except InconclusiveError:
            doubts[one.array, other.array] += 1
            continue
        if found is None:
            continue
        names = [unit.name(traced.inputs) for unit in (one, other, found[0])]
        sites = traced.sites(node.step, f"multiplies {names[0]} by {names[1]}")
        arrivals = [*_arrival(traced, side, other), *_arrival(traced, node, one)]
        advice = f"In {traced.name}, {names[0]} is multiplied by {names[1]}, and should be by {names[2]}."
        if found[1]:
            advice = (
                f"In {traced.name}, {names[0]} is multiplied by {names[2]}, as it should be, and by {names[1]} too."
            )
            if starts := [start for site in sites for start in never_reset(traced.answer, site)]:
                advice += " A partial sum keeps the terms of earlier turns, so they count again."
                return Cause("terms_repeated", advice, (one.array,), (*starts, *sites))
        elif other.array in unloaded and one.array not in unloaded:
            advice += f" No thread that works on it loads {unloaded[other.array].name(traced.inputs)}."
            return Cause("wrong_index", advice, (other.array,), (*_arrival(traced, side, other, True), *sites))
        advice += f" The indices into `{one.array}` and `{other.array}` disagree, and either may be the one to mend."
        if is_product(node) and not found[1] and missing.keys().isdisjoint((one.array, other.array)):
            advice += " The two operands of a matrix product must be in the same order along k."
        is_first = is_product(node) and other.bits == one.bits
        sites = [*sites, *arrivals] if is_first else [*arrivals[:2], *sites, *arrivals[2:]]
        return Cause("wrong_index", advice, (other.array,), tuple(sites))
    return None


def _pairs(traced: TracedElement) -> Iterator[tuple[Node, Unit, Unit, Source]]:
    """Yield a sample of the products, each with a unit from either side and the source that is the second side."""
    by_line, tried = (
        defaultdict[int, list[Node]](list),
        defaultdict[object, dict[object, tuple[Node, Unit, Unit, Source]]](dict),
    )
    after_exponential = set[Source]()
    for node in traced.nodes:
        if node.step.instruction.name == "ex2" or not after_exponential.isdisjoint(traced.flow.sources[node]):
            after_exponential.add(node)
        if len(traced.spans[node]) > 1 and (
            is_product(node) or node.step.instruction.name in ("mul", "fma", "mad", "dp4a")
        ):
            by_line[node.step.line].append(node)
    for line, nodes in by_line.items():
        for node, sides in (
            (x, pair)
            for x in _spread(nodes, _PRODUCTS_TRIED if is_product(nodes[0]) else _STEPS_TRIED)
            for pair in factors(x)
        ):
            if all(sides) and after_exponential.isdisjoint(sides[0] + sides[1]):
                left, right = (joined([traced.spans[source] for source in side]) for side in sides)
                for spans in product(left.values(), right.values()):
                    for one, other, side in _ends(traced, spans, sides):
                        tried[line, one.array, other.array][one, other] = node, one, other, side
    for pairs in tried.values():
        yield from _spread(list(pairs.values()), _PAIRS_TRIED)


def _ends(
    traced: TracedElement, spans: tuple[Span, Span], sides: tuple[list[Source], list[Source]]
) -> Iterator[tuple[Unit, Unit, Source]]:
    """Pair the ends of one side with the other's only unit. The smaller array, such as the scales, comes second."""
    order = sorted((0, 1), key=lambda x: (spans[x][0] == spans[x][1], -traced.inputs[spans[x][0].array].size))
    (first, last), (other, same) = (spans[x] for x in order)
    if other == same and other.array != first.array:
        yield from ((one, other, sides[order[1]][0]) for one in dict.fromkeys((first, last)))


def _spread(items: list[Item], count: int) -> list[Item]:
    """Return the first few items, and others from all along the rest, in no regular steps."""
    rest = np.random.default_rng(0).permutation(len(items))[: count - count // 3]
    return [items[index] for index in sorted({*range(min(count // 3, len(items))), *rest.tolist(), len(items) - 1})]


def _arrival(traced: TracedElement, source: Source, unit: Unit, load_only: bool = False) -> list[Site]:
    """Return the lines that chose a unit on its way to a value: what unpacked it, its last read and its load."""
    path: list[Node] = []
    while isinstance(source, Node):
        path.append(source)
        holding = (x for x in traced.flow.sources.get(source, ()) if holds(traced.spans[x].get(unit.array), unit))
        if (earlier := next(holding, None)) is None:
            break
        source = earlier
    what = unit.name(traced.inputs)
    reads = [node for node in path if any(transfer.verb == "reads" for transfer in node.step.transfers)]
    if load_only:
        return [
            site for node in reads[-1:] for site in traced.sites(node.step, f"loads {what}", INDEX_LINES, unit.array)
        ]
    sites = [
        site
        for node in dict.fromkeys(reads[:1] + reads[-1:])
        for site in traced.sites(node.step, f"takes {what}", 1, unit.array)
    ]
    return unpacking(traced, unit)[:1] + sites


def repeated(traced: TracedElement) -> Cause | None:
    """Detect a unit that reaches the element by several ways, and moves it that many times too far."""
    if not traced.is_whole:
        return None
    ways = Counter[Source](traced.flow.roots)
    for node in reversed(traced.nodes):
        for source in traced.flow.sources[node]:
            ways[source] += ways[node]
    for name in traced.arrays[:1]:  # a term has a part of each
        counts = Counter[Unit]()
        for origin in traced.flow.origins:
            counts.update({unit: ways[origin] for unit in traced.units(origin) if unit.array == name})
        unit = max(sorted(counts), key=counts.__getitem__, default=None)
        if unit and counts[unit] > 1 and (reach := traced.reach(unit)).should_move:
            times = reach.moves / reach.should_move
            if times > 1.5 and abs(times - round(times)) < _CLOSE and counts[unit] % round(times) == 0:
                advice = f"In {traced.name}, the term with {unit.name(traced.inputs)} is added {round(times)} times."
                return Cause("terms_repeated", advice, (name,), tuple(_second_way(traced, unit)))
    return None


def repeated_weight(traced: TracedElement) -> Cause | None:
    """Detect a score that a softmax weighs far more often than the others. A right design may work one out twice."""
    alike = defaultdict[tuple[int, tuple[Span, ...]], list[Node]](list)
    for node in traced.nodes if traced.is_whole else ():
        if node.step.instruction.name == "ex2" and traced.spans[node] and result(node):
            alike[node.step.line, tuple(sorted(traced.spans[node].values()))].append(node)
    (line, spans), nodes = max(alike.items(), key=lambda item: len(item[1]), default=((0, ()), []))
    others = {key[1]: len(each) for key, each in alike.items() if key[0] == line and each is not nodes}
    own = [first for first, last in spans if not all((first, last) in each for each in others)]
    if not own or len(nodes) <= 2 * max(others.values()):
        return None
    what = own[0].name(traced.inputs)
    sites = traced.sites(nodes[0].step, f"gives a weight to the score of {what} in {len(nodes):,} places")
    sites += traced.sites(traced.path(own[0])[0].step, f"loads {what} for each of them", INDEX_LINES, own[0].array)
    advice = (
        f"In {traced.name}, the score of {what} counts more often than the others. If an index past the end is "
        "clamped, that place still needs the score −∞."
    )
    return Cause("terms_repeated", advice, (own[0].array,), tuple(sites))


def _second_way(traced: TracedElement, unit: Unit) -> list[Site]:
    """Return the line that loads a unit twice, if one does, and the first that adds two values which both hold it."""
    origins: set[Source] = {x for x in traced.flow.origins if unit in traced.units(x)}
    holding, what, adding = set(origins), unit.name(traced.inputs), None
    for node in traced.nodes:
        found = [source for source in traced.flow.sources[node] if source in holding]
        holding.update([node] if found else [])
        if len(found) > 1 and (is_product(node) or node.step.instruction.name in ("add", "fma")):
            adding = adding or node
    sites = traced.sites((adding or traced.store).step, f"adds more than one value that holds {what}", 1)
    loads = [node for node in traced.nodes if not origins.isdisjoint(traced.flow.sources[node])]
    if len({(node.step, node.thread) for node in loads}) == 1:
        return sites
    who = " and by ".join(dict.fromkeys(x.step.trace.name(x.thread) for x in (loads[0], loads[-1])))
    again = traced.sites(loads[-1].step, f"{what} is loaded more than once, by {who}", 4, unit.array)
    is_clamped = any("min" in traced.answer.line(site.part, site.line) for site in again)  # to stay in the array
    return sites + again if is_clamped else again[:3] + sites[:1] + again[3:]


def constant_added(traced: TracedElement) -> Cause | None:
    """Detect terms that come from no input, and that together make up the element's whole error."""
    found = []
    for node in traced.nodes:
        if node.step.instruction.name in ("add", "fma") and is_arithmetic(node) and traced.spans[node]:
            positions = (3,) if node.step.instruction.name == "fma" else (1, 2)
            empty = (x for x in positions if not any(traced.spans[each] for each in operand_sources(node, x)))
            found += [(node, x, value) for x in empty if (value := operands(node)[x - 1])]
    error = traced.got - traced.needs.expected
    if not (found and traced.is_whole and abs(error) > 4 * traced.bound >= 2 * abs(sum(x for *_, x in found) - error)):
        return None
    node, position, value = found[0]
    sites = traced.sites(node.step, f"adds {written(value)}, which comes from no input")
    makers = follow(operand_sources(node, position), indices=True, limit=_STEPS_TRIED).sources
    sites += [site for maker in list(makers)[-1:] for site in traced.sites(maker.step, "brings that constant in")]
    advice = f"Constants add {written(error)} to {traced.name}. A sum must start from 0, and padding must be 0."
    return Cause("constant_offset", advice, sites=tuple(sites))
