"""The lines that bear on one that a report names: its callers, and those that its indices and guards come from.

They are found in the text, and only ever added to a report as places to look.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from autograder.answer import Answer
from autograder.devices.simulator.parser import Scope, Statement, parse
from autograder.findings import CALLED, Finding, Site
from autograder.judge.diagnosis.calls import passed_to
from autograder.plan import Kernel

LINES_ADDED = 4
_DEPTH = 4
_COMMENT = {"cuda": re.compile(r"//.*"), "python": re.compile(r"#.*")}
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_VALUE = r"(?:[^;,(){}\[\]]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[[^\]]*\])+"
_ASSIGNMENT = {
    "cuda": re.compile(rf"(?<![\w.\]])(?P<names>\w+)\s*(?P<update>[-+*/%^]|<<|>>)?=(?!=)(?P<value>{_VALUE})"),
    "python": re.compile(r"^\s*(?:for\s+)?(?P<names>\w+(?:, \w+)*)\s*(?:(?P<update>[-+*/])?=(?!=)|in\b)(?P<value>.+)"),
}
_DATA = re.compile(
    r"\b(?:float\d?|double|_*half2?|u?int[24])\s+\w|__dp4a|__shfl|tl\.(?:load|dot|zeros|full|sum|max|exp2?)\(|\.shape\b"
)
_SCALED = re.compile(r"[\w)\]]\s*(?:[*/%^]|<<|>>)\s*[\w(]|cdiv|min")
_COMPARISON = re.compile(r"\s[<>]=?\s")
_THREAD = re.compile(r"blockIdx\.(.) \* blockDim\.\1|blockDim\.(.) \* blockIdx\.\2|threadIdx\.x (?:[/%] 32|>> 5)")
_OWN_NUMBER = re.compile(rf"(?:(?:{_THREAD.pattern})(?: \+ )?)?(?:threadIdx\..)?")
_ACCESS = re.compile(r"(?P<pointer>\w+)(?:\[(?:[^\[\]]|\[[^\]]*\])*\])+|\*(?P<pointed>\w+)")
_WRAPPER = re.compile(r'\basm\b|^[:"]|return \*')
_STORE = re.compile(r"(?:st|red|atom)\.global")
_REPLACED = re.compile(r"\s*(\w+)(?:\[[^=]*\])?\s*=(?!=)(.*)")
_LOOP = re.compile(r"\s*(?:for|while)\b")


class _Assignment(NamedTuple):
    line: int
    names: list[str]
    value: str
    is_update: bool
    is_loop: bool


def with_related_lines(finding: Finding, answer: Answer) -> Finding:
    """Add to a fault the lines that may hold its cause, since the line that faults is often sound."""
    calls = [site for site in finding.sites if site.note == CALLED]
    if len({site.line for site in finding.sites if site not in calls}) != 1:
        return finding
    site, found, array = finding.sites[0], list[Site](), "".join(re.findall(r"`(\w+)`", finding.message)[:1])
    if finding.kind == "unwritten_shared":
        writers = list(_writers(answer, (calls or [site])[-1], array))
        indices = [index_lines(answer, each, array) for each in (site, *calls[-1:], *writers[-1:])]
        found = [*writers, *_guard(answer, site), *(x for each in indices for x in each[:1]), *indices[0]]
    elif finding.kind in ("out_of_bounds", "misaligned", "timeout") or "same element" in finding.message:
        own, outer = behind(answer, site, array), [x for call in calls[-1:] for x in behind(answer, call, array)]
        found = [*own[:3], *outer[:3], *own, *outer]
    added = each_line_once(found, finding.sites)[: max(LINES_ADDED - len(calls), 2)]
    return finding.model_copy(update={"sites": (*finding.sites, *added)})


def store_lines(kernel: Kernel) -> tuple[Site, ...]:
    """Return the lines that store to global memory, whether or not any thread reaches them."""
    lines, waiting = set[int](), [x.body for x in parse(kernel.ptx, kernel.part).functions.values()]
    while waiting:
        items = waiting.pop().items
        waiting += [item for item in items if isinstance(item, Scope)]
        lines.update(x.line for x in items if isinstance(x, Statement) and x.line and _STORE.match(x.opcode))
    return tuple(Site(part=kernel.part, line=line, note="is the store") for line in sorted(lines))


def behind(answer: Answer, site: Site, array: str) -> list[Site]:
    """Return an access to an array, and the few lines that most likely decide where it goes and whether it runs."""
    indices = index_lines(answer, site, array)
    return each_line_once([site, *indices[:3], *_guard(answer, site), *indices[3:]])[: 1 + LINES_ADDED]


def each_line_once(sites: Sequence[Site], shown: Sequence[Site] = ()) -> list[Site]:
    first: dict[tuple[str, int], Site] = {}
    for site in sites:
        first.setdefault((site.part, site.line), site)
    return [site for place, site in first.items() if all(place != (x.part, x.line) for x in shown)]


def is_wrapper(answer: Answer, site: Site) -> bool:
    """Return whether a line of a helper only does as its caller says: inline PTX, or a read through a pointer."""
    text = answer.line(site.part, site.line)
    return site.part == "cuda" and bool(_WRAPPER.search(text)) and not index_lines(answer, site)


def written_at(answer: Answer, access: Site, array: str) -> Site:
    """Return the line on which an access stands. One that the compiler moves out of a loop loses its own."""
    lines = _function(answer, access)
    if access.part == "cuda" and not re.search(
        r"\[|[=(,]\s*\*|\w\.[a-w]|->|load|asm|memcpy", lines.get(access.line, "[")
    ):
        later = (n for n, text in lines.items() if n > access.line and re.search(rf"\b{re.escape(array)}\[", text))
        return access.model_copy(update={"line": next(later, access.line)})
    return access


def is_loop(answer: Answer, site: Site) -> bool:
    """Return whether a line is a loop's header and no more."""
    text = answer.line(site.part, site.line)
    return bool(_LOOP.match(text)) and not text.endswith((";", "}"))


def loops(answer: Answer, site: Site) -> list[Site]:
    """Return the loops around a line, the outermost first."""
    lines, found = _function(answer, site), list[Site]()
    depth = _indentation(lines.get(site.line, ""))
    for number in range(site.line - 1, min(lines, default=site.line) - 1, -1):
        if lines[number].strip()[:1] not in ("", "#") and _indentation(lines[number]) < depth:
            depth = _indentation(lines[number])
            found[:0] = [Site(part=site.part, line=number, note="is a loop around it")] * bool(
                _LOOP.match(lines[number])
            )
    return found


def overwriting(answer: Answer, site: Site) -> list[Site]:
    """Return the lines after one, in its loop, that replace a variable from before the loop, which no turn reads."""
    lines, around = _function(answer, site), loops(answer, site)[:1]
    before = {name for loop in around for n, text in lines.items() if n < loop.line for name in _NAME.findall(text)}
    body = _body(lines, around[0].line) if around else {}
    read = {name for text in body.values() for name in _read_by(text)}
    found = ((number, _REPLACED.match(text)) for number, text in body.items() if number >= site.line)
    return [
        Site(part=site.part, line=number, note=f"replaces `{match[1]}` on every turn")
        for number, match in found
        if match and match[1] in before - read - set(_NAME.findall(match[2]))
    ]


def never_reset(answer: Answer, site: Site) -> list[Site]:
    """Return the line that starts a sum outside a loop, where each turn adds to the sum and `site` uses it."""
    lines = _function(answer, site)
    for loop in reversed(loops(answer, site)):
        body = "\n".join(_body(lines, loop.line).values())
        for name in _read_by(lines[site.line]):
            variable = rf"(?<![\w.]){name}(?:\[[^\]]*\])*\s*"
            is_summed = re.search(rf"{variable}(?:\+=|=(?!=).*\b{name}\b)", body)
            starts = [n for n, text in lines.items() if re.search(rf"{variable}= *(?:\{{|0|tl\.zeros)", text)]
            if is_summed and starts and starts[-1] < loop.line:
                note = f"sets `{name}` to 0 only once, before the loop on line {loop.line}"
                return [Site(part=site.part, line=starts[-1], note=note)]
    return []


def _read_by(text: str) -> list[str]:
    """Return the names in a statement, other than the one that it begins with."""
    names = _NAME.findall(text)
    return [name for name in names if name != names[0]]


def _body(lines: dict[int, str], loop: int) -> dict[int, str]:
    later = (n for n in lines if n > loop and lines[n].strip()[:1] not in ("", "#"))
    return {n: lines[n] for n in takewhile(lambda n: _indentation(lines[n]) > _indentation(lines[loop]), later)}


def index_lines(answer: Answer, site: Site, array: str = "") -> list[Site]:
    """Return the lines that set the indices, pointers and masks of a line, the likeliest to hold a slip first.

    Where it can be told which part of the line reaches `array`, the rest of it is passed over.
    """
    lines = _function(answer, site)
    assignments, text, pointers = list(_assignments(lines, site)), lines.get(site.line, ""), {array}
    for each in assignments:
        pointers.update(each.names if pointers.intersection(_NAME.findall(each.value)[:4]) else ())
    accesses = [x[0] for x in _ACCESS.finditer(text) if pointers & {x["pointer"], x["pointed"]} and site.part == "cuda"]
    results = {name for x in _ASSIGNMENT[site.part].finditer(text) for name in _NAME.findall(x["names"])}
    passed = set() if _LOOP.match(text) else results
    wanted = [(name, site.line) for name in _NAME.findall(" ".join(accesses) or text) if name not in passed]
    ranks: dict[int, tuple[float, str]] = {}
    for rank, line, note in _ranked(answer, site, wanted, pointers, array):
        ranks[line] = min(ranks.get(line, (rank, note)), (rank, note))
    ranks.pop(site.line, None)
    return [Site(part=site.part, line=n, note=ranks[n][1]) for n in sorted(ranks, key=ranks.__getitem__)]


def _ranked(
    answer: Answer, site: Site, wanted: list[tuple[str, int]], pointers: set[str], array: str, start: int = 0
) -> Iterator[tuple[float, int, str]]:
    """Yield the lines that some names come from, each with a rank and a note. A parameter is followed to its call."""
    lines = _function(answer, site)
    assignments, code = list(_assignments(lines, site)), _COMMENT[site.part].sub("", getattr(answer, site.part))
    calls = passed_to(code, min(lines, default=1) - 1, array) if array else []
    for depth in range(start, _DEPTH):
        for line, given in calls:
            passed = [(name, line) for parameter, _ in wanted for name in _NAME.findall(given.get(parameter, ""))]
            if passed:
                yield from _ranked(answer, Site(part=site.part, line=line), passed, pointers, array, depth + 1)
        found = [(name, x) for name, line in dict.fromkeys(wanted) for x in _reaching(assignments, name, line)]
        found += [(name, x) for name, _ in dict.fromkeys(wanted) for x in _returned(answer, site, name)]
        for name, each in (pair for pair in found if not _OWN_NUMBER.fullmatch(pair[1].value.strip())):
            rank = 0.3 * depth - _weight(each, name in pointers) + abs(site.line - each.line) / 200
            verb = "moves" if each.is_update else "sets" if each.line in lines else "gives the result of"
            yield rank, each.line, f"{verb} `{name}`, for line {site.line}"
        wanted = [(name, each.line) for _, each in found if each.line in lines for name in _NAME.findall(each.value)]


def _assignments(lines: dict[int, str], site: Site) -> Iterator[_Assignment]:
    for number, text in lines.items():
        is_loop = bool(_LOOP.match(text))
        for match in _ASSIGNMENT[site.part].finditer(text):
            in_header = is_loop and (site.part == "python" or match.start() < text.find(") "))
            value = text[: text.find(") ")] if in_header and site.part == "cuda" else match["value"]
            if in_header or not _DATA.search(text):
                yield _Assignment(number, _NAME.findall(match["names"]), value, bool(match["update"]), in_header)


def _reaching(assignments: list[_Assignment], name: str, line: int) -> list[_Assignment]:
    """Return the latest assignment to a name up to a line, and the updates of it until the next."""
    own = [each for each in assignments if name in each.names]
    is_new = [not each.is_update and (each.is_loop or name not in _NAME.findall(each.value)) for each in own]
    start = max((index for index, each in enumerate(own) if is_new[index] and each.line <= line), default=0)
    end = next((index for index, each in enumerate(own) if is_new[index] and each.line > line), len(own))
    return own[start:end]


def _returned(answer: Answer, site: Site, function: str) -> list[_Assignment]:
    """Return the `return` statements of a helper, if they work out an index."""
    lines = getattr(answer, site.part).split("\n")
    header = re.compile(rf"(?:def|.*__device__.*\b(?:int|unsigned|size_t|long|uint\d\d_t))\s+{function}\(")
    for start in (number for number, text in enumerate(lines, 1) if header.match(text) and number < site.line):
        body = {start: lines[start - 1]} | _function(answer, Site(part=site.part, line=start))
        if not any(map(_DATA.search, body.values())) and site.line not in body:
            returns = [n for n, text in body.items() if "return " in text and not _WRAPPER.search(text)]
            return [_Assignment(n, [function], body[n], False, False) for n in reversed(returns)]
    return []


def _weight(assignment: _Assignment, is_pointer: bool) -> float:
    """Return how much room an assignment leaves for a slip. A thread's own number, in its usual form, leaves little."""
    value = _THREAD.sub("0", assignment.value)
    if assignment.is_loop:
        return 0.5
    return 2 if assignment.is_update else bool(_SCALED.search(value) or _COMPARISON.search(value)) + 0.7 * is_pointer


def _function(answer: Answer, site: Site) -> dict[int, str]:
    """Return the indented lines around a site, without their comments."""
    lines = [_COMMENT[site.part].sub("", text) for text in getattr(answer, site.part).split("\n")]
    edges = [0, *(n for n, text in enumerate(lines, 1) if re.match(r"[\w}@]", text)), len(lines) + 1]
    start, end = max(n for n in edges if n <= site.line), min((n for n in edges if n > site.line), default=0)
    return {number: lines[number - 1] for number in range(start + 1, end)}


def _indentation(text: str) -> int:
    return len(text) - len(text.lstrip())


def _guard(answer: Answer, site: Site) -> list[Site]:
    """Return the `if` that stands directly over a line."""
    text = _function(answer, site).get(site.line - 1, "").strip()
    is_guard = text.startswith("if") and not text.endswith((";", "}"))
    return [Site(part=site.part, line=site.line - 1, note=f"lets it run line {site.line}")] * is_guard


def _writers(answer: Answer, site: Site, array: str) -> Iterator[Site]:
    """Yield the lines that write a shared array, each after its guard and any early `return` before it."""
    lines, store = _function(answer, site), re.compile(rf"\b{array}\s*\[[^;=]*\]\)?\s*=(?!=)")
    for number in [n for n, text in lines.items() if array and store.search(text) and n != site.line][:2]:
        for line in (n for n, text in lines.items() if n < number and re.search(r"\bif\b.*\breturn\b", text)):
            yield Site(part=site.part, line=line, note=f"a thread that leaves here skips line {number}")
        writer = Site(part=site.part, line=number, note=f"writes other parts of `{array}`")
        yield from (*_guard(answer, writer), writer)
