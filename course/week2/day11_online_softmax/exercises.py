"""Softmax: subtract the maximum, then find the maximum and the sum in one pass."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, FP32_SMALLEST_NORMAL, Expected
from autograder.timing import BARE_COPY, Argument, Library

NOTEBOOK = "week2/day11_online_softmax"
LARGEST_LOGIT = 10_000
UNDERFLOW = 104  # exp of minus this is 0 in FP32
ORACLE_ELEMENTS = 1 << 17  # in float64 at a time, so that they stay in the CPU's cache
EMPTY = (-math.inf, 0.0)
CASES = (
    case(rows=1, cols=1),
    case(rows=2, cols=5),
    case("huge", rows=3, cols=33),
    case("negative", rows=3, cols=37),
    case("masked", rows=4, cols=100),
    case("spiked", rows=2, cols=1025),
    case("towering", rows=24, cols=5999),
    case("level", rows=133, cols=1101),
)
TRIPS = Metric(
    "trips to memory per element",
    lambda work: per(work.counters.global_load_bytes + work.counters.global_store_bytes, work.least_bytes / 2),
    "Each read and each write of a row is a trip. Count yours, and look for two passes that can be one.",
)


def _far_from_zero(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One offset a row, so large that exp overflows with it and gives 0 with its negative."""
    return rng.uniform(200, LARGEST_LOGIT - 10, (len(x), 1)).astype(np.float32)


def _masked(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows take turns: all masked but the last element; a masked first half; a masked second half; a random half."""
    rows, cols = x.shape
    col = np.arange(cols)
    scattered = (rng.random(cols) < 0.5) & (col != rng.integers(cols))
    masks = np.array([col < cols - 1, col < cols // 2, col > cols // 2, scattered])
    return np.where(masks[np.arange(rows) % len(masks)], -np.inf, x)


def _spiked(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One element has about half of each row's weight, so leaving it out shows. In the first row it is the last."""
    rows, cols = x.shape
    x[np.arange(rows), [cols - 1, *rng.integers(cols, size=rows - 1)]] = math.log(cols) + 0.5
    return x


def _towering(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One element of each row is so far above the rest that exp overflows if the maximum has missed it."""
    x[np.arange(len(x)), rng.integers(x.shape[1], size=len(x))] = 200
    return x


# Each reshapes normal values.
_LOGITS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "huge": lambda x, rng: x + _far_from_zero(x, rng),
    "negative": lambda x, rng: x - _far_from_zero(x, rng),
    "rising": lambda x, rng: np.sort(30 * x),  # every element is a new maximum
    "masked": _masked,
    "spiked": _spiked,
    "towering": _towering,
    # Each row at its own height, from where exp underflows to where it overflows: a shortcut is wrong at some.
    "level": lambda x, rng: x / 8 + np.linspace(-108, 90, len(x), dtype=np.float32)[:, None],
    "lowest": lambda x, rng: _masked(np.abs(x) - LARGEST_LOGIT, rng),
    "highest": lambda x, rng: _towering(_masked(x, rng), rng) + np.float32(LARGEST_LOGIT - 200),
}


def softmax_arguments(draw: Draw, rows: int, cols: int) -> dict[str, Argument]:
    if draw.family in _LOGITS and not draw.shapes_only:
        x = _LOGITS[draw.family](draw(rows, cols, family="normal"), draw.rng)
    else:
        x = draw(rows, cols)
    return {"x": x, "out": output(rows, cols)}


def softmax(x: np.ndarray) -> dict[str, Expected]:
    """Computed in float64 and kept in FP32, a few rows at a time.

    The bound is relative, so zeros never pass. An exponent's rounding is multiplied by its size, which is up to 104
    before the result underflows, or as large as the maximum in a form such as exp(x - logsumexp(x)).
    """
    rows, cols = x.shape
    largest = x.max(axis=1, keepdims=True)
    value = np.empty_like(x)
    step = math.ceil(ORACLE_ELEMENTS / cols)
    for some in (slice(start, start + step) for start in range(0, rows, step)):
        weights = np.exp(np.subtract(x[some], largest[some], dtype=np.float64))
        value[some] = weights / weights.sum(axis=1, keepdims=True)
    roundings = 4 * (UNDERFLOW + np.abs(largest)) + cols / 4
    bound = value * (roundings * FP32_ROUNDOFF)
    bound += FP32_SMALLEST_NORMAL
    return {"out": Expected(value, bound)}


def torch_softmax(x: Any, out: Any) -> None:
    import torch

    torch.softmax(x, 1, out=out)


TORCH_SOFTMAX = Library("torch.softmax", torch_softmax)


def _padded_with_zeros(x: np.ndarray) -> dict[str, Expected]:
    cols = x.shape[1]
    padded = softmax(np.pad(x, ((0, 0), (0, 2 ** (cols - 1).bit_length() - cols))))["out"]
    return {"out": Expected(padded.value[:, :cols], np.asarray(padded.bound)[:, :cols])}


def _only_the_sum_is_wrong(result: np.ndarray, expected: np.ndarray, direction: int) -> bool:
    """Each row has the right proportions, and adds up to more than 1 (`direction` 1) or to less (-1)."""
    sums = result.sum(axis=1, keepdims=True)
    excess = direction * (sums - 1)
    one_factor = len(sums) > 1 and np.ptp(sums) < 1e-4
    in_proportion = np.allclose(result / sums, expected, rtol=1e-3, atol=FP32_SMALLEST_NORMAL)
    return bool(in_proportion and not one_factor and excess.min() > -1e-3 and excess.max() > 1e-3)


def _fails_when_all_negative(result: np.ndarray, expected: np.ndarray, x: np.ndarray) -> bool:
    return bool(x.max() < -UNDERFLOW and not (result > 0).any())


def _nan_without_overflow(result: np.ndarray, expected: np.ndarray, x: np.ndarray) -> bool:
    only_nan = np.isnan(result).any() and not np.isinf(result).any()
    return bool(only_nan and np.abs(x[np.isfinite(x)]).max() < UNDERFLOW / 2)


SOFTMAX_MISTAKES = (
    Mistake(
        "maximum_includes_zero",
        "These logits are all far below 0, and every weight has underflowed. The maximum that you subtract is 0: "
        "it starts from 0, or padding of 0 takes part in it.",
        shows=_fails_when_all_negative,
    ),
    Mistake(
        "masked_entries_count",
        "A logit of −∞ must get a weight of exactly 0, and yours gets more.",
        shows=lambda result, expected, x: (result[np.isinf(x)] > 0).any() and np.allclose(result, expected),
    ),
    Mistake(
        "padding_counts",
        "The result is the softmax of each row with zeros added up to a power of two. The padding must have no weight.",
        gives=_padded_with_zeros,
    ),
    Mistake(
        "not_normalised",
        "The weights have the right proportions, but are not divided by their sum.",
        shows=lambda result, expected, x: any(
            np.allclose(result * expected.max(axis=1, keepdims=True) ** power, expected, rtol=1e-3) for power in (1, 2)
        ),
    ),
    Mistake(
        "terms_dropped",
        "Each row has the right proportions but adds up to more than 1, so the sum that you divide by misses terms.",
        shows=lambda result, expected, x: _only_the_sum_is_wrong(result, expected, 1),
    ),
)
ONLINE_MISTAKES = (
    Mistake(
        "sums_not_rescaled",
        "Each row has the right proportions but adds up to less than 1, so the sum that you divide by is too large. "
        "A sum must shrink whenever the maximum that it is relative to grows.",
        shows=lambda result, expected, x: _only_the_sum_is_wrong(result, expected, -1),
    ),
    Mistake(
        "empty_summaries_meet",
        "These logits are too small to overflow. So the NaN is most likely −∞ − (−∞), from two summaries that have "
        "seen nothing, or only masked logits.",
        shows=_nan_without_overflow,
    ),
)
MERGE_MISTAKES = (
    Mistake(
        "sums_not_rescaled",
        "The sums are added as they are. The one with the smaller maximum must be converted to the larger, "
        "whether it comes first or second.",
        shows=lambda result, expected, a, b: result[0] == expected[0] and math.isclose(result[1], a[1] + b[1]),
    ),
    Mistake(
        "empty_summaries_meet",
        "Both summaries are empty, and −∞ − (−∞) is NaN.",
        shows=lambda result, expected, a, b: a[0] == b[0] == -math.inf and math.isnan(result[1]),
    ),
)

LARGE_LOGITS = ("spiked", "masked", "rising", "negative")
EXTREME_LOGITS = ("lowest", "highest")

EXERCISES = (
    KernelExercise(
        id="softmax_stable",
        notebook=NOTEBOOK,
        language="triton",
        marks=4,
        arguments=softmax_arguments,
        oracle=softmax,
        shapes=(
            shapes(*LARGE_LOGITS, extremes=EXTREME_LOGITS, rows=parallel(100_000, 5000), cols=serial(16_384, 6000)),
        ),
        cases=CASES,
        speed=Speed(
            marks=2,
            case=case("spiked", rows=8192, cols=8192),
            baseline=TORCH_SOFTMAX,
            target=1.3,
            techniques=(TRIPS.at_most(2.2),),
            beside=(BARE_COPY,),
        ),
        mistakes=SOFTMAX_MISTAKES,
        hints=(
            "Start from `centre_kernel`: one load, some arithmetic on the whole row, one store.",
            "The places beyond the end of the row take part in `tl.max` and in `tl.sum`. They must change neither.",
            "`other=0.0` beats every logit of a negative row, and adds exp(0 − m) to the sum. "
            "Which value loses every comparison, and has an exponential of 0? Section 2 used it.",
        ),
    ),
    PythonExercise(
        id="online_softmax_merge",
        notebook=NOTEBOOK,
        marks=3,
        imports=("numpy",),
        cases=(
            case(a=(2.0, 1.5), b=(2.0, 1.25)),
            case(a=(3.0, 1.5), b=(1.0, 2.0)),
            case(a=(1.0, 2.0), b=(3.0, 1.5)),
            case(a=(1000.0, 1.0), b=(1001.0, 1.0)),
            case(a=(-5.0, 3.0), b=(-900.0, 2.0)),
            case(a=EMPTY, b=(-7.0, 2.0)),
            case(a=EMPTY, b=EMPTY),
        ),
        mistakes=MERGE_MISTAKES,
        hints=(
            "The two sums are in different units, like prices in two currencies. Convert them before you add.",
            "The new maximum is the larger of the two. The loop in section 5 converts one sum to a new maximum; "
            "here either of them may need it.",
            "Work out your formula by hand for two empty summaries. What is −∞ − (−∞)? "
            "That one case needs a line of its own.",
        ),
    ),
    KernelExercise(
        id="softmax_online",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=softmax_arguments,
        oracle=softmax,
        shapes=(
            shapes(
                *LARGE_LOGITS, extremes=EXTREME_LOGITS, rows=parallel(100_000, 2400), cols=serial(1_100_000, 20_000)
            ),
        ),
        cases=(*CASES, case("rising", rows=2, cols=2500), case("masked", rows=2, cols=60_001)),
        speed=Speed(
            marks=3,
            case=case("spiked", rows=512, cols=131_072),
            baseline=TORCH_SOFTMAX,
            target=1.0,
            techniques=(TRIPS.at_most(3.2),),
            beside=(BARE_COPY,),
        ),
        mistakes=SOFTMAX_MISTAKES + ONLINE_MISTAKES,
        hints=(
            "Start from `three_pass_kernel`. Its first two loops become one, and so do its two trees. A row can now "
            "have any length, so each thread must stop at `cols`.",
            "A single element x is a piece of the row too, with the summary (x, 1). "
            "So one `merge` serves both the loop and the tree.",
            "NaN on a short or masked row means that two empty summaries met: with 5 columns, most threads have "
            "seen nothing. A race on `summaries[0]` means that a thread read the result before the tree had finished.",
        ),
    ),
)
