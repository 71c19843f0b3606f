"""Attention: a soft look-up, its matrices, its masks, its heads, and the tiles that are in use at one moment."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, box, label, outline


def lookup(tokens: Sequence[str], scores: np.ndarray, weights: np.ndarray) -> None:
    left, right = plots.canvas(2.1, cols=2)
    plots.bars(dict(zip(tokens, scores, strict=True)), "score: key · query", axes=left)
    plots.bars(dict(zip(tokens, weights.round(3), strict=True)), "weight: softmax of the scores", axes=right)


def shapes() -> None:
    axes = plots.canvas(2.1, bare=True)
    n, dim = 8.0, 2.0
    box(axes, (0, 0, dim, n), plots.BLUE, "q")
    box(axes, (4, 3, n, dim), plots.ORANGE, "k.T")
    box(axes, (14, 0, n, n), plots.SKY, "scores")
    box(axes, (27, 0, n, n), plots.SKY, "weights")
    box(axes, (37, 0, dim, n), plots.GREEN, "v")
    box(axes, (41, 0, dim, n), plots.PURPLE, "out")
    for x, sign in ((3, "@"), (13, "="), (36, "@"), (40, "=")):
        label(axes, x, 4, sign, fontsize=11)
    arrow(axes, (22.3, 4), (26.7, 4))
    label(axes, 24.5, 2.5, "softmax\nof a row", fontsize=8)
    sizes = {1: "queries\n× dim", 8: "dim × keys", 18: "queries × keys", 31: "queries × keys"}
    for x, text in (sizes | {38: "keys\n× dim", 42: sizes[1]}).items():
        label(axes, x, 8.5, text, va="top", fontsize=8)
    axes.set(xlim=(-1, 44), ylim=(10.8, -0.3))


def masks(*sizes: tuple[int, int]) -> None:
    """A causal mask for each (queries, keys), with each query in the row of its token."""
    for axes, (queries, keys) in zip(plots.canvas(2.7, cols=len(sizes), bare=True), sizes, strict=True):
        for query, token in enumerate(range(keys - queries, keys)):
            label(axes, -0.2, token + 0.5, f"query {query}", ha="right", fontsize=8)
            for key in range(keys):
                box(axes, (key, token, 1, 1), *((plots.BLUE, "") if key <= token else (plots.PALE, "−∞")), fontsize=8)
        for key in range(keys):
            label(axes, key + 0.5, keys + 0.4, str(key), fontsize=8)
        label(axes, keys / 2, keys + 1.1, "key", fontsize=8)
        label(axes, keys / 2, -0.6, f"{queries} {'query' if queries == 1 else 'queries'}, {keys} keys", fontsize=10)
        axes.set(xlim=(-2, keys), ylim=(keys + 1.5, -1.1))


def groups(heads: int, kv_heads: int) -> None:
    axes = plots.canvas(1.5)
    axes.set_axis_off()
    group = heads // kv_heads
    for source in range(kv_heads):
        colour, middle = plots.PALETTE[source % len(plots.PALETTE)], (source + 0.5) * group
        box(axes, (middle - 0.45, 2, 0.9, 1), colour, str(source))
        for place, head in enumerate(range(source * group, (source + 1) * group)):
            box(axes, (head + 0.05, 0, 0.9, 1), colour, str(head))
            arrow(axes, (head + 0.5, 1), (middle + 0.8 * ((place + 0.5) / group - 0.5), 2))
    label(axes, -0.1, 0.5, "heads of q", ha="right")
    label(axes, -0.1, 2.5, "heads of k and v", ha="right")
    axes.set(xlim=(-0.25 * heads, heads), ylim=(3.1, -0.1))


def tiling(query_tile: int, key_tile: int, down: int = 4, across: int = 6) -> None:
    """One moment of tiled attention, on a square of `down` x `across` tiles."""
    axes = plots.canvas(3.9, bare=True)
    for row, col in np.ndindex(down, across):
        if row == query_tile and col <= key_tile:
            colour, text = (plots.SKY, "scores") if col == key_tile else ("white", "used and\nforgotten")
            box(axes, (col, row, 1, 1), colour, text, fontsize=7)
        else:
            outline(axes, (col, row, 1, 1), linestyle=":", linewidth=0.6)
    for row in range(down):
        now = row == query_tile
        box(axes, (-1.1, row, 0.8, 1), plots.BLUE if now else plots.PALE)
        colour, text = (plots.PURPLE, "m, d,\ntotal") if now else (plots.PALE, "")
        box(axes, (across + 0.3, row, 0.8, 1), colour, text, fontsize=8)
    for col in range(across):
        box(axes, (col, -1.1, 1, 0.8), plots.ORANGE if col == key_tile else plots.PALE)
        box(axes, (col, down + 0.3, 1, 0.8), plots.GREEN if col == key_tile else plots.PALE)
    arrow(axes, (key_tile + 1.05, query_tile + 0.5), (key_tile + 1.8, query_tile + 0.5))
    for x, y, name in (
        (-0.7, -0.2, "q"),
        (across + 0.7, -0.2, "out"),
        (-0.35, -0.7, "k.T"),
        (-0.35, down + 0.7, "v.T"),
    ):
        label(axes, x, y, name, fontsize=10)
    axes.set(xlim=(-1.2, across + 1.2), ylim=(down + 1.2, -1.2))
