"""Day 14: what a clock on the CPU sees, and a card that drifts."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, label
from course.common.profiles import report as report
from course.common.profiles import stalls as stalls
from course.common.profiles import summary as summary


def queue() -> None:
    """A sketch, not a measurement: a launch returns long before its kernel ends."""
    axes = plots.canvas(2.2)
    axes.set_axis_off()
    spans = (
        ("launch", 1, 0.0, 1.1, plots.ORANGE),
        ("synchronize: waiting for the GPU", 1, 1.2, 8.6, plots.PALE),
        ("the kernel", 0, 1.4, 8.2, plots.SKY),
    )
    for name, lane, start, length, colour in spans:
        axes.barh(lane, length, left=start, height=0.7, color=colour, alpha=0.7)
        label(axes, start + length / 2, lane, name)
    clocks = (
        ("a clock, and no wait", 1.75, 0.0, 1.1),
        ("a clock and a wait", 2.3, 0.0, 9.8),
        ("events", -0.7, 1.4, 9.6),
    )
    for name, y, start, end in clocks:
        arrow(axes, (end, y), (start, y), arrowstyle="|-|,widthA=0.3,widthB=0.3")
        label(axes, end + 0.1, y, name, ha="left")
    for lane, name in enumerate(("GPU", "CPU")):
        label(axes, -0.2, lane, name, ha="right", weight="bold")
    axes.set(xlim=(-0.9, 12.2), ylim=(-1.1, 2.7))


def drift(seconds: Sequence[float], flops: float, card: str) -> None:
    """The speed of consecutive laps of `flops` each."""
    axes = plots.canvas(2.8)
    axes.plot(np.cumsum(seconds), flops / np.asarray(seconds) / 1e12, marker=".")
    axes.set(xlabel="seconds of work", ylabel="TFLOP/s")
    axes.set_title(f"The same FP16 product over and over, on an {card}", loc="left", fontsize=11)
    axes.grid(color=plots.PALE)
