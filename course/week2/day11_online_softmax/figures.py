"""Day 11: the running maximum and sum along a row, and summaries merging in a tree."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, label


def running_summary(logits: np.ndarray, history: Sequence[tuple[float, float]]) -> None:
    """`history` holds the running (maximum, sum) after each logit. A new maximum is marked in both panels."""
    maxima, sums = np.transpose(history)
    places = np.arange(len(logits))
    raised = np.diff(maxima, prepend=maxima[0]) > 0
    upper, lower = plots.canvas(3.9, rows=2, sharex=True)
    upper.bar(places, logits, color=np.where(raised, plots.ORANGE, plots.SKY), width=0.6)
    upper.stairs(maxima, np.arange(len(logits) + 1) - 0.5, baseline=None, color=plots.GREY, label="running maximum m")
    upper.set_ylabel("logit")
    upper.legend(frameon=False, loc="upper left")

    new = np.exp(logits - maxima)
    lower.bar(places, sums - new, color=plots.BLUE, width=0.6, label="the old sum, rescaled")
    lower.bar(places, new, bottom=sums - new, color=plots.GREEN, width=0.6, label="exp(x − m)")
    lower.set(xlabel="element", ylabel="running sum d", xticks=places, ylim=(0, 1.4 * sums.max()))
    lower.legend(frameon=False, loc="upper left", ncols=2)


def merge_tree(pieces: Sequence[Sequence[float]]) -> None:
    """The pieces of a row, a power of two of them, and the summary of each pair, each four, and so on."""
    axes = plots.canvas(2.9)
    axes.set_axis_off()
    levels = len(pieces).bit_length()
    rounded = {"boxstyle": "round,pad=0.45", "facecolor": plots.PALE, "linewidth": 0}
    for index, piece in enumerate(pieces):
        numbers = ",  ".join(_number(x) for x in piece)
        label(axes, index + 0.5, -1, numbers, fontsize=10, bbox=rounded | {"facecolor": plots.SKY, "alpha": 0.5})
        arrow(axes, (index + 0.5, -0.75), (index + 0.5, -0.25))
    for level in range(levels):
        width = 2**level
        for first in range(0, len(pieces), width):
            x = first + width / 2
            label(axes, x, level, _summary(np.concatenate(pieces[first : first + width])), fontsize=10, bbox=rounded)
            for side in (-1, 1) if level else ():
                arrow(axes, (x + side * width / 4, level - 0.75), (x + side * 0.1, level - 0.25))
    axes.set(xlim=(0, len(pieces)), ylim=(levels - 0.6, -1.4))


def _summary(x: np.ndarray) -> str:
    largest = x.max()
    return f"m = {_number(largest)},  d = {np.exp(x[np.isfinite(x)] - largest).sum():.3g}"


def _number(x: float) -> str:
    return f"{x:g}".replace("-", "−").replace("inf", "∞")
