"""The two FP8 formats, to and from FP32. ml_dtypes is the oracle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained, Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, output
from autograder.exercises.results import difference
from autograder.exercises.shapes import parallel, shapes
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import Argument

NOTEBOOK = "week2/day12a_fp8"
FORMATS = {4: "float8_e4m3fn", 5: "float8_e5m2"}  # by exponent bits
ALL_CODES = np.arange(256, dtype=np.uint8)


def _format(exponent_bits: int) -> Any:
    import ml_dtypes  # slow to import, and every command loads this file

    return ml_dtypes.finfo(getattr(ml_dtypes, FORMATS[exponent_bits]))


FP32 = np.finfo(np.float32)


def values_of(codes: np.ndarray, exponent_bits: int) -> np.ndarray:
    return codes.view(_format(exponent_bits).dtype).astype(np.float32)


def _levels(exponent_bits: int) -> np.ndarray:
    """Every finite magnitude, from 0 up."""
    values = values_of(ALL_CODES[:128], exponent_bits)
    return values[np.isfinite(values)]


def _ties(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2


def _with_neighbours(x: np.ndarray) -> np.ndarray:
    """Each FP32 number between the one below it and the one above."""
    return np.stack([np.nextafter(x, np.float32(0)), x, np.nextafter(x, FP32.max)], axis=-1).ravel()


def _beyond(levels: np.ndarray) -> np.ndarray:
    """The largest number, the tie and the level that would follow it, and far more."""
    step = levels[-1] - levels[-2]
    return np.append(_with_neighbours(levels[-1] + step * np.array([0, 0.5, 1, 2, 100], np.float32)), [1e30, FP32.max])


# The magnitudes of each family, from the format's levels. Each is tried with both signs.
_MAGNITUDES: dict[str, Callable[[np.ndarray], Any]] = {
    "simple": lambda levels: [1, 1.5, 2, 0.25, 6, 1.3, 0.3, 100.5, 1.99],
    "representable": lambda levels: levels,
    "tiny": lambda levels: [*np.arange(45) / 4.4 * levels[1], 1e-30, FP32.smallest_normal, FP32.smallest_subnormal],
    "halfway": _ties,
    "nearly halfway": lambda levels: _with_neighbours(_ties(levels)),
    "huge": _beyond,
    "non-finite": lambda levels: [np.inf, np.nan, 1],
}


def floats(draw: Draw, exponent_bits: int, **shape: int) -> dict[str, Any]:
    if draw.family in _MAGNITUDES:
        magnitudes = np.array(_MAGNITUDES[draw.family](_levels(exponent_bits)), np.float32)
        x = np.concatenate([magnitudes, -magnitudes])
    elif draw.family == "any FP32":
        x = draw.integers(0, 2**32 - 1, *shape.values(), dtype=np.uint32).view(np.float32)
    else:
        x = draw(*shape.values())
    return {"x": x, "exponent_bits": exponent_bits}


def encoded(x: np.ndarray, exponent_bits: int) -> np.ndarray:
    """ml_dtypes does not saturate, so finite values are clamped first."""
    largest = _levels(exponent_bits)[-1]
    with np.errstate(invalid="ignore"):
        clamped = np.where(np.isfinite(x), np.clip(x, -largest, largest), x)
        return clamped.astype(_format(exponent_bits).dtype).view(np.uint8)


def same_codes(result: Any, expected: np.ndarray, x: np.ndarray, exponent_bits: int) -> str | None:
    """Bit for bit, except that any NaN code will do for a NaN."""
    if not isinstance(result, np.ndarray) or (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return difference(result, expected)
    got, right = values_of(result, exponent_bits), values_of(expected, exponent_bits)
    wrong = (result != expected) & ~(np.isnan(got) & np.isnan(right))
    if not wrong.any():
        return None
    first = np.unravel_index(np.argmax(wrong), wrong.shape)
    cause, rule = _rule(x[wrong], got[wrong], right[wrong], exponent_bits)
    message = (
        f"{float(x[first]):.9g} becomes `{_fields(result[first], exponent_bits)}` ({got[first]:g}), and should become "
        f"`{_fields(expected[first], exponent_bits)}` ({right[first]:g}) in E{exponent_bits}M{7 - exponent_bits}. "
        f"{wrong.sum():,} of {wrong.size:,} are wrong. {rule}"
    )
    return Explained(cause, message.rstrip())


def _fields(code: int, exponent_bits: int) -> str:
    bits = f"{code:08b}"
    return f"{bits[0]} {bits[1 : 1 + exponent_bits]} {bits[1 + exponent_bits :]}"


def _rule(x: np.ndarray, got: np.ndarray, right: np.ndarray, exponent_bits: int) -> tuple[str, str]:
    """The cause, and the part of the statement, that every one of these wrong codes breaks."""
    levels, size = _levels(exponent_bits), np.abs(x.astype(np.float64))
    ties, smallest_normal = _ties(levels), _format(exponent_bits).smallest_normal
    below = levels[np.searchsorted(levels, size, "right") - 1]
    beside_a_tie = np.isclose(size[:, None], ties, rtol=2**-10, atol=0).any(axis=1)
    rules = (
        (~np.isfinite(x), "special_values", "NaN stays NaN. An infinity stays one in E5M2, and becomes NaN in E4M3."),
        (size > levels[-1], "not_saturated", "A finite value that is too large saturates."),
        (np.abs(got) == np.abs(right), "sign_ignored", "The sign is always kept, even on a zero."),
        (np.isin(size, ties), "ties_not_to_even", "This is a tie, which goes to the even code."),
        (beside_a_tie, "rounded_twice", "Each is a hair from a tie, so it is rounded twice: first onto the tie."),
        (
            size < smallest_normal,
            "subnormals_misread",
            "This is in the subnormal range, where the step stops shrinking.",
        ),
        (np.abs(got) == below, "truncated", "Each is cut down to the level below it, and should go to the nearest."),
        (np.frexp(np.abs(right))[0] == 0.5, "carry_lost", "Each rounds up to a power of two: the mantissa must carry."),
    )
    return next(((cause, words) for broken, cause, words in rules if broken.all()), ("", ""))


def codes_to_decode(draw: Draw, n: int, exponent_bits: int) -> dict[str, Argument]:
    """The families come one rule at a time. "all" counts through the codes, so an index is its own code."""
    magnitudes = np.abs(values_of(ALL_CODES, exponent_bits))
    subnormal = magnitudes < _format(exponent_bits).smallest_normal
    pools = {"normal": np.isfinite(magnitudes) & ~subnormal, "subnormal": subnormal}
    if draw.family in pools:
        codes = np.resize(ALL_CODES[pools[draw.family]], n)
    else:
        codes = np.resize(ALL_CODES, n) if draw.family == "all" else draw.integers(0, 255, n, dtype=np.uint8)
    return {"codes": codes, "out": output(n), "exponent_bits": exponent_bits}


def decoded(codes: np.ndarray, exponent_bits: int) -> dict[str, Expected]:
    return {"out": exactly(values_of(codes, exponent_bits))}


def _wrong_only_for(pick: Callable[..., np.ndarray]) -> Callable[..., bool]:
    """`pick(codes, expected, exponent_bits)` chooses a kind of code."""

    def shows(result: np.ndarray, expected: np.ndarray, codes: np.ndarray, exponent_bits: int) -> bool:
        right = (result == expected) | (np.isnan(result) & np.isnan(expected))
        return bool((right | pick(codes, expected, exponent_bits)).all())

    return shows


def _exponent_field(codes: np.ndarray, exponent_bits: int) -> np.ndarray:
    return codes % 128 // 2 ** (7 - exponent_bits)


def _off_by_a_power_of_two(result: np.ndarray, expected: np.ndarray, codes: np.ndarray, exponent_bits: int) -> bool:
    normal = np.isfinite(expected) & (_exponent_field(codes, exponent_bits) > 0)
    ratios = np.unique(result[normal] / expected[normal])
    return len(ratios) == 1 and ratios[0] != 1 and np.frexp(ratios[0])[0] == 0.5


def _cut_to_a_power_of_two(result: np.ndarray, expected: np.ndarray, codes: np.ndarray, exponent_bits: int) -> bool:
    normal = np.isfinite(expected) & (_exponent_field(codes, exponent_bits) > 0)
    bare = values_of(codes & ~np.uint8(2 ** (7 - exponent_bits) - 1), exponent_bits)
    return bool((bare != expected)[normal].any() and (result == bare)[normal].all())


DECODE_MISTAKES = (
    Mistake(
        "mantissa_lost",
        "Every normal number comes out as if its mantissa were 0. In C++, `/` between two integers drops the fraction.",
        shows=_cut_to_a_power_of_two,
    ),
    Mistake(
        "sign_in_the_exponent",
        "Only negative codes are wrong, and they are far too large: the sign bit is still part of their exponent.",
        shows=lambda result, expected, codes, **_: (
            np.array_equal(result[codes < 128], expected[codes < 128], equal_nan=True)
            and (np.abs(result) > 2**15 * np.abs(expected))[(codes > 128) & np.isfinite(expected)].all()
            and np.isfinite(expected[codes > 128]).any()
        ),
    ),
    Mistake(
        "subnormals_misread",
        "Only codes with an exponent field of 0 are wrong. They have no leading 1, and the same step as a field of 1.",
        shows=_wrong_only_for(lambda codes, expected, bits: _exponent_field(codes, bits) == 0),
    ),
    Mistake(
        "special_codes_misread",
        "Only codes with the largest exponent field are wrong. In E5M2 they are an infinity and three NaNs, and in "
        "E4M3 seven ordinary numbers and one NaN; with either sign.",
        shows=_wrong_only_for(lambda codes, expected, bits: _exponent_field(codes, bits) == 2**bits - 1),
    ),
    Mistake(
        "wrong_exponent_bias",
        "Every normal number is off by the same power of two. Look at the bias.",
        shows=_off_by_a_power_of_two,
    ),
)

EXERCISES = (
    KernelExercise(
        id="fp8_decode",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=codes_to_decode,
        oracle=decoded,
        shapes=(shapes("random", n=parallel(70_000_000), exponent_bits=(4, 5)),),
        cases=(
            case(n=9, exponent_bits=4),
            case("subnormal", n=16, exponent_bits=4),
            case("all", n=256, exponent_bits=4),
            case("all", n=256, exponent_bits=5),
        ),
        mistakes=DECODE_MISTAKES,
        hints=(
            "Take the three fields out first, as `fp16_value` does. Then there are three kinds of code: special, "
            "subnormal and normal. Get the normal ones right before the others.",
            "A mask of k ones is `(1 << k) - 1`. A normal number is a whole number of steps, the mantissa with its "
            "leading 1 put back, and `ldexpf` multiplies that by the step. A subnormal has no leading 1.",
            "An exponent field of 0 has the same step as a field of 1. In E4M3, a field of 15 holds seven ordinary "
            "numbers and one NaN. In the cases with all values, `out[i]` is the value of the code i.",
        ),
    ),
    PythonExercise(
        id="fp8_encode",
        notebook=NOTEBOOK,
        marks=5,
        arguments=floats,
        oracle=encoded,
        compare=same_codes,
        imports=("numpy",),
        cases=tuple(
            case(family, exponent_bits=exponent_bits)
            for exponent_bits in FORMATS
            for family in ("simple", "representable", "tiny", "halfway", "huge", "non-finite")
        ),
        hints=(
            "Work on magnitudes, with NaN and infinity set aside, and deal with those and the sign last. "
            "Then follow the table's columns, a line of NumPy for each.",
            "An FP32 number carries its own exponent, in bits 23 to 30. Unlike `np.log2`, those bits are exact, "
            "and give no trouble at 0. One `np.maximum` on the exponent takes care of subnormals.",
            "Codes count up in order of size. Add the steps to the shifted exponent, where you might have used `|`, "
            "and the carry looks after itself. Saturating is then a limit on the code. `x < 0` misses −0.0.",
        ),
    ),
)
