"""GEMM in FP16 with FP32 sums, c = a b^T: its arguments, oracle, shapes and baseline."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.model import output
from autograder.exercises.shapes import Shapes, parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, exactly
from autograder.timing import Argument, Library
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST

FP16_WHOLE_NUMBERS = 2048  # it holds every one up to here
# A tensor core truncates, which is twice as coarse as rounding, and does so both to its terms and to their sum.
TENSOR_CORE_ROUNDOFF = 4 * FP32_ROUNDOFF


def arguments(draw: Draw, m: int, n: int, k: int) -> dict[str, Argument]:
    if draw.family == "identity":  # c repeats the start of a, so a wrong element says where it came from
        a = (np.arange(m * k).reshape(m, k) % FP16_WHOLE_NUMBERS).astype(np.float16)
        b = np.eye(n, k, dtype=np.float16)
    else:
        a, b = draw(m, k, dtype=np.float16), draw(n, k, dtype=np.float16)
    if draw.family == "integer" and not draw.shapes_only:  # some sums grow past what FP16 holds, and then cancel
        a[1::3], b[1::3] = np.abs(a[1::3]), np.abs(b[1::3]) * np.where(np.arange(k) < k // 2, 1, -1)
    return {"a": a, "b": b, "c": output(m, n, dtype=np.float16)}


def product(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    """Summed in FP32 in any order, and rounded to FP16 once. Small integers add up exactly, even when truncated."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    if all(np.abs(operand).max() <= 3 and np.array_equal(operand, np.rint(operand)) for operand in (a, b)):
        return {"c": exactly((a @ b.T).astype(np.float16).astype(np.float32))}
    a, b = a.astype(np.float64), b.astype(np.float64)
    value = a @ b.T
    summing = (a.shape[1] + 1) * TENSOR_CORE_ROUNDOFF * (np.abs(a) @ np.abs(b).T)
    return {"c": Expected(value, summing + FP16_ROUNDOFF * (np.abs(value) + summing) + FP16_SMALLEST)}


def gemm_shapes(m_step: int, n_step: int, k_step: int) -> tuple[Shapes]:
    m, n = parallel(100_000, 4700, step=m_step), parallel(100_000, 4400, step=n_step)
    return (shapes("integer", extremes=("normal",), m=m, n=n, k=serial(70_000, 1100, step=k_step)),)


def _matmul_transposed(a: Any, b: Any, c: Any) -> None:
    import torch

    torch.matmul(a, b.T, out=c)


CUBLAS_FP16 = Library("cuBLAS in FP16", _matmul_transposed)
