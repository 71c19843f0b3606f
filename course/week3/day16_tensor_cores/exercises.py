"""GEMM in FP16 on tensor cores: one MMA at a time, then behind a pipeline of copies, then tuned in Triton."""

import numpy as np

from autograder.exercises.cases import Case, case
from autograder.exercises.metrics import Budget, Metric
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed
from course.common.fp16_gemm import CUBLAS_FP16, arguments, gemm_shapes, product
from course.common.gemm import GEMM_FLOPS, GEMM_TIMED

NOTEBOOK = "week3/day16_tensor_cores"
COUNTED = case("integer", m=4096, n=4096, k=512)
# As many FMAs as 4096^3 in 128 tiles, so that no SM has a second block to run while the first waits for its copies.
FEW_TILES = case("integer", m=1024, n=2048, k=32768)
USEFUL_FMAS = COUNTED.weight
LARGEST_MMA = 16 * 16 * 16  # FMAs in one instruction

TENSOR_CORES = Metric(
    "percent of the FMAs done by tensor cores",
    lambda work: 100 * min(1.0, work.counters.tensor_core_instructions * LARGEST_MMA / USEFUL_FMAS),
    "Multiply with `mma` in CUDA C++, or with `tl.dot` on FP16 blocks in Triton.",
)


def _squares_swapped(matrix: np.ndarray) -> np.ndarray:
    """In every 16 x 16, the square below trades places with the one beside. Rows beyond the edge repeat the last."""
    rows, k = matrix.shape
    whole = np.pad(matrix, ((0, -rows % 16), (0, 0)), mode="edge")
    return whole.reshape(-1, 2, 8, k // 16, 2, 8).swapaxes(1, 4).reshape(-1, k)[:rows]


A_ACROSS_FIRST = Mistake(
    "wrong_index",
    "The second and third registers of `a` have changed places. Its 8 x 8 squares go down first, then across.",
    gives=lambda a, b: product(_squares_swapped(a), b),
)
B_MISPAIRED = Mistake(
    "wrong_index",
    "Each `mma` gets two squares of `b` that lie one above the other, and it needs two from the same 8 rows. "
    "Look at which registers of each `ldmatrix` you pass as `b0` and `b1`.",
    gives=lambda a, b: product(a, _squares_swapped(b)),
)


def beside_cublas(marks: int, target: float, techniques: tuple[Budget, ...], timed: Case = GEMM_TIMED) -> Speed:
    return Speed(
        marks=marks,
        case=timed,
        baseline=CUBLAS_FP16,
        target=target,
        techniques=techniques,
        counted=COUNTED,
        flops=GEMM_FLOPS,
    )


EXERCISES = (
    KernelExercise(
        id="mma_tile",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=80,
        marks=4,
        arguments=arguments,
        oracle=product,
        shapes=gemm_shapes(16, 8, 16),
        cases=(case("identity", m=16, n=8, k=16), case(m=16, n=8, k=32), case(m=48, n=40, k=80)),
        speed=beside_cublas(
            marks=2,
            target=0.015,
            techniques=(TENSOR_CORES.at_least(90),),
        ),
        mistakes=(A_ACROSS_FIRST,),
        hints=(
            "Find lane 6 in the picture, and write down the row and column of everything that it holds. Then write "
            "the same in terms of `group` and `member`.",
            "Keep four sums, which start at zero, across a loop that moves 16 steps along k. Each turn loads four "
            "pairs from `a` and two from `b`, and calls `mma` once. Store only after the loop.",
            "The registers of `a` go down before they go across. A row of `a` or `b` is k halves long, but a row of "
            "`c` is n. In the `identity` case, `a` counts up from 0 and `c` should repeat its first 8 columns, so a "
            "wrong value tells you which element of `a` it came from.",
        ),
    ),
    KernelExercise(
        id="gemm_pipelined",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=80,
        marks=6,
        arguments=arguments,
        oracle=product,
        shapes=gemm_shapes(1, 1, 64),
        cases=(case(m=1, n=1, k=64), case("identity", m=32, n=64, k=64), case(m=131, n=150, k=192)),
        speed=beside_cublas(
            marks=4,
            target=0.23,
            techniques=(TENSOR_CORES.at_least(90),),
            timed=FEW_TILES,
        ),
        mistakes=(A_ACROSS_FIRST, B_MISPAIRED),
        hints=(
            "Get it right with one buffer first: copy, commit, wait, barrier, multiply, barrier. That earns the marks "
            "for correctness. Then rearrange those lines as in `column_sums_kernel`.",
            "A tile is 128 rows of 8 pieces, so each of the 128 threads copies 8 pieces. For each 16 steps along k, "
            "a warp calls `ldmatrix` 4 times on the `a` tile and 4 times on the `b` tile, and then `mma` for every "
            "`sums[i][j]`. The store is that of `mma_tile`, moved to the corner of each piece and guarded.",
            "One `ldmatrix` on 16 rows of `b` serves two values of `j`. Each `mma` needs the two registers that hold "
            "the same 8 rows: which two depends on the addresses that you gave. Do not start a copy after the last "
            "pass, and remember that `warp_top` and `warp_left` apply to the shared tiles as well as to `c`.",
        ),
    ),
    KernelExercise(
        id="gemm_fp16",
        notebook=NOTEBOOK,
        language="triton",
        min_arch=80,
        marks=4,
        arguments=arguments,
        oracle=product,
        shapes=gemm_shapes(1, 1, 1),
        cases=(case("identity", m=3, n=5, k=7), case(m=131, n=270, k=75), case(m=256, n=256, k=128)),
        speed=beside_cublas(
            marks=4,
            target=0.75,
            techniques=(),
        ),
        hints=(
            "Start from your `gemm_triton`, and make it right before you make it fast. Only the addresses of `b`, the "
            "precision and the type of the store change.",
            "`tl.dot` wants its second block as BLOCK_K x BLOCK_N. Element [step, col] of that block is "
            "`b[col, step]`, so build the addresses that way round, or load rows of `b` and use `tl.trans`.",
            "Most of the speed comes from the launch. Work out the bytes of one stage from your tile sizes, see how "
            "many stages fit in `shared_limit`, and take smaller tiles if that is fewer than 3. Give a program enough "
            "warps that a thread has at most 128 sums. On an H100, also put `tl.assume` before the loop.",
        ),
    ),
)
