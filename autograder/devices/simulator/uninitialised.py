"""Finds the registers of CUDA C++ variables that may be used with no first value.

They start as NaN, which usually shows in the result. It does not in integer arithmetic, nor in a maximum or a minimum,
which drops a NaN. Such registers count as undefined values, and are reported if the result depends on them.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from autograder.devices.simulator.flow import Node
from autograder.devices.simulator.operands import Constant, Instruction, Operand
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.values import Value, integer
from autograder.findings import AnswerError, Site, fault

_DROP_A_NAN = ("max", "min")
_SPREAD = 0x0123_0123_0123_0123  # times a register's number, it makes fillers differ, so that two do not cancel
_LOW_BITS = 0x03FF_03FF_03FF_03FF  # of every type's significand


def doubtful_registers(nodes: Sequence[Node], kinds: Sequence[str], given: Collection[int]) -> dict[int, int]:
    """Return each such register with the first line that reads it. `given` are those that the hardware sets."""
    instructions = [instruction for node in nodes for instruction in node.body]
    written = {register for each in instructions for register in each.registers()[1]}
    guarded = {register for each in instructions if each.guard for register in each.registers()[1]}
    compares = any(each.name in _DROP_A_NAN and ".f" in each.opcode for each in instructions)
    unset = {x for x in nodes[0].live - guarded if x not in given and kinds[x] != "pred"}
    unset = {x for x in unset if x not in written or (compares and kinds[x] == "f32")}
    if unset and any(each.key == "wgmma.mma_async" for each in instructions):
        unset &= _used_from_the_start(nodes, _false_predicates(instructions))
    return {
        x: each.line for each in reversed(instructions) if not each.carry for x in each.registers()[0] if x in unset
    }


def _false_predicates(instructions: Sequence[Instruction]) -> set[Operand]:
    """Return the operands that are always 0 or false, as a `scale-d` that inline PTX gets from a constant is."""
    writers = Counter(register for each in instructions for register in each.registers()[1])
    zeros: set[Operand] = {Constant(0)}
    for each in instructions:
        is_plain = each.opcode.startswith(("mov.", "setp.ne.")) and not each.guard
        if is_plain and zeros.issuperset(each.operands[1:]) and all(writers[x] == 1 for x in each.registers()[1]):
            zeros.add(each.operands[0])
    return zeros


def _used_from_the_start(nodes: Sequence[Node], false: Collection[Operand]) -> set[int]:
    """Return the live registers, without those that are only copied, or given to a wgmma that overwrites its sums."""
    used: dict[Node, set[int]] = {node: set() for node in nodes}
    changed = True
    while changed:
        changed = False
        for node in reversed(nodes):
            live = set(node.ending.registers()[0] if node.ending else ()).union(*map(used.__getitem__, node.successors))
            for each in reversed(node.body):
                reads, writes = each.registers()
                if each.name != "mov" or not live.isdisjoint(writes):
                    overwrites = each.key == "wgmma.mma_async" and any(x in false for x in each.operands[3:4])
                    live.difference_update(writes)
                    live.update(reads[len(writes) :] if overwrites else reads)
            changed |= live != used[node]
            used[node] = live
    return used[nodes[0]]


def start_undefined(registers: list[Value], doubtful: dict[int, int], undefined: UndefinedValues) -> None:
    """Note these registers as undefined, and in a rerun give them the filler."""
    for index, line in doubtful.items():
        undefined.note(("register", line), partial(_fault, line))
        if ("register", line) in undefined.filled:
            dtype = np.dtype(f"u{registers[index].itemsize}")
            registers[index] = integer(undefined.filler ^ index * _SPREAD & _LOW_BITS, dtype)


def _fault(line: int) -> AnswerError:
    return fault(
        "wrong_value",
        "Your result depends on a variable that has no first value, or on an element beyond a small array.",
        Site(part="cuda", line=line, note="it is used here"),
        advice="C++ gives a variable no value of its own. Start a sum at 0 and a maximum at -INFINITY.",
        cause="uninitialised",
    )
