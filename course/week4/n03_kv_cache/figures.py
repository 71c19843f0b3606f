"""The KV cache: one step of decoding, a token's bytes, real keys and values, and the mixes of formats."""

from collections.abc import Mapping, Sequence

import numpy as np

from autograder.report import plots
from autograder.report.diagram import arrow, box, label
from course.common.kv_sample import FORMATS, Mix


def one_step(tokens: Sequence[str]) -> None:
    """The last token is the new one."""
    axes, new = plots.canvas(2.0, bare=True), 2.0 * (len(tokens) - 1)
    for place, token in enumerate(tokens):
        label(axes, 2 * place + 1, -0.5, token, style="italic")
        for row, name in enumerate("kv", start=1):
            box(axes, (2 * place, row, 2, 1), plots.ORANGE if 2 * place == new else plots.SKY, name)
    box(axes, (new, 0, 2, 1), plots.BLUE, "q")
    label(axes, new / 2, 0.5, "earlier queries are not kept", color=plots.GREY)
    label(axes, new / 2, 3.5, "read from the cache")
    label(axes, new + 1, 3.5, "appended")
    arrow(axes, (new + 2.2, 1.5), (new + 4.8, 1.5))
    label(axes, new + 3.5, 1.0, "attention")
    box(axes, (new + 5, 1, 2, 1), plots.GREEN, "out")
    axes.set(xlim=(-0.2, new + 7.2), ylim=(4, -1))


def token_bytes(dim: int) -> None:
    """One token of one head, to scale."""
    rows = {
        "FP16": (("k", 2 * dim), ("v", 2 * dim)),
        "FP8": (("k", dim), ("v", dim)),
        "FP8 and NVFP4": (("k", dim), ("v", dim // 2), ("", dim // 16)),
    }
    axes, colours = plots.canvas(1.5, bare=True), (plots.SKY, plots.ORANGE, plots.RED)
    for row, (name, parts) in enumerate(rows.items()):
        left, top = 0, 36 * row
        label(axes, -8, top + 14, name, ha="right")
        for (part, size), colour in zip(parts, colours, strict=False):
            box(axes, (left, top, size, 28), colour, f"{part}: {size}" if part else "")
            left += size
        scales = f", with {parts[-1][1]} of group scales" if len(parts) == 3 else ""
        label(axes, left + 8, top + 14, f"{left} bytes{scales}", ha="left")
    axes.set(xlim=(-dim, 4.7 * dim), ylim=(104, -4))


def heads(arrays: Mapping[str, np.ndarray]) -> None:
    """(tokens, dim) arrays, each on a scale of its own."""
    for axes, (name, x) in zip(plots.canvas(2.9, cols=len(arrays)), arrays.items(), strict=True):
        limit = np.abs(x).max()
        image = axes.imshow(x, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
        axes.figure.colorbar(image, ax=axes)
        axes.set(xlabel="dimension", ylabel="token")
        axes.set_title(name, loc="left", fontsize=11)


def mixes(tables: Mapping[str, Mapping[Mix, float]], decimals: int = 1) -> None:
    """A panel for each table, with the keys' format down and the values' across. Darker is larger."""
    for axes, (title, table) in zip(plots.canvas(2.6, cols=len(tables)), tables.items(), strict=True):
        grid = np.array([[table[keys, values] for values in FORMATS] for keys in FORMATS])
        axes.imshow(grid, cmap="Oranges", vmin=0, vmax=1.6 * grid.max(), aspect="auto")
        for (row, column), value in np.ndenumerate(grid):
            label(axes, column, row, f"{value:.{decimals}f}", fontsize=11)
        axes.set_xticks(range(len(FORMATS)), FORMATS, fontsize=9)
        axes.set_yticks(range(len(FORMATS)), FORMATS, fontsize=9)
        axes.set(xlabel="values", ylabel="keys")
        axes.set_title(title, loc="left", fontsize=10)
