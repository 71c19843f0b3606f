"""Figures that compare number formats: their levels, and their errors."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from autograder.report import plots


def levels(formats: Mapping[str, ArrayLike], values: Mapping[str, ArrayLike], unit: str) -> None:
    """A number line for each format: a tick at each value that it can hold, and a dot for each of `values`."""
    axes = plots.canvas(0.8 + 0.65 * len(formats))
    for y, (name, ticks) in enumerate(formats.items()):
        axes.vlines(np.asarray(ticks), y - 0.3, y + 0.3, color=plots.GREY, linewidth=1)
        dots = np.asarray(values.get(name, []))
        axes.plot(dots, y + np.linspace(-0.2, 0.2, dots.size), "o", color=plots.BLUE, markersize=4, alpha=0.7)
    axes.set_yticks(range(len(formats)), list(formats))
    axes.set(xlabel=unit, ylim=(len(formats) - 0.5, -0.5))
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def errors(table: Mapping[str, Mapping[str, float]], unit: str) -> None:
    """A panel for each kind of data, with a bar for each format."""
    panels = plots.canvas(1.2 + 0.33 * max(map(len, table.values())), cols=len(table), sharex=True)
    for axes, (data, row) in zip(panels, table.items(), strict=True):
        plots.bars({name: round(value, 1) for name, value in row.items()}, unit, data, axes=axes)
        axes.margins(x=0.25)
        axes.tick_params(labelleft=axes is panels[0])
