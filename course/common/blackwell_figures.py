"""Pictures that the Blackwell lessons share: what lies in tensor memory, and an instruction descriptor's fields."""

from collections.abc import Sequence

from autograder.report import plots
from autograder.report.diagram import TINT, box, label, outline

LANES, COLUMNS, WARP = 128, 512, 32
BITS = 32


def tensor_memory(*spans: tuple[str, int, str]) -> None:
    """Draw a block's tensor memory. Each span is a name, a number of columns and a colour, from the left."""
    axes, left = plots.canvas(2.3, bare=True), 0
    box(axes, (0, 0, COLUMNS, LANES), plots.PALE)
    for name, width, colour in spans:
        box(axes, (left, 0, width, LANES), colour, name, TINT, rotation=90 * (width < 2 * WARP))
        label(axes, left, -8, str(left), fontsize=8)
        left += width
    for column in {left, COLUMNS}:
        label(axes, column, -8, str(column), fontsize=8)
    for warp in range(LANES // WARP):
        outline(axes, (-92, WARP * warp, 86, WARP))
        label(axes, -49, WARP * (warp + 0.5), f"lanes {WARP * warp}–{WARP * warp + 31}\nwarp {warp}", fontsize=8)
    label(axes, COLUMNS / 2, -24, "columns, of 32 bits each")
    axes.set(xlim=(-95, COLUMNS + 14), ylim=(LANES + 3, -34))


def bit_fields(value: int, fields: Sequence[tuple[str, int, int]]) -> None:
    """Draw an instruction descriptor. Each field is a name, its lowest bit and its number of bits."""
    axes, colours = plots.canvas(1.3, bare=True), dict[int, str]()
    for (name, lowest, width), colour in zip(fields, plots.PALETTE, strict=False):
        colours |= dict.fromkeys(range(lowest, lowest + width), colour)
        label(axes, BITS - lowest - width / 2, -1.1, f"{name}\n{value >> lowest & (1 << width) - 1}", fontsize=8)
        label(axes, BITS - lowest - 0.5, 1.5, str(lowest), fontsize=7)
    for bit in range(BITS):
        box(axes, (BITS - 1 - bit, 0, 1, 1), colours.get(bit, plots.PALE), value >> bit & 1, TINT)
    label(axes, BITS / 2, 2.6, f"{value:#010x}", fontsize=10)
    axes.set(xlim=(-0.2, BITS + 0.2), ylim=(-2.2, 3.3))
