"""wgmma: a matrix descriptor, and a GEMM with one warpgroup and one pair of tiles."""

import numpy as np

from autograder.exercises.cases import case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed
from autograder.exercises.tolerance import Expected
from course.common.fp16_gemm import CUBLAS_FP16, arguments, gemm_shapes, product
from course.common.gemm import GEMM_FLOPS, GEMM_TIMED

from .descriptors import first_wrong_field

NOTEBOOK = "week6/02_wgmma"


def _bands_a_row_apart(matrix: np.ndarray, tile: int) -> np.ndarray:
    """Return the rows that are read if each band of 8 in a tile starts one row after the band before."""
    row = np.arange(len(matrix))
    return np.pad(matrix, ((0, tile), (0, 0)))[row // tile * tile + row % tile // 8 + row % 8]


def _last_instruction_alone(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    last = np.arange(a.shape[1]) >= a.shape[1] + -a.shape[1] % 64 - 16
    return product(a * last, b)


EXERCISES = (
    PythonExercise(
        id="matrix_descriptor",
        notebook=NOTEBOOK,
        marks=3,
        imports=("numpy",),
        compare=first_wrong_field,
        cases=(
            case(tile=0, swizzle=128, row=0, step=0),
            case(tile=1024, swizzle=128, row=0, step=16),
            case(tile=9216, swizzle=128, row=64, step=48),
            case(tile=2560, swizzle=64, row=8, step=16),
            case(tile=1280, swizzle=32, row=24, step=0),
            case(tile=2**24 + 3072, swizzle=128, row=0, step=32),
        ),
        hints=(
            "Work out three things in bytes first: where the part starts, how far apart its bands are, and which "
            "swizzle it has. Then pack them.",
            "For the start, pretend that there is no swizzle: so many rows down and so many halves along. A band is 8 "
            "whole rows of the tile, however few steps the instruction reads.",
            "Drop the bits that a field does not keep, shift it to its place with `<<`, and join the fields with `|`. "
            "Print `hex()` of your result beside the picture's.",
        ),
    ),
    KernelExercise(
        id="wgmma_tile",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=90,
        by_hand=("wgmma.mma_async",),
        marks=6,
        arguments=arguments,
        oracle=product,
        shapes=gemm_shapes(1, 1, 8),
        cases=(case("identity", m=32, n=32, k=64), case(m=64, n=32, k=128), case(m=131, n=45, k=200)),
        speed=Speed(
            marks=0,
            case=GEMM_TIMED,
            baseline=CUBLAS_FP16,
            counted=case("integer", m=4096, n=4096, k=512),
            flops=GEMM_FLOPS,
        ),
        mistakes=(
            Mistake(
                "wrong_stride",
                "Each band of 8 rows is read from one row below the band before. A descriptor's stride is the distance "
                "from row 0 to row 8.",
                gives=lambda a, b: product(_bands_a_row_apart(a, 64), _bands_a_row_apart(b, 32)),
            ),
            Mistake(
                "sums_replaced",
                "Only the last 16 steps are in the result, so each `wgmma` replaces the sums. Look at the operand "
                "after the two descriptors.",
                gives=_last_instruction_alone,
            ),
        ),
        hints=(
            "`describe` is your `matrix_descriptor` for one swizzle, with the row and the step already in the pointer. "
            "For the instruction, start from the one with 4 sums, and count the operands again.",
            "A pass needs one fence, then an instruction for every 16 steps, one commit and one wait. The same step "
            "goes into both descriptors. For the store, find thread 38 in the first picture.",
            "In C++, `1 << 62` overflows an `int`: shift a `uint64_t`, or write `1ull`. Every four sums are one tile "
            "of day 16, and the next four lie 8 columns to the right. In the `identity` case, a wrong value tells you "
            "which element of `a` it came from.",
        ),
    ),
)
