"""Instructions and their operands, once every name is resolved."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import numpy as np

from autograder.devices.simulator.isa import TABLE, UNKNOWN, Spec, Trait, look_up
from autograder.devices.simulator.layout import is_local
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
    arrays: tuple[int, ...] = ()  # the shared arrays that it is known to point into, by their numbers in the layout
    coordinates: tuple["Operand", ...] = ()  # of [map, {x, y}]
    anchor: Register | None = None  # the pointer, loaded from memory, that it was computed from


@dataclass(frozen=True)
class Group:
    """A vector {a, b}, a pair of results a|b, or a call's arguments (a, b)."""

    items: tuple["Operand", ...]


Operand = Register | Constant | Address | Group | None  # None is the discarded result, _

_MASKED = ("shfl", "vote", "redux", "match", "elect", "bar")  # their last operand names the lanes that take part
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
    ptx_line: int = 0  # by which the machine code refers to it
    # These follow from the opcode.
    name: str = field(init=False, compare=False)
    key: str = field(init=False, compare=False)  # its row in the instruction table, or "" if it has none
    spec: Spec = field(init=False, compare=False)
    polls: bool = field(init=False, compare=False)  # it is meant to see what other threads write meanwhile

    def __post_init__(self) -> None:
        vars(self).update(_described(self.opcode))

    def has(self, trait: Trait) -> bool:
        return trait._name_ in self.spec.trait_names

    @property
    def is_warp_barrier(self) -> bool:
        return self.key == "bar.warp"

    @property
    def needs_whole_warp(self) -> bool:
        if self.name not in _MASKED or not self.has(Trait.CONVERGES):
            return self.has(Trait.CONVERGES)
        mask = self.operands[-1] if self.operands else None
        return isinstance(mask, Constant) and int(mask.number) % (1 << 32) == 0xFFFFFFFF

    @cached_property
    def addresses(self) -> list[Address]:
        return [operand for operand in self.operands if isinstance(operand, Address)]

    @property
    def writes_memory(self) -> bool:
        """Whether it may change memory or an mbarrier, as one that is not in the table is taken to."""
        return bool(self.addresses) and (not self.key or any(role in self.spec.roles for role in "SUB"))

    @property
    def reads_kernel_parameter(self) -> bool:
        """A function's parameters, unlike the kernel's, lie in local memory."""
        bases = [address.base for address in self.addresses] if ".param" in self.opcode else []
        return any(not (isinstance(base, Constant) and is_local(int(base.number))) for base in bases)

    @property
    def sources(self) -> list[int]:
        """The registers that it reads, without the results that its guard may leave as they were."""
        reads, writes = self._registers
        return reads[: len(reads) - len(writes)] if self.guard else reads

    def registers(self) -> tuple[list[int], list[int]]:
        """Return the registers that it reads, and those that it writes. The lists must not be changed.

        Under a guard, the reads end with the writes.
        """
        return self._registers

    @cached_property
    def _registers(self) -> tuple[list[int], list[int]]:
        spec, reads, writes = self.spec, list[int](), list[int]()
        for position, operand in enumerate(self.operands):
            role = "r" if isinstance(operand, Address) else spec.role(position)
            indices = [operand.index] if isinstance(operand, Register) else _indices((operand,))
            reads += indices * (role != "w")
            writes += indices * (role in "wx")
        if self.carry:
            reads.append(self.carry.index)
            writes.append(self.carry.index)
        if self.guard:  # threads that skip the instruction keep their old results
            reads += [self.guard.index, *writes]
        return reads, writes


@cache
def _described(opcode: str) -> dict[str, object]:
    name, key = opcode.partition(".")[0], look_up(opcode)
    return {"name": name, "key": key, "spec": TABLE.get(key, UNKNOWN), "polls": bool(_POLLING.match(opcode))}


def _indices(operands: tuple[Operand, ...]) -> list[int]:
    found = []
    for operand in operands:
        if isinstance(operand, Register):
            found.append(operand.index)
        elif isinstance(operand, Address):
            found += _indices((operand.base, operand.anchor, *operand.coordinates))
        elif isinstance(operand, Group):
            found += _indices(operand.items)
    return found


@lru_cache(maxsize=4096)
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
