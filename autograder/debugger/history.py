"""What shared or local memory held at any moment of a trace, and who had written it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from autograder.debugger.recording import Recording
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.tracing import Transfer
from autograder.devices.simulator.values import Value


class Contents(NamedTuple):
    """Each has a row for each owner, and an element for each byte."""

    data: Value
    step: Value  # of the last write, or -1
    thread: Value


class History:
    def __init__(self, recording: Recording) -> None:
        self._landed = recording.extras.landed
        self._writes = defaultdict[int, list[tuple[int, Transfer]]](list)  # by the region's address
        self._bytes: dict[tuple[int, range], list[Value]] = {}
        for step in recording.trace.steps:
            for transfer in step.transfers:
                if transfer.verb != "reads" and (transfer.data is not None or transfer in self._landed):
                    self._writes[transfer.region.address].append((step.index, transfer))

    def contents(self, region: Region, owners: range, time: int) -> Contents:
        """Return a region after so many steps. Its owners are blocks for shared memory, and threads for local."""
        if (key := (region.address, owners)) not in self._bytes:
            self._bytes = {other: kept for other, kept in self._bytes.items() if other[0] != region.address}
            self._bytes[key] = self._written_bytes(region, owners)
        places, data, steps, threads = self._bytes[key]
        count = int(steps[:-1].searchsorted(time))
        latest = np.full(len(owners) * region.nbytes, -1)
        latest[places[:count]] = np.arange(count)
        return Contents(*(each[latest].reshape(len(owners), -1) for each in (data, steps, threads)))

    def _written_bytes(self, region: Region, owners: range) -> list[Value]:
        """Return the place, value, step and thread of each byte written, in order, and then those for no write."""
        alike = defaultdict[tuple[int, int], list[tuple[int, Transfer]]](list)
        for step, transfer in self._writes[region.address]:
            alike[transfer.offsets.shape[1], transfer.width].append((step, transfer))
        parts: list[list[Value]] = []
        for (_, width), writes in alike.items():
            steps = np.repeat([step for step, _ in writes], [len(each.threads) for _, each in writes])
            whose, offsets, threads = (
                np.concatenate([getattr(each, name) for _, each in writes]) for name in ("owners", "offsets", "threads")
            )
            data = np.concatenate([self._landed.get(each, each.data) for _, each in writes])
            rows, pieces = np.nonzero(((whose >= owners.start) & (whose < owners.stop))[:, None] & (offsets >= 0))
            starts = (whose[rows] - owners.start) * region.nbytes + offsets[rows, pieces]
            places = (starts[:, None] + np.arange(width)).ravel()
            parts.append([places, data[rows, pieces].ravel(), steps[rows].repeat(width), threads[rows].repeat(width)])
        none = [np.array([-1]), np.zeros(1, np.uint8), np.array([-1]), np.array([-1])]
        joined = [np.concatenate(each) for each in zip(*parts, none, strict=True)]
        order = np.append(joined[2][:-1].argsort(kind="stable"), -1)
        return [each[order] for each in joined]
