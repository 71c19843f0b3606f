"""llama.cpp's Q4_K: a decoder that matches it bit for bit, and a GEMV for one to eight vectors."""

import math
from collections.abc import Callable

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, exactly
from autograder.timing import BARE_READ, Argument
from course.common import q4k
from course.common.nvfp4_gemv import ORACLE_ELEMENTS

NOTEBOOK = "week5/01_q4k"
M, K = 7168, 16384  # day 15's first shape, which has as many bytes
COUNTED_VECTORS = 4
# With these factors and x = ±1, every term is a whole number of SUMMABLE_UNIT.
SUMMABLE_UNIT = 2.0**-10
SUMMABLE_FACTORS = np.array([SUMMABLE_UNIT, 2 * SUMMABLE_UNIT])
SUMMABLE_X_SCALES = np.array([1, 2], np.float32)

INSTRUCTIONS_PER_WEIGHT = Metric(
    f"instructions per weight, with {COUNTED_VECTORS} vectors",
    lambda work: per(32 * work.counters.instructions, work.least_bytes / q4k.BYTES_PER_WEIGHT),
    "Multiply four weights at a time, and load and unpack each weight once for all of the vectors.",
)


def _factors(draw: Draw, *shape: int) -> np.ndarray:
    """d and dmin."""
    if draw.family == "summable":
        return SUMMABLE_FACTORS[draw.integers(0, 1, *shape, dtype=np.uint8)]
    if draw.family == "subnormal":
        return draw.integers(0, 1023, *shape, dtype=np.uint16).view(np.float16)
    if draw.family == "any-factor":  # every finite FP16, of either sign
        return draw.integers(0, 0x7BFF, *shape, dtype=np.uint16).view(np.float16) * draw.rng.choice([-1, 1], shape)
    return draw.rng.uniform(1e-4, 2e-3, shape)


def weights(draw: Draw, m: int, k: int) -> np.ndarray:
    """Random bytes, so that every bit of every field matters, under finite factors.

    "nibbles" has d = sc = 1 and dmin = 0, so a weight is its q. "scales" has d = q = 1 and dmin = 0, so it is its sc.
    "minimums" has d = 0 and dmin = 1, so it is minus its m.
    """
    w = draw.integers(0, 255, m, k // q4k.BLOCK * q4k.BLOCK_BYTES, dtype=np.uint8)
    if draw.shapes_only:
        return w
    blocks = w.reshape(-1, q4k.BLOCK_BYTES)
    fixed = {"nibbles": (1, 0), "scales": (1, 0), "minimums": (0, 1)}.get(draw.family)
    blocks[:, :4] = np.asarray(fixed or _factors(draw, len(blocks), 2), "<f2").view(np.uint8)
    if draw.family == "nibbles":
        blocks[:, 4:16] = 1
    if draw.family == "scales":
        blocks[:, 16:] = 0x11
    return w


def dequantize_arguments(draw: Draw, m: int, k: int) -> dict[str, Argument]:
    return {"w": weights(draw, m, k), "out": output(m, k)}


def dequantized(w: np.ndarray) -> dict[str, Expected]:
    return {"out": exactly(q4k.decoded(w))}


def gemv_arguments(draw: Draw, m: int, k: int, n: int) -> dict[str, Argument]:
    groups = (n, k // q4k.GROUP)
    if draw.family == "summable":
        x, x_scales = draw.rng.choice(np.array([-1, 1], np.int8), (n, k)), draw.rng.choice(SUMMABLE_X_SCALES, groups)
    else:
        x, x_scales = draw.integers(-128, 127, n, k, dtype=np.int8), draw.rng.uniform(0.002, 0.05, groups)
    if draw.family == "extreme":  # the largest sums that a group can have
        x = np.repeat(draw.rng.choice(np.array([-128, 127], np.int8), groups), q4k.GROUP, axis=1)
    x_scales = x_scales.astype(np.float32)
    x_sums = (x_scales * x.reshape(*groups, q4k.GROUP).sum(axis=-1)).astype(np.float32)
    return {"w": weights(draw, m, k), "x": x, "x_scales": x_scales, "x_sums": x_sums, "y": output(n, m)}


def gemv(w: np.ndarray, x: np.ndarray, x_scales: np.ndarray, x_sums: np.ndarray) -> dict[str, Expected]:
    """FP32 sums in any order. The two parts of a weight may be summed apart, so the bound counts the size of each."""
    vectors = x * np.repeat(x_scales.astype(np.float64), q4k.GROUP, axis=1)
    k = vectors.shape[1]
    whole = bool((vectors % 1 == 0).all())
    value, magnitude = np.zeros((2, len(x), len(w)))
    step = math.ceil(ORACLE_ELEMENTS / k)
    for rows in (slice(start, start + step) for start in range(0, len(w), step)):
        d, dmin, sc, m, q = q4k.fields(w[rows])
        scaled, offsets = (d * sc * q).reshape(-1, k).astype(np.float64), (dmin * m).reshape(-1, k // q4k.GROUP)
        value[:, rows] = vectors @ scaled.T - _group_sums(vectors) @ offsets.T
        magnitude[:, rows] = np.abs(vectors) @ np.abs(scaled).T + _group_sums(np.abs(vectors)) @ np.abs(offsets).T
        whole &= bool(np.isin([d, dmin], SUMMABLE_FACTORS).all())
    if whole and magnitude.max() < 2**24 * SUMMABLE_UNIT:
        return {"y": exactly(value)}
    return {"y": Expected(value, (k + 4) * FP32_ROUNDOFF * magnitude)}


def _group_sums(vectors: np.ndarray) -> np.ndarray:
    return vectors.reshape(len(vectors), -1, q4k.GROUP).sum(axis=-1)


def _changed(w: np.ndarray, **changes: Callable[[q4k.Fields], np.ndarray]) -> np.ndarray:
    parts = q4k.fields(w)
    return q4k.packed(parts._replace(**{name: change(parts) for name, change in changes.items()}))


def _in_byte_order(parts: q4k.Fields) -> np.ndarray:
    return parts.q.reshape(-1, 2, q4k.GROUP).swapaxes(1, 2).reshape(parts.q.shape)


def format_mistakes(oracle: Callable[..., dict[str, Expected]]) -> tuple[Mistake, ...]:
    """Each misreading of a super-block is the right reading of a changed one."""

    def mistake(cause: str, advice: str, **changes: Callable[[q4k.Fields], np.ndarray]) -> Mistake:
        return Mistake(cause, advice, gives=lambda w, **others: oracle(_changed(w, **changes), **others))

    cut = np.arange(q4k.GROUPS)[:, None] >= q4k.GROUPS // 2
    return (
        mistake(
            "neighbours_share_a_byte",
            "You read a byte's two nibbles as neighbours. They are 32 weights apart, in different groups.",
            q=_in_byte_order,
        ),
        mistake(
            "scale_top_bits_dropped",
            "The sc of groups 4 to 7 has only its low four bits. Its top two are in another byte.",
            sc=lambda parts: np.where(cut, parts.sc & 15, parts.sc),
        ),
        mistake(
            "minimum_top_bits_misplaced",
            "The m of groups 4 to 7 gets the top bits of their sc. Its own are in s[4] to s[7].",
            m=lambda parts: np.where(cut, parts.m & 15 | parts.sc & 48, parts.m),
        ),
        mistake("minimum_added", "You add dmin × m, and it should be subtracted.", dmin=lambda parts: -parts.dmin),
    )


def _scaled_twice(w: np.ndarray, x: np.ndarray, x_scales: np.ndarray, x_sums: np.ndarray) -> dict[str, Expected]:
    steps = gemv(_changed(w, dmin=lambda parts: 0 * parts.dmin), x, x_scales, x_sums)["y"]
    offsets = gemv(_changed(w, d=lambda parts: 0 * parts.d), x, x_scales**2, x_sums)["y"]
    return {"y": Expected(steps.value + offsets.value, steps.bound + offsets.bound)}


SCALED_TWICE = Mistake(
    "x_sums_scaled_twice", "You multiply `x_sums` by the group's scale, which it already includes.", gives=_scaled_twice
)

SUBTRACTED_TWICE = Mistake(
    "minimum_subtracted_twice",
    "Each group's minimum is subtracted twice. Two chunks share a group, and `x_sums` covers the whole of it.",
    gives=lambda w, **vectors: gemv(_changed(w, dmin=lambda parts: 2 * parts.dmin), **vectors),
)

FIRST_VECTOR = Mistake(
    "first_batch_only",
    "Every row of `y` is the first vector's result. Step through `x`, `x_scales` and `x_sums` by the vector too.",
    gives=lambda w, **vectors: gemv(w, **{name: part[[0] * len(part)] for name, part in vectors.items()}),
)

EXERCISES = (
    KernelExercise(
        id="q4k_dequantize",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=dequantize_arguments,
        oracle=dequantized,
        shapes=(
            shapes(
                extremes=("any-factor", "subnormal"),
                m=parallel(100_000, 5000),
                k=parallel(300_000, 7000, step=q4k.BLOCK),
            ),
        ),
        mistakes=format_mistakes(dequantized),
        cases=(
            case("nibbles", m=1, k=256),
            case("scales", m=1, k=256),
            case("minimums", m=1, k=256),
            case(m=3, k=512),
            case("any-factor", m=7, k=768),
        ),
        hints=(
            "K is a multiple of 256, so forget the rows: the matrix is one long run of super-blocks. A block of 256 "
            "threads can decode one of them, a weight for each thread.",
            "From a weight's place in its super-block, work out its group j, then the byte of `q` and which of its "
            "nibbles. Only then fetch sc and m. The first three cases test these one at a time, so the one that fails "
            "tells you where to look.",
            "For j of 4 or more, each number has two parts. Its low four bits are a nibble of byte j + 4. Its top "
            "two are the top two of the byte that holds the same kind of number for group j − 4, and are worth 16.",
        ),
    ),
    KernelExercise(
        id="q4k_gemv",
        notebook=NOTEBOOK,
        language="cuda",
        marks=8,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=(
            shapes(
                "summable",
                extremes=("extreme", "any-factor", "subnormal"),
                m=parallel(100_000, 7500),
                k=serial(28_000, 4900, step=q4k.BLOCK),
                n=(2, 3, 4, 6, 1, 5, 8, 7),
            ),
        ),
        mistakes=(*format_mistakes(gemv), SCALED_TWICE, SUBTRACTED_TWICE, FIRST_VECTOR),
        cases=(
            case("nibbles", m=1, k=256, n=1),
            case("scales", m=1, k=256, n=1),
            case("minimums", m=1, k=256, n=1),
            case(m=5, k=768, n=1),
            case("any-factor", m=7, k=512, n=3),
            case("summable", m=18, k=4352, n=3),
        ),
        speed=Speed(
            marks=6,
            case=case("summable", m=M, k=K, n=1),
            baseline=BARE_READ,
            target=0.70,
            counted=case("summable", m=M, k=K, n=COUNTED_VECTORS),
            techniques=(INSTRUCTIONS_PER_WEIGHT.at_most(8),),
            flops=2 * M * K,
        ),
        hints=(
            "Start with a warp for each row and one vector. If the lanes take turns over a row's chunks, then "
            "chunk c is in super-block c / 8. Which two groups does it hold, and which 16 values of each?",
            "A chunk's low nibbles and its high nibbles each meet one `int4` of `x`, and those two lie 32 bytes "
            "apart. Two lanes share each group, so take care that its minimum is subtracted once: a super-block "
            "has 8 chunks and 8 groups.",
            "For the batch, unpack first: eight masked words and three floats. Then loop over the N vectors, with a "
            "sum for each. For the last of the speed, do as on day 15: several rows for each thread, a block "
            "of threads that shares them, and launch bounds.",
        ),
    ),
)
