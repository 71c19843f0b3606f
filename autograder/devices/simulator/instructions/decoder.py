"""What every family of instructions uses to take an instruction apart and to reach its operands."""

from collections.abc import Callable

from autograder.devices.simulator.isa import TABLE
from autograder.devices.simulator.layout import ROW_ALIGNMENT
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.operands import Constant, Group, Instruction, Operand, Register
from autograder.devices.simulator.values import DTYPES, UNSIGNED, UnsupportedError, Value, bits_of, is_integer
from autograder.devices.simulator.waiting import Wait

Reader = Callable[[list[Value]], Value]
Writer = Callable[[list[Value], Value], None]
Family = Callable[["Decoder"], Step]

SIMPLE: Cost = (1_500, 0.5)
COMPOUND: Cost = (6_000, 4)
ELABORATE: Cost = (30_000, 25)

_FAMILIES: dict[tuple[str, str], tuple[Family, Cost]] = {}


def decodes(*names: str, on: str = "any", cost: Cost = SIMPLE) -> Callable[[Family], Family]:
    """Register the decoder of these table keys, for "integer" or "float" types or for any."""

    def register(family: Family) -> Family:
        assert TABLE.keys() >= set(names), names
        _FAMILIES.update({(name, on): (family, cost) for name in names})
        return family

    return register


class Decoder:
    """A family takes the modifiers that it understands. One that is left over makes the instruction unsupported."""

    def __init__(self, instruction: Instruction, result_is_used: bool) -> None:
        self.instruction = instruction
        self.name = instruction.key
        self._modifiers = instruction.opcode.split(".")
        for word in self.name.split(".") if self.name else ():
            self._modifiers.remove(word)
        self.operands = instruction.operands
        self.line = instruction.line
        self.result_is_used = result_is_used
        self.cost = SIMPLE
        self.shared_store_width = ROW_ALIGNMENT  # lowered by an instruction that may write less to shared memory
        self.async_widths: tuple[int, ...] = ()  # of the pieces of shared memory in its extents
        self.wait: Wait | None = None  # set by an instruction that blocks

    def build(self) -> Step:
        on = "integer" if any(modifier in DTYPES and is_integer(modifier) for modifier in self._modifiers) else "float"
        found = _FAMILIES.get((self.name, on)) or _FAMILIES.get((self.name, "any"))
        if not found:
            raise UnsupportedError
        family, self.cost = found
        step = family(self)
        if self._modifiers:
            raise UnsupportedError
        return step

    def choice(self, *options: str) -> str:
        """Take the first modifier that is one of `options`; "" if there is none."""
        for modifier in self._modifiers:
            if modifier in options:
                self._modifiers.remove(modifier)
                return modifier
        return ""

    def one_of(self, *options: str) -> str:
        if chosen := self.choice(*options):
            return chosen
        raise UnsupportedError

    def flag(self, name: str) -> bool:
        return bool(self.choice(name))

    def kind(self) -> str:
        """Take the next type."""
        return self.one_of(*DTYPES)

    def ignore(self, *prefixes: str) -> None:
        """Drop hints that cannot change a result here, such as cache policies."""
        self._modifiers = [modifier for modifier in self._modifiers if modifier.partition("::")[0] not in prefixes]

    def sources(self, *kinds: str) -> list[Reader]:
        """Return readers for all operands after the first."""
        if len(self.operands) != 1 + len(kinds):
            raise UnsupportedError
        return [reader(operand, kind) for operand, kind in zip(self.operands[1:], kinds, strict=True)]

    def compute(self, function: Callable[..., Value], result: str, *kinds: str) -> Step:
        """Return the step `result = function(*sources)`. The common shapes are spelled out, for speed."""
        sources, target = self.sources(*kinds), self.operands[0]
        if isinstance(target, Register) and target.size == DTYPES[result].itemsize and len(sources) <= 3:
            index, first, second, last = target.index, sources[0], sources[len(sources) // 2], sources[-1]

            def unary(machine: Machine) -> None:
                registers = machine.registers
                registers[index] = function(first(registers))

            def binary(machine: Machine) -> None:
                registers = machine.registers
                registers[index] = function(first(registers), second(registers))

            def ternary(machine: Machine) -> None:
                registers = machine.registers
                registers[index] = function(first(registers), second(registers), last(registers))

            return (unary, binary, ternary)[len(sources) - 1]
        write = writer(target, result)

        def general(machine: Machine) -> None:
            registers = machine.registers
            write(registers, function(*[source(registers) for source in sources]))

        return general


def constant(operand: Operand) -> int:
    if not isinstance(operand, Constant):
        raise UnsupportedError
    return int(operand.number)


def items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


def reader(operand: Operand, kind: str) -> Reader:
    """Return a function that reads an operand as `kind`. A wider register gives its low bits."""
    dtype = DTYPES[kind]
    if isinstance(operand, Group) and len(operand.items) == 1:
        operand = operand.items[0]
    if isinstance(operand, Constant):
        number = operand.as_type(dtype)
        return lambda _: number
    if not isinstance(operand, Register) or operand.size < dtype.itemsize:
        raise UnsupportedError
    index = operand.index
    if operand.negated:
        return lambda registers: ~registers[index]
    if operand.size > dtype.itemsize:
        return lambda registers: bits_of(registers[index]).astype(UNSIGNED[dtype.itemsize]).view(dtype)

    def read(registers: list[Value]) -> Value:
        value = registers[index]
        return value if value.dtype is dtype else value.view(dtype)

    return read


def writer(operand: Operand, kind: str) -> Writer:
    """Return a function that writes a value of `kind`. A wider register gets it extended, by its sign if it has one."""
    dtype = DTYPES[kind]
    if operand is None:
        return lambda registers, value: None
    if not isinstance(operand, Register) or operand.size < dtype.itemsize:
        raise UnsupportedError
    index, wide = operand.index, UNSIGNED[operand.size]

    def write(registers: list[Value], value: Value) -> None:
        registers[index] = value

    def extend(registers: list[Value], value: Value) -> None:
        registers[index] = (value if dtype.kind == "i" else bits_of(value)).astype(wide)

    return write if operand.size == dtype.itemsize else extend
