"""Day 5: where data lives, the sectors that a warp touches, and matrices in flat memory."""

from collections.abc import Iterable, Mapping

from matplotlib.patches import Rectangle

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label, outline

FLOATS_IN_A_SECTOR = 8


def hierarchy() -> None:
    """Each SM has its own registers, shared memory and L1. All of them share the L2 and global memory."""
    axes = plots.canvas(2.7, bare=True)
    for left, name in ((0, "SM 0"), (6.4, "SM 1"), (13.8, "the last SM")):
        outline(axes, (left, 3.6, 6, 3.2))
        axes.text(left + 3, 6.25, name, ha="center", fontsize=9)
        box(axes, (left + 0.2, 5, 5.6, 1), plots.GREEN, "registers", alpha=TINT)
        box(axes, (left + 0.2, 3.8, 3.8, 1), plots.GREEN, "shared memory", alpha=TINT)
        box(axes, (left + 4.2, 3.8, 1.6, 1), plots.PALE, "L1")
        arrow(axes, (left + 5, 3.8), (left + 5, 2.8), arrowstyle="<->", shrinkA=0, shrinkB=0)
    axes.text(13.1, 5.2, "…", ha="center")
    box(axes, (0, 1.8, 19.8, 1), plots.PALE, "L2 cache")
    arrow(axes, (9.9, 1.8), (9.9, 1), arrowstyle="<->", shrinkA=0, shrinkB=0)
    box(axes, (0, 0, 19.8, 1), plots.GREEN, "global memory", alpha=TINT)
    axes.set(xlim=(-0.2, 20), ylim=(-0.1, 7))


def sectors(requests: Mapping[str, Iterable[int]], floats: int = 256) -> None:
    """For each request, the floats that a warp's threads ask for, and the sectors that have to be fetched."""
    axes = plots.canvas(0.4 + 0.62 * len(requests), bare=True)
    height, pitch, gap = 8, 21, 1.2
    width = FLOATS_IN_A_SECTOR + gap
    end = floats // FLOATS_IN_A_SECTOR * width
    for row, (name, indices) in enumerate(requests.items()):
        y, wanted = -row * pitch, set(indices)
        fetched = {index // FLOATS_IN_A_SECTOR for index in wanted}
        for sector in range(floats // FLOATS_IN_A_SECTOR):
            colour = plots.ORANGE if sector in fetched else plots.PALE
            box(axes, (sector * width, y, FLOATS_IN_A_SECTOR, height), colour, alpha=TINT if sector in fetched else 1)
        for index in wanted:
            x = index + gap * (index // FLOATS_IN_A_SECTOR)
            axes.add_patch(Rectangle((x, y), 1, height, facecolor=plots.BLUE, linewidth=0))
        used = len(wanted) / (FLOATS_IN_A_SECTOR * len(fetched))
        axes.text(0, y + height + 2, name, fontsize=9, family="monospace")
        axes.text(end - gap, y + height + 2, f"{len(fetched)} sectors, {100 * used:.3g}% used", ha="right", fontsize=9)
    axes.set(xlim=(-1, end), ylim=(-pitch * (len(requests) - 1) - 2, pitch))


def row_major(rows: int, cols: int) -> None:
    """A matrix, and the same elements as they lie in memory."""
    axes = plots.canvas(0.7 + 0.33 * rows, bare=True)
    start, middle = cols + 2, -(rows - 1) / 2
    for index in range(rows * cols):
        row, col = divmod(index, cols)
        colour = plots.PALETTE[row % len(plots.PALETTE)]
        cell(axes, col, -row, colour, f"{row},{col}")
        cell(axes, start + index, middle, colour, f"{row},{col}")
        axes.text(start + index + 0.46, middle - 0.55, str(index), ha="center", fontsize=8, color=plots.GREY)
    arrow(axes, (cols + 0.3, middle + 0.46), (start - 0.4, middle + 0.46))
    axes.text(cols / 2, 1.3, "row, col", ha="center", fontsize=9)
    axes.text(start + rows * cols / 2, middle + 1.3, "in memory", ha="center", fontsize=9)
    axes.set(xlim=(-0.1, start + rows * cols), ylim=(0.9 - rows, 1.9))


def grid_over_matrix(rows: int, cols: int, block: tuple[int, int]) -> None:
    """Blocks of (width, height) threads over a matrix, with the first warp of the first block picked out."""
    width, height = block
    across, down = -(-cols // width), -(-rows // height)
    axes = plots.canvas(2.6, bare=True)
    box(axes, (0, 0, across * width, down * height), plots.PALE)
    box(axes, (0, 0, cols, rows), plots.SKY, alpha=TINT)
    for thread in range(min(32, width * height)):
        axes.add_patch(Rectangle((thread % width, thread // width), 1, 1, facecolor=plots.ORANGE, linewidth=0))
    for x in range(across):
        for y in range(down):
            outline(axes, (x * width, y * height, width, height))
            text = f"blockIdx.x = {x}\nblockIdx.y = {y}"
            label(axes, (x + 0.5) * width, (y + 0.56) * height, text, fontsize=8)
    axes.text(0, -1, f"x →  {cols} columns", fontsize=9)
    axes.text(-1.5, 0, f"y ↓\n{rows} rows", ha="right", va="top", fontsize=9)
    axes.set(xlim=(-12, across * width + 1), ylim=(down * height + 1, -4))


def tile_journey(tile: int, down: int, across: int) -> None:
    """The top right tile of a matrix of `down` by `across` tiles goes through shared memory to its place in out."""
    axes = plots.canvas(3.3, bare=True)
    left = (across - 1) * tile
    shared, out = across * tile + 4, across * tile + tile + 8
    for corner, wide, high, name in ((0, across, down, "x"), (out, down, across, "out")):
        for x in range(wide):
            for y in range(high):
                box(axes, (corner + x * tile, y * tile, tile - 0.08, tile - 0.08), plots.PALE)
        axes.text(corner + wide * tile / 2, -0.6, name, ha="center", fontsize=10, family="monospace")
    for index in range(tile * tile):
        row, col = divmod(index, tile)
        colour, letter = plots.PALETTE[row % len(plots.PALETTE)], chr(ord("a") + index)
        cell(axes, left + col, row, colour, letter)
        cell(axes, shared + col, tile / 2 + row, colour, letter)
        cell(axes, out + row, left + col, colour, letter)
    outline(axes, (left, 0, tile - 0.08, 0.92), "black")
    outline(axes, (shared, tile / 2, tile - 0.08, 0.92), "black")
    outline(axes, (shared + 1, tile / 2, 0.92, tile - 0.08), plots.RED)
    outline(axes, (out, left + 1, tile - 0.08, 0.92), plots.RED)
    arrow(axes, (left + tile + 0.1, 0.5), (shared - 0.2, tile / 2 + 0.5))
    arrow(axes, (shared + 1.5, 1.5 * tile + 0.1), (out - 0.2, left + 1.5))
    axes.text(shared + tile / 2, tile / 2 - 0.6, "shared tile", ha="center", fontsize=10)
    axes.text(left + tile + 0.3, 0, "1. row to row", fontsize=9)
    axes.text(out - 1.5, left + 2.3, "2. column to row", ha="right", fontsize=9, color=plots.RED)
    axes.set(xlim=(-0.2, out + down * tile + 0.2), ylim=(max(down, across) * tile + 0.2, -1.6))
