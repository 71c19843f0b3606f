"""PTX's types, and the NumPy values that stand for a register in every thread at once."""

from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

# A NumPy scalar when all threads agree, else an array that broadcasts to (blocks, threads). Values are never
# changed in place, so paths and registers can share them. A value keeps the dtype that produced it.
# NumPy's scalars act as arrays of no dimensions and are faster, so `scalar` gives them the same static type.
Value = NDArray[Any]

WARP = 32

PADDED_E2M1 = "padded_e2m1"  # not PTX's name: an E2M1 in the middle of a byte, as some tensor-core products take it

DTYPES: dict[str, np.dtype] = {
    "pred": np.dtype(np.bool_),
    **{f"{kind}{8 * size}": np.dtype(f"u{size}") for kind in "bu" for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    # NumPy lacks these, so they are held as their bits.
    "bf16": np.dtype(np.uint16),
    "f16x2": np.dtype(np.uint32),
    "bf16x2": np.dtype(np.uint32),
    "s16x2": np.dtype(np.uint32),
    "u16x2": np.dtype(np.uint32),
    "tf32": np.dtype(np.uint32),
    PADDED_E2M1: np.dtype(np.uint8),
    "f32x2": np.dtype(np.uint64),
    **dict.fromkeys(("e4m3", "e5m2", "e3m2", "e2m3", "e2m1", "ue4m3", "ue8m0", "e2m1x2"), np.dtype(np.uint8)),
    **dict.fromkeys(("e4m3x2", "e5m2x2", "e3m2x2", "e2m3x2", "ue8m0x2", "e2m1x4"), np.dtype(np.uint16)),
    **dict.fromkeys(("e4m3x4", "e5m2x4", "e3m2x4", "e2m3x4"), np.dtype(np.uint32)),
}
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
# What an atomic, or a warp's reduction, can combine values with.
REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

# What undefined registers and memory hold: a quiet NaN as half, bfloat16, float and double alike.
POISON = 0x7FFD7FFD7FFD7FFD


class UnsupportedError(Exception):
    """The PTX is valid, but the simulator does not model it."""


def scalar(number: np.generic) -> Value:
    return cast(Value, number)


def is_integer(kind: str) -> bool:
    return kind[0] in "bsu" and kind[1:].removesuffix("x2").isdigit()


@lru_cache(maxsize=4096)
def integer(number: int, dtype: np.dtype) -> Value:
    """Return the scalar of `dtype` that has the low bits of `number`."""
    return UNSIGNED[dtype.itemsize].type(number % (1 << 8 * dtype.itemsize)).view(dtype)


def flat(value: Value, shape: int | tuple[int, int]) -> Value:
    """Return `np.broadcast_to(value, shape).ravel()`, several times as fast on small arrays."""
    if value.shape == shape:
        return value.ravel()
    spread = np.empty(shape, value.dtype)
    spread[...] = value
    return spread.ravel()


def bits_of(value: Value) -> Value:
    return value.view(UNSIGNED[value.itemsize])


def blend(condition: Value, chosen: Value, other: Value) -> Value:
    """Return `chosen` where `condition` holds and `other` elsewhere, bit for bit, whatever their dtypes."""
    if chosen is other:
        return chosen
    if not chosen.ndim and not other.ndim and chosen.tobytes() == other.tobytes():
        return chosen
    return np.where(condition, chosen, other.view(chosen.dtype))
