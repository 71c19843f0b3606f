"""Boxes, labels and arrows for diagrams, drawn in data units on the axes that `plots.canvas(bare=True)` returns."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from autograder.report.plots import BLUE, GREEN, GREY, PALE, RED

Point = tuple[float, float]
Bounds = tuple[float, float, float, float]  # the least x, the least y, the width and the height

TINT = 0.45  # an opacity at which black text can be read on every colour
CELL_GAP = 0.08


def label(axes: Axes, x: float, y: float, text: object, **style: Any) -> None:
    """Write text centred on a point. `style` takes matplotlib's text properties, such as `ha` and `fontsize`."""
    axes.text(x, y, str(text), ha="center", va="center", fontsize=9).set(**style)


def box(axes: Axes, bounds: Bounds, colour: str, text: object = "", alpha: float = 1.0, **style: Any) -> None:
    """Fill a rectangle and label its middle. A thin white edge parts it from its neighbours."""
    x, y, width, height = bounds
    axes.add_patch(Rectangle((x, y), width, height, facecolor=colour, alpha=alpha, edgecolor="white", linewidth=0.8))
    ink = "white" if alpha == 1 and colour in (BLUE, GREEN, RED) else "black"
    if text != "":
        label(axes, x + width / 2, y + height / 2, text, **{"color": ink, **style})


def cell(axes: Axes, x: float, y: float, colour: str, text: object = "", width: float = 1.0, **style: Any) -> None:
    """Draw one element of an array: a tinted box, one unit high, that stops short of the next row and column."""
    box(axes, (x, y, width - CELL_GAP, 1 - CELL_GAP), colour, text, 1.0 if colour == PALE else TINT, **style)


def outline(axes: Axes, bounds: Bounds, colour: str = GREY, **style: Any) -> None:
    """Draw the edge of a rectangle. `style` takes matplotlib's patch properties, such as `linewidth`."""
    x, y, width, height = bounds
    axes.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor=colour, **style))


def arrow(axes: Axes, start: Point, end: Point, colour: str = GREY, **style: Any) -> None:
    """Draw an arrow that points to `end`. `style` takes matplotlib's arrow properties, such as `arrowstyle`."""
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": colour, **style})
