"""PTX text to functions, variables and statements. Names stay unresolved; the linker resolves them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from autograder.devices.simulator.values import DTYPES
from autograder.findings import called_from
from autograder.line_table import answer_files
from autograder.plan import FILE_NAMES, Part


@dataclass(frozen=True)
class Declaration:
    """A variable or parameter in one of the memory spaces."""

    space: str
    name: str
    kind: str
    nbytes: int
    align: int
    extern: bool
    initial: tuple[str, ...]


@dataclass(frozen=True)
class Registers:
    kind: str
    names: tuple[str, ...]  # "%r<" stands for %r0, %r1 and so on


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class BranchTargets:
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Statement:
    opcode: str
    operands: tuple[str, ...]
    guard: str  # "%p1", "!%p1" or ""
    line: int  # of the answer; 0 when unknown
    ptx_line: int


@dataclass
class Scope:
    items: list["Scope | Declaration | Registers | Label | BranchTargets | Statement"] = field(default_factory=list)


@dataclass(frozen=True)
class Function:
    parameters: tuple[Declaration, ...]
    results: tuple[Declaration, ...]
    body: Scope


@dataclass(frozen=True)
class Module:
    functions: dict[str, Function]
    variables: dict[str, Declaration]


_NAME = r"[\w$%]+"
_SECTION = re.compile(r"^\s*\.section\s[^{]*\{[^}]*\}", re.MULTILINE)
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_COMMENT = re.compile(r"^([ \t]*\.loc\s.*)|^[ \t]*\.(?:file|version|target|address_size)\s.*|//.*|/\*[\s\S]*?\*/", re.M)
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<location>\.loc\s[^\n]*)
    | (?P<brace>[{{}}])
    | (?P<label>{_NAME})\s*:(?!:)
    | (?P<header>(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b[^{{;]*)
    | (?P<statement>[^;]*);
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(rf"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?")
_STATEMENT = re.compile(rf"(?:@\s*(!?{_NAME})\s+)?([\w.:]+)(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,]+")
_SPACE = re.compile(r"\.(global|shared|const|local|param)\b")


def parse(ptx: str, part: Part) -> Module:
    """Parse a module. Line numbers are those of this part of the answer."""
    lines = _LineTable(answer_files(ptx, part), FILE_NAMES[part])
    # Triton 3.9 numbers the lines of its inline assembly as if they were the lines that follow in the source.
    ptx = _INLINE_ASM.sub(lambda assembly: re.sub(r"\.loc\s.*", "", assembly[0]), ptx)
    tokens = _TOKEN.finditer(_COMMENT.sub(_blanked, _SECTION.sub(_blanked, ptx)).rstrip())
    module = Module({}, {})
    header = ""
    for token in tokens:
        if token["header"]:
            header = token["header"]
        elif token["brace"] == "{" and (signature := _HEADER.search(header)):
            results, name, parameters = signature.groups("")
            lines.current = 0
            module.functions[name] = Function(_parameters(parameters), _parameters(results), _scope(tokens, lines))
        elif token["statement"] and (variable := _declaration(token["statement"])):
            module.variables[variable.name] = variable
    return module


def _blanked(match: re.Match[str]) -> str:
    """Return what takes the place of a comment or a section: its line breaks. A .loc stays whole."""
    return match[0] if match.lastindex else "\n" * match[0].count("\n")


class _LineTable:
    """Follows .loc directives to the innermost line that belongs to the answer, and to that line's callers."""

    def __init__(self, own_files: set[int], file_name: str) -> None:
        self.current = 0
        self._own_files = own_files
        self._in_comment = re.compile(rf"[\s/]{re.escape(file_name)}:([1-9]\d*)")
        self._seen: dict[tuple[str, ...], int] = {}
        self._position, self._ptx_line = 0, 1

    def ptx_line(self, token: re.Match[str]) -> int:
        """Return the line of the PTX on which a statement ends, as ptxas counts it. They must be asked for in order."""
        self._ptx_line += token.string.count("\n", self._position, token.end())
        self._position = token.end()
        return self._ptx_line

    def move(self, directive: str) -> None:
        place = tuple(re.findall(r"\d+", directive)[:3])
        call = None
        if caller := re.search(r"inlined_at\s+(\d+)\s+(\d+)\s+(\d+)", directive):
            own_line = int(caller[2]) if int(caller[1]) in self._own_files else 0
            call = self._seen.get(caller.groups(), own_line or None)
        for line in reversed(self._in_comment.findall(directive) if not caller else ()):  # as Triton gives the chain
            call = called_from(int(line), call or 0)
        if call is not None and not caller:
            self.current = call
        elif int(place[0]) in self._own_files and int(place[1]):
            self.current = called_from(int(place[1]), call or 0)
        elif caller:
            self.current = self.current if call is None else call
        self._seen[place] = self.current


def _scope(tokens: Iterator[re.Match[str]], lines: _LineTable) -> Scope:
    scope = Scope()
    for token in tokens:
        text = token["statement"]
        if token["location"]:
            lines.move(token["location"])
        elif token["brace"] == "}":
            break
        elif token["brace"]:
            scope.items.append(_scope(tokens, lines))
        elif token["label"]:
            scope.items.append(Label(token["label"]))
        elif not text:
            continue
        elif registers := re.match(r"\.reg\s*\.(\w+)\s*(.*)", text, re.DOTALL):
            scope.items.append(Registers(registers[1], tuple(re.findall(rf"({_NAME}<?)(?:\d+>)?", registers[2]))))
        elif text.startswith(".branchtargets"):
            scope.items.append(BranchTargets(tuple(re.findall(_NAME, text)[1:])))
        elif text.startswith("."):
            if variable := _declaration(text):  # the rest are hints, such as .pragma
                scope.items.append(variable)
        else:
            scope.items.append(_statement(text, lines.current, lines.ptx_line(token)))
    return scope


def _statement(text: str, line: int, ptx_line: int) -> Statement:
    match = _STATEMENT.match(text)
    if not match:
        return Statement(text.strip(), (), "", line, ptx_line)
    guard, opcode, operands = match.groups("")
    return Statement(opcode, tuple(_OPERAND.findall("".join(operands.split()))), guard, line, ptx_line)


def _parameters(text: str) -> tuple[Declaration, ...]:
    # The alignment after .ptr is that of what is pointed to.
    found = (_declaration(re.sub(r"\.ptr\s*(\.\w+\s*)?\.align\s+\d+", "", part)) for part in text.split(","))
    return tuple(parameter for parameter in found if parameter)


def _declaration(text: str) -> Declaration | None:
    head, _, initial = text.partition("=")
    space = _SPACE.search(head)
    kinds = [word for word in re.findall(r"\.(\w+)", head) if word in DTYPES]
    named = re.search(rf"({_NAME})\s*((?:\[\d*\])*)\s*$", head)
    if not (space and kinds and named):
        return None
    values = tuple(re.findall(r"[^\s,{}]+", initial))
    nbytes = itemsize = DTYPES[kinds[0]].itemsize
    for length in re.findall(r"\[(\d*)\]", named[2]) + re.findall(r"\.v(\d)\b", head):
        nbytes *= int(length) if length else len(values)
    align = re.search(r"\.align\s+(\d+)", head)
    return Declaration(
        space[1], named[1], kinds[0], nbytes, int(align[1]) if align else itemsize, ".extern" in head, values
    )
