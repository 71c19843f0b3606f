"""Follow a few blocks of a launch through the slice of its kernel that decides its branches and its addresses."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from autograder.devices.simulator.lanes import Lanes, Pieces
from autograder.devices.simulator.launch import Grid, Session, Watch
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import WARP, Value
from autograder.devices.simulator.waiting import OutOfWorkError
from autograder.findings import AnswerError
from autograder.plan import Launch
from autograder.time_model.sampling import Sample, sample_of
from autograder.time_model.skipping import LoopSkipper, Skip
from autograder.time_model.stale_values import StaleValues

IDLE = -1  # the offset of a lane that takes no part
BUDGET = 2e9  # in the units of Machine.work
_ON_CHIP_SAMPLES = 4  # of each instruction's accesses to shared, constant or local memory
_COMPARED = 2  # of each instruction's accesses to global memory are kept for every block


@dataclass(frozen=True)
class Event:
    """One access by the warps of one block."""

    ptx_line: int
    region: Region
    width: int  # bytes for each lane
    offsets: NDArray[np.int64]  # (warps, 32), from the region's start
    row: int  # which of the sampled blocks
    touch: int  # its place among them
    step: int  # how many basic blocks had run before it
    runs: int  # the warps that ran the instruction, or 0 for its further accesses: wmma and ragged boxes make several


@dataclass
class Trace:
    sample: Sample
    visits: Value  # (basic blocks, rows, warps): how often each warp ran each
    events: list[Event] = field(default_factory=list)  # mostly of one typical block
    skips: list[Skip] = field(default_factory=list)
    # Each time that an access was reached: its line of PTX, and how many of the grid's warps made it.
    touches: list[tuple[int, int]] = field(default_factory=list)
    # For each region of global memory: the offsets (rows, lanes) of a few accesses, and each row's least and greatest.
    compared: defaultdict[Region, list[Value]] = field(default_factory=lambda: defaultdict(list))
    spans: dict[Region, tuple[Value, Value]] = field(default_factory=dict)
    is_cut: bool = False  # a loop could be neither skipped nor run to its end
    hides_work: bool = False  # how much ran depended on what a kernel had stored in global memory

    @cached_property
    def weights(self) -> Value:
        """How many touches each stands for."""
        weights = np.ones(len(self.touches))
        for skip in self.skips:
            weights[skip.start : skip.stop] *= skip.factor
        return weights

    @cached_property
    def taken(self) -> dict[int, float]:
        """How often the grid's warps make the access on each line of PTX."""
        totals = defaultdict[int, float](float)
        for (line, warps), weight in zip(self.touches, self.weights.tolist(), strict=True):
            totals[line] += warps * weight
        return dict(totals)


def follow(launch: Launch, session: Session, stored: set[str]) -> Trace:
    """Return a launch's trace, and add the arrays that it writes to `stored`. Raises AnswerError for a fault."""
    try:
        return _follow(launch, session, stored, skips=True)
    except AnswerError:  # skipping may have misled a loop that is not as regular as it looked
        return _follow(launch, session, stored, skips=False)


def _follow(launch: Launch, session: Session, stored: set[str], skips: bool) -> Trace:
    grid, sample = Grid(launch, session, "accesses"), sample_of(launch)
    trace = Trace(sample, np.zeros((len(grid.program.blocks), len(sample.blocks), -(-prod(launch.block) // WARP))))
    stale = StaleValues(grid.program.blocks, stored)
    watches: list[Watch] = [lambda machine: _Recorder(machine, trace), lambda _: stale]
    session.observers = (
        watches + [lambda machine: LoopSkipper(machine, trace.visits, trace.touches, trace.skips)] * skips
    )
    try:
        grid.run(sample.clusters, np.ones_like(sample.clusters), BUDGET, checked=False)
    except OutOfWorkError:
        trace.is_cut = True
    except AnswerError as error:
        if error.finding.kind != "deadlock":  # it may wait for a block that is not in the sample
            raise
        trace.is_cut = True
    trace.hides_work = stale.hide_work()
    return trace


def _warps(lanes: Lanes, rows: int) -> Value:
    """Return how many warps of each block have some of these lanes, or have started these bulk copies."""
    batch = lanes.batch
    if isinstance(batch, Pieces):
        return np.bincount(batch.row[np.unique(batch.grid_thread // WARP, return_index=True)[1], 0], minlength=rows)
    return np.broadcast_to((lanes.ballots != 0).sum(axis=1), rows)


class _Recorder(Observer):
    def __init__(self, machine: Machine, trace: Trace) -> None:
        self._machine, self._trace = machine, trace
        self._accesses: list[Access] = []  # of the present instruction
        self._samples = Counter[int]()
        self._steps = 0

    def on_basic_block(self, block: BasicBlock) -> None:
        self._trace.visits[block.rank] += self._machine.lanes.ballots != 0
        self._steps += 1

    def on_touch(self, access: Access, spoils: bool) -> None:
        self._accesses.append(access)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        """Let each block count for all that it stands for, so that tickets run out and the last block knows it is."""
        is_counter = operation == "add" and access.region.space == "global" and np.size(access.offset) == 1
        if is_counter and isinstance(operands, list) and operands:
            operands[0] = operands[0] * self._trace.sample.blocks[:, None].astype(operands[0].dtype)

    def on_instruction(self, instruction: Instruction) -> None:
        if instruction.name != "touch":
            return
        line, accesses, self._accesses = instruction.ptx_line, self._accesses, []
        lanes, blocks = accesses[0].lanes if accesses else None, self._trace.sample.blocks
        self._trace.touches.append((line, int((_warps(lanes, len(blocks)) * blocks).sum()) if lanes else 0))
        self._samples[line] += 1
        for part, access in enumerate(accesses):
            if access.region.space == "global" or self._samples[line] <= _ON_CHIP_SAMPLES:
                self._note(line, access, is_first=not part)

    def _note(self, line: int, access: Access, is_first: bool) -> None:
        trace, offsets = self._trace, self._by_row(access)
        highest = offsets.max(axis=1)
        row = int(trace.sample.preferred[(highest > IDLE)[trace.sample.preferred].argmax()])
        warps = offsets[row].reshape(-1, WARP)
        warps, runs = warps[warps.max(axis=1) > IDLE], int(_warps(access.lanes, len(offsets))[row])
        is_first = is_first or row != trace.events[-1].row
        trace.events.append(
            Event(line, access.region, access.width, warps, row, len(trace.touches) - 1, self._steps, runs * is_first)
        )
        if access.region.space == "global":
            lowest = offsets.view(np.uint64).min(axis=1)  # an idle lane is the greatest
            before = trace.spans.get(access.region, (lowest, highest))
            trace.spans[access.region] = np.minimum(before[0], lowest), np.maximum(before[1], highest)
            if self._samples[line] <= _COMPARED:
                trace.compared[access.region].append(offsets)

    def _by_row(self, access: Access) -> Value:
        """Return the offsets as (rows, lanes). The pieces of a block's bulk copies lie end to end."""
        batch, rows = access.lanes.batch, self._machine.batch.rows
        offsets = access.offset if access.lanes.full else np.where(access.lanes.on, access.offset, IDLE)
        offsets = np.broadcast_to(offsets, batch.shape)
        if not isinstance(batch, Pieces):
            return offsets
        owners = batch.row[:, 0]
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        spread = np.full((rows, places.max() + 1, batch.width), IDLE)
        spread[owners, places] = offsets
        return spread.reshape(rows, -1)
