"""The pictures of a warp-specialized GEMM: its tile, its barriers, its ring, its epilogue and its pairs of blocks."""

import numpy as np
from matplotlib.axes import Axes

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label, outline

MODEL_TIME = "time (a model, not a measurement)"


def _timeline(height: float, rows: dict[float, str], end: float) -> Axes:
    """Return axes with a named row, one unit high, at each of the given tops."""
    axes: Axes = plots.canvas(height)
    axes.set_yticks([top + 0.5 for top in rows], list(rows.values()))
    axes.set(xlim=(0, end), ylim=(max(rows) + 1.2, -0.2), xticks=[], xlabel=MODEL_TIME)
    return axes


def tile() -> None:
    """Draw one pass of a block: a stage, and the rows of c that each consumer adds it to."""
    axes = plots.canvas(2.9, bare=True)
    box(axes, (5, -5, 16, 4), plots.ORANGE, "the tile of b, transposed\n256 rows × 64 steps: 32 KB", TINT)
    for consumer in range(2):
        box(axes, (0, 4 * consumer, 4, 4), plots.BLUE, "64 × 64", TINT)
        text = f"consumer {consumer}: 64 × 256 sums\n128 in each of its threads"
        box(axes, (5, 4 * consumer, 16, 4), plots.GREEN, text, TINT)
    label(axes, -0.6, 4, "the tile of a\n128 rows × 64 steps:\n16 KB", ha="right")
    label(axes, 21.6, 4, "the tile of c,\nin registers", ha="left")
    axes.set(xlim=(-8, 28), ylim=(8.2, -5.2))


def handshake(passes: int = 3) -> None:
    """Draw a producer and its consumers taking turns at one stage."""
    axes = _timeline(2.1, {0: "the producer's copy", 2.2: "the consumers"}, 6 * passes)
    for now in range(passes):
        start = 6 * now
        box(axes, (start, 0, 2.4, 1), plots.SKY, f"fill for pass {now}", fontsize=8)
        box(axes, (start + 3, 2.2, 2.4, 1), plots.GREEN, f"pass {now}", fontsize=8)
        arrow(axes, (start + 2.4, 1), (start + 3, 2.2))
        label(axes, start + 2.4, 1.6, f"full,\nphase {now}", ha="right", fontsize=8)
        arrow(axes, (start + 5.4, 2.2), (start + 6, 1))
        label(axes, start + 5.4, 1.6, f"empty,\nphase {now}", ha="right", fontsize=8)


def ring(stages: int, reading: int) -> None:
    """Draw the ring while the consumers read the pass `reading`, and the producer is as far ahead as it can be."""
    axes = plots.canvas(2.3, bare=True)
    for now in range(reading, reading + stages):
        lap, stage = divmod(now, stages)
        colour, state = (plots.GREEN, "being read") if now == reading else (plots.SKY, "landed, or on its way")
        box(axes, (5 * stage, 0, 4.4, 2.4), colour, f"pass {now}, lap {lap}\n{state}", fontsize=8)
        label(axes, 5 * stage + 2.2, -0.5, f"stage {stage}")
        arrow(axes, (5 * stage + 4.4, 1.2), (5 * stage + 5, 1.2))
    lap, stage = divmod(reading, stages)
    waits = (
        f"The consumers have passed full[{stage}].wait({lap}).\n"
        f"The producer wants this stage for pass {reading + stages}, and waits at empty[{stage}].wait({lap})."
    )
    arrow(axes, (5 * stage + 2.2, 3.3), (5 * stage + 2.2, 2.4))
    label(axes, 2.5 * stages, 4, waits)
    label(axes, 5 * stages + 0.1, 1.2, "to\nstage 0", ha="left", fontsize=8)
    axes.set(xlim=(-0.2, 5 * stages + 2), ylim=(4.8, -1))


def release(passes: int = 4) -> None:
    """Draw one consumer's products, when it waits for each group and when it keeps one in flight."""
    axes = _timeline(1.7, {0: "wgmma_wait<0>", 1.5: "wgmma_wait<1>"}, 4 * passes)
    for now in range(passes):
        box(axes, (4 * now, 0, 3.2, 1), plots.GREEN, f"products of pass {now}", fontsize=8)
        box(axes, (4 * now + 3.2, 0, 0.8, 1), plots.PALE, "idle", fontsize=8)
        box(axes, (3.2 * now, 1.5, 3.2, 1), plots.GREEN, f"products of pass {now}", fontsize=8)


def slabs() -> None:
    """Draw a warp's rows as four parts, and where the first pieces of 8 rows lie in a swizzled slab."""
    axes = plots.canvas(3.2, bare=True)
    for part in range(4):
        text = f"part {part}: slab {part % 2}\nsums[{32 * part}] to sums[{32 * part + 31}]"
        box(axes, (7 * part, 0, 7, 2), (plots.SKY, plots.ORANGE)[part % 2], text, fontsize=8)
    label(axes, 14, -0.6, "A warp's 16 rows × 256 columns")
    for row, place in np.ndindex(8, 8):
        piece = place ^ row
        box(axes, (1.5 * place + 1, 4 + row, 1.5, 1), plots.BLUE if piece == 1 else plots.PALE, piece, fontsize=8)
    for row in range(8):
        label(axes, 0.3, 4.5 + row, row, fontsize=7, color=plots.GREY)
    arrow(axes, (3.5, 2), (3.5, 3.9))
    key = (
        "The first 8 rows of a slab; the other 8 repeat them.\n"
        "A box is 16 bytes, or 8 columns, and its number\nsays which 8 of the part's 64 it holds.\n\n"
        "In blue: the warp's store of sums[4] and sums[5].\nEach row falls in different banks."
    )
    label(axes, 14, 8, key, ha="left", fontsize=8)
    axes.set(xlim=(-0.3, 28.3), ylim=(12.2, -1.2))


def persistence() -> None:
    """Draw two tiles on one SM, with a block for each and with one block for both."""
    rows = {0.0: "two blocks: copies", 1.0: "consumers", 2.6: "one block: copies", 3.6: "consumers"}
    launch, lead, multiply, store = 1.2, 1.0, 6.0, 1.4
    axes = _timeline(2.4, rows, 2 * (launch + lead + multiply + store))
    for top, is_persistent in ((0.0, False), (2.6, True)):
        for number in range(2):
            begins = launch + lead + number * (multiply + store + (0 if is_persistent else launch + lead))
            early = store if is_persistent and number else 0.0
            if not early:
                box(axes, (begins - lead - launch, top, launch, 2), plots.PALE, "start", fontsize=8)
            copies = (begins - lead - early, top, multiply + early, 1)
            box(axes, copies, plots.SKY, f"tile {number}", fontsize=8)
            box(axes, (begins, top + 1, multiply, 1), plots.GREEN, f"tile {number}", fontsize=8)
            box(axes, (begins + multiply, top + 1, store, 1), plots.ORANGE, "store", fontsize=8)


def bands(down: int, across: int, band: int, running: int) -> None:
    """Draw the tiles' numbers in rows and in bands, with the first `running` in colour."""
    for axes, tall in zip(plots.canvas(3.0, cols=2, bare=True), (1, band), strict=True):
        places = sorted(np.ndindex(down, across), key=lambda place: (place[0] // tall, place[1], place[0]))
        for number, (row, col) in enumerate(places):
            box(axes, (col, row, 1, 1), plots.GREEN if number < running else plots.PALE, number, fontsize=8)
        for top in range(0, down, tall):
            outline(axes, (0, top, across, min(tall, down - top)), "black")
        rows, cols = (len(set(side)) for side in zip(*places[:running], strict=True))
        axes.set(xlim=(-0.2, across + 0.2), ylim=(down + 0.2, -0.2))
        axes.set_title(f"BAND = {tall}: {rows} strips of a, {cols} of b", fontsize=10)


def pair() -> None:
    """Draw the loads that fill one stage in each block of a pair."""
    axes = plots.canvas(3.0, bare=True)
    sources = {
        "a, rows 0 to 127": plots.BLUE,
        "b, rows 0 to 127": plots.ORANGE,
        "b, rows 128 to 255": plots.PURPLE,
        "a, rows 128 to 255": plots.BLUE,
    }
    for index, (name, colour) in enumerate(sources.items()):
        rank = index // 2
        box(axes, (1 + 6 * index, 0, 5.6, 2), colour, f"{name}\nasked for by rank {rank}", TINT, fontsize=8)
        for block, slot in ((0, index), (1, index)) if name.startswith("b") else ((rank, 0),):
            left = 13.6 * block + 4 * slot
            box(axes, (left, 6, 4, 2), colour, name.replace(", ", ",\n"), TINT, fontsize=8)
            arrow(axes, (3.8 + 6 * index, 2), (left + 2, 6), colour)
    label(axes, 12.8, -0.6, "Four boxes are read from the L2 cache, and six land in shared memory")
    for rank in range(2):
        label(axes, 13.6 * rank + 6, 8.6, f"a stage of rank {rank}")
    axes.set(xlim=(-0.2, 25.8), ylim=(9.2, -1.2))
