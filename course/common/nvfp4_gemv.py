"""The NVFP4 GEMV: its arguments, its families of scales, and its oracle."""

import math

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.model import output
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, exactly
from autograder.timing import Argument
from course.common import nvfp4
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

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
    if draw.shapes_only and len(shape) > 1:  # one row stands for all
        row = draw_gemv_scales(draw, shape[-1], operand=operand)
        return np.broadcast_to(row, (*shape[:-1], len(row)))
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
