"""Find the ways out of a kernel's loops, and the comparisons of integers that decide them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autograder.devices.simulator.instructions.compare import INTEGER_COMPARISONS
from autograder.devices.simulator.operands import Instruction, Operand, Register
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.values import DTYPES, Value, is_integer


@dataclass(frozen=True)
class Loop:
    blocks: Sequence[BasicBlock]  # the last closes a turn

    def __contains__(self, rank: int) -> bool:
        return self.blocks[0].rank <= rank <= self.blocks[-1].rank

    @property
    def ways_out(self) -> list[BasicBlock]:
        return [block for block in self.blocks if not all(rank in self for rank in block.successors)]


@dataclass(frozen=True)
class ExitTest:
    """A comparison that ends a loop, with one of its sides taken for the counter."""

    counter: Operand
    limit: Operand
    kind: str
    before: list[Instruction]  # in its basic block
    relation: str
    is_swapped: bool
    leaves_if: bool

    def stays(self, counter: Value, limit: Value) -> Value:
        sides = (limit, counter) if self.is_swapped else (counter, limit)
        return INTEGER_COMPARISONS[self.relation](*sides) != self.leaves_if


def loops(blocks: Sequence[BasicBlock]) -> Iterator[Loop]:
    return (Loop(blocks[x.successors[0] : x.rank + 1]) for x in blocks if x.loop_line is not None)


def written_in(blocks: Sequence[BasicBlock]) -> set[int]:
    return {register for block in blocks for each in block.body for register in each.registers()[1]}


def exit_tests(block: BasicBlock, loop: Loop) -> list[ExitTest]:
    """Return the block's comparison both ways round, or nothing if its branch is decided otherwise."""
    guard = block.ending.guard if block.ending and not block.is_switch else None
    before = up_to_its_write(guard, block.body)
    if not guard or not before or before[-1].name != "setp":
        return []
    *before, test = before
    _, relation, kind = (*test.opcode.split("."), "")[:3]
    is_plain = len(test.operands) == 3 and test.operands[0] == Register(guard.index, guard.size)
    if not is_plain or kind not in DTYPES or not is_integer(kind):
        return []
    (_, left, right), leaves_if = test.operands, (block.successors[0] not in loop) != guard.negated
    return [
        ExitTest(left, right, kind, before, relation, False, leaves_if),
        ExitTest(right, left, kind, before, relation, True, leaves_if),
    ]


def up_to_its_write(operand: Operand, body: Sequence[Instruction]) -> list[Instruction]:
    """Return the instructions up to the last that writes a register, or none if that one has a guard."""
    for index, instruction in reversed(list(enumerate(body))):
        if isinstance(operand, Register) and operand.index in instruction.registers()[1]:
            return [] if instruction.guard else list(body[: index + 1])
    return []
