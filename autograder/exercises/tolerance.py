"""What an output should be, and how far rounding may move each element of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

FP32_ROUNDOFF = 2.0**-24
FP32_SMALLEST_NORMAL = 2.0**-126


@dataclass(frozen=True)
class Expected:
    value: np.ndarray
    bound: np.ndarray | float = 0.0


def exactly(value: np.ndarray) -> Expected:
    return Expected(value)


def rounded(value: np.ndarray, roundings: np.ndarray | float) -> Expected:
    """Expect an element-wise FP32 result, within some roundings. A subnormal result may be flushed to zero."""
    return Expected(value, roundings * FP32_ROUNDOFF * np.abs(value) + FP32_SMALLEST_NORMAL)


def sum_of_products(a: np.ndarray, b: np.ndarray, product: Callable[..., np.ndarray] = np.matmul) -> Expected:
    """Expect `product(a, b)` in FP32, summed along the last axis of `a` in any order.

    K terms can be off by K roundings of the sum of their magnitudes. That would hide a dropped term in a long sum, so
    long sums are given small integers, which add up exactly.
    """
    value = np.atleast_1d(product(a.astype(np.float64), b.astype(np.float64)))
    if _small_integers(a) and _small_integers(b) and np.abs(value).max() < 2**20:
        return exactly(value)
    magnitude = product(np.abs(a, dtype=np.float64), np.abs(b, dtype=np.float64))
    return Expected(value, (a.shape[-1] + 1) * FP32_ROUNDOFF * np.atleast_1d(magnitude))


def _small_integers(array: np.ndarray) -> bool:
    return bool(max(array.max(), -array.min()) <= 3 and np.array_equal(array, array.astype(np.int8)))
