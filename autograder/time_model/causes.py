"""What limits a launch, and which lines of it cost most."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

import numpy as np

from autograder.devices.simulator.values import Value
from autograder.time_model import limits, rates
from autograder.time_model.block_work import BlockWork
from autograder.time_model.costs import Role
from autograder.time_model.estimates import CostlyLine, StepTime
from autograder.time_model.resources import LIMITS
from autograder.time_model.units import LIMIT_OF, NOTHING, ON_SM, OVERLAP, STAGES, UNITS, Unit, pressure
from autograder.time_model.waves import Waves

_BUSY = 0.65  # a unit that works for this share of the time is what limits it
_DRAM_BUSY = 0.8  # more for the DRAM, where more loads in flight still gain much below this
_PIPELINE_BUSY = 0.8  # and for tensor cores that the TMA feeds
_IDLE = 0.25  # SMs that idle for this share are a limit too
_FENCED = 0.2  # and so are fences that take this share of a block's time
_FEW_WARPS = 32  # on an SM
_NOT_SHARED = UNITS != Unit.SHARED


def explained(waves: Waves) -> StepTime:
    running = 1 - rates.LAUNCH_SECONDS / waves.seconds
    limit = _limit(waves) if running > 0.5 else limits.LAUNCHES
    return StepTime(waves.seconds, limit, _lines(waves, running, limit))


def _limit(waves: Waves) -> str:
    """A grid of one wave goes through its phases in step, so the longest of them speaks for it."""
    work, usage = waves.work, waves.work.usage
    cycles, asked = waves.cycles, waves.on_card(work.demand)
    if usage.blocks == work.residence.wave:
        cycles, demand = max(waves.first, key=lambda phase: phase[0])
        asked = waves.on_card(demand)
    asked = _without_operands(work, asked)
    units = _busiest([units for stage in STAGES for units in stage], asked)
    unit, busy = max(units, key=lambda each: asked[each]), asked[units].sum()
    if waves.starts > max(_BUSY * cycles, busy):
        return limits.BLOCKS
    roles = {cost.role for costs in work.costs.values() for cost in costs}
    is_pipeline = {Role.BULK_COPY, Role.PRODUCT} <= roles  # it hides its waits with stages, and not with more warps
    if is_pipeline and LIMIT_OF[unit] in (limits.L2, limits.TENSOR) and asked[Unit.TENSOR] > _BUSY * cycles:
        return limits.TENSOR if asked[Unit.TENSOR] > _PIPELINE_BUSY * cycles else limits.GAPS  # its loads keep up
    if busy > (_DRAM_BUSY if LIMIT_OF[unit] == limits.DRAM else _BUSY) * cycles or _cause(work, unit) == limits.LOCAL:
        return _cause(work, unit)
    if sum(waves.fence_waits().values()) > _FENCED * waves.alone:
        return limits.FENCES
    if _leaves_sms_idle(waves, ON_SM[unit]):
        return limits.LAST_WAVE
    if Role.BULK_COPY in roles and waves.path.stages == 1:
        return limits.ONE_STAGE
    if is_pipeline:
        return limits.GAPS
    is_crowded = usage.occupancy and usage.occupancy.share <= 0.5 and usage.occupancy.limit != LIMITS[1]
    return limits.OCCUPANCY if is_crowded else limits.LATENCY


def _leaves_sms_idle(waves: Waves, is_held_up_on_sm: bool) -> bool:
    usage, wave = waves.work.usage, waves.work.residence.wave
    if is_held_up_on_sm and usage.blocks < (1 - _IDLE) * ceil(usage.blocks / usage.sm_count) * usage.sm_count:
        return True
    if usage.occupancy and usage.blocks < (1 - _IDLE) * usage.sm_count * usage.occupancy.blocks:
        return usage.blocks * waves.warps < usage.sm_count * _FEW_WARPS
    return waves.last * (1 - usage.blocks % wave / wave) > _IDLE * waves.cycles


def _lines(waves: Waves, total: float, limit: str) -> tuple[CostlyLine, ...]:
    """Share each stage's part of the time among the lines that use its busiest unit, and the rest by waits.

    The stage that is the limit has all the time for which it is busy, since waits in that time cost nothing.
    """
    work, found = waves.work, []
    total_demand = _without_operands(work, work.demand)
    asked = waves.on_card(total_demand)
    by_line = defaultdict[int, Value](lambda: NOTHING)
    for stretch, costs in work.costs.items():
        for operation, cost in zip(stretch.operations, costs, strict=True):
            own = cost.demand * _NOT_SHARED if cost.role is Role.PRODUCT else cost.demand
            by_line[operation.ptx_line] = by_line[operation.ptx_line] + own * work.runs[stretch]
    busy = pressure(asked) / max(waves.cycles, 1)
    is_limit = [any(_cause(work, unit) == limit for unit in _busiest(stage, asked)) for stage in STAGES]
    parts = np.where(is_limit, busy, busy**OVERLAP)
    parts /= max(parts.sum(), 1)
    for stage, part in zip(STAGES, parts, strict=True):
        for unit in (units := _busiest(stage, asked)):
            cause, share = _cause(work, unit), part / max(total_demand[units].sum(), 1e-9)
            found += [(line, float(share * demand[unit]), cause) for line, demand in by_line.items() if demand[unit]]
    waits = {limits.LATENCY: waves.path.blame, limits.FENCES: waves.fence_waits()}
    share = (1 - parts.sum()) / max(sum(sum(each.values()) for each in waits.values()), waves.alone, 1)
    found += [(line, float(share * wait), cause) for cause, each in waits.items() for line, wait in each.items()]
    known, part = work.ptx.instructions, work.launch.kernel.part
    return tuple(CostlyLine(part, known[line].line, total * x, cause) for line, x, cause in found if line in known)


def _without_operands(work: BlockWork, asked: Value) -> Value:
    """Return a demand less the wgmmas' own reads of shared memory, which are a part of the tensor cores' work."""
    products = ((x, work.runs[each]) for each, costs in work.costs.items() for x in costs if x.role is Role.PRODUCT)
    reads = sum(cost.demand[Unit.SHARED] * runs for cost, runs in products)
    rest = asked.copy()
    rest[Unit.SHARED] = max(asked[Unit.SHARED] - asked[Unit.TENSOR] * reads / max(work.demand[Unit.TENSOR], 1e-9), 0)
    return rest


def _busiest(groups: Sequence[tuple[Unit, ...]], asked: Value) -> list[Unit]:
    return max(map(list, groups), key=lambda units: float(np.sum(asked[units])))


def _cause(work: BlockWork, unit: Unit) -> str:
    """Return a unit's limit, or local memory if most of its work is for that, wherever it has ended up."""
    stretches = work.costs.items() if work.usage.local_bytes else ()
    local = sum(x.demand[unit] * work.runs[each] for each, costs in stretches for x in costs if x.demand[Unit.LOCAL])
    return limits.LOCAL if local > work.demand[unit] / 2 else LIMIT_OF[unit]
