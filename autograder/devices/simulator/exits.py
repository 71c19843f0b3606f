"""Finds an access to the shared memory of another block that may have exited by then."""

from collections.abc import Sequence

import numpy as np

from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.ordering import VectorClock
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import WARP, Value
from autograder.findings import fault


class ExitedBlocks(Observer):
    """A block's memory lasts until its last thread exits, so one of its threads has to come after each such access."""

    def __init__(self, machine: Machine) -> None:
        self._machine, batch = machine, machine.batch
        # For each block, when each warp of its cluster last reached into it, and by which thread.
        self._times, self._threads = np.zeros((2, batch.rows, batch.cluster_size * batch.width // WARP), np.int64)
        self._events: dict[int, tuple[int, str, str]] = {}  # by time: the line, the verb and the array
        self._exits = VectorClock(batch.rows)

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._note(access, "reads")

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        self._note(access, "writes")

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self._note(access, "updates")

    def on_arrive(self, access: Access) -> None:
        self._note(access, "arrives at")

    def on_exit(self, lanes: Lanes) -> None:
        self._machine.order.release(lanes, self._exits)

    def on_end(self) -> None:
        batch, warps = self._machine.batch, self._times.shape[1]
        if (late := self._times > self._exits.widened(warps)[:, :warps]).any():
            row, warp = first_lane(late)
            line, verb, array = self._events[self._times[row, warp]]
            thread = batch.name_in_cluster(row, int(self._threads[row, warp]))
            raise fault(
                "race",
                f"A thread {verb} the shared memory of a block that may already have exited.",
                batch.site(line, f"{thread} {verb} {array} of {batch.block_name(row)}, which does not wait for that"),
                advice="Put a cluster.sync() after the last access to another block's shared memory, so that no block "
                "exits while its memory is in use.",
            )

    def _note(self, access: Access, verb: str) -> None:
        batch = self._machine.batch
        if access.owner is not None and (remote := access.lanes.where(access.owner != batch.row)):
            time = self._machine.order.tick()
            rows, agents = remote.select(access.owner, batch.agent)
            self._times[rows, agents // WARP], self._threads[rows, agents // WARP] = time, agents
            self._events[time] = access.line, verb, name_region(access.region)
