"""Where an element of a buffer came from: the inputs that it was made of, and the lines on the way."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import prod

import numpy as np

from autograder.debugger.recording import Recording
from autograder.debugger.view import Link, Way
from autograder.devices.simulator.tracing import Flow, Node, follow, stored_at
from autograder.devices.simulator.tracing.matrices import PRODUCTS, fragments
from autograder.devices.simulator.values import WARP

_MOST_RUNS = 4
_MOST_HOPS = 8
_MOST_PATHS = 3
_DEBUG_NODES = 15_000


@dataclass(frozen=True)
class Provenance:
    inputs: dict[str, list[int]]  # flat indices
    summary: str
    ways: list[Way] = field(default_factory=list)


def last_store(recording: Recording, name: str, element: int) -> Node | None:
    return next((each for each in stored_at(recording.tracer, name, element) if isinstance(each, Node)), None)


def provenance(
    recording: Recording,
    name: str,
    element: int,
    shapes: Mapping[str, Sequence[int]],
    optimised: Callable[[], Recording],
) -> Provenance:
    """Follow an element back. If a debug build has too many steps for that, the `optimised` one lists the inputs."""
    if last_store(recording, name, element) is None:
        return Provenance({}, "Its store lies beyond the end of the record.")
    roots = stored_at(recording.tracer, name, element)
    whole = flow = follow(roots, limit=_DEBUG_NODES) if recording.is_debug_build else follow(roots)
    if flow.is_cut and recording.is_debug_build and last_store(shorter := optimised(), name, element):
        whole = follow(stored_at(shorter.tracer, name, element))
    inputs = {buffer: sorted(whole.elements[buffer]) for buffer in recording.memory if buffer in whole.elements}
    listed = [_listed(buffer, each, shapes.get(buffer)) for buffer, each in inputs.items()]
    said = f"It comes from {' and '.join(filter(None, (', '.join(listed[:-1]), *listed[-1:]))) or 'no array'}."
    if lost := next((node for node in whole.sources if _is_opaque(node)), None):
        said = f"{said if listed else ''} It cannot be followed back past line {lost.step.line}.".strip()
    elif whole.is_cut or whole.unrecorded:
        said = f"{said if listed else ''} Not all that went into it was followed.".strip()
    if listed and any(node.step.instruction.key in PRODUCTS for node in whole.sources):
        said += " A tensor core's products with a factor of 0 are left out."
    return Provenance(inputs, said, list(_ways(flow, shapes)))


def _is_opaque(node: Node) -> bool:
    instruction = node.step.instruction
    return instruction.name == "tcgen05" or (instruction.key in PRODUCTS and not fragments(instruction.opcode))


def _ways(flow: Flow, shapes: Mapping[str, Sequence[int]]) -> Iterator[Way]:
    """Yield the lines that the first element of each input passes through. Inputs that go the same way share them."""
    ways = defaultdict[tuple[tuple[int, str], ...], list[tuple[str, list[Link]]]](list)
    for buffer, elements in list(flow.elements.items())[:_MOST_PATHS]:
        hops = _hops(flow.path(elements[first := min(elements)]))
        ways[tuple((hop.line, hop.text) for hop in hops)].append((_listed(buffer, [first], shapes.get(buffer)), hops))
    for alike in ways.values():
        yield Way(f"The way of {' and '.join(name for name, _ in alike)}", alike[0][1])


def _hops(path: list[Node]) -> list[Link]:
    """Return a link for each line on a path that does more than copy the value within a thread."""
    found: dict[tuple[int, str], Link] = {}
    for node in path:
        step, batch = node.step, node.step.trace.batch
        is_copy = step.instruction.name in ("mov", "ld", "st")
        if not is_copy or any(each.region.space in ("global", "shared") for each in step.transfers):
            thread = node.thread % batch.width
            who = batch.thread_name(thread) if batch.launch.kernel.part == "cuda" else f"warp {thread // WARP}"
            found.setdefault((step.line, who), Link(who, f"time {step.index + 1} {node.thread}", step.line))
    hops, half = list(found.values()), _MOST_HOPS // 2
    if len(hops) <= _MOST_HOPS + 1:
        return hops
    return [*hops[:half], Link(f"… and {len(hops) - _MOST_HOPS} more …"), *hops[-half:]]


def _listed(name: str, elements: list[int], shape: Sequence[int] | None) -> str:
    """Write elements as NumPy would index them, such as a[3, 0:64], or count them if they form no such pattern."""
    indices = np.unravel_index(elements, shape) if shape else (np.array(elements),)
    axes = [np.unique(each).tolist() for each in indices]
    runs = [_runs(axis) for axis in axes]
    if prod(map(len, axes)) != len(elements) or max(map(len, runs)) > _MOST_RUNS:
        return f"{len(elements):,} elements of {name}"
    return f"{name}[{', '.join(each[0] if len(each) == 1 else '[' + ', '.join(each) + ']' for each in runs)}]"


def _runs(numbers: list[int]) -> list[str]:
    groups = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in groups]
