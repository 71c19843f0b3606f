"""setmaxnreg, with which the warps of a block pass registers to each other through a pool.

Only ptxas knows how many each thread starts with, so the block is taken to have the most that its directives allow.
"""

import re
from functools import lru_cache
from math import prod

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, constant, decodes
from autograder.devices.simulator.lanes import Lane
from autograder.devices.simulator.layout import round_up
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.values import WARP, Value, scalar
from autograder.devices.simulator.waiting import Stall, Wait

_OF_AN_SM, _OF_A_THREAD, _UNIT = 65_536, 256, 8


@lru_cache(maxsize=64)
def _at_the_start(ptx: str, entry: str) -> int:
    """Return the most registers that a thread can start with. With no directive, setmaxnreg does nothing."""
    header = ptx.partition(f".entry {entry}(")[2].partition("{")[0]
    given = {
        name: prod(map(int, sizes.split(","))) for name, sizes in re.findall(r"\.(\w+)\s+(\d[\d, ]*)$", header, re.M)
    }
    threads = round_up(given.get("maxntid") or given.get("reqntid", 1), WARP) * given.get("minnctapersm", 1)
    return min(round_up(given.get("maxnreg", _OF_A_THREAD), _UNIT), _OF_AN_SM // threads // _UNIT * _UNIT)


class _Pool:
    def __init__(self, machine: Machine) -> None:
        batch = machine.batch
        self.first = _at_the_start(batch.launch.kernel.ptx, batch.launch.kernel.entry)
        self.held = np.full((batch.rows, batch.width // WARP), self.first)  # by each thread of each warp

    @property
    def free(self) -> Value:
        """For each block, in registers for each thread of one warp."""
        return np.asarray((self.first - self.held).sum(axis=1, keepdims=True))


class _Increase(Wait):
    def __init__(self, line: int, count: int) -> None:
        super().__init__(line)
        self._count = count

    def ready(self, machine: Machine) -> Value:
        pool = machine.state(_Pool)
        if self._count <= pool.first:
            return scalar(np.True_)
        wanted = (self._count - pool.held).clip(min=0) * (machine.lanes.ballots != 0)
        return np.repeat(wanted.cumsum(axis=1) <= pool.free, WARP, axis=1)

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        pool = machine.state(_Pool)
        total, taken = WARP * pool.first * pool.held.shape[1], WARP * pool.held[lane[0]].sum()
        note = f"waits for {self._count} registers, but its block has {total:,} and the threads hold {taken:,}"
        return Stall(
            (machine.site(self.line, lane, note),),
            f"Each thread starts with at most {pool.first} registers, and `setmaxnreg.inc` can take only those that "
            f"other warps give up with `setmaxnreg.dec`. The new counts must average {pool.first} or less.",
            suspicion=5,
        )


@decodes("setmaxnreg.inc", "setmaxnreg.dec", cost=(20_000, 0))
def _set_count(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned", "u32")
    count = constant(decoder.operands[0])
    if decoder.name.endswith("inc"):
        decoder.wait = _Increase(decoder.line, count)

    def step(machine: Machine) -> None:
        np.copyto(machine.state(_Pool).held, count, where=machine.lanes.ballots != 0)
        machine.progress += 1

    return step
