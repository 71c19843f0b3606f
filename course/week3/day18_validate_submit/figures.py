"""Day 18: a row that ends in the middle of a byte, and which tests catch which bugs."""

from collections.abc import Mapping, Sequence

from autograder.report import plots
from autograder.report.diagram import box, label, outline
from course.common.nvfp4 import BLOCK

from . import planted_bugs


def ragged_rows(k: int = 21, rows: int = 2) -> None:
    """The nibbles of `a`, coloured by the scale that they share."""
    axes = plots.canvas(0.9 + 0.75 * rows, bare=True)
    nbytes, groups = -(-k // 2), -(-k // BLOCK)
    for row in range(rows):
        y = -2.7 * row
        label(axes, -0.4, y + 0.5, f"row {row}", ha="right")
        for i in range(2 * nbytes):
            colour = (plots.SKY, plots.ORANGE)[i // BLOCK % 2] if i < k else plots.PALE
            box(axes, (i, y, 1, 1), colour, i if i < k else "?", fontsize=8)
        for byte in range(nbytes):
            outline(axes, (2 * byte, y, 2, 1), "black", linewidth=0.8)
            axes.text(2 * byte + 1, y - 0.2, str(row * nbytes + byte), ha="center", va="top", fontsize=8)
        axes.text(-0.4, y - 0.2, "byte", ha="right", va="top", fontsize=8)
        for group in range(groups):
            middle = (BLOCK * group + min(BLOCK * (group + 1), k)) / 2
            axes.text(middle, y + 1.15, f"scale {row * groups + group}", ha="center", va="bottom", fontsize=9)
    axes.set(xlim=(-2.2, 2 * nbytes + 0.2), ylim=(-2.7 * rows + 1.7, 2))
    axes.set_title(f"K = {k}: a row has {nbytes} bytes and {groups} scales", loc="left", fontsize=11)


def catches(suites: Mapping[str, Sequence[planted_bugs.Test]]) -> None:
    """One column for each named list of tests, and one row for each planted bug."""
    axes = plots.canvas(1.0 + 0.23 * len(planted_bugs.BUGS))
    labels = []
    for column, (name, tests) in enumerate(suites.items()):
        caught = planted_bugs.caught(tests)
        labels.append(f"{name}\n{sum(caught.values())} of {len(caught)}")
        for row, found in enumerate(caught.values()):
            colour, text = (plots.GREEN, "caught") if found else (plots.PALE, "missed")
            box(axes, (column - 0.47, row - 0.45, 0.94, 0.9), colour, text, fontsize=8)
    axes.set(xlim=(-0.5, len(suites) - 0.5), ylim=(len(planted_bugs.BUGS) - 0.5, -0.5))
    axes.set_xticks(range(len(suites)), labels, fontsize=9)
    axes.set_yticks(range(len(planted_bugs.BUGS)), [bug.replace("`", "") for bug in planted_bugs.BUGS.values()])
    axes.tick_params(length=0, labelsize=9, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
