"""Day 13b: the parts of an NVFP4 tensor, a warp's first stores, and the tiles of its scales."""

from collections.abc import Mapping

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label, outline
from course.common.format_figures import errors as errors
from course.common.format_figures import levels as levels


def nvfp4_parts() -> None:
    """The three arrays of an NVFP4 tensor, for 32 values."""
    axes = plots.canvas(2.3, bare=True)
    for block in range(2):
        colour = plots.PALETTE[block]
        for byte in range(8):
            first = 16 * block + 2 * byte
            cell(axes, 8 * block + byte, 0, colour, f"{first},{first + 1}", fontsize=7)
        cell(axes, 8 * block + 3.5, 2, colour, f"s[{block}]", fontsize=8)
        for edge in (0.3, 7.6):
            arrow(axes, (8 * block + 3.96, 2), (8 * block + edge, 0.95), colour)
        arrow(axes, (7.96, 4), (8 * block + 3.96, 2.95))
    cell(axes, 6, 4, plots.GREEN, "g", width=4)
    for y, text in ((4, "one FP32 for the tensor"), (2, "an E4M3 byte for 16 values"), (0, "two E2M1 codes a byte")):
        label(axes, -0.3, y + 0.45, text, ha="right")
    axes.set(xlim=(-5.8, 16), ylim=(-0.1, 5))


def first_stores(values_per_thread: Mapping[str, int]) -> None:
    """Where the first store of each thread lands in the output, 16 bytes to a box."""
    axes, boxes = plots.canvas(0.7 + 0.6 * len(values_per_thread), bare=True), 16
    for row, (name, values) in enumerate(values_per_thread.items()):
        label(axes, -0.3, -1.5 * row + 0.45, name, ha="right")
        for place in range(boxes):
            thread, later = divmod(place, values // 8)
            cell(
                axes, place, -1.5 * row, plots.PALE if later else plots.BLUE, "" if later else f"t{thread}", fontsize=8
            )
    bottom = -1.5 * (len(values_per_thread) - 1) - 0.2
    axes.vlines(np.arange(0, boxes + 1, 2) - 0.04, bottom, 1.1, color=plots.GREY, linewidth=0.8)
    for sector in range(boxes // 2):
        label(axes, 2 * sector + 1, 1.45, f"sector {sector}", fontsize=8)
    axes.set(xlim=(-4.5, boxes + 0.1), ylim=(bottom - 0.1, 1.9))


def scale_tiles() -> None:
    """Left: the order of the tiles in a matrix of 200 x 10 scales. Right: the 512 bytes of one tile."""
    matrix, tile = plots.canvas(3.3, cols=2, bare=True, width_ratios=[2, 5])
    box(matrix, (0, 0, 10, 200 / 16), plots.SKY, alpha=TINT)
    for number, (top, left) in enumerate((top, left) for top in (0, 8) for left in (0, 4, 8)):
        outline(matrix, (left, top, 4, 8))
        matrix.text(left + 2, top + 2.5, f"tile {number}", ha="center", fontsize=9)
    matrix.text(6, 14.6, "padding", ha="center", fontsize=9, color=plots.GREY, backgroundcolor="white")
    matrix.set(xlim=(-0.1, 12.1), ylim=(16.1, -0.1))
    matrix.set_title("200 × 10 scales", fontsize=10)

    for y, line in ((5, 0), (4, 1), (3, 2), (1, 31)):
        label(tile, -0.2, y + 0.45, f"bytes {16 * line}–{16 * line + 15}", ha="right")
        for band in range(4):
            cell(tile, 2 * band, y, plots.PALETTE[band], f"row {32 * band + line}", width=2)
    label(tile, 4, 2.45, "⋮")
    label(tile, 4, 0.45, "each box is 4 bytes: the row's four scales, in order")
    tile.set(xlim=(-2.6, 8), ylim=(0, 6.1))
    tile.set_title("one tile in memory", fontsize=10)
