"""Follow a value all the way back, to the elements of the arrays that it came from."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from autograder.devices.simulator.tracing.record import Node, Origin, Source, Unrecorded
from autograder.devices.simulator.tracing.recorder import Tracer
from autograder.devices.simulator.tracing.sources import sources, stored_at
from autograder.plan import Plan

MAX_NODES = 60_000
_MAX_RUNS = 4
_MAX_CLUSTERS = 64


@dataclass(repr=False)
class Flow:
    """All that some values were made from."""

    roots: list[Source]
    sources: dict[Node, list[Source]] = field(default_factory=dict)
    user: dict[Source, Node] = field(default_factory=dict)  # the next value on the shortest way to a root
    is_cut: bool = False  # it reached the limit

    @cached_property
    def origins(self) -> list[Origin]:
        return [source for source in (*self.roots, *self.user) if isinstance(source, Origin)]

    @cached_property
    def unrecorded(self) -> list[Unrecorded]:
        return [source for source in (*self.roots, *self.user) if isinstance(source, Unrecorded)]

    @cached_property
    def elements(self) -> dict[str, dict[int, Origin]]:
        """For each buffer, the flat indices of the elements that were used, each with the first load of it."""
        found = defaultdict[str, dict[int, Origin]](dict)
        for origin in self.origins:
            for element, _ in elements_of(origin) if origin.region.is_buffer else ():
                found[origin.region.name].setdefault(element, origin)
        return dict(found)

    def path(self, source: Source) -> list[Node]:
        """Return the values through which a source reaches a root, in the order in which they were made."""
        found = [source] if isinstance(source, Node) else []
        while source in self.user:
            found.append(source := self.user[source])
        return found


def elements_of(origin: Origin) -> Iterator[tuple[int, int]]:
    """Yield the flat index of each element that an origin touches, with the mask of its bits."""
    size = origin.region.itemsize
    element, byte = divmod(origin.offset, size)
    bits = origin.bits << 8 * byte
    while bits:
        if part := bits & (1 << 8 * size) - 1:
            yield element, part
        element, bits = element + 1, bits >> 8 * size


def follow(
    roots: Iterable[Source], indices: bool = False, limit: int = MAX_NODES, ends: Callable[[Node], bool] | None = None
) -> Flow:
    """Follow values back, breadth first, through at most `limit` others, and through none that `ends` picks.

    `indices` is as for `sources`.
    """
    flow = Flow(list(roots))
    seen, waiting = set(flow.roots), deque(root for root in flow.roots if isinstance(root, Node))
    while waiting and len(flow.sources) < limit:
        node = waiting.popleft()
        flow.sources[node] = [] if ends and ends(node) else sources(node, indices)
        for source in flow.sources[node]:
            if source not in seen:
                seen.add(source)
                flow.user[source] = node
                if isinstance(source, Node):
                    waiting.append(source)
    flow.is_cut = bool(waiting)
    return flow


def record_behind(
    plan: Plan,
    run: Callable[[Tracer], object],
    buffer: str,
    element: int,
    following: Callable[[list[Source]], Flow] = follow,
) -> tuple[Tracer, Flow]:
    """Run a plan until the blocks behind an element are recorded, those of earlier launches too, and follow it back.

    `run` runs the plan on fresh memory with this observer. Past 64 clusters or four runs, `unrecorded` has the rest.
    """
    clusters: dict[int, set[int]] = {}
    for _ in range(_MAX_RUNS):
        run(tracer := Tracer(plan, {launch: set(wanted) for launch, wanted in clusters.items()}))
        flow = following(stored_at(tracer, buffer, element))
        missing = {(x.launch, x.cluster) for x in flow.unrecorded if x.cluster not in clusters.get(x.launch, ())}
        room = _MAX_CLUSTERS - sum(map(len, clusters.values()))
        if not missing or not room or flow.is_cut:
            break
        for launch, cluster in sorted(missing)[:room]:
            clusters.setdefault(launch, set()).add(cluster)
    return tracer, flow
