"""The first rung of the NVFP4 GEMV ladder, and the arithmetic that turns its timings into a report."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.exercises import nvfp4
from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, THREADS
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, exactly
from autograder.timing import BARE_READ, Argument

NOTEBOOK = "week2/day14_profiling"
NVFP4_GEMV_TIMED = case("summable", m=7168, k=16384, batches=1)
NVFP4_GEMV_FLOPS = 2 * 7168 * 16384
FP16_ROUNDOFF = 2.0**-11
FP16_SMALLEST = 2.0**-24
ORACLE_ELEMENTS = 1 << 17  # decoded at a time, so that they stay in the CPU's cache
# Under scales of 1/2 and 1, a term is a multiple of 1/16 and at most 36. FP32 adds this many of them exactly.
SUMMABLE_SCALES = np.flatnonzero(np.isin(nvfp4.E4M3_VALUES, (0.5, 1.0))).astype(np.uint8)
SUMMABLE_TERMS = 2**24 // (16 * 36)
# The range of one operand's scales and of the other's. Their products keep the outputs finite in FP16.
SCALE_RANGES = {
    "normal": ((0.125, 2.0), (0.125, 2.0)),
    "subnormal-scale": ((0.0, 2.0**-6), (0.5, 4.0)),
    "large-scale": ((32.0, 448.0), (2.0**-9, 2.0**-4)),
}


def draw_gemv_scales(draw: Draw, *shape: int, operand: int) -> np.ndarray:
    if draw.family == "summable":
        return SUMMABLE_SCALES[draw.integers(0, 1, *shape[:-1], shape[-1] // nvfp4.BLOCK, dtype=np.uint8)]
    first, second = (nvfp4.draw_scales(draw, *shape, low=low, high=high) for low, high in SCALE_RANGES[draw.family])
    return np.where(np.arange(first.shape[-1]) % 2 == operand, first, second)  # the operands swap ranges each group


def nvfp4_gemv_arguments(draw: Draw, m: int, k: int, batches: int) -> dict[str, Argument]:
    return {
        "a": nvfp4.draw_codes(draw, batches, m, k),
        "b": nvfp4.draw_codes(draw, batches, k),
        "sfa": draw_gemv_scales(draw, batches, m, k, operand=0),
        "sfb": draw_gemv_scales(draw, batches, k, operand=1),
        "c": output(batches, m, dtype=np.float16),
    }


def nvfp4_gemv(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> dict[str, Expected]:
    """FP32 sums in any order, rounded once to FP16."""
    vectors = nvfp4.decoded(b, sfb).astype(np.float64)
    (batches, m, _), k = a.shape, vectors.shape[-1]
    summable = k <= SUMMABLE_TERMS and all(np.isin(scales, (0, *SUMMABLE_SCALES)).all() for scales in (sfa, sfb))
    value, magnitude = np.zeros((2, batches, m))
    step = math.ceil(ORACLE_ELEMENTS / (batches * k))
    for rows in (slice(start, start + step) for start in range(0, m, step)):
        matrices = nvfp4.decoded_rows(a, sfa, rows)
        value[:, rows] = np.einsum("lmk,lk->lm", matrices, vectors)
        if not summable:
            magnitude[:, rows] = np.einsum("lmk,lk->lm", np.abs(matrices), np.abs(vectors))
    if summable:
        return {"c": exactly(value.astype(np.float16))}
    summing = (k + 1) * FP32_ROUNDOFF * magnitude
    return {"c": Expected(value, summing + FP16_ROUNDOFF * (np.abs(value) + summing) + FP16_SMALLEST)}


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
            shapes("summable", m=parallel(100_000, 7500), k=serial(28_000, 4500, step=16), batches=parallel(300, 3)),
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
            proxies=(LOAD_SECTORS.at_most(5), THREADS.at_least(50_000)),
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
