"""Day 10: how tiles and patches reuse data, and what the recorded rungs gained by it."""

from collections.abc import Mapping

import numpy as np

from autograder import results
from autograder.report import plots
from autograder.report.diagram import box, label, outline

H100_PEAK = 67.0  # TFLOP/s: 132 SMs, each doing 128 FMAs a clock at 1.98 GHz
H100_FMAS_PER_SHARED_FLOAT = 128 / 32  # what an SM can compute in a clock, over what its banks can deliver


def tiles_along_k(passes: int = 3) -> None:
    """One block's tile of c, and the pair of tiles that it holds in each pass."""
    side, gap, row, col = 3, 0.3, 1, 1
    corner = passes + gap  # of c, which has a to its left and b above it
    for now, axes in enumerate(plots.canvas(2.8, cols=passes, bare=True)):
        for along, across in np.ndindex(passes, side):
            strength = 1.0 if along == now else 0.25
            for bounds, colour, lit in (
                ((along, corner + across, 1, 1), plots.BLUE, across == row),
                ((corner + across, along, 1, 1), plots.ORANGE, across == col),
            ):
                box(axes, bounds, colour if lit else plots.PALE, alpha=strength if lit else 1.0)
        for y, x in np.ndindex(side, side):
            box(axes, (corner + x, corner + y, 1, 1), plots.GREEN if (y, x) == (row, col) else plots.PALE)
        label(axes, corner + col + 0.5, corner + row + 0.5, "+=", color="white", weight="bold")
        label(axes, passes / 2, corner + side + 0.4, "a (m × k)")
        label(axes, corner + side / 2, corner + side + 0.4, "c (m × n)")
        label(axes, corner + side / 2, -0.4, "b (k × n)")
        label(axes, passes / 2, passes / 2, f"pass {now}", fontsize=11)
        axes.set(xlim=(-0.3, corner + side + 0.3), ylim=(corner + side + 0.8, -0.8))


def ragged_tile(m: int, n: int, k: int, tile: int) -> None:
    """The last pass of the last block: what each of its threads fetches, and whether it stores."""
    rows, cols, steps = ((size - 1) % tile + 1 for size in (m, n, k))
    panels = {
        "fetches from a": (rows, steps, plots.BLUE, "0"),
        "fetches from b": (steps, cols, plots.ORANGE, "0"),
        "stores to c": (rows, cols, plots.GREEN, ""),
    }
    for axes, (title, (height, width, colour, outside)) in zip(
        plots.canvas(2.2, cols=3, bare=True), panels.items(), strict=True
    ):
        for y, x in np.ndindex(tile, tile):
            inside = y < height and x < width
            box(axes, (x, y, 1, 1), colour if inside else plots.PALE, alpha=0.7 if inside else 1.0)
            label(axes, x + 0.5, y + 0.5, "" if inside else outside, color=plots.GREY)
        for index in range(tile):
            label(axes, index + 0.5, -0.3, f"x={index}", fontsize=8)
            label(axes, -0.45, index + 0.5, f"y={index}", fontsize=8)
        outline(axes, (cols, 0, 1, 1), "black", linewidth=1.8)
        axes.set(xlim=(-0.9, tile + 0.1), ylim=(tile + 0.1, -0.6))
        axes.set_title(title, fontsize=10)


def patches(*sizes: int) -> None:
    """One step along k for one thread: a column of a times a row of b."""
    span = max(sizes) + 1.4
    for axes, size in zip(plots.canvas(2.7, cols=len(sizes), bare=True), sizes, strict=True):
        start = (span - size - 1.4) / 2
        for i in range(size):
            box(axes, (start, start + 1.4 + i, 1, 1), plots.BLUE)
            box(axes, (start + 1.4 + i, start, 1, 1), plots.ORANGE)
        for i, j in np.ndindex(size, size):
            box(axes, (start + 1.4 + j, start + 1.4 + i, 1, 1), plots.GREEN, alpha=0.6)
        axes.set(xlim=(0, span), ylim=(span, 0))
        axes.set_title(f"{size} × {size} patch\n{2 * size} floats read, {size**2} FMA{'s' * (size > 1)}", fontsize=10)


def block_of_patches(side: int, patch: int, x: int, y: int) -> None:
    """What thread (x, y) of a block of side x side fetches, and what it reads and sums."""
    tile, corner = side * patch, side + 0.8
    fetching, summing = plots.canvas(3.9, cols=2, bare=True)
    for axes in (fetching, summing):
        for across, step in np.ndindex(tile, side):
            if axes is fetching:
                from_a, from_b = (step, across % side) == (x, y), (across % side, step) == (x, y)
            else:
                from_a, from_b = across // patch == y, across // patch == x
            box(axes, (step, corner + across, 1, 1), plots.BLUE if from_a else plots.PALE)
            box(axes, (corner + across, step, 1, 1), plots.ORANGE if from_b else plots.PALE)
        label(axes, side / 2, corner + tile + 0.9, "a tile")
        label(axes, corner + tile / 2, -0.9, "b tile")
        axes.set(xlim=(-0.5, corner + tile + 0.5), ylim=(corner + tile + 1.6, -1.6))
    for offset in range(0, tile, side):
        for left, top in ((0, corner + offset), (corner + offset, 0)):
            outline(fetching, (left, top, side, side))
    for row, col in np.ndindex(side, side):
        colour = plots.GREEN if (col, row) == (x, y) else plots.PALE
        box(summing, (corner + col * patch, corner + row * patch, patch, patch), colour)
    label(summing, corner + tile / 2, corner + tile + 0.9, "c tile, in the threads' registers")
    fetching.set_title(f"What thread x={x}, y={y} fetches", fontsize=10)
    summing.set_title("What it reads, and its patch", fontsize=10)


def _recorded_teraflops() -> tuple[dict[str, float], str]:
    bench = results.recorded_bench()
    speeds = {
        name: result.flops / timing.seconds / 1e12
        for result in bench.exercises.values()
        for name, timing in result.solutions.items()
    }
    return speeds, f"{bench.measured_on.card} (recorded)"


def tile_sweep() -> None:
    """The reference `gemm_tiled` at three tile sizes: the traffic that it saves, and the speed that it gains."""
    speeds, card = _recorded_teraflops()
    rungs = {"naive": "gemm_naive", "tile 8": "gemm_tiled_8", "tile 16": "gemm_tiled_16", "tile 32": "gemm_tiled"}
    traffic, speed = plots.canvas(2.4, cols=2)
    bytes_per_fma = {label: 8 / tile for label, tile in zip(rungs, (1, 8, 16, 32), strict=True)}
    plots.bars(bytes_per_fma, "global bytes per FMA", "Counted", muted=["naive"], axes=traffic)
    plots.bars({label: speeds[name] for label, name in rungs.items()}, "TFLOP/s", card, muted=["naive"], axes=speed)


def shared_roofline() -> None:
    """The recorded rungs under the roof that shared memory sets."""
    speeds, card = _recorded_teraflops()
    patch_of = {"gemm_tiled": 1, "gemm_registers_4x4": 4, "gemm_registers_8x8": 8, "gemm_registers": 8}
    axes = plots.canvas(3.4)
    ridge = H100_FMAS_PER_SHARED_FLOAT
    axes.plot([0, ridge, 1.25 * ridge], [0, H100_PEAK, H100_PEAK], color=plots.GREY, label="estimated roof")
    for (name, patch), marker in zip(patch_of.items(), "osD^", strict=True):
        axes.plot(patch / 2, speeds[name], marker, label=name, markersize=7)
    axes.set(xlabel="FMAs per float read from shared memory", ylabel="TFLOP/s", xlim=(0, None), ylim=(0, None))
    axes.set_title(card, loc="left", fontsize=11)
    axes.grid(color=plots.PALE)
    axes.legend(frameon=False, fontsize=9)


def registers_against_speed(sweep: Mapping[str, Mapping[str, float]], card: str, sm_warps: int = 64) -> None:
    """`sweep` gives the registers and the TFLOP/s for each number of points, in blocks of 256 threads."""
    occupancy, speed = plots.canvas(3.3, cols=2, sharey=True)
    labels = [f"{points}: {run['registers']} registers" for points, run in sweep.items()]
    # An SM has 65,536 registers, dealt to a thread in eights.
    threads = [min(32 * sm_warps, 65536 // (256 * 8 * -(-run["registers"] // 8)) * 256) for run in sweep.values()]
    plots.bars(dict(zip(labels, threads, strict=True)), "threads on an SM", "Occupancy", labels, axes=occupancy)
    plots.bars(
        {label: run["tflops"] for label, run in zip(labels, sweep.values(), strict=True)}, "TFLOP/s", card, axes=speed
    )
    occupancy.set(ylabel="POINTS", ylim=(len(labels) - 0.4, -0.6))
