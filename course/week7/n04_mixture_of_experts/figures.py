"""Tokens on their way to experts, the SMs that launches keep busy, and one line of tiles over several groups."""

from collections.abc import Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label


def routing(chosen: np.ndarray, experts: int) -> None:
    """Each token's row is copied to the experts that it chose, and each expert's rows make one matrix."""
    axes, slots = plots.canvas(2.9, bare=True), np.argsort(chosen, axis=None, kind="stable")
    owners, spacing = chosen.ravel()[slots], (chosen.size + experts - 2) / (len(chosen) - 1)
    for token in range(len(chosen)):
        cell(axes, spacing * token, 4, plots.PALE, token)
    for place, (token, expert) in enumerate(zip(slots // chosen.shape[1], owners, strict=True)):
        cell(axes, place + expert, 0.5, plots.PALETTE[expert], token)
        arrow(axes, (spacing * token + 0.46, 4), (place + expert + 0.46, 1.45), plots.PALETTE[expert], linewidth=0.8)
    for expert, count in enumerate(np.bincount(owners, minlength=experts)):
        left = np.searchsorted(owners, expert) + expert
        label(axes, left + count / 2, -0.3, f"expert {expert}\nM = {count}", fontsize=8)
    label(axes, -0.4, 4.45, "tokens", ha="right")
    label(axes, -0.4, 0.95, "sorted by\nexpert", ha="right")
    axes.set(xlim=(-2.4, chosen.size + experts), ylim=(-1, 5.1))


def waves(tiles: Sequence[int], sm_count: int = 132) -> None:
    """Which SMs have a tile in each wave, if an SM runs one at a time."""
    panels = plots.canvas(2.9, cols=2, sharex=True, sharey=True)
    apart = np.cumsum([0, *(-(-count // sm_count) * sm_count for count in tiles)])
    layouts = {"a launch for each expert": apart, "one launch": np.cumsum([0, *tiles])}
    for axes, (title, starts) in zip(panels, layouts.items(), strict=True):
        for expert, count in enumerate(tiles):
            wave, sm = np.divmod(starts[expert] + np.arange(count), sm_count)
            for each in np.unique(wave):
                busy, colour = sm[wave == each], plots.PALETTE[expert % len(plots.PALETTE)]
                axes.bar(each + 1, len(busy), 0.9, busy[0], color=colour)
        axes.axhline(sm_count, color=plots.GREY, linewidth=0.8, linestyle="--")
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_xlabel("wave")
        axes.locator_params(axis="x", integer=True)
    panels[0].set_ylabel("SMs at work")


def tile_line(tiles: Sequence[int], program: int) -> None:
    """The programs of one grid, each under the group whose tile it has."""
    axes, ends = plots.canvas(1.9, bare=True), np.cumsum(tiles)
    for group, (count, end) in enumerate(zip(tiles, ends, strict=True)):
        left, colour = end - count + 1.6 * group, plots.PALETTE[group]
        for tile in range(count):
            is_chosen = end - count + tile == program
            box(axes, (left + tile, 0, 0.92, 0.92), colour, end - count + tile, 1 if is_chosen else TINT)
            label(axes, left + tile + 0.46, -0.5, tile, color=plots.GREY)
        label(axes, left + count / 2, 1.7, f"group {group}\nend = {end}", fontsize=8)
    label(axes, -0.3, 0.46, "program", ha="right")
    label(axes, -0.3, -0.5, "tile in its group", ha="right", color=plots.GREY)
    axes.set(xlim=(-3.4, ends[-1] + 1.6 * len(tiles) - 1.4), ylim=(-1, 2.4))
