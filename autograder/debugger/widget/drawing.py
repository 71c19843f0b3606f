"""A view as HTML. Everything is escaped, so an answer's text stays text."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from jinja2 import PackageLoader, Template
from markupsafe import Markup
from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import Token

from autograder.debugger.formats import FORMATS
from autograder.debugger.view import NO_FRAGMENTS, Grid, Mark, Overview, View, WarpGroup
from autograder.report.html import environment

_TOKENS = {
    Token.Comment.Preproc: "meta",
    Token.Comment: "comment",
    Token.Keyword: "keyword",
    Token.Name.Builtin: "builtin",
    Token.Name.Decorator: "meta",
    Token.Literal.Number: "number",
    Token.Literal.String: "string",
}


def as_html(view: View, message: str = "") -> str:
    warps_at = defaultdict[int, list[WarpGroup]](list)
    for group in view.warp_groups:
        warps_at[group.line] += [group] * (group.state != "done")
    lines = _highlighted("\n".join(view.source), view.is_triton)
    return _template().render(view=view, message=message, lines=lines, warps_at=warps_at)


@cache
def _template() -> Template:
    own = environment().overlay(loader=PackageLoader(__package__, "."), cache_size=0)
    return own.get_template(
        "debugger.html",
        globals={"FORMATS": FORMATS, "NO_FRAGMENTS": NO_FRAGMENTS, "patches": _patches, "marks_in": _marks_in},
    )


@lru_cache(maxsize=4)
def _highlighted(source: str, is_python: bool) -> list[Markup]:
    lines = [Markup()]
    for token, text in (PythonLexer if is_python else CudaLexer)(stripnl=False, ensurenl=False).get_tokens(source):
        kind = next((name for family, name in _TOKENS.items() if token in family), None)
        for number, part in enumerate(text.split("\n")):
            lines += [Markup()] * (number > 0)
            lines[-1] += Markup('<span class="kd-{}">{}</span>').format(kind, part) if kind and part else part
    return lines


def _patches(overview: Overview) -> Iterator[tuple[int, int, str]]:
    """Yield each mark and tint of an overview, with the SVG path of its cells."""
    paths = defaultdict[tuple[int, int], str](str)
    for row, (marks, tints) in enumerate(zip(overview.marks, overview.tints, strict=True)):
        column = 0
        for look, run in groupby((mark, -1 if mark else tint) for mark, tint in zip(marks, tints, strict=True)):
            length = len(list(run))
            paths[look] += f"M{column} {row}h{length}v1h-{length}z"
            column += length
    return ((mark, tint, path) for (mark, tint), path in paths.items() if mark or tint >= 0)


def _marks_in(grids: list[Grid]) -> list[Mark]:
    rows = (row for grid in grids for row in (*grid.marks, *(grid.overview.marks if grid.overview else ())))
    return sorted({Mark(mark) for row in rows for mark in set(row) if mark})
