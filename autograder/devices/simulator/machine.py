"""The state that instructions act on while one batch of blocks runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from autograder.counters import Counts
from autograder.devices.simulator.asynchronous import AsyncQueue
from autograder.devices.simulator.lanes import Batch, Lane, Lanes
from autograder.devices.simulator.memory import AddressSpace
from autograder.devices.simulator.observers import Observer, Observers
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.ordering import HappensBefore
from autograder.devices.simulator.printing import Output
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.values import Value
from autograder.findings import Site

# Work is counted in units of roughly a nanosecond of the simulator's own time: a fixed amount for each NumPy
# operation, and an amount for each element of the arrays. It depends on nothing but the plan and its data.
Cost = tuple[int, float]
_LOAD: Cost = (25_000, 8)
_UNIFORM_ACCESS = 4_000
_STORE: Cost = (25_000, 10)

State = TypeVar("State")


class Machine:
    def __init__(
        self,
        batch: Batch,
        memory: AddressSpace,
        order: HappensBefore,
        counts: defaultdict[int, Counts],
        output: Output,
        undefined: UndefinedValues,
    ) -> None:
        self.batch, self.memory, self.order = batch, memory, order
        self.counts = counts  # by line
        self.output, self.undefined = output, undefined
        self.lanes = Lanes(batch, batch.thread < batch.block_threads)  # those that execute the present instruction
        self.alive = self.lanes  # those that have not exited
        self.registers: list[Value] = []
        self.instruction = Instruction("")  # the one that is running
        self.is_idle = False  # no store or atomic has changed memory since the scheduler set this
        self.work: float = 0
        self.progress = 0  # goes up with everything that may end a wait
        self.queue = AsyncQueue()
        self.observers = Observers()
        self._states: dict[Callable[..., Any], Any] = {}

    def observe(self, observers: Iterable[Observer]) -> None:
        self.observers = self.queue.observers = Observers(observers)

    def state(self, make: Callable[["Machine"], State]) -> State:
        """Return the batch's one instance of some state, such as its mbarriers, making it on first use."""
        if make not in self._states:
            self._states[make] = make(self)
        found: State = self._states[make]
        return found

    def close(self) -> None:
        """Drop all that refers back to the machine, so that the batch's memory is freed at once."""
        self.observe(())
        self._states.clear()
        self.queue.clear()

    @property
    def everyone(self) -> bool:
        """Whether all threads that have not exited are active."""
        return self.lanes.size == self.alive.size

    def charge(self, cost: Cost, elements: int) -> None:
        self.work += cost[0] + cost[1] * elements

    def load(self, access: Access, dtype: np.dtype) -> list[Value]:
        values = self.undefined.load(access, dtype)
        if access.offset.ndim:
            self.charge(_LOAD, max(access.offset.size, access.lanes.on.size))
        else:
            self.work += _UNIFORM_ACCESS
        for listener in self.observers.on_load:
            listener(access, values)
        if access.semantics:
            self.order.poll(self.lanes, self.everyone)
            self.synchronize(access)
        return values

    def store(self, access: Access, values: Sequence[Value]) -> None:
        self.charge_store(access, len(values))
        for listener in self.observers.before_store:
            listener(access, values)
        if self.is_idle and (access.differs(values) & access.lanes.on).any():
            self.is_idle = False
        access.store(values)
        for listener in self.observers.after_store:
            listener(access, values)
        if access.semantics:
            self.synchronize(access)

    def synchronize(self, access: Access) -> None:
        """Carry out an access's release or acquire. Those in global memory are for `handover` to follow."""
        if access.region.space == "shared":
            self.order.exchange(access.lanes, access.semantics)

    def charge_store(self, access: Access, elements: int) -> None:
        self.charge(_STORE, access.lanes.size * elements)
        self.work += _UNIFORM_ACCESS + (max(access.offset.size, access.lanes.on.size) if access.offset.ndim else 1)

    def site(self, line: int, lane: Lane, what: str) -> Site:
        return self.batch.site(line, f"{self.batch.name(lane)} {what}")


Step = Callable[[Machine], None]
