"""Day 17: the dual GEMM's tiles, its ladder, and its distance from the speed of light."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from autograder import results
from autograder.exercises import find_exercise
from autograder.notebook import session
from autograder.plan import Target
from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label
from course.common.dual_gemm import B200_SPEED_OF_LIGHT

from .unfused import DECODE_CUBLAS_GATE

LABS = {"nvfp4_dual_gemm": "Triton", "nvfp4_dual_gemm_cuda": "CUDA C++"}
BASELINE = DECODE_CUBLAS_GATE.name
B200 = Target(arch=100, sm_count=148, shared_limit=227 * 1024, simulated=False)
MEDAL_COLOURS = {"bronze": "#a0622d", "silver": plots.GREY, "gold": "#b8860b"}


def even_and_odd() -> None:
    """Four bytes of a row of each operand, as two shorter dot products."""
    axes = plots.canvas(1.9, bare=True)
    for y, name in ((0.0, "a"), (1.4, "b")):
        for index in range(8):
            colour, text = (plots.SKY, plots.ORANGE)[index % 2], f"{name}{index}"
            box(axes, (index // 2 * 2.2 + index % 2, y, 1, 1), colour, text, alpha=TINT)
            box(axes, (11 + index % 2 * 5 + index // 2, y, 1, 1), colour, text, alpha=TINT)
    for byte in range(4):
        label(axes, 2.2 * byte + 1, -0.5, f"byte {byte}")
    for x, nibble in ((13, "low"), (18, "high")):
        label(axes, x, -0.5, f"{nibble} nibbles")
        label(axes, x, 3, "one tl.dot")
    label(axes, 15.5, 1.2, "+", fontsize=14)
    arrow(axes, (9, 1.2), (10.6, 1.2))
    axes.set(xlim=(-0.2, 20.2), ylim=(3.5, -1))


def one_program() -> None:
    """What one program does in each pass, and once at the end."""
    axes = plots.canvas(2.9, bare=True)
    for y, colour, name in ((0.0, plots.ORANGE, "b1"), (2.0, plots.SKY, "a"), (4.0, plots.PURPLE, "b2")):
        box(axes, (0, y, 2.6, 1.4), colour, f"tile of {name},\ndecoded", alpha=TINT)
    for y, name in ((0.8, "gate += a @ b1.T"), (3.2, "up += a @ b2.T")):
        box(axes, (4.2, y, 4, 1.4), plots.GREEN, f"{name}\n(FP32)", alpha=TINT)
        arrow(axes, (2.6, 2.7), (4.2, y + 0.7))
        arrow(axes, (8.2, y + 0.7), (10, 2.7))
    arrow(axes, (2.6, 0.7), (4.2, 1.3))
    arrow(axes, (2.6, 4.7), (4.2, 4.1))
    box(axes, (10, 2, 3.2, 1.4), plots.GREEN, "silu(gate) * up", alpha=TINT)
    arrow(axes, (13.2, 2.7), (14.2, 2.7))
    box(axes, (14.2, 2, 2.2, 1.4), plots.GREY, "tile of c\n(FP16)", alpha=TINT)
    axes.plot([9.1, 9.1], [-1, 5.4], color=plots.GREY, linestyle=":")
    label(axes, 4.1, -0.7, "in every pass", weight="bold")
    label(axes, 13.2, -0.7, "once: the epilogue", weight="bold")
    axes.set(xlim=(-0.2, 16.6), ylim=(5.6, -1.2))


def stacked_rows() -> None:
    """The first 32 rows of the left operand, and the two that one thread's sums come from."""
    axes = plots.canvas(1.5, bare=True)
    for row in range(32):
        box(axes, (row, 0, 1, 1.6), (plots.ORANGE, plots.PURPLE)[row // 8 % 2], row // 16 * 8 + row % 8, alpha=TINT)
    for piece in range(4):
        label(axes, 8 * piece + 4, -0.7, f"rows of b{piece % 2 + 1}")
    axes.plot([2.5, 2.5, 10.5, 10.5], [1.7, 2.3, 2.3, 1.7], color="black", linewidth=1)
    label(axes, 0, 3.1, "8 apart, so in one thread: the gate and the up of column 2 of c", ha="left")
    axes.set(xlim=(-0.2, 32.2), ylim=(3.8, -1.4))


def medals(exercise_id: str, top: str) -> None:
    """The recorded rungs beside the baseline, with the tiers. `top` labels the reference solution."""
    bench, speed = results.recorded_bench(), find_exercise(exercise_id).speed
    solutions = bench.exercises[exercise_id].solutions
    names = sorted(solutions, key=lambda name: (name == exercise_id, name))
    speeds = {
        name.removeprefix(exercise_id).replace("_", " ").strip() or top: solutions[name].speed[BASELINE]
        for name in names
    }
    axes = plots.canvas(3.0)
    plots.bars(speeds, f"speed beside {BASELINE}, geometric mean", axes=axes, in_column=True)
    axes.set_title(f"{bench.measured_on.card} (recorded)", loc="left", fontsize=11, pad=18)
    for tier, share in speed.tiers if speed else ():
        axes.axvline(share, color=MEDAL_COLOURS[tier], linestyle=":", zorder=0)
        label(axes, share, 1.04, tier, color=MEDAL_COLOURS[tier], transform=axes.get_xaxis_transform())


def _against_the_roofs(seconds: Mapping[str, Sequence[float]], roofs: results.Roofs, title: str) -> None:
    m, n, k = np.array(list(B200_SPEED_OF_LIGHT)).T
    least_bytes = (m + 2 * n) * k * 9 / 16 + 2 * m * n
    light = np.maximum(4 * m * n * k / roofs.fp16_flops, least_bytes / roofs.bandwidth)
    axes, width = plots.canvas(3.5), 0.84 / len(seconds)
    for index, (name, times) in enumerate(seconds.items()):
        places = np.arange(len(light)) + (index + 0.5) * width - 0.42
        style = {"color": plots.GREY} if name == BASELINE else {}
        heights = 100 * light / times
        axes.bar(places, heights, 0.92 * width, label=name, **style)
        for place, height, time in zip(places, heights, times, strict=True):
            y = min(height, 100) - 10 if height > 80 else height + 9  # clear of the line at 100
            label(axes, place, y, f"{time * 1e6:,.0f}\nµs", fontsize=8, bbox={"color": "white", "pad": 1})
    axes.axhline(100, color="black", linewidth=1)
    shapes = zip(B200_SPEED_OF_LIGHT, light, strict=True)
    axes.set_xticks(range(len(light)), [f"{m} × {n} × {k}\nlimit: {time * 1e6:.0f} µs" for (m, n, k), time in shapes])
    axes.set(ylabel="% of this card's speed of light", ylim=(0, 124))
    axes.set_title(title, loc="left", fontsize=11)
    axes.legend(frameon=False, ncols=4, fontsize=9, loc="upper left", borderaxespad=0)


def speed_of_light() -> None:
    """The learner's answers as `check_speed` last timed or estimated them, and then the recorded references."""
    bench, timed, estimated = results.recorded_bench(), {}, {}
    for name, language in LABS.items():
        if (verdict := session.last_speed(name)) and verdict.timing:
            timed[BASELINE] = [shape.baseline_seconds for shape in verdict.timing.shapes]
            timed[f"yours, in {language}"] = [shape.seconds for shape in verdict.timing.shapes]
        elif verdict and verdict.estimated:
            estimated[f"yours, in {language}"] = [shape.seconds for shape in verdict.estimated.shapes]
    if timed and (roofs := session.gpu_roofs()):
        _against_the_roofs(timed, roofs, f"Your answers on the {session.gpu_name()}")
    if estimated:
        _against_the_roofs(estimated, bench.roofs, "Your answers on an H100 (estimated)")
    recorded = {BASELINE: [shape.baselines[BASELINE] for shape in bench.exercises["nvfp4_dual_gemm"].shapes]}
    for name, language in LABS.items():
        recorded[language] = [shape.solutions[name].seconds for shape in bench.exercises[name].shapes]
    cuda_shapes = bench.exercises["nvfp4_dual_gemm_cuda"].shapes
    recorded["CUDA C++ for Hopper"] = [shape.solutions["nvfp4_dual_gemm_cuda_hopper"].seconds for shape in cuda_shapes]
    _against_the_roofs(recorded, bench.roofs, f"Reference solutions on an {bench.measured_on.card} (recorded)")


def b200_tensor_instructions(source: str, launcher: str, **arrays: np.ndarray) -> list[str]:
    """Compile a Triton launcher for a B200, which takes no GPU, and list the matrix instructions in its PTX."""
    ptx = session.ptx_for(B200, source, launcher, **arrays)
    return sorted(set(re.findall(r"\b(?:tcgen05\.mma|mma\.sync)\S+", ptx)))
