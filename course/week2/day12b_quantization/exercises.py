"""Integer quantization in groups, and stochastic rounding.

An oracle would be the answer here, so the expected values are the reference solutions'.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained, Mistake
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference

NOTEBOOK = "week2/day12b_quantization"
SCALE_TOLERANCE = 1e-6  # relative: a few FP32 roundings
TIE_SLACK = 2e-4  # in steps: what a few FP32 roundings can do to a quotient of up to 255
_NOT_FINITE = {"NaN": np.nan, "infinite": np.inf, "minus infinite": -np.inf}


def _on_ties(draw: Draw, rows: int, cols: int, block_size: int, low: float, high: float) -> np.ndarray:
    """Groups that span `low` to `high` steps, with every other value halfway between two codes.

    A step of 1/4 makes the ties exact. With the others, the order of operations decides them.
    """
    steps = draw.integers(int(np.ceil(low)), int(high) - 1, rows, cols, dtype=np.int32) + 0.5
    steps[:, 0::block_size], steps[:, 1::block_size] = high, low
    sizes = np.append(0.25, draw.rng.uniform(0.01, 3, rows - 1))
    return (steps * sizes[:, None]).astype(np.float32)


def _matrix(draw: Draw, rows: int, cols: int, block_size: int) -> np.ndarray:
    if draw.family == "negative":
        return -draw(rows, cols, family="positive")
    if draw.family == "constant":
        return np.repeat(np.resize(np.array([3, -0.7, 0], np.float32), (rows, 1)), cols, axis=1)
    if draw.family == "extreme":
        return draw(rows, cols, family="positive") * np.resize(np.array([1e-20, -1e20, -1e-12], np.float32), (rows, 1))
    if draw.family != "some all-zero" and draw.family not in _NOT_FINITE:
        return draw(rows, cols)
    x = draw(rows, cols, family="normal")
    if draw.family in _NOT_FINITE:
        x[-1, -1] = _NOT_FINITE[draw.family]
    else:
        x[0, :block_size] = x[-1, (cols - 1) // block_size * block_size :] = 0
    return x


def _matrices(span: Callable[[int], tuple[float, float]]) -> Callable[..., dict[str, Any]]:
    """`span(bits)` gives the ends, in steps, of the groups in the "halfway" family."""

    def arguments(draw: Draw, rows: int, cols: int, bits: int, block_size: int) -> dict[str, Any]:
        if draw.family == "halfway":
            x = _on_ties(draw, rows, cols, block_size, *span(bits))
        else:
            x = _matrix(draw, rows, cols, block_size)
        return {"x": x, "bits": bits, "block_size": block_size}

    return arguments


def _wrong_form(result: Any, expected: Any, names: tuple[str, ...]) -> str | None:
    """Everything but the values: the number of arrays, their dtypes and their shapes."""
    if not isinstance(result, list) or len(result) != len(names):
        return Explained("wrong_shape", f"The function should return {len(names)} arrays: {', '.join(names)}.")
    for got, right, name in zip(result, expected, names, strict=True):
        if not isinstance(got, np.ndarray) or (got.dtype, got.shape) != (right.dtype, right.shape):
            return difference(got, right, name=name)
    return None


def _wrong_scales(scales: np.ndarray, expected: np.ndarray) -> str | None:
    return difference(scales, expected, SCALE_TOLERANCE, "scales")


def _wrong_zero_points(
    zero_points: np.ndarray, expected: np.ndarray, scales: np.ndarray, x: np.ndarray, block_size: int
) -> str | None:
    """A zero point may be the expected one's neighbour, if the group's lowest value is on the tie between them."""
    accepted = expected.copy()
    for row, block in np.argwhere(np.abs(zero_points.astype(int) - expected) == 1):
        tie = (int(zero_points[row, block]) + int(expected[row, block])) / 2
        lowest = float(x[row, block * block_size : (block + 1) * block_size].min())
        if abs(lowest / float(scales[row, block]) + tie) <= TIE_SLACK:
            accepted[row, block] = zero_points[row, block]
    return difference(zero_points, accepted, name="zero_points")


def _wrong_codes(
    q: np.ndarray, scales: np.ndarray, zero_points: np.ndarray, x: np.ndarray, block_size: int, q_max: int
) -> str | None:
    """Every code is in range and within half a step of its value, which leaves either side of a tie."""
    block = np.arange(x.shape[1]) // block_size
    places = x.astype(np.float64) / scales[:, block] + zero_points[:, block]
    too_large = q > q_max
    wrong = too_large | (np.abs(q - places) > 0.5 + TIE_SLACK)
    if not wrong.any():
        return None
    row, col = np.argwhere(wrong)[0]
    cause, rule = "", "it should be the nearest"
    if too_large[row, col] or places[row, col] > q_max:
        cause, rule = "not_clamped", f"codes stop at {q_max}"
    elif (q == np.trunc(places))[wrong].all() and not (np.abs(q) > np.abs(places) + TIE_SLACK).any():
        cause, rule = "truncated", "it should be the nearest, where yours are all cut towards zero"
    elif np.array_equal(q, np.floor(places + TIE_SLACK)) or np.array_equal(q, np.floor(places)):
        cause, rule = "truncated", "it should be the nearest, where yours are all rounded down"
    return Explained(
        cause,
        f"`x[{row}, {col}]` is {x[row, col]:.7g}, which falls at {places[row, col]:.7g} among its group's codes. "
        f"`q[{row}, {col}]` is {q[row, col]}, and {rule} ({wrong.sum():,} of {wrong.size:,} are wrong).",
    )


def same_symmetric(result: Any, expected: Any, x: np.ndarray, bits: int, block_size: int) -> str | None:
    if problem := _wrong_form(result, expected, ("q", "scales")):
        return problem
    q, scales = result
    return _wrong_scales(scales, expected[1]) or _wrong_codes(
        q, expected[1], np.zeros_like(scales), x, block_size, 2 ** (bits - 1) - 1
    )


def same_asymmetric(result: Any, expected: Any, x: np.ndarray, bits: int, block_size: int) -> str | None:
    if problem := _wrong_form(result, expected, ("q", "scales", "zero_points")):
        return problem
    q, scales, zero_points = result
    return (
        _wrong_scales(scales, expected[1])
        or _wrong_zero_points(zero_points, expected[2], expected[1], x, block_size)
        or _wrong_codes(q, expected[1], zero_points, x, block_size, 2**bits - 1)
    )


def values_and_chances(draw: Draw, **shape: int) -> dict[str, Any]:
    """Values are multiples of 2^-12, so that FP32 and float64 agree on every distance and comparison."""
    size = tuple(shape.values())
    x = draw.integers(-(2**15), 2**15, *size, dtype=np.int32) / 2**12
    u = draw.rng.random(size, dtype=np.float32)
    if draw.family == "positive":
        x = np.abs(x)
    elif draw.family == "whole":
        x = np.resize([0, 3, -2, 2**23 + 1, -1e20], size)
        u = np.resize([0, 1 - 2**-24], size)
    elif draw.family == "borderline":
        u = np.maximum(x % 1 - np.resize([0, 2**-24], size), 0)
    elif draw.family == "non-finite":
        x.flat[:3] = np.nan, np.inf, -np.inf
    return {"x": x.astype(np.float32), "u": u.astype(np.float32)}


def same_rounding(result: Any, expected: np.ndarray, x: np.ndarray, u: np.ndarray) -> str | None:
    problem = difference(result, expected)
    if problem and isinstance(result, np.ndarray) and (result.dtype, result.shape) == (expected.dtype, expected.shape):
        first = np.argmax((result != expected) & ~(np.isnan(result) & np.isnan(expected)))
        return f"{problem} There x is {x.flat[first]:.9g} and u is {u.flat[first]:.9g}."
    return problem


BLOCK_CASES = (
    case(rows=1, cols=4, bits=4, block_size=4),
    case(rows=2, cols=6, bits=4, block_size=3),
    case(rows=2, cols=7, bits=4, block_size=3),
    case("negative", rows=2, cols=7, bits=4, block_size=3),
    case("some all-zero", rows=2, cols=7, bits=4, block_size=3),
    case("constant", rows=3, cols=5, bits=4, block_size=3),
    case("extreme", rows=3, cols=5, bits=4, block_size=3),
    case("halfway", rows=2, cols=8, bits=4, block_size=8),
    case(rows=3, cols=5, bits=8, block_size=16),
    case("NaN", rows=2, cols=8, bits=8, block_size=8),
    case("infinite", rows=2, cols=8, bits=8, block_size=8),
)


def _blocks(x: np.ndarray, block_size: int) -> list[np.ndarray]:
    return np.split(x, range(block_size, x.shape[1], block_size), axis=1)


def _scales_wrong_only(pick: Callable[[np.ndarray], Any]) -> Callable[..., bool]:
    """`pick` chooses, from the rows of one column of groups, those of some kind."""

    def shows(result: Any, expected: Any, x: np.ndarray, bits: int, block_size: int) -> bool:
        wrong = ~np.isclose(result[1], expected[1], rtol=SCALE_TOLERANCE, atol=0)
        return bool(wrong.any() and np.stack([pick(block) for block in _blocks(x, block_size)], axis=1)[wrong].all())

    return shows


def _steps_miscounted(result: Any, expected: Any, x: np.ndarray, bits: int, block_size: int) -> bool:
    ratios = expected[1] / result[1]
    return any(np.allclose(ratios, (steps + 1) / steps, rtol=1e-5) for steps in (2**bits - 1, 2 ** (bits - 1) - 1))


def _zero_points_cut(result: Any, expected: Any, **_: Any) -> bool:
    shortfalls = set((expected[2].astype(int) - result[2]).flat)
    return _wrong_scales(result[1], expected[1]) is None and shortfalls - {0} == {1}


BLOCK_MISTAKES = (
    Mistake(
        "padding_returned",
        "`q` still has the padding that filled up its last group. Cut it back to the shape of `x`.",
        shows=lambda result, expected, x, block_size, **_: (
            x.shape[1] < result[0].shape[1] == expected[1].shape[1] * block_size
        ),
    ),
    Mistake(
        "transposed",
        "`scales` is transposed. It needs a row for each row of `x`, and a column for each group.",
        shows=lambda result, expected, **_: (
            _wrong_scales(result[1], expected[1]) is not None and _wrong_scales(result[1].T, expected[1]) is None
        ),
    ),
    Mistake(
        "one_step_too_many",
        "Your scales divide the range into one step more than the codes have. What is the largest code?",
        shows=_steps_miscounted,
    ),
    Mistake(
        "zero_block_unhandled",
        "Only groups that are all zero have the wrong scale. The statement gives them one of their own.",
        shows=_scales_wrong_only(lambda block: ~block.any(axis=1)),
    ),
    Mistake(
        "floor_under_the_scales",
        "Only groups of tiny values have the wrong scale. A floor or an epsilon ruins them: replace only a scale of 0.",
        shows=_scales_wrong_only(lambda block: np.abs(block).max(axis=1) < 1e-6),
    ),
)
LARGEST_VALUE = Mistake(
    "sign_of_the_extreme",
    "The scale is wrong only where a group's largest magnitude is negative. Take magnitudes before the maximum.",
    shows=_scales_wrong_only(lambda block: -block.min(axis=1) > block.max(axis=1)),
)
RANGE_MISTAKES = (
    Mistake(
        "range_leaves_out_zero",
        "The scale is wrong only where a group's values all have one sign. Its range must be widened to take in 0.",
        shows=_scales_wrong_only(lambda block: (block > 0).all(axis=1) | (block < 0).all(axis=1)),
    ),
    Mistake("truncated", "Each wrong zero point is one too low. Round it to the nearest.", shows=_zero_points_cut),
)


def _wrong_only_where(pick: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Callable[..., bool]:
    def shows(result: np.ndarray, expected: np.ndarray, x: np.ndarray, u: np.ndarray) -> bool:
        wrong = (result != expected) & ~(np.isnan(result) & np.isnan(expected))
        return bool(wrong.any() and pick(x, u)[wrong].all())

    return shows


ROUNDING_MISTAKES = (
    Mistake("not_random", "This is rounding to the nearest: `u` plays no part in it.", gives=lambda x, u: np.rint(x)),
    Mistake(
        "chances_reversed",
        "Every value goes the other way. The nearer x is to the whole number above, the likelier it must be to go up.",
        shows=lambda result, expected, x, u: (np.abs(result - expected) == 1).all() and (np.abs(result - x) < 1).all(),
    ),
    Mistake(
        "special_values",
        "Only NaN or infinity comes out wrong. Each must stay as it is.",
        shows=_wrong_only_where(lambda x, u: ~np.isfinite(x)),
    ),
    Mistake(
        "overflow",
        "Only values too large for an integer type are wrong. Stay in floats.",
        shows=_wrong_only_where(lambda x, u: np.abs(x) >= 2**31),
    ),
    Mistake(
        "boundary_included",
        "It goes wrong only where `u` equals the distance exactly, as with a whole number and 0. That must not go up.",
        shows=_wrong_only_where(lambda x, u: u == x % 1),
    ),
    Mistake(
        "truncated",
        "Negative values are cut towards zero. The whole number below −2.25 is −3.",
        shows=lambda result, expected, x, u: (
            np.array_equal(result, np.where(x < 0, np.trunc(x), expected)) and result.dtype == expected.dtype
        ),
    ),
)

EXERCISES = (
    PythonExercise(
        id="quantize_symmetric",
        notebook=NOTEBOOK,
        marks=4,
        arguments=_matrices(lambda bits: (0, 2 ** (bits - 1) - 1)),
        compare=same_symmetric,
        may_raise=True,
        imports=("numpy",),
        cases=BLOCK_CASES,
        mistakes=(*BLOCK_MISTAKES, LARGEST_VALUE),
        hints=(
            "Start with lengths that divide. Give the groups an axis of their own, and a maximum along that axis "
            "has the shape of `scales`.",
            "A short last group can be filled up to full length and cut back afterwards. Which filler can never "
            "change a group's largest magnitude?",
            "Replace the zero scales before you divide by them, and only those: adding a small number to every scale "
            "ruins groups of tiny values. `astype` cuts towards zero, so round first.",
        ),
    ),
    PythonExercise(
        id="quantize_asymmetric",
        notebook=NOTEBOOK,
        marks=4,
        arguments=_matrices(lambda bits: (-1.5, 2**bits - 2.5)),
        compare=same_asymmetric,
        may_raise=True,
        imports=("numpy",),
        cases=BLOCK_CASES,
        mistakes=BLOCK_MISTAKES + RANGE_MISTAKES,
        hints=(
            "The groups are handled just as in `quantize_symmetric`. Copy what you need, since each answer is "
            "checked by itself.",
            "Try a group of [2, 3] by hand, and then [−3, −2]. Their ranges are 0 to 3 and −3 to 0, so their zero "
            "points are the first code and the last.",
            "With 4 bits, try [−1.5, 13.5]. The scale is 1, and both ends are ties. Stay in floats until the codes "
            "are in range, because a uint8 wraps round from 256 to 0.",
        ),
    ),
    PythonExercise(
        id="round_stochastic",
        notebook=NOTEBOOK,
        marks=2,
        arguments=values_and_chances,
        compare=same_rounding,
        imports=("numpy",),
        cases=(
            case("positive", n=4),
            case(n=8),
            case("whole", n=10),
            case("borderline", n=10),
            case("non-finite", n=10),
            case(rows=3, cols=7),
        ),
        mistakes=ROUNDING_MISTAKES,
        hints=(
            "Every result is the whole number below x, plus 0 or 1.",
            "The whole number below −2.25 is −3, and −2.25 is 0.75 above it. Which of NumPy's roundings goes that way?",
            "A comparison gives true and false, which add as 1 and 0. A whole number must stay put even when u is 0.",
        ),
    ),
)
