"""The dual GEMM, which several labs solve: its arguments, oracle, cases and mistakes."""

import statistics
from collections.abc import Callable

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import output
from autograder.exercises.shapes import Shapes, parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected
from autograder.timing import Argument
from course.common import nvfp4
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

# The contest's (M, N, K), with the microseconds that GPU MODE publishes as a B200's speed of light.
B200_SPEED_OF_LIGHT = {
    (256, 4096, 7168): 4.708,
    (512, 4096, 7168): 8.714,
    (256, 3072, 4096): 2.125,
    (512, 3072, 7168): 6.535,
}
DUAL_TIMED = tuple(case("summable", m=m, n=n, k=k, batches=1) for m, n, k in B200_SPEED_OF_LIGHT)
# The shapes that the contest tests. It lists one of them twice.
DUAL_TESTED = tuple(case(m=m, n=n, k=k, batches=1) for m, n, k in (
    (1536, 512, 7168), (256, 512, 256), (3072, 1024, 1536), (7168, 1024, 256), (7168, 2304, 2048), (4608, 384, 7168),
    (7168, 384, 2304), (512, 768, 7168), (4096, 768, 512),
))  # fmt: skip
DUAL_FLOPS = round(statistics.geometric_mean(4 * m * n * k for m, n, k in B200_SPEED_OF_LIGHT))
DUAL_COUNTED = case("summable", m=256, n=4096, k=512, batches=1)
ENOUGH_BLOCKS = Metric(
    "blocks launched", lambda work: work.blocks, "Each SM has its own tensor cores. Cut c into more tiles."
).at_least(32)
DUAL_CASES = (
    case(m=1, n=1, k=256, batches=1),
    case(m=5, n=3, k=512, batches=2),
    case("subnormal-scale", m=7, n=9, k=256, batches=1),
    case("large-scale", m=9, n=8, k=256, batches=1),
    case("small-gate", m=6, n=17, k=256, batches=1),
    case("large-gate", m=17, n=7, k=256, batches=1),
    case(m=131, n=37, k=256, batches=2, layout="blocked"),
)

SILU_STEEPEST = 1.1
SILU_ERROR = 2.0**-16  # relative: room for a fast exponential and a fast division
# Under these scales a term is a multiple of 2^-10 and at most 576 times that. FP32 adds this many of them exactly.
SUMMABLE_SCALES = np.flatnonzero(np.isin(nvfp4.E4M3_VALUES, (2.0**-4, 2.0**-3))).astype(np.uint8)
SUMMABLE_TERMS = 2**24 // 576

ORDINARY, SMALL, SUBNORMAL = (0.25, 2.0), (2.0**-6, 2.0**-4), (0.0, 2.0**-6)
LARGE, LEAST = (32.0, 448.0), (0.0, 2.0**-9)
# The ranges of the scales of (a, b1, b2) in even groups of 16, then in odd ones. They keep the outputs finite in FP16
# up to K = 4096, or to K = 256 with large scales. In a longer sum, b1 and b2 have scales of 0 for the excess.
LONGEST_SUM, LONGEST_LARGE_SUM = 4096, 256
SCALE_RANGES = {
    "normal": ((ORDINARY, SMALL, SMALL), (SMALL, ORDINARY, ORDINARY)),
    "subnormal-scale": ((ORDINARY, SUBNORMAL, SUBNORMAL), (SUBNORMAL, ORDINARY, ORDINARY)),
    "large-scale": ((LARGE, LEAST, LEAST), (LEAST, LARGE, LARGE)),
    "small-gate": ((SMALL, SUBNORMAL, ORDINARY),) * 2,
    "large-gate": ((ORDINARY, ORDINARY, SUBNORMAL),) * 2,
}


def operand_scales(draw: Draw, batches: int, rows: int, k: int, operand: int, layout: str) -> np.ndarray:
    """Draw the scales of `a`, `b1` or `b2`, for an `operand` of 0, 1 or 2."""
    shape = (batches, rows + -rows % 128 if layout == "blocked" else rows, k)
    if draw.shapes_only:
        plain = np.broadcast_to(SUMMABLE_SCALES[-1], (*shape[:-1], k // nvfp4.BLOCK))
    elif draw.family == "summable":
        plain = SUMMABLE_SCALES[draw.integers(0, 1, *shape[:-1], shape[-1] // nvfp4.BLOCK, dtype=np.uint8)]
    else:
        ranges = (each[operand] for each in SCALE_RANGES[draw.family])
        even, odd = (nvfp4.draw_scales(draw, *shape, low=low, high=high) for low, high in ranges)
        plain = np.where(np.arange(even.shape[-1]) % 2 == 0, even, odd)
        longest = LONGEST_LARGE_SUM if draw.family == "large-scale" else LONGEST_SUM
        if operand and k > longest and not draw.shapes_only:
            plain[draw.rng.random(plain.shape) > longest / k] = 0
    return nvfp4.in_tiles(plain, rows) if layout == "blocked" else plain


def dual_arguments(draw: Draw, m: int, n: int, k: int, batches: int, layout: str = "plain") -> dict[str, Argument]:
    rows = {"a": m, "b1": n, "b2": n}
    codes = {name: nvfp4.draw_codes(draw, batches, count, k) for name, count in rows.items()}
    scales = {
        f"sf{name}": operand_scales(draw, batches, count, k, operand=operand, layout=layout)
        for operand, (name, count) in enumerate(rows.items())
    }
    return {**codes, **scales, "c": output(batches, m, n, dtype=np.float16)}


def gemm_arguments(draw: Draw, m: int, n: int, k: int, batches: int) -> dict[str, Argument]:
    dual = dual_arguments(draw, m, n, k, batches)
    return {"a": dual["a"], "b": dual["b1"], "sfa": dual["sfa"], "sfb": dual["sfb1"], "c": dual["c"]}


def _product(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> Expected:
    """a b^T, summed in FP32 in any order. A tensor core may truncate, which errs twice as far as rounding."""
    left, right = nvfp4.decoded_rows(a, sfa), nvfp4.decoded_rows(b, sfb).swapaxes(1, 2)
    k = left.shape[-1]
    if k <= SUMMABLE_TERMS and all(np.isin(scales, (0, *SUMMABLE_SCALES)).all() for scales in (sfa, sfb)):  # 0 pads
        return Expected((left @ right).astype(np.float64))
    left, right = left.astype(np.float64), right.astype(np.float64)
    return Expected(left @ right, 2 * k * FP32_ROUNDOFF * (np.abs(left) @ np.abs(right)))


def _in_fp16(value: np.ndarray, bound: np.ndarray | float) -> dict[str, Expected]:
    return {"c": Expected(value, bound + FP16_ROUNDOFF * (np.abs(value) + bound) + FP16_SMALLEST)}


def gemm(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> dict[str, Expected]:
    product = _product(a, b, sfa, sfb)
    return _in_fp16(product.value, product.bound)


def dual_gemm(
    a: np.ndarray, b1: np.ndarray, b2: np.ndarray, sfa: np.ndarray, sfb1: np.ndarray, sfb2: np.ndarray
) -> dict[str, Expected]:
    return _gated(_product(a, b1, sfa, sfb1), _product(a, b2, sfa, sfb2), silu)


def silu(x: np.ndarray) -> np.ndarray:
    return np.asarray(x * np.exp(-np.logaddexp(0, -x)))


def _gated(gate: Expected, up: Expected, activation: Callable[[np.ndarray], np.ndarray]) -> dict[str, Expected]:
    """Both sums' errors are carried through SiLU and the product, which is rounded once to FP16."""
    opened = activation(gate.value)
    opened_bound = SILU_STEEPEST * gate.bound + SILU_ERROR * np.abs(opened)
    return _in_fp16(opened * up.value, opened_bound * (np.abs(up.value) + up.bound) + np.abs(opened) * up.bound)


def gated_by(activation: Callable[[np.ndarray], np.ndarray], factor: float = 1) -> Callable[..., dict[str, Expected]]:
    """The oracle with another activation, or with both sums `factor` times what they should be."""

    def oracle(**inputs: np.ndarray) -> dict[str, Expected]:
        gate, up = (_product(inputs["a"], inputs[b], inputs["sfa"], inputs[f"sf{b}"]) for b in ("b1", "b2"))
        gate, up = (Expected(factor * x.value, factor * x.bound) for x in (gate, up))
        return _gated(gate, up, activation)

    return oracle


def _layout_ignored(**inputs: np.ndarray) -> dict[str, Expected]:
    shapes = {f"sf{name}": (*inputs[name].shape[:-1], inputs[name].shape[-1] // 8) for name in ("a", "b1", "b2")}
    return dual_gemm(**inputs | {name: np.resize(inputs[name], shape) for name, shape in shapes.items()})


DUAL_MISTAKES = (
    Mistake("wrong_index", "These scales are in the blocked layout, and are read as row-major.", gives=_layout_ignored),
    Mistake("relu_for_silu", "The gate is a ReLU, and it should be a SiLU.", gives=gated_by(lambda x: x.clip(0))),
    Mistake(
        "sigmoid_for_silu",
        "The gate is a sigmoid. SiLU is that times the gate itself.",
        gives=gated_by(lambda x: np.exp(-np.logaddexp(0, -x))),
    ),
    Mistake(
        "constant_factor",
        "Both sums are a quarter of what they should be, as they are if each scale is halved. E4M3's bias is 7.",
        gives=gated_by(silu, 1 / 4),
    ),
)


def gemm_shapes(rows: int = 1, **layout: tuple[str]) -> Shapes:
    """The scales repeat after so many `rows`."""
    m, n = parallel(70_000, 2400, period=rows), parallel(70_000, 2900, period=rows)
    k, extremes = serial(28_000, 1800, step=256), ("large-scale", "subnormal-scale", "large-gate", "small-gate")
    return shapes("summable", extremes=extremes, m=m, n=n, k=k, batches=parallel(300, 3), **layout)


DUAL_SHAPES = (gemm_shapes(layout=("plain",)), gemm_shapes(128, layout=("blocked",)))
