"""Solution regions, in Python and in C++, and the stubs that replace them."""

import re

_REGION = re.compile(r"^([ \t]*)(//|#)+ BEGIN SOLUTION\n(.*?)^[ \t]*(?://|#)+ END SOLUTION$", re.MULTILINE | re.DOTALL)
_STUB_LINE = re.compile(r"^([ \t]*)(?://|#) STUB:(?: |$)(.*)\n", re.MULTILINE)
_DEFAULT_STUBS = {"//": ("// YOUR CODE HERE",), "#": ("# YOUR CODE HERE", "raise NotImplementedError()")}


def solutions_in(source: str) -> list[str]:
    return [_STUB_LINE.sub("", match[3]) for match in _REGION.finditer(source)]


def without_markers(source: str) -> str:
    """Return the solution as a learner would have written it."""
    return _REGION.sub(lambda match: _STUB_LINE.sub("", match[3]).rstrip("\n"), source)


def with_stubs(source: str) -> str:
    """Replace each solution region by its `STUB:` comments or, if it has none, by its language's usual stub."""

    def stub(match: re.Match[str]) -> str:
        indent, comment, body = match.groups()
        lines = _STUB_LINE.findall(body) or [(indent, line) for line in _DEFAULT_STUBS[comment]]
        return "\n".join((margin + line).rstrip() for margin, line in lines)

    return _REGION.sub(stub, source)
