"""A debugger's view for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from autograder.debugger.view import NO_FRAGMENTS, Grid, Link, Mark, Row, View
from autograder.report.text import printable

WINDOW = 8, 8  # the rows and columns of a grid
_CONTEXT = 4  # lines of source on each side
_LANES = 8
_TIMELINE = 72
_SIGNS = {
    Mark.IN_FLIGHT: "~",
    Mark.ORIGIN: "*",
    Mark.READ: "r",
    Mark.WRITTEN: "w",
    Mark.WRONG: "x",
    Mark.UNWRITTEN: "?",
}
_BARS = {"other": "-", "moves": "m", "tensor": "T", "wait": "|", "copy": "=", "even": "0", "odd": "1"}


def as_text(view: View) -> str:
    lines = [
        view.title,
        *_indented(filter(None, (view.problem, view.outcome))),
        *_indented(_link(view, x) for x in view.sites),
    ]
    lines += [*_indented(line for note in view.notes for line in note.split("\n")), "", view.heading, *_source(view)]
    lines += ["", NO_FRAGMENTS] * (view.tab == "fragments" and not view.grids)
    for section in (_variables(view), *(_grid(each) for each in view.grids), _details(view), _timeline(view)):
        lines += ["", *found] if (found := list(section)) else []
    return printable("\n".join(line.rstrip() for line in lines))


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _link(view: View, link: Link) -> str:
    return f"line {link.line}  {view.code(link.line)}   {link.text}" if link.line else link.text


def _ranges(numbers: Sequence[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _source(view: View) -> Iterator[str]:
    for number in range(max(view.line - _CONTEXT, 1), min(view.line + _CONTEXT, len(view.source)) + 1):
        yield f"{'->' if number == view.line else '  '} {number:3}  {view.source[number - 1]}"
    yield "  " + "; ".join(f"{group.name}: {group.doing}" for group in view.warp_groups)
    if not view.is_triton:
        yield f"  active lanes: {_ranges([lane for lane, active in enumerate(view.active) if active]) or 'none'}"


def _variables(view: View) -> Iterator[str]:
    first = 0 if view.is_triton else view.lane - view.lane % _LANES
    lanes = range(first, first + _LANES if view.is_triton else min(first + _LANES, len(view.threads)))

    def cells(row: Row) -> list[str]:
        if not row.cells:
            return [f"{row.hidden} more: expand {row.name}"] * bool(row.hidden)
        return row.cells[:1] if view.is_uniform(row) else row.cells[lanes.start : lanes.stop]

    for frame in view.frames:
        labels = [f"[{each}]" if view.is_triton else f"lane {each}" for each in lanes]
        rows = [[f"{'*' if row.changed else ' '} {row.name}", row.type, *cells(row)] for row in frame.rows]
        yield f"In {frame.function}" + (f", at line {frame.line}" if frame is not view.frames[0] and frame.line else "")
        yield from _table([["", "", *labels], *rows] if any(row[3:] for row in rows) else rows, left=2)


def _table(rows: list[list[str]], left: int) -> Iterator[str]:
    """Line up columns. A row with one value is left as it is, after the first `left` columns."""
    count = max(map(len, rows), default=0)
    sized = [row if len(row) > left + 1 else row[:left] for row in rows]
    widths = [max((len(row[at]) for row in sized if at < len(row)), default=0) for at in range(count)]
    for row in rows:
        yield "  ".join((str.ljust if at < left else str.rjust)(cell, widths[at]) for at, cell in enumerate(row))


def _grid(grid: Grid) -> Iterator[str]:
    yield grid.title
    heads = [f"{grid.left + column} " for column in range(len(grid.cells[0]))]
    rows = [
        [f"  {label}", *(cell + _SIGNS.get(Mark(mark), " ") for cell, mark in zip(cells, marks, strict=True))]
        for label, cells, marks in zip(grid.row_labels, grid.cells, grid.marks, strict=True)
    ]
    yield from _table([["", *heads], *rows], left=1)
    if shown := sorted({Mark(mark) for marks in grid.marks for mark in marks if mark}):
        yield "  " + ", ".join(f"{_SIGNS[mark]} {mark.meaning}" for mark in shown)
    if len(grid.cells) < grid.shape[0] or len(grid.cells[0]) < grid.shape[1]:
        yield f"  A part of {grid.shape[0]:,} × {grid.shape[1]:,}. `scroll {grid.name} ROW COLUMN` shows another."


def _details(view: View) -> Iterator[str]:
    yield from ("  " * bool(link.line) + _link(view, link) for link in view.details)
    for way in view.ways:
        yield from (f"{way.title}:", *_indented(_link(view, hop) for hop in way.hops))


def _timeline(view: View) -> Iterator[str]:
    if not view.is_pipeline:
        return

    def column(time: int) -> int:
        return min(time * _TIMELINE // view.duration, _TIMELINE - 1)

    width = max(len(track.name) for track in view.tracks)
    yield "In order: " + ", ".join(f"{_BARS[kind]} {meaning}" for kind, meaning in view.bar_kinds.items())
    for track in view.tracks:
        marks = [" "] * _TIMELINE
        for bar in sorted(track.bars, key=lambda bar: list(_BARS).index(bar.kind)):
            first, last = column(bar.start), column(max(bar.end - 1, bar.start))
            marks[first : last + 1] = _BARS[bar.kind] * (last + 1 - first)
        yield f"  {track.name:{width}}  {''.join(marks)}"
    yield " " * (width + 4 + column(view.time)) + "^"
    yield from _indented(view.pending)
