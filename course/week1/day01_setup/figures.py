"""Day 1: the two memories of a machine with a GPU, and a batched GEMV."""

import numpy as np
from matplotlib.axes import Axes

from autograder.report import plots
from autograder.report.diagram import box, cell, label


def two_memories() -> None:
    """Each processor has a memory of its own, and the link between them is the narrowest road."""
    axes = plots.canvas(2.3, bare=True)
    boxes = (
        (0, 2.6, "CPU", plots.SKY),
        (0, 0, "CPU memory\nNumPy arrays", plots.PALE),
        (8, 2.6, "GPU", plots.SKY),
        (8, 0, "GPU memory\nCuPy arrays", plots.PALE),
    )
    for x, y, name, colour in boxes:
        box(axes, (x, y, 4, 1.2), colour, name, alpha=0.7, fontsize=10)
    box(
        axes,
        (
            1.9,
            1.2,
            0.2,
            1.4,
        ),
        plots.BLUE,
    )
    label(axes, 2.3, 1.9, "tens to hundreds\nof GB/s", ha="left")
    box(
        axes,
        (
            8.4,
            1.2,
            3.2,
            1.4,
        ),
        plots.BLUE,
    )
    label(axes, 10, 1.9, "3,000 GB/s\non an H100", color="white")
    box(
        axes,
        (
            4,
            0.56,
            4,
            0.08,
        ),
        plots.RED,
    )
    axes.text(6, 0.38, "PCIe: 64 GB/s at best", ha="center", va="top", fontsize=9)
    axes.set(xlim=(-0.1, 12.1), ylim=(-0.1, 3.9))


def _numbers(axes: Axes, left: float, values: np.ndarray, name: str, lit: range) -> None:
    """A matrix with its top at y = 0, and the rows in `lit` coloured."""
    for (row, col), value in np.ndenumerate(values):
        colour = plots.ORANGE if row in lit else plots.PALE
        cell(axes, left + col, -row - 0.92, colour, f"{value:g}")
    axes.text(left + values.shape[1] / 2 - 0.04, 0.25, name, ha="center", family="monospace", fontsize=9)


def batched_gemv(a: list[list[list[float]]], x: list[list[float]], row: int) -> None:
    """One panel for each of two or more batches. One element of each result is coloured, with all that it needs."""
    panels = plots.canvas(1.9, cols=len(a), bare=True)
    for batch, (axes, matrix, vector) in enumerate(zip(panels, np.array(a), np.array(x), strict=True)):
        m, k = matrix.shape
        _numbers(axes, 0, matrix, f"a[{batch}]", range(row, row + 1))
        _numbers(axes, k + 1, vector[:, None], f"x[{batch}]", range(k))
        _numbers(axes, k + 3, (matrix @ vector)[:, None], f"y[{batch}]", range(row, row + 1))
        for place, symbol in ((k, "@"), (k + 2, "=")):
            label(axes, place + 0.46, -min(m, k) / 2, symbol, fontsize=10)
        axes.set(xlim=(-0.6, k + 4.6), ylim=(-max(m, k) - 0.1, 0.8))
