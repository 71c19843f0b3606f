"""Week 5, notebook 3: each request's life under a scheduler, and a scheduler's figures as the load rises."""

import itertools
from collections.abc import Mapping

from matplotlib.patches import Patch

from autograder.report import plots

from .engine import Engine, Figures
from .exercises import GAP_SECONDS


def timeline(run: Engine, title: str, until: float = 0.0) -> None:
    """A row for each request, from its arrival to its last token."""
    axes = plots.canvas(3.4)
    for row, (arrival, times) in enumerate(zip(run.trace, run.token_times, strict=True)):
        stalls = [(start, end - start) for start, end in itertools.pairwise(times) if end - start > GAP_SECONDS]
        lane = (row - 0.4, 0.8)
        axes.broken_barh([(arrival.seconds, times[0] - arrival.seconds)], lane, color=plots.GREY, alpha=0.5, lw=0)
        axes.broken_barh([(times[0], times[-1] - times[0])], lane, color=plots.SKY, lw=0)
        axes.broken_barh(stalls, lane, color=plots.RED, lw=0)
    keys = [
        Patch(color=plots.GREY, alpha=0.5, label="waiting for the first token"),
        Patch(color=plots.SKY, label="decoding"),
        Patch(color=plots.RED, label=f"a gap over {1e3 * GAP_SECONDS:g} ms"),
    ]
    axes.figure.legend(handles=keys, frameon=False, fontsize=9, ncols=3, loc="outside lower center")
    axes.set(xlabel="seconds, by the cost model", ylabel="request", xlim=(0, max(until, run.now)))
    axes.invert_yaxis()
    throughput, first_token, gap = run.figures()
    figures = f"{throughput:,.0f} tokens/s, p99 first token {1e3 * first_token:,.0f} ms, p99 gap {1e3 * gap:.0f} ms"
    axes.set_title(f"{title}\n{figures}", loc="left", fontsize=11)


def load_curves(curves: Mapping[str, Mapping[int, Figures]]) -> None:
    """`curves` holds each scheduler's figures, by the requests that arrive in a second."""
    panels = plots.canvas(3.2, cols=3)
    titles = ("tokens a second", "p99 first token, ms", "p99 gap, ms")
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for name, points in curves.items():
            scale = 1e3 if index else 1
            axes.plot(list(points), [scale * each[index] for each in points.values()], marker="o", ms=4, label=name)
        axes.set(xscale="log", yscale="log" if index else "linear", xlabel="requests a second")
        axes.set_xticks(list(points), list(points))
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axes.set_title(title, loc="left", fontsize=10)
        axes.grid(color=plots.PALE)
    axes.figure.suptitle("By the cost model", x=0.01, ha="left", fontsize=11)
    axes.figure.legend(*axes.get_legend_handles_labels(), frameon=False, ncols=3, loc="outside lower center")
