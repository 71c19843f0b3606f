"""Clusters: their barrier, and the addresses of another block's shared memory."""

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, Decoder, decodes
from autograder.devices.simulator.instructions.transfer import state_space
from autograder.devices.simulator.lanes import Lane, first_lane
from autograder.devices.simulator.layout import RANK_SHIFT
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.ordering import VectorClock
from autograder.devices.simulator.values import DTYPES, Value
from autograder.devices.simulator.waiting import Stall, Wait


class _ClusterBarrier:
    """A generation ends when every thread of the cluster that has not exited has arrived."""

    def __init__(self, machine: Machine) -> None:
        self._machine, batch = machine, machine.batch
        self.arrived = np.zeros(batch.shape, bool)
        self.generation = np.zeros((batch.rows, 1), np.int64)
        self.waits = np.zeros(batch.shape, np.int64)  # how many each thread has finished
        self.arriving, self.ended = VectorClock(batch.rows), VectorClock(batch.rows)  # by a cluster's first row

    def update(self) -> None:
        size = self._machine.batch.cluster_size
        missing, present = (
            flags.reshape(-1, size * flags.shape[1]).any(axis=1)
            for flags in (self._machine.alive.on & ~self.arrived, self.arrived)
        )
        if len(rows := np.flatnonzero((present & ~missing).repeat(size))):
            self.arriving.move_to(self.ended, rows)
            self.generation[rows] += 1
            self.arrived[rows] = False
            self._machine.progress += 1


class _ClusterWait(Wait):
    def ready(self, machine: Machine) -> Value:
        barrier = machine.state(_ClusterBarrier)
        barrier.update()  # threads may have exited
        return barrier.waits < barrier.generation

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        batch = machine.batch
        cluster = batch.row // batch.cluster_size == lane[0] // batch.cluster_size
        absent = first_lane(machine.alive.on & ~machine.state(_ClusterBarrier).arrived & cluster)
        return Stall(
            (machine.site(self.line, lane, f"waits for its whole cluster, but {batch.name(absent)} never arrives"),),
            "Every thread of every block in the cluster must arrive once for each wait, or have exited.",
            suspicion=2,
        )


@decodes("barrier.cluster.arrive", cost=(100_000, 0))
def _arrive(decoder: Decoder) -> Step:
    decoder.ignore("release", "relaxed", "aligned")

    def step(machine: Machine) -> None:
        barrier, lanes = machine.state(_ClusterBarrier), machine.lanes
        machine.charge((0, 60), lanes.size)
        machine.order.release(lanes, barrier.arriving, lanes.cluster_rows)
        barrier.arrived |= lanes.on
        barrier.update()

    return step


@decodes("barrier.cluster.wait", cost=(100_000, 0))
def _wait(decoder: Decoder) -> Step:
    decoder.ignore("acquire", "aligned")
    decoder.wait, line = _ClusterWait(decoder.line), decoder.line

    def step(machine: Machine) -> None:
        barrier, lanes = machine.state(_ClusterBarrier), machine.lanes
        machine.charge((0, 60), lanes.size)
        machine.order.acquire(lanes, barrier.ended, lanes.cluster_rows)
        machine.order.settle(machine.alive)
        barrier.waits += lanes.on
        machine.counts[line].barriers += machine.batch.total(lanes.on_rows)

    return step


@decodes("mapa", cost=COMPOUND)
def _map_address(decoder: Decoder) -> Step:
    state_space(decoder)  # a generic address has the rank in the same bits
    kind = decoder.one_of("u32", "u64")
    others = ~DTYPES[kind].type(0xFF << RANK_SHIFT)
    return decoder.compute(
        lambda address, rank: address & others | (rank & 0xFF).astype(address.dtype) << RANK_SHIFT, kind, kind, "u32"
    )


@decodes("getctarank", cost=COMPOUND)
def _rank_of(decoder: Decoder) -> Step:
    state_space(decoder)
    return decoder.compute(lambda address: address.astype(np.uint32) >> RANK_SHIFT, "u32", decoder.one_of("u32", "u64"))
