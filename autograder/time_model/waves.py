"""A launch's time on an H100, from its blocks' time alone, what they ask of the card, and how they fall into waves."""

from collections import defaultdict
from math import ceil

import numpy as np

from autograder.devices.simulator.values import WARP, Value
from autograder.time_model import rates
from autograder.time_model.block_work import BlockWork
from autograder.time_model.costs import COPIES
from autograder.time_model.critical_path import critical_path
from autograder.time_model.matching import Loop, Stretch
from autograder.time_model.units import ON_SM, Overlap, Unit, contended, on_schedulers, pressure

_SPECIALISED = 0.85  # a block is, if its longest warp takes less than this share of the sum of its phases
_DRAM = [Unit.DRAM_READ, Unit.DRAM_WRITE]


def waves_of(work: BlockWork) -> "Waves":
    """Return a launch's waves, in which loads wait longer the more the DRAM is busy with writes between them."""
    waves = Waves(work, dram_delay=0)
    read, written = waves.on_card(work.demand)[_DRAM]
    share = rates.DRAM_MIXING * min(read + written, 3 * written) / max(waves.cycles, 1)
    return Waves(work, share * rates.DRAM_LATENCY) if share > 0.02 else waves


class Waves:
    def __init__(self, work: BlockWork, dram_delay: float) -> None:
        self.work, usage, blocks, wave = work, work.usage, work.trace.sample.blocks, work.residence.wave
        self.clock = rates.TENSOR_CLOCK if work.has_products else rates.CLOCK
        self.warps, self._shares, self._scale = ceil(usage.threads / WARP), blocks / usage.blocks, self._card_scale()
        self._has_copies = any(cost.role in COPIES for costs in work.costs.values() for cost in costs)
        self.path = critical_path(work.kernel, work.costs, blocks, usage.shared_bytes, dram_delay)
        phases = [self._phase(stretches) for stretches in _phases(work.kernel)]
        times = sum((time for time, _ in phases), np.zeros((len(blocks), self.warps))).max(axis=1)
        self.alone = float((times * self._shares).sum())  # a mean block's cycles with an SM to itself
        share = self.alone / max(sum(self._mean(time) for time, _ in phases), 1e-9)
        if share < _SPECIALISED:  # its warps have different jobs, and so its loops run side by side
            if self.path.stages == 1:  # but for a producer and its consumers, which take turns at the one stage
                times = sum((time.max(axis=1) for time, _ in phases), np.zeros(len(blocks)))
                self.alone = float((times * self._shares).sum())
            phases, share = [(times[:, None], work.demand)], 1
        # The first wave starts together, so its blocks go through their phases in step. Later ones have drifted apart.
        self.first = [(self._wave(share * self._mean(time), asked, wave, True), asked) for time, asked in phases]
        life = self.alone + rates.BLOCK_TURNOVER + rates.WARP_TURNOVER * self.warps
        full, rest = divmod(usage.blocks - wave, wave)
        self.last = self._wave(life, work.demand, rest) if rest else 0
        self.starts = rates.BLOCK_START * (usage.blocks - wave) / usage.sm_count
        cycles = sum(time for time, _ in self.first) + full * self._wave(life, work.demand, wave) + self.last
        self.cycles = max(cycles, self.starts + self.alone, float(times[blocks > 0].max()))

    @property
    def seconds(self) -> float:
        return rates.LAUNCH_SECONDS + self.cycles / self.clock

    def on_card(self, asked: Value) -> Value:
        """Return what a block's demand comes to for the whole grid, spread evenly over the SMs."""
        return np.asarray(asked * self._scale * self.work.usage.blocks / self.work.usage.sm_count)

    def fence_waits(self) -> dict[int, float]:
        """Return the cycles for which a mean block's busiest warp waits at each line of PTX that is a fence."""
        waits = defaultdict[int, float](float)
        for stretch, costs in self.work.costs.items():
            for operation, cost in zip(stretch.operations, costs, strict=True):
                if cost.is_fence:
                    waits[operation.ptx_line] += cost.delay * self._mean(stretch.runs)
        return waits

    def _card_scale(self) -> Value:
        """Return what corrects each unit's cycles: the L2 and the DRAM keep their speed when the SMs slow down."""
        scale = np.where(ON_SM, 1, self.clock / rates.CLOCK)
        residence, cycles = self.work.residence, self.work.demand[_DRAM]
        turning = rates.DRAM_TURNING * (cycles / (rates.DRAM_READ, rates.DRAM_WRITE)).min() / max(cycles.sum(), 1e-9)
        drift = (rates.DRAM_DRIFT - 1) * residence.wave / residence.blocks
        scale[_DRAM] *= (1 + turning) * (1 + drift)
        return scale

    def _mean(self, times: Value) -> float:
        return float((times.max(axis=1) * self._shares).sum())

    def _phase(self, stretches: list[Stretch]) -> tuple[Value, Value]:
        """Return how long each warp of each sampled block takes over these, and a mean block's demand."""
        work = self.work
        time = np.sum([self.path.cycles[each] * each.runs for each in stretches], axis=0)
        return time, np.sum([work.demands[each] * work.runs[each] for each in stretches], axis=0)

    def _wave(self, alone: float, asked: Value, blocks: int, is_first: bool = False) -> float:
        """Return the cycles of so many blocks at once, each of which takes `alone` with an SM to itself."""
        sms = self.work.usage.sm_count
        together = ceil(blocks / sms)
        everyone = np.where(
            ON_SM, on_schedulers(asked * together, together * self.warps), asked * self._scale * blocks / sms
        )
        own = np.minimum(pressure(on_schedulers(asked * ON_SM, self.warps)), pressure(everyone))
        overlap = Overlap.of(together * self.warps, self._has_copies)
        return contended(alone, own, pressure(everyone), overlap, is_first)


def _phases(kernel: Loop) -> list[list[Stretch]]:
    """Return the stretches of each outermost loop, and those between them."""
    phases: list[list[Stretch]] = [[]]
    for part in kernel.body:
        if isinstance(part, Loop):
            phases += [list(part.stretches()), []]
        else:
            phases[-1].append(part)
    return [phase for phase in phases if phase]
