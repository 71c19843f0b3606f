"""What both devices offer: run a launch plan on bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from autograder.counters import Counters
from autograder.plan import Plan, Target

Bytes = NDArray[np.uint8]
Memory = Mapping[str, Bytes]  # one flat, writable array for each of a plan's buffers
DeviceKind = Literal["gpu", "sim"]


@dataclass(frozen=True)
class Run:
    printed: str = ""  # what the kernels wrote with printf
    counters: Counters | None = None  # only the simulator counts
    written_first: frozenset[str] = frozenset()  # scratch that started as NaN, none of which the simulator saw read


class Device(Protocol):
    @property
    def kind(self) -> DeviceKind: ...

    @property
    def name(self) -> str: ...

    @property
    def target(self) -> Target: ...

    def run(self, plan: Plan, memory: Memory) -> Run:
        """Carry out the plan, changing `memory` in place. Raises AnswerError when a kernel faults."""
        ...


NAN_BYTE = 0xFF  # repeated, it is a NaN in every floating-point format


def as_bytes(array: np.ndarray) -> Bytes:
    """Return a flat byte view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def fresh_scratch(plan: Plan) -> dict[str, Bytes]:
    return {name: np.full(buffer.nbytes, NAN_BYTE, np.uint8) for name, buffer in plan.buffers.items() if buffer.scratch}
