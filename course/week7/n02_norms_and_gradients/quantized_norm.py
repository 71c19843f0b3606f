"""RMSNorm into NVFP4: its arguments, oracle and mistakes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import output
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import Argument
from course.common.nvfp4 import BLOCK
from course.common.nvfp4_blocked import E2M1, E4M3, SMALLEST_SCALE, blocked_scales, nearest, packed_codes, unrounded

EPS = float(np.float32(1e-5))
NEAR_TIE = 1e-5  # relative: more than FP32 loses on the way, in any order of summation
DISTINCT_ROWS = 509  # further rows repeat these
ROWS_AT_ONCE = 64  # in the oracle, so that its float64 arrays stay in the cache
# For each family: the typical size of x, and the global scale.
FAMILIES = {
    "normal": (1, 0.03),
    "uneven": (1, 1.5),
    "saturated": (1, 5e-4),
    "large": (1000, 0.03),
    "tiny": (2e-3, 0.03),
}


def _one_zero(packed: np.ndarray) -> np.ndarray:
    """Return the bytes with code 0 in place of each code 8, which is minus zero."""
    return np.where(packed & 0x07, packed & 0x0F, 0) | np.where(packed & 0x70, packed & 0xF0, 0)


def _normalised(x: np.ndarray, weight: np.ndarray, eps: float) -> np.ndarray:
    return np.asarray(x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + eps) * weight)


@dataclass(frozen=True)
class Recipe:
    """The oracle. Each field's default is right, and another value is a mistake."""

    norm: Callable[[np.ndarray, np.ndarray, float], np.ndarray] = _normalised
    smallest_scale: float = SMALLEST_SCALE
    divides_by_rounded_scale: bool = True
    even_is_low: bool = True
    layout: Callable[[np.ndarray], np.ndarray] = blocked_scales

    def __call__(self, x: np.ndarray, weight: np.ndarray, eps: float, global_scale: float) -> dict[str, Expected]:
        pieces = (x[start : start + ROWS_AT_ONCE] for start in range(0, len(x), ROWS_AT_ONCE))
        results = [self._rows(piece, weight, eps, global_scale) for piece in pieces]
        ideal, packed = map(np.concatenate, zip(*results, strict=True))
        return {"scales": exactly(self.layout(ideal)), "packed": exactly(packed)}  # wrong scales spoil the codes too

    def _rows(self, x: np.ndarray, weight: np.ndarray, eps: float, g: float) -> tuple[np.ndarray, np.ndarray]:
        ideal, groups = unrounded(self.norm(x.astype(np.float64), weight, eps) / g, self.smallest_scale)
        if not self.divides_by_rounded_scale:
            groups *= E4M3[nearest(E4M3, ideal)] / ideal
        packed = _one_zero(packed_codes(groups))
        return ideal, packed if self.even_is_low else packed >> 4 | packed << 4


ORACLE = Recipe()


def near_a_tie(x: np.ndarray, weight: np.ndarray, eps: float, global_scale: float) -> np.ndarray:
    """Return which values of x give a code, or as the largest of their group a scale, that could round either way."""
    ideal, values = unrounded(_normalised(x.astype(np.float64), weight, eps) / global_scale)
    sizes = np.abs(values)
    of_scale, of_code = (
        nearest(table, each * (1 - NEAR_TIE)) != nearest(table, each * (1 + NEAR_TIE))
        for table, each in ((E4M3, ideal), (E2M1, sizes))
    )
    return np.asarray(of_code | of_scale & (sizes == sizes.max(axis=2, keepdims=True))).reshape(x.shape)


def _inputs(draw: Draw, rows: int, k: int, size: float, global_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw x and the weight. A value that lands near a tie becomes 0, so that every right answer has the same bytes."""
    x = size * draw(min(rows, DISTINCT_ROWS), k, family="normal")
    x *= 2 ** draw.rng.uniform(-2, 2, (len(x), 1))
    if draw.family == "uneven":  # groups that fall below the smallest scale, a group of zeros, and a row of zeros
        place = np.arange(k) // BLOCK % 64
        x *= np.where(place < 5, 0.25**place, 1)  # few, since a long FP32 sum loses the squares of such values
        x[:, BLOCK : 2 * BLOCK] = x[1::7] = 0
    weight = (draw(k, family="positive") * draw.rng.choice([1, 1, 1, -1], k)).astype(np.float16)
    x, unsettled = x.astype(np.float16), np.arange(len(x))
    while len(unsettled):
        near = near_a_tie(x[unsettled], weight, EPS, global_scale)
        x[unsettled] *= ~near
        unsettled = unsettled[near.any(axis=1)]  # their root mean square has changed
    return np.resize(x, (rows, k)), weight


def arguments(draw: Draw, rows: int, k: int) -> dict[str, Argument]:
    size, global_scale = FAMILIES[draw.family][0], float(np.float32(FAMILIES[draw.family][1]))
    if draw.shapes_only:
        x, weight = draw(rows, k, dtype=np.float16), draw(k, dtype=np.float16)
    else:
        x, weight = _inputs(draw, rows, k, size, global_scale)
    return {
        "x": x,
        "weight": weight,
        "eps": EPS,
        "global_scale": global_scale,
        "packed": output(rows, k // 2, dtype=np.uint8, canonical=_one_zero),
        "scales": output(-(-rows // 128), k // 64, 32, 4, 4, dtype=np.uint8),
    }


def _row_major(ideal: np.ndarray) -> np.ndarray:
    return np.pad(nearest(E4M3, ideal[..., 0]), ((0, -len(ideal) % 128), (0, 0)))


def _only_padding_differs(result: np.ndarray, expected: np.ndarray, **_: Any) -> bool:
    return result.ndim > 2 and np.array_equal(np.where(expected, result, 0), expected)


MISTAKES = (
    Mistake(
        "padding_not_zero",
        "The scales of the rows that pad the last tiles must be 0, and `scales` starts with leftovers in it.",
        shows=_only_padding_differs,
        leaves=lambda unwritten, expected: expected.ndim > 2 and not expected[unwritten].any(),
    ),
    Mistake("wrong_layout", "Your scales are row-major, and must be blocked.", gives=Recipe(layout=_row_major)),
    Mistake(
        "sum_for_mean",
        "Each row is divided by the root of its sum of squares. RMSNorm takes their mean.",
        gives=Recipe(norm=lambda x, weight, eps: _normalised(x, weight, eps / len(weight)) / len(weight) ** 0.5),
    ),
    Mistake(
        "weight_before_norm",
        "Your mean square is that of x times the weight. It must be that of x alone.",
        gives=Recipe(norm=lambda x, weight, eps: _normalised(x * weight, np.ones(1), eps)),
    ),
    Mistake(
        "eps_ignored",
        "These values are so small that `eps` matters. It is added to the mean square, under the root.",
        gives=Recipe(norm=lambda x, weight, eps: _normalised(x, weight, 1e-30)),
    ),
    Mistake("wrong_smallest_scale", "No scale may be less than 2⁻⁶, which is 0x08.", gives=Recipe(smallest_scale=0)),
    Mistake(
        "unrounded_scale",
        "Your codes suit the scale before its rounding to E4M3. Divide by the stored one.",
        gives=Recipe(divides_by_rounded_scale=False),
    ),
    Mistake(
        "nibbles_swapped",
        "Your nibbles are swapped: the even element goes in the low one.",
        gives=Recipe(even_is_low=False),
    ),
    Mistake(
        "sign_ignored",
        "Your magnitudes are right, and some signs are not. A code's sign is that of x times the weight, in bit 3.",
        shows=lambda result, expected, **_: (
            result.ndim == 2 and np.array_equal(result.astype(np.uint8) & 0x77, expected.astype(np.uint8) & 0x77)
        ),
    ),
)
