"""The line at which a unit that an element should be made from leaves the way to it."""

from dataclasses import replace
from itertools import takewhile

from autograder.devices.simulator.tracing import Node, Step
from autograder.devices.simulator.values import WARP
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.related_lines import index_lines, loops, overwriting
from autograder.judge.diagnosis.traced.element import INDEX_LINES, Reach, TracedElement, holds
from autograder.judge.diagnosis.traced.losing import lost
from autograder.judge.diagnosis.traced.numbers import is_move, is_product
from autograder.judge.diagnosis.traced.units import WHOLE, Unit, described

_READS = ("ld", "ldu", "cp", "ldmatrix", "shfl", "wmma")


def parting(traced: TracedElement, path: list[Node], used: Unit, reach: Reach) -> list[Site]:
    """Return the first line on a unit's way to the store at which the missing unit is not at hand too."""
    what, array = used.name(traced.inputs), used.array
    alone = list(takewhile(lambda node: len(traced.spans[node]) == 1 and not is_product(node), path)) or path[:1]
    reads = [node for node in alone if node.step.instruction.name in _READS][: 1 if traced.is_triton else None]
    for node in reads:
        position = path.index(node)
        if not _is_at_hand(node, path[position + 1 :], reach):
            name = node.step.transfers[0].region.name if node.step.transfers else array
            sites = traced.sites(node.step, f"{node.step.trace.name(node.thread)} takes {what}", INDEX_LINES, name)
            writes = [each for each in path[max(position - 1, 0) : position] if each.transfer]
            return sites[:3] + [x for each in writes for x in traced.sites(each.step, "put it there")] + sites[3:]
    loads = [x for node in reads[::-1] for x in traced.sites(node.step, f"takes {what}", INDEX_LINES, array)]
    sites = unpacking(traced, used) + loads
    for joining in path[len(alone) :][:1]:
        joins = traced.sites(joining.step, f"uses {what}")
        from_matrices = is_product(joining) and any(node.step.instruction.name == "ldmatrix" for node in reads)
        return joins + sites if from_matrices else sites[:2] + joins + sites[2:]
    return sites[:2] + traced.sites(path[-1].step, "stores the result", 1) + sites[2:]


def unpacking(traced: TracedElement, unit: Unit) -> list[Site]:
    """Return the first line that works on a part of a byte."""
    own = (x for x in traced.nodes if unit.bits != WHOLE and holds(traced.spans[x].get(unit.array), unit))
    first = next((node for node in own if not is_move(node)), None)
    return traced.sites(first.step, f"unpacks {unit.name(traced.inputs)}", 1) if first else []


def _working_on(traced: TracedElement, unit: Unit) -> list[Site]:
    """Return the lines that work on a unit before it meets another."""
    own = (
        x
        for x in traced.nodes
        if not is_move(x) and {y[:2] for span in traced.spans[x].values() for y in span} == {unit[:2]}
    )
    steps = {node.step.line: node.step for node in own}
    return [x for step in steps.values() for x in traced.sites(step, "decodes that byte")[:1]]


def _is_at_hand(node: Node, later: list[Node], reach: Reach) -> bool:
    """Return whether the same line brings the missing unit to a thread that could have passed it on as this one."""
    step, group = node.step, 1
    if any(x.transfer and x.transfer.region.space == "shared" for x in (node, *later[:-1])):
        group = step.trace.batch.width
    elif any(is_product(x) or x.step.instruction.name == "shfl" for x in later):
        group = WARP
    first = node.thread - node.thread % group
    if node.transfer and node.transfer.data is None:  # a bulk copy's data is not recorded
        return bool(reach.changes)
    return any(
        x.trace is step.trace and x.line == step.line and on[first : first + group].any() for x, on, _ in reach.changes
    )


def _shared(step: Step) -> dict[str, bool]:
    """Return the shared arrays that a step reaches, each with whether it reads there."""
    return {x.region.name: x.verb == "reads" for x in step.transfers if x.region.space == "shared"}


def _read_without(traced: TracedElement, what: str, reach: Reach) -> list[Site]:
    """Return the element's last read of a shared array, if a missing unit had been put in another part of it."""
    for node in reversed(traced.nodes):
        for name in (name for name, is_read in _shared(node.step).items() if is_read):
            earlier = (x for x, *_ in reach.changes if x.trace is node.step.trace and x.clock < node.step.clock)
            if any(_shared(step).get(name) is False for step in earlier):
                note = f"{node.step.trace.name(node.thread)} reads a part of `{name}` that does not hold {what}"
                return traced.sites(node.step, note, 1, name)
    return []


def left_out(traced: TracedElement, unit: Unit) -> Cause:
    """Compare where a missing unit gets to with the way that its nearest neighbour takes to the store."""
    reach, used, what = traced.reach(unit), traced.used[unit.array], unit.name(traced.inputs)
    advice = f"{traced.name} should depend on {what}, and does not."
    name = "terms_dropped" if used and unit.bits == WHOLE else "bits_dropped" if used else "input_ignored"
    if used and unit.element not in used:
        advice += f" Of `{unit.array}` it uses {described(traced.inputs, unit.array, used)}."
    nearest = min(used, key=lambda x: (x > unit.element, abs(x - unit.element)), default=None)
    model = None if nearest is None else Unit(unit.array, nearest, used[nearest])
    path = traced.path(model) if model else []
    if reach.changes and (not reach.elsewhere or unit.element in used):
        cause = lost(traced, what, reach.changes, path, Cause(name, advice, (unit.array,)))
        loads = traced.sites(path[0].step, "")[-1:] if path and unit.element < min(used) and cause.name == name else []
        if replacing := [site for load in loads for site in overwriting(traced.answer, load)][-1:]:
            advice += " It is loaded, so look for a sum that is overwritten and not added to."
            return replace(cause, advice=advice, sites=(*replacing, *cause.sites[-1:]))
        decoding = _working_on(traced, model) if model and unit.element in used else []
        return replace(cause, sites=(*cause.sites[:2], *decoding, *cause.sites[2:]))
    sites = parting(traced, path, model, reach) if model else []
    if not traced.is_triton and not any(node.step.instruction.name == "shfl" for node in path):
        shuffles = [
            x.step
            for x in reach.changes
            if x.step.instruction.name == "shfl" and x.thread // WARP == traced.store.thread // WARP
        ]
        sites[:0] = [x for step in shuffles[-1:] for x in traced.sites(step, f"passes {what} to other lanes")]
    if not traced.is_triton and not any(_shared(node.step) for node in path):
        sites[:0] = _read_without(traced, what, reach)
    if reach.astray:
        advice += f" That reaches {traced.name_of(reach.astray[0])} instead."
    elif not reach.changes:
        advice += (
            " No thread that works on it loads that: look at the load's index, its guard, the loop's range and the "
            "launch. The compiler also drops a load whose value is never used."
        )
        around = [loop for site in sites[:2] for loop in loops(traced.answer, site)[:1]]
        sites[2:2] = [x for loop in around[-1:] for x in (loop, *index_lines(traced.answer, loop)[:1])]
    return Cause(name, advice, (unit.array,), tuple(sites))
