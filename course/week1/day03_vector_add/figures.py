"""Day 3: how a grid covers an array, how Triton's programs do, and what fusion saves."""

from matplotlib.axes import Axes

from autograder.report import plots
from autograder.report.diagram import arrow, box, cell, label


def _row(axes: Axes, y: float, texts: list[str], colours: list[str]) -> None:
    for x, (text, colour) in enumerate(zip(texts, colours, strict=True)):
        cell(axes, x, y, colour, text)


def grid_over_array(n: int, threads: int, blocks: int) -> None:
    """One thread for each element. Spare threads get red arrows, and uncovered elements are grey."""
    launched = threads * blocks
    axes = plots.canvas(2.0, bare=True)
    of_block = [plots.PALETTE[i // threads % 3] for i in range(launched)]
    _row(axes, 1.8, [str(i % threads) for i in range(launched)], of_block)
    _row(axes, 0, [str(i) for i in range(n)], [of_block[i] if i < launched else plots.GREY for i in range(n)])
    for block in range(blocks):
        axes.text((block + 0.5) * threads, 2.95, f"blockIdx.x = {block}", ha="center", fontsize=9)
    for i in range(launched):
        colour = plots.GREY if i < n else plots.RED
        arrow(axes, (i + 0.46, 1.78), (i + 0.46, 0.95), colour)
        if i >= n:
            label(axes, i + 0.46, 0.44, "?", fontsize=10, color=plots.RED, weight="bold")
    label(axes, -0.3, 2.24, "threadIdx.x", ha="right")
    label(axes, -0.3, 0.44, "element", ha="right")
    axes.set(xlim=(-2.6, max(n, launched)), ylim=(-0.1, 3.4))


def programs_over_array(n: int, block_size: int) -> None:
    """Each Triton program holds a vector of offsets, and a mask says which of them exist."""
    programs = -(-n // block_size)
    offsets = range(programs * block_size)
    axes = plots.canvas(1.7, bare=True)
    _row(axes, 1.1, [str(i) for i in offsets], [plots.PALETTE[i // block_size % 3] for i in offsets])
    _row(axes, 0, ["T" if i < n else "F" for i in offsets], [plots.PALE if i < n else plots.RED for i in offsets])
    for program in range(programs):
        axes.text((program + 0.5) * block_size, 2.25, f"program {program}", ha="center", fontsize=9)
    label(axes, -0.3, 1.54, "offsets", ha="right")
    label(axes, -0.3, 0.44, "mask", ha="right")
    axes.set(xlim=(-2, len(offsets)), ylim=(-0.1, 2.7))


def memory_trips(*pipelines: dict[str, tuple[list[str], str]]) -> None:
    """Each pipeline maps a kernel's name to the arrays that it reads and the array that it writes."""
    panels = plots.canvas(2.3, cols=len(pipelines), bare=True)
    rounded = {"boxstyle": "round,pad=0.5", "facecolor": plots.SKY, "alpha": 0.5, "linewidth": 0}
    for axes, pipeline in zip(panels, pipelines, strict=True):
        arrays = list(dict.fromkeys(name for reads, write in pipeline.values() for name in (*reads, write)))
        place = {name: 8 * (index + 0.5) / len(arrays) for index, name in enumerate(arrays)}
        box(axes, (0, -0.9, 8, 1.6), plots.PALE)
        axes.text(4, -0.7, "GPU memory", ha="center", fontsize=8, color=plots.GREY)
        for name, x in place.items():
            axes.text(x, 0.15, name, ha="center", family="monospace", fontsize=9)
        for index, (kernel, (reads, write)) in enumerate(pipeline.items()):
            x = 8 * (index + 0.5) / len(pipeline)
            axes.text(x, 2.9, kernel, ha="center", bbox=rounded, fontsize=9)
            for name in reads:
                arrow(axes, (place[name], 0.7), (x, 2.5), plots.BLUE)
            arrow(axes, (x, 2.5), (place[write], 0.7), plots.RED)
        axes.set(xlim=(0, 8), ylim=(-1, 3.6))
        axes.set_title("one kernel" if len(pipeline) == 1 else f"{len(pipeline)} kernels", fontsize=10)
