"""The plots that many notebooks share, in one style."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from autograder.report.numbers import written

# Distinguishable with every common kind of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY, PALE = "#7a8594", "#e8ebef"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
WIDTH = 7.5  # inches


def canvas(height: float = 3.0, rows: int = 1, cols: int = 1, bare: bool = False, **options: Any) -> Any:
    """Return the axes of a new figure. A diagram is `bare`: no frame, and square units."""
    figure, axes = plt.subplots(rows, cols, figsize=(WIDTH, height), dpi=110, layout="constrained", **options)
    if "inline" in plt.get_backend():
        plt.uninstall_repl_displayhook()  # it would draw each figure once more, for a window that is not there
    for panel in figure.axes:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
        if bare:
            panel.set_axis_off()
            panel.set_aspect("equal")
    return axes


def bars(
    values: Mapping[str, float],
    unit: str,
    title: str = "",
    muted: Collection[str] = (),
    log: bool = False,
    axes: Any = None,
    in_column: bool = False,
) -> None:
    """Draw horizontal bars, with values at their ends or `in_column`. Those in `muted` are baselines, drawn in grey."""
    axes = axes or canvas(1.1 + 0.36 * len(values))
    colours = [GREY if name in muted else BLUE for name in values]
    drawn = axes.barh([str(name) for name in values], list(values.values()), color=colours, height=0.62, log=log)
    texts = [written(x) for x in values.values()]
    if in_column:
        value_column(axes, texts)
    else:
        axes.bar_label(drawn, texts, padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel(unit)
    axes.set_title(title, loc="left", fontsize=11)


def value_column(axes: Any, texts: Sequence[str]) -> None:
    """Write the values of horizontal bars to the right of the plot, where no line across the bars can touch them."""
    for row, text in enumerate(texts):
        axes.text(1.01, row, text, va="center", transform=axes.get_yaxis_transform())


def lines(series: Mapping[str, Mapping[Any, float]], x: str, y: str, title: str = "", log: str = "") -> None:
    """Draw one line for each {x: y} mapping. `log` is "x", "y" or "xy"."""
    axes = canvas(3.4)
    for name, points in series.items():
        axes.plot([float(key) for key in points], list(points.values()), marker="o", label=name)
    axes.set(xlabel=x, ylabel=y, xscale="log" if "x" in log else "linear", yscale="log" if "y" in log else "linear")
    ticks = sorted({float(key) for points in series.values() for key in points})
    if len(ticks) <= 12 and ticks[-1] < 1e5:
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if "y" not in log:
        axes.set_ylim(bottom=0)
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(color=PALE)
    if len(series) > 1:
        axes.legend(frameon=False)


def roofline(
    points: Mapping[str, tuple[float, float]], bandwidth: float, peak: float, title: str = "", axes: Any = None
) -> None:
    """Draw a roofline. `points` are (FLOP per byte, FLOP/s), under roofs of `bandwidth` bytes/s and `peak` FLOP/s."""
    axes = axes or canvas(3.8)
    intensities = [intensity for intensity, _ in points.values()]
    ridge = peak / bandwidth
    span = np.array([min([0.1, *intensities]) / 2, ridge, max([10 * ridge, *intensities]) * 2])
    roof = f"roof: {bandwidth / 1e9:,.0f} GB/s,\n{written(peak / 1e12)} TFLOP/s"
    axes.loglog(span, np.minimum(span * bandwidth, peak) / 1e12, color=GREY, label=roof)
    for (name, (intensity, speed)), marker in zip(points.items(), "osD^vP*Xosd", strict=False):
        axes.plot(intensity, speed / 1e12, marker, label=name, markersize=7, alpha=0.85)
    axes.set(xlabel="arithmetic intensity (FLOP per byte)", ylabel="TFLOP/s")
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(color=PALE)
    axes.legend(frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))
