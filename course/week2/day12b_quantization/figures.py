"""Day 12b: which values share a scale, and where the levels fall."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import cell
from course.common.gpt2 import gpt2_sample as gpt2_sample


def levels_over_values(values: np.ndarray, grids: dict[str, np.ndarray]) -> None:
    """A histogram of `values` under each set of levels. Its counts are logarithmic, so that single outliers show."""
    panels = np.atleast_1d(plots.canvas(0.7 + 1.35 * len(grids), rows=len(grids), sharex=True))
    for axes, (title, levels) in zip(panels, grids.items(), strict=True):
        axes.hist(values.ravel(), bins=160, log=True, color=plots.SKY)
        for level in levels:
            axes.axvline(level, color=plots.RED, linewidth=0.9)
        axes.set_ylabel("count")
        axes.set_title(title, loc="left", fontsize=11)
    panels[-1].set_xlabel("value")


def scale_groups(rows: int, cols: int, block_size: int) -> None:
    """Elements that share a scale have one colour and one number."""
    blocks = -(-cols // block_size)
    groupings = {
        "per tensor": lambda row, col: 0,
        "per channel": lambda row, col: row,
        f"per group of {block_size}": lambda row, col: row * blocks + col // block_size,
    }
    for axes, (name, group_of) in zip(plots.canvas(1.4, cols=3, bare=True), groupings.items(), strict=True):
        for row, col in np.ndindex(rows, cols):
            group = group_of(row, col)
            cell(axes, col, -row, plots.PALETTE[group % 5], group, fontsize=8)
        axes.set(xlim=(-0.3, cols + 0.3), ylim=(0.9 - rows, 1))
        axes.set_title(name, fontsize=10)


def outlier_places(matrices: dict[str, np.ndarray], deviations: float = 4) -> None:
    """A dot for every value that is more than `deviations` standard deviations from 0."""
    for axes, (name, matrix) in zip(plots.canvas(2.4, cols=len(matrices)), matrices.items(), strict=True):
        rows, cols = np.nonzero(np.abs(matrix) > deviations * matrix.std())
        axes.plot(cols, rows, "o", color=plots.RED, markersize=3)
        axes.set(xlabel="column", ylabel="row", xlim=(0, matrix.shape[1]), ylim=(len(matrix), -1))
        axes.set_title(f"{name} beyond {deviations:g} standard deviations", loc="left", fontsize=10)


def walks(paths: dict[str, list[float]]) -> None:
    """A weight's value after each update."""
    axes = plots.canvas(2.8)
    for name, path in paths.items():
        axes.plot(path, label=name, drawstyle="steps-post")
    axes.set(xlabel="updates", ylabel="weight, in steps")
    axes.legend(frameon=False)
