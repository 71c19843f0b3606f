"""GEMM by reuse: tiles in shared memory, patches in registers, and both at once in Triton."""

from autograder.exercises.cases import case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.metrics import Budget, Metric
from autograder.exercises.model import KernelExercise, Speed
from course.common.gemm import GEMM_CASES, GEMM_COUNTED, GEMM_FLOPS, GEMM_SHAPES, GEMM_TIMED, gemm, gemm_arguments

NOTEBOOK = "week2/day10_tiled_gemm"
CASES = (*GEMM_CASES, case(m=131, n=150, k=41))  # more than one tile each way, up to tiles of 128
# The multiply-adds that the product needs, not those that the answer does: spare ones must not improve a ratio.
USEFUL_FMAS = GEMM_COUNTED.weight

GLOBAL_BYTES = Metric(
    "bytes loaded from global memory per FMA",
    lambda work: work.counters.global_load_bytes / USEFUL_FMAS,
    "A block with a T x T tile of c should need 8 / T. Fetch each value once for the whole block, or enlarge the tile.",
)
SHARED_FLOATS = Metric(
    "floats read from shared memory per FMA",
    lambda work: work.counters.shared_load_bytes / 4 / USEFUL_FMAS,
    "A thread with a P x P patch of c should need 2 / P. Read each value into a register once, or enlarge the patch.",
)


def beside_cublas(marks: int, target: float, techniques: tuple[Budget, ...]) -> Speed:
    return Speed(
        marks=marks,
        case=GEMM_TIMED,
        baseline=CUBLAS,
        target=target,
        techniques=techniques,
        counted=GEMM_COUNTED,
        flops=GEMM_FLOPS,
    )


EXERCISES = (
    KernelExercise(
        id="gemm_tiled",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=GEMM_SHAPES,
        cases=GEMM_CASES,
        speed=beside_cublas(
            marks=2,
            target=0.13,
            techniques=(GLOBAL_BYTES.at_most(0.6),),
        ),
        hints=(
            "A thread has two jobs in each pass: it fetches one element of each tile for the whole block, and then it "
            "adds to its own sum. Work out the indices of the two jobs separately.",
            "In the NumPy version, which elements of `a` and `b` land at `[y, x]` of the two tiles? Thread (x, y) "
            "fetches those. One barrier keeps readers from starting early. What holds back the next pass?",
            "The two fetches need different conditions, since one can run off the bottom of `a` or its right edge, and "
            "the other off those of `b`. A thread with no element of `c` may still have one to fetch, so do not "
            "`return` early: guard only the final store.",
        ),
    ),
    KernelExercise(
        id="gemm_registers",
        notebook=NOTEBOOK,
        language="cuda",
        marks=6,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=GEMM_SHAPES,
        cases=CASES,
        speed=beside_cublas(
            marks=4,
            target=0.5,
            techniques=(GLOBAL_BYTES.at_most(0.2), SHARED_FLOATS.at_most(0.6)),
        ),
        hints=(
            "Start from your `gemm_tiled` with a tile of 16, and change one part at a time: the fetch, the sums, the "
            "store. With a patch of 1 the new kernel should be the old one, which makes a good first test.",
            "Fetching and summing divide the tiles differently. To fetch, the block's 16 x 16 threads step over a tile "
            "one 16 x 16 square at a time, as in the picture. To sum, each thread reads only its patch's rows of the "
            "`a` tile and its columns of the `b` tile.",
            "For each of a pass's 16 steps, copy your P values from each tile into two small arrays, then run two "
            "nested loops over them. The grid counts tiles of 16 P, not of 16, and each of the P x P stores needs a "
            "bounds check of its own.",
        ),
    ),
    KernelExercise(
        id="gemm_triton",
        notebook=NOTEBOOK,
        language="triton",
        marks=4,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=GEMM_SHAPES,
        cases=CASES,
        speed=beside_cublas(
            marks=2,
            target=0.65,
            techniques=(GLOBAL_BYTES.at_most(0.2),),
        ),
        hints=(
            "Follow the NumPy function `tile_of_c` from the start of the notebook: zeros, a loop along k, two slices "
            "and a product. Each slice becomes a `tl.load` of a 2-D block of addresses.",
            "You need three ranges of offsets: the tile's rows, its columns, and this pass's steps along k. The steps "
            "run across the block of `a` and down the block of `b`.",
            "Each of the three masks joins two conditions, each in brackets, with `&`. Both loads need `other=0.0`. "
            "If results are right to only three or four digits, look at the arguments of `tl.dot`.",
        ),
    ),
)
