"""Sums by shuffles, and the NVFP4 GEMV lab on the three shapes of GPU MODE's contest."""

import math
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, THREADS, Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Rung, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import BARE_READ, Argument
from course.common import nvfp4
from course.common.nvfp4_gemv import draw_gemv_scales, nvfp4_gemv, nvfp4_gemv_arguments

NOTEBOOK = "week3/day15_nvfp4_gemv"
GEMV_TIMED = (
    case("summable", m=7168, k=16384, batches=1),
    case("summable", m=4096, k=7168, batches=8),
    case("summable", m=7168, k=2048, batches=4),
)
GEMV_FLOPS = round(geometric_mean(2 * math.prod(shape.sizes.values()) for shape in GEMV_TIMED))
B200_SPEED_OF_LIGHT = (8.622e-6, 17.275e-6, 4.317e-6)  # seconds for each timed shape, as published by GPU MODE
TIERS = (("bronze", 0.5), ("silver", 0.8), ("gold", 0.87))
BYTES_PER_VALUE = 1 / 2 + 1 / nvfp4.BLOCK

TURNS_PER_VALUE = Metric(
    "instructions and replays per value of the matrix",
    lambda work: per(32 * work.turns, work.least_bytes / BYTES_PER_VALUE),
    "Decode and multiply several values at a time, in registers. A table in memory serves one address at a time.",
)
RUNGS = (
    Rung("nvfp4_gemv_warp", "a warp a row", speed=0.15, advice="Let the 32 lanes of a warp share each row."),
    Rung(
        "nvfp4_gemv_wide",
        "wide loads",
        speed=0.15,
        techniques=(LOAD_SECTORS.at_most(8),),
        advice="Keep a warp for each row, and change only the loads.",
    ),
    Rung("nvfp4_gemv_dp4a", "prmt and dp4a", speed=0.5, advice="Decode and multiply four values at a time."),
    Rung("nvfp4_gemv_rows", "two rows a warp", speed=0.79, advice="Decode each chunk of `b` once for both rows."),
    Rung("nvfp4_gemv", "tuned blocks", speed=0.84, advice="Try the table's changes one at a time."),
    Rung("nvfp4_gemv_shaped", "compiled for the shape", speed=0.91, advice="Give a thread one chunk of each row."),
)


def warp_reduce_arguments(draw: Draw, n: int, width: int) -> dict[str, Argument]:
    return {"x": draw(n), "width": width, "out": output(n)}


def warp_reduce(x: np.ndarray, width: int) -> dict[str, Expected]:
    runs = np.pad(x, (0, -len(x) % width)).reshape(-1, width)
    sums = sum_of_products(runs, np.ones(width))
    run_of = np.arange(len(x)) // width
    return {"out": Expected(sums.value[run_of], np.broadcast_to(sums.bound, len(runs))[run_of])}


def gemv_arguments(draw: Draw, m: int, k: int, batches: int, layout: str = "plain") -> dict[str, Argument]:
    """Day 14's families, and "huge-product". `layout` is that of sfa: "plain" or "blocked"."""
    huge = draw.family == "huge-product"
    ordinary = replace(draw, family="normal") if huge else draw
    arguments: dict[str, Any] = nvfp4_gemv_arguments(ordinary, m, k, batches)
    if layout == "blocked":
        arguments["sfa"] = nvfp4.in_tiles(draw_gemv_scales(ordinary, batches, m + -m % 128, k, operand=0), m)
    if huge and not draw.shapes_only:
        _plant_huge_product(draw, **arguments)
    return arguments


def _plant_huge_product(draw: Draw, a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray, c: object) -> None:
    """The first group's scales multiply to more than FP16 holds. Its codes give 1/4 or -1/4, so the output fits."""
    for first in (sfa[..., :1] if sfa.ndim == a.ndim else sfa[:, :, 0, ..., :1], sfb[..., :1]):
        first[...] = (first > 0) * nvfp4.draw_scales(draw, *first.shape[:-1], nvfp4.BLOCK, low=256, high=448)
    a[..., 0] = a[..., 0] & 0xF8 | 1
    b[:, : nvfp4.BLOCK // 2] = 0
    b[:, 0] = 1


def _first_lanes_only(result: np.ndarray, expected: np.ndarray, x: np.ndarray, width: int) -> bool:
    return width > 1 and np.allclose(result[::width], expected[::width], atol=1e-4)


SHUFFLE_MISTAKES = (
    Mistake(
        "only_one_lane_right",
        "The first lane of each run has the total, and the others do not. That is what shuffling down gives.",
        shows=_first_lanes_only,
    ),
    Mistake(
        "width_ignored",
        "Every lane has the sum of its whole warp, whatever `width` is.",
        gives=lambda x, width: warp_reduce(x, 32),
    ),
)

GEMV_SHAPES = tuple(
    shapes(
        "summable",
        extremes=("large-scale", "subnormal-scale", "huge-product"),
        m=parallel(100_000, 7500, period=rows),
        k=serial(28_000, 4500, step=64),
        batches=parallel(65_535, 5),
        layout=(layout,),
    )
    for layout, rows in (("plain", 1), ("blocked", 128))
)

EXERCISES = (
    KernelExercise(
        id="warp_reduce",
        notebook=NOTEBOOK,
        language="cuda",
        marks=3,
        arguments=warp_reduce_arguments,
        oracle=warp_reduce,
        shapes=(
            shapes(
                "integer",
                extremes=("wide-range", "positive"),
                n=serial(70_000_000, 20_000_000),
                width=(1, 2, 4, 16, 8, 32),
            ),
        ),
        cases=(
            case(n=1, width=1),
            case("counting", n=32, width=2),
            case("counting", n=32, width=8),
            case("counting", n=32, width=32),
            case("integer", n=45, width=32),
            case(n=301, width=4),
        ),
        mistakes=SHUFFLE_MISTAKES,
        hints=(
            "Follow the picture: in each step a lane adds its partner's value to its own. Which steps would you "
            "leave out to get two sums of 4 lanes?",
            "Lanes in one run of `width` differ only in the bits below `width`. Flip each of those bits once.",
            "The lanes of a short last run still have partners beyond n. Those must not return early: they bring "
            "a 0 to the shuffles, and skip only the load and the store.",
        ),
    ),
    KernelExercise(
        id="nvfp4_gemv",
        notebook=NOTEBOOK,
        language="cuda",
        marks=8,
        arguments=gemv_arguments,
        oracle=nvfp4_gemv,
        shapes=GEMV_SHAPES,
        cases=(
            case(m=1, k=64, batches=1),
            case(m=3, k=64, batches=3),
            case("subnormal-scale", m=7, k=128, batches=1),
            case("large-scale", m=9, k=128, batches=1),
            case("huge-product", m=5, k=256, batches=1),
            case(m=131, k=192, batches=2, layout="blocked"),
            case("summable", m=18, k=4160, batches=2),
        ),
        speed=Speed(
            marks=8,
            case=GEMV_TIMED[0],
            further=GEMV_TIMED[1:],
            baseline=BARE_READ,
            target=TIERS[0][1],
            tiers=TIERS,
            on_blackwell=(TURNS_PER_VALUE.at_most(9), LOAD_SECTORS.at_most(6), THREADS.at_least(25_000)),
            flops=GEMV_FLOPS,
        ),
        rungs=RUNGS,
        hints=(
            "Change one thing, and run `check` before you look at the speed. With a warp for each row, only three "
            "things differ from day 14: which row is yours, which groups your loop visits, and who writes the sum.",
            "A `uint4` of codes is two groups: `.x` and `.y` share the first scale, `.z` and `.w` the second. Write "
            "a device function for the dot product of one group, and rung 3 changes little else.",
            "One word holds eight codes and `prmt` takes four, so use `word` and then `word >> 16`. For each four, "
            "one `__dp4a` adds the positive values of `a` times `b`, and another the negative ones. Cast to `int` "
            "first, and remember that both operands were doubled.",
        ),
    ),
)
