"""Skip the middle of long loops, so that a kernel can be followed on a shape that is far too large to simulate.

After a few turns, each register that has moved in equal steps is moved on by many more. The jump stops short of the
first turn in which a comparison would change, so the loop's last turns and its ragged edge run as they are.
"""

from collections.abc import Callable, Sized
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.instructions.decoder import reader
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import Value, bits_of

# The turns that stand for the skipped ones. A light loop gets the most: it may take many to cross a sector.
_WINDOWS = (4, 8, 16, 32)
_ENOUGH_WORK, _TOO_MUCH_WORK = 4e6, 1e8  # of a window, in the units of Machine.work
_COMPARED = {f"{family}{bits}" for family in "sub" for bits in (16, 32, 64)} | {"f32", "f64"}


@dataclass(frozen=True)
class Skip:
    """The accesses from `start` up to `stop` stand for `factor` times as many."""

    start: int
    stop: int
    factor: float


@dataclass(frozen=True)
class _Turn:
    """How things stood at the end of a turn."""

    lanes: int
    registers: list[Value]
    comparisons: dict[int, tuple[Value, Value]]
    visits: Value
    accesses: int
    work: float


class LoopSkipper(Observer):
    def __init__(self, machine: Machine, visits: Value, accesses: Sized, skips: list[Skip]) -> None:
        """It adds the skipped turns to the `visits` of each basic block, and notes each skip in `skips`."""
        self._machine, self._visits, self._accesses, self._skips = machine, visits, accesses, skips
        self._readers: dict[int, list[Callable[[list[Value]], Value]]] = {}
        self._comparisons: dict[int, tuple[Value, Value]] = {}  # the latest operands of each setp
        self._turns: dict[int, list[_Turn]] = {}  # of each loop that has not been left, by its last rank

    def on_instruction(self, instruction: Instruction) -> None:
        if instruction.name == "setp":
            if id(instruction) not in self._readers:
                kind = instruction.opcode.rpartition(".")[2]
                operands = instruction.operands[1:3] if kind in _COMPARED else ()
                self._readers[id(instruction)] = [reader(operand, kind) for operand in operands]
            if readers := self._readers[id(instruction)]:
                registers = self._machine.registers
                self._comparisons[id(instruction)] = readers[0](registers), readers[1](registers)

    def on_basic_block(self, block: BasicBlock) -> None:
        for left in [loop for loop in self._turns if loop < block.rank]:
            del self._turns[left]
        if block.loop_line is None:
            return
        machine, body = self._machine, self._visits[block.successors[0] : block.rank + 1]
        registers = [machine.registers[index] for index in block.live]
        now = _Turn(
            machine.lanes.size, registers, self._comparisons.copy(), body.copy(), len(self._accesses), machine.work
        )
        turns = self._turns.setdefault(block.rank, [])
        if turns and turns[0].lanes != now.lanes:
            turns.clear()
        turns.append(now)
        first, window = turns[0], len(turns) - 1
        if window not in _WINDOWS:
            return
        work, last_turn = now.work - first.work, now.visits - turns[-2].visits
        is_regular = (now.visits - first.visits == window * last_turn).all()
        if (
            not is_regular
            and window >= _WINDOWS[2]
            and (now.visits - turns[window // 2].visits == window // 2 * last_turn).all()
        ):
            first, window, is_regular = turns[window // 2], window // 2, True  # what was irregular is over
        if len(turns) > _WINDOWS[-1] or work > (_ENOUGH_WORK if is_regular else _TOO_MUCH_WORK):
            skipped = self._turns_left(first, turns[-2], now, window) - 2
            if skipped >= _WINDOWS[0] and self._advance(block, first, turns[-2], window, skipped):
                body += (now.visits - first.visits) * (skipped / window)
                self._skips.append(Skip(first.accesses, now.accesses, 1 + skipped / window))
            turns.clear()

    def _turns_left(self, first: _Turn, before: _Turn, now: _Turn, window: int) -> int:
        """Return the turns until a comparison that moves in equal steps changes, or 0 if none will."""
        on, found = self._machine.lanes.on, []
        for key, operands in now.comparisons.items():
            if key in first.comparisons and operands is not before.comparisons[key]:
                start, last, gap = (
                    _widened(left) - _widened(right)
                    for left, right in (first.comparisons[key], before.comparisons[key], operands)
                )
                step = gap - last
                closes = on & (step != 0) & (np.sign(gap) != np.sign(step))
                if closes.any() and not (on & (gap - start != window * step)).any():
                    found.append(np.where(closes, abs(gap) // np.where(closes, abs(step), 1), 1 << 40).min())
        return int(min(found, default=0))

    def _advance(self, latch: BasicBlock, first: _Turn, before: _Turn, window: int, turns: int) -> bool:
        """Move the registers on by so many turns, and return whether any moved. A counter in memory cannot be."""
        registers, on, moved = self._machine.registers, self._machine.lanes.on, False
        for index, *earlier in zip(latch.live, first.registers, before.registers, strict=True):
            values = (*earlier, registers[index])
            kinds = {each.dtype.kind for each in values}
            if registers[index] is not earlier[0] and (kinds <= {"u", "i"} or kinds == {"f"}):
                start, last, now = values if kinds == {"f"} else map(bits_of, values)
                step, times = now - last, np.array([window, turns]).astype(now.dtype)
                if not (on & (now - start != times[0] * step)).any():
                    registers[index] = now + times[1] * step
                    moved |= bool((on & (step != 0)).any())
        return moved


def _widened(value: Value) -> Value:
    return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
