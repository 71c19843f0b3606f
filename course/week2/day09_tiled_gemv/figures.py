"""Day 9: one pass of a block over a chunk of the vector."""

from autograder.report import plots
from autograder.report.diagram import arrow, cell, label


def chunk_pass(k: int, chunk: int, start: int, rows: int, warps: int) -> None:
    """A block of `warps` warps, of which only `rows` have a row, at the chunk that begins at `start`."""
    axes = plots.canvas(3.0, bare=True)
    now = range(start, min(start + chunk, k))

    for col in range(k):
        cell(axes, col, 4.2, plots.ORANGE if col in now else plots.PALE, col, fontsize=8)
        for row in range(rows):
            cell(axes, col, -row, plots.SKY if col in now else plots.PALE)
    for place, col in enumerate(now):
        cell(axes, col, 2.1, plots.ORANGE, place, fontsize=8)
    middle = (now.start + now.stop) / 2
    for top, text in ((4.2, "1. the whole block copies"), (2.1, "2. each warp multiplies")):
        arrow(axes, (middle, top), (middle, top - 1.18))
        label(axes, middle + 0.5, top - 0.6, text, ha="left")
    for edge in range(chunk, k, chunk):
        axes.plot([edge - 0.04] * 2, [1 - rows, 0.92], color=plots.GREY, linewidth=1)
    label(axes, -0.4, 4.64, "x", ha="right")
    label(axes, start - 0.4, 2.54, "shared memory", ha="right")
    for warp in range(warps):
        label(axes, -0.4, -warp + 0.44, f"warp {warp}", ha="right")
        if warp >= rows:
            label(axes, 0.1, 0.44 - warp, "no row: the matrix has ended", ha="left", color=plots.RED)
    axes.set(xlim=(-3, k), ylim=(0.8 - warps, 5.3))
