"""The first rung of the NVFP4 GEMV ladder, and the arithmetic that turns its timings into a report."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.timing import BARE_READ
from course.common import nvfp4
from course.common.nvfp4_gemv import (
    nvfp4_gemv,
    nvfp4_gemv_arguments,
)

NOTEBOOK = "week2/day14_profiling"
NVFP4_GEMV_TIMED = case("summable", m=7168, k=16384, batches=1)
NVFP4_GEMV_FLOPS = 2 * 7168 * 16384


def report_arguments(draw: Draw, m: int, k: int, batches: int, rounds: int) -> dict[str, object]:
    """Made-up laps with the faults of real ones: a slow first round, a card that drifts, and one disturbed lap."""
    drift = np.linspace(1, 1.2, rounds) * draw.rng.uniform(0.97, 1.03, (2, rounds))
    read, kernel = (3 + m * k * batches / 5e6) * drift
    kernel *= draw.rng.uniform(1.5, 20)
    kernel[0] *= 50
    kernel[draw.rng.integers(1, rounds)] *= 3
    return {
        "m": m,
        "k": k,
        "batches": batches,
        "kernel_us": kernel.round(2).tolist(),
        "read_us": read.round(2).tolist(),
    }


def _rate_from(typical: Callable[[list[float]], Any]) -> Callable[..., bool]:
    """Whether the answer's GB/s comes from this summary of the kernel's laps."""
    return lambda result, expected, kernel_us, **_: (
        not math.isclose(result["gb_per_s"], expected["gb_per_s"])
        and math.isclose(result["gb_per_s"] * typical(kernel_us) * 1e3, expected["bytes"])
    )


REPORT_MISTAKES = (
    Mistake(
        "scales_not_counted",
        "Your bytes leave out `sfa` and `sfb`.",
        shows=lambda result, expected, m, k, batches, **_: (
            (expected["bytes"] - result["bytes"]) * nvfp4.BLOCK == batches * (m + 1) * k
        ),
    ),
    Mistake(
        "first_batch_only",
        "Your bytes count one vector, and every batch has its own.",
        shows=lambda result, expected, k, batches, **_: (
            batches > 1 and (expected["bytes"] - result["bytes"]) / (batches - 1) / k in (1 / 2, 1 / 16, 9 / 16)
        ),
    ),
    Mistake("warm_up_kept", "Your time includes the first round, which is a warm-up.", shows=_rate_from(np.median)),
    Mistake(
        "mean_for_median",
        "Your time is the mean of the laps, which one disturbed lap drags up.",
        shows=_rate_from(lambda laps: np.mean(laps[1:])),
    ),
    Mistake(
        "ratio_of_the_medians",
        "Your share is the ratio of two medians, which keeps the card's drift in it. Pair the laps of each round.",
        gives=lambda kernel_us, read_us, **_: {"share": float(np.median(read_us[1:]) / np.median(kernel_us[1:]))},
    ),
)

EXERCISES = (
    KernelExercise(
        id="nvfp4_gemv_naive",
        notebook=NOTEBOOK,
        language="cuda",
        marks=6,
        arguments=nvfp4_gemv_arguments,
        oracle=nvfp4_gemv,
        shapes=(
            shapes(
                "summable",
                extremes=("large-scale", "subnormal-scale"),
                m=parallel(100_000, 7500),
                k=serial(28_000, 4500, step=16),
                batches=parallel(300, 3),
            ),
        ),
        cases=(
            case(m=1, k=16, batches=1),
            case(m=5, k=48, batches=1),
            case(m=3, k=32, batches=3),
            case("subnormal-scale", m=7, k=64, batches=1),
            case("large-scale", m=9, k=64, batches=1),
            case("summable", m=300, k=272, batches=2),
        ),
        speed=Speed(
            marks=0,
            case=NVFP4_GEMV_TIMED,
            baseline=BARE_READ,
            counted=case("summable", m=7168, k=256, batches=1),
            flops=NVFP4_GEMV_FLOPS,
        ),
        hints=(
            "It is day 7's `gemv_naive` with a decode in front of each multiplication. `blockIdx.y` can be the batch.",
            "Use two loops: an outer one over the groups of 16 that share a scale, and an inner one over a group's "
            "8 bytes. Add up the group's 16 products, then multiply that sum by both scales.",
            "Work out where your thread's data starts in each of the four inputs. `a` and `sfa` have "
            "`batch * m + row` rows before yours, of k / 2 and k / 16 bytes. `b` and `sfb` have only `batch`.",
        ),
    ),
    PythonExercise(
        id="bandwidth_report",
        notebook=NOTEBOOK,
        marks=3,
        imports=("numpy",),
        arguments=report_arguments,
        cases=(
            case(m=1, k=16, batches=1, rounds=2),
            case(m=100, k=64, batches=3, rounds=4),
            case(m=7168, k=16384, batches=1, rounds=6),
            case(m=4096, k=7168, batches=8, rounds=9),
        ),
        mistakes=REPORT_MISTAKES,
        hints=(
            "For the bytes, go through the five arrays in the table of `nvfp4_gemv_naive`. "
            "With m = 1 and k = 16 you can count them on your fingers.",
            "Drop the first round from both lists before anything else, and use `np.median` on what is left. "
            "A byte in a microsecond is 0.001 GB/s.",
            "The median of the ratios is not the ratio of the medians. Divide round by round, then take the median. "
            "A slower kernel must get a smaller share, which tells you which time goes on top.",
        ),
    ),
)
