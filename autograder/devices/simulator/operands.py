"""Instructions and their operands, once every name is resolved."""

import re
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.values import UNSIGNED, UnsupportedError, Value, integer


@dataclass(frozen=True)
class Register:
    index: int
    size: int  # bytes
    negated: bool = False  # a predicate written as !%p


@dataclass(frozen=True)
class Constant:
    number: int | np.floating

    def as_type(self, dtype: np.dtype) -> Value:
        if dtype.kind in "fb":
            return dtype.type(self.number)
        if isinstance(self.number, int):
            return integer(self.number, dtype)
        literal = self.number.astype(f"f{max(dtype.itemsize, 2)}")
        return integer(int(literal.view(UNSIGNED[literal.itemsize])), dtype)


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int


@dataclass(frozen=True)
class Group:
    """A vector {a, b}, a pair of results a|b, or a call's arguments (a, b)."""

    items: tuple["Operand", ...]


Operand = Register | Constant | Address | Group | None  # None is the discarded result, _

# Every other instruction writes its first operand.
_NO_RESULT = {"bra", "brx", "call", "nanosleep", "bar", "barrier"}
_POLLING = re.compile(r"atom\.|ld\..*(volatile|acquire|relaxed)")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...] = ()
    guard: Register | None = None
    line: int = 0
    targets: tuple[int, ...] = ()  # the labels that a branch can go to
    carry: Register | None = None  # the flag that add.cc writes and addc reads
    lacking: str = ""  # what the simulator would need in order to run it

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def is_barrier(self) -> bool:
        return self.name in ("bar", "barrier") and ".warp" not in self.opcode

    @property
    def is_warp_barrier(self) -> bool:
        return self.opcode == "bar.warp.sync"

    @property
    def polls(self) -> bool:
        """Whether it is meant to see what other threads write meanwhile."""
        return bool(_POLLING.match(self.opcode))

    @property
    def writes_memory(self) -> bool:
        return self.name == "atom" or (bool(self.operands) and isinstance(self.operands[0], Address))

    def registers(self) -> tuple[list[int], list[int]]:
        """The registers that it reads, and those that it writes."""
        has_result = self.name not in _NO_RESULT or ".red" in self.opcode
        results = 1 if has_result and self.operands and not isinstance(self.operands[0], Address) else 0
        reads, writes = _indices(self.operands[results:]), _indices(self.operands[:results])
        if self.carry:
            reads.append(self.carry.index)
            writes.append(self.carry.index)
        if self.guard:  # threads that skip the instruction keep their old results
            reads += [self.guard.index, *writes]
        return reads, writes


def _indices(operands: tuple[Operand, ...]) -> list[int]:
    found = []
    for operand in operands:
        if isinstance(operand, Register):
            found.append(operand.index)
        elif isinstance(operand, Address):
            found += _indices((operand.base,))
        elif isinstance(operand, Group):
            found += _indices(operand.items)
    return found


def literal(text: str) -> Constant:
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return Constant(np.uint32(int(text[2:], 16)).view(np.float32))
    if re.fullmatch(r"0[dD][0-9a-fA-F]{16}", text):
        return Constant(np.uint64(int(text[2:], 16)).view(np.float64))
    if re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", text):
        return Constant(np.float64(text))
    digits = text.removesuffix("U")
    try:
        return Constant(int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0))
    except ValueError:
        raise UnsupportedError(f"the operand `{text}`") from None
