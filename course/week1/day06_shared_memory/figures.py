"""Day 6: a race between two warps, queues at the banks, a padded tile, and a tree reduction."""

from collections.abc import Mapping, Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, cell, label

BANKS = WARP = 32


def reuse_of_a_buffer() -> None:
    """A fast warp and a slow one go round a loop, without and with a barrier at its end."""
    write, read, idle = plots.BLUE, plots.GREEN, plots.PALE
    # (label, colour, duration)
    start_fast = [("write row 0", write, 3), ("wait", idle, 1.5), ("read row 0", read, 3)]
    start_slow = [("write row 0", write, 4.5), ("held up", idle, 6)]
    stories = {
        "One barrier: the slow warp reads the wrong row": (
            [*start_fast, ("write row 1", write, 3)],
            [*start_slow, ("read row 1!", plots.RED, 3)],
            [4.5],
        ),
        "Two barriers: the fast warp waits for it": (
            [*start_fast, ("wait", idle, 6), ("write row 1", write, 3)],
            [*start_slow, ("read row 0", read, 3), ("write row 1", write, 3)],
            [4.5, 13.5],
        ),
    }
    for axes, (title, (fast, slow, barriers)) in zip(
        plots.canvas(3.1, rows=2, bare=True), stories.items(), strict=True
    ):
        for y, name, steps in ((1.1, "fast warp", fast), (0, "slow warp", slow)):
            label(axes, -0.2, y + 0.48, name, ha="right")
            time = 0.0
            for step, colour, duration in steps:
                cell(axes, time + 0.04, y + 0.04, colour, step, width=duration)
                time += duration
        for time in barriers:
            axes.plot([time, time], [-0.1, 2.2], color="black", linewidth=2)
            axes.text(time, -0.2, "barrier", ha="center", va="top", fontsize=8)
        axes.text(0, -0.2, "time →", va="top", fontsize=8, color=plots.GREY)
        axes.set(xlim=(-2.4, 16.6), ylim=(-0.7, 2.3))
        axes.set_title(title, loc="left", fontsize=10)


def bank_queues(strides: Sequence[int]) -> None:
    """For each stride, the words that a warp asks for, stacked over their banks."""
    queues = [
        [[t * stride for t in range(WARP) if t * stride % BANKS == b] for b in range(BANKS)] for stride in strides
    ]
    turns = [max(map(len, queue)) for queue in queues]
    heights = [count + 1 for count in turns]
    panels = plots.canvas(0.22 * sum(heights) + 0.4 * len(strides), rows=len(strides), bare=True, height_ratios=heights)
    for axes, stride, queue, count in zip(np.atleast_1d(panels), strides, queues, turns, strict=True):
        for bank, words in enumerate(queue):
            label(axes, bank + 0.5, -0.5, bank, fontsize=7, color=plots.GREY)
            for turn, word in enumerate(words):
                cell(axes, bank + 0.04, turn + 0.04, plots.RED if turn else plots.SKY, word, fontsize=6.5)
        label(axes, -0.2, 0.48, "word", ha="right", fontsize=8)
        label(axes, -0.2, -0.5, "bank", ha="right", fontsize=8, color=plots.GREY)
        axes.set(xlim=(-2, BANKS), ylim=(-1, count))
        axes.set_title(f"stride {stride}: {count} turn{'s' * (count > 1)}", loc="left", fontsize=10)


def turns_and_times(turns: Mapping[str, int], seconds: Mapping[str, float], card: str) -> None:
    """Both are by stride. Times are shown as multiples of the time at stride 1."""
    axes = plots.canvas(3.2)
    places = np.arange(len(turns))
    slowdowns = [seconds[stride] / seconds["1"] for stride in turns]
    counted = axes.bar(places - 0.2, list(turns.values()), 0.4, color=plots.GREY, label="turns, counted")
    timed = axes.bar(places + 0.2, slowdowns, 0.4, color=plots.BLUE, label="time ÷ time at stride 1, measured")
    axes.bar_label(counted, fontsize=8)
    axes.bar_label(timed, fmt="%.1f", fontsize=8)
    axes.set_xticks(places, list(turns))
    axes.set_xlabel("stride, in words")
    axes.set_title(card, loc="left", fontsize=11)
    axes.legend(frameon=False, loc="upper left")


def banks_of_a_tile(size: int, spares: Sequence[int]) -> None:
    """A size x size tile over `size` banks, with each number of spare words in a row. One column is picked out."""
    column = 2
    for axes, spare in zip(np.atleast_1d(plots.canvas(3.1, cols=len(spares), bare=True)), spares, strict=True):
        banks = np.arange(size * (size + spare)).reshape(size, -1) % size
        turns = int(np.bincount(banks[:, column]).max())
        colours = [plots.SKY] * size + [plots.PALE] * spare
        colours[column] = plots.RED if turns > 1 else plots.GREEN
        for (row, col), bank in np.ndenumerate(banks):
            cell(axes, col + 0.04, size - 1 - row + 0.04, colours[col], bank)
        if spare:
            axes.text(size + spare / 2, -0.1, "spare", ha="center", va="top", fontsize=8, color=plots.GREY)
        axes.set(xlim=(0, size + max(spares)), ylim=(-0.6, size))
        title = f"tile[{size}][{size + spare}]: a column takes {turns} turn{'s' * (turns > 1)}"
        axes.set_title(title, loc="left", fontsize=10)


def folding_tree(values: Sequence[int]) -> None:
    """Each round adds the upper half of the live sums onto the lower half. The length is a power of two."""
    sums, pitch, width = np.array(values), 2.1, 1.6
    rounds = len(sums).bit_length() - 1
    axes = plots.canvas(0.8 * (rounds + 1), bare=True)
    for done in range(rounds + 1):
        live, y = len(sums) >> done, -pitch * done
        if done:
            sums[:live] += sums[live : 2 * live]
            for target in range(live):
                for origin, colour in ((target, plots.GREY), (target + live, plots.BLUE)):
                    tip, tail = ((target + 0.5) * width, y + 0.96), ((origin + 0.5) * width, y + pitch + 0.04)
                    arrow(axes, tail, tip, colour)
        for index, value in enumerate(sums):
            cell(axes, index * width + 0.04, y + 0.04, plots.SKY if index < live else plots.PALE, value, width=width)
        caption = f"half = {live}: {live} thread{'s' * (live > 1)}" if done else "a sum from each thread"
        label(axes, -0.3, y + 0.48, caption, ha="right")
    axes.set(xlim=(-5, len(sums) * width), ylim=(-pitch * rounds, 1))
