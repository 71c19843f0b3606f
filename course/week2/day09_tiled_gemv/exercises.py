"""GEMV that loads the vector once for several rows: through shared memory, and in Triton."""

from autograder.exercises.cases import case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.metrics import TRAFFIC, Metric, per
from autograder.exercises.model import KernelExercise, Speed
from autograder.timing import BARE_READ
from course.common.gemv import GEMV_CASES, GEMV_FLOPS, GEMV_SHAPES, GEMV_TIMED, gemv, gemv_arguments
from course.common.loads import COALESCED

NOTEBOOK = "week2/day09_tiled_gemv"
LONGER_THAN_SHARED_MEMORY = case("integer", m=3, k=60_001)  # 240,004 bytes; a block on an H100 can have 232,448
CASES = (*GEMV_CASES, case("integer", m=19, k=5003))
VECTOR_REUSED = Metric(
    TRAFFIC.name,
    TRAFFIC.measure,
    "The matrix accounts for 1, and the rest is the vector. Let each load of x serve four rows or more.",
).at_most(1.3)
SHARED_READS = Metric(
    "bytes read from shared memory per byte of data",
    lambda work: per(work.counters.shared_load_bytes, work.least_bytes),
    "The loop over a row should take x from shared memory.",
)

EXERCISES = (
    KernelExercise(
        id="gemv_tiled",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=GEMV_SHAPES,
        cases=(*CASES, LONGER_THAN_SHARED_MEMORY),
        speed=Speed(
            marks=3,
            case=GEMV_TIMED,
            baseline=BARE_READ,
            target=0.70,
            techniques=(COALESCED, VECTOR_REUSED, SHARED_READS.at_least(0.1)),
            flops=GEMV_FLOPS,
            beside=(CUBLAS,),
        ),
        hints=(
            "Start from `gemv_coalesced`, and put a loop over chunks round its loop over columns. "
            "A lane's sum carries on from one chunk to the next, and `warp_sum` comes once, at the end.",
            "Each thread has two jobs, with different indices. In the copy it is one of the whole block's threads. "
            "In the sum it is one of its warp's 32 lanes.",
            "Column `start + i` of the row goes with place `i` of the chunk, and the last chunk may be short. "
            "A warp with no row must skip the sum and the store, but not the copy or either barrier.",
        ),
    ),
    KernelExercise(
        id="gemv_triton",
        notebook=NOTEBOOK,
        language="triton",
        marks=4,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=GEMV_SHAPES,
        cases=CASES,
        speed=Speed(
            marks=2,
            case=GEMV_TIMED,
            baseline=CUBLAS,
            target=0.85,
            techniques=(COALESCED, VECTOR_REUSED),
            flops=GEMV_FLOPS,
            beside=(BARE_READ,),
        ),
        hints=(
            "In `column_sums` a program owns some columns and walks down the rows. What does a program own here, "
            "and which way does it walk?",
            "Write down the shape of every value. The piece of `a` has two dimensions and the piece of `x` has one. "
            "Multiply them as you would in NumPy.",
            "There are three masks: rows and columns for `a`, columns for `x`, and rows for `y`. "
            "If only the speed is missing, try pieces that are a few rows high and several hundred columns wide.",
        ),
    ),
)
