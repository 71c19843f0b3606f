"""The TMA: an mbarrier's counts, a box, the three swizzles, and the two ways into shared memory."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label, outline

PIECE_COLOURS = ("#9ecae9", "#fbd58a", "#93d8bf", "#f1b594", "#e6bcd4", "#cfe5f3", "#f3eca6", "#cccccc")


def phases(arrivals: int, events: Sequence[tuple[str, int, int]]) -> None:
    """An mbarrier's state after each event, which is a name, its arrivals, and the bytes that it adds or delivers."""
    axes = plots.canvas(2.1, bare=True)
    for y, name in enumerate(("phase", "arrivals to come", "bytes to come")):
        label(axes, -0.1, y + 0.5, name, ha="right")
    phase, to_come, bytes_to_come = 0, arrivals, 0
    for x, (name, arrived, added) in enumerate([(f"init({arrivals})", 0, 0), *events]):
        to_come, bytes_to_come = to_come - arrived, bytes_to_come + added
        if to_come == bytes_to_come == 0:
            label(axes, x + 0.5, 3.45, f"wait({phase}) returns", color=plots.GREEN, weight="bold", fontsize=8)
            phase, to_come = phase + 1, arrivals
        label(axes, x + 0.5, -0.55, name, fontsize=8)
        for y, value in enumerate((phase, to_come, bytes_to_come)):
            box(axes, (x, y, 1, 1), (plots.BLUE, plots.ORANGE)[phase % 2], f"{value:,}", alpha=TINT)
    axes.set(xlim=(-1.3, len(events) + 1.1), ylim=(3.9, -1.2), aspect="auto")


def box_of(matrix: np.ndarray, shape: tuple[int, int], x: int, y: int) -> None:
    """A box of a small matrix, with its corner at column x of row y, and the tile that a load makes of it."""
    axes = plots.canvas(2.9, bare=True)
    (rows, cols), (height, width) = matrix.shape, shape
    for row, col in np.ndindex(rows, cols):
        is_inside = y <= row < y + height and x <= col < x + width
        box(axes, (col, row, 1, 1), plots.SKY if is_inside else plots.PALE, int(matrix[row, col]), fontsize=7)
    outline(axes, (x, y, width, height), plots.BLUE, linewidth=2)
    left = max(cols, x + width) + 3
    for row, col in np.ndindex(shape):
        is_inside = 0 <= y + row < rows and 0 <= x + col < cols
        value = int(matrix[y + row, x + col]) if is_inside else 0
        box(axes, (left + col, y + row, 1, 1), plots.SKY if is_inside else plots.ORANGE, value, fontsize=7)
    arrow(axes, (x + width + 0.2, y + height / 2), (left - 0.2, y + height / 2))
    top = min(y, 0)
    label(axes, cols / 2, top - 0.7, f"global memory: the box at x = {x}, y = {y}")
    label(axes, left + width / 2, y - 0.7, "shared memory: the tile")
    axes.set(xlim=(min(x, 0) - 0.2, left + width + 0.2), ylim=(max(rows, y + height) + 0.2, top - 1.3))


def swizzles(*widths: int) -> None:
    """Eight lines of shared memory under each swizzle. A cell is a piece, named by its row and its place in the row."""
    for axes, width in zip(plots.canvas(2.8, cols=len(widths), bare=True), widths, strict=True):
        pieces = width // 16
        for line, place in np.ndindex(8, 8):
            row, piece = divmod(8 * line + (place ^ line % pieces), pieces)
            box(axes, (place, line, 1, 1), PIECE_COLOURS[piece], f"{row}.{piece}", fontsize=6.5)
            if piece == 0 and row < 8:
                outline(axes, (place, line, 1, 1), "black", linewidth=1.4, zorder=3)
        for line in range(8):
            label(axes, -0.4, line + 0.5, line, fontsize=7, color=plots.GREY)
        label(axes, 4, -0.7, f"swizzle={width}: rows of {pieces} pieces")
        label(axes, -0.5, -0.2, "line", fontsize=7, color=plots.GREY)
        axes.set(xlim=(-1, 8.1), ylim=(8.1, -1.2))


def proxies() -> None:
    """The threads' way into shared memory and the TMA's, and what puts the two in order."""
    axes = plots.canvas(1.9, bare=True)
    box(axes, (0, 0, 3, 4), plots.BLUE, "threads")
    box(axes, (9, 0, 3, 4), plots.PALE, "a tile in\nshared\nmemory")
    box(axes, (18, 0, 3, 4), plots.GREEN, "TMA")
    for y, first, second, way in (
        (1.2, "1. stores\n2. fence_proxy_async()", "4. tma_store reads it", 1),
        (3.6, "2. wait at the mbarrier", "1. tma_load writes it", -1),
    ):
        for left, text in ((3.1, first), (12.1, second)):
            start, end = ((left, y), (left + 5.8, y))[::way]
            arrow(axes, start, end)
            label(axes, left + 2.9, y - 0.15, text, va="bottom", fontsize=8)
    label(axes, 6, 1.6, "3. __syncthreads()", fontsize=8)
    label(axes, 6, 4, "3. loads", fontsize=8)
    axes.set(xlim=(-0.1, 21.1), ylim=(4.4, -0.3))
