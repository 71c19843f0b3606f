"""How much of what a block reads its neighbours read too, so that the L2 or the L1 has it already."""

import numpy as np

from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.values import Value
from autograder.time_model.tracing import IDLE, Trace

BURST_BYTES = 64  # what the L2 fetches from DRAM at once
_ACCESSES = 8  # of a region, that are compared


class Sharing:
    """Compares the first block with those 1, 2, 4 and so on further along each side of the grid."""

    def __init__(self, trace: Trace, footprints: dict[Region, float]) -> None:
        """`footprints` has the bytes that a block touches in each region."""
        self._footprints, doublings = footprints, trace.sample.doublings
        growths = np.array([each.growth for each in doublings])
        self._runs = np.cumprod([1, *growths])  # of consecutive blocks
        self._copies = {}  # for each region, how many blocks' worth of it each run touches
        for region, nbytes in footprints.items():
            overlaps = np.array([_overlap(trace, region, nbytes, each.row) for each in doublings])
            self._copies[region] = np.cumprod([1, *(1 + (growths - 1) * (1 - overlaps))])

    def copies(self, region: Region, blocks: float) -> float:
        """Return how many blocks' worth of a region so many consecutive blocks touch."""
        found = np.interp(blocks, self._runs, self._copies[region]) * max(blocks / self._runs[-1], 1)
        return float(min(found, max(region.nbytes / self._footprints[region], 1)))

    def nbytes(self, blocks: float) -> float:
        """Return the bytes that so many consecutive blocks touch."""
        return sum(self.copies(region, blocks) * nbytes for region, nbytes in self._footprints.items())


def _overlap(trace: Trace, region: Region, footprint: float, row: int) -> float:
    """Return the share of a region's bytes that the first block and this one have in common."""
    pairs = [(_bursts(each[0]), _bursts(each[row])) for each in trace.compared[region][:_ACCESSES]]
    shares = [np.isin(own, other).mean() for own, other in pairs if len(own) and len(other)]
    found = float(np.mean(shares)) if shares else 0.0
    lowest, highest = (each.astype(np.int64) for each in trace.spans[region])
    lengths = highest - lowest + 1
    # Blocks that read whole ranges share them in whatever order they go.
    if min(highest[0], highest[row]) > IDLE and lengths[trace.sample.preferred[0]] < 1.5 * footprint:
        common = min(highest[0], highest[row]) - max(lowest[0], lowest[row]) + 1
        found = max(found, common / min(lengths[0], lengths[row]))
    return found


def _bursts(offsets: Value) -> Value:
    return np.unique(offsets[offsets != IDLE] // BURST_BYTES)
