"""Day 12a: the fields of a float, where its values lie, and how they round."""

from typing import Any

import ml_dtypes
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, cell, label

FIELDS = {"sign": plots.PURPLE, "exponent": plots.ORANGE, "mantissa": plots.SKY}


def _bits(axes: Axes, y: float, name: str, digits: str, colours: list[str]) -> None:
    label(axes, -0.4, y + 0.44, name, ha="right", family="monospace")
    for x, (digit, colour) in enumerate(zip(digits, colours, strict=True)):
        cell(axes, x, y, colour, digit, family="monospace")


def take_field(byte: int, start: int, width: int) -> None:
    """A shift and a mask, with the wanted bits in colour."""
    mask = (1 << width) - 1
    rows = [
        ("byte", byte, start),
        (f"byte >> {start}", byte >> start, 0),
        (f"0b{mask:b}", mask, 0),
        (f"(byte >> {start}) & 0b{mask:b}", (byte >> start) & mask, 0),
    ]
    axes = plots.canvas(2.0, bare=True)
    for row, (name, value, low) in enumerate(rows):
        colours = [plots.ORANGE if low <= bit < low + width else plots.PALE for bit in range(7, -1, -1)]
        _bits(axes, -1.15 * row, name, f"{value:08b}", colours)
        label(axes, 8.3, 0.44 - 1.15 * row, f"= {value}", ha="left", family="monospace")
    for bit in range(8):
        axes.text(7.46 - bit, 1.15, str(bit), ha="center", fontsize=8, color=plots.GREY)
    axes.text(-0.4, 1.15, "bit", ha="right", fontsize=8, color=plots.GREY)
    axes.set(xlim=(-6.5, 11), ylim=(-3.6, 1.7))


def layouts(value: float, formats: dict[str, Any]) -> None:
    """The bits of `value` in each format, and the number that they hold."""
    axes = plots.canvas(0.55 + 0.27 * len(formats), bare=True)
    for row, (name, dtype) in enumerate(formats.items()):
        info, stored = ml_dtypes.finfo(dtype), np.array(value, dtype)
        digits = f"{int(stored.view(f'u{stored.itemsize}')):0{info.bits}b}"
        widths = (1, info.nexp, info.nmant)
        colours = [colour for colour, width in zip(FIELDS.values(), widths, strict=True) for _ in range(width)]
        _bits(axes, -1.4 * row, name, digits, colours)
        label(axes, info.bits + 0.3, 0.42 - 1.4 * row, f"{float(stored):.8g}", ha="left")
    keys = [Rectangle((0, 0), 1, 1, facecolor=colour, alpha=TINT) for colour in FIELDS.values()]
    axes.figure.legend(keys, FIELDS, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    axes.set(xlim=(-3, 37), ylim=(1.2 - 1.4 * len(formats), 1.1))


def _e4m3_values() -> np.ndarray:
    return np.arange(127, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float32)


def e4m3_number_line() -> None:
    """The 33 smallest E4M3 magnitudes, coloured by exponent field."""
    values = _e4m3_values()
    axes = plots.canvas(1.6)
    for field in range(4):
        own, colour = values[8 * field : 8 * field + 8], plots.PALETTE[field]
        axes.vlines(own, 0, 1, color=colour, linewidth=2)
        text = f"field {field}\nstep 1/{1 / (own[1] - own[0]):.0f}"
        axes.text(own.mean(), 1.15, text, ha="center", fontsize=9, color=colour)
    axes.vlines(values[32], 0, 1, color=plots.GREY, linewidth=2)
    axes.set_xticks(values[:33:8], ["0", "1/64", "1/32", "1/16", "1/8"])
    axes.set(yticks=[], ylim=(0, 2.1))
    axes.spines["left"].set_visible(False)
    axes.set_title("The smallest E4M3 numbers, by exponent field", loc="left", fontsize=11)


def e4m3_rounding(*examples: float) -> None:
    """Arrows from each example, between 1 and 2.25, to the E4M3 number that it becomes."""
    values = _e4m3_values()
    codes = np.flatnonzero((values >= 1) & (values <= 2.25))
    axes = plots.canvas(1.8)
    axes.vlines(values[codes], 0, 0.3, color=[plots.GREY if code % 2 else plots.BLUE for code in codes], linewidth=3)
    for x in examples:
        rounded = float(ml_dtypes.float8_e4m3fn(x))
        axes.plot(x, 1, "o", color=plots.RED, markersize=4)
        axes.text(x, 1.12, f"{x:g}", ha="center", fontsize=9)
        arrow(axes, (x, 1), (rounded, 0.3), plots.RED)
    axes.set_xticks(values[codes], [f"{values[code]:g}\n{code >> 3:04b} {code & 7:03b}" for code in codes], fontsize=8)
    axes.set(yticks=[], ylim=(0, 1.45))
    axes.spines["left"].set_visible(False)
    axes.set_title("Rounding to E4M3. Even codes are blue.", loc="left", fontsize=11)
