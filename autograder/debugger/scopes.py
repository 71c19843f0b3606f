"""Which C++ variables exist at each instruction of a debug build, and where their values are."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from autograder.debugger.cpp_types import type_name
from autograder.debugger.dwarf import Entry, Location, Tag, read_entries
from autograder.debugger.recording import TYPE_OF
from autograder.devices.simulator.isa import Trait
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.linker import LinkedCall, Linker
from autograder.devices.simulator.operands import Constant, Instruction, Register
from autograder.line_table import answer_files


class Binding(NamedTuple):
    """Lanes that run the instruction at `position` give a variable the value that a register has before or after it."""

    position: int
    register: int
    after: bool = True


@dataclass(eq=False)
class Variable:
    name: str
    line: int
    type: Entry
    span: range  # of its block
    bindings: list[Binding] = field(default_factory=list)
    memory: tuple[Region, int] | None = None  # or else it lies at an offset in local memory


@dataclass(eq=False)
class Call:
    """One copy of a function of the answer's."""

    function: str
    line: int  # of the call
    span: range
    variables: list[Variable] = field(default_factory=list)


class Scopes:
    def __init__(self, ptx: str, linked: Linker) -> None:
        self._linked, self.calls = linked, list[Call]()
        self._targets = linked.branch_targets()
        self._writers = defaultdict[int, list[int]](list)
        for position, instruction in enumerate(linked.instructions):
            for register in instruction.registers()[1]:
                self._writers[register].append(position)
        self._own_file, entries = min(answer_files(ptx, "cuda"), default=1), read_entries(ptx)
        functions = {each.get("symbol"): each for each in entries if each.tag == Tag.FUNCTION and each.get("low")}
        for call in linked.calls:
            if call.function in functions:
                self._visit(functions[call.function], call, None, call.span)
        self.calls.sort(key=lambda call: len(call.span))
        variables = [each for each in entries if each.tag == Tag.VARIABLE and each.get("name") and each.get("type")]
        self.shared_types: dict[str, Entry] = {
            each.get("name"): each.get("type") for each in variables if each.get("symbol")
        }
        for each in (each for each in variables if each.get("name").startswith(TYPE_OF)):
            self.shared_types[each.get("name").removeprefix(TYPE_OF)] = each.get("type").get("type")

    def stack(self, position: int) -> list[Call]:
        """Return the calls that an instruction is inside, innermost first."""
        return [call for call in self.calls if position in call.span]

    def _visit(self, entry: Entry, linked: LinkedCall, call: Call | None, span: range) -> None:
        """Collect the variables of a function or a block. `call` is None inside a library's function."""
        if entry.tag != Tag.FUNCTION:
            low, high = (self._linked.position_of(linked, entry.get(name, "")) for name in ("low", "high"))
            span = span if low is None or high is None else range(low, high)
        if entry.tag != Tag.BLOCK:
            is_own = entry.get("file") == self._own_file
            call = Call(entry.get("name", ""), entry.get("call_line", linked.line), span) if is_own else None
            self.calls += [call] if call else []
        for child in entry.children:
            if child.tag in (Tag.BLOCK, Tag.INLINED):
                self._visit(child, linked, call, span)
            elif call and _is_own_variable(child):
                variable = Variable(child.get("name"), child.get("line", 0), child.get("type"), span)
                if location := child.get("location"):
                    self._locate(variable, location, linked)
                elif type_name(variable.type) == "bool":
                    self._locate_flag(variable)
                call.variables.append(variable)

    def _locate_flag(self, variable: Variable) -> None:
        """Find a bool that the DWARF gives no place, if just one condition is widened to a byte on its line."""
        own = ((at, self._linked.instructions[at]) for at in variable.span)
        widened = [(at, x) for at, x in own if x.line == variable.line and x.opcode == "selp.u16" and _condition(x)]
        if len(widened) == 1:
            variable.bindings.append(Binding(widened[0][0], widened[0][1].registers()[1][0]))

    def _locate(
        self, variable: Variable, location: Location | list[tuple[str, str, Location]], call: LinkedCall
    ) -> None:
        if not isinstance(location, Location):
            for first, last, place in location:
                start, stop = (self._linked.position_of(call, label) for label in (first, last))
                if place and start is not None and (register := self._linked.register_of(call, place.register)):
                    variable.bindings += self._from(start, register.index)
                    variable.bindings += (x for x in self._writes(register.index) if start <= x.position < (stop or 0))
        elif register := self._linked.register_of(call, location.register):
            variable.bindings += self._writes(register.index)
        elif isinstance(region := call.symbols.get(location.symbol), Region):
            variable.memory = region, location.offset

    def _from(self, position: int, register: int) -> list[Binding]:
        """Return the binding for a label, which lanes pass on their way from one instruction to the next."""
        if position in self._targets or not position or self._linked.instructions[position - 1].has(Trait.BRANCHES):
            return [Binding(position, register, after=False)] if position else []
        return [Binding(position - 1, register)]

    def _writes(self, register: int) -> Iterator[Binding]:
        for position in self._writers[register]:
            if condition := _condition(self._linked.instructions[position]):  # a bool is widened only once it is used
                yield from self._writes(condition.index)
            else:
                yield Binding(position, register)


def _is_own_variable(entry: Entry) -> bool:
    """Return whether an entry is a variable of the answer's. A lambda, whose type has a mangled name, is left out."""
    if entry.tag not in (Tag.VARIABLE, Tag.PARAMETER) or not entry.get("type"):
        return False
    return not entry.get("name", TYPE_OF).startswith(TYPE_OF) and not type_name(entry.get("type")).startswith("_Z")


def _condition(instruction: Instruction) -> Register | None:
    """Return the predicate that an instruction turns into 1 or 0, if that is what it does."""
    widens = instruction.name == "selp" and instruction.operands[1:3] == (Constant(1), Constant(0))
    return instruction.operands[3] if widens and isinstance(instruction.operands[3], Register) else None
