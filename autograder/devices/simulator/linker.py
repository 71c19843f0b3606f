"""One kernel as a flat list of instructions: calls inlined, registers numbered, variables given addresses."""

import re
from collections import ChainMap
from dataclasses import dataclass, field, replace
from itertools import count

from autograder.devices.simulator.isa import Trait
from autograder.devices.simulator.layout import Layout, Region
from autograder.devices.simulator.operands import Address, Constant, Group, Instruction, Operand, Register, literal
from autograder.devices.simulator.parser import (
    BranchTargets,
    Declaration,
    Label,
    Module,
    Registers,
    Scope,
    Statement,
)
from autograder.devices.simulator.provenance import trace_arrays
from autograder.devices.simulator.values import DTYPES, WARP, UnsupportedError
from autograder.findings import called_from

SPECIAL_REGISTERS = frozenset(
    [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
    + [f"%{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xyz"]
    + [f"%lanemask_{relation}" for relation in ("eq", "lt", "le", "gt", "ge")]
    + ["%laneid", "%warpid", "%dynamic_smem_size", "%cluster_ctarank", "%cluster_nctarank", "%globaltimer"]
    + ["%clock64"]
)
_CLOCKS, _TICK = ("%clock", "%clock64"), 1000
_BUILT_IN_CALLS = ("vprintf", "__assertfail")
_CARRYING = re.compile(r"(addc|subc|madc)\.|.*\.cc\.")
_MAX_INSTRUCTIONS = 200_000  # inlining can grow a program exponentially


@dataclass(frozen=True)
class _Family:
    """A declaration such as %r<100>, whose members are numbered when they are first used."""

    kind: str
    members: dict[str, Register]


@dataclass(frozen=True)
class _SharedArray:
    number: int


_Names = ChainMap[str, Register | _Family | Region | _SharedArray | tuple[int, ...]]  # a tuple holds labels


@dataclass(frozen=True)
class _Frame:
    callers: tuple[str, ...]
    return_label: int | None
    line: int  # of the call, which stands in for lines outside the answer
    symbols: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class LinkedCall:
    """One copy of a function among a kernel's instructions."""

    function: str
    line: int  # of the call
    span: range
    symbols: dict[str, object]  # what the names in its PTX stand for


class Linker:
    """Links on construction; the public attributes are the result."""

    def __init__(self, module: Module, entry: str) -> None:
        self.instructions: list[Instruction] = []
        self.labels: dict[int, int] = {}  # label -> index of the instruction that follows it
        self.register_kinds: list[str] = []
        self.special: dict[str, Register] = {}
        # By array and offset. Each block of a cluster has addresses of its own, so they are not constants.
        self.shared_symbols: dict[tuple[int, int], Register] = {}
        self.calls: list[LinkedCall] = []  # each after those inside it, and so the kernel's own last
        self.layout = Layout()
        self.initial: dict[Region, bytes] = {}
        self._module = module
        self._variables: dict[str, Region | _SharedArray] = {}
        self._locals: dict[tuple[str, Declaration], Region] = {}
        self._new_label = count().__next__
        self._carry = self._new_register("u32")
        kernel = module.functions[entry]
        self.parameters = [self.layout.place(parameter, "param") for parameter in kernel.parameters]
        names: _Names = ChainMap({p.name: region for p, region in zip(kernel.parameters, self.parameters, strict=True)})
        self._function(kernel.body, names, _Frame((entry,), None, 0))
        self.instructions.append(Instruction("exit"))
        self.instructions = _with_barrier_0_shared(self.instructions)
        arrays = {register.index: number for (number, _), register in self.shared_symbols.items()}
        if len(set(arrays.values())) > 1:
            self.instructions = trace_arrays(self.instructions, arrays)

    def branch_targets(self) -> set[int]:
        """Return the indices of the instructions that some branch goes to."""
        return {self.labels[label] for each in self.instructions for label in each.targets}

    def register_of(self, call: LinkedCall, name: str) -> Register | None:
        family = call.symbols.get(name.rstrip("0123456789") + "<")
        return family.members.get(name) if isinstance(family, _Family) else None

    def position_of(self, call: LinkedCall, label: str) -> int | None:
        """Return the index of the instruction that follows a label."""
        labels = call.symbols.get(label)
        return self.labels.get(labels[0]) if isinstance(labels, tuple) else None

    def _function(self, body: Scope, names: _Names, frame: _Frame) -> None:
        start = len(self.instructions)
        self._scope(body, names, frame)
        symbols = {**frame.symbols, **names.maps[0]}
        self.calls.append(LinkedCall(frame.callers[-1], frame.line, range(start, len(self.instructions)), symbols))

    def _scope(self, scope: Scope, outer: _Names, frame: _Frame) -> None:
        labels = {item.name: self._new_label() for item in scope.items if isinstance(item, Label)}
        names = outer.new_child({name: (label,) for name, label in labels.items()})
        for before, item in zip([None, *scope.items], scope.items, strict=False):
            if isinstance(item, BranchTargets) and isinstance(before, Label):
                names[before.name] = tuple(self._targets(name, names)[0] for name in item.labels)
        for item in scope.items:
            if isinstance(item, Statement):
                self._statement(item, names, frame)
            elif isinstance(item, Scope):
                self._scope(item, names, frame)
            elif isinstance(item, Label):
                self._mark(labels[item.name])
            elif isinstance(item, Registers) and item.kind in DTYPES:
                for name in item.names:
                    names[name] = _Family(item.kind, {}) if name.endswith("<") else self._new_register(item.kind)
            elif isinstance(item, Declaration) and item.space in ("local", "param"):
                names[item.name] = self._local(item, frame.callers[-1])  # a call's arguments are the thread's own too
            elif isinstance(item, Declaration):  # one copy, however often the function is inlined
                names[item.name] = self._variable(item, f"{frame.callers[-1]}.{item.name}")
        frame.symbols.update(names.maps[0])

    def _statement(self, statement: Statement, names: _Names, frame: _Frame) -> None:
        instruction = Instruction(statement.opcode, line=called_from(statement.line, frame.line) or frame.line)
        name, texts = instruction.name, statement.operands
        guard = self._operand(statement.guard, names) if statement.guard else None
        assert guard is None or isinstance(guard, Register)
        skip = self._new_label()
        if (
            guard
            and name != "bra"
            and (name == "call" or instruction.has(Trait.BRANCHES) or instruction.has(Trait.BLOCKS))
        ):
            # Whatever starts or ends a basic block is branched around, so that only `bra` is ever conditional.
            self._jump(skip, instruction.line, replace(guard, negated=not guard.negated))
            guard = None
        try:
            if name == "call":
                self._call(statement, names, replace(frame, line=instruction.line))
            elif name == "mov" and texts[-1] in _CLOCKS:
                self._read_clock(replace(instruction, guard=guard), self._operand(texts[0], names), names)
            elif name == "ret" and frame.return_label is not None:
                self._jump(frame.return_label, instruction.line)
            else:
                targets = self._targets(texts[-1], names) if name in ("bra", "brx") else ()
                operands = tuple(self._operand(text, names) for text in (texts[:-1] if targets else texts))
                carry = self._carry if _CARRYING.match(statement.opcode) else None
                self.instructions.append(
                    Instruction(
                        statement.opcode, operands, guard, instruction.line, targets, carry, ptx_line=statement.ptx_line
                    )
                )
        except UnsupportedError as error:
            self.instructions.append(Instruction("unsupported", (), guard, instruction.line, lacking=str(error)))
        self._mark(skip)

    def _read_clock(self, move: Instruction, result: Operand, names: _Names) -> None:
        """Each thread has a clock of its own, which moves only when it is read. So a loop that waits for it ends."""
        clock = self._register("%clock64", names)
        self.instructions.append(replace(move, opcode="add.u64", operands=(clock, clock, Constant(_TICK))))
        self.instructions.append(replace(move, operands=(result, clock)))

    def _call(self, statement: Statement, names: _Names, frame: _Frame) -> None:
        texts = statement.operands
        result_text, name, argument_text, *_ = (*texts, "()") if texts[0].startswith("(") else ("()", *texts, "()")
        if name in _BUILT_IN_CALLS:
            operands = (self._operand(result_text, names), self._operand(argument_text, names))
            self.instructions.append(Instruction(f"call.{name}", operands, line=frame.line))
            return
        if name not in self._module.functions:
            raise UnsupportedError("a call through a function pointer" if "%" in name else f"the function `{name}`")
        if name in frame.callers:
            raise UnsupportedError("a function that calls itself")
        if len(self.instructions) > _MAX_INSTRUCTIONS:
            raise UnsupportedError("this many nested calls")
        function = self._module.functions[name]
        actual = re.findall(r"[^(),]+", result_text + argument_text)
        formal = function.results + function.parameters
        if len(actual) != len(formal) or not all(isinstance(names.get(text), Region) for text in actual):
            raise UnsupportedError(f"the way that `{name}` is called")
        inner: _Names = ChainMap({parameter.name: names[text] for parameter, text in zip(formal, actual, strict=True)})
        end = self._new_label()
        self._function(function.body, inner, _Frame((*frame.callers, name), end, frame.line))
        self._mark(end)

    def _operand(self, text: str, names: _Names) -> Operand:
        if text[0] in "{(" or "|" in text:
            return Group(tuple(self._operand(item, names) for item in re.findall(r"[^{}(),|]+", text)))
        if text[0] == "[":
            address, _, coordinates = text[1:-1].partition(",")
            base, _, offset = address.partition("+")
            box = tuple(self._operand(item, names) for item in re.findall(r"[^{},]+", coordinates))
            return Address(self._operand(base, names), int(literal(offset or "0").number), coordinates=box)
        if text[0] in "-0123456789":
            return literal(text)
        if text[0] == "!" and isinstance(predicate := self._operand(text[1:], names), Register):
            return replace(predicate, negated=True)
        if text == "_":
            return None
        return self._register(text, names) or self._symbol(text, names)

    def _register(self, name: str, names: _Names) -> Register | None:
        if isinstance(register := _meaning(name, names), Register):
            return register
        family = _meaning(name.rstrip("0123456789") + "<", names)
        if name in SPECIAL_REGISTERS:
            family = _Family("u64" if name in ("%globaltimer", "%clock64") else "u32", self.special)
        if not isinstance(family, _Family):
            return None
        if name not in family.members:
            family.members[name] = self._new_register(family.kind)
        return family.members[name]

    def _symbol(self, text: str, names: _Names) -> Constant | Register:
        name, _, offset = text.partition("+")
        if name == "WARP_SZ":
            return Constant(WARP)
        region = names.get(name)
        if region is None and name in self._module.variables:
            region = self._variable(self._module.variables[name], name)
        if name == "%reserved_smem_offset_1":
            region = self._variables.get(name) or _SharedArray(self.layout.place_reserved())
            self._variables[name] = region
        if isinstance(region, _SharedArray):
            key = region.number, int(literal(offset or "0").number)
            if key not in self.shared_symbols:
                self.shared_symbols[key] = self._new_register("u64")
            return self.shared_symbols[key]
        if not isinstance(region, Region):
            raise UnsupportedError("a function pointer" if name in self._module.functions else f"`{name}`")
        return Constant(region.address + int(literal(offset or "0").number))

    def _local(self, variable: Declaration, function: str) -> Region:
        """No function calls itself, so its calls can all use the same memory, as on a stack."""
        if (function, variable) not in self._locals:
            self._locals[function, variable] = self.layout.place(variable, "local")
        return self._locals[function, variable]

    def _variable(self, variable: Declaration, key: str) -> Region | _SharedArray:
        if key not in self._variables and variable.space == "shared":
            self._variables[key] = _SharedArray(self.layout.place_shared(variable))
        elif key not in self._variables:
            region = self._variables[key] = self.layout.place(variable, variable.space)
            try:
                self.initial[region] = b"".join(self._initial(text, variable.kind) for text in variable.initial)
            except UnsupportedError:
                del self._variables[key]  # so that every use of it is unsupported, not only the first
                raise
        return self._variables[key]

    def _initial(self, text: str, kind: str) -> bytes:
        # An address inside a struct is spelled one byte at a time, as 0xFF00(generic(name)).
        masked = re.fullmatch(r"(0[xX][fF0]+)\((.*)\)", text)
        plain = re.sub(r"generic\((.*?)\)", r"\1", masked[2] if masked else text)
        value = literal(plain) if plain[0] in "-0123456789" else self._symbol(plain, ChainMap())
        if not isinstance(value, Constant):
            raise UnsupportedError("a variable that starts as a pointer to shared memory")
        if masked:
            value = Constant(int(value.number) >> (int(masked[1], 16).bit_length() - 8))
        return value.as_type(DTYPES[kind]).tobytes()

    def _targets(self, name: str, names: _Names) -> tuple[int, ...]:
        labels = names.get(name)
        if not isinstance(labels, tuple):
            raise UnsupportedError(f"a branch to `{name}`")
        return labels

    def _new_register(self, kind: str) -> Register:
        self.register_kinds.append(kind)
        return Register(len(self.register_kinds) - 1, DTYPES[kind].itemsize)

    def _jump(self, label: int, line: int, guard: Register | None = None) -> None:
        self.instructions.append(Instruction("bra", guard=guard, line=line, targets=(label,)))

    def _mark(self, label: int) -> None:
        self.labels[label] = len(self.instructions)


def _meaning(name: str, names: _Names) -> object:
    """Return `names.get(name)`, several times as fast."""
    for scope in names.maps:
        if name in scope:
            return scope[name]
    return None


def _with_barrier_0_shared(instructions: list[Instruction]) -> list[Instruction]:
    """Where `bar.arrive` uses barrier 0 too, make each __syncthreads a named barrier: a count of 0 is the block's."""
    zero = Constant(0)
    if not any(each.key in ("bar.arrive", "barrier.arrive") and each.operands[:1] == (zero,) for each in instructions):
        return instructions
    return [
        replace(each, operands=(zero, zero))
        if each.key in ("bar.sync", "barrier.sync") and each.operands == (zero,)
        else each
        for each in instructions
    ]
