"""Day 17's CUDA lab: where the operands are decoded, which lane loads what, and how tiles fall on the SMs."""

import math
from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, box, label

H100_SMS = 132
PLACES = ("global", "registers", "global", "shared", "registers")
PACKED, DECODED = plots.ORANGE, plots.BLUE
# For each operand: the places where it stops, each with the step that brings it there.
ROUTES = {
    "bronze": {"a, b1, b2": {0: "", 1: "load", 3: "decode,\nstore", 4: "ldmatrix"}},
    "gold": {
        "a": {0: "", 2: "decode once, in another kernel", 3: "cp.async", 4: "load"},
        "b1, b2": {0: "", 1: "load", 4: "decode"},
    },
}


def routes(tier: str) -> None:
    """Each operand's way from global memory to `mma`."""
    operands, width, pitch = ROUTES[tier], 3.0, 5.4
    columns = sorted({place for stops in operands.values() for place in stops})
    axes = plots.canvas(0.3 + 0.7 * len(operands), bare=True)
    for row, (operand, stops) in enumerate(operands.items()):
        y, end = 2.2 * row, 0.0
        label(axes, -0.3, y + 0.8, operand, ha="right")
        for place, step in stops.items():
            x, packed = pitch * columns.index(place), place < 2
            text = f"{PLACES[place]}\n{'packed' if packed else 'FP16'}"
            box(axes, (x, y, width, 1.6), PACKED if packed else DECODED, text, fontsize=8)
            if step:
                arrow(axes, (end, y + 0.8), (x, y + 0.8))
                axes.text((x + end) / 2, y + 0.6, step, ha="center", va="bottom", fontsize=8)
            end = x + width
        label(axes, end + 0.2, y + 0.8, "→ mma", ha="left")
    axes.set(xlim=(-2.5, pitch * len(columns)), ylim=(2.2 * len(operands) - 0.4, -0.2), aspect="auto")


def hopper_timeline() -> None:
    """Who does what, stage by stage, once the pipeline is full. A sketch: the widths are not measured."""
    axes = plots.canvas(2.0, bare=True)
    lanes = (
        ("producer thread", "fetch", 3, 2.2, plots.GREEN),
        ("consumer warps", "decode", 1, 2.8, PACKED),
        ("tensor cores", "wgmma", 0, 4, DECODED),
    )
    for y, (lane, verb, ahead, width, colour) in enumerate(lanes):
        label(axes, -0.2, 1.2 * y + 0.5, lane, ha="right")
        for stage in range(4):
            box(axes, (4 * stage, 1.2 * y, width, 1), colour, f"{verb} {stage + ahead}", fontsize=8)
    axes.annotate("time", (16, 3.8), (13.5, 3.8), va="center", fontsize=9, arrowprops={"arrowstyle": "->"})
    axes.set(xlim=(-3.4, 16.1), ylim=(4.1, -0.1), aspect="auto")


def pair_bits() -> None:
    """Codes 3 and 7 of a word, on their way into a pair of FP16."""
    axes = plots.canvas(1.7, bare=True)
    for code in range(8):
        x = 4 * (7 - code)
        if code % 4 != 3:
            box(axes, (x, 0, 4, 1), plots.PALE, f"code {code}", fontsize=8)
            continue
        colour = plots.BLUE if code == 3 else plots.GREEN
        axes.text(x + 2, -0.3, f"code {code}", ha="center", fontsize=9, color=colour)
        axes.text(x + 8, 4.8, f"{'first' if code == 3 else 'second'} half", ha="center", fontsize=9, color=colour)
        for bit in (1, 2, 3, *range(7, 16)):
            box(axes, (x + bit, 3, 1, 1), plots.PALE, "0", fontsize=8)
        for bit, (letter, target) in enumerate(zip("seem", (0, 4, 5, 6), strict=True)):
            box(axes, (x + bit, 0, 1, 1), colour, letter, fontsize=8)
            box(axes, (x + target, 3, 1, 1), colour, letter, fontsize=8)
            arrow(axes, (x + bit + 0.5, 1), (x + target + 0.5, 3), colour)
    for y, name in ((0.5, "word"), (3.5, "bits")):
        label(axes, -0.4, y, name, ha="right", family="monospace")
    axes.set(xlim=(-3, 32.2), ylim=(5.2, -1.1), aspect="auto")


def who_loads() -> None:
    """The member of a group that holds each of the 64 bytes in 128 steps of a row of weights."""
    axes = plots.canvas(1.9, bare=True)
    byte = np.arange(64)
    for y, title, members in ((0.0, "k in its own order", byte % 4), (2.2, "k in the order you choose", byte // 16)):
        axes.text(0, y - 0.2, title, fontsize=9)
        for x, member in enumerate(members):
            box(axes, (x, y, 1, 1), plots.PALETTE[member], member, fontsize=8)
    axes.text(32, 4.0, "64 bytes of one row of b1, each marked with the member that needs it", ha="center", fontsize=9)
    axes.set(xlim=(-0.5, 64.5), ylim=(4.3, -0.9), aspect="auto")


def busy_sms(m: int, n: int, tiles: Sequence[tuple[int, int]]) -> None:
    """The elements of c that each of an H100's SMs computes, if the blocks are dealt out evenly."""
    panels = plots.canvas(2.3, cols=len(tiles), sharey=True)
    for axes, (tile_m, tile_n) in zip(panels, tiles, strict=True):
        blocks = math.ceil(m / tile_m) * math.ceil(n / tile_n)
        for wave, first in enumerate(range(0, blocks, H100_SMS)):
            busy, size = min(blocks - first, H100_SMS), tile_m * tile_n
            axes.bar(0, size, busy, bottom=wave * size, align="edge", color=plots.PALETTE[wave % len(plots.PALETTE)])
        axes.set(xlim=(0, H100_SMS), xticks=(0, 66, H100_SMS), xlabel="SM")
        axes.set_title(f"{tile_m} × {tile_n}: {blocks} blocks", fontsize=10)
    panels[0].set_ylabel("elements of c")
