"""Finds the instructions that may touch a wgmma's registers while it is in flight, and puts a check after each.

The compiler copies accumulators freely, in flight or not, and ptxas removes those copies. So a `mov` only passes the
danger on. Every path counts here, possible or not: the check reports a touch only if the wgmma is really unfinished.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autograder.devices.simulator.flow import Node
from autograder.devices.simulator.operands import Constant, Group, Instruction, Operand, Register

_OLDEST = 8  # groups beyond so many count as equally old


class _Hold(NamedTuple):
    """A wgmma's claim on a register."""

    operand: int  # the first register of its sums or of its A, by which the running wgmma is found
    is_result: bool
    age: int  # the commits since it started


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
        yield from _checks(instruction, holds, reads=left, writes=[])
        holds.update(dict.fromkeys(sums, frozenset(_Hold(first, True, 0) for first in sums[:1])))
        holds.update(dict.fromkeys(left, frozenset(_Hold(first, False, 0) for first in left[:1])))
    elif holds:
        reads, writes = replace(instruction, guard=None).registers()
        if key == "mov":
            yield from _checks(instruction, holds, reads=[], writes=writes if reads else [])
        elif not instruction.opcode.startswith(("st.local", "st.param")):  # the compiler's own way to keep an array
            yield from _checks(instruction, holds, reads, writes)
        copied = frozenset(hold for each in reads if key == "mov" for hold in holds.get(each, ()) if hold.is_result)
        for register in writes:
            before = holds.pop(register, frozenset())
            if held := copied | before if instruction.guard else copied:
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


def _checks(instruction: Instruction, holds: _Holds, reads: list[int], writes: list[int]) -> Iterator[Instruction]:
    for verb, registers in (("reads", reads), ("writes", writes)):
        found = {
            hold.operand for each in registers for hold in holds.get(each, ()) if hold.is_result == (verb == "reads")
        }
        if found:
            operands = tuple(map(Constant, sorted(found)))
            yield Instruction(f"wgmma.touch.{verb}", operands, instruction.guard, instruction.line)
