"""Notes which scratch buffers may have given a kernel their first content, so that a plan need not run twice."""

from collections.abc import Sequence

import numpy as np

from autograder.devices.base import NAN_BYTE, as_bytes
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import Value
from autograder.plan import Plan


class ScratchReads(Observer):
    """Watches a whole run. `written_first` holds the scratch buffers of which no load has returned a NAN_BYTE."""

    def __init__(self, plan: Plan) -> None:
        self.written_first = {name for name, buffer in plan.buffers.items() if buffer.scratch}

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.region.name in self.written_first and any(NAN_BYTE in as_bytes(np.ravel(each)) for each in values):
            self.written_first.remove(access.region.name)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self.written_first.discard(access.region.name)
