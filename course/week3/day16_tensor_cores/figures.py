"""Day 16: who holds what in an MMA, what ldmatrix reads, and how copies overlap with arithmetic."""

import numpy as np
from matplotlib.axes import Axes

from autograder.report import plots
from autograder.report.diagram import box, label, outline


def _quarters(axes: Axes, left: float, rows: int, cols: int) -> None:
    for top, start in np.ndindex(rows // 8, cols // 8):
        outline(axes, (left + 8 * start, 8 * top, 8, 8), "black")
    for col in range(0, cols, 2):
        label(axes, left + col + 0.5, -0.6, str(col), fontsize=7, color=plots.GREY)
    for row in range(rows):
        label(axes, left - 0.7, row + 0.5, str(row), fontsize=7, color=plots.GREY)


def fragments(lane: int) -> None:
    """The lane that holds each pair of elements in mma.m16n8k16, with one lane's registers named."""
    axes = plots.canvas(3.6, bare=True)
    panels = (
        (0.0, 16, 16, plots.BLUE, "a: 16 rows × 16 steps", ("a[0]", "a[1]", "a[2]", "a[3]")),
        (18.0, 8, 16, plots.ORANGE, "b: 8 rows × 16 steps", ("b0", "b1")),
        (36.0, 16, 8, plots.GREEN, "sum: 16 × 8", ("0, 1", "2, 3")),
    )
    for left, rows, cols, colour, title, registers in panels:
        for row, pair in np.ndindex(rows, cols // 2):
            holder, bounds = row % 8 * 4 + pair % 4, (left + 2 * pair, row, 2, 1)
            if holder == lane:
                box(axes, bounds, colour, registers[row // 8 + pair // 4 * (rows // 8)], fontsize=8, weight="bold")
            else:
                box(axes, bounds, plots.PALE, holder, fontsize=7)
        _quarters(axes, left, rows, cols)
        label(axes, left + cols / 2, -2, title, fontsize=10)
    key = f"A box is two elements, and its\nnumber is the lane that holds them.\nLane {lane} is in colour."
    label(axes, 26, 12, key, fontsize=8)
    axes.set(xlim=(-1.5, 44.3), ylim=(16.3, -3))


def ldmatrix(lane: int) -> None:
    """Which lane points to each run of 8 halves, and which lane receives each pair."""
    axes = plots.canvas(3.9, bare=True)
    tints = ("#cfe5f3", "#fbe9c0", "#c9ece1", "#f2dbe8")
    for row, side in np.ndindex(16, 2):
        pointer, matrix = row + 16 * side, row // 8 + 2 * side
        box(
            axes, (8 * side, row, 8, 1), plots.BLUE if pointer == lane else tints[matrix], f"lane {pointer}", fontsize=8
        )
        for member in range(4):
            holder, bounds = row % 8 * 4 + member, (20 + 8 * side + 2 * member, row, 2, 1)
            if holder == lane:
                box(axes, bounds, plots.BLUE, f"out[{matrix}]", fontsize=7)
            else:
                box(axes, bounds, tints[matrix], holder, fontsize=8)
    for left, title in ((0, "Who gives the address"), (20, "Who receives the values")):
        _quarters(axes, left, 16, 16)
        label(axes, left + 8, -2, title, fontsize=10)
    label(axes, 17.6, 8, "→", fontsize=16)
    axes.set(xlim=(-1.5, 36.3), ylim=(16.3, -3))


def row_banks(*pitches: int) -> None:
    """The banks that the 8 rows of one matrix fall in, for rows that lie `pitch` halves apart."""
    for axes, pitch in zip(plots.canvas(1.7, cols=len(pitches), bare=True), pitches, strict=True):
        firsts = [row * pitch // 2 % 32 for row in range(8)]
        for row, bank in np.ndindex(8, 8):
            hit = plots.RED if firsts.count(firsts[row]) > 1 else plots.GREEN
            box(axes, (4 * bank, row, 4, 1), hit if 4 * bank == firsts[row] else plots.PALE)
        for bank in range(0, 32, 4):
            label(axes, bank + 2, 9, f"{bank}–{bank + 3}", fontsize=7)
        label(axes, -1, 4, "rows 0 to 7", fontsize=8, rotation=90)
        label(axes, 16, 10.6, "banks", fontsize=8)
        axes.set(xlim=(-2, 32), ylim=(11.4, 0))
        axes.set_title(f"Rows {pitch} halves apart", fontsize=10)


def swizzle(piece: int) -> None:
    """Where each row keeps its 8 pieces, in order and swizzled, with one piece of every row in colour."""
    layouts = (("In order: place = piece", 0, plots.RED), ("Swizzled: place = piece ^ row", 1, plots.GREEN))
    for axes, (title, is_swizzled, colour) in zip(plots.canvas(3.4, cols=2, bare=True), layouts, strict=True):
        for row, held in np.ndindex(8, 8):
            place = held ^ row * is_swizzled
            box(axes, (1.5 * place, row, 1.5, 1), colour if held == piece else plots.PALE, held, fontsize=8)
        for index in range(8):
            label(axes, -0.8, index + 0.5, f"row {index}", fontsize=7, color=plots.GREY)
            label(axes, 1.5 * index + 0.75, 8.5, f"{4 * index}–{4 * index + 3}", fontsize=7)
        label(axes, 6, 9.3, "banks. A box is 16 bytes, and its number is the piece.", fontsize=8)
        axes.set(xlim=(-1.6, 12.2), ylim=(9.8, -0.2))
        axes.set_title(title, fontsize=10)


def timeline(copy: float, multiply: float, passes: int = 4) -> None:
    """A model of one block's passes, with one buffer and with two. The times are in any unit."""
    axes = plots.canvas(2.5)
    for top, buffers in ((0.0, 1), (2.6, 2)):
        period = copy + multiply if buffers == 1 else max(copy, multiply)
        for now in range(passes):
            colour = (plots.SKY, plots.ORANGE)[now % buffers]
            begins = copy + now * period
            copied_from = begins - (copy if buffers == 1 or now == 0 else period)
            box(axes, (copied_from, top, copy, 1), colour, f"pass {now}", fontsize=8)
            box(axes, (begins, top + 1, multiply, 1), colour, f"pass {now}", fontsize=8)
    axes.set_yticks([0.5, 1.5, 3.1, 4.1], ["one buffer: copy", "multiply", "two buffers: copy", "multiply"])
    axes.set(xlim=(0, passes * (copy + multiply)), ylim=(4.8, -0.2), xlabel="time (a model, not a measurement)")
    axes.set_title("Each colour is a buffer", loc="left", fontsize=10)


def tile_order(side: int, running: int, *groups: int) -> None:
    """The first `running` programs on a square of tiles, as `tl.swizzle2d` places them for each size of group."""
    for axes, group in zip(plots.canvas(3.1, cols=len(groups), bare=True), groups, strict=True):
        rows, cols = set(), set()
        for program in range(side * side):
            band, within = divmod(program, group * side)
            row, col = band * group + within % group, within // group
            box(axes, (col, row, 1, 1), plots.GREEN if program < running else plots.PALE, program, fontsize=8)
            if program < running:
                rows.add(row)
                cols.add(col)
        for index in range(side):
            box(axes, (-1.3, index, 1, 1), plots.BLUE if index in rows else plots.PALE)
            box(axes, (index, -1.3, 1, 1), plots.ORANGE if index in cols else plots.PALE)
        axes.set(xlim=(-1.5, side + 0.2), ylim=(side + 0.2, -1.5))
        axes.set_title(f"GROUP = {group}: {len(rows)} bands of a, {len(cols)} of b", fontsize=10)
