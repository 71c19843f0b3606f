"""Day 15: the butterfly, a chunk of a row, prmt, and where a learner stands on the ladder."""

from collections.abc import Sequence

from autograder import results
from autograder.notebook import climb as climb_lab
from autograder.notebook import session
from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label
from autograder.timing import BARE_READ

from .exercises import B200_SPEED_OF_LIGHT, GEMV_TIMED

LAB = "nvfp4_gemv"


def butterfly(values: Sequence[int]) -> None:
    """Sums by exclusive or, on a warp of len(values) lanes."""
    axes = plots.canvas(3.0, bare=True)
    lanes = range(len(values))
    label(axes, -0.4, 0.8, "lane", ha="right", color=plots.GREY)
    for lane in lanes:
        label(axes, 1.5 * lane + 0.5, 0.8, f"{lane:0{lanes[-1].bit_length()}b}", color=plots.GREY)
        box(axes, (1.5 * lane, -0.35, 1, 0.7), plots.SKY, values[lane], alpha=TINT)
    y = 0.0
    for bit in (1 << place for place in range(lanes[-1].bit_length())):
        values = [values[lane] + values[lane ^ bit] for lane in lanes]
        y -= 1.7
        label(axes, -0.4, y, f"+ lane ^ {bit}", ha="right")
        for lane in lanes:
            arrow(axes, (1.5 * (lane ^ bit) + 0.5, y + 1.35), (1.5 * lane + 0.5, y + 0.35), plots.BLUE)
            box(axes, (1.5 * lane, y - 0.35, 1, 0.7), plots.SKY, values[lane], alpha=TINT)
    axes.set(xlim=(-2.6, 1.5 * len(lanes)), ylim=(y - 0.5, 1.2))


def chunks() -> None:
    """The codes and scales that the first two lanes load."""
    axes = plots.canvas(1.9, bare=True)
    for y, name in ((0, "codes: a uint4"), (-1.5, "scales: two bytes")):
        label(axes, -0.3, y, name, ha="right")
    for lane, colour in enumerate((plots.SKY, plots.ORANGE)):
        left = 6.7 * lane
        label(axes, left + 3.2, 0.85, f"lane {lane}: values {32 * lane} to {32 * lane + 31}")
        for index, field in enumerate("xyzw"):
            box(axes, (left + 1.6 * index, -0.35, 1.52, 0.7), colour, f".{field}", alpha=TINT)
            arrow(axes, (left + 3.2 * (index // 2) + 1.56, -1.15), (left + 1.6 * index + 0.76, -0.35))
        for half in range(2):
            box(axes, (left + 3.2 * half + 0.7, -1.85, 1.72, 0.7), colour, f"group {2 * lane + half}", alpha=TINT)
    axes.set(xlim=(-3.6, 13.2), ylim=(-2.1, 1.3))


def prmt(table: Sequence[int], selectors: Sequence[int]) -> None:
    """Four look-ups in a table of eight bytes, each below 128. Bytes and nibbles are drawn lowest first."""
    axes = plots.canvas(2.6, bare=True)
    for y, name in ((0, "table"), (-2, "result"), (-2.9, "selector")):
        label(axes, -0.3, y, name, ha="right")
    for index, entry in enumerate(table):
        label(axes, 1.4 * index + 0.66, 0.7, f"byte {index}", color=plots.GREY)
        box(axes, (1.4 * index, -0.35, 1.32, 0.7), plots.SKY, entry, alpha=TINT)
    for index, selector in enumerate(selectors):
        x, flagged = 2.8 + 1.4 * index, selector >= 8
        colour, result = (plots.GREY, 0) if flagged else (plots.GREEN, table[selector])
        box(axes, (x, -2.35, 1.32, 0.7), colour, result, alpha=TINT)
        box(axes, (x, -3.25, 1.32, 0.7), plots.ORANGE, f"8 + {selector - 8}" if flagged else selector, alpha=TINT)
        if not flagged:
            arrow(axes, (1.4 * selector + 0.66, -0.35), (x + 0.66, -1.65), plots.BLUE)
    axes.set(xlim=(-1.8, 11.4), ylim=(-3.4, 1.1))


def climb(rung: int) -> None:
    climb_lab(LAB, rung)


def speed_of_light() -> None:
    """Microseconds on each shape: yours, the recorded reference, and the B200's published limit."""
    bench, verdict = results.recorded_bench(), session.last_speed(LAB)
    shapes = bench.exercises[LAB].shapes
    rows: dict[str, tuple[str, Sequence[float]]] = {}
    if verdict and verdict.timing:
        rows["yours, on your card"] = plots.BLUE, [shape.seconds for shape in verdict.timing.shapes]
        rows["a bare read, on your card"] = plots.GREY, [shape.baseline_seconds for shape in verdict.timing.shapes]
    elif verdict and verdict.estimated:
        rows["yours (estimated)"] = plots.BLUE, [shape.seconds for shape in verdict.estimated.shapes]
    rows["the reference (recorded)"] = plots.SKY, [shape.solutions[LAB].seconds for shape in shapes]
    rows["a bare read (recorded)"] = plots.GREY, [shape.baselines[BARE_READ.name] for shape in shapes]
    rows["B200 speed of light\n(published, not measured)"] = plots.ORANGE, B200_SPEED_OF_LIGHT

    panels = plots.canvas(1.4 + 0.45 * len(rows), cols=len(shapes), sharey=True)
    for index, (axes, case) in enumerate(zip(panels, GEMV_TIMED, strict=True)):
        times = [1e6 * seconds[index] for _, seconds in rows.values()]
        drawn = axes.barh(list(rows), times, color=[colour for colour, _ in rows.values()], height=0.62)
        axes.bar_label(drawn, fmt="%.1f", padding=3)
        axes.margins(x=0.3)
        axes.set_xlabel("µs")
        axes.set_title(" × ".join(map(str, case.sizes.values())), fontsize=10)
    panels[0].invert_yaxis()
    panels[0].figure.suptitle(f"M × K × L. The recorded card is an {bench.measured_on.card}.", fontsize=11)
