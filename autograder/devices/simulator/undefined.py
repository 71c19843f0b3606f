"""Values that a GPU leaves undefined: unwritten shared or tensor memory, an absent lane's shuffle, and a racing read.

None is a fault by itself, as a kernel may discard the value. So a run only notes them. The plan then runs again with
filler bytes in their place, and one is reported if the results change.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import POISON, Value, integer
from autograder.findings import AnswerError

Source = tuple[Literal["race", "unwritten", "tensor_memory", "shuffle", "register"], int]  # and the line
UNWRITTEN: Source = ("unwritten", 0)  # the filler is what shared memory starts as, so all lines are one source

_FILLERS = (0x7777777777777777, 0xF7F7F7F7F7F7F7F7)  # large and finite in every type, one of each sign
_LOADS_IN_A_BATCH = 1 << 32


@dataclass
class UndefinedValues:
    """Lasts for one run of a plan. Runs are deterministic, so a load has the same serial number in each."""

    faults: dict[Source, AnswerError] = field(default_factory=dict)  # the first of each source
    racing_lanes: dict[int, tuple[Source, Value]] = field(default_factory=dict)  # by the load's serial number
    filled: Collection[Source] = ()
    filler: int = POISON
    serial: int = 0

    def start_batch(self) -> None:
        self.serial += _LOADS_IN_A_BATCH - self.serial % _LOADS_IN_A_BATCH

    def bits(self, source: Source) -> int:
        return self.filler if source in self.filled else POISON

    def note(self, source: Source, fault: Callable[[], AnswerError]) -> None:
        if source not in self.faults:
            self.faults[source] = fault()

    def note_race(self, read: Access, lanes: Value, fault: Callable[[], AnswerError]) -> None:
        source: Source = ("race", read.line)
        _, known = self.racing_lanes.get(read.serial, (source, lanes))
        self.racing_lanes[read.serial] = source, lanes | known
        self.note(source, fault)

    def load(self, access: Access, dtype: np.dtype) -> list[Value]:
        """Number a load and carry it out, with the filler in any lanes that raced."""
        access.serial = self.serial = self.serial + 1
        values = access.load(dtype)
        if self.filled and (racing := self.racing_lanes.get(access.serial)) and racing[0] in self.filled:
            return [np.where(racing[1], integer(self.filler, dtype), value) for value in values]
        return values

    @property
    def first_race(self) -> AnswerError | None:
        return next((fault for source, fault in self.faults.items() if source[0] == "race"), None)

    def require_unused(self, changes_results: Callable[["UndefinedValues"], bool]) -> None:
        """Raise the fault of the first source that the results depend on."""
        fillers = (*_FILLERS, 0) if self.racing_lanes else _FILLERS  # a flag that is raced on is compared with 0

        def matter(*sources: Source) -> bool:
            return any(changes_results(UndefinedValues({}, self.racing_lanes, sources, bits)) for bits in fillers)

        if self.faults and matter(*self.faults):
            *earlier, last = self.faults
            raise self.faults[next(filter(matter, earlier), last)]
