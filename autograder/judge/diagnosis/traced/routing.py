"""Causes in which an element is made from the wrong inputs: some are missing, some are spare, or it is another's."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from autograder.devices.simulator.tracing import Node
from autograder.devices.simulator.tracing.record import Source
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause, Sample, listed
from autograder.judge.diagnosis.related_lines import behind, loops
from autograder.judge.diagnosis.traced.decoding import zero_factor
from autograder.judge.diagnosis.traced.element import INDEX_LINES, TracedElement
from autograder.judge.diagnosis.traced.losing import is_cancelled
from autograder.judge.diagnosis.traced.parting import left_out, parting
from autograder.judge.diagnosis.traced.units import WHOLE, Unit, described

_UNMOVED = 0.02  # of what the element should move by. A maximum that cancels out still changes the rounding.


def misplaced(traced: TracedElement, loads: Sequence[Site] = ()) -> Cause | None:
    """Detect a sum that is stored in another element's place. The `loads` that disagree with it are named too."""
    samples, own = traced.kernel.samples, traced.element
    if len(samples) < 2 or not any(len(each) > 1 for each in traced.used.values()):
        return None
    for place, meant in _exchanges(samples, own):
        if place != own and all(traced.used.values()):
            continue  # its own place holds a jumble, not padding, so its value is elsewhere only by chance
        if samples[0].wrong.flat[[place, meant]].all():  # a second copy of a right one comes of a load
            root = traced.store if place == own else traced.follow(traced.kernel.output, place).roots[0]
            if isinstance(root, Node):
                note = f"stores the result for {traced.name_of(meant)} at {traced.name_of(place)}"
                sites, width = (
                    traced.sites(root.step, note, INDEX_LINES, traced.kernel.output),
                    samples[0].got.shape[-1],
                )
                if place // width == meant // width and sites[1:] and 0 < sites[0].line - sites[1].line <= 2:
                    sites[:2] = sites[1::-1]  # only the column is off, and it is worked out just before
                advice = f"The value of {traced.name_of(meant)} is worked out rightly, and ends in the wrong place."
                return Cause(
                    "misplaced", f"{advice} The store's index and the loads' disagree.", sites=(*sites[:3], *loads)
                )
    return None


def _exchanges(samples: list[Sample], own: int) -> Iterator[tuple[int, int]]:
    """Yield an element that holds another's value in every sample, and that other. One of the two is `own`."""
    holds, went_to = [], []
    for each in samples:
        bound = np.broadcast_to(each.bound, each.got.shape)
        holds.append((np.abs(each.got.flat[own] - each.expected) <= bound) & (each.expected != 0))
        went_to.append((np.abs(each.got - each.expected.flat[own]) <= bound.flat[own]) & (each.got != 0))
    if len({float(each.expected.flat[own]) for each in samples}) > 1:
        for found, is_own_value in ((holds, False), (went_to, True)):
            if len(others := np.flatnonzero(np.logical_and.reduce(found))) == 1 and (other := int(others[0])) != own:
                yield (other, own) if is_own_value else (own, other)


class Comparison:
    """The units that an element was made from, beside those that the oracle uses. A rerun confirms each difference."""

    def __init__(self, traced: TracedElement) -> None:
        self._traced, self._spare = traced, dict(_spare(traced))
        self.missing = {unit.array: unit for unit in _missing(traced, self._spare)}

    def exchanged(self) -> Cause | None:
        both = [name for name in self._spare if name in self.missing]
        return _taken_instead(self._traced, self.missing[both[0]], self._spare[both[0]], both[1:]) if both else None

    def left_out(self) -> Cause | None:
        units = sorted(self.missing.values(), key=partial(_innocence, self._traced))
        return (zero_factor(self._traced, units[0]) or left_out(self._traced, units[0])) if units else None

    def taken_too(self) -> Cause | None:
        return next((_taken_too(self._traced, name, elements) for name, elements in self._spare.items()), None)


def _innocence(traced: TracedElement, unit: Unit) -> tuple[bool, ...]:
    """Order missing units by how well they show the cause. One that is multiplied by 0 shows the least."""
    reach = traced.reach(unit)
    return reach.moves != 0, is_cancelled(reach), bool(traced.used[unit.array])


def miscounted(traced: TracedElement) -> Cause | None:
    """Where the way back is too long to follow, try the first and the last term of a sum."""
    for name in traced.arrays[:1] if not traced.is_whole and np.isfinite(traced.got) else ():
        for unit in traced.needs.ends(name):
            reach = traced.reach(unit)
            times = reach.moves / reach.should_move
            if (
                abs(reach.should_move) > 2 * traced.bound
                and abs(times - round(times)) <= _UNMOVED
                and round(times) != 1
            ):
                loads = traced.kernel.accesses("load", [name])[:1]
                sites = [x for load in loads for x in (*loops(traced.answer, load), *behind(traced.answer, load, name))]
                count = "is left out" if not round(times) else f"is added {round(times)} times"
                advice = f"In {traced.name}, the term with {unit.name(traced.inputs)} {count}."
                if times > -_UNMOVED:
                    return Cause("terms_repeated" if round(times) else "terms_dropped", advice, (name,), tuple(sites))
    return None


def _missing(traced: TracedElement, doubtful: Collection[str]) -> Iterator[Unit]:
    """Yield a missing unit of each array. A word may seem used for one bit, so a `doubtful` array gets a second try."""
    for name in traced.arrays if np.isfinite(traced.got) and traced.is_whole else ():
        everything = np.full(traced.inputs[name].size, WHOLE, np.uint8)
        unused = everything.copy()
        unused[list(traced.used[name])] ^= np.array(list(traced.used[name].values()), np.uint8)
        units = (traced.needs.first_needed(name, masks) for masks in (unused, everything)[: 1 + (name in doubtful)])
        yield from islice((unit for unit in units if unit and _has_no_effect(traced, unit)), 1)


def _has_no_effect(traced: TracedElement, unit: Unit) -> bool:
    reach = traced.reach(unit)
    return abs(reach.should_move) > 2 * traced.bound and abs(reach.moves) <= _UNMOVED * abs(reach.should_move)


def _spare(traced: TracedElement) -> Iterator[tuple[str, list[int]]]:
    for name, used in traced.used.items() if not traced.flow.unrecorded else ():
        elements = traced.needs.not_needed(name, list(used)) if used else []
        for element in dict.fromkeys(elements[:1] + elements[-1:]):
            if traced.reach(Unit(name, element, used[element])).moves or _is_nan(traced, name, element):
                yield name, [element, *elements] if element == elements[0] else [element]
                break


def _is_nan(traced: TracedElement, name: str, element: int) -> bool:
    return bool(np.isnan(traced.got) and np.isnan(traced.inputs[name].flat[element]))


def _taken_instead(traced: TracedElement, missing: Unit, spare: list[int], others: list[str]) -> Cause:
    name = missing.array
    wrong = Unit(name, spare[0], traced.used[name][spare[0]])
    advice = (
        f"{traced.name} is made from {described(traced.inputs, name, spare)}, which it should not use, and without "
        f"{missing.name(traced.inputs)}, which it should."
    )
    sites = parting(traced, traced.path(wrong), wrong, traced.reach(missing))
    return Cause(
        "wrong_index", advice + (f" So it is with {listed(others)}." if others else ""), (name, *others), tuple(sites)
    )


def _taken_too(traced: TracedElement, name: str, spare: list[int]) -> Cause:
    """Name the load of an element that should not count, and the line at which it joins those that should."""
    unit, left = Unit(name, spare[0], traced.used[name][spare[0]]), set(spare)
    rightful: set[Source] = {
        x for x in traced.flow.origins for y in traced.units(x) if y[0] == name and y[1] not in left
    }
    for node in traced.nodes:
        if not rightful.isdisjoint(traced.flow.sources[node]):
            rightful.add(node)
    path, what = traced.path(unit), unit.name(traced.inputs)
    sites = traced.sites(path[0].step, f"loads {what}", INDEX_LINES, name)
    for joining in [node for node in path if node in rightful][:1]:
        joins = traced.sites(joining.step, "adds it to the rest")
        is_shuffled = path[path.index(joining) - 1].step.instruction.name == "shfl"
        is_own_load = any(x.step.instruction is path[0].step.instruction for x in traced.nodes if x in rightful)
        sites = joins + sites if is_shuffled and is_own_load else sites + joins
    advice = f"{traced.name} is made from {described(traced.inputs, name, spare)} too, which it should not use."
    return Cause("terms_added", advice, (name,), tuple(sites))


def loads_of(traced: TracedElement, arrays: Sequence[str]) -> Cause | None:
    """Return the line that loads the first of some arrays that the element uses, with those that give its index."""
    for name in (name for name in arrays if traced.used.get(name)):
        load = traced.path(Unit(name, *next(iter(traced.used[name].items()))))[0]
        return Cause("", "", sites=tuple(traced.sites(load.step, f"loads `{name}`", INDEX_LINES, name)))
    return None


def from_tensor_memory(traced: TracedElement) -> Cause | None:
    """If the element was loaded from tensor memory, return the lines of the MMAs and of that load."""
    loads = [node.step for node in traced.nodes if node.step.instruction.opcode.startswith("tcgen05.ld")]
    if not loads:
        return None
    mmas = {step.line: step for step in loads[0].trace.steps if step.instruction.opcode.startswith("tcgen05.mma")}
    sites = [site for step in mmas.values() for site in traced.sites(step, "makes the sums")]
    advice = (
        f"{traced.name} comes from tensor memory. The debugger's fragments show what each MMA really read. If that is "
        "not what you meant, look at the descriptors, the loads and any copies of scales; if it is, at the epilogue."
    )
    return Cause("", advice, sites=(*sites, *traced.sites(loads[0], "loads them")))
