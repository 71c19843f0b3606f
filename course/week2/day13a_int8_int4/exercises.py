"""Integer weights: packing two to a byte, dp4a, and decoding on load."""

from dataclasses import replace
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import FP32_ROUNDOFF, Expected, rounded
from autograder.timing import BARE_READ, Argument, Library
from course.common.loads import LOAD_WIDTH

NOTEBOOK = "week2/day13a_int8_int4"
GROUP = 32  # the INT4 weights that share a scale
SIZE = 8192
ROWS_AT_ONCE = 128  # the oracle of a large matrix decodes it a slice at a time

WIDER_THAN_BYTES = replace(
    LOAD_WIDTH,
    advice="A load of one byte costs an instruction just as a load of 16 does. Read the matrix and the vector through "
    "wider pointers.",
).at_least(3)


def nibble_values(draw: Draw, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    if draw.family == "counting":
        return {"q": (draw(*shape, dtype=np.int64) % 16 - 8).astype(np.int8)}
    q = draw.integers(0 if draw.family == "positive" else -8, 7, *shape, dtype=np.int8)
    if draw.family in ("too large", "too small"):
        q.flat[draw.rng.integers(q.size)] = 8 if draw.family == "too large" else -9
    return {"q": q}


def int8_operands(draw: Draw, m: int, k: int) -> dict[str, Argument]:
    """With "extreme" or "highest" values, every product is about as large as it can be, and all have one sign."""
    low, high = {"extreme": (-128, -127), "highest": (126, 127)}.get(draw.family, (-128, 127))
    return {
        "a": draw.integers(low, high, m, k, dtype=np.int8),
        "scales": draw(m, family="positive") / 64,
        "x": draw.integers(low, high, k, dtype=np.int8),
        "x_scale": float(np.float32(draw.rng.uniform(0.01, 0.05))),
        "y": output(m),
    }


def int8_product(a: np.ndarray, scales: np.ndarray, x: np.ndarray, x_scale: float) -> dict[str, Expected]:
    sums = np.einsum("mk,k->m", a, x, dtype=np.int64)
    return {"y": rounded(sums * scales.astype(np.float64) * x_scale, 4)}


def int4_operands(draw: Draw, m: int, k: int) -> dict[str, Argument]:
    """With "integer" values the scales are whole numbers too, so that every sum is exact."""
    if draw.shapes_only:
        scales = draw(m, k // GROUP, dtype=np.float16)
    else:
        scales = np.abs(draw(m, k // GROUP)) if draw.family == "integer" else draw(m, k // GROUP, family="positive") / 8
    return {
        "packed": draw.integers(0, 255, m, k // 2, dtype=np.uint8),
        "scales": scales.astype(np.float16, copy=False),
        "x": draw(k),
        "y": output(m),
    }


def int4_product(packed: np.ndarray, scales: np.ndarray, x: np.ndarray) -> dict[str, Expected]:
    signed = np.array([*range(8), *range(-8, 0)], dtype=np.float64)
    pairs = np.stack([np.tile(signed, 16), np.repeat(signed, 16)], axis=-1)  # the two weights of each byte
    groups, factors = x.astype(np.float64).reshape(-1, GROUP), scales.astype(np.float64)

    def product(table: np.ndarray, vector: np.ndarray) -> np.ndarray:
        slices = (packed[start : start + ROWS_AT_ONCE] for start in range(0, len(packed), ROWS_AT_ONCE))
        sums = [np.einsum("mgk,gk->mg", table.take(rows, axis=0).reshape(-1, *vector.shape), vector) for rows in slices]
        return (np.concatenate(sums) * factors).sum(axis=1)

    whole = not (groups % 1).any() and not (factors % 1).any()
    if whole and 8 * factors.max() * np.abs(groups).sum() < 2**24:
        return {"y": Expected(product(pairs, groups))}
    # An answer may decode to 0..15 and subtract the offset at the end, so even a weight of 0 gets its share.
    magnitude = product(np.abs(pairs) + 8, np.abs(groups))
    return {"y": Expected(product(pairs, groups), (x.size + 2) * FP32_ROUNDOFF * magnitude)}


def torch_convert_first(a: Any, scales: Any, x: Any, x_scale: float, y: Any) -> None:
    import torch

    torch.mul(torch.mv(a.float(), x.float()), scales * x_scale, out=y)


PACKING_MISTAKES = (
    Mistake(
        "sign_bits_not_masked",
        "Wherever the low nibble is negative, the high one comes out as 15. A negative byte's upper bits are all set.",
        shows=lambda result, expected, q: np.array_equal(
            result, np.where(expected % 16 > 7, expected | 0xF0, expected)
        ),
    ),
    Mistake(
        "offset_binary",
        "Your nibbles are the values plus 8. This format is two's complement, where 0 is 0 and −1 is 15.",
        shows=lambda result, expected, q: np.array_equal(result, expected ^ 0x88),
    ),
)

EXERCISES = (
    PythonExercise(
        id="int4_pack",
        notebook=NOTEBOOK,
        marks=3,
        arguments=nibble_values,
        imports=("numpy",),
        may_raise=True,
        cases=(
            case("positive", shape=(2,)),
            case("counting", shape=(16,)),
            case(shape=(3, 6)),
            case(shape=(2, 3)),
            case("too large", shape=(4,)),
        ),
        mistakes=PACKING_MISTAKES,
        hints=(
            "Work out `[1, 2]` and `[-1, 2]` on paper first. They should give 0x21 and 0x2F.",
            "A slice with a step of 2 on the last axis gives you all the even elements, and another all the odd ones.",
            "As a byte, −1 is 0xFF. Unless you clear its upper four bits, they overwrite its neighbour. "
            "Check the range while the values are still signed.",
        ),
    ),
    KernelExercise(
        id="gemv_int8",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=int8_operands,
        oracle=int8_product,
        shapes=(
            shapes(
                "normal", extremes=("extreme", "highest"), m=parallel(300_000, 9000), k=serial(131_056, 5000, step=16)
            ),
        ),
        cases=(case(m=1, k=16), case(m=5, k=48), case(m=33, k=1040), case("extreme", m=3, k=2048)),
        speed=Speed(
            marks=3,
            case=case(m=SIZE, k=SIZE),
            baseline=BARE_READ,
            target=0.75,
            techniques=(WIDER_THAN_BYTES,),
            beside=(Library("torch: to FP32, then cuBLAS", torch_convert_first),),
            flops=2 * SIZE**2,
        ),
        hints=(
            "Keep the shape of day 8's kernel: a warp for each row, and lanes that take turns along it. "
            "What changes is how much a lane takes in one turn, and the type of its sum.",
            "View the row and the vector through `const int4*`. Each then has K / 16 elements. Copy one of each "
            "into variables, whose four fields `__dp4a` can take as they are.",
            "Find the row's start in bytes before you cast the pointer. Stay in `int` through `warp_sum`, and "
            "multiply by both scales only in the lane that stores.",
        ),
    ),
    KernelExercise(
        id="gemv_int4",
        notebook=NOTEBOOK,
        language="triton",
        marks=5,
        arguments=int4_operands,
        oracle=int4_product,
        shapes=(
            shapes(
                "integer",
                extremes=("wide-range", "normal"),
                m=parallel(300_000, 9000),
                k=serial(300_000, 5000, step=GROUP),
            ),
        ),
        cases=(case("one-hot", m=1, k=32), case("integer", m=3, k=64), case(m=9, k=96), case("integer", m=17, k=1056)),
        speed=Speed(marks=0, case=case("integer", m=SIZE, k=SIZE), baseline=BARE_READ, flops=2 * SIZE**2),
        hints=(
            "Start from your `gemv_triton`, and let the columns of a block count bytes. A row has K / 2 of them.",
            "You need not put the weights back in order. The low nibbles meet the even elements of `x`, the high "
            "nibbles meet the odd ones, and a sum does not care which come first.",
            "Byte j of a row belongs to group j // 16. Convert the bytes with `.to(tl.int32)` before you make them "
            "signed, since a uint8 cannot go below zero, and the scales with `.to(tl.float32)`.",
        ),
    ),
)
