"""NVFP4: the recipe with two levels of scale, a decoder at the speed of memory, and the blocked scale layout."""

from functools import cache
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed, output
from autograder.exercises.shapes import parallel, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, exactly
from autograder.timing import BARE_COPY, Argument, Library
from course.common.nvfp4 import BLOCK, decoded, draw_codes, draw_scales
from course.common.nvfp4_quantizing import (
    compare_quantized,
    tensor,
)

NOTEBOOK = "week2/day13b_nvfp4"
ROWS, K = 8192, 12288
FP16_ROUNDOFF, FP16_SMALLEST = 2.0**-11, 2.0**-24

STORE_WIDTH = Metric(
    "bytes per thread in a store",
    lambda work: per(work.counters.global_store_bytes, 32 * work.counters.global_store_requests),
    "Most of the traffic is output. Collect a thread's values in registers, and store them together.",
)


def quantized(draw: Draw, rows: int, k: int) -> dict[str, Argument]:
    """Scales are 1 for "counting" values, and otherwise any from 0 to 448, subnormal ones included."""
    packed, scales = draw_codes(draw, rows, k), draw_scales(draw, rows, k, low=0, high=448)
    g = {"counting": 1.0, "exact": 2.0**-3, "tiny": 3e-6}.get(draw.family) or draw.rng.uniform(0.01, 10)
    if draw.family == "counting":
        packed = np.resize(np.frombuffer(bytes.fromhex("1032547698badcfe"), np.uint8), packed.shape)
        scales = np.full_like(scales, 0x38)
    out = output(rows, k, dtype=np.float16)
    return {"packed": packed, "scales": scales, "global_scale": float(np.float32(g)), "out": out}


def dequantized(packed: np.ndarray, scales: np.ndarray, global_scale: float) -> dict[str, Expected]:
    if np.frexp(global_scale)[0] != 0.5:
        value = decoded(packed, scales).astype(np.float64) * global_scale
        return {"out": Expected(value, (FP16_ROUNDOFF + 4 * FP32_ROUNDOFF) * np.abs(value) + 0.51 * FP16_SMALLEST)}
    # A power of two makes every product exact, so a large case is looked up: [scale, byte] -> two halves in a word.
    every_byte = np.tile(np.arange(256, dtype=np.uint8), (127, 1))
    every_scale = np.repeat(np.arange(127, dtype=np.uint8)[:, None], 512 // BLOCK, axis=1)
    words = (decoded(every_byte, every_scale) * global_scale).astype(np.float16).view(np.uint32)
    pairs = words[scales[..., None], packed.reshape(*scales.shape, -1)]
    return {"out": exactly(pairs.view(np.float16).reshape(len(packed), -1))}


@cache
def _torch_pairs(device: Any) -> Any:
    """Made on the first call, since a CUDA graph cannot capture the copy."""
    import torch

    values = decoded(np.arange(256, dtype=np.uint8), np.full(512 // BLOCK, 0x38))
    return torch.tensor(values.reshape(256, 2), device=device)


def torch_lookup(packed: Any, scales: Any, global_scale: float, out: Any) -> None:
    import torch

    values = _torch_pairs(packed.device)[packed.int()].view(-1, BLOCK)
    steps = scales.view(torch.float8_e4m3fn).float() * global_scale
    torch.mul(values, steps.view(-1, 1), out=out.view(-1, BLOCK))


def scale_bytes(draw: Draw, rows: int, cols: int) -> dict[str, np.ndarray]:
    """Never 0, so that a scale cannot be mistaken for padding."""
    if draw.family == "counting":
        return {"scales": (draw(rows, cols, dtype=np.int64) % 255 + 1).astype(np.uint8)}
    return {"scales": draw.integers(1, 126, rows, cols, dtype=np.uint8)}


QUANTIZE_MISTAKES = (
    Mistake(
        "zero_block_unhandled",
        "This tensor is all zeros. The statement gives it a `g` of its own, since you cannot divide by 0.",
        shows=lambda result, expected, x: not x.any() and result[2] != expected[2],
    ),
    Mistake(
        "reciprocal",
        "Your `g` is the reciprocal of the right one. It is what a decoder multiplies by.",
        shows=lambda result, expected, x: expected[2] != 1 and np.isclose(result[2] * expected[2], 1),
    ),
)


def _same_in_rows_of(size: int, result: np.ndarray, expected: np.ndarray) -> bool:
    return np.array_equal(np.sort(result.reshape(-1, size)), np.sort(expected.reshape(-1, size)))


TILE_BYTES = 128 * 4
LAYOUT_MISTAKES = (
    Mistake(
        "padded_too_far",
        "There are whole tiles too many. A size that is already a multiple of the tile needs no padding.",
        shows=lambda result, expected, scales: (
            result.size > expected.size and (scales.shape[0] % 128 == 0 or scales.shape[1] % 4 == 0)
        ),
    ),
    Mistake(
        "padding_not_zero",
        "Every scale is in its place, but the padding is not 0.",
        shows=lambda result, expected, scales: (
            result.dtype == expected.dtype and np.array_equal(np.where(expected, result, 0), expected)
        ),
    ),
    Mistake(
        "order_within_a_tile",
        "Each tile holds the right scales, in the wrong order. Look at which of band, row and column changes fastest.",
        shows=lambda result, expected, scales: (
            not np.array_equal(result, expected) and _same_in_rows_of(TILE_BYTES, result, expected)
        ),
    ),
    Mistake(
        "order_of_the_tiles",
        "Each tile is right in itself, but they come in the wrong order. They go across first, then down.",
        shows=lambda result, expected, scales: (
            not np.array_equal(result, expected)
            and sorted(result.reshape(-1, TILE_BYTES).tolist()) == sorted(expected.reshape(-1, TILE_BYTES).tolist())
        ),
    ),
)

EXERCISES = (
    PythonExercise(
        id="nvfp4_quantize",
        notebook=NOTEBOOK,
        marks=6,
        arguments=tensor,
        compare=compare_quantized,
        imports=("numpy",),
        may_raise=True,
        cases=(
            case("exact", shape=(16,)),
            case("tied", shape=(32,)),
            case(shape=(3, 48)),
            case("uneven", shape=(128,)),
            case("zero", shape=(16,)),
            case("NaN", shape=(16,)),
            case(shape=(2, 8)),
        ),
        mistakes=QUANTIZE_MISTAKES,
        hints=(
            "Write `nearest_code` first, and try it on the table of ties above. It serves for the scales as well as "
            "for the values. Then reshape to (..., K / 16, 16) and follow the recipe line by line.",
            "The nearest value changes at the midpoints between neighbours in the table, so a magnitude's code is "
            "the number of midpoints below it. `np.searchsorted` counts those.",
            "`side=` decides whether a midpoint that equals the magnitude is counted. Try both: they differ only on "
            "a tie, and one of the two is even. Divide by `E4M3[scales]`, the rounded scale, and add the sign last.",
        ),
    ),
    KernelExercise(
        id="nvfp4_dequantize",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=quantized,
        oracle=dequantized,
        shapes=(
            shapes(extremes=("tiny", "exact"), rows=parallel(300_000, 9000), k=parallel(300_000, 7000, step=BLOCK)),
        ),
        cases=(case("counting", rows=1, k=16), case(rows=3, k=48), case("tiny", rows=5, k=208), case(rows=33, k=272)),
        speed=Speed(
            marks=3,
            case=case("exact", rows=ROWS, k=K),
            baseline=BARE_COPY,
            target=0.80,
            techniques=(STORE_WIDTH.at_least(8),),
            # A thread for each group of 16 fills half of each sector at a time, and loses only a few percent.
            # One for every two groups has the same sectors, in twice the cache lines, and loses half.
            beside=(Library("torch: look up, then multiply", torch_lookup),),
            flops=ROWS * K,
        ),
        hints=(
            "K is a multiple of 16, so no two rows share a scale. Forget the rows: value v has scale v / 16.",
            "Start from the store. If thread i writes `Half8` number i, which 4 bytes does it need, and which scale?",
            "Load those bytes as one `unsigned`. Its lowest four bits are the first value, the next four the second, "
            "and so on. Fill a `Half8` in an unrolled loop, and assign it to the output whole.",
        ),
    ),
    PythonExercise(
        id="nvfp4_scale_layout",
        notebook=NOTEBOOK,
        marks=3,
        arguments=scale_bytes,
        imports=("numpy",),
        cases=(
            case("counting", rows=1, cols=3),
            case("counting", rows=2, cols=4),
            case("counting", rows=33, cols=4),
            case("counting", rows=2, cols=5),
            case(rows=129, cols=5),
        ),
        mistakes=LAYOUT_MISTAKES,
        hints=(
            "Get one full tile of 128 × 4 right first. Then add more tiles, and the padding last.",
            "A row number is three numbers in one: which tile, which band of 32 in the tile, and which row in the "
            "band. A column number is two. Which of the five changes fastest along the output, and which slowest?",
            "Either give each of the five its stride in bytes and assign to `out[offsets]`, or pad, `reshape` to "
            "five axes, `transpose` them from slowest to fastest, and flatten.",
        ),
    ),
)
