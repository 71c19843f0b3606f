"""Which writes to global memory a block has handed over to the others of its launch.

A write is handed over when a fence follows it, and then a store or an atomic that other blocks can look for. One warp
can do that for another only across a barrier. A releasing store or atomic is its own fence.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.layout import round_up
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.program import Program
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import WARP, Value
from autograder.plan import Launch

_MAX_WARPS = 1 << 24  # a larger grid is too much work to run, so its later warps may share these entries


def flag_lines(program: Program) -> frozenset[int]:
    """Return the lines of the volatile loads whose values are compared, or are stored as they are for the block."""
    body = [instruction for block in program.blocks for instruction in block.body]
    compared = {register for each in body if each.name == "setp" for register in each.registers()[0]}
    known = -1
    while len(compared) > known:
        known = len(compared)
        for reads, writes in (each.registers() for each in reversed(body) if each.name not in ("ld", "atom")):
            compared.update(() if compared.isdisjoint(writes) else reads)
    flags = compared.union(*(each.registers()[0] for each in body if each.name == "st" and ".shared" in each.opcode))
    return frozenset(x.line for x in body if x.polls and x.name == "ld" and not flags.isdisjoint(x.registers()[1]))


class Handovers:
    """Times for each warp of a launch's grid."""

    def __init__(self, launch: Launch, flag_lines: frozenset[int]) -> None:
        warps = min(prod(launch.grid) * round_up(prod(launch.block), WARP) // WARP, _MAX_WARPS)
        self.handed_over = np.zeros(warps, np.int32)  # its writes up to this time
        self.signalled = np.zeros(warps, np.int32)  # its block's latest atomic
        self.flag_lines = flag_lines  # of the volatile loads that read a signal and not data

    def covers(self, threads: Value, times: Value) -> Value:
        return self.handed_over.take(threads // WARP, mode="wrap") >= times

    def is_signalled_after(self, threads: Value, times: Value) -> Value:
        return self.signalled.take(threads // WARP, mode="wrap") > times


class Fences(Observer):
    """Keeps a launch's `Handovers` up to date during one batch."""

    def __init__(self, machine: Machine, handovers: Handovers) -> None:
        self._order, self._handovers = machine.order, handovers
        self._warps = machine.batch.grid_thread[:, ::WARP] // WARP % len(handovers.handed_over)
        self._fenced = np.zeros(self._warps.shape, np.int32)
        self._is_triton = machine.batch.launch.kernel.part == "python"

    def on_fence(self, lanes: Lanes) -> None:
        self._fenced = np.maximum(self._fenced, self._seen_by(lanes))

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        if access.region.space == "global":
            self._signal(access)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if access.region.space == "global":
            self._signal(access)
            rows = np.broadcast_to(access.lanes.on_rows, self._warps.shape)
            self._handovers.signalled[self._warps[rows]] = self._order.tick()

    def _signal(self, access: Access) -> None:
        if access.semantics in ("release", "acq_rel"):
            self.on_fence(access.lanes)
        times = self._handovers.handed_over
        times[self._warps] = np.maximum(times[self._warps], np.minimum(self._fenced, self._seen_by(access.lanes)))

    def _seen_by(self, lanes: Lanes) -> Value:
        """Return, for each warp, the time up to which these lanes come after its writes. In doubt it is the present."""
        order = self._order
        others = order.now if self._is_triton or order.has_vector_clocks else order.block_synced
        return np.where(lanes.ballots != 0, order.now, others * lanes.on_rows).astype(np.int32)
