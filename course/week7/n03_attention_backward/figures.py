"""Attention's backward pass: its steps beside the forward ones, and which tiles add up to each gradient."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label


def steps() -> None:
    """The forward pass from left to right, and under it the backward pass from right to left."""
    axes = plots.canvas(3.0, bare=True)
    forward, backward = ("q, k", "scores", "weights", "out"), ("dq, dk", "d_scores", "d_weights", "d_out")
    colours = (plots.BLUE, plots.SKY, plots.SKY, plots.PURPLE)
    for column, (colour, *names) in enumerate(zip(colours, forward, backward, strict=True)):
        for y, name in zip((2.2, 0), names, strict=True):
            box(axes, (4.4 * column, y, 2.4, 1), colour, name)
    for column, step in enumerate(("product", "softmax", "product")):
        left, right = 4.4 * column + 2.4, 4.4 * (column + 1)
        arrow(axes, (left, 2.7), (right, 2.7))
        arrow(axes, (right, 0.5), (left, 0.5))
        label(axes, left + 1, 1.6, step)
    box(axes, (8.8, 3.6, 2.4, 1), plots.GREEN, "v")
    box(axes, (8.8, -1.4, 2.4, 1), plots.GREEN, "dv")
    arrow(axes, (11.2, 4.1), (13.2, 3))
    arrow(axes, (13.2, 0.2), (11.2, -0.9))
    label(axes, 0, 3.7, "forward", ha="left", fontsize=10)
    label(axes, 0, -0.5, "backward", ha="left", fontsize=10)
    axes.set(xlim=(-0.1, 15.7), ylim=(-1.5, 4.7))


def sums(tiles: int, query_tile: int, key_tile: int) -> None:
    """The tiles of a causal square that add to one tile of dq, and those that add to one of dk and dv."""
    by_row, by_column = plots.canvas(3.7, cols=2, bare=True)
    for row, column in np.ndindex(tiles, tiles):
        for axes, is_used in ((by_row, row == query_tile), (by_column, column == key_tile)):
            colour = plots.PALE if column > row else plots.ORANGE if is_used else plots.SKY
            box(axes, (column, row, 0.92, 0.92), colour, alpha=TINT if colour == plots.SKY else 1)
    box(by_row, (tiles + 0.7, query_tile, 1.3, 0.92), plots.BLUE, "dq")
    arrow(by_row, (query_tile + 1, query_tile + 0.46), (tiles + 0.7, query_tile + 0.46))
    box(by_column, (key_tile - 0.4, tiles + 0.6, 1.72, 0.92), plots.GREEN, "dk, dv")
    arrow(by_column, (key_tile + 0.46, tiles - 0.08), (key_tile + 0.46, tiles + 0.6))
    for axes in (by_row, by_column):
        label(axes, tiles / 2, -0.4, "tiles of keys")
        label(axes, -0.4, tiles / 2, "tiles of queries", rotation=90)
        axes.set(xlim=(-0.8, tiles + 2.1), ylim=(tiles + 1.6, -0.8))
