"""Finds a use of tensor memory that is in no fixed order with an earlier one, and an allocation that is never freed.

Tables hold the tickets of the latest write and reads of each band and column. MMAs and copies run in the order in
which they start, so one of them need only come after the other's start. All else must come after its end.
"""

from collections import defaultdict

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.hazard_reports import Party
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.mbarriers import PARITY_ADVICE, Mbarriers
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.tensor_memory import BANDS, COLUMNS, LANES, Area, TensorMemory, TensorOperation
from autograder.devices.simulator.tickets import Tickets
from autograder.devices.simulator.values import Value
from autograder.findings import AnswerError, fault

_CHECK: Cost = (30_000, 1)
_ONE_ISSUER = (
    "Each thread that runs a tcgen05.mma or tcgen05.cp starts a whole one. Let one thread start them all, "
    "chosen by `elect.sync` in one warp, or put a barrier between the two."
)


class TensorMemoryChecks(Observer):
    def __init__(self, machine: Machine) -> None:
        self._machine, self._tickets = machine, Tickets(machine)
        self._stores: dict[AsyncOperation, Value] = {}  # the tickets of those that have not been waited for
        shape = machine.batch.rows * BANDS, COLUMNS
        self._writes = np.zeros(shape, np.int32)
        # By the reader's warpgroup, and whether it is the tensor core. No two warps of one reach the same band.
        self._reads = defaultdict[tuple[int, bool], Value](lambda: np.zeros(shape, np.int32))

    def on_async_start(self, operation: AsyncOperation) -> None:
        if not isinstance(operation, TensorOperation):
            return
        for area in operation.areas:
            self._check(operation, area, self._writes, "writes")
            for table in self._reads.values() if area.verb != "reads" else ():
                self._check(operation, area, table, "reads")
        tickets, is_pipelined = self._tickets.issue(operation), operation.pipeline is not None
        if operation.kind:
            self._stores[operation] = tickets
        elif not is_pipelined:  # ptxas makes a thread wait for its loads, with or without tcgen05.wait::ld
            self._tickets.wait(tickets)
        reader = operation.lanes.first[1] // LANES, is_pipelined
        for area in operation.areas:
            table = self._reads[reader] if area.verb == "reads" else self._writes
            table[area.bands, area.columns] = 0 if area.verb == "frees" else tickets[:, None, None]
            for table in self._reads.values() if area.verb == "frees" else ():
                table[area.bands, area.columns] = 0

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        if operation in self._stores:
            self._tickets.wait(self._stores[operation][operation.lanes.positions_of(lanes)])
            if not operation.unfinished:
                del self._stores[operation]

    def on_end(self) -> None:
        batch, memory = self._machine.batch, self._machine.state(TensorMemory)
        for row in np.flatnonzero(memory.is_allocated.any(axis=1))[:1].tolist():
            kept, freed = memory.held(row)[0], [each for each in memory.allocations[row] if each.freed_on is not None]
            raise fault(
                "device_fault",
                "A block exits without freeing its tensor memory.",
                batch.site(kept.line, f"{batch.block_name(row)} allocates {kept}, and never frees them"),
                *(batch.site(each.freed_on or 0, f"this frees only {each}") for each in freed[-1:]),
                advice="Let exactly one warp run tcgen05.alloc, and one run tcgen05.dealloc with the same address and "
                "count on every path out of the kernel.",
            )

    def _check(self, operation: TensorOperation, area: Area, table: Value, other_verb: str) -> None:
        tickets = table[area.bands, area.columns].reshape(len(area.bands), -1)
        self._machine.charge(_CHECK, tickets.size)
        if not tickets.any():
            return
        if (tickets == tickets[:, :1]).all():
            tickets = tickets[:, :1]
        rows, threads = (each[:, None] for each in operation.lanes.indices)
        if operation.pipeline is not None:
            ordered = self._tickets.have_signalled(tickets, (rows, threads))
            if ordered.all():
                return
            ordered |= self._tickets.have_ended(tickets, (rows, threads))
        else:
            ordered = self._tickets.have_ended(tickets, (rows, threads))
        if not ordered.all():
            number, place = map(int, np.argwhere(~ordered)[0])
            other = self._tickets.party(int(tickets[number, place]), other_verb)
            raise self._unordered(operation, area, number, place // area.width, other)

    def _unordered(self, operation: TensorOperation, area: Area, number: int, band: int, other: Party) -> AnswerError:
        assert other.operation
        batch, lane, earlier = self._machine.batch, operation.lanes.lane(number), other.operation
        name, advice = batch.name_in_cluster(lane[0], other.agent), earlier.advice
        lacking = "no barrier between them" if other.was_waited_for else "no wait for its end between them"
        if operation.pipeline is not None and other.barrier is not None:
            lacking, advice = "no barrier between them", _ONE_ISSUER
        sites = [
            operation.site(self._machine, area, number, band),
            batch.site(earlier.line, f"{name} runs a {earlier.name} that {other.verb} them, with {lacking}"),
        ]
        waits = (each.waits.stale(lane, other.barrier is not None) for each in self._machine.state(Mbarriers))
        if advice != _ONE_ISSUER and (stale := next(filter(None, waits), None)):
            sites, advice = [*sites, stale], f"Check which phase that wait names. {PARITY_ADVICE}"
        doing = "reading" if other.verb == "reads" else "writing"
        message = f"A {operation.name} {area.verb} tensor memory that an earlier {earlier.name} may still be {doing}."
        return fault("race", message, *sites, advice=advice)
