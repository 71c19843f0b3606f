"""The line at which a unit that was loaded is lost."""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np

from autograder.devices.simulator.tracing import Node, Step, sources
from autograder.devices.simulator.tracing.sources import factors
from autograder.devices.simulator.values import WARP
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.related_lines import is_loop
from autograder.judge.diagnosis.traced.element import INDEX_LINES, Change, Reach, TracedElement
from autograder.judge.diagnosis.traced.numbers import FLOATS, MOVES, PRODUCTS, is_move, is_product, result, result_kind

_LAST_STEPS = 40
_PRODUCTS = ("mul", "fma", "dp4a", "mma")
_EXTERN = re.compile(r"\bextern\s+__shared__")


def lost(traced: TracedElement, what: str, changes: list[Change], path: list[Node], cause: Cause) -> Cause:
    """Add the last line that a unit reaches, and the one that then discards it, overwrites it or passes it over."""
    if holder := _holder(traced, changes):
        return _not_stored(traced, *holder)
    step, thread = (last := _last(changes)).step, last.thread
    sites = traced.sites(step, f"{step.trace.name(thread)} has {what} in its value here, and it goes no further")
    if overwriting := _overwritten(step, thread):
        sites = [*traced.sites(overwriting, f"overwrites {what} before anything reads it"), *sites]
        lines = [n for n, text in enumerate(traced.answer.cuda.split("\n"), 1) if _EXTERN.search(text)]
        if len(lines) > 1 and step.transfers[0].region.is_dynamic:
            advice = "All `extern __shared__` arrays begin at one address. Declare one, and point into its parts."
            alias = Site(part="cuda", line=lines[1], note=f"begins at the same address as the array on line {lines[0]}")
            return Cause("arrays_overlap", advice, sites=(alias, *sites))
    elif reader := _discarding(last):
        sites = [*_discards(traced, reader, thread, what), *sites]
    elif step.instruction.key in PRODUCTS and path and not traced.is_triton and not _is_own_sum(traced, last):
        loads = [node for node in takewhile(lambda x: not is_product(x), path) if node.step.transfers][-1:]
        sites = traced.sites(step, f"gives {what} to the product for another element")
        sites += [site for node in loads for site in traced.sites(node.step, "loads those registers", 1)]
        advice = f"{cause.advice} Look at which registers of `{cause.inputs[0]}` each matrix product is given."
        cause = replace(cause, advice=advice)
    else:
        onward = _passing_over(traced, step, path)
        sites = onward + sites if step.instruction.name in MOVES else sites + onward
    return replace(cause, sites=tuple(sites))


def _not_stored(traced: TracedElement, step: Step, thread: int) -> Cause:
    note = f"{traced.store.step.trace.name(traced.store.thread)} stores another value there"
    sites = traced.sites(traced.store.step, note, INDEX_LINES, traced.kernel.output)
    sites[2:2] = traced.sites(step, f"{step.trace.name(thread)} has the right value")
    advice = f"The value of {traced.name} is worked out rightly, but it is not the one that is stored there."
    return Cause("", advice, sites=tuple(sites))


def _discards(traced: TracedElement, step: Step, thread: int, what: str) -> list[Site]:
    """Return the line that discards a unit and, if it multiplies it by 0, the line where that 0 begins."""
    if step.instruction.name not in _PRODUCTS:
        return traced.sites(step, f"discards {what}", 2)
    sites, node = traced.sites(step, f"multiplies {what} by 0"), Node(step, thread, 0, 1)
    zeros = [x for pair in factors(node)[:1] for side in pair for x in side] if not is_product(node) else []
    while zeros := [x for x in zeros if isinstance(x, Node) and x.raw is not None and not x.raw & x.bits]:
        node, zeros = zeros[0], sources(zeros[0], indices=True)
    return sites + traced.sites(node.step, "is where that 0 begins", 1)


def _is_own_sum(traced: TracedElement, change: Change) -> bool:
    """Return whether a product changes a register in which the element is summed."""
    sums = (node for node in traced.nodes if is_product(node) and node.step.trace is change.step.trace)
    return any(change.threads[x.thread] and x.step.instruction.registers()[1][x.slot] in change.registers for x in sums)


def _passing_over(traced: TracedElement, step: Step, path: list[Node]) -> list[Site]:
    """Return the line that should have taken up what a step made, and takes other values."""
    for region in (each.region for each in step.transfers if each.verb != "reads"):
        reads = (x for x in traced.nodes if any(y.verb == "reads" and y.region == region for y in x.step.transfers))
        later = [node for node in reads if node.step.clock > step.clock][:1]
        return [
            x
            for node in later
            for x in traced.sites(node.step, f"reads other parts of `{region.name}`", 2, region.name)
        ]
    onward = list(takewhile(lambda node: node.step.line != step.line, reversed(path)))[::-1]
    working = [x for x in onward if not is_move(x) or x.step.instruction.name == "shfl"] if onward != path else []
    if step.instruction.name in MOVES:  # the compiler has dropped all that was done with it
        working.sort(key=lambda node: len(traced.spans[node]) < len(traced.arrays))
    found = (
        traced.sites(x.step, f"{x.step.trace.name(x.thread)} goes on without it", 1) for x in (*working, traced.store)
    )
    return next((sites for sites in found if sites and not is_loop(traced.answer, sites[0])), [])


def _last(changes: list[Change]) -> Change:
    return next((x for x in reversed(changes) if x.step.line and x.step.instruction.name != "mov"), changes[-1])


def is_cancelled(reach: Reach) -> bool:
    """Return whether a unit ends as a factor of a product, whose other factor must then be 0."""
    reader = _discarding(_last(reach.changes)) if reach.changes else None
    return reader is not None and reader.instruction.name in _PRODUCTS


def _holder(traced: TracedElement, changes: list[Change]) -> tuple[Step, int] | None:
    """Return one of the last steps of a sum that makes the element's right value, and the thread that it does so in."""
    expected = traced.needs.expected
    for step, threads, _ in changes[::-1][: _LAST_STEPS * bool(expected)]:
        for slot in range(len(step.results)):
            for thread in np.flatnonzero(threads)[:WARP].tolist():
                node = Node(step, thread, slot, 1)
                is_sum = (step.instruction.name in ("add", "fma") or is_product(node)) and result_kind(node) in FLOATS
                if is_sum and abs(result(node) - expected) <= min(traced.bound, abs(expected) / 500):
                    return step, thread
    return None


def _overwritten(step: Step, thread: int) -> Step | None:
    """Return the step that next writes to the place in shared memory where a thread has just stored."""
    for own in step.transfers:
        if own.verb != "reads" and own.region.space == "shared" and (row := own.rows.get(thread)) is not None:
            for later in step.trace.steps[step.index + 1 :]:
                for other in (x for x in later.transfers if x.region == own.region):
                    if (other.offsets[other.owners == own.owners[row]] == own.offsets[row, 0]).any():
                        return later if other.verb == "writes" and later.line != step.line else None
    return None


def _discarding(change: Change) -> Step | None:
    """Return the mask, choice or product with 0 that next reads a thread's result, and is not changed by it."""
    step, thread, written = change.step, change.thread, set(change.registers)
    for later in step.trace.steps[step.index + 1 :]:
        if written and step.trace.pick(later.ran, thread):
            reads, writes = later.instruction.registers()
            if written.intersection(reads) and later.instruction.name in (*_PRODUCTS, "and", "selp", "prmt", "cvt"):
                return later
            written -= set(writes)
    return None
