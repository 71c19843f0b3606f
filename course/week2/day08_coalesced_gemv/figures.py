"""Day 8: what one request touches, how shuffles add up a warp, and where rows start."""

import numpy as np
from matplotlib.colors import ListedColormap

from autograder.report import plots
from autograder.report.diagram import arrow, box, cell, label

WARP = 32
SECTOR_FLOATS = 8
QUAD = 4


def requests(patterns: dict[str, list[tuple[int, int]]], cols: int = 64) -> None:
    """Each pattern lists the (row, column) that each lane reads. Its sectors are shaded."""
    panels = plots.canvas(2.5, cols=len(patterns), bare=True)
    for axes, (name, places) in zip(panels, patterns.items(), strict=True):
        rows, columns = np.array(places).T
        sectors = np.zeros((WARP, cols // SECTOR_FLOATS), int)
        sectors[rows, columns // SECTOR_FLOATS] = 1
        cells = sectors.repeat(SECTOR_FLOATS, axis=1)
        cells[rows, columns] = 2
        shades = ListedColormap([plots.PALE, plots.ORANGE, plots.BLUE])
        axes.pcolormesh(cells, cmap=shades, vmin=0, vmax=2, edgecolors="white", linewidth=0.15)
        axes.invert_yaxis()
        axes.set_title(f"{name}: {sectors.sum()} sectors", fontsize=10)


def shuffle_tree(values: list[int]) -> None:
    """`warp_sum` on a warp of len(values) lanes. Only the sums that reach lane 0 are drawn."""
    lanes = len(values)
    axes = plots.canvas(2.7, bare=True)
    label(axes, -0.5, 0.85, "lane", ha="right", color=plots.GREY)
    for lane in range(lanes):
        label(axes, 1.5 * lane + 0.5, 0.85, lane, color=plots.GREY)
    y = 0.0
    while True:
        for lane in range(lanes):
            colour = plots.SKY if lane < len(values) else plots.PALE
            box(axes, (1.5 * lane, y - 0.3, 1, 0.6), colour, alpha=0.6)
        for lane, value in enumerate(values):
            label(axes, 1.5 * lane + 0.5, y - 0.03, value)
        distance = len(values) // 2
        if not distance:
            break
        for lane in range(distance):
            start, end = (1.5 * (lane + distance) + 0.5, y - 0.3), (1.5 * lane + 0.5, y - 1.2)
            arrow(axes, start, end, plots.BLUE)
        y -= 1.5
        label(axes, -0.5, y, f"distance = {distance}", ha="right")
        values = [values[lane] + values[lane + distance] for lane in range(distance)]
    axes.set(xlim=(-3, 1.5 * lanes), ylim=(y - 0.5, 1.2))


def row_starts(k: int, length: int = 24) -> None:
    """The first `length` floats of a matrix with rows of k, against the addresses at which a float4 may start."""
    axes = plots.canvas(1.2, bare=True)
    for i in range(length):
        colour = plots.PALETTE[i // k % 2]
        cell(axes, i + 0.04, 0, colour, i % k, fontsize=8)
    for i in range(0, length + 1, QUAD):
        axes.plot([i, i], [-0.35, 1], color="black", linewidth=1)
        axes.text(i, -0.95, f"byte {4 * i}", ha="center", fontsize=8)
    for row, start in enumerate(range(0, length, k)):
        note, ink = (", misaligned", plots.RED) if start % QUAD else ("", "black")
        axes.text(start + 0.05, 1.25, f"row {row}{note}", fontsize=9, color=ink)
    label(axes, -0.7, 0.44, f"k = {k}", ha="right", fontsize=10)
    axes.set(xlim=(-3, length + 1), ylim=(-1.1, 1.9))
