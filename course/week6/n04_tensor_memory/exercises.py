"""GEMM in FP16 on a B200: one tile with every tcgen05 instruction written out, then a pipeline of wrappers."""

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.timing import Argument
from course.common.blackwell import STAGES_IN_FLIGHT, bytes_loaded
from course.common.fp16_gemm import arguments, product

NOTEBOOK = "week6/04_tensor_memory"
COUNTED = case("integer", m=2048, n=2048, k=512)
MMA_K, PASS_K, BAND = 16, 64, 8

ON_TCGEN05 = Metric(
    "percent of the multiply-adds done by tcgen05.mma",
    lambda work: 100 * min(1.0, work.counters.tcgen05_multiply_adds / COUNTED.weight),
    "Multiply with `mma_fp16`.",
)
LOADED = bytes_loaded(COUNTED.weight, "Enlarge the tile of c, so that each byte of a and b serves more sums.")


def tile_arguments(draw: Draw, n: int) -> dict[str, Argument]:
    return arguments(draw, 128, n, PASS_K)


def _first_steps(x: np.ndarray) -> np.ndarray:
    """In each pass, every MMA gets the first one's steps."""
    return x.reshape(len(x), -1, PASS_K // MMA_K, MMA_K)[:, :, :1].repeat(PASS_K // MMA_K, axis=2).reshape(x.shape)


def _only_first_band_right(result: np.ndarray, expected: np.ndarray, a: np.ndarray, b: np.ndarray) -> bool:
    is_right = np.isclose(result, expected, rtol=1e-2, atol=1e-2)[:, :BAND]
    return bool(is_right[:BAND].all() and not is_right[BAND : 2 * BAND].any())


MISTAKES = (
    Mistake(
        "overwrites_sums",
        "The result is that of the last MMA alone. Only the very first MMA should replace the sums.",
        gives=lambda a, b: product(a[:, -MMA_K:], b[:, -MMA_K:]),
    ),
    Mistake(
        "wrong_index",
        "All four MMAs read the same 16 steps of the tiles. Each one's descriptors start 32 bytes further on.",
        gives=lambda a, b: product(_first_steps(a), _first_steps(b)),
    ),
)
WRONG_STRIDE = Mistake(
    "wrong_stride",
    "The first 8 rows are right, and those below them are not. Look at the stride from one band of 8 rows to the next.",
    shows=_only_first_band_right,
)
LAST_PASS_ONLY = Mistake(
    "overwrites_sums",
    "The result is that of the last pass alone. The first MMA of a later pass must add to the sums.",
    gives=lambda a, b: product(a[:, -PASS_K:], b[:, -PASS_K:]),
)

EXERCISES = (
    KernelExercise(
        id="tcgen05_tile",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=100,
        marks=5,
        arguments=tile_arguments,
        oracle=product,
        shapes=(shapes("integer", n=parallel(256, step=8)),),
        cases=(case("identity", n=8), case("identity", n=64), case(n=72), case("integer", n=256)),
        by_hand=("tcgen05.alloc", "tcgen05.mma", "tcgen05.commit", "tcgen05.ld", "tcgen05.wait::ld", "tcgen05.dealloc"),
        mistakes=(*MISTAKES, WRONG_STRIDE),
        hints=(
            "Take the allocation, the load and the freeing from `scratch_kernel`, and the MMA and its commit from "
            "`one_mma_kernel`. Then go through their operands one at a time, and ask what is different here.",
            "A row is now 128 bytes, which changes the matrix descriptor's stride and its swizzle. N comes from `n`. "
            "K = 64 is four MMAs into the same columns, and their descriptors differ only in where they start.",
            "Allocating 256 columns suits every n. Shift a 64-bit number, as in `2ull << 61`. MMA number i starts at "
            "`&a_tile[0][16 * i]`, and adds unless it is the first. In the `identity` cases, c should repeat the "
            "first n columns of `a`, which counts up from 0.",
        ),
    ),
    KernelExercise(
        id="gemm_blackwell",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=100,
        marks=6,
        arguments=arguments,
        oracle=product,
        shapes=(
            shapes("integer", m=parallel(70_000, 2400), n=parallel(70_000, 2900, step=8), k=serial(8192, 700, step=64)),
        ),
        cases=(
            case(m=1, n=8, k=64),
            case("identity", m=128, n=64, k=64),
            case(m=37, n=24, k=128),
            case("integer", m=70, n=40, k=640),
            case(m=131, n=264, k=128),
        ),
        speed=Speed(marks=3, case=COUNTED, techniques=(ON_TCGEN05.at_least(90), LOADED.at_most(25), STAGES_IN_FLIGHT)),
        mistakes=(*MISTAKES, LAST_PASS_ONLY),
        hints=(
            "Write five pieces in this order: the setup, the producer, the multiplier, the epilogue and the freeing. "
            "The producer is that of your `gemm_hopper`. The others are your `tcgen05_tile`, with wrappers.",
            "Every mbarrier counts one arrival. The multiplier waits for `full`, starts four MMAs, and commits them "
            "to that stage's `empty`. After its loop it commits once more, to `done`, for which warps 0 to 3 wait.",
            "Only the very first MMA of the block has `add` false. A thread whose row is beyond m must still call "
            "`tmem_load` with its warp, and skips only the store. No thread may return early: all meet at a last "
            "barrier, and then one whole warp frees the columns.",
        ),
    ),
)
