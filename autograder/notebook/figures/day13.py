"""Day 13: nibbles, dp4a, where the levels of a format fall, and how NVFP4 lies in memory."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from autograder import results
from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label, outline


def nibbles(values: Sequence[int]) -> None:
    """A byte is written with its high nibble first, so each pair appears to cross over."""
    axes = plots.canvas(2.2, bare=True)
    bits = [f"{value % 16:04b}" for value in values]
    for i, value in enumerate(values):
        left, colour = 5 * (i // 2), plots.PALETTE[i % 2]
        here, there = left + 2 * (i % 2), left + 2 * (1 - i % 2)
        cell(axes, here, 3.2, colour, f"q[{i}] = {value}".replace("-", "−"), width=2)
        cell(axes, there, 1, colour, bits[i], width=2)
        arrow(axes, (here + 1, 3.2), (there + 1, 1.9), colour)
        if i % 2:
            label(axes, left + 2, 0.45, f"byte {i // 2} = 0x{int(bits[i] + bits[i - 1], 2):02X}")
    label(axes, -0.3, 3.65, "values", ha="right")
    label(axes, -0.3, 1.45, "high, low", ha="right")
    axes.set(xlim=(-2.4, 2.5 * len(values) - 0.8), ylim=(0, 4.2))


def dp4a(a: Sequence[int], b: Sequence[int], c: int) -> None:
    """Two registers of four bytes each, and the products that one instruction adds to c."""
    axes = plots.canvas(1.9, bare=True)
    products = [p * q for p, q in zip(a, b, strict=True)]
    rows = (("a: one int", a, 3, plots.BLUE), ("b: one int", b, 2, plots.ORANGE), ("products", products, 0, plots.SKY))
    for name, numbers, y, colour in rows:
        label(axes, -0.3, y + 0.45, name, ha="right")
        for i, number in enumerate(numbers):
            cell(axes, 2 * i, y, colour, str(number).replace("-", "−"), width=2)
    for i in range(4):
        arrow(axes, (2 * i + 1, 2), (2 * i + 1, 0.9))
    label(axes, 8.2, 0.45, f"added to c = {c:,} give {sum(products) + c:,}", ha="left")
    axes.set(xlim=(-2.8, 14.5), ylim=(-0.1, 4))


def levels(formats: Mapping[str, ArrayLike], values: Mapping[str, ArrayLike], unit: str) -> None:
    """A number line for each format: a tick at each value that it can hold, and a dot for each of `values`."""
    axes = plots.canvas(0.8 + 0.65 * len(formats))
    for y, (name, ticks) in enumerate(formats.items()):
        axes.vlines(np.asarray(ticks), y - 0.3, y + 0.3, color=plots.GREY, linewidth=1)
        dots = np.asarray(values.get(name, []))
        axes.plot(dots, y + np.linspace(-0.2, 0.2, dots.size), "o", color=plots.BLUE, markersize=4, alpha=0.7)
    axes.set_yticks(range(len(formats)), list(formats))
    axes.set(xlabel=unit, ylim=(len(formats) - 0.5, -0.5))
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def errors(table: Mapping[str, Mapping[str, float]], unit: str) -> None:
    """A panel for each kind of data, with a bar for each format."""
    panels = plots.canvas(1.2 + 0.33 * max(map(len, table.values())), cols=len(table), sharex=True)
    for axes, (data, row) in zip(panels, table.items(), strict=True):
        plots.bars({name: round(value, 1) for name, value in row.items()}, unit, data, axes=axes)
        axes.margins(x=0.25)
        axes.tick_params(labelleft=axes is panels[0])


def weights_per_second(exercises: Mapping[str, str]) -> None:
    """The fastest recorded solution of each GEMV exercise, {label: id}, beside what the card's bandwidth allows."""
    bench, speeds = results.recorded_bench(), {}
    for title, name in exercises.items():
        result = bench.exercises[name]
        trillions = result.flops / 2 / 1e12
        seconds, fastest = min((entrant.seconds, rung) for rung, entrant in result.solutions.items())
        speeds[f"{title}: {fastest}"] = trillions / seconds
        speeds[f"{title}: at the memory's limit"] = trillions / (result.nbytes / bench.roofs.bandwidth)
    title = f"Reference solutions on an {bench.measured_on.card} (recorded)"
    plots.bars(speeds, "trillion weights a second (higher is better)", title, muted=list(speeds)[1::2])


def nvfp4_parts() -> None:
    """The three arrays of an NVFP4 tensor, for 32 values."""
    axes = plots.canvas(2.3, bare=True)
    for block in range(2):
        colour = plots.PALETTE[block]
        for byte in range(8):
            first = 16 * block + 2 * byte
            cell(axes, 8 * block + byte, 0, colour, f"{first},{first + 1}", fontsize=7)
        cell(axes, 8 * block + 3.5, 2, colour, f"s[{block}]", fontsize=8)
        for edge in (0.3, 7.6):
            arrow(axes, (8 * block + 3.96, 2), (8 * block + edge, 0.95), colour)
        arrow(axes, (7.96, 4), (8 * block + 3.96, 2.95))
    cell(axes, 6, 4, plots.GREEN, "g", width=4)
    for y, text in ((4, "one FP32 for the tensor"), (2, "an E4M3 byte for 16 values"), (0, "two E2M1 codes a byte")):
        label(axes, -0.3, y + 0.45, text, ha="right")
    axes.set(xlim=(-5.8, 16), ylim=(-0.1, 5))


def first_stores(values_per_thread: Mapping[str, int]) -> None:
    """Where the first store of each thread lands in the output, 16 bytes to a box."""
    axes, boxes = plots.canvas(0.7 + 0.6 * len(values_per_thread), bare=True), 16
    for row, (name, values) in enumerate(values_per_thread.items()):
        label(axes, -0.3, -1.5 * row + 0.45, name, ha="right")
        for place in range(boxes):
            thread, later = divmod(place, values // 8)
            cell(
                axes, place, -1.5 * row, plots.PALE if later else plots.BLUE, "" if later else f"t{thread}", fontsize=8
            )
    bottom = -1.5 * (len(values_per_thread) - 1) - 0.2
    axes.vlines(np.arange(0, boxes + 1, 2) - 0.04, bottom, 1.1, color=plots.GREY, linewidth=0.8)
    for sector in range(boxes // 2):
        label(axes, 2 * sector + 1, 1.45, f"sector {sector}", fontsize=8)
    axes.set(xlim=(-4.5, boxes + 0.1), ylim=(bottom - 0.1, 1.9))


def scale_tiles() -> None:
    """Left: the order of the tiles in a matrix of 200 x 10 scales. Right: the 512 bytes of one tile."""
    matrix, tile = plots.canvas(3.3, cols=2, bare=True, width_ratios=[2, 5])
    box(matrix, (0, 0, 10, 200 / 16), plots.SKY, alpha=TINT)
    for number, (top, left) in enumerate((top, left) for top in (0, 8) for left in (0, 4, 8)):
        outline(matrix, (left, top, 4, 8))
        matrix.text(left + 2, top + 2.5, f"tile {number}", ha="center", fontsize=9)
    matrix.text(6, 14.6, "padding", ha="center", fontsize=9, color=plots.GREY, backgroundcolor="white")
    matrix.set(xlim=(-0.1, 12.1), ylim=(16.1, -0.1))
    matrix.set_title("200 × 10 scales", fontsize=10)

    for y, line in ((5, 0), (4, 1), (3, 2), (1, 31)):
        label(tile, -0.2, y + 0.45, f"bytes {16 * line}–{16 * line + 15}", ha="right")
        for band in range(4):
            cell(tile, 2 * band, y, plots.PALETTE[band], f"row {32 * band + line}", width=2)
    label(tile, 4, 2.45, "⋮")
    label(tile, 4, 0.45, "each box is 4 bytes: the row's four scales, in order")
    tile.set(xlim=(-2.6, 8), ylim=(0, 6.1))
    tile.set_title("one tile in memory", fontsize=10)
