"""The observers that make traces. They pick their blocks out of the run's own batches, so the run is as it was."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation, BulkStore, Extent, ThreadCopy
from autograder.devices.simulator.lanes import Batch, Lanes, Pieces
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.tracing.record import Flight, Step, Trace, Transfer
from autograder.devices.simulator.tracing.writes import Writes
from autograder.devices.simulator.values import Value, bits_of
from autograder.plan import Plan

if TYPE_CHECKING:
    from autograder.devices.simulator.program import BasicBlock

MAX_STEPS = 200_000  # of all the traces of a run together
MAX_BYTES = 256 << 20


class Tracer:
    """Pass one to `Simulator(observers=[...])`, for one run. What it has recorded outlasts a fault."""

    def __init__(self, plan: Plan, clusters: Mapping[int, Collection[int]], steps: int = MAX_STEPS) -> None:
        """`clusters` has those to record, by the launch's index. Of all others only the stores to buffers are kept."""
        self.plan, self.clusters = plan, clusters
        self.traces: list[Trace] = []
        self.writes = Writes()
        self.steps_left, self.bytes_left = steps, MAX_BYTES

    def __call__(self, machine: Machine) -> Observer:
        launch = next(index for index, each in enumerate(self.plan.launches) if each is machine.batch.launch)
        is_wanted = np.isin(machine.batch.clusters, list(self.clusters.get(launch, ())))
        self.writes.clock += 1
        return (_Recorder if is_wanted.any() else _Stores)(self, machine, launch, is_wanted)


def _spread(access: Access, batch: Batch) -> tuple[Value, Value, Value]:
    """Return the row and the thread of each lane that takes part in an access, and its row of offsets."""
    lanes = access.lanes
    if not isinstance(lanes.batch, Pieces):
        return *lanes.indices, lanes.select(access.offset)[0][:, None]
    return lanes.batch.row[:, 0], lanes.batch.grid_thread[:, 0] % batch.width, np.where(lanes.on, access.offset, -1)


def _as_bytes(lanes: Lanes, values: Sequence[Value]) -> Value:
    return np.stack(lanes.select(*map(bits_of, values)), axis=1).view(np.uint8)[:, None]


class _Stores(Observer):
    """Notes which clusters write where in global memory."""

    def __init__(self, tracer: Tracer, machine: Machine, launch: int, is_recorded: Value) -> None:
        self._tracer, self._machine, self._launch = tracer, machine, launch
        self._is_recorded = is_recorded  # for each row of the batch

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        if not isinstance(access.lanes.batch, Pieces):  # a bulk store counts from its start
            self._moved("writes", access, values)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if not isinstance(access.lanes.batch, Pieces):
            self._moved("updates", access, operands[-1:])

    def on_async_start(self, operation: AsyncOperation) -> None:
        for access in operation.targets if isinstance(operation, BulkStore) else ():
            self._moved("updates", access)  # it may be a reduction, which only the instruction tells

    def _moved(self, verb: str, access: Access, values: Sequence[Value] = ()) -> None:
        if verb != "reads" and access.region.space == "global" and not self._is_recorded.all():
            rows, _, offsets = _spread(access, self._machine.batch)
            others = ~self._is_recorded[rows]
            clusters = self._machine.batch.clusters[rows[others]]
            transfer = Transfer(verb, access.region, clusters, offsets[others], access.width, np.zeros_like(clusters))
            self._tracer.writes.add_unrecorded(self._launch, access.line, transfer)


class _Recorder(_Stores):
    def __init__(self, tracer: Tracer, machine: Machine, launch: int, is_recorded: Value) -> None:
        super().__init__(tracer, machine, launch, is_recorded)
        batch = machine.batch
        self._rows, self._block = np.flatnonzero(is_recorded), np.cumsum(is_recorded) - 1
        clusters = batch.clusters[self._rows[:: batch.cluster_size]]
        own = Batch(batch.launch, clusters, np.ones_like(clusters))
        self._trace = Trace(launch, own, [], tracer.writes, tuple(machine.memory.shared))
        tracer.traces.append(self._trace)
        self._transfers: list[Transfer] = []
        self._flights: dict[AsyncOperation, Flight] = {}
        self._signalling: list[tuple[Flight, Value]] = []
        self._data = set[int]()  # the registers that may hold data
        self._arrays: dict[object, Value] = {}
        self._branches: dict[int, Instruction] = {}

    def on_instruction(self, instruction: Instruction) -> None:
        registers = self._machine.registers
        self._record(instruction, [registers[index] for index in instruction.registers()[1]])

    def on_basic_block(self, block: "BasicBlock") -> None:
        registers = self._machine.registers
        if not self._trace.first_registers:  # the entry block is empty
            self._trace.first_registers = [self._own(value) for value in registers]
        if block.selector:
            branch = self._branches.setdefault(block.rank, Instruction("bra", line=block.line))
            self._record(branch, [block.selector(registers)])

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._moved("reads", access)

    def on_async_start(self, operation: AsyncOperation) -> None:
        super().on_async_start(operation)
        if isinstance(operation, ThreadCopy):
            self._moved("writes", operation.destination, operation.words)
        for verb, extents in (("reads", operation.reads), ("writes", operation.writes)):
            for extent in extents:
                self._tile(verb, extent)
        rows, threads = operation.lanes.indices
        # A bulk store is two operations. Its reading of the tile, for which kernels wait, stands for both.
        if (kept := self._is_recorded[rows]).any() and not isinstance(operation, BulkStore):
            flight = Flight(operation.name, len(self._trace.steps), self._numbers(rows, threads)[kept])
            self._trace.flights.append(self._flights.setdefault(operation, flight))

    def on_async_signal(self, operation: AsyncOperation, lanes: Lanes, agents: Value) -> None:
        if flight := self._flights.pop(operation, None):
            self._signalling.append((flight, agents))

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        if self._is_recorded[lanes.indices[0]].any() and (flight := self._flights.pop(operation, None)):
            flight.end = len(self._trace.steps)

    def on_pipeline_commit(self, thread: int, agents: Value) -> None:
        self._flights = {operation: each for operation, each in self._flights.items() if each.end is None}
        self._signalling += [
            (flight, agents)
            for operation, flight in self._flights.items()
            if operation.pipeline is not None and operation.lanes.first[1] == thread
        ]

    def on_phase_seen(self, agents: Value) -> None:
        for flight, signalled in self._signalling:
            if np.isin(signalled, agents).any():
                flight.end = len(self._trace.steps)
        self._signalling = [each for each in self._signalling if each[0].end is None]

    def _own(self, value: Value) -> Value:
        """Return the recorded blocks' part of a value."""
        return value[self._rows] if value.ndim and len(value) > len(self._rows) else value

    def _numbers(self, rows: Value, threads: Value) -> Value:
        return self._block[rows] * self._machine.batch.width + threads

    def _moved(self, verb: str, access: Access, values: Sequence[Value] = ()) -> None:
        super()._moved(verb, access)
        if not self._trace.is_cut:
            data = _as_bytes(access.lanes, values) if values else None
            self._keep(verb, access, *_spread(access, self._machine.batch), data)

    def _tile(self, verb: str, extent: Extent) -> None:
        data = extent.load() if verb == "reads" else None
        self._keep(verb, extent.access, *extent.access.lanes.indices, extent.offsets, data)

    def _keep(self, verb: str, access: Access, rows: Value, threads: Value, offsets: Value, data: Value | None) -> None:
        if (kept := self._is_recorded[rows]).any():
            numbers, space = self._numbers(rows, threads)[kept], access.region.space
            offsets, data = offsets[kept], None if data is None else data[kept]
            if space == "local":  # a debug build has very many, mostly alike. Only a write costs more: its index.
                numbers = owners = self._interned(numbers)
                offsets, copies = self._interned(offsets), 2 * (verb != "reads")
            else:
                owners = self._block[access.owner_rows()[kept]] if space == "shared" else np.zeros_like(numbers)
                copies = 3
            self._transfers.append(Transfer(verb, access.region, numbers, offsets, access.width, owners, data))
            self._tracer.bytes_left -= copies * offsets.nbytes + (0 if data is None else data.nbytes)

    def _interned(self, array: Value) -> Value:
        """Return an equal array that is kept already, or else keep this one."""
        key = array.shape, array.dtype, array.tobytes()
        if key not in self._arrays:
            self._arrays[key] = array
            self._tracer.bytes_left -= 2 * array.nbytes
        return self._arrays[key]

    def _record(self, instruction: Instruction, results: list[Value]) -> None:
        tracer, trace, machine = self._tracer, self._trace, self._machine
        transfers, self._transfers = tuple(self._transfers), []
        tracer.writes.clock += 1
        active = ran = self._own(machine.lanes.on)
        if trace.is_cut or not (machine.lanes.full or active.any()):
            return
        if guard := instruction.guard:
            ran = active & (self._own(machine.registers[guard.index]) != guard.negated)
        reads, writes = instruction.registers()
        is_data = not self._data.isdisjoint(reads) or any(x.region.space not in ("param", "const") for x in transfers)
        if is_data:
            self._data.update(writes)
        elif machine.everyone:
            self._data.difference_update(writes)
        kept = tuple(map(self._own, results))
        step = Step(
            trace, len(trace.steps), tracer.writes.clock - 1, instruction, active, ran, kept, transfers, is_data
        )
        trace.steps.append(step)
        for transfer in transfers:
            if transfer.verb == "updates" and instruction.key.startswith("cp.async"):
                transfer.verb = "writes"
            if transfer.verb != "reads":
                tracer.writes.add(step, transfer)
        tracer.steps_left -= 1
        tracer.bytes_left -= sum(value.nbytes for value in kept)
        if min(tracer.steps_left, tracer.bytes_left) <= 0:
            trace.is_cut, self._is_recorded = True, np.zeros_like(self._is_recorded)
