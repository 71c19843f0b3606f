"""GEMV at the speed of memory: a warp for each row, and 16 bytes for each load."""

from autograder.exercises.cases import case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.model import KernelExercise, Speed
from autograder.timing import BARE_READ
from course.common.gemv import GEMV_CASES, GEMV_FLOPS, GEMV_SHAPES, GEMV_TIMED, gemv, gemv_arguments
from course.common.loads import COALESCED, LOAD_WIDTH

NOTEBOOK = "week2/day08_coalesced_gemv"

EXERCISES = (
    KernelExercise(
        id="gemv_coalesced",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=GEMV_SHAPES,
        cases=(*GEMV_CASES, case("integer", m=5, k=1031)),
        speed=Speed(
            marks=3,
            case=GEMV_TIMED,
            baseline=BARE_READ,
            target=0.75,
            techniques=(COALESCED,),
            flops=GEMV_FLOPS,
            beside=(CUBLAS,),
        ),
        hints=(
            "Every thread needs two numbers: which row its warp has, and which lane it is. "
            "How many rows does a block of 256 threads cover now, and so how many blocks do you need?",
            "Think of day 4's grid-stride loop, with one warp in place of the grid and one row in place of the array.",
            "Try k = 5 by hand. Lanes 5 to 31 have no column, but `warp_sum` still needs a 0 from each of them. "
            "A warp with no row is different: all 32 of its lanes can leave together.",
        ),
    ),
    KernelExercise(
        id="gemv_vectorized",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=GEMV_SHAPES,
        cases=(*GEMV_CASES, case(m=1, k=7), case(m=4, k=6), case("integer", m=5, k=1031), case("integer", m=9, k=1028)),
        speed=Speed(
            marks=3,
            case=GEMV_TIMED,
            baseline=CUBLAS,
            target=0.85,
            techniques=(COALESCED, LOAD_WIDTH.at_least(12)),
            flops=GEMV_FLOPS,
            beside=(BARE_READ,),
        ),
        hints=(
            "First make it work for k = 100, where every row is 25 whole `float4`s. Neighbouring lanes should "
            "take neighbouring `float4`s. Then turn to the other values of k.",
            "Two things can go wrong when 4 does not divide k: a row can start between two multiples of 16 bytes, "
            "and up to three elements are left at its end. Your loop from `gemv_coalesced` minds neither.",
            "Let each warp work out how many `float4`s it may safely take from the start of its row, which can be "
            "none. A second loop takes single floats from wherever the first one stopped.",
        ),
    ),
)
