"""A rough bound for a card that has no microbenchmarks: the time of its busiest unit at its published peak."""

from dataclasses import dataclass

from autograder.cards import Card
from autograder.time_model import limits, rates
from autograder.time_model.block_work import BlockWork
from autograder.time_model.estimates import StepTime
from autograder.time_model.units import SCHEDULERS, Unit


@dataclass(frozen=True)
class Peaks:
    """From NVIDIA's data sheets. The tensor cores' rate is for dense FP16 with FP32 sums."""

    bytes_per_second: float
    fp32_flops: float
    tensor_flops: float
    fp32_lanes: int = 128  # of an SM

    def clock(self, card: Card) -> float:
        return self.fp32_flops / (2 * self.fp32_lanes * card.sm_count)


PEAKS = {
    "A100": Peaks(2.039e12, 19.5e12, 312e12, fp32_lanes=64),
    "B200": Peaks(8e12, 75e12, 2250e12),
    "RTX 5090": Peaks(1.792e12, 104.8e12, 209.5e12),
}
_MMA_FLOPS = 2 * 16 * 8 * 16


def bound(work: BlockWork, card: Card) -> StepTime:
    """The work is counted in an H100's cycles, and turned back here into bytes and instructions."""
    peaks, asked = PEAKS[card.name], work.demand * work.usage.blocks
    cycle = 1 / (peaks.clock(card) * min(card.sm_count, work.usage.blocks))
    nbytes = asked[Unit.DRAM_READ] / rates.DRAM_READ + asked[Unit.DRAM_WRITE] / rates.DRAM_WRITE
    times = {
        limits.DRAM: nbytes / peaks.bytes_per_second,
        limits.ISSUE: work.instructions * work.usage.blocks / SCHEDULERS * cycle,
        limits.FMA: asked[Unit.FMA] * cycle * 128 / peaks.fp32_lanes,
        limits.TENSOR: asked[Unit.TENSOR] / rates.MMA * _MMA_FLOPS / peaks.tensor_flops,
        limits.SHARED: asked[Unit.SHARED] * cycle,
        limits.CONSTANT: asked[Unit.CONSTANT] * cycle,
    }
    limit = max(times, key=lambda name: times[name])
    return StepTime(float(times[limit]), limit)
