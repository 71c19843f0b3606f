"""Finds a touch of shared memory that is in no fixed order with an asynchronous operation on it.

Each lane of an operation gets a ticket, which records the events that show its end. Tables hold, for each piece of
shared memory, the ticket of its latest asynchronous write and of each warp's latest asynchronous read, and likewise a
stamp for the threads' own accesses. Every new access or operation must happen after those that it conflicts with.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, AsyncOperation, Extent, ThreadCopy
from autograder.devices.simulator.hazard_reports import (
    Party,
    missing_fence,
    off_pattern,
    unordered,
    wrong_kind,
    wrong_swizzle,
)
from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.ordering import VectorClock
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.tickets import Tickets
from autograder.devices.simulator.values import WARP, Value

_AGENT_BITS = 14  # a stamp is time | agent, and 0 is none
_HALVES = {"f16": 1, "bf16": 2}  # maps of other types often just move bytes
_CHECK: Cost = (40_000, 8)


class AsyncHazards(Observer):
    def __init__(self, machine: Machine, shared_bytes: int, granule: int) -> None:
        self._machine, self._order, self._granule = machine, machine.order, granule
        batch = machine.batch
        warps, places = batch.width // WARP, batch.rows * shared_bytes // granule
        self._tickets = Tickets(machine)
        self._issued: dict[AsyncOperation, Value] = {}  # the tickets of those that a wait or a signal may yet name
        self._async_writes, self._async_reads = np.zeros(places, np.int32), np.zeros((warps, places), np.int32)
        self._writes, self._reads = np.zeros(places, np.int64), np.zeros((warps, places), np.int64)
        self._reading_warps, self._async_reading_warps = set[int](), set[int]()  # the rows of those tables in use
        self._lines: dict[int, int] = {}  # of the threads' own accesses, by time
        self._copied = np.zeros(places, bool)  # the latest write was a cp.async, which needs no proxy fence
        self._swizzles = np.zeros(places, np.uint8)  # of the latest write, if a tensor map made it
        self._reduced = np.zeros(places, bool)  # the latest asynchronous write was a reduction
        self._halves = np.zeros(places, np.uint8)  # the code in _HALVES of the latest one's tensor map
        self._fenced = VectorClock(batch.rows)  # by a cluster's first row: the writes that a proxy fence follows

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._touch(access, "reads")

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        self._touch(access, "writes")

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self._touch(access, "updates")

    def on_proxy_fence(self, lanes: Lanes) -> None:
        self._order.release(lanes, self._fenced, lanes.cluster_rows)

    def on_async_start(self, operation: AsyncOperation) -> None:
        if isinstance(operation, ThreadCopy):
            self._check_operations(Extent.of(operation.destination), "writes", None)
            return
        extents = [("reads", each) for each in operation.reads] + [("writes", each) for each in operation.writes]
        if not (extents := [(verb, each) for verb, each in extents if each.access.region.space == "shared"]):
            return
        tickets = self._tickets.issue(operation)
        self._issued = {each: held for each, held in self._issued.items() if each.kind and each.unfinished}
        self._issued[operation] = tickets
        for verb, extent in extents:
            places = self._check_operations(extent, verb, operation)
            self._check_threads(extent, places, verb, operation)
            if verb == "writes":
                self._async_writes[places], self._writes[places] = tickets[:, None], 0
                self._swizzles[places], self._reduced[places] = extent.swizzle or 0, operation.reduces
                self._halves[places] = _HALVES.get(extent.kind, 0)
            else:
                self._check_swizzle(extent, places, operation)
                self._check_kind(extent, places, operation)
                self._check_pattern(extent, places, operation)
                self._async_reads[self._warps(operation.lanes, self._async_reading_warps), places] = tickets[:, None]

    def on_async_signal(self, operation: AsyncOperation, lanes: Lanes, agents: Value) -> None:
        if isinstance(operation, ThreadCopy):
            if operation not in self._issued:
                self._issued[operation] = self._tickets.issue(operation)
            places = self._places(Extent.of(replace(operation.destination, lanes=lanes)))
            self._async_writes[places], self._writes[places] = self._of(operation, lanes)[:, None], 0
        if operation in self._issued:
            self._tickets.signal(self._of(operation, lanes), agents)

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        if operation in self._issued:
            self._tickets.wait(self._of(operation, lanes))
            if not operation.unfinished:
                del self._issued[operation]
        if isinstance(operation, ThreadCopy) and (landing := lanes.where(~operation.landed)):
            places = self._places(Extent.of(replace(operation.destination, lanes=landing)))
            self._writes[places], self._copied[places] = self._stamps(landing, operation.line), True

    def _of(self, operation: AsyncOperation, lanes: Lanes) -> Value:
        tickets = self._issued[operation]
        return tickets[operation.lanes.positions_of(lanes)]

    def _touch(self, access: Access, verb: str) -> None:
        if access.region.space == "shared":
            places = self._check_operations(Extent.of(access), verb, None)
            if verb == "reads":
                self._reads[self._warps(access.lanes, self._reading_warps), places] = self._stamps(
                    access.lanes, access.line
                )
            else:
                self._writes[places], self._copied[places] = self._stamps(access.lanes, access.line), False

    def _stamps(self, lanes: Lanes, line: int) -> Value:
        self._lines[self._order.tick()] = line
        return (lanes.select(lanes.batch.agent)[0] | self._order.now << _AGENT_BITS)[:, None]

    def _warps(self, lanes: Lanes, used: set[int]) -> Value:
        used.update(np.flatnonzero(lanes.ballots.any(axis=0)).tolist())
        return lanes.indices[1][:, None] // WARP

    def _places(self, extent: Extent) -> Value:
        places = extent.positions() // self._granule
        self._machine.charge(_CHECK, places.size)
        if (steps := extent.access.width // self._granule) > 1:
            return (places[..., None] + np.arange(steps)).reshape(len(places), -1)
        return places

    def _check_operations(self, extent: Extent, verb: str, operation: AsyncOperation | None) -> Value:
        """Raise a fault if an earlier operation may still be using the extent. Return the extent's places."""
        places, (rows, threads) = self._places(extent), extent.access.lanes.indices
        tables = [("writes", self._async_writes)]
        tables += [("reads", self._async_reads[warp]) for warp in self._async_reading_warps if verb != "reads"]
        for other_verb, table in tables:
            tickets = table.take(places)
            if operation and operation.reduces and other_verb == "writes":
                tickets *= ~self._reduced.take(places)
            if (tickets == tickets[:, :1]).all():
                tickets = tickets[:, :1]
            self._machine.charge(_CHECK, tickets.size)
            if (
                not self._tickets.are_settled(tickets)
                and (flying := ~self._tickets.have_ended(tickets, (rows[:, None], threads[:, None]))).any()
            ):
                at = first_lane(flying)
                other = self._tickets.party(int(tickets[at]), other_verb)
                whole = (each for each, held in self._issued.items() if tickets[at] in held)  # it knows its waits
                other = replace(other, operation=next(whole, other.operation))
                raise unordered(self._machine, self._piece(extent, at), verb, operation, other)
        return places

    def _check_threads(self, extent: Extent, places: Value, verb: str, operation: AsyncOperation) -> None:
        """Raise a fault if a thread's own access may come after the start of an operation."""
        lanes = extent.access.lanes
        threads = lanes.indices[0][:, None], lanes.indices[1][:, None]
        tables = [("writes", self._writes)]
        tables += [("reads", self._reads[warp]) for warp in self._reading_warps if verb != "reads"]
        for other_verb, table in tables:
            if not (stamps := table.take(places)).any():
                continue
            self._machine.charge(_CHECK, 4 * stamps.size)
            times, agents = stamps >> _AGENT_BITS, stamps & (1 << _AGENT_BITS) - 1
            # An instruction of a whole warp or more starts only when all of the warp's threads have reached it.
            if (late := times > self._order.settled).any():
                late = ~self._order.precedes(agents, times, threads)
                if operation.party > 1 or self._machine.batch.launch.kernel.part == "python":
                    late &= agents // WARP != lanes.select(lanes.batch.agent)[0][:, None] // WARP
            report = unordered
            if not late.any() and verb == "reads" and operation.needs_proxy_fence:
                fenced = self._fenced.widened(lanes.batch.cluster_size * lanes.batch.width // WARP)
                late = (times > fenced[lanes.cluster_rows[:, None], agents // WARP]) & ~self._copied.take(places)
                report = missing_fence
            if late.any():
                at = first_lane(late)
                other = Party(self._lines[times[at]], int(agents[at]), other_verb)
                raise report(self._machine, self._piece(extent, at), verb, operation, other)

    def _check_swizzle(self, extent: Extent, places: Value, operation: AsyncOperation) -> None:
        """Raise a fault if a tile is read with another swizzle than its copy's. One with none may hold any layout."""
        if extent.swizzle is not None:
            written = self._swizzles.take(places)
            if found := self._copied_otherwise(places, written, extent.swizzle):
                at, other = found
                raise wrong_swizzle(
                    self._machine, self._piece(extent, at), operation, other, extent.swizzle, written[at]
                )

    def _check_kind(self, extent: Extent, places: Value, operation: AsyncOperation) -> None:
        """Raise a fault if a product takes what a copy brought as FP16 for BF16, or the reverse."""
        if (code := _HALVES.get(extent.kind)) and (
            found := self._copied_otherwise(places, self._halves.take(places), code)
        ):
            raise wrong_kind(self._machine, self._piece(extent, found[0]), operation, found[1], extent.kind)

    def _copied_otherwise(self, places: Value, written: Value, read: int) -> tuple[tuple[int, int], Party] | None:
        """Return the first place whose latest write is a copy with a setting that is neither 0 nor `read`."""
        differs = (written != 0) & (written != read)
        if not differs.any() or not (differs := differs & (self._writes.take(places) == 0)).any():
            return None
        at = first_lane(differs)
        return at, self._tickets.party(int(self._async_writes[places[at]]), "writes")

    def _check_pattern(self, extent: Extent, places: Value, operation: AsyncOperation) -> None:
        """A swizzle follows addresses, and threads follow indices. They agree if the tile starts with the pattern."""
        if extent.swizzle:
            access = extent.access
            start = access.lanes.select(access.offset)[0] + access.region.address - extent.base
            is_off = start >> 3 & extent.swizzle - PIECE != 0
            if is_off.any() and (stored := is_off[:, None] & (self._writes.take(places) != 0)).any():
                at = first_lane(stored)
                line = self._lines[self._writes[places[at]] >> _AGENT_BITS]
                raise off_pattern(self._machine, self._piece(extent, at), operation, line, extent.swizzle)

    def _piece(self, extent: Extent, at: tuple[int, int]) -> Access:
        """Return the access of one lane to one of its places."""
        access, batch = extent.access, self._machine.batch
        row, thread = access.lanes.lane(at[0])
        piece, step = divmod(at[1], max(access.width // self._granule, 1))
        lanes = Lanes(batch, (batch.row == row) & (batch.thread == thread))
        return replace(access, lanes=lanes, offset=extent.offsets[at[0], piece] + step * self._granule)
