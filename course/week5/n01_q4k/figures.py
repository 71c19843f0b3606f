"""Q4_K: a block's bytes, its six-bit fields, what a chunk meets in the vector, and the recorded batches."""

from autograder import results
from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label

_BATCH_LABELS = {
    "q4k_gemv_dp4a": "step 1: a warp for each row and vector",
    "q4k_gemv": "step 3: the reference",
    "cuBLAS on FP16": "cuBLAS on FP16 weights",
    "a bare read": "a bare read of the Q4_K bytes",
}


def block() -> None:
    """Not to scale."""
    axes = plots.canvas(1.7, bare=True)
    for x, width, name, first in ((0, 0.9, "d", 0), (0.9, 0.9, "dmin", 2), (1.8, 2.2, "s: 8 sc, 8 m", 4)):
        box(axes, (x, -1.2, width, 1.6), plots.GREEN if first == 4 else plots.PURPLE, name, alpha=TINT)
        label(axes, x, 0.7, first, ha="left", color=plots.GREY)
    for run in range(4):
        x = 4 + 2.2 * run
        label(axes, x, 0.7, 16 + 32 * run, ha="left", color=plots.GREY)
        box(axes, (x, -0.4, 2.2, 0.8), plots.ORANGE, f"q of group {2 * run + 1}", alpha=TINT)
        box(axes, (x, -1.2, 2.2, 0.8), plots.SKY, f"q of group {2 * run}", alpha=TINT)
    label(axes, -0.2, 0.7, "byte", ha="right", color=plots.GREY)
    label(axes, 12.95, 0, "high nibbles", ha="left")
    label(axes, 12.95, -0.8, "low nibbles", ha="left")
    axes.set(xlim=(-1, 14.9), ylim=(-1.4, 1))


def six_bit_fields() -> None:
    """Each byte has its highest bit on the left."""
    axes = plots.canvas(2.3, bare=True)
    for row in range(4):
        sc, m = f"sc {row + 4}", f"m {row + 4}"
        columns = (
            ((2, f"{sc} top", plots.BLUE), (6, f"sc {row}", plots.SKY)),
            ((2, f"{m} top", plots.RED), (6, f"m {row}", plots.ORANGE)),
            ((4, f"{m} low", plots.RED), (4, f"{sc} low", plots.BLUE)),
        )
        for column, parts in enumerate(columns):
            x = 6.4 * column
            label(axes, x - 0.1, -row, f"s[{4 * column + row}]", ha="right")
            for bits, name, colour in parts:
                box(axes, (x, -row - 0.475, 0.65 * bits, 0.95), colour, name.replace(" top", "\ntop"), alpha=TINT)
                if row == 0:
                    label(axes, x + 0.325 * bits, 0.8, f"{bits} bits", color=plots.GREY)
                x += 0.65 * bits
    axes.set(xlim=(-1.1, 18.1), ylim=(-3.6, 1.2))


def chunks() -> None:
    """The first four chunks of a block, over the 128 values of the vector that they meet."""
    axes = plots.canvas(2.3, bare=True)
    label(axes, -0.2, 0, "q", ha="right")
    label(axes, -0.2, -2.4, "x", ha="right")
    for chunk in range(4):
        middle = 3.2 * chunk + 1.6
        box(axes, (middle - 1.2, -0.4, 2.4, 0.8), plots.GREY, f"chunk {chunk}", alpha=TINT)
        for nibble, colour in enumerate((plots.SKY, plots.ORANGE)):
            first = 64 * (chunk // 2) + 32 * nibble + 16 * (chunk % 2)
            box(axes, (first / 10, -2.8, 1.6, 0.8), colour, f"{first}–{first + 15}", alpha=TINT)
            arrow(axes, (middle + 0.8 * nibble - 0.4, -0.4), (first / 10 + 0.8, -2), colour, linewidth=1.5)
        label(axes, middle, -3.2, f"group {chunk}: {('low', 'high')[chunk % 2]} nibbles", color=plots.GREY)
    axes.set(xlim=(-0.8, 13), ylim=(-3.6, 0.6))


def batches() -> None:
    """From tools/record_q4k_batches.py."""
    record = results.recorded_experiment("q4k_batches")
    series = {label: record.values[name] for name, label in _BATCH_LABELS.items()}
    plots.lines(series, "vectors", "µs", f"7,168 × 16,384 weights on an {record.measured_on.card} (recorded)")
