"""Find the loops that compare a narrow counter, such as a `short`, with a limit that it may be unable to reach.

The compiler keeps such a counter in a wider register, which takes too long to come back to an earlier value.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.flow import holding_data
from autograder.devices.simulator.instructions.compare import INTEGER_COMPARISONS, Comparison
from autograder.devices.simulator.instructions.decoder import Reader, reader
from autograder.devices.simulator.operands import Constant, Instruction, Operand, Register
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import DTYPES, Value, is_integer

_NARROW = ("u8", "s8", "u16", "s16")


@dataclass(frozen=True)
class Exit:
    """A way out of a loop, taken if `compare(counter, limit)` equals `leaves_if`."""

    counter: range  # the values that it can hold
    limit: Reader
    compare: Comparison
    leaves_if: bool

    def is_shut(self, registers: list[Value]) -> Value:
        """Return the lanes in which no value of the counter leaves. Trying its ends and the limit itself is enough."""
        limit, ends = self.limit(registers), (self.counter[0], self.counter[-1])
        tried = (np.clip(limit, *ends), *(np.array(end, limit.dtype) for end in ends))
        nearest, low, high = (self.compare(value, limit) != self.leaves_if for value in tried)
        return np.asarray(low & high & nearest)


def narrow_exits(blocks: Sequence[BasicBlock]) -> dict[int, list[Exit]]:
    """Return, by its last rank, the exits of each loop that has no others. No limit among them comes from memory."""
    data = holding_data([each for block in blocks for each in block.body])
    found = {}
    for latch in (block for block in blocks if block.loop_line is not None):
        loop = range(latch.successors[0], latch.rank + 1)
        varying = data.union(*(each.registers()[1] for rank in loop for each in blocks[rank].body))
        ways_out = [blocks[rank] for rank in loop if not all(each in loop for each in blocks[rank].successors)]
        exits = [_exit(block, loop, varying) for block in ways_out]
        if exits and all(exits):
            found[latch.rank] = list(filter(None, exits))
    return found


def _exit(block: BasicBlock, loop: range, varying: set[int]) -> Exit | None:
    guard = block.ending.guard if block.ending and not block.is_switch else None
    before = _up_to_its_write(guard, block.body)
    if not guard or not before or before[-1].name != "setp":
        return None
    *before, test = before
    _, relation, kind = (*test.opcode.split("."), "")[:3]
    if kind not in DTYPES or not is_integer(kind) or len(test.operands) != 3 or test.operands[0] != _plain(guard):
        return None
    compare, leaves_if = INTEGER_COMPARISONS[relation], (block.successors[0] not in loop) != guard.negated
    for counter, limit, order in (
        (*test.operands[1:], compare),
        (*test.operands[:0:-1], lambda counter, limit: compare(limit, counter)),
    ):
        values, fixed = _values(counter, before), _original(limit, before)
        held = np.iinfo(DTYPES[kind])
        fits = values and held.min <= values[0] and values[-1] <= held.max
        if values and fits and isinstance(fixed, Register) and fixed.index not in varying:
            return Exit(values, reader(fixed, kind), order, leaves_if)
    return None


def _plain(register: Register) -> Register:
    return Register(register.index, register.size)


def _up_to_its_write(operand: Operand, body: Sequence[Instruction]) -> list[Instruction]:
    """Return the instructions up to the last that writes a register, or none if that one has a guard."""
    for index, instruction in reversed(list(enumerate(body))):
        if isinstance(operand, Register) and operand.index in instruction.registers()[1]:
            return [] if instruction.guard else list(body[: index + 1])
    return []


def _original(operand: Operand, body: Sequence[Instruction]) -> Operand:
    """Return what a register is a copy of, as of `%nctaid.x`, or else the register."""
    last = _up_to_its_write(operand, body)[-1:]
    return last[0].operands[1] if last and last[0].name == "mov" and last[0].operands[0] == operand else operand


def _values(operand: Operand, body: Sequence[Instruction]) -> range | None:
    """Return the range of a register that has just been masked, or widened from a narrow type."""
    if not (before := _up_to_its_write(operand, body)):
        return None
    *before, last = before
    name, *kinds = last.opcode.split(".")
    if name == "and" and isinstance(mask := last.operands[2], Constant) and isinstance(mask.number, int):
        return range(mask.number + 1) if 0 < mask.number < 1 << 16 else None
    if name == "cvt" and len(kinds) == 2 and is_integer(kinds[0]) and kinds[1] in _NARROW:
        held = np.iinfo(DTYPES[kinds[1]])
        inner = _values(last.operands[1], before)
        is_widened = DTYPES[kinds[0]].itemsize > DTYPES[kinds[1]].itemsize
        is_kept = inner and held.min <= inner[0] and inner[-1] <= held.max
        return (inner if is_kept else range(held.min, held.max + 1)) if is_widened else None
    return None
