"""A launch's time on an H100, from its blocks' time alone, what they ask of the card, and how they fall into waves."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil

import numpy as np

from autograder.devices.simulator.values import WARP, Value
from autograder.time_model import limits, rates
from autograder.time_model.block_work import BlockWork
from autograder.time_model.critical_path import Path, critical_path
from autograder.time_model.estimates import CostlyLine
from autograder.time_model.matching import Loop, Stretch
from autograder.time_model.resources import LIMITS
from autograder.time_model.units import (
    LIMIT_OF,
    NOTHING,
    ON_SM,
    SHARPNESS,
    STAGES,
    Unit,
    contended,
    on_schedulers,
    pressure,
)

_BUSY = 0.65  # a unit that works for this share of the time is what limits it
_IDLE = 0.25  # and so do SMs that idle for this share


@dataclass(frozen=True)
class LaunchTime:
    seconds: float
    limited_by: str
    lines: tuple[CostlyLine, ...]


def launch_time(work: BlockWork) -> LaunchTime:
    waves = _Waves(work, dram_delay=0)
    if (delay := waves.dram_delay()) > 0.02 * rates.DRAM_LATENCY:
        waves = _Waves(work, delay)
    seconds = rates.LAUNCH_SECONDS + waves.cycles / waves.clock
    limit = limits.LAUNCHES if seconds < 2 * rates.LAUNCH_SECONDS else waves.limit()
    return LaunchTime(seconds, limit, waves.lines(1 - rates.LAUNCH_SECONDS / seconds))


class _Waves:
    def __init__(self, work: BlockWork, dram_delay: float) -> None:
        self._work, usage, blocks = work, work.usage, work.trace.sample.blocks
        self.clock = rates.TENSOR_CLOCK if work.has_products else rates.CLOCK
        self._warps, self._shares = ceil(usage.threads / WARP), blocks / usage.blocks
        self._path: Path = critical_path(work.kernel, work.costs, blocks, usage.shared_bytes, dram_delay)
        self._scale = self._card_scale()
        phases = [self._phase(stretches) for stretches in _phases(work.kernel)]
        times = sum((time for time, _ in phases), np.zeros((len(blocks), self._warps))).max(axis=1)
        self._alone = float((times * self._shares).sum())
        turnover, wave = rates.BLOCK_TURNOVER + rates.WARP_TURNOVER * self._warps, work.residence.wave
        # The first wave starts together, so its blocks go through their phases in step. Later ones have drifted apart.
        share = self._alone / max(sum(self._mean(time) for time, _ in phases), 1e-9)
        self.cycles = sum(self._wave(share * self._mean(time), asked, wave) for time, asked in phases)
        full, rest = divmod(usage.blocks - wave, wave)
        self.cycles += full * self._wave(self._alone + turnover, work.demand, wave)
        self._last = self._wave(self._alone + turnover, work.demand, rest) if rest else 0
        self.cycles += self._last
        self._starts = rates.BLOCK_START * (usage.blocks - wave) / usage.sm_count
        self.cycles = max(self.cycles, self._starts + self._alone, float(times[blocks > 0].max()))

    def dram_delay(self) -> float:
        """Return the cycles that loads lose because the DRAM is busy with writes between them."""
        read, written = self._card_demand()[[Unit.DRAM_READ, Unit.DRAM_WRITE]]
        return float(rates.DRAM_LATENCY * rates.DRAM_MIXING * min(read + written, 3 * written) / max(self.cycles, 1))

    def limit(self) -> str:
        usage, residence, asked = self._work.usage, self._work.residence, self._card_demand()
        busiest = max((units for stage in STAGES for units in stage), key=lambda units: asked[list(units)].sum())
        unit = max(busiest, key=lambda each: asked[each])
        if self._starts > max(_BUSY * self.cycles, asked[list(busiest)].sum()):
            return limits.BLOCKS
        places = ceil(usage.blocks / usage.sm_count) * usage.sm_count
        filled = usage.blocks / places if ON_SM[unit] else 1
        if usage.occupancy and usage.blocks < usage.sm_count * usage.occupancy.blocks * (1 - _IDLE):
            is_sparse = usage.blocks * self._warps < usage.sm_count * _FEW_WARPS
        else:
            is_sparse = self._last * (1 - usage.blocks % residence.wave / residence.wave) > _IDLE * self.cycles
        if asked[list(busiest)].sum() > _BUSY * self.cycles:
            return limits.LOCAL if self._is_local(unit) else LIMIT_OF[unit]
        if is_sparse or filled < 1 - _IDLE:
            return limits.LAST_WAVE
        is_crowded = usage.occupancy and usage.occupancy.share <= 0.5 and usage.occupancy.limit != LIMITS[1]
        return limits.LOCAL if self._is_local(unit) else limits.OCCUPANCY if is_crowded else limits.LATENCY

    def lines(self, total: float) -> tuple[CostlyLine, ...]:
        """Share each stage's part of the time among the lines that use its busiest unit, and the rest by waits."""
        work, asked, found = self._work, self._card_demand(), []
        by_line = defaultdict[int, Value](lambda: NOTHING)
        for stretch, costs in work.costs.items():
            for operation, cost in zip(stretch.operations, costs, strict=True):
                by_line[operation.ptx_line] = by_line[operation.ptx_line] + cost.demand * work.runs[stretch]
        lines, demands = list(by_line), np.array([*by_line.values(), NOTHING])[:-1]
        parts = (pressure(asked) / max(self.cycles, 1)) ** SHARPNESS
        parts /= max(parts.sum(), 1)
        for stage, part in zip(STAGES, parts, strict=True):
            for unit in (units := list(max(stage, key=lambda units: asked[list(units)].sum()))):
                cause = limits.LOCAL if self._is_local(unit) else LIMIT_OF[unit]
                shares = part * demands[:, unit] / max(work.demand[units].sum(), 1e-9)
                found += [(lines[index], float(shares[index]), cause) for index in np.flatnonzero(shares)]
        waits = self._path.blame
        found += [
            (line, (1 - parts.sum()) * wait / max(sum(waits.values()), self._alone), limits.LATENCY)
            for line, wait in waits.items()
        ]
        instructions, part = work.ptx.instructions, work.launch.kernel.part
        return tuple(
            CostlyLine(part, instructions[line].line, share * total, cause)
            for line, share, cause in found
            if line in instructions
        )

    def _is_local(self, unit: Unit) -> bool:
        """Return whether most of a unit's work is for local memory, wherever that has ended up."""
        work = self._work
        local = sum(
            cost.demand[unit] * work.runs[stretch]
            for stretch, costs in (work.costs.items() if work.usage.local_bytes else ())
            for cost in costs
            if cost.demand[Unit.LOCAL]
        )
        return bool(local > work.demand[unit] / 2)

    def _card_scale(self) -> Value:
        """Return what corrects each unit's cycles: the L2 and the DRAM keep their speed when the SMs slow down."""
        scale = np.where(ON_SM, 1, self.clock / rates.CLOCK)
        read, written = self._work.demand[[Unit.DRAM_READ, Unit.DRAM_WRITE]] / (rates.DRAM_READ, rates.DRAM_WRITE)
        turning = 1 + rates.DRAM_TURNING * min(read, written) / max(
            read * rates.DRAM_READ + written * rates.DRAM_WRITE, 1e-9
        )
        residence = self._work.residence
        scale[[Unit.DRAM_READ, Unit.DRAM_WRITE]] *= turning * (
            1 + (rates.DRAM_DRIFT - 1) * residence.wave / residence.blocks
        )
        return scale

    def _card_demand(self) -> Value:
        return np.asarray(self._work.demand * self._scale * self._work.usage.blocks / self._work.usage.sm_count)

    def _mean(self, times: Value) -> float:
        return float((times.max(axis=1) * self._shares).sum())

    def _phase(self, stretches: list[Stretch]) -> tuple[Value, Value]:
        """Return how long each warp of each sampled block takes over these, and a mean block's demand."""
        work = self._work
        time = np.sum([self._path.cycles[each] * each.runs for each in stretches], axis=0)
        return time, np.sum([work.demands[each] * work.runs[each] for each in stretches], axis=0)

    def _wave(self, alone: float, asked: Value, blocks: int) -> float:
        """Return the cycles of so many blocks at once, each of which takes `alone` with an SM to itself."""
        sms = self._work.usage.sm_count
        together = ceil(blocks / sms)
        everyone = np.where(
            ON_SM, on_schedulers(asked * together, together * self._warps), asked * self._scale * blocks / sms
        )
        own = np.minimum(pressure(on_schedulers(asked * ON_SM, self._warps)), pressure(everyone))
        return contended(alone, own, pressure(everyone))


_FEW_WARPS = 32  # on an SM


def _phases(kernel: Loop) -> list[list[Stretch]]:
    """Return the stretches of each outermost loop, and those between them."""
    phases: list[list[Stretch]] = [[]]
    for part in kernel.body:
        if isinstance(part, Loop):
            phases += [list(part.stretches()), []]
        else:
            phases[-1].append(part)
    return [phase for phase in phases if phase]
