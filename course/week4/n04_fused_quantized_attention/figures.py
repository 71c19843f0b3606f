"""Decode attention: how sequences are split among programs, and the lab's recorded rungs."""

from collections.abc import Sequence

from autograder import results
from autograder.report import plots
from autograder.report.diagram import box, label

from .fp16_cache import BEST_SDPA

LAB = "quantized_decode_attention"


def splits(lengths: Sequence[int], count: int, tile: int) -> None:
    """Sequences in one capacity, each shared among `count` programs in whole tiles."""
    axes, width = plots.canvas(0.6 + 0.55 * len(lengths), bare=True), 24 / max(lengths)
    colours = (plots.SKY, plots.ORANGE)
    for row, length in enumerate(lengths):
        top, share = 1.7 * row, -(-length // (count * tile)) * tile
        box(axes, (0, top, 24, 1.2), plots.PALE)
        label(axes, -0.4, top + 0.6, f"{length} tokens", ha="right")
        for split, start in enumerate(range(0, length, share)):
            box(axes, (start * width, top, min(share, length - start) * width, 1.2), colours[split % 2], str(split))
        if idle := count - -(-length // share):
            label(axes, 24.4, top + 0.6, f"{idle} with no tokens", ha="left")
    label(axes, 12, -0.7, f"{count} splits for each sequence, in tiles of {tile}")
    axes.set(xlim=(-4.5, 30), ylim=(1.7 * len(lengths), -1.3))


def rungs() -> None:
    """The lab's recorded times, slowest first, and then what it is compared with."""
    bench = results.recorded_bench()
    lab = bench.exercises[LAB]
    seconds = {
        name.removeprefix(LAB).replace("_", " ").strip() or "4 cheap decode": timing.seconds
        for name, timing in lab.solutions.items()
    }
    yardsticks = {name: time for name, time in lab.baselines.items() if name != BEST_SDPA.name}
    microseconds = {name: 1e6 * time for name, time in (dict(sorted(seconds.items())) | yardsticks).items()}
    title = f"{bench.measured_on.card} (recorded)"
    plots.bars(microseconds, "microseconds (lower is better)", title, muted=yardsticks)
