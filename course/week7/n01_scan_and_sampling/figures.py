"""Private bins, a scan in rounds, a look-back, and a radix select."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, box, cell, label
from course.common.gpt2 import gpt2_sample

E4M3_LARGEST = 448


def weight_codes() -> np.ndarray:
    """Return a piece of GPT-2's weights as E4M3 codes, with one scale that puts the largest at the end of the range."""
    weights = gpt2_sample()[0].ravel()
    return (weights * (E4M3_LARGEST / np.abs(weights).max())).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)


def code_counts(counts: np.ndarray) -> None:
    axes = plots.canvas(2.4)
    axes.bar(np.arange(256), counts, width=1, color=[plots.BLUE] * 128 + [plots.ORANGE] * 128)
    axes.set(xlabel="E4M3 code: positive weights, then negative ones", ylabel="weights", xticks=range(0, 257, 32))


def private_bins() -> None:
    """Three blocks count into bins of their own, and then add those to the result."""
    axes, blocks = plots.canvas(2.7, bare=True), ([1, 1, 3, 1, 0, 1], [1, 2, 1, 1, 1, 3], [0, 1, 1, 2, 1, 1])
    for number, codes in enumerate(blocks):
        left = 7 * number
        label(axes, left + 3, 6.3, f"block {number}")
        for place, code in enumerate(codes):
            cell(axes, left + place, 5, plots.PALE, code)
            arrow(axes, (left + place + 0.46, 5), (left + code + 1.46, 3.45), plots.BLUE, linewidth=0.7)
        for code, count in enumerate(np.bincount(codes, minlength=4)):
            cell(axes, left + code + 1, 2.5, plots.BLUE, count)
        arrow(axes, (left + 3, 2.45), (8.5 + 1.5 * number, 0.95), plots.GREEN)
    for code, count in enumerate(np.bincount(np.ravel(blocks))):
        cell(axes, 8 + code, 0, plots.GREEN, count)
    for y, name in ((5.46, "codes"), (2.96, "shared bins"), (0.46, "counts")):
        label(axes, -0.4, y, name, ha="right")
    axes.set(xlim=(-3.4, 20.2), ylim=(-0.2, 6.8))


def scan_rounds(values: Sequence[int]) -> None:
    """In each round, every lane adds the value of the lane `distance` below it. Green lanes are finished."""
    axes, sums, y, distance = plots.canvas(3.2, bare=True), np.array(values), 0.0, 1
    while True:
        for lane, value in enumerate(sums):
            cell(axes, 1.5 * lane, y, plots.GREEN if lane < distance else plots.BLUE, value, width=1.5)
        if distance >= len(sums):
            break
        label(axes, -0.4, y - 0.55, f"distance {distance}", ha="right")
        for lane in range(distance, len(sums)):
            arrow(axes, (1.5 * (lane - distance) + 0.7, y), (1.5 * lane + 0.7, y - 1.1), linewidth=0.7)
        sums = sums + np.pad(sums[:-distance], (distance, 0))
        y, distance = y - 2, 2 * distance
    for lane in range(len(sums)):
        label(axes, 1.5 * lane + 0.7, 1.3, f"lane {lane}", fontsize=8)
    axes.set(xlim=(-2.8, 1.5 * len(sums)), ylim=(y - 0.2, 1.7))


def look_back() -> None:
    """Tile 6 adds the aggregates before it, as far back as the nearest prefix."""
    states = zip(["prefix"] * 3 + ["aggregate"] * 4 + ["empty"], (12, 19, 30, 8, 5, 11, 9, ""), strict=True)
    colours = {"prefix": plots.GREEN, "aggregate": plots.BLUE, "empty": plots.PALE}
    axes = plots.canvas(2.1, bare=True)
    for tile, (state, value) in enumerate(states):
        box(axes, (2 * tile, 0, 1.9, 1.2), colours[state], f"{state}\n{value}")
        label(axes, 2 * tile + 0.95, -0.35, f"tile {tile}", fontweight="bold" if tile == 6 else "normal")
    for tile in range(2, 6):
        arrow(axes, (12.95, 1.25), (2 * tile + 0.95, 1.25), connectionstyle="arc3,rad=0.3")
    label(axes, 8, -1.15, "Before tile 6: 11 + 5 + 8 + 30 = 54. It now publishes a prefix of 54 + 9 = 63.")
    axes.set(xlim=(-0.2, 16.1), ylim=(-1.5, 2.7))


def select_rounds(keys: Sequence[int], k: int) -> None:
    """A radix select on two-digit numbers: the bins of each round, with the one that holds the k-th largest."""
    axes, left, needed = plots.canvas(2.2, bare=True), np.array(keys), k
    for y, name, unit in ((2, "tens", 10), (0, "units", 1)):
        bins = np.bincount(left // unit % 10, minlength=10)
        chosen = 9 - int(np.searchsorted(np.cumsum(bins[::-1]), needed))
        label(axes, -0.4, y + 0.46, f"{name} of {len(left)} keys:\n{needed} needed", ha="right")
        for digit, count in enumerate(bins):
            colour = plots.GREEN if digit > chosen else plots.ORANGE if digit == chosen else plots.PALE
            cell(axes, digit, y, colour, count)
            label(axes, digit + 0.46, y + 1.2, digit, fontsize=8, color=plots.GREY)
        left, needed = left[left // unit % 10 == chosen], needed - int(bins[chosen + 1 :].sum())
    label(axes, 10.3, 1.5, "green: winners\norange: undecided\ngrey: losers", ha="left")
    axes.set(xlim=(-3.4, 13.4), ylim=(-0.2, 3.5))
