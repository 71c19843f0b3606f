"""Which of a kernel's atomics, and of its volatile, relaxed and acquiring loads, read another block's signals."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograder.devices.simulator.operands import Constant, Instruction


@dataclass(frozen=True)
class Polls:
    """Instructions that may reach global memory, by their lines of PTX."""

    used: frozenset[int]  # something reads their results
    compared: frozenset[int]  # their results may decide a branch, so they read a signal and not data
    reads_flags: bool  # one of them looks at memory that another block may not have written yet


def find_polls(instructions: Sequence[Instruction], has_waiting_loop: bool) -> Polls:
    read = {register for each in instructions for register in each.sources}
    polls = [each for each in instructions if each.polls and may_be_global(each) and _writes_any(each, read)]
    compared = _compared_registers(instructions) if polls else set()
    return Polls(
        frozenset(each.ptx_line for each in polls),
        frozenset(each.ptx_line for each in polls if _writes_any(each, compared)),
        any(has_waiting_loop or only_reads(each) for each in polls),
    )


def may_be_global(instruction: Instruction) -> bool:
    return not any(space in instruction.opcode for space in (".shared", ".local", ".param", ".const"))


def only_reads(instruction: Instruction) -> bool:
    """Return whether this is a load, or an atomic that stands for one, such as `atomicAdd(flag, 0)`."""
    is_neutral = instruction.operands[-1] == Constant(0) and any(x in instruction.opcode for x in (".add", ".or"))
    return instruction.name != "atom" or is_neutral


def _writes_any(instruction: Instruction, registers: set[int]) -> bool:
    return not registers.isdisjoint(instruction.registers()[1])


def _compared_registers(instructions: Sequence[Instruction]) -> set[int]:
    """Return the registers that reach a comparison, and those that are stored as they are for others to compare."""
    compared = {register for each in instructions if each.name in ("setp", "set", "brx") for register in each.sources}
    computing = [each for each in reversed(instructions) if each.name not in ("ld", "atom")]
    _add_sources(compared, computing)
    loads = [each.addresses[0].arrays for each in instructions if each.name == "ld" and _writes_any(each, compared)]
    arrays, stored = {array for each in loads for array in each}, set[int]()
    for each in instructions:
        if each.name == "st" and ".global" not in each.opcode:
            reached = each.addresses[0].arrays
            stored.update(each.sources if not reached or not arrays.isdisjoint(reached) else ())
    _add_sources(stored, [each for each in computing if each.name in ("mov", "cvt", "shr", "and", "bfe")])
    return compared | stored


def _add_sources(registers: set[int], instructions: Sequence[Instruction]) -> None:
    known = -1
    while len(registers) > known:
        known = len(registers)
        for each in instructions:
            registers.update(each.sources if _writes_any(each, registers) else ())
