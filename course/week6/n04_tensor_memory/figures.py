"""Tensor memory, the instruction descriptor, the way from global memory to the sums, and published speeds."""

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label
from course.common.blackwell_figures import bit_fields, tensor_memory

# TFLOP/s in BF16 at 4096 x 4096 x 4096 on a B200: gau-nernst/learn-cuda, 02e_matmul_sm100/README.md at 1454f8b.
PUBLISHED = {
    "a kernel written for the A100": 409.06,
    "tcgen05, with the 128-byte swizzle": 721.02,
    "and a pipeline": 914.42,
    "and warps with roles": 1053.61,
    "and pairs of blocks": 1169.65,
    "and persistent blocks": 1273.32,
    "cuBLAS": 1358.69,
}


def sums_in_tensor_memory(n: int) -> None:
    """Where a tile of 128 x n sums lies."""
    tensor_memory((f"128 × {n} sums:\nrow r is lane r", n, plots.GREEN))


def instruction(value: int) -> None:
    """The fields of an instruction descriptor of kind::f16."""
    bit_fields(value, (("sums", 4, 2), ("A", 7, 3), ("B", 10, 3), ("N / 8", 17, 6), ("M / 16", 24, 5)))


def roles() -> None:
    """The three roles of a pipelined GEMM, what each moves, and the mbarriers between them."""
    axes = plots.canvas(2.5, bare=True)
    places = (
        "a and b\nin global\nmemory",
        "stages\nin shared\nmemory",
        "sums\nin tensor\nmemory",
        "c\nin global\nmemory",
    )
    for index, (place, colour) in enumerate(
        zip(places, (plots.GREY, plots.BLUE, plots.GREEN, plots.GREY), strict=True)
    ):
        box(axes, (9 * index, 6, 4.4, 3.4), colour, place, TINT)
    movers = (
        ("TMA", "producer\n1 thread"),
        ("tcgen05.mma", "multiplier\n1 thread"),
        ("tcgen05.ld", "epilogue\n4 warps"),
    )
    for index, (mover, role) in enumerate(movers):
        left = 9 * index + 4.4
        arrow(axes, (left, 7.4), (left + 4.6, 7.4), "black")
        label(axes, left + 2.3, 8.2, mover, fontsize=8)
        box(axes, (left, 1, 4.6, 3), plots.ORANGE, role, TINT)
        arrow(axes, (left + 2.3, 4), (left + 2.3, 7.2), linestyle=":")
    for name, start, end, y in (("full", 9, 13.4, 3.1), ("empty", 13.4, 9, 1.4), ("done", 18, 22.4, 2.3)):
        arrow(axes, (start, y), (end, y), plots.RED)
        label(axes, (start + end) / 2, y + 0.6, name, color=plots.RED)
    axes.set(xlim=(-0.2, 31.6), ylim=(0.5, 9.8))


def published() -> None:
    plots.bars(PUBLISHED, "TFLOP/s", "Published by gau-nernst for a B200; not this course's kernels", muted=["cuBLAS"])
