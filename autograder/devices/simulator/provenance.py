"""Works out which shared arrays each address can have come from.

Shared arrays lie close together, as on a GPU, so an index that is far off lands in a neighbour. The address is checked
against the arrays that it was computed from instead. Registers are followed without regard to order. A pointer
that was loaded from memory is the anchor of the addresses computed from it, and its value names their array. An address
that may have come from anywhere else is checked against all arrays.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from autograder.devices.simulator.operands import Address, Constant, Group, Instruction, Operand, Register

_COPIES = {"mov": (1,), "cvt": (1,), "cvta": (1,), "mapa": (1,), "shfl": (1,), "selp": (1, 2)}  # by operand position
_SUMS = {"add": (1, 2), "or": (1, 2), "xor": (1, 2), "mad": (3,), "sub": (1,), "and": (1,)}
_STEPS = dict.fromkeys(("mov", "cvt", "cvta", "sub"), slice(1, 2)) | {"add": slice(1, 3), "mad": slice(3, 4)}
_Key = int | tuple[int]  # a register, or the address of a function's parameter


@dataclass(frozen=True)
class _Origin:
    arrays: frozenset[int] = frozenset()
    is_foreign: bool = False  # the value may be something else, such as an index

    def __or__(self, other: "_Origin") -> "_Origin":
        return _Origin(self.arrays | other.arrays, self.is_foreign or other.is_foreign)


_FOREIGN = _Origin(is_foreign=True)


def trace_arrays(instructions: list[Instruction], symbols: Mapping[int, int]) -> list[Instruction]:
    """Return the instructions with `Address.arrays` filled in. `symbols` gives the array of each symbol's register."""
    origins = defaultdict[_Key, _Origin](_Origin)
    written = {register for instruction in instructions for register in instruction.registers()[1]}
    for register in {register for each in instructions for register in each.registers()[0]} - written:
        origins[register] = _Origin(frozenset([symbols[register]])) if register in symbols else _FOREIGN
    changed = True
    while changed:
        changed = False
        for instruction in instructions:
            for key, origin in _results(instruction, origins):
                if (joined := origins[key] | origin) != origins[key]:
                    origins[key], changed = joined, True

    anchors = _anchors(instructions)

    def traced(operand: Operand) -> Operand:
        if not isinstance(operand, Address):
            return operand
        if not (origin := _origin(operand.base, origins)).is_foreign:
            return replace(operand, arrays=tuple(sorted(origin.arrays)))
        return replace(operand, anchor=anchors.get(operand.base))

    return [
        replace(each, operands=tuple(map(traced, each.operands))) if each.addresses else each for each in instructions
    ]


def _anchors(instructions: list[Instruction]) -> dict[Operand, Register]:
    """Return the loaded pointer behind each register that has just one. All on the way must be written only once."""
    writers = Counter(register for each in instructions for register in each.registers()[1])
    anchors: dict[Operand, Register] = {}
    for each in instructions:
        if each.guard or not (writes := each.registers()[1]) or any(writers[register] > 1 for register in writes):
            continue
        result = each.operands[0]
        if each.name == "ld" and not each.reads_kernel_parameter:
            loaded = result.items if isinstance(result, Group) else (result,)
            anchors.update({x: x for x in loaded if isinstance(x, Register) and x.size == 8})
        elif each.name in _STEPS and ".global" not in each.opcode:
            sources = [anchors[x] for x in each.operands[_STEPS[each.name]] if x in anchors]
            if len(sources) == 1:
                anchors[result] = sources[0]
    return anchors


def _origin(operand: Operand, origins: Mapping[_Key, _Origin]) -> _Origin:
    return origins[operand.index] if isinstance(operand, Register) else _FOREIGN


def _results(instruction: Instruction, origins: Mapping[_Key, _Origin]) -> Iterator[tuple[_Key, _Origin]]:
    name, operands, origin = instruction.name, instruction.operands, _FOREIGN
    positions = _COPIES.get(name) or _SUMS.get(name, ())
    terms = [_origin(operands[position], origins) for position in positions if position < len(operands)]
    if terms and name in _COPIES:
        origin = terms[0] | terms[-1]
    elif terms and _keeps_its_base(instruction, origins):
        origin = _Origin(terms[0].arrays | terms[-1].arrays, terms[0].is_foreign and terms[-1].is_foreign)
    elif ".param" in instruction.opcode and len(operands) == 2 and (parameter := _parameter(instruction)):
        if name == "st":
            yield parameter, _origin(operands[1], origins)
        elif not instruction.reads_kernel_parameter:
            origin = origins[parameter]
    results = instruction.registers()[1]
    yield from ((register, origin if len(results) == 1 or name == "shfl" else _FOREIGN) for register in results)


def _keeps_its_base(instruction: Instruction, origins: Mapping[_Key, _Origin]) -> bool:
    """Return whether a result can still be a pointer. A difference of two is not, and neither are low bits."""
    last = instruction.operands[-1]
    if instruction.name == "and":
        return isinstance(last, Constant) and bool(int(last.number) >> 17 & 1)
    return instruction.name != "sub" or not _origin(last, origins).arrays


def _parameter(instruction: Instruction) -> _Key | None:
    for address in instruction.addresses:
        if isinstance(address.base, Constant):
            return (int(address.base.number) + address.offset,)
    return None
