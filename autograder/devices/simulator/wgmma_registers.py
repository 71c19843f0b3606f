"""Finds the instructions that may touch a wgmma's registers while it is in flight, and adds checks for them.

The compiler copies accumulators freely, in flight or not, and ptxas removes those copies. So a `mov` only passes the
danger on. It also drops the copy that would put the next A in place after a wait, and ptxas restores it. So a new A is
a fault only if a second wgmma starts on it before the first has ended.

Every path counts here, possible or not: the check reports a touch only if the wgmma is really unfinished.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autograder.devices.simulator.flow import Node
from autograder.devices.simulator.operands import Constant, Group, Instruction, Operand, Register

_OLDEST = 8  # groups beyond so many count as equally old
_COPIES = ("mov", "st.local", "st.param")  # the last two are the compiler's own ways to keep an array


class _Hold(NamedTuple):
    """A wgmma's claim on a register."""

    operand: int  # the first register of its sums or of its A, by which the running wgmma is found
    is_result: bool
    age: int  # the commits since it started
    rewritten_at: int = 0  # the line that has since put a new part of A there


_Holds = dict[int, frozenset[_Hold]]  # by register


def operand_key(operand: Operand) -> int | None:
    """Return the first register of a vector operand."""
    members = _members(operand)
    return members[0] if members else None


def add_register_checks(nodes: list[Node]) -> None:
    """Insert `wgmma.touch` into ranked basic blocks, in place."""
    if not any(each.key == "wgmma.mma_async" for node in nodes for each in node.body):
        return
    entering: dict[Node, _Holds] = {node: {} for node in nodes}
    bodies, stale = {}, set(nodes)
    while stale:
        node = next(node for node in nodes if node in stale)
        stale.remove(node)
        holds = dict(entering[node])
        bodies[node] = [each for instruction in node.body for each in (instruction, *_follow(instruction, holds))]
        for successor in node.successors:
            known = entering[successor]
            for register, held in holds.items():
                if not held <= (before := known.get(register, frozenset())):
                    known[register] = before | held
                    stale.add(successor)
    for node, body in bodies.items():
        node.body = body


def _members(operand: Operand) -> list[int]:
    return [each.index for each in operand.items if isinstance(each, Register)] if isinstance(operand, Group) else []


def _follow(instruction: Instruction, holds: _Holds) -> Iterator[Instruction]:
    """Update the holds for one instruction, and yield the checks that it needs."""
    key, operands = instruction.key, instruction.operands
    if key in ("wgmma.commit_group", "wgmma.wait_group"):
        if not instruction.guard:
            _age(instruction, holds)
    elif key == "wgmma.mma_async" and len(operands) > 1:
        sums, left = _members(operands[0]), _members(operands[1])
        yield from _check_reads(instruction, holds, left)
        for line in sorted({hold.rewritten_at for each in left for hold in holds.get(each, ())} - {0})[:1]:
            yield Instruction("wgmma.touch.writes", (Constant(left[0]),), line=line)
        holds.update(dict.fromkeys(sums, frozenset(_Hold(first, True, 0) for first in sums[:1])))
        holds.update(dict.fromkeys(left, frozenset(_Hold(first, False, 0) for first in left[:1])))
    elif holds:
        reads, writes = (replace(instruction, guard=None) if instruction.guard else instruction).registers()
        if not instruction.opcode.startswith(_COPIES):
            yield from _check_reads(instruction, holds, reads)
        copied = {hold for each in reads if key == "mov" for hold in holds.get(each, ()) if hold.is_result}
        for register in writes:
            before = holds.pop(register, frozenset())
            rewritten = {hold._replace(rewritten_at=instruction.line) for hold in before if not hold.is_result}
            if held := frozenset(copied | rewritten).union(before if instruction.guard else ()):
                holds[register] = held


def _age(instruction: Instruction, holds: _Holds) -> None:
    """Make all holds one group older at a commit, and drop those that a wait covers."""
    allowed = next((int(each.number) for each in instruction.operands if isinstance(each, Constant)), None)
    after = {
        held: frozenset(hold._replace(age=min(hold.age + 1, _OLDEST)) for hold in held)
        if allowed is None
        else frozenset(hold for hold in held if hold.age <= allowed)
        for held in set(holds.values())
    }
    for register, held in list(holds.items()):
        if after[held]:
            holds[register] = after[held]
        else:
            del holds[register]


def _check_reads(instruction: Instruction, holds: _Holds, reads: list[int]) -> Iterator[Instruction]:
    if found := {hold.operand for each in reads for hold in holds.get(each, ()) if hold.is_result}:
        yield Instruction("wgmma.touch.reads", tuple(map(Constant, sorted(found))), instruction.guard, instruction.line)
