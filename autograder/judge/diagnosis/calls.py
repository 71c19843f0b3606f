"""What a function's parameters stand for where it is called, read from the text."""

import re
from collections.abc import Iterator

_NAME = re.compile(r"[A-Za-z_]\w*")
_KEYWORD = re.compile(r"\s*(\w+)\s*=(?!=)(.*)", re.DOTALL)
_FUNCTION = re.compile(r"\b(?!__launch_bounds__)(\w+)\(")


def passed_to(code: str, header: int, array: str) -> list[tuple[int, dict[str, str]]]:
    """Return each call that gives an array to the function on line `header`: its line, and each parameter's argument.

    A function's only call counts whatever it is given. Of a Triton launch, only the keyword arguments are returned.
    """
    start = sum(len(text) + 1 for text in code.split("\n")[: header - 1])
    if not header or not (function := _FUNCTION.search(code, start, code.find("\n", start))):
        return []
    declared = (_NAME.findall(re.split(r"[=\[]|(?<!:):(?!:)", text)[0]) for text in _items(code, function.end()))
    parameters, calls = [names[-1] for names in declared if names], []
    for call in re.compile(rf"\b{function[1]}(?:<[^<>]*>|(\[.*?\]))?\(").finditer(code, function.end()):
        items = list(_items(code, call.end()))
        given = {} if call[1] else dict(zip(parameters, (x for x in items if not _KEYWORD.match(x)), strict=False))
        given |= {keyword[1]: keyword[2] for keyword in map(_KEYWORD.match, items) if keyword}
        calls.append((code.count("\n", 0, call.start()) + 1, given))
    return [call for call in calls if len(calls) == 1 or array in _NAME.findall(" ".join(call[1].values()))]


def _items(code: str, start: int) -> Iterator[str]:
    """Yield what stands between the commas of a list, from just after its opening bracket."""
    depth = 0
    for mark in re.compile(r"[][(){},]").finditer(code, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0 or (not depth and mark[0] == ","):
            yield code[start : mark.start()]
            start = mark.end()
        if depth < 0:
            return
