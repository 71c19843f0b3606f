"""A ladder: versions of one kernel, beside their baselines and under the card's roofs."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograder.report import plots
from autograder.report.speed import is_arithmetic
from autograder.results import BenchResults, Roofs


@dataclass(frozen=True)
class Rung:
    name: str
    seconds: float
    nbytes: int
    flops: int
    yardstick: bool = False


def recorded_rungs(bench: BenchResults, exercise_ids: Sequence[str]) -> list[Rung]:
    """Return each exercise's solutions from slowest to fastest, then the baselines of the last."""
    rungs = []
    for result in (bench.exercises[name] for name in exercise_ids):
        solutions = sorted(result.solutions.items(), key=lambda item: -item[1].seconds)
        rungs += [Rung(name, timing.seconds, result.nbytes, result.flops) for name, timing in solutions]
    return rungs + [Rung(name, time, result.nbytes, result.flops, True) for name, time in result.baselines.items()]


def draw_ladder(rungs: Sequence[Rung], title: str, roofs: Roofs | None) -> None:
    """Plot the rungs' speeds: in GB/s for memory-bound work, and otherwise in TFLOP/s."""
    arithmetic = is_arithmetic(rungs[0].nbytes, rungs[0].flops)
    speeds = {rung.name: (rung.flops / 1e12 if arithmetic else rung.nbytes / 1e9) / rung.seconds for rung in rungs}
    unit = "TFLOP/s" if arithmetic else "GB/s of useful data"
    plots.bars(speeds, f"{unit} (higher is better)", title, muted=[rung.name for rung in rungs if rung.yardstick])
    if roofs:
        points = {rung.name: (rung.flops / rung.nbytes, rung.flops / rung.seconds) for rung in rungs}
        on_tensor_cores = max(speed for _, speed in points.values()) > 1.5 * roofs.fp32_flops
        peak = roofs.fp16_flops if on_tensor_cores else roofs.fp32_flops
        plots.roofline(points, roofs.bandwidth, peak, "The same under the card's measured roofs")
