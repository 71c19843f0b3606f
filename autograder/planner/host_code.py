"""Blank the host code of a whole CUDA program, which NVRTC refuses. Every other character keeps its line and column."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder.findings import Finding, Site

_TOKEN = re.compile(
    r"""(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)
      | (?P<directive>^[ \t]*\#(?:\\\r?\n|/\*.*?\*/|[^\n])*)
      | R"(\w*)\(.*?\)\3" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \d[\w.']* | \w+ | :: | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
_DEFINE = re.compile(r"\s*#\s*define\s+(\w+)(.*)", re.DOTALL)
_OPENS_SCOPE = re.compile(r'(inline )?namespace( [\w: ]+)?|extern "C(\+\+)?"')
_ATTRIBUTES = frozenset({"__attribute__", "__launch_bounds__", "__align__", "alignas", "decltype", "__declspec"})
# A function with threadIdx and no mark was meant for the device, and the compiler should say what it lacks.
_DEVICE = frozenset({"__global__", "__device__", "__constant__", "__shared__", "__managed__", "threadIdx", "blockIdx"})
_NOT_A_VARIABLE = frozenset({"const", "constexpr", "typedef", "using", "struct", "class", "union", "enum", "namespace"})
# These come with the toolkit, and declare nothing that a kernel can use.
_HOST_HEADERS = re.compile(
    r"cub/device/|thrust/(host_vector|device_vector|device_ptr)|cuda_runtime_api|cuda_(profiler_api|occupancy)"
    r"|device_launch_parameters|cublas|cudnn|cufft|cusparse|cusolver|curand\.h|nccl|nvrtc|nvtx|nvToolsExt"
)
# What the compiler says about a name that it does not know, which depends on where the name stands.
_UNKNOWN_NAME = re.compile("undefined|no member|must be a|not a t|no storage class|does not apply here|incomplete type")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class _Declaration:
    """One declaration outside every function."""

    start: int
    end: int
    words: frozenset[str]
    outline: tuple[str, ...]  # its tokens up to any initializer, without template parameters or the inside of brackets

    @property
    def function(self) -> str:
        """The name of the function that it declares, or "" if it declares none."""
        if self.outline[:1] == ("typedef",) or "(" not in self.outline:
            return ""
        return "operator" if "operator" in self.outline else self.outline[self.outline.index("(") - 1]

    @property
    def names(self) -> set[str]:
        """The names that it may declare."""
        if self.function:
            return {self.function}
        if "enum" in self.outline or (self.outline[:1] == ("typedef",) and "(" in self.outline):
            return set(self.words - _NOT_A_VARIABLE)
        ends = zip(self.outline, (*self.outline[1:], ";"), strict=False)
        return {word for word, after in ends if after in (";", ",", "[", "{", ":", "<")}

    @property
    def only_for_host(self) -> bool:
        """Whether a kernel could not use it, unless it is marked for the device."""
        return "constexpr" not in self.outline if self.function else _NOT_A_VARIABLE.isdisjoint(self.outline)


@dataclass(frozen=True)
class DeviceCode:
    source: str
    host_names: dict[str, int]  # of the functions and variables that were blanked, each with its line
    missing_headers: dict[str, int]

    def explained(self, finding: Finding) -> Finding:
        """Add to a compile error what was passed over that it may be due to."""
        said = " ".join([finding.message, *(site.note for site in finding.sites)])
        quoted = re.findall(r'identifier "(\w+)" is undefined|no __global__ function named (\w+)', said)
        for used, launched in quoted:
            if line := self.host_names.get(name := used or launched):
                site = Site(part="cuda", line=line, note=f"`{name}` is declared for the host")
                mark = "__device__` before it, so that kernels can use it" if used else "__global__` before it"
                return finding.model_copy(update={"sites": (*finding.sites, site), "advice": f"Put `{mark}."})
        if not self.missing_headers or not _UNKNOWN_NAME.search(said):
            return finding
        headers = ", ".join(f"{name} (line {line})" for name, line in self.missing_headers.items())
        advice = (
            f"These headers were passed over, as they are not here or are only for the host: {headers}. "
            "If the kernels need something from one, paste that in. If not, remove the lines that use it."
        )
        return finding.model_copy(update={"advice": advice})


def device_code(source: str, wanted: str, folders: Sequence[Path]) -> DeviceCode:
    """Keep the device code, and the types and constants that it or the text `wanted` needs.

    Headers are looked for in `folders`. A text with no host code, or whose brackets do not pair, is left as it is.
    """
    tokens = [token for token in _TOKEN.finditer(source) if not token["comment"]]
    directives = [token for token in tokens if token["directive"]]
    declarations = _declarations([token for token in tokens if not token["directive"]])
    macros: dict[str, set[str]] = {}
    for directive in directives:
        if defined := _DEFINE.match(directive[0]):
            macros.setdefault(defined[1], set()).update(_WORD.findall(defined[2]))
    marked = [each for each in declarations if _expanded(each.words, macros) & _DEVICE]
    rest = [each for each in declarations if each not in marked]
    host = [each for each in rest if each.only_for_host and "static_assert" not in each.words]
    missing = {name: directive for directive in directives if (name := _missing_header(directive[0], folders))}
    if not marked or not (missing or any(each.function for each in host)):
        return DeviceCode(source, {}, {})
    needed = _needed([each for each in rest if each not in host], marked, wanted, macros)
    blanked = [(each.start, each.end) for each in rest if each not in needed]
    text = list(source)
    for start, end in blanked:
        text[start:end] = re.sub(r"[^\r\n]", " ", source[start:end])
    for directive in directives:  # #if and #define outlast the function that they stand in
        if _missing_header(directive[0], folders):
            text[directive.start() : directive.end()] = re.sub(r"[^\r\n]", " ", directive[0])
        elif "pragma" not in directive[0]:
            text[directive.start() : directive.end()] = directive[0]
    for each in needed:
        if each.function and "constexpr" in each.outline:  # as nvcc's --expt-relaxed-constexpr would allow
            text[source.index("constexpr", each.start)] = "__device__ c"
    return DeviceCode(
        "".join(text),
        {name: _line(source, each.start) for each in host for name in each.names},
        {name: _line(source, directive.start()) for name, directive in missing.items()},
    )


def _line(source: str, position: int) -> int:
    return source.count("\n", 0, position) + 1


def _missing_header(directive: str, folders: Sequence[Path]) -> str:
    """Return the header that a directive includes if it cannot be had, or else ""."""
    if not (included := _INCLUDE.match(directive)):
        return ""
    places = [*folders, Path()] if included[1] == '"' else folders
    found = any(os.access(folder / included[2], os.R_OK) for folder in places)
    return "" if found and not _HOST_HEADERS.match(included[2]) else included[2]


def _expanded(words: frozenset[str] | set[str], macros: dict[str, set[str]]) -> set[str]:
    """Return the words, with those of every macro among them."""
    found, new = set[str](), set(words)
    while new:
        found |= new
        new = set[str]().union(*(macros.get(word, ()) for word in new)) - found
    return found


def _needed(
    candidates: list[_Declaration], marked: list[_Declaration], wanted: str, macros: dict[str, set[str]]
) -> list[_Declaration]:
    """Return the candidates that the marked declarations and the text `wanted` name, directly or not."""
    words = set(_WORD.findall(wanted)).union(*(each.words for each in marked))
    needed: list[_Declaration] = []
    while True:
        words = _expanded(words, macros)
        new = [each for each in candidates if each not in needed and (each.names & words or _is_always_kept(each))]
        if not new:
            return needed
        needed += new
        words = words.union(*(each.words for each in new))


def _is_always_kept(declaration: _Declaration) -> bool:
    opens_namespace = declaration.outline[:2] == ("using", "namespace") and "std" not in declaration.words
    return opens_namespace or declaration.outline[:1] == ("static_assert",)


def _declarations(tokens: list[re.Match[str]]) -> list[_Declaration]:
    """Split a file into declarations, looking inside namespaces. Return none if its brackets do not pair."""
    declarations: list[_Declaration] = []
    top: list[str] = []  # the present declaration's tokens, without the inside of brackets
    closers: list[str] = []
    first = scopes = 0
    for position, token in enumerate(tokens):
        text = token[0]
        if not closers and (text == "}" or (text == "{" and _OPENS_SCOPE.fullmatch(" ".join(top)))):
            scopes += 1 if text == "{" else -1
            if scopes < 0:
                return []
            first, top = position + 1, []
            continue
        if not closers:
            top.append(text)
        if text in _CLOSERS:
            closers.append(_CLOSERS[text])
        elif text in _CLOSERS.values() and (not closers or closers.pop() != text):
            return []
        if not closers and text in (";", "}"):
            words = frozenset(each[0] for each in tokens[first : position + 1] if _WORD.fullmatch(each[0]))
            declaration = _Declaration(tokens[first].start(), token.end(), words, tuple(_outline(top)))
            if text == ";" or declaration.function:
                declarations += [declaration] if words else []
                first, top = position + 1, []
    return [] if closers or scopes else declarations


def _outline(top: list[str]) -> Iterator[str]:
    """Yield a declaration's tokens without its template parameters, attributes and initializers."""
    depth, in_initializer = 0, False
    for before, text in zip(["", *top], top, strict=False):
        if depth or (before, text) == ("template", "<"):
            depth += (text == "<") - (text == ">")
        elif text == "=" and "operator" not in top:
            in_initializer = True
        elif text in (",", ";") or not (in_initializer or {before, text} & _ATTRIBUTES and text in ("(", *_ATTRIBUTES)):
            in_initializer = False
            yield text
