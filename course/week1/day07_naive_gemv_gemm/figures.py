"""Day 7: what one output of a matrix product needs, what a warp reads at once, and the week's results."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes

from autograder import results
from autograder.report import plots
from autograder.report.diagram import box, label, outline

FLOATS_PER_SECTOR = 8


def _matrix(axes: Axes, left: float, shape: tuple[int, int], colour: Callable[[int, int], str | None]) -> None:
    """Its top edge is at y = 0. Elements for which `colour` gives None are pale."""
    for row, col in np.ndindex(shape):
        box(axes, (left + col, -row - 1, 1, 1), colour(row, col) or plots.PALE)


def _product(axes: Axes, names: str, m: int, n: int, k: int, row: int, col: int) -> None:
    second, third = k + 2, k + n + 4
    _matrix(axes, 0, (m, k), lambda r, c: plots.SKY if r == row else None)
    _matrix(axes, second, (k, n), lambda r, c: plots.ORANGE if c == col else None)
    _matrix(axes, third, (m, n), lambda r, c: plots.GREEN if (r, c) == (row, col) else None)
    shapes = ("m × k", "k × n", "m × n") if n > 1 else ("m × k", "k", "m")
    for name, shape, middle in zip(names, shapes, (k / 2, second + n / 2, third + n / 2), strict=True):
        axes.text(middle, 0.3, f"{name}\n{shape}", ha="center", va="bottom", fontsize=9)
    for sign, x in (("@", second - 1), ("=", third - 1)):
        label(axes, x, -m / 2, sign, fontsize=11)
    axes.set(xlim=(-1, third + n + 1), ylim=(-max(m, k), 2.2))


def one_output(m: int, n: int, k: int, row: int, col: int) -> None:
    """The inputs of one output, in a GEMV and in a GEMM."""
    gemv, gemm = plots.canvas(2.1, cols=2, bare=True, width_ratios=(k + 8, k + 2 * n + 6))
    _product(gemv, "axy", m, 1, k, row, 0)
    _product(gemm, "abc", m, n, k, row, col)
    gemv.set_title("GEMV", fontsize=10)
    gemm.set_title("GEMM", fontsize=10)


def first_pass(threads: int, length: int) -> None:
    """The elements that threads read together, and their sectors, with a thread for each column or each row."""
    by_column, by_row = plots.canvas(2.3, cols=2, bare=True)
    panels = (
        (by_column, "column sums: a thread for each column", [(0, thread) for thread in range(threads)]),
        (by_row, "GEMV: a thread for each row", [(thread, 0) for thread in range(threads)]),
    )
    for axes, title, places in panels:
        _matrix(axes, 0, (threads, length), lambda row, col: None)
        sectors = {(row, col // FLOATS_PER_SECTOR) for row, col in places}
        for row, sector in sectors:
            outline(axes, (sector * FLOATS_PER_SECTOR, -row - 1, FLOATS_PER_SECTOR, 1), plots.RED, zorder=3)
        for thread, (row, col) in enumerate(places):
            box(axes, (col, -row - 1, 1, 1), plots.SKY, thread, fontsize=8)
        count = f"{len(sectors)} sector{'s' * (len(sectors) > 1)}"
        axes.text(0, -threads - 0.3, count, va="top", fontsize=9, color=plots.RED)
        axes.set(xlim=(-0.2, length + 0.5), ylim=(-threads - 1.3, 0.2))
        axes.set_title(title, loc="left", fontsize=10)


def shares_of_baselines(baselines: Mapping[str, str]) -> None:
    """The recorded speed of each exercise's reference solution, as a share of the baseline named for it."""
    bench = results.recorded_bench()
    shares = {name: 100 * bench.exercises[name].solutions[name].speed[baseline] for name, baseline in baselines.items()}
    unit = f"% of the speed of its baseline ({', '.join(dict.fromkeys(baselines.values()))})"
    plots.bars(shares, unit, f"Reference solutions on an {bench.measured_on.card} (recorded)")
