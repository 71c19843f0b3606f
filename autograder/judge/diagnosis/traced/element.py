"""One wrong element, with the record of how it was made."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from autograder.answer import Answer
from autograder.devices.simulator.tracing import Flow, Node, Origin, Step, Tracer, follow, record_behind, sources
from autograder.devices.simulator.tracing.following import elements_of
from autograder.devices.simulator.tracing.matrices import is_followed
from autograder.devices.simulator.tracing.record import Source
from autograder.devices.simulator.values import bits_of
from autograder.findings import CALLED, Site, callers_of
from autograder.judge.diagnosis.failing_kernel import FailingKernel, InconclusiveError
from autograder.judge.diagnosis.misreadings import role
from autograder.judge.diagnosis.related_lines import index_lines, is_wrapper, written_at
from autograder.judge.diagnosis.traced.dependence import Dependence
from autograder.judge.diagnosis.traced.numbers import FLOATS, result_kind
from autograder.judge.diagnosis.traced.units import WHOLE, Unit, with_changed
from autograder.judge.trial import element_name

MAX_NODES = 40_000
INDEX_LINES = 3
Span = tuple[Unit, Unit]  # the first and the last of an array's units that a value comes from


def is_maximum(node: Node) -> bool:
    """Return whether a step takes the larger of two values. All of a row meets there, and the result cancels out."""
    name = node.step.instruction.name
    return name in ("max", "redux") and result_kind(node) in FLOATS and len(sources(node)) > 1


following = partial(follow, limit=MAX_NODES, ends=is_maximum)


class Change(NamedTuple):
    step: Step
    threads: np.ndarray  # flags
    registers: set[int]

    @property
    def thread(self) -> int:
        return int(self.threads.argmax())


@dataclass(frozen=True)
class Reach:
    """What changes in a run when one unit of the inputs does."""

    changes: list[Change]
    moves: float  # the element
    should_move: float
    elsewhere: list[int]  # the elements of the output that change
    astray: list[int]  # those of them that should not


class TracedElement:
    def __init__(self, kernel: FailingKernel, answer: Answer, element: int | None = None) -> None:
        """Trace an element of the output: by default the first that is wrong."""
        self.kernel, self.answer, self.inputs = kernel, answer, kernel.trial.given
        self.sample = sample = kernel.samples[0]
        if element is None and not sample.wrong.any():
            raise InconclusiveError
        self.element = element = int(sample.wrong.argmax()) if element is None else element
        self.tracer, self.flow = record_behind(kernel.plan, self._record, kernel.output, element, following)
        if not (stores := [root for root in self.flow.roots if isinstance(root, Node)]):
            raise InconclusiveError
        self.store, self.needs = stores[0], Dependence(kernel, element)
        self.name, self.got = self.name_of(element), float(sample.got.flat[element])
        self._reaches: dict[Unit, Reach] = {}

    def name_of(self, element: int) -> str:
        return f"`{element_name(self.kernel.output, self.sample.got.shape, element)}`"

    @property
    def bound(self) -> float:
        return float(np.broadcast_to(self.sample.bound, self.sample.got.shape).flat[self.element])

    @property
    def is_triton(self) -> bool:
        """In Triton, shared memory and fragments are the compiler's work, and never to blame."""
        return self.kernel.exercise.language == "triton"

    @cached_property
    def is_whole(self) -> bool:
        """Whether the element was followed all the way back."""
        instructions = {id(node.step.instruction): node.step.instruction for node in self.nodes}
        return not (self.flow.is_cut or self.flow.unrecorded) and all(map(is_followed, instructions.values()))

    @cached_property
    def arrays(self) -> list[str]:
        """The inputs that hold values, and not sizes or indices."""
        return [name for name, array in self.kernel.trial.inputs.items() if role(name, array) and array.size]

    @cached_property
    def nodes(self) -> list[Node]:
        """The values that it was made from, in the order in which they were made."""
        return sorted(self.flow.sources, key=lambda node: (node.step.clock, node.piece is not None))

    @cached_property
    def used(self) -> dict[str, dict[int, int]]:
        """For each array, the elements that it was made from, with the mask of their bits."""
        found = {name: defaultdict[int, int](int) for name in self.arrays}
        for unit in (unit for origin in self.flow.origins for unit in self.units(origin)):
            found[unit.array][unit.element] |= unit.bits
        return {name: dict(masks) for name, masks in found.items()}

    def units(self, origin: Origin) -> Iterator[Unit]:
        if origin.region.is_buffer and (name := origin.region.name) in self.arrays:
            is_packed = self.inputs[name].dtype == np.uint8
            yield from (Unit(name, element, bits if is_packed else WHOLE) for element, bits in elements_of(origin))

    @cached_property
    def spans(self) -> dict[Source, dict[str, Span]]:
        """For each value, the span of each array that it comes from."""
        found: dict[Source, dict[str, Span]] = defaultdict(dict)
        for origin in self.flow.origins:
            found[origin] = joined([{unit.array: (unit, unit)} for unit in self.units(origin)])
        for node in self.nodes:
            found[node] = joined([found[source] for source in self.flow.sources[node]])
        return found

    def path(self, unit: Unit) -> list[Node]:
        """Return the values through which a unit that was used reaches the store, from its load on."""
        for origin in self.flow.origins:
            if any(x[:2] == unit[:2] and x.bits & unit.bits for x in self.units(origin)):
                return self.flow.path(origin)
        raise InconclusiveError

    def reach(self, unit: Unit) -> Reach:
        """Run again with a unit changed, and compare the two records for as long as they run the same instructions."""
        if unit not in self._reaches:
            inputs, tracer = with_changed(self.inputs, unit), Tracer(self.kernel.plan, self.tracer.clusters)
            got = self.kernel.observed(inputs, tracer)
            changes = []
            for trace, other in zip(self.tracer.traces, tracer.traces, strict=False):
                for step, again in zip(trace.steps, other.steps, strict=False):
                    if step.instruction.ptx_line != again.instruction.ptx_line:
                        break
                    if step.is_data and (change := _change(step, again)).threads.any():
                        changes.append(change)
            same = (got == self.sample.got) | (np.isnan(got) & np.isnan(self.sample.got))
            moves = 0.0 if same.flat[self.element] else float(got.flat[self.element]) - self.got
            should = self.kernel.right(inputs) - self.sample.expected
            elsewhere, astray = (np.flatnonzero(x).tolist() for x in (~same, ~same & (should == 0)))
            self._reaches[unit] = Reach(changes, moves, float(should.flat[self.element]), elsewhere, astray)
        return self._reaches[unit]

    def sites(self, step: Step, note: str, indices: int = 0, array: str = "") -> list[Site]:
        """Return a step's line, the call that led there, and some of the lines that its indices come from."""
        kernel = self.kernel.plan.launches[step.trace.launch].kernel
        if not step.line:
            return []
        found = [Site(part=kernel.part, line=step.line, note=note)]
        if array and step.transfers:
            found = [written_at(self.answer, found[0], array)]
        for line in callers_of(step.line):
            if len(found) == 1 and is_wrapper(self.answer, found[0]):
                found = [Site(part=kernel.part, line=line, note=note)]
            else:
                found.append(Site(part=kernel.part, line=line, note=CALLED))
        own, outer = ([*(index_lines(self.answer, site, array) for site in found), []])[:2]
        return found + [*own[:1], *outer[:1], *own[1:], *outer[1:]][:indices]

    def follow(self, output: str, element: int) -> Flow:
        """Follow another element back, recording its blocks."""
        return record_behind(self.kernel.plan, self._record, output, element, following)[1]

    def _record(self, tracer: Tracer) -> None:
        self.kernel.observed(self.inputs, tracer)


def joined(spans: list[dict[str, Span]]) -> dict[str, Span]:
    if len(spans := [each for each in spans if each]) == 1:
        return spans[0]
    found: dict[str, Span] = {}
    for name, (first, last) in (item for each in spans for item in each.items()):
        low, high = found.get(name, (first, last))
        found[name] = (_end(low, first, min), _end(high, last, max))
    return found


def holds(span: Span | None, unit: Unit) -> bool:
    """Return whether a unit is at an end of a span."""
    return span is not None and any(end.element == unit.element and end.bits & unit.bits for end in span)


def _end(one: Unit, other: Unit, choose: Callable[[Unit, Unit], Unit]) -> Unit:
    return one._replace(bits=one.bits | other.bits) if one.element == other.element else choose(one, other)


def _change(step: Step, again: Step) -> Change:
    threads, registers = np.zeros(step.trace.shape, bool), set[int]()
    for register, one, other in zip(step.instruction.registers()[1], step.results, again.results, strict=True):
        if (differ := (bits_of(one) != bits_of(other)) & step.ran & again.ran).any():
            threads |= differ
            registers.add(register)
    for first, second in zip(step.transfers, again.transfers, strict=False):
        if first.data is not None and second.data is not None and first.data.shape == second.data.shape:
            threads.flat[first.threads[(first.data != second.data).any(axis=(1, 2))]] = True
    return Change(step, threads.reshape(-1), registers)
