"""FlashAttention: what is kept where, the kinds of tile under a mask, and the scores' way from one MMA to the next."""

import numpy as np
from matplotlib.patches import Patch

from autograder.report import plots
from autograder.report.diagram import arrow, box, label

KINDS = {"whole": plots.BLUE, "edge": plots.ORANGE, "hidden": plots.PALE}


def places() -> None:
    """One program's data, in the three kinds of memory."""
    axes = plots.canvas(3.0)
    axes.set_axis_off()
    for row, name in enumerate(("global\nmemory", "shared\nmemory", "registers")):
        box(axes, (0, 2 * row - 0.25, 12.2, 1.5), plots.PALE)
        label(axes, -0.15, 2 * row + 0.5, name, ha="right")
    for x, name, colour, when in ((0.2, "q", plots.BLUE, "once"), (2.4, "k", plots.ORANGE, "each pass")):
        box(axes, (x, 0, 1.8, 1), colour, name)
        box(axes, (x, 2, 1.8, 1), colour, f"a tile of {name}")
        arrow(axes, (x + 0.9, 1), (x + 0.9, 2))
        arrow(axes, (x + 0.9, 3), (1.2 + x / 1.5, 4))
        label(axes, x + 1, 1.5, when, ha="left", fontsize=8)
    box(axes, (7.2, 0, 1.8, 1), plots.GREEN, "v")
    box(axes, (7.2, 2, 1.8, 1), plots.GREEN, "a tile of v")
    box(axes, (10.2, 0, 1.8, 1), plots.PURPLE, "out, lse")
    box(axes, (1.1, 4, 2.2, 1), plots.SKY, "scores")
    box(axes, (4.3, 4, 2.2, 1), plots.SKY, "weights")
    box(axes, (7.5, 4, 4.5, 1), plots.PURPLE, "m, d, total")
    for start, end in (((3.3, 4.5), (4.3, 4.5)), ((6.5, 4.5), (7.5, 4.5)), ((11.1, 4), (11.1, 1))):
        arrow(axes, start, end)
    for top in (1, 3):
        arrow(axes, (8.1, top), (8.1, top + 1))
    label(axes, 8.2, 1.5, "each pass", ha="left", fontsize=8)
    label(axes, 11.2, 1.5, "once", ha="left", fontsize=8)
    axes.set(xlim=(-1.4, 12.2), ylim=(5.3, -0.3))


def tile_kinds(n: int, tile: int) -> None:
    """The square of `n` tokens, without a mask and with one. The line bounds the scores that count."""
    tiles = -(-n // tile)
    panels = plots.canvas(3.5, cols=2, bare=True)
    for axes, causal in zip(panels, (False, True), strict=True):
        last = np.arange(n) if causal else np.full(n, n - 1)
        for top, first in tile * np.array(list(np.ndindex(tiles, tiles))):
            seen = first + np.arange(tile) <= last[top : top + tile, None]
            box(axes, (first, top, tile, tile), KINDS["whole" if seen.all() else "edge" if seen.any() else "hidden"])
        axes.plot([0, *np.repeat(last + 1, 2), 0], np.repeat(np.arange(n + 1), 2), color="black", linewidth=1)
        label(axes, tiles * tile / 2, -3, f"{n} tokens in tiles of {tile}, {'causal' if causal else 'no mask'}")
        label(axes, tiles * tile / 2, tiles * tile + 3, "keys", fontsize=8)
        label(axes, -3, tiles * tile / 2, "queries", rotation=90, fontsize=8)
        axes.set(xlim=(-5, tiles * tile + 1), ylim=(tiles * tile + 5, -6))
    patches = [Patch(color=colour, label=kind) for kind, colour in KINDS.items()]
    panels[0].figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)


def handover(lane: int) -> None:
    """Who holds each pair of elements: in two accumulators, and in a fragment of a."""
    axes = plots.canvas(3.9, bare=True)
    for row, pair in np.ndindex(16, 8):
        holder, lower, right = row % 8 * 4 + pair % 4, row // 8, pair // 4
        views = (
            (2 * pair + 0.6 * right, plots.GREEN, f"{2 * lower}, {2 * lower + 1}"),
            (21 + 2 * pair, plots.BLUE, f"a[{lower + 2 * right}]"),
        )
        for x, colour, name in views:
            box(axes, (x, row, 2, 1), *((colour, name) if holder == lane else (plots.PALE, str(holder))), fontsize=8)
    for x, title in ((4, "scores[0]"), (12.6, "scores[1]"), (29, "the weights, as a fragment of a")):
        label(axes, x, -0.9, title, fontsize=10)
    arrow(axes, (17.1, 8), (20.5, 8))
    label(axes, 18.8, 7.2, "pack")
    label(axes, -0.8, 8, "the warp's 16 queries", rotation=90)
    label(axes, 18.5, 17, f"A box is two keys, and its number is the lane that holds them. Lane {lane} is in colour.")
    axes.set(xlim=(-1.5, 37.2), ylim=(17.7, -1.7))
