"""The NVFP4 GEMV at its edges, and tests that find planted bugs in it."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected
from autograder.timing import Argument
from course.common import nvfp4
from course.common.fp16 import FP16_ROUNDOFF, FP16_SMALLEST
from course.common.nvfp4_gemv import SUMMABLE_SCALES

from . import planted_bugs

NOTEBOOK = "week3/day18_validate_submit"
FP16_OVERFLOW = 65520  # halfway from the largest FP16 to 2^16
NAN_SCALES = (0x7F, 0xFF)
_SCALE_OF_ONE = 0x38
# The range of the scales, and of the global scales that keep the outputs finite under them.
RANGES = {
    "normal": ((0.125, 2.0), (0.25, 4.0)),
    "nan-scale": ((0.125, 2.0), (0.25, 4.0)),
    "subnormal-scale": ((0.0, 2.0**-6), (100.0, 1000.0)),
    "large-scale": ((256.0, 448.0), (1e-8, 1e-6)),
}
# The global scales of successive batches. These families' sums are exact, so their signs and overflows are certain.
EXACT_ALPHAS = {
    "summable": (1.0, 0.25, 2.0),
    "overflowing": (4096.0, 2048.0),
    "special-alpha": (np.inf, 0.0, np.nan, -np.inf, -2.0),
}


def _plant_nans(rng: np.random.Generator, a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> None:
    """Set NaN scales on both sides. Some are alone, and others meet zeros: as codes, or as the other side's scale."""
    (batches, m, groups), width = sfa.shape, nvfp4.BLOCK // 2
    sfa[0, 0, -1], sfa[0, 2 % m, 0] = NAN_SCALES
    a[0, 2 % m, :width] = 0
    second = 1 % batches
    sfa[second, 1 % m, 0], sfa[second, 3 % m, -1] = NAN_SCALES
    sfb[second, 0] = b[second, (groups - 1) * width :] = 0
    group = rng.integers(groups)
    sfb[2:, group] = rng.choice(NAN_SCALES)
    sfa[2:, 0, group] = a[2:, 1 % m, group * width : (group + 1) * width] = 0


def edges_arguments(draw: Draw, m: int, k: int, batches: int) -> dict[str, Argument]:
    nbytes, groups = -(-k // 2), -(-k // nvfp4.BLOCK)
    a, b = (nvfp4.draw_codes(draw, *rows, 2 * nbytes) for rows in ((batches, m), (batches,)))
    if k % 2 and not draw.shapes_only:  # the spare nibbles are never zero
        a[..., -1] |= 0x10
        b[..., -1] |= 0x10
    if draw.family in EXACT_ALPHAS:
        choose = (lambda x, shape: np.broadcast_to(x[0], shape)) if draw.shapes_only else draw.rng.choice
        sfa, sfb = (choose(SUMMABLE_SCALES, (*codes.shape[:-1], groups)) for codes in (a, b))
        alpha = np.resize(EXACT_ALPHAS[draw.family], batches)
    else:
        (low, high), alphas = RANGES[draw.family]
        sfa, sfb = (nvfp4.draw_scales(draw, *x.shape[:-1], groups * nvfp4.BLOCK, low=low, high=high) for x in (a, b))
        alpha = draw.rng.uniform(*alphas, batches)
    if draw.family == "special-alpha" and not draw.shapes_only:
        a[:, 0] = 0  # 0 x Inf
        sfa[:, -1, 0] = NAN_SCALES[0]  # NaN x 0
    if draw.family == "nan-scale" and not draw.shapes_only:
        _plant_nans(draw.rng, a, b, sfa, sfb)
    c = output(batches, m, dtype=np.float16)
    return {"a": a, "b": b, "sfa": sfa, "sfb": sfb, "alpha": alpha.astype(np.float32), "k": k, "c": c}


def _values(packed: np.ndarray, scales: np.ndarray, k: int) -> np.ndarray:
    whole = np.zeros((*scales.shape[:-1], scales.shape[-1] * nvfp4.BLOCK // 2), np.uint8)
    whole[..., : packed.shape[-1]] = packed
    return nvfp4.decoded(whole, scales)[..., :k].astype(np.float64)


@np.errstate(invalid="ignore", over="ignore")
def nvfp4_gemv_edges(
    a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray, alpha: np.ndarray, k: int
) -> dict[str, Expected]:
    """FP32 sums in any order, times `alpha`, rounded once to FP16."""
    import torch  # which `write_the_tests` cannot import: in NumPy, this function would be most of its answer

    matrix, vector, factor = (torch.tensor(x).double() for x in (_values(a, sfa, k), _values(b, sfb, k), alpha))
    terms, factor = matrix.mul(vector.unsqueeze(1)), factor.unsqueeze(1)
    value = terms.sum(2).mul(factor).numpy()
    if all(np.isin(scales, SUMMABLE_SCALES).all() for scales in (sfa, sfb)) and (np.frexp(alpha)[0] == 0.5).all():
        return {"c": Expected(value.astype(np.float16))}
    summing = (k + 2) * FP32_ROUNDOFF * terms.abs().sum(2).mul(factor.abs()).numpy()
    bound = summing + FP16_ROUNDOFF * (np.abs(value) + summing) + FP16_SMALLEST
    return {"c": Expected(np.where(np.abs(value) >= FP16_OVERFLOW, value * np.inf, value), bound)}


def _like(result: np.ndarray, expected: np.ndarray) -> bool:
    """Wherever a number is expected."""
    numbers = np.isfinite(expected)
    return np.allclose(result[numbers], expected[numbers], rtol=4 * FP16_ROUNDOFF, atol=1e-3)


def _planted(cause: str, bug: str) -> Mistake:
    """The bugs that a learner's tests must catch are also those that their kernel is likeliest to have."""

    def shows(result: np.ndarray, expected: np.ndarray, **inputs: Any) -> bool:
        def like(c: np.ndarray) -> bool:
            return np.allclose(result, c, rtol=4 * FP16_ROUNDOFF, atol=FP16_SMALLEST, equal_nan=True)

        return like(planted_bugs.gemv(inputs, bug)) and not like(planted_bugs.gemv(inputs))

    return Mistake(cause, f"The result is that of a kernel that {planted_bugs.BUGS[bug]}.", shows=shows)


def _nans_lost_beside_zeros(
    result: np.ndarray, expected: np.ndarray, sfa: np.ndarray, sfb: np.ndarray, k: int, **inputs: Any
) -> bool:
    a, b = (_values(inputs[name], np.full_like(x, _SCALE_OF_ONE), k) for name, x in (("a", sfa), ("b", sfb)))
    sums = np.add.reduceat(a * b[:, None], np.arange(0, k, nvfp4.BLOCK), axis=2)
    first, second = nvfp4.E4M3_VALUES[sfa], nvfp4.E4M3_VALUES[sfb][:, None]
    alone = np.isnan(first * second) & (sums != 0) & (first != 0) & (second != 0)
    lost = np.isnan(expected) & np.isfinite(result)
    return np.isfinite(inputs["alpha"]).all() and lost.any() and not alone[lost].any() and _like(result, expected)


EDGE_MISTAKES = (
    _planted("terms_dropped", "short group"),
    _planted("spare_nibble_counted", "spare nibble"),
    Mistake(
        "zeros_skipped",
        "A NaN scale is lost where its group adds up to zero, or meets a scale of zero. 0 × NaN is NaN: skip no group.",
        shows=_nans_lost_beside_zeros,
    ),
    Mistake(
        "nan_scale_misread",
        "A row with a NaN scale comes out as a number. The bytes 0x7F and 0xFF are NaN, and must be decoded as that.",
        shows=lambda result, expected, alpha, **_: (
            np.isfinite(alpha).all() and np.isfinite(result[np.isnan(expected)]).any() and _like(result, expected)
        ),
    ),
    Mistake(
        "alpha_inside_the_sum",
        "An infinite `alpha` gives NaN, so it multiplies parts of the sum, and +∞ meets −∞. Apply it once, at the end.",
        shows=lambda result, expected, alpha, **_: (
            np.isinf(alpha).any() and np.isnan(result[np.isinf(expected)]).any() and _like(result, expected)
        ),
    ),
)

EXERCISES = (
    KernelExercise(
        id="nvfp4_gemv_edges",
        notebook=NOTEBOOK,
        language="cuda",
        marks=8,
        arguments=edges_arguments,
        oracle=nvfp4_gemv_edges,
        shapes=(
            shapes(
                "summable",
                extremes=("nan-scale", "overflowing", "special-alpha", "large-scale", "subnormal-scale"),
                m=parallel(100_000, 7500),
                k=serial(28_000, 2300),
                batches=parallel(300, 3),
            ),
        ),
        cases=(
            case(m=2, k=16, batches=1),
            case(m=3, k=18, batches=1),
            case(m=5, k=13, batches=1),
            case(m=3, k=35, batches=3),
            case("subnormal-scale", m=9, k=40, batches=1),
            case("large-scale", m=9, k=48, batches=1),
            case("nan-scale", m=5, k=33, batches=3),
            case("overflowing", m=17, k=47, batches=2),
            case("special-alpha", m=9, k=41, batches=5),
            case("summable", m=131, k=531, batches=2),
        ),
        mistakes=EDGE_MISTAKES,
        hints=(
            "Start from day 14's kernel, and go through every `k / 2` and `k / 16` in it. Which must now round up?",
            "A group ends after 16 values or at `k`, whichever comes first, and that can be between the two nibbles "
            "of a byte. Load single bytes: a row can start at any address.",
            "NaN and Inf need no `if`. Convert scales with `float(...)`, skip no multiplication, clamp nothing, and "
            "multiply the finished FP32 sum by `alpha[batch]` just before `__float2half`.",
        ),
    ),
    PythonExercise(
        id="write_the_tests",
        notebook=NOTEBOOK,
        marks=8,
        imports=("numpy", "ml_dtypes"),
        # The answer is told only a seed, so the same tests meet every kernel, right or wrong.
        arguments=lambda draw, run: {"seed": int(draw.rng.integers(1_000_000))},
        oracle=lambda seed: None,
        compare=lambda tests, expected, seed: planted_bugs.problem(tests),
        cases=(case(run=1), case(run=2), case(run=3)),
        hints=(
            "Get one small test with random bytes to pass the right kernels first. The report then names bugs that "
            "you miss. For each, ask what an input needs for that bug to change the output.",
            "Write a helper that draws random inputs from a shape, a range of scale bytes and `alpha`. Give each "
            "extreme a test of its own: a large term hides a small one, and a NaN hides everything in its row.",
            "The tolerance is section 1's bound, with its first part multiplied by the size of `alpha`. Where the "
            "exact result is 65,520 or more in size, expect ±Inf. A rounding bug shows only in some outputs, and only "
            "where the bound is tight: use many short rows.",
        ),
    ),
)
