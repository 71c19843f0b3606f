"""Day 13a: nibbles, dp4a, and how many weights a second each format gives."""

from collections.abc import Mapping, Sequence

from autograder import results
from autograder.report import plots
from autograder.report.diagram import arrow, cell, label
from course.common.format_figures import errors as errors
from course.common.format_figures import levels as levels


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


def weights_per_second(exercises: Mapping[str, str]) -> None:
    """The fastest recorded solution of each GEMV exercise, {label: id}, beside what the card's bandwidth allows."""
    bench, speeds = results.recorded_bench(), {}
    for title, name in exercises.items():
        result = bench.exercises[name]
        trillions = result.flops / 2 / 1e12
        seconds, fastest = min((timing.seconds, rung) for rung, timing in result.solutions.items())
        speeds[f"{title}: {fastest}"] = trillions / seconds
        speeds[f"{title}: at the memory's limit"] = trillions / (result.nbytes / bench.roofs.bandwidth)
    title = f"Reference solutions on an {bench.measured_on.card} (recorded)"
    plots.bars(speeds, "trillion weights a second (higher is better)", title, muted=list(speeds)[1::2])
