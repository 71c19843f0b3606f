"""Say how the result of a Python answer differs from the right one."""

import reprlib
from typing import Any

import numpy as np

from autograder.exercises.mistakes import Explained


def difference(got: Any, expected: Any, tolerance: float = 0.0, name: str = "result") -> str | None:
    """Describe the first difference, or return None. Tuples equal lists, and 2 equals 2.0, but dtypes must match."""
    unlike = f"`{name}` is {reprlib.repr(got)}, and should be"
    if isinstance(expected, np.ndarray):
        return _array_difference(got, expected, tolerance, name)
    if isinstance(expected, dict):
        if not isinstance(got, dict) or got.keys() != expected.keys():
            return Explained("wrong_shape", f"{unlike} a dict with the keys {', '.join(expected)}.")
        parts = [(got[key], expected[key], f"{name}[{key!r}]") for key in expected]
    elif isinstance(expected, list | tuple):
        if not isinstance(got, list) or len(got) != len(expected):
            return Explained("wrong_shape", f"{unlike} a sequence of length {len(expected)}.")
        parts = [(got[index], item, f"{name}[{index}]") for index, item in enumerate(expected)]
    else:
        return None if _same_scalar(got, expected, tolerance) else f"{unlike} {expected!r}."
    return next(filter(None, (difference(part, right, tolerance, label) for part, right, label in parts)), None)


def _same_scalar(got: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(got, np.ndarray):
        return got.ndim == 0 and _same_scalar(got.item(), expected, tolerance)
    if isinstance(got, float) and isinstance(expected, float):
        return bool(_close(got, expected, tolerance))
    return bool(got == expected)


def _array_difference(got: Any, expected: np.ndarray, tolerance: float, name: str) -> str | None:
    wanted = f"a {expected.dtype} array of shape {expected.shape}"
    if not isinstance(got, np.ndarray):
        return Explained("wrong_shape", f"`{name}` is {reprlib.repr(got)}, and should be {wanted}.")
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        cause = "wrong_dtype" if got.shape == expected.shape else "wrong_shape"
        return Explained(cause, f"`{name}` is a {got.dtype} array of shape {got.shape}, and should be {wanted}.")
    wrong = ~_close(got, expected, tolerance) if expected.dtype.kind == "f" else got != expected
    if not wrong.any():
        return None
    first = np.unravel_index(np.argmax(wrong), wrong.shape)
    place = f"{name}[{', '.join(str(index) for index in first)}]"
    return f"`{place}` is {got[first]}, and should be {expected[first]} ({wrong.sum():,} of {wrong.size:,} are wrong)."


def _close(got: Any, expected: Any, tolerance: float) -> Any:
    return np.isclose(got, expected, rtol=tolerance, atol=0, equal_nan=True)
