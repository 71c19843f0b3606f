"""Week 5, notebook 4: matrices and heads cut between ranks, and scaling efficiency."""

from collections.abc import Mapping, Sequence

from autograder.report import plots
from autograder.report.diagram import arrow, box, label

RANK_COLOURS = (plots.SKY, plots.ORANGE, plots.GREEN, plots.PURPLE)


def two_cuts() -> None:
    """x @ w1 @ w2 on two ranks, a row for each. A rank has only the coloured parts."""
    axes = plots.canvas(3.0, bare=True)
    for rank, colour in enumerate(RANK_COLOURS[:2]):
        y = -4.6 * rank
        label(axes, -0.3, y, f"rank {rank}", ha="right", fontsize=10)
        # name, left edge, width and height, and the part of them that this rank has
        matrices = [
            ("x", 0, 2, 1, (0, 0, 2, 1)),
            ("w1, by columns", 3, 4, 2, (2 * rank, 0, 2, 2)),
            ("its columns", 8, 4, 1, (2 * rank, 0, 2, 1)),
            ("w2, by rows", 13, 2, 4, (0, 2 - 2 * rank, 2, 2)),
            ("partial sum", 16.6, 2, 1, (0, 0, 2, 1)),
            ("output", 22, 2, 1, (0, 0, 2, 1)),
        ]
        for name, left, width, height, (dx, dy, *size) in matrices:
            box(axes, (left, y - height / 2, width, height), plots.PALE)
            owner = plots.GREY if name in ("x", "output") else colour
            box(axes, (left + dx, y - height / 2 + dy, size[0], size[1]), owner)
            if rank == 0:
                axes.text(left + width / 2, 2.4, name, ha="center", fontsize=9)
        for x, sign in ((2.5, "@"), (7.5, "→"), (12.5, "@"), (15.8, "→")):
            label(axes, x, y, sign, fontsize=10)
        for end in (0, -4.6):
            arrow(axes, (18.7, y), (21.9, end), colour)
    axes.text(20.3, -5.8, "all-reduce", ha="center", fontsize=9)
    axes.set(xlim=(-2.4, 24.2), ylim=(-6.8, 3.1))


def heads_by_rank(heads: int, kv_heads: int, rank_counts: Sequence[int]) -> None:
    """Query heads in their rank's colour, with a line to the KV head that each uses."""
    group = heads // kv_heads
    for axes, ranks in zip(plots.canvas(2.0, cols=len(rank_counts), bare=True), rank_counts, strict=True):
        share = heads // ranks
        for head in range(heads):
            colour = RANK_COLOURS[head // share]
            box(axes, (head + 0.06, 2, 0.88, 0.8), colour, f"Q{head}")
            axes.plot([head + 0.5, (head // group + 0.5) * group], [2, 0.8], color=colour)
        for rank in range(ranks):
            axes.text((rank + 0.5) * share, 3, f"rank {rank}", ha="center", fontsize=9)
        for kv in range(kv_heads):
            box(axes, ((kv + 0.5) * group - 0.7, 0, 1.4, 0.8), plots.PALE, f"KV{kv}")
        axes.set(xlim=(-0.4, heads + 0.4), ylim=(-0.1, 3.6))
        axes.set_title(f"{ranks} ranks", fontsize=11)


def efficiencies(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> None:
    """A panel for each workload, with a line of efficiency by ranks for each link."""
    for axes, (title, series) in zip(plots.canvas(3.4, cols=len(panels), sharey=True), panels.items(), strict=True):
        for name, points in series.items():
            style = "o--" if "modelled" in name else "o-"
            axes.plot([str(ranks) for ranks in points], [100 * share for share in points.values()], style, label=name)
        axes.set(xlabel="ranks", ylabel="scaling efficiency, %", ylim=(0, 110))
        axes.label_outer()
        axes.set_title(title, loc="left", fontsize=11)
        axes.grid(color=plots.PALE)
    handles = axes.get_legend_handles_labels()
    axes.figure.legend(*handles, frameon=False, fontsize=9, ncols=3, loc="outside lower center")
