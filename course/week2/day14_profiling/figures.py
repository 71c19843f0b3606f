"""Day 14: what a clock on the CPU sees, a card that drifts, and recorded timelines."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, label
from autograder.results import recorded_experiment
from course.common.profiles import report as report
from course.common.profiles import stalls as stalls
from course.common.profiles import summary as summary

_COLOURS = {"launch": plots.ORANGE, "kernel": plots.BLUE, "copy": plots.PURPLE, "wait": plots.PALE, "other": plots.GREY}
_ROWS = ("GPU", "CPU")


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


def timelines(*names: str) -> None:
    """Draw what Nsight Systems recorded (tools/record_timelines.py), each on a time scale of its own."""
    record, drawn = recorded_experiment("day14_timelines"), {}
    panels = plots.canvas(0.7 + 1.2 * len(names), rows=len(names), squeeze=False)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        spans = record.values[name]
        whole = max(end for *_, end in spans)
        unit, scale = ("ms", 1e3) if whole > 2e3 else ("µs", 1)
        for row, kind, start, end in spans:
            width = max(end - start, whole / 500)  # so that the briefest can be seen
            drawn[kind] = axes.barh(
                _ROWS.index(row),
                width / scale,
                left=start / scale,
                height=0.7,
                color=_COLOURS[kind],
                zorder=2 if kind in ("launch", "kernel") else 1,
            )
        share = sum(end - start for _, kind, start, end in spans if kind == "kernel") / whole
        title = f"{name}: {whole / scale:.3g} {unit}, with a kernel running for {100 * share:.2g}% of it"
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_yticks(range(len(_ROWS)), _ROWS)
        axes.set_xlim(0, whole / scale)
        axes.xaxis.set_major_formatter(f"{{x:g}} {unit}")
    on, figure = record.measured_on, panels[0].figure
    figure.suptitle(f"Recorded on an {on.card} by Nsight Systems {on.versions['Nsight Systems']}", fontsize=11)
    figure.legend(drawn.values(), drawn, frameon=False, fontsize=9, ncols=len(drawn), loc="outside lower center")
