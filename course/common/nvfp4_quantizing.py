"""Inputs to quantize to NVFP4, and how two quantizations of them are compared."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.mistakes import Explained
from autograder.exercises.results import difference
from course.common.nvfp4 import BLOCK, E2M1_VALUES, E4M3_VALUES, decoded

NEAR_TIE = 1e-6  # relative: more than the few FP32 roundings that any order of operations makes
SMALLEST_SCALE = 2.0**-6
TIES = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])


def tensor(draw: Draw, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    special = {"NaN": np.nan, "Inf": np.inf, "-Inf": -np.inf}
    x = draw(*shape, family="normal")
    if draw.family in special:
        x.flat[draw.rng.integers(x.size)] = special[draw.family]
    elif draw.family == "zero":
        x[...] = 0
    elif draw.family in ("exact", "tied"):
        # g comes out as 1. Every group but the first, which sets g, gets a power of two for its scale.
        row = E2M1_VALUES if draw.family == "exact" else np.array([*TIES, 6, *-TIES, -6])
        blocks = x.reshape(-1, BLOCK)
        blocks[:] = row * 2.0 ** (np.arange(len(blocks))[:, None] % 8 - 1)
        blocks[0] = 448 * E2M1_VALUES
    elif draw.family == "uneven":
        # Each group is a tenth of the one before, down past the smallest scale, and the second is all zeros.
        blocks = x.reshape(-1, BLOCK)
        blocks *= 0.1 ** (np.arange(len(blocks))[:, None] % 8)
        blocks[1] = 0
    else:
        x *= {"normal": 1, "tiny": 1e-12, "huge": 1e12}[draw.family]
    return {"x": x}


def compare_quantized(result: Any, expected: Any, x: np.ndarray) -> str | None:
    """Each level is judged given the answer's own level above it, so that a near-tie may fall either way."""
    if not isinstance(result, list) or len(result) != len(expected):
        return difference(result, expected)
    for name, got, right in zip(("packed", "scales"), result, expected, strict=False):
        if not isinstance(got, np.ndarray) or (got.dtype, got.shape) != (right.dtype, right.shape):
            return difference(got, right, name=name)
    packed, scales, g = result
    return (
        difference(g, expected[2], NEAR_TIE, "g")
        or _wrong_scale(scales, expected[1], x, g)
        or _wrong_code(packed, scales, x, g)
    )


def _too_far(chosen: np.ndarray, ideal: np.ndarray, values: np.ndarray) -> np.ndarray:
    least = np.abs(ideal[..., None] - values).min(axis=-1)
    return ~(np.abs(ideal - chosen) <= least + 2 * NEAR_TIE * np.abs(ideal))


def _first(wrong: np.ndarray) -> tuple[tuple[np.intp, ...], str]:
    index = np.unravel_index(np.argmax(wrong), wrong.shape)
    return index, f"[{', '.join(map(str, index))}]"


def _wrong_scale(scales: np.ndarray, right: np.ndarray, x: np.ndarray, g: float) -> str | None:
    ideal = np.abs(x, dtype=np.float64).reshape(*scales.shape, BLOCK).max(axis=-1) / (6 * g)
    wrong = _too_far(E4M3_VALUES[scales], np.maximum(ideal, SMALLEST_SCALE), E4M3_VALUES[:127])
    if not wrong.any():
        return None
    at, place = _first(wrong)
    got, wanted = (f"0x{codes[at]:02X} ({E4M3_VALUES[codes[at]]:g})" for codes in (scales, right))
    message = f"`scales{place}` is {got}, and should be {wanted}: the group's amax / (6 g) is {ideal[at]:.6g}."
    if (ideal[wrong] < SMALLEST_SCALE).all():
        return Explained("wrong_smallest_scale", f"{message} No scale may be less than 2⁻⁶.")
    return message


def _wrong_code(packed: np.ndarray, scales: np.ndarray, x: np.ndarray, g: float) -> str | None:
    step = np.repeat(E4M3_VALUES[scales].astype(np.float64) * g, BLOCK, axis=-1)
    ideal, chosen = x / step, decoded(packed, np.full_like(scales, 0x38))  # 0x38 is a scale of 1
    wrong, cause, rule = _too_far(chosen, ideal, E2M1_VALUES), "", "Another E2M1 value is nearer."
    unrounded = 6 * x.reshape(-1, BLOCK) / np.abs(x).reshape(-1, BLOCK).max(axis=1, keepdims=True).clip(1e-30)
    if not _too_far(chosen.reshape(-1, 2)[:, ::-1].reshape(x.shape), ideal, E2M1_VALUES).any():
        cause, rule = "nibbles_swapped", "Your nibbles are swapped: the even element goes in the low one."
    elif not _too_far(chosen, np.abs(ideal), E2M1_VALUES).any():
        cause, rule = "sign_ignored", "Your magnitudes are right, and every sign is lost."
    elif not _too_far(chosen, unrounded.reshape(x.shape), E2M1_VALUES).any():
        cause, rule = (
            "unrounded_scale",
            "Your codes suit the scale before its rounding to E4M3. Divide by the stored one.",
        )
    if not wrong.any():
        exact_tie = np.isin(np.abs(ideal), TIES) & (np.frexp(step)[0] == 0.5)
        wrong = exact_tie & np.isin(np.abs(chosen), E2M1_VALUES[1:8:2])
        cause, rule = "ties_not_to_even", "A tie goes to the even code."
    if not wrong.any():
        return None
    at, place = _first(wrong)
    return Explained(cause, f"`x{place}` / (s g) is {ideal[at]:.6g}, and its nibble stands for {chosen[at]:g}. {rule}")
