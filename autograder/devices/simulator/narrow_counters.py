"""Find the loops that compare a narrow counter, such as a `short`, with a limit that it may be unable to reach.

The compiler keeps such a counter in a wider register, which takes too long to come back to an earlier value.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.instructions.decoder import Reader, reader
from autograder.devices.simulator.loop_exits import ExitTest, exit_tests, loops, up_to_its_write, written_in
from autograder.devices.simulator.operands import Constant, Instruction, Operand, Register
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import DTYPES, Value, is_integer

_NARROW = ("u8", "s8", "u16", "s16")


@dataclass(frozen=True)
class NarrowExit:
    test: ExitTest
    counter: range  # the values that it can hold
    limit: Reader

    def is_shut(self, registers: list[Value]) -> Value:
        """Return the lanes in which no value of the counter leaves. Trying its ends and the limit itself is enough."""
        limit, ends = self.limit(registers), (self.counter[0], self.counter[-1])
        tried = (np.clip(limit, *ends), *(np.array(end, limit.dtype) for end in ends))
        nearest, low, high = (self.test.stays(value, limit) for value in tried)
        return np.asarray(low & high & nearest)


def narrow_exits(blocks: Sequence[BasicBlock], data: set[int]) -> dict[int, list[NarrowExit]]:
    """Return, by its last rank, the exits of each loop that has no others. No limit is in a register of `data`."""
    found = {}
    for loop in loops(blocks):
        varying = data | written_in(loop.blocks)
        exits = [_exit(exit_tests(block, loop), varying) for block in loop.ways_out]
        if exits and all(exits):
            found[loop.blocks[-1].rank] = list(filter(None, exits))
    return found


def _exit(tests: Sequence[ExitTest], varying: set[int]) -> NarrowExit | None:
    for test in tests:
        values, fixed = _values(test.counter, test.before), _original(test.limit, test.before)
        held = np.iinfo(DTYPES[test.kind])
        fits = values and held.min <= values[0] and values[-1] <= held.max
        if values and fits and isinstance(fixed, Register) and fixed.index not in varying:
            return NarrowExit(test, values, reader(fixed, test.kind))
    return None


def _original(operand: Operand, body: Sequence[Instruction]) -> Operand:
    """Return what a register is a copy of, as of `%nctaid.x`, or else the register."""
    last = up_to_its_write(operand, body)[-1:]
    return last[0].operands[1] if last and last[0].name == "mov" and last[0].operands[0] == operand else operand


def _values(operand: Operand, body: Sequence[Instruction]) -> range | None:
    """Return the range of a register that has just been masked, or widened from a narrow type."""
    if not (before := up_to_its_write(operand, body)):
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
