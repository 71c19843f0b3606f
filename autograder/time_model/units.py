"""The parts of the card that instructions compete for, and how long work takes when several ask at once.

A demand is an array with the cycles that each unit is busy, counted on one SM.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Self

import numpy as np

from autograder.devices.simulator.values import Value
from autograder.time_model import limits

SCHEDULERS = 4  # of an SM
# Times combine as a norm, which is their maximum if its exponent is large and their sum if that is 1. These
# constants come from no single microbenchmark, but from comparing the model with several hundred timed kernels.
OVERLAP = 4  # the exponent among the stages
_USUAL_WARPS, _WITH_WARPS = 16, 0.3  # on an SM, it grows as this power of their number: more keep every stage fed
_UNDER_LOADS, _UNDER_COPIES = 3.3, 6.6  # between an SM's work and memory's, which asynchronous copies keep busy
_HIDING = 3  # and between a block's time alone and what the others add
_FIRST_HIDING = 1.5  # the same on the SM in a first wave, whose warps start together and then finish one by one
_QUEUEING = 0.15  # the share by which waits grow when other warps keep a stage busy


class Unit(IntEnum):
    # Each scheduler has its own.
    ISSUE = 0
    FMA = auto()
    MULTIPLIER = auto()  # the half of the FMA pipe that has integer and FP16 arithmetic too
    ALU = auto()
    SPECIAL = auto()
    FP64 = auto()
    TENSOR = auto()
    # An SM has one of each. The first three are one piece of hardware.
    L1 = auto()
    SHARED = auto()
    LOCAL = auto()
    CONSTANT = auto()
    PORT_IN = auto()  # to the L2
    PORT_OUT = auto()
    # All SMs share these.
    L2_READ = auto()
    L2_WRITE = auto()
    ATOMICS = auto()
    BLOCKS = auto()
    DRAM_READ = auto()
    DRAM_WRITE = auto()


LIMIT_OF = (
    *(limits.ISSUE, limits.FMA, limits.FMA, limits.ALU, limits.SPECIAL, limits.FP64, limits.TENSOR),
    *(limits.L1, limits.SHARED, limits.LOCAL, limits.CONSTANT, limits.L2, limits.L2),
    *(limits.L2, limits.L2, limits.ATOMICS, limits.BLOCKS, limits.DRAM, limits.DRAM),
)
UNITS = np.arange(len(Unit))
NOTHING = np.zeros(len(Unit))
ON_SM = UNITS < Unit.L2_READ
# Units whose cycles add up, in the stages at which a warp can be held up. In a stage the busiest decides.
STAGES = (
    ((Unit.FMA,), (Unit.ISSUE,)),  # FMAs can fill every cycle
    ((Unit.MULTIPLIER,), (Unit.ALU,), (Unit.SPECIAL,), (Unit.FP64,), (Unit.TENSOR,)),
    ((Unit.L1, Unit.SHARED, Unit.LOCAL, Unit.PORT_OUT), (Unit.CONSTANT,)),  # stores hold the L1 as they leave
    (
        (Unit.PORT_IN,),
        (Unit.PORT_OUT,),
        (Unit.L2_READ, Unit.L2_WRITE),
        (Unit.ATOMICS,),
        (Unit.DRAM_READ, Unit.DRAM_WRITE),
    ),
)
_SUMS = np.array([np.isin(UNITS, units) for stage in STAGES for units in stage])
_STARTS = np.cumsum([0, *map(len, STAGES[:-1])])
_PRIVATE = UNITS <= Unit.TENSOR


def demand(**cycles: float) -> Value:
    found = NOTHING.copy()
    for name, amount in cycles.items():
        found[Unit[name]] = amount
    return found


def pressure(asked: Value) -> Value:
    """Return the cycles of each stage's busiest unit."""
    return np.asarray(np.maximum.reduceat((_SUMS * asked).sum(axis=1), _STARTS))


def on_schedulers(asked: Value, warps: float) -> Value:
    """Return a demand of so many warps as the busiest scheduler sees it, since a warp keeps to one."""
    return np.where(_PRIVATE, asked * (SCHEDULERS * np.ceil(warps / SCHEDULERS - 1e-6) / warps), asked)


@dataclass(frozen=True)
class Overlap:
    """How well the stages work at the same time."""

    on_sm: float = OVERLAP
    with_memory: float = OVERLAP

    @classmethod
    def of(cls, warps: int, has_copies: bool) -> Self:
        on_sm = OVERLAP * (max(warps, SCHEDULERS) / _USUAL_WARPS) ** _WITH_WARPS
        return cls(on_sm, _UNDER_COPIES if has_copies else _UNDER_LOADS)

    def cycles(self, stages: Value) -> float:
        """Return how long the stages take together. The last is memory."""
        on_sm = (stages[:-1] ** self.on_sm).sum() ** (1 / self.on_sm)
        return float((on_sm**self.with_memory + stages[-1] ** self.with_memory) ** (1 / self.with_memory))


def contended(alone: float, own: Value, everyone: Value, overlap: Overlap, is_first: bool = False) -> float:
    """Return how long work takes that took `alone` with its `own` pressure, once that has grown to `everyone`'s."""
    busy = overlap.cycles(everyone)
    if not busy:
        return alone
    counted = min(overlap.cycles(own), busy)
    alone = max(alone, float(own.max()))
    alone += _QUEUEING * min(busy, alone) * (1 - counted / busy)
    exponent = _HIDING - (_HIDING - _FIRST_HIDING) * is_first * (1 - (everyone[-1] / busy) ** 3)
    return float((alone**exponent + busy**exponent - counted**exponent) ** (1 / exponent))
