"""tcgen05.alloc and tcgen05.dealloc, which a warp runs for its block, or together with a warp of its pair's other."""

from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, Reader, decodes, reader
from autograder.devices.simulator.instructions.tcgen05.pipeline import ALL_BANDS, alike, require_pairs, take_group
from autograder.devices.simulator.instructions.tcgen05.registers import WHOLE_WARPS, warp_leaders
from autograder.devices.simulator.instructions.tensor import require_whole_warps
from autograder.devices.simulator.instructions.transfer import locator, state_space
from autograder.devices.simulator.lanes import Lane, Lanes
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.tensor_memory import (
    BANDS,
    COLUMNS,
    Allocation,
    Area,
    TensorMemory,
    TensorOperation,
    name_columns,
)
from autograder.devices.simulator.values import WARP, Value
from autograder.devices.simulator.waiting import Stall, Wait
from autograder.findings import fault

_WIDTHS = (32, 64, 128, 256, 512)
_COST = (300_000, 0)


class _Turns:
    """For each block, its progress through the instructions that a pair runs together, and its right to allocate."""

    def __init__(self, machine: Machine) -> None:
        rows = machine.batch.rows
        self.waiting = np.zeros(machine.batch.shape, bool)
        self.passed = np.zeros(rows, np.int64)
        self.granted: dict[int, int] = {}  # the column that the other block's warp has already allocated for this one
        self.relinquished_on: dict[int, int] = {}  # the line


class _Turn(Wait):
    """Lets one warp of a block pass at a time, once its pair's warp has come too and, for an `alloc`, there is room."""

    def __init__(self, decoder: Decoder, width: Reader) -> None:
        super().__init__(decoder.line)
        self.group, self._name, self._width = take_group(decoder), decoder.name, width
        decoder.ignore("sync", "aligned", "b32")

    def enter(self, machine: Machine) -> None:
        if self.group == 2:
            require_pairs(machine, self.line)
        machine.state(_Turns).waiting |= machine.lanes.on
        machine.progress += 1

    def ready(self, machine: Machine) -> Value:
        batch, on = machine.batch, np.broadcast_to(machine.lanes.on, machine.batch.shape)
        firsts = on.argmax(axis=1)
        may_go = [
            not self._lacks_peer(machine, row) and not self._lacks_room(machine, (row, int(thread)))
            for row, thread in enumerate(firsts)
        ]
        return np.array(may_go)[:, None] & (batch.thread // WARP == firsts[:, None] // WARP)

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        batch, row = machine.batch, lane[0]
        if self._lacks_peer(machine, row):
            note = f"waits for {batch.block_name(row ^ 1)}, which never runs its {self._name}"
            advice = f"With cta_group::2, one warp in each block of the pair must run {self._name}."
            return Stall((machine.site(self.line, lane, note),), advice, suspicion=5)
        held = machine.state(TensorMemory).held(row)
        return Stall(
            (
                machine.site(self.line, lane, f"waits for {self._width_of(machine, lane)} columns of tensor memory"),
                batch.site(held[-1].line, f"its block has allocated {sum(each.width for each in held)} already"),
            ),
            f"A block has {COLUMNS} columns. Let only one warp run tcgen05.alloc, and free before you ask again.",
            suspicion=5,
        )

    def take(self, machine: Machine) -> Iterator[tuple[Lanes, int]]:
        """Let the active warps pass, and yield the first threads of those that name each number of columns."""
        turns, width = machine.state(_Turns), self._width(machine.registers)
        leaders = warp_leaders(machine, self.line, width, "numbers of columns")
        turns.waiting &= ~machine.lanes.on
        turns.passed[leaders.indices[0]] += 1
        machine.progress += 1
        for lanes, (columns,) in alike(leaders, [width]):
            if columns not in _WIDTHS:
                raise fault(
                    "device_fault",
                    f"A {self._name} names {columns} columns of tensor memory, which is not a size that it has.",
                    machine.site(self.line, lanes.first, "runs it"),
                    advice="Round the number up to 32, 64, 128, 256 or 512.",
                )
            yield lanes, columns

    def _width_of(self, machine: Machine, lane: Lane) -> int:
        return int(machine.batch.pick(self._width(machine.registers), lane))

    def _lacks_peer(self, machine: Machine, row: int) -> bool:
        turns = machine.state(_Turns)
        return self.group == 2 and turns.passed[row ^ 1] + turns.waiting[row ^ 1].any() <= turns.passed[row]

    def _lacks_room(self, machine: Machine, lane: Lane) -> bool:
        if self._name != "tcgen05.alloc" or lane[0] in machine.state(_Turns).granted:
            return False
        width = self._width_of(machine, lane)
        return width in _WIDTHS and machine.state(TensorMemory).room(lane[0], width) is None


@decodes("tcgen05.alloc", cost=_COST)
def _allocate(decoder: Decoder) -> Step:
    turn = decoder.wait = _Turn(decoder, reader(decoder.operands[1], "u32"))
    locate, line = locator(decoder, decoder.operands[0], state_space(decoder), 4, 4, "writes"), decoder.line

    def step(machine: Machine) -> None:
        memory, turns = machine.state(TensorMemory), machine.state(_Turns)
        for lanes, width in turn.take(machine):
            addresses = np.zeros((machine.batch.rows, 1), np.uint32)
            for lane in map(lanes.lane, range(lanes.size)):
                row = lane[0]
                _require_permit(machine, line, lane, width)
                if (column := turns.granted.pop(row, None)) is None:
                    column = memory.room(row, width)
                    assert column is not None
                    memory.allocate(row, Allocation(column, width, line))
                    if turn.group == 2:
                        memory.allocate(row ^ 1, Allocation(column, width, line))
                        turns.granted[row ^ 1] = column
                addresses[row] = column
            for access in locate(machine, lanes):
                machine.store(access, [addresses])
        machine.order.meet_warp(machine.lanes, machine.everyone)
        machine.order.sync_warp(machine.lanes, machine.everyone)

    return step


def _require_permit(machine: Machine, line: int, lane: Lane, width: int) -> None:
    site, earlier = machine.site(line, lane, f"asks for {width} columns"), machine.state(TensorMemory).held(lane[0])
    if (relinquished_on := machine.state(_Turns).relinquished_on.get(lane[0])) is not None:
        raise fault(
            "device_fault",
            "A block allocates tensor memory after it has given up the right to.",
            site,
            machine.batch.site(relinquished_on, "its block gave up the right here"),
            advice="Run tcgen05.relinquish_alloc_permit only after the block's last tcgen05.alloc.",
        )
    if earlier and earlier[-1].width < width:
        raise fault(
            "device_fault",
            "A block allocates more columns of tensor memory than it did before, which PTX forbids.",
            site,
            machine.batch.site(earlier[-1].line, f"its block allocated {earlier[-1].width} here"),
            advice="Allocate the largest part first, or allocate once and divide the columns yourself.",
        )


@decodes("tcgen05.dealloc", cost=_COST)
def _free(decoder: Decoder) -> Step:
    turn = decoder.wait = _Turn(decoder, reader(decoder.operands[1], "u32"))
    address, line = reader(decoder.operands[0], "u32"), decoder.line

    def step(machine: Machine) -> None:
        memory = machine.state(TensorMemory)
        for leaders, width in turn.take(machine):
            for lanes, (first,) in alike(leaders, [address(machine.registers)]):
                rows = lanes.indices[0]
                freed = [_allocation(machine, line, lanes.lane(each), first, width) for each in range(lanes.size)]
                area = Area("frees", rows[:, None] * BANDS + ALL_BANDS, first, width)
                memory.start(TensorOperation(decoder.name, line, lanes, areas=(area,), party=WARP))
                for row, allocation in zip(rows.tolist(), freed, strict=True):
                    memory.free(row, allocation, line)

    return step


def _allocation(machine: Machine, line: int, lane: Lane, first: int, width: int) -> Allocation:
    """Return the allocation that a `dealloc` names."""
    memory, batch = machine.state(TensorMemory), machine.batch
    held = memory.held(lane[0])
    if found := next((each for each in held if (each.first, each.width) == (first, width)), None):
        return found
    others = [batch.site(each.line, f"{each} are allocated here") for each in held]
    freed = [batch.site(each.freed_on or 0, f"{each} were freed here") for each in memory.allocations[lane[0]][-1:]]
    raise fault(
        "out_of_bounds",
        "A tcgen05.dealloc frees tensor memory that is not one of its block's allocations.",
        machine.site(line, lane, f"frees {name_columns(first, width)}"),
        *(others or freed),
        advice="Let exactly one warp free each allocation, with the address that tcgen05.alloc stored and its count.",
    )


@decodes("tcgen05.relinquish_alloc_permit", cost=(20_000, 0))
def _relinquish(decoder: Decoder) -> Step:
    take_group(decoder)
    decoder.ignore("sync", "aligned")
    line = decoder.line

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line, WHOLE_WARPS)
        machine.state(_Turns).relinquished_on.update(dict.fromkeys(machine.lanes.indices[0][::WARP].tolist(), line))

    return step
