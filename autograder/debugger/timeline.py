"""The order in which warps work, copies fly and barriers turn. Its unit is the instruction, and it is no timing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from autograder.debugger.recording import Recording
from autograder.debugger.stops import Stops, is_wait
from autograder.debugger.view import Bar, Track
from autograder.devices.simulator.tracing import Flight, Step, Trace

KINDS = ("idle", "other", "moves", "tensor", "wait")  # where several share a column, the last one shows
_COLUMNS = 400
_MOST_LEVELS = 4
_MOST_BARRIERS = 16
_UNSEEN = ("tcgen05.ld", "tcgen05.dealloc")  # nothing records their ends


def in_flight(trace: Trace, time: int) -> list[Flight]:
    return [each for each in trace.flights if each.start < time <= _end(trace, each)]


def _end(trace: Trace, flight: Flight) -> int:
    """Return the step that has waited for a flight. One that ends unseen counts as instant."""
    unseen = flight.start if flight.name in _UNSEEN else len(trace.steps) + 1
    return unseen if flight.end is None else flight.end


def pending(recording: Recording, time: int) -> list[str]:
    """Say what is in flight at a time, and how far each mbarrier is."""
    trace = recording.trace
    by_start = {each.start: each for each in in_flight(trace, time)}  # one instruction can start several flights
    flying = Counter((each.name, _line(trace, each)) for each in by_start.values())
    said = [f"{count} × {name} from line {line} in flight" for (name, line), count in flying.items()]
    for (block, name), phases in recording.extras.phases.items():
        if known := [each for each in phases if each.step < time]:
            _, phase, arrivals, nbytes = known[-1]
            lacks = f"{arrivals} arrival{'s' * (arrivals != 1)}" + f" and {nbytes:,} bytes" * (nbytes > 0)
            said.append(f"{_barrier_name(trace, block, name)}: phase {phase} lacks {lacks}")
    return said


def tracks(recording: Recording, stops: Stops) -> list[Track]:
    return [*_warps(recording.trace, stops), *_flights(recording.trace), *_phases(recording)]


def _line(trace: Trace, flight: Flight) -> int:
    return trace.steps[min(flight.start, len(trace.steps) - 1)].line


def _barrier_name(trace: Trace, block: int, name: str) -> str:
    return f"{name} of block {block}" if trace.batch.cluster_size > 1 else name


def _kind(step: Step) -> int:
    if is_wait(step.instruction):
        return KINDS.index("wait")
    if step.instruction.spec.pipe == "tensor":
        return KINDS.index("tensor")
    moves = any(each.region.space in ("global", "shared") for each in step.transfers)
    return KINDS.index("moves" if moves else "other")


def _warps(trace: Trace, stops: Stops) -> Iterator[Track]:
    width = -(-len(trace.steps) // _COLUMNS) or 1
    kinds = np.array([_kind(step) for step in trace.steps])
    columns = np.zeros((stops.warps, -(-len(trace.steps) // width)), int)
    for stop in stops.all:
        running = stop.active.any(axis=1)
        for column in range(stop.start // width, min(-(-stop.end // width), columns.shape[1])):
            kind = kinds[max(stop.start, column * width) : min(stop.end, (column + 1) * width)].max(initial=0)
            columns[running, column] = np.maximum(columns[running, column], kind)
    # Neighbours that do alike, as most do, share a track.
    for row, group in groupby(range(stops.warps), key=lambda warp: columns[warp].tolist()):
        warps, bars, start = list(group), [], 0
        for kind, run in groupby(row):
            end = start + width * len(list(run))
            bars += [Bar(start, min(end, len(trace.steps)), KINDS[kind])] if kind else []
            start = end
        first, last = (stops.where(warp, 0).name for warp in (warps[0], warps[-1]))
        yield Track(f"warps {first}–{last}" if len(warps) > 1 else f"warp {first}", bars, warps[0])


def _flights(trace: Trace) -> Iterator[Track]:
    """Yield a track for each kind of operation. Those that one wait ends make one bar."""
    groups = defaultdict[str, dict[int, list[Flight]]](dict)
    for flight in (each for each in trace.flights if each.name != "tcgen05.dealloc"):
        groups[flight.name].setdefault(_end(trace, flight), []).append(flight)
    for name, by_end in groups.items():
        bars, free_from = [], [0] * _MOST_LEVELS
        for end, flights in by_end.items():
            start, lines = flights[0].start, sorted({_line(trace, each) for each in flights})
            level = next((at for at, free in enumerate(free_from) if free <= start), int(np.argmin(free_from)))
            text = f"{len({each.start for each in flights})} × {name}, line {', '.join(map(str, lines))}"
            free_from[level] = end = min(max(end, start + 1), len(trace.steps))
            bars.append(Bar(start, end, "copy" if "copy" in name else "tensor", text, level))
        yield Track(f"{name} {'starts' if name in _UNSEEN else 'in flight'}", bars)


def _phases(recording: Recording) -> Iterator[Track]:
    trace = recording.trace
    for (block, name), states in sorted(recording.extras.phases.items())[:_MOST_BARRIERS]:
        starts = {each.phase: each.step for each in reversed(states)}
        edges = [*sorted(starts.values()), len(trace.steps)]
        bars = [
            Bar(start, end, "odd" if phase % 2 else "even", f"phase {phase}")
            for phase, start, end in zip(sorted(starts), edges, edges[1:], strict=False)
        ]
        yield Track(_barrier_name(trace, block, name), bars)
