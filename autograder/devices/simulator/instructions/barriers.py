"""__syncthreads, and the 16 named barriers at which some of a block's warps can meet."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, Reader, decodes, reader, writer
from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.operands import Constant
from autograder.devices.simulator.ordering import VectorClock
from autograder.devices.simulator.values import WARP, Value, scalar
from autograder.devices.simulator.waiting import Stall, Wait
from autograder.findings import fault

_BARRIERS = 16
_ARRIVAL: Cost = (100_000, 40)


class _BlockBarrier(Wait):
    """Threads that have exited hold up no barrier, as on a GPU."""

    is_block_barrier = True

    def ready(self, machine: Machine) -> Value:
        if machine.everyone:
            return scalar(np.True_)
        return ~np.asarray((machine.alive.ballots & ~machine.lanes.ballots).any(axis=1, keepdims=True))

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        absent = first_lane(machine.alive.on & ~machine.lanes.on & (machine.batch.row == lane[0]))
        note = f"waits for its whole block, but {machine.batch.name_in_cluster(0, absent[1])} never comes"
        return Stall(
            (machine.site(self.line, lane, note),),
            "Every thread of the block must reach a __syncthreads(). For only some warps, use `bar.sync 1, THREADS`.",
            suspicion=2,
        )


class _NamedBarrier:
    """One barrier in every block of a batch. A warp counts as 32 threads once all of its threads have arrived."""

    def __init__(self, machine: Machine) -> None:
        self._machine, rows = machine, machine.batch.rows
        self.arrived, self.needed, self.generation = np.zeros((3, rows, 1), np.int64)  # 0 are needed for a whole block
        self.awaited = np.zeros(machine.batch.shape, np.int64)  # the generation that each thread last arrived in
        self.votes, self.result = np.zeros((2, rows, 1), np.uint32)  # of a reduction: now, and in the last generation
        self._partial = np.zeros((rows, machine.batch.width // WARP), np.uint32)  # lanes whose warps are not all there
        self._arriving, self.ended = VectorClock(rows), VectorClock(rows)
        self._line = 0

    def arrive(self, lanes: Lanes, threads: Value, line: int) -> None:
        machine, (rows, _) = self._machine, lanes.indices
        machine.charge(_ARRIVAL, lanes.size)
        machine.order.release(lanes, self._arriving)
        self.needed[rows, 0] = lanes.select(threads)[0]
        self.awaited[lanes.indices] = self.generation[rows, 0]
        self._partial |= lanes.ballots
        self._line = line
        machine.progress += 1
        self.update()

    def update(self) -> None:
        """Count the warps that are now whole, and end the generation wherever there are enough."""
        machine, alive = self._machine, self._machine.alive.ballots
        whole = (self._partial != 0) & (alive & ~self._partial == 0)
        self._partial[whole] = 0
        self.arrived += WARP * whole.sum(axis=1, keepdims=True)
        needed = np.where(self.needed, self.needed, WARP * (alive != 0).sum(axis=1, keepdims=True))
        if (surplus := (self.needed > 0) & (self.arrived > needed)).any():
            row = int(surplus.argmax())
            raise fault(
                "barrier_divergence",
                "More threads reach a named barrier than it counts, so it lets some go before the others are there.",
                machine.site(
                    self._line,
                    (row, WARP * int(whole[row].argmax())),
                    f"is one of {self.arrived[row, 0]} at a barrier for {needed[row, 0]}",
                ),
                advice="Make the count that of all threads that arrive or wait, a multiple of 32, "
                "and give each group of warps a barrier of its own.",
            )
        if len(rows := np.flatnonzero((self.arrived > 0) & (self.arrived >= needed))):
            self._arriving.move_to(self.ended, rows)
            self.generation[rows] += 1
            self.result[rows], self.votes[rows], self.arrived[rows] = self.votes[rows], 0, 0
            machine.counts[self._line].barriers += machine.batch.total(np.isin(machine.batch.row, rows))
            machine.progress += 1


def _named_barriers(machine: Machine) -> defaultdict[int, _NamedBarrier]:
    return defaultdict(lambda: _NamedBarrier(machine))


class _NamedWait(Wait):
    def __init__(self, line: int, number: Reader, threads: Reader, vote: Reader | None) -> None:
        super().__init__(line)
        self._number, self._threads, self._vote = number, threads, vote

    def barriers(self, machine: Machine) -> Iterator[tuple[_NamedBarrier, Lanes]]:
        numbers = self._number(machine.registers) % _BARRIERS
        for number in np.unique(numbers).tolist():
            if lanes := machine.lanes.where(numbers == number):
                yield machine.state(_named_barriers)[number], lanes

    def enter(self, machine: Machine) -> None:
        for barrier, lanes in self.barriers(machine):
            if self._vote:
                barrier.votes += (lanes.on & self._vote(machine.registers)).sum(axis=1, keepdims=True, dtype=np.uint32)
            barrier.arrive(lanes, self._threads(machine.registers), self.line)

    def ready(self, machine: Machine) -> Value:
        ready = scalar(np.False_)
        for barrier, lanes in self.barriers(machine):
            barrier.update()  # threads may have exited
            ready = ready | lanes.on & (barrier.awaited < barrier.generation)
        return ready

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        number = int(machine.batch.pick(self._number(machine.registers), lane)) % _BARRIERS
        barrier = machine.state(_named_barriers)[number]
        arrived, needed = barrier.arrived[lane[0], 0], barrier.needed[lane[0], 0] or "the block's"
        return Stall(
            (
                machine.site(
                    self.line, lane, f"waits at barrier {number}, which {arrived} of {needed} threads have reached"
                ),
            ),
            "The count must be that of all threads that arrive or wait at this barrier, in whole warps, "
            "and they must all use the same barrier's number.",
            suspicion=2,
        )

    def leave(self, machine: Machine) -> Value:
        """Put the lanes after all who arrived, and return the count of their votes."""
        votes = scalar(np.uint32(0))
        for barrier, lanes in self.barriers(machine):
            machine.order.acquire(lanes, barrier.ended)
            votes = np.where(lanes.on, barrier.result, votes) if self._vote else votes
        return votes


@decodes("bar.arrive", "barrier.arrive", cost=(8_000, 1))
def _arrive(decoder: Decoder) -> Step:
    decoder.ignore("cta", "aligned")
    number, threads = (reader(operand, "u32") for operand in decoder.operands)
    return _NamedWait(decoder.line, number, threads, None).enter


@decodes("bar.sync", "barrier.sync", "bar.red", "barrier.red", cost=(8_000, 1))
def _barrier(decoder: Decoder) -> Step:
    """Decode a barrier that waits. By the time that its step runs, the scheduler has gathered the threads."""
    decoder.ignore("cta", "aligned")
    operands, line, operation, vote = decoder.operands, decoder.line, "", None
    write = writer(None, "u32")
    if decoder.name.endswith("red"):
        operation, write = decoder.one_of("popc", "and", "or"), writer(operands[0], decoder.kind())
        condition, operands = reader(operands[-1], "pred"), operands[1:-1]
        vote = (lambda registers: ~condition(registers)) if operation == "and" else condition

    def finish(machine: Machine, votes: Value) -> None:
        write(machine.registers, votes if operation == "popc" else (votes != 0) ^ (operation == "and"))

    if operands != (Constant(0),):
        number, threads = (reader(operand, "u32") for operand in (*operands, Constant(0))[:2])
        wait = decoder.wait = _NamedWait(line, number, threads, vote)
        return lambda machine: finish(machine, wait.leave(machine))
    decoder.wait = _BlockBarrier(line)

    def step(machine: Machine) -> None:
        lanes, everyone = machine.lanes, machine.everyone
        machine.counts[line].barriers += machine.batch.total(lanes.on_rows)
        machine.order.sync_block(lanes, everyone)
        for listener in machine.observers.on_block_barrier:
            listener(lanes, everyone)
        if vote:
            finish(machine, (lanes.on & vote(machine.registers)).sum(axis=1, keepdims=True, dtype=np.uint32))

    return step
