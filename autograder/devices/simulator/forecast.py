"""What a plan would run, and at what cost, from the slice of its kernels that decides their branches."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from math import ceil, prod

import numpy as np

from autograder.devices.simulator.device import sample
from autograder.devices.simulator.flow import holding_data
from autograder.devices.simulator.footprint import Footprint, Marks
from autograder.devices.simulator.launch import Grid, Session, launch_size
from autograder.devices.simulator.layout import round_up
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.narrow_counters import NarrowExit, narrow_exits
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Address
from autograder.devices.simulator.program import BasicBlock, load_program
from autograder.devices.simulator.runaway_counters import SteppedExit, stepped_exits
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.values import WARP
from autograder.devices.simulator.waiting import OutOfWorkError
from autograder.findings import ENDLESS_LOOP, AnswerError, Site, fault
from autograder.plan import Fill, Kernel, Launch, Part, Plan, Target

# A kernel, a line of it, and either an instruction that ran there or a number of turns that its loop made.
Covered = tuple[int, int, str | int]
_Exits = tuple[dict[int, list[NarrowExit]], dict[int, SteppedExit]]  # by the last rank of a loop

_DATA_INSTRUCTION = re.compile(r"\b(?:ld|st|atom|red|cp|ldmatrix|stmatrix|mma|wmma|wgmma|fma|shfl|bar)\.(?!param)")
_TEMPLATE_NUMBER = re.compile(r"L[ijlm](\d+)E")  # an integer argument, in a mangled name
_LONGEST_TILE = 256  # a larger one is taken for a size
_TURNS_TOLD_APART = 5  # a ring of four buffers has come round by then
_BUDGET = 6e8  # for each launch's slice
_ACCESS_COST = (30_000, 16)  # in the units of Machine.work, with the checks
_BULK_COPY_COST = 600  # for each thread of the block, which has about 64 bytes of a tile
_TENSOR_COSTS = {"tcgen05.mma": (500_000, 120_000), "tcgen05.cp": (200_000, 10_000)}  # further, and for each block
_UNFINISHED = 8  # times the cost so far
_MAX_INTERACTING_BLOCKS = 4096


@dataclass(frozen=True)
class _Cost:
    of_a_batch: float
    of_a_block: float
    batch_size: int


@dataclass(frozen=True)
class Forecast:
    coverage: frozenset[Covered]
    costs: tuple[_Cost, ...]  # of each launch
    grids: tuple[int, ...]
    reads_flags: bool  # some launch's blocks do, of each other

    def cost(self, blocks: Sequence[int] | None = None) -> float:
        """Return the work of simulating so many blocks of each launch, or all of them."""
        counts = zip(self.costs, self.grids if blocks is None else blocks, strict=True)
        return sum(ceil(count / cost.batch_size) * cost.of_a_batch + count * cost.of_a_block for cost, count in counts)


def forecast(plan: Plan, storages: Mapping[str, Storage], inputs: Collection[str], target: Target) -> Forecast:
    """Forecast a plan. Raise AnswerError for a loop that is sure never to end; other faults only cut it short."""
    session, coverage, costs = Session.on(plan, storages, target), set[Covered](), []
    reads_flags = False
    for step in plan.steps:
        if isinstance(step, Fill):
            session.fill(step)
            continue
        whole, trace = Grid(step, session), _trace(step, session, inputs)
        reads_flags |= whole.program.polls.reads_flags
        kernel = hash(design(step))
        lines, block_costs = _basic_blocks(step.kernel.ptx, step.kernel.entry, step.kernel.part, target.arch)
        coverage |= {(kernel, *line) for rank in trace.visits for line in lines[rank]}
        coverage |= {(kernel, line, turns) for line, turns in trace.turns}
        fixed, by_lane, by_block = np.array(list(trace.visits.values())) @ block_costs[list(trace.visits)]
        scale = 1 if trace.is_finished else _UNFINISHED
        of_a_block = by_lane * round_up(prod(step.block), WARP) + by_block
        costs.append(_Cost(scale * fixed, scale * of_a_block * prod(step.cluster), whole.batch_size))
    return Forecast(frozenset(coverage), tuple(costs), tuple(map(launch_size, plan.launches)), reads_flags)


@lru_cache(maxsize=64)
def _data_instructions(ptx: str) -> int:
    return len(_DATA_INSTRUCTION.findall(ptx))


def design(launch: Launch) -> object:
    """Return a key that tells one kernel or tiling from another, whatever sizes it has compiled in."""
    entry = _TEMPLATE_NUMBER.sub(lambda found: found[0] if int(found[1]) <= _LONGEST_TILE else "", launch.kernel.entry)
    return entry, launch.block, _data_instructions(launch.kernel.ptx)


@lru_cache(maxsize=32)
def _basic_blocks(ptx: str, entry: str, part: Part, arch: int) -> tuple[list[set[tuple[int, str]]], np.ndarray]:
    """Return, by rank, the instructions on each line of a kernel's basic blocks, and the work of a visit."""
    blocks = load_program(ptx, entry, part, arch, None).blocks
    return [{(x.line, x.name) for x in block.body} for block in blocks], np.array([_cost(x) for x in blocks])


def _cost(block: BasicBlock) -> np.ndarray:
    """Return the work of one visit to a basic block: for the batch, for each lane, and for each block."""
    accesses = sum(
        any(isinstance(x, Address) for x in each.operands) and ".param" not in each.opcode for each in block.body
    )
    by_lane = sum(per_element for _, _, per_element, _, _ in block.operations)
    by_lane += _BULK_COPY_COST * sum(each.spec.pipe == "tma" for each in block.body)
    fixed, by_block = np.zeros(2) + sum(np.array(_TENSOR_COSTS.get(each.key, 0)) for each in block.body)
    return np.add((block.cost + fixed, by_lane, by_block), np.multiply(accesses, (*_ACCESS_COST, 0)))


class _Trace:
    def __init__(self) -> None:
        self.visits = Counter[int]()  # by rank, which a basic block has in the slice and in the whole kernel alike
        self.turns = set[tuple[int, int]]()  # a loop's line, and each number of turns that it has reached
        self.is_finished = False


class _RepeatingError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class _Tracer(Observer):
    def __init__(self, trace: _Trace, exits: _Exits, knows_data: Callable[[], bool], machine: Machine) -> None:
        """`knows_data` says whether all that the slice has read so far is what the whole plan would read."""
        self._trace, self._knows_data, self._machine = trace, knows_data, machine
        self._narrow, self._stepped = exits
        self._running: dict[int, int] = {}  # the turns so far of each loop that has not been left, by its last rank
        self._snapshots: dict[int, tuple[object, list[bytes]]] = {}

    def on_basic_block(self, block: BasicBlock) -> None:
        rank = block.rank
        self._trace.visits[rank] += 1
        for left in [loop for loop in self._running if loop < rank]:
            del self._running[left]
        if (line := block.loop_line) is not None:
            turns = self._running[rank] = self._running.get(rank, 0) + 1
            self._trace.turns.add((line, min(turns, _TURNS_TOLD_APART)))
            if turns == 1 and rank in self._narrow:
                self._require_a_way_out(self._narrow[rank], line)
            if turns == 1 and rank in self._stepped and self._knows_data():
                self._require_an_end_ahead(self._stepped[rank], line)
            self._look_for_a_cycle(block, line, turns)

    def _require_a_way_out(self, exits: Sequence[NarrowExit], line: int) -> None:
        machine = self._machine
        if stuck := machine.lanes.where(reduce(np.logical_and, (each.is_shut(machine.registers) for each in exits))):
            limit, values = machine.batch.pick(exits[0].limit(machine.registers), stuck.first), exits[0].counter
            reason = f"its counter holds only {values[0]:,} to {values[-1]:,}, and is compared with {limit:,}"
            raise _endless(machine.batch.launch, line, reason)

    def _require_an_end_ahead(self, exit: SteppedExit, line: int) -> None:
        machine = self._machine
        if stuck := machine.lanes.where(exit.is_shut(machine.registers)):
            raise fault(
                "timeout",
                f"A loop in `{machine.batch.launch.kernel.name}` misses its end: its counter is past its limit, or "
                "steps over it, and must wrap around to get there.",
                machine.batch.site(line, f"{machine.batch.name(stuck.first)} goes on and on"),
                advice="A share of the work can be empty. Test before the first turn, with `<` and signed numbers.",
                cause=ENDLESS_LOOP,
            )

    def _look_for_a_cycle(self, block: BasicBlock, line: int, turns: int) -> None:
        """Raise _RepeatingError if a loop's registers repeat, comparing with the turns at powers of two (Brent)."""
        machine, rank = self._machine, block.rank
        state = machine.lanes, [machine.registers[index].tobytes() for index in block.live]
        if turns > 1 and state == self._snapshots[rank]:
            raise _RepeatingError(line)
        if turns.bit_count() == 1:
            self._snapshots[rank] = state


def _trace(launch: Launch, session: Session, inputs: Collection[str]) -> _Trace:
    grid, trace = Grid(launch, session, "branches"), _Trace()
    footprint = Footprint(Marks(), unknown=())

    def knows_data() -> bool:
        return footprint.has_read <= set(inputs)

    exits = _exits(launch.kernel, session.target.arch)
    session.observers = [lambda _: footprint, partial(_Tracer, trace, exits, knows_data)]
    # Blocks that share out their work as they go would do all of it if only a few ran.
    blocks = (
        np.arange(min(grid.size, _MAX_INTERACTING_BLOCKS)) if grid.program.blocks_interact else sample(grid.size)[0]
    )
    try:
        grid.run(blocks, np.ones_like(blocks), _BUDGET, checked=False)
        trace.is_finished = True
    except _RepeatingError as error:
        stores = any(each.writes_memory for block in grid.program.blocks for each in block.body)
        if not stores and knows_data():  # so the registers are all that can change
            raise _endless(launch, error.line, "its variables come back to values that they had before") from None
    except OutOfWorkError:
        pass
    except AnswerError as error:
        if error.finding.cause == ENDLESS_LOOP:
            raise
        trace.is_finished = True  # a real run will either meet this fault as soon, or has data that this one lacks
    return trace


@lru_cache(maxsize=32)
def _exits(kernel: Kernel, arch: int) -> _Exits:
    blocks = load_program(kernel.ptx, kernel.entry, kernel.part, arch, "branches").blocks
    data = holding_data([each for block in blocks for each in block.body])
    return narrow_exits(blocks, data), stepped_exits(blocks, data)


def _endless(launch: Launch, line: int, reason: str) -> AnswerError:
    return fault(
        "timeout",
        f"A loop in `{launch.kernel.name}` never ends: {reason}.",
        Site(part=launch.kernel.part, line=line, note="this loop turns for ever"),
        advice="Check that its counter moves, and that the counter's type is wide enough to reach the end.",
        cause=ENDLESS_LOOP,
    )
