"""The two 4-bit formats, an atom of scales on its way to tensor memory, and the hardware's FP4 conversion."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label
from course.common.blackwell_figures import bit_fields

BANDS = (plots.BLUE, plots.ORANGE, plots.GREEN, plots.PURPLE)  # of 32 rows each


def groups() -> None:
    """The codes and the scales of one row in one MMA, in each format."""
    axes = plots.canvas(1.9, bare=True)
    for y, name, size, kind in ((8, "NVFP4", 16, "E4M3"), (0, "MXFP4", 32, "UE8M0")):
        label(axes, -5, y + 2.5, name, fontsize=10)
        for start, colour in zip(range(0, 64, size), BANDS, strict=False):
            for code in range(start, start + size):
                box(axes, (code, y, 1, 2.2), colour, alpha=TINT)
            box(axes, (start, y + 2.5, size, 3), colour, f"one {kind} scale", TINT)
    label(axes, 32, -2, "64 E2M1 codes, in 32 bytes: one row of one MMA")
    axes.set(xlim=(-10, 64.5), ylim=(-4, 14))


def scales_copied() -> None:
    """The rows whose scales are in each word of an atom, and in each cell of tensor memory after tcgen05.cp."""
    axes, shown = plots.canvas(3.9, bare=True), (0, 1, None, 31)

    def atom(left: float, top: float, name: str, first: int) -> None:
        for (y, line), (band, colour) in ((a, b) for a in enumerate(shown) for b in enumerate(BANDS)):
            text = "⋮" if line is None else f"row {line + 32 * band}"
            box(axes, (left + 3 * band, top + y, 3, 1), colour, text, TINT, fontsize=8)
            if line is not None and not band:
                label(axes, left - 0.3, top + y + 0.5, f"{name} {first + line}", fontsize=8, ha="right")

    atom(0, 6.5, "line", 0)
    label(axes, 6, 4.8, "an atom in shared memory:\n32 lines of 16 bytes")
    label(axes, 6, 12.2, "A box is 4 bytes:\none row's scales for 64 steps.", fontsize=8)
    for warp in range(4):
        atom(20, 4.3 * warp, "lane", 32 * warp)
        arrow(axes, (12.3, 8.5), (16.6, 4.3 * warp + 2))
    label(axes, 26, -0.9, "4 columns of tensor memory")
    axes.set(xlim=(-3, 32.3), ylim=(17.2, -1.8))


def instruction(value: int) -> None:
    """The fields of an instruction descriptor of kind::mxf4nvf4."""
    bit_fields(value, (("A", 7, 3), ("B", 10, 2), ("N / 8", 17, 6), ("scales", 23, 1), ("M / 128", 27, 2)))


def widened(byte: int) -> None:
    """A byte of two codes, and the pair of halves that cvt makes of it."""
    import ml_dtypes  # slow to import

    axes = plots.canvas(1.7, bare=True)
    for side, (name, code) in enumerate((("odd element", byte >> 4), ("even element", byte & 15))):
        value = np.uint8(code).view(ml_dtypes.float4_e2m1fn).astype(np.float16)
        box(axes, (12 + 4 * side, 4, 4, 1.4), BANDS[side], f"{code:04b}", TINT)
        box(axes, (16 * side, 0, 16, 1.4), BANDS[side], f"{int(value.view(np.uint16)):016b}", TINT)
        arrow(axes, (14 + 4 * side, 3.9), (8 + 16 * side, 1.5))
        label(axes, 8 + 16 * side, -0.8, f"{('high', 'low')[side]} half: the {name}, {value:g}")
    label(axes, 9.5, 4.7, f"{byte:#04x}")
    axes.set(xlim=(-0.2, 32.2), ylim=(-1.6, 5.6))
