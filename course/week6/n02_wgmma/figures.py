"""wgmma: who holds which sum, what a descriptor says, and what runs while a product is in flight."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label, outline

from .descriptors import FIELDS

WARP_COLOURS = (plots.SKY, plots.ORANGE, plots.GREEN, plots.PURPLE)


def sums(thread: int) -> None:
    """The 64 x 32 sums of a warpgroup by warp, and those of one thread's warp by lane."""
    axes = plots.canvas(3.2, bare=True)
    warp, lane = divmod(thread, 32)
    for each, colour in enumerate(WARP_COLOURS):
        box(axes, (0, 4 * each, 8, 4), colour, f"warp {each}\nrows {16 * each} to {16 * each + 15}", alpha=TINT)
    outline(axes, (0, 4 * warp, 8, 4), "black")
    arrow(axes, (8.1, 4 * warp + 2), (10, 4 * warp + 2))
    for row, pair in np.ndindex(16, 16):
        holder, first = row % 8 * 4 + pair % 4, pair // 4 * 4 + row // 8 * 2
        bounds = (12 + 2 * pair, row, 2, 1)
        if holder == lane:
            box(axes, bounds, plots.BLUE, f"{first},{first + 1}", fontsize=6.5, weight="bold")
        else:
            box(axes, bounds, plots.PALE, 32 * warp + holder, fontsize=6.5)
    for tile in range(4):
        outline(axes, (12 + 8 * tile, 0, 8, 16), "black")
        label(axes, 12.6 + 8 * tile, -0.6, 8 * tile, fontsize=7, color=plots.GREY)
    for row in range(16):
        label(axes, 11.2, row + 0.5, 16 * warp + row, fontsize=7, color=plots.GREY)
    label(axes, 4, -1.8, "64 × 32 sums")
    label(axes, 28, -1.8, f"A box is two sums, and names their thread. Thread {thread}'s give i for sums[i].")
    axes.set(xlim=(-0.2, 44.2), ylim=(16.2, -2.6))


def part_of_a_tile(step: int) -> None:
    """The 16 steps that one instruction reads from the first three bands of a tile, drawn with no swizzle."""
    axes = plots.canvas(2.9, bare=True)
    for row, piece in np.ndindex(24, 8):
        is_read = step <= 8 * piece < step + 16
        box(axes, (8 * piece, row, 8, 1), (plots.BLUE, plots.SKY)[row // 8 % 2] if is_read else plots.PALE)
    for band in range(3):
        outline(axes, (0, 8 * band, 64, 8), "black")
        label(axes, 65, 8 * band + 4, f"band {band}: rows {8 * band} to {8 * band + 7}", ha="left")
    arrow(axes, (step, -3), (step, 0), "black")
    label(axes, step, -4, f"start: step {step} of row 0")
    arrow(axes, (-2, 0), (-2, 8), "black", arrowstyle="<->", shrinkA=0, shrinkB=0)
    label(axes, -3, 4, "stride", ha="right")
    label(axes, 32, 25.5, "a row: 64 halves, or 128 bytes")
    axes.set(xlim=(-10, 86), ylim=(27, -5.5))


def descriptor(value: int) -> None:
    """A matrix descriptor's 64 bits, with what each field holds."""
    axes = plots.canvas(1.5, bare=True)
    colours = dict.fromkeys(range(64), plots.PALE)
    for field, colour in zip(FIELDS, (*WARP_COLOURS, plots.RED), strict=True):
        colours |= dict.fromkeys(range(field.low, field.low + field.bits), colour)
        middle = 64 - field.low - field.bits / 2
        label(axes, middle, 2, f"{field.name}\n{field.of(value)}")
        label(axes, middle, -0.5, f"{field.low + field.bits - 1}–{field.low}", fontsize=8, color=plots.GREY)
    for bit, colour in colours.items():
        box(axes, (63 - bit, 0, 1, 1), colour, value >> bit & 1, alpha=TINT, fontsize=7)
    label(axes, 32, -1.5, f"{value:#018x}", family="monospace")
    axes.set(xlim=(-2, 64.2), ylim=(3, -2), aspect="auto")


def _lanes(lanes: dict[str, list[tuple[float, float, str, str]]]) -> None:
    """A sketch of a timeline. Each bar is a start, a width, a colour and a text."""
    axes = plots.canvas(0.5 + 0.5 * len(lanes), bare=True)
    for y, (lane, bars) in enumerate(lanes.items()):
        label(axes, -0.2, 1.2 * y + 0.5, lane, ha="right")
        for start, width, colour, text in bars:
            box(axes, (start, 1.2 * y, width, 1), colour, text, fontsize=8)
    bottom = 1.2 * len(lanes) + 0.2
    axes.annotate("time", (16, bottom), (13.5, bottom), va="center", fontsize=9, arrowprops={"arrowstyle": "->"})
    axes.set(xlim=(-3.4, 16.1), ylim=(bottom + 0.3, -0.1), aspect="auto")


def group() -> None:
    """One group of four products, from its fence to its wait. A sketch: the widths are not measured."""
    starts = [(1.2 + 0.5 * i, 0.5, plots.BLUE, str(i)) for i in range(4)]
    rest = [(3.2, 1.5, plots.ORANGE, "commit"), (4.7, 4.5, plots.SKY, "any other work"), (9.2, 4, plots.PALE, "wait")]
    _lanes(
        {
            "the warpgroup": [(0, 1.2, plots.ORANGE, "fence"), *starts, *rest, (13.2, 2.8, plots.SKY, "use the sums")],
            "tensor cores": [(1.6 + 2.9 * i, 2.9, plots.BLUE, f"wgmma {i}") for i in range(4)],
            "hands off": [(1.2, 12, plots.RED, "the sums, and both tiles")],
        }
    )


def decoding_meanwhile() -> None:
    """Who does what in the dual GEMM's Hopper rung, once its pipeline is full. The widths are not measured."""
    lanes = (
        ("TMA", "fetch", 3, 2.2, plots.GREEN),
        ("warpgroups", "decode", 1, 2.8, plots.ORANGE),
        ("tensor cores", "wgmma", 0, 4, plots.BLUE),
    )
    _lanes(
        {
            lane: [(4 * stage, width, colour, f"{verb} {stage + ahead}") for stage in range(4)]
            for lane, verb, ahead, width, colour in lanes
        }
    )
