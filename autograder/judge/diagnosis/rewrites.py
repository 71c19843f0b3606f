"""Causes in the CUDA C++: found by making one small change to it, compiling it again, and finding the result right."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from autograder.answer import Answer
from autograder.findings import Site
from autograder.judge.diagnosis.evidence import Cause
from autograder.judge.diagnosis.failing_kernel import FailingKernel
from autograder.judge.trial import Trial
from autograder.plan import Plan

MAX_COMPILES = 6
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VARIABLE = r"\w+(?:\s*\[[^\];]+\])*"
_DECLARATION = re.compile(
    r"(?<=[;{}\n])[ \t]*(?P<start>)(?:(?:volatile|unsigned|(?:alignas|__align__)\(\d+\))\s+)*(?!return|else|goto)\w+"
    rf"\s+(?P<names>{_VARIABLE}(?:\s*,\s*{_VARIABLE})*)(?P<values>(?<=\])\s*=\s*\{{[^;]*\}})?\s*;"
)
_HALVED = re.compile(r"\b(\w+)\s*(?:/=\s*2|>>=\s*1|=\s*\1\s*(?:/\s*2|>>\s*1))\b")
_DOUBLED = re.compile(r"\b(\w+)\s*(?:\*=\s*2|<<=\s*1|\+=\s*\1|=\s*\1\s*(?:\*\s*2|<<\s*1)|=\s*2\s*\*\s*\1)\b")
_CHAINED = re.compile(r"\w\s*<=?\s*(\w+)\s*(?=<=?\s*\w)")
_CONSTANT = re.compile(r"(?:#define\s+|\b)([A-Z]\w*)\s*[= ]\s*(\d+)\s*[;,\n]")
_ARRAY = re.compile(r"\b(?!return|else)\w+\s+(?P<name>\w+)(?P<sizes>(?:\[\w+\])+)\s*[;,=]")
_SIZE = re.compile(r"\[(\w+)\]")
_A_HALF = re.compile(r"16|.*(?:/\s*2|>>\s*1)")  # of a warp, or of something else


@dataclass(frozen=True)
class Source:
    answer: Answer
    plan: Callable[[Answer, Trial], Plan | None]  # None if it does not compile


@dataclass(frozen=True)
class Rewrite:
    """Each edit is a start, an end and new text. The edits are in the order of the source."""

    edits: Sequence[tuple[int, int, str]]
    cause: Cause

    def applied(self, code: str) -> str:
        for start, end, text in reversed(self.edits):
            code = code[:start] + text + code[end:]
        return code


def rewritten(kernel: FailingKernel, source: Source) -> Cause | None:
    local_arrays = any(".local" in launch.kernel.ptx for launch in kernel.plan.launches)
    for rewrite in islice(rewrites(source.answer.cuda, local_arrays), MAX_COMPILES):
        kernel.require_time()
        plan = source.plan(source.answer.model_copy(update={"cuda": rewrite.applied(source.answer.cuda)}), kernel.trial)
        if plan is not None and kernel.failure_of(plan) is None:
            return rewrite.cause
    return None


def rewrites(cuda: str, local_arrays: bool) -> Iterator[Rewrite]:
    """Yield the changes worth trying.

    Code in the usual form gets none, so most wrong answers are not compiled again.
    """
    code = _COMMENT.sub(lambda comment: re.sub(r".", " ", comment[0]), cuda)
    return chain(_unchained(code), _longer_arrays(code), _longer_trees(code), _made_shared(code, local_arrays))


def _made_shared(code: str, local_arrays: bool) -> Iterator[Rewrite]:
    """Yield rewrites that add `__shared__` to one declaration, or to the first few arrays.

    An array that threads index by their number is in local memory.
    """
    if "__sync" not in code:
        return
    found = list(_DECLARATION.finditer(code))
    arrays = [match for match in found if local_arrays and "[" in match["names"]]
    scalars = [match for match in found if "[" not in match["names"] and _set_by_one_thread(code, match["names"])]
    groups = [arrays[:1], arrays[:2], *([match] for match in arrays[1:]), *([match] for match in scalars)]
    for group in dict.fromkeys(tuple(group) for group in groups if group):
        edits = [(match.start("start"), match.end(), _as_shared(match)) for match in group]
        sites = tuple(_site(code, match.start("start"), "each thread has a copy of its own") for match in group)
        advice = (
            "A variable belongs to one thread, so no thread sees what another puts there, even after a barrier. "
            f"With `__shared__` before {'this declaration' if len(group) == 1 else 'these declarations'}, "
            "the block has one copy, and this case is right."
        )
        if any(match["values"] for match in group):
            advice += " A shared array cannot be given first values in braces."
        yield Rewrite(edits, Cause("not_shared", advice, sites=sites))


def _set_by_one_thread(code: str, names: str) -> bool:
    either = "|".join(re.findall(r"\w+", names))
    return bool(re.search(rf"\bif\s*\([^;{{]*==[^;{{]*\)\s*(?:\{{[^}}]*?)?\b(?:{either})\s*=", code))


def _as_shared(declaration: re.Match[str]) -> str:
    return f"__shared__ {declaration.string[declaration.start('start') : declaration.end('names')]};"


def _unchained(code: str) -> Iterator[Rewrite]:
    if found := list(_CHAINED.finditer(code)):
        edits = [(match.end(), match.end(), f" && {match[1]} ") for match in found]
        site = _site(code, found[0].start(), "compares the first comparison's result, 0 or 1, with the last value")
        advice = "C++ does not chain comparisons as Python does. Write each by itself, and join them with `&&`."
        yield Rewrite(edits, Cause("python_comparison", advice, sites=(site,)))


def _longer_arrays(code: str) -> Iterator[Rewrite]:
    """Yield rewrites that lengthen an array to the end of a loop which indexes it.

    Once the loop is unrolled the compiler sees the overrun, and silently drops the code around it.
    """
    constants = dict(_CONSTANT.findall(code))

    def value(text: str) -> int:
        return int(number) if (number := constants.get(text, text)).isdigit() else 0

    for array in _ARRAY.finditer(code):
        for axis, size in enumerate(_SIZE.finditer(code, *array.span("sizes"))):
            for use in re.compile(rf"\b{array['name']}(?:\[[^\]]*\]){{{axis}}}\[(\w+)\]").finditer(code, array.end()):
                ends = re.findall(rf"\bfor\s*\([^;]*;\s*{use[1]}\s*<\s*(\w+)\s*;", code[: use.start()])
                if 0 < value(size[1]) < (end := value(ends[-1]) if ends else 0):
                    sites = (
                        _site(code, use.start(), f"indexes `{array['name']}` up to {end - 1}"),
                        _site(code, array.start("name"), f"gives it room for {value(size[1])}"),
                    )
                    advice = (
                        "The loop overruns the array. C++ does not check that, and the compiler drops the code that "
                        f"would do it. With room for {end}, this case is right."
                    )
                    yield Rewrite([(*size.span(1), str(end))], Cause("array_overrun", advice, sites=sites))
                    break


def _longer_trees(code: str) -> Iterator[Rewrite]:
    """Yield rewrites that add rounds at one end of a loop whose variable halves or doubles."""
    for name in dict.fromkeys(_HALVED.findall(code)):
        for test in _tests(code, name, ">"):
            if "".join(test[1].split()) not in (">0", ">=1"):
                yield _more_rounds(test, "> 0", f"stops before `{name}` has been 1")
        for start in _starts(code, name):
            if not _A_HALF.fullmatch(start[1]):
                yield _more_rounds(start, f"2 * ({start[1]})", f"starts with `{name}` too small")
    for name in dict.fromkeys(_DOUBLED.findall(code)):
        for test in _tests(code, name, "<"):
            if _A_HALF.fullmatch(end := test[1][1:].strip()):
                yield _more_rounds(test, f"< 2 * ({end.lstrip('=')})", f"stops with `{name}` too small")
        for start in _starts(code, name):
            if start[1] == "2":
                yield _more_rounds(start, "1", f"skips the round in which `{name}` is 1")


def _tests(code: str, name: str, sign: str) -> Iterator[re.Match[str]]:
    """Find the comparisons of a variable in `for` and `while` conditions, from their sign on."""
    return re.finditer(rf"(?:\bfor\s*\([^;]*;|\bwhile\s*\()\s*{name}\s*({sign}[^;()&|]*[\w])\s*[;)]", code)


def _starts(code: str, name: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"\b(?:int|unsigned)\s+{name}\s*=\s*([^;,]*[^;,\s])", code)


def _more_rounds(match: re.Match[str], text: str, note: str) -> Rewrite:
    advice = (
        "The tree lacks a round, so some threads' values never reach the result. With this loop made longer, "
        "this case is right. List the values that its variable takes, and draw the tree for 8 threads."
    )
    site = _site(match.string, match.start(1), note)
    return Rewrite([(*match.span(1), text)], Cause("terms_dropped", advice, sites=(site,)))


def _site(code: str, position: int, note: str) -> Site:
    return Site(part="cuda", line=code.count("\n", 0, position) + 1, note=note)
