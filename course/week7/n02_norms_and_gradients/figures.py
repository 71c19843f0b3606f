"""RMSNorm's place in a layer, the lines behind E2M1's codes, the two ways from x to y, and a sum down columns."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label
from course.common.nvfp4 import E2M1_VALUES


def gated_layer() -> None:
    """The way of a row through a gated layer, with the norm and the quantizer apart and fused."""
    axes = plots.canvas(2.1, bare=True)
    ways: dict[str, list[tuple[str, float]]] = {
        "apart": [("x", 0), ("norm", 2), ("y, FP16", 0), ("quantize", 2), ("y, NVFP4", 0), ("dual GEMM", 2), ("c", 0)],
        "fused": [("x", 0), ("norm and quantize", 8.4), ("y, NVFP4", 0), ("dual GEMM", 2), ("c", 0)],
    }
    for row, (name, steps) in enumerate(ways.items()):
        x, y = 0.0, -1.8 * row
        label(axes, -0.4, y + 0.5, name, ha="right")
        for text, kernel_width in steps:
            width = kernel_width + 0.8 if kernel_width else 0.4 + 0.25 * len(text)
            box(axes, (x, y, width, 1), plots.BLUE if kernel_width else plots.PALE, text, fontsize=8)
            if x:
                arrow(axes, (x - 0.6, y + 0.5), (x, y + 0.5))
            x += width + 0.6
    label(axes, 8.5, -2.6, "Blue boxes are kernels. Grey ones are arrays in global memory.", color=plots.GREY)
    axes.set(xlim=(-2, 18.8), ylim=(-3, 1.2))


def code_lines() -> None:
    """E2M1's codes against their values, on three straight lines."""
    axes, size = plots.canvas(3.2), np.array([0, 7])
    for name, line in {"2 v": 2 * size, "v + 2": size + 2, "v / 2 + 4": size / 2 + 4}.items():
        axes.plot(size, line, label=name, linewidth=1.2)
    axes.axhline(7, color=plots.GREY, linewidth=0.8, linestyle="--", label="the last code")
    axes.plot(E2M1_VALUES[:8], range(8), "ko", label="E2M1")
    axes.set(xlabel="magnitude v", ylabel="code", xlim=(-0.1, 7), ylim=(-0.3, 8.5), yticks=range(8))
    axes.set_xticks(E2M1_VALUES[:8], [f"{value:g}" for value in E2M1_VALUES[:8]])
    axes.legend(frameon=False, loc="lower right")


def two_ways() -> None:
    """One element of x reaches its own n directly, and every n of its row through r."""
    axes, count, chosen = plots.canvas(2.4, bare=True), 6, 1
    for i in range(count):
        cell(axes, 1.5 * i, 4, plots.BLUE if i == chosen else plots.PALE, f"x{i}")
        cell(axes, 1.5 * i, 0, plots.BLUE if i == chosen else plots.PALE, f"n{i}")
        arrow(axes, (5.7, 2.05), (1.5 * i + 0.55, 1), plots.ORANGE)
    box(axes, (5.25, 2.1, 0.9, 0.9), plots.ORANGE, "r", TINT)
    arrow(axes, (1.5 * chosen + 0.46, 4), (1.5 * chosen + 0.46, 1), plots.BLUE)
    arrow(axes, (1.5 * chosen + 0.7, 4), (5.25, 2.7), plots.ORANGE)
    label(axes, 1.6, 2.5, "directly, to its own n", ha="right", color=plots.BLUE)
    label(axes, 6.5, 2.55, "through r, to every n", ha="left")
    axes.set(xlim=(-3.5, 12), ylim=(-0.1, 5.1))


def column_owners(rows: int = 6, cols: int = 8, programs: int = 3) -> None:
    """Programs take rows in turn. Each has a row of sums, which it adds to the output once."""
    axes = plots.canvas(2.3, bare=True)
    for row, col in np.ndindex(rows, cols):
        cell(axes, col, -row, plots.PALETTE[row % programs], row % programs)
    for program, col in np.ndindex(programs, cols):
        cell(axes, cols + 2 + col, -2 * program - 0.5, plots.PALETTE[program], program)
    for program in range(programs):
        arrow(axes, (2 * cols + 2.1, -2 * program), (2 * cols + 3.9, -2), plots.PALETTE[program])
    for col in range(cols):
        cell(axes, 2 * cols + 4 + col, -2.5, plots.PALE)
    arrow(axes, (cols + 0.2, -2), (cols + 1.7, -2))
    for place, text in enumerate(("each row's program", "its sums, in registers", "out, by atomics")):
        label(axes, place * (cols + 2) + cols / 2, 1.6, text)
    axes.set(xlim=(-0.1, 3 * cols + 4.1), ylim=(-rows + 0.8, 2.2))
