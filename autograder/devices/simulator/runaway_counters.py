"""Find the loops whose counter is already past its limit, or steps over it, and gets there only by wrapping around.

A `do` loop that counts down from zero is one. Running it would only show that it is slow, as a right loop may be.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from autograder.devices.simulator.instructions.decoder import Reader, reader
from autograder.devices.simulator.loop_exits import ExitTest, Loop, exit_tests, loops, written_in
from autograder.devices.simulator.operands import Constant, Instruction, Operand, Register
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import DTYPES, Value, bits_of

_LEAST_TURNS = 1 << 20  # a counter with longer steps may be meant to wrap
_ADDITIONS = ("add.s32", "add.u32", "add.s64", "add.u64")

Sum = tuple[Register | Constant, ...]  # of what registers held when their basic block began


@dataclass(frozen=True)
class SteppedExit:
    """A loop's only exit, which compares a counter that moves by a fixed step with a fixed limit."""

    test: ExitTest
    counter: list[Reader]  # its terms
    limit: list[Reader]
    step: Reader

    def is_shut(self, registers: list[Value]) -> Value:
        """Return the lanes whose counter must cover half the range of its type, which is longer than any array."""
        counter, limit = (reduce(np.add, [read(registers) for read in terms]) for terms in (self.counter, self.limit))
        step, half = self.step(registers), 1 << 8 * limit.itemsize - 1
        distance = bits_of(np.where(step > 0, np.subtract(limit, counter), np.subtract(counter, limit)))
        length = bits_of(np.abs(step))
        stays_below, stays_above = self.test.stays(np.array([0, 1]), np.array([1, 0]))
        must_reach_it = np.where(step > 0, stays_below, stays_above) & self.test.stays(counter, limit)
        steps_over = stays_below & stays_above & (distance % np.maximum(length, 1) != 0)
        return must_reach_it & (length > 0) & (length <= half // _LEAST_TURNS) & ((distance >= half) | steps_over)


def stepped_exits(blocks: Sequence[BasicBlock], data: set[int]) -> dict[int, SteppedExit]:
    """Return, by its last rank, the exit of each loop that has just one, in the basic block that moves its counter.

    Neither the counter nor its limit is in a register of `data`.
    """
    found = {}
    for loop in loops(blocks):
        if len(ways_out := loop.ways_out) == 1:
            for test in exit_tests(ways_out[0], loop):
                is_known = data.isdisjoint(x.index for x in (test.counter, test.limit) if isinstance(x, Register))
                if is_known and (stepped := _exit(test, ways_out[0], loop)):
                    found[loop.blocks[-1].rank] = stepped
    return found


def _exit(test: ExitTest, block: BasicBlock, loop: Loop) -> SteppedExit | None:
    varying, size = written_in(loop.blocks), DTYPES[test.kind].itemsize

    def moving(terms: Sum) -> list[Register]:
        return [each for each in terms if isinstance(each, Register) and each.index in varying]

    counter, limit = _sum(test.counter, test.before), _sum(test.limit, test.before)
    if size < 4 or not limit or moving(limit) or len(moving(counter)) != 1:
        return None
    [register] = moving(counter)
    after, elsewhere = _sum(register, block.body), written_in([each for each in loop.blocks if each is not block])
    if len(after) != 2 or moving(after) != [register] or register.size != size or register.index in elsewhere:
        return None
    [step] = (each for each in after if each != register)
    counter_terms, limit_terms = ([reader(each, test.kind) for each in terms] for terms in (counter, limit))
    return SteppedExit(test, counter_terms, limit_terms, reader(step, f"s{8 * size}"))


def _sum(operand: Operand, body: Sequence[Instruction]) -> Sum:
    """Return the terms of an operand's value after these instructions, or none unless they only copy and add to it."""
    if not isinstance(operand, Register):
        return (operand,) if isinstance(operand, Constant) else ()
    for index, each in reversed(list(enumerate(body))):
        if operand.index in each.registers()[1]:
            if each.guard or each.operands[0] != operand or not (each.name == "mov" or each.opcode in _ADDITIONS):
                return ()
            parts = [_sum(source, body[:index]) for source in each.operands[1:]]
            return sum(parts, ()) if all(parts) else ()
    return (operand,)
