"""The lab's map of scales, its tensor memory, the order of its MMAs, a pair of blocks, and published times."""

from statistics import geometric_mean

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label, outline
from course.common.blackwell_figures import tensor_memory
from course.common.dual_gemm import B200_SPEED_OF_LIGHT

# Microseconds on the contest's four shapes, each the fastest of its runs: arseniivanov/arseniivanov.github.io,
# public/blog/posts/2026-01-21-nvidiagemm.md at 2c11307.
PUBLISHED = {
    "the contest's starting kernel": (71.6, 71.1, 60.1, 76.4),
    "Triton, with tl.dot_scaled": (22.7, 23.5, 16.6, 22.8),
    "CuTe DSL, with two accumulators": (16.7, 23.4, 12.4, 22.6),
    "and a cheaper gate": (14.4, 18.5, 10.3, 18.5),
    "and more work on the epilogue": (14.4, 16.5, 10.3, 16.4),
    "and pairs of blocks": (12.6, 16.5, 10.3, 16.4),
}


def atoms(tile: int, turn: int, passes: int = 3) -> None:
    """The atoms of a matrix's blocked scales in the order of memory, and the box of one tile in one pass."""
    axes = plots.canvas(2.0, bare=True)
    for row in range(2):
        label(axes, -0.2, row + 0.5, f"rows {128 * row}–{128 * row + 127}", ha="right")
        for atom in range(4 * passes):
            colour = plots.ORANGE if (row, atom // 4) == (tile, turn) else plots.PALE
            box(axes, (atom, row, 1, 1), colour, 4 * passes * row + atom)
    for each in range(passes):
        outline(axes, (4 * each, 0, 4, 2), "black")
        label(axes, 4 * each + 2, -0.35, f"pass {each}: steps {256 * each}–{256 * each + 255}")
    label(axes, 2 * passes, 2.4, "Each cell is one atom of 512 bytes, and its number is its row in the tensor map.")
    axes.set(xlim=(-2.6, 4 * passes + 0.1), ylim=(2.8, -0.8))


def two_accumulators() -> None:
    scales = ((f"stage {stage}'s scales", 48, plots.ORANGE) for stage in range(4))
    tensor_memory(("gates:\na × b1", 128, plots.GREEN), ("ups:\na × b2", 128, plots.SKY), *scales)


def collector() -> None:
    """What the eight MMAs of a pass read from shared memory, without the collector and with it."""
    axes = plots.canvas(1.9, bare=True)
    for y, name, keeps in ((3, "rung 2", False), (0, "rung 3", True)):
        label(axes, -1.3, y + 1, name)
        for mma in range(8):
            atom, is_up = divmod(mma, 2)
            is_kept = keeps and is_up
            box(axes, (3 * mma, y + 1, 2.5, 1), plots.PALE if is_kept else plots.BLUE, "kept" if is_kept else "a", TINT)
            box(axes, (3 * mma, y, 2.5, 1), plots.ORANGE, f"b{is_up + 1}", TINT)
            if is_kept:
                arrow(axes, (3 * mma - 0.8, y + 1.5), (3 * mma + 0.5, y + 1.5), "black")
            if not keeps and is_up:
                label(axes, 3 * mma - 0.25, 5.6, f"steps {64 * atom}–{64 * atom + 63}")
    axes.set(xlim=(-2.6, 23.7), ylim=(-0.2, 6.2))


def pair() -> None:
    """Which block of a pair holds each part of an MMA's operands and sums."""
    axes = plots.canvas(3.3, bare=True)
    for rank, colour in enumerate((plots.BLUE, plots.ORANGE)):
        box(axes, (0, 4 * rank, 4, 4), colour, f"128 rows of A\n\nblock {rank}'s\nshared memory", TINT)
        box(axes, (4.4 + 4 * rank, -2.9, 4, 2.5), colour, f"half of B's rows\nblock {rank}'s\nshared memory", TINT)
        box(
            axes,
            (4.4, 4 * rank, 8, 4),
            colour,
            f"128 × N sums,\nfrom both halves of B\n\nblock {rank}'s tensor memory",
            TINT,
        )
    label(axes, 16, 4, "One thread of block 0\nstarts the whole MMA.")
    axes.set(xlim=(-0.2, 19.5), ylim=(8.2, -3.1))


def published() -> None:
    times = {name: geometric_mean(each) for name, each in PUBLISHED.items()}
    limit = {"GPU MODE's speed of light": geometric_mean(B200_SPEED_OF_LIGHT.values())}
    title = "Published for a B200; not this course's kernels"
    plots.bars(times | limit, "µs, the geometric mean of the contest's four shapes", title, muted=limit)
