"""The events that a running batch emits. Checks, counters and slices listen to them, each to those that it needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value

if TYPE_CHECKING:
    from autograder.devices.simulator.asynchronous import AsyncOperation
    from autograder.devices.simulator.program import BasicBlock


class Observer:
    """Override the events of interest. The others are never called, and so cost nothing."""

    def on_instruction(self, instruction: Instruction) -> None:
        """The machine's active lanes have run an instruction, and its operands are still in the registers."""

    def on_basic_block(self, block: "BasicBlock") -> None:
        """The active lanes have run a basic block."""

    def on_load(self, access: Access, values: list[Value]) -> None:
        """Lanes have loaded `values`, which an observer may replace in the list."""

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        """Lanes are about to store, and memory still holds the old values."""

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        """Lanes have stored."""

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        """Lanes are about to update memory."""

    def on_arrive(self, access: Access) -> None:
        """Lanes are about to arrive at an mbarrier."""

    def on_wait(self, lanes: Lanes, line: int) -> None:
        """Lanes have come to a barrier or a wait that may hold them up."""

    def on_block_barrier(self, lanes: Lanes, everyone: bool) -> None:
        """The threads of these blocks have met. `everyone` is set if no other block of the batch is still running."""

    def on_fence(self, lanes: Lanes) -> None:
        """Lanes have run a fence that other blocks can rely on."""

    def on_proxy_fence(self, lanes: Lanes) -> None:
        """Lanes have made the writes that they come after visible to the asynchronous proxy."""

    def on_async_start(self, operation: "AsyncOperation") -> None:
        """An asynchronous operation is about to start."""

    def on_async_signal(self, operation: "AsyncOperation", lanes: Lanes, agents: Value) -> None:
        """An operation of these lanes will end with the present phase of mbarriers: one agent for each lane."""

    def on_async_wait(self, operation: "AsyncOperation", lanes: Lanes, line: int) -> None:
        """Lanes have waited for their own operation to end."""

    def on_pipeline_commit(self, thread: int, agents: Value) -> None:
        """The tcgen05 operations that this thread has started will end with the present phase of these mbarriers."""

    def on_tensor_product(self, rows: Value, matrices: Mapping[str, Value]) -> None:
        """A tcgen05.mma has read A and B, and any scales SFA and SFB. Each has a matrix for each of these rows."""

    def on_phase_seen(self, agents: Value) -> None:
        """Lanes have waited for a phase of the mbarriers with these agents."""

    def on_tensor_map(self, action: str, access: Access | None) -> None:
        """Lanes write, release, acquire or use tensor maps in global memory. A release with no access covers all."""

    def on_touch(self, access: Access, spoils: bool) -> None:
        """A slice has reached an access to global memory. `spoils` is set for a store that it leaves out."""

    def on_exit(self, lanes: Lanes) -> None:
        """Lanes have left the kernel."""

    def on_end(self) -> None:
        """The batch has ended without a fault."""


Listeners = Sequence[Callable[..., None]]


class Observers:
    """For each event, the methods that listen to it, in the observers' order."""

    on_instruction: Listeners = ()
    on_basic_block: Listeners = ()
    on_load: Listeners = ()
    before_store: Listeners = ()
    after_store: Listeners = ()
    on_atomic: Listeners = ()
    on_arrive: Listeners = ()
    on_wait: Listeners = ()
    on_block_barrier: Listeners = ()
    on_fence: Listeners = ()
    on_proxy_fence: Listeners = ()
    on_async_start: Listeners = ()
    on_async_signal: Listeners = ()
    on_async_wait: Listeners = ()
    on_pipeline_commit: Listeners = ()
    on_tensor_product: Listeners = ()
    on_phase_seen: Listeners = ()
    on_tensor_map: Listeners = ()
    on_touch: Listeners = ()
    on_exit: Listeners = ()
    on_end: Listeners = ()

    def __init__(self, observers: Iterable[Observer] = ()) -> None:
        for observer in observers:
            kind: type = type(observer)
            for event in _overridden(kind):
                setattr(self, event, (*getattr(self, event), getattr(observer, event)))


@cache
def _overridden(kind: type) -> list[str]:
    return [event for event in Observers.__annotations__ if getattr(kind, event) is not getattr(Observer, event)]
