"""Dot products: atomics, and grid-stride loops."""

from autograder.exercises.metrics import ATOMICS_PER_MEGABYTE, LOAD_SECTORS
from autograder.exercises.model import KernelExercise, Speed
from autograder.timing import BARE_READ
from course.common.dot_product import CASES, LONGER_THAN_A_GRID, SHAPES, TIMED, TORCH_DOT, dot, dot_arguments

NOTEBOOK = "week1/day04_dot_product"
FEW_ATOMICS = (ATOMICS_PER_MEGABYTE.at_most(600),)  # one for each thread of a full H100 is about 500


EXERCISES = (
    KernelExercise(
        id="dot_atomic",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=dot_arguments,
        oracle=dot,
        shapes=SHAPES,
        cases=CASES,
        speed=Speed(marks=0, case=TIMED, baseline=BARE_READ, flops=2 * 2**26, beside=(TORCH_DOT,)),
        hints=(
            "Start from `count_positive`. What does each thread contribute now, and which threads contribute?",
            "If n = 1 passes and n = 33 fails, updates are being lost. If even n = 1 fails, "
            "ask what `out` held before the first thread added to it.",
            "`atomicAdd` takes an address, so `out[0]` will not compile as its first argument. "
            "Clearing belongs in the launcher, before the launch.",
        ),
    ),
    KernelExercise(
        id="dot_grid_stride",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=dot_arguments,
        oracle=dot,
        shapes=SHAPES,
        cases=(*CASES, LONGER_THAN_A_GRID),
        speed=Speed(
            marks=2,
            case=TIMED,
            baseline=BARE_READ,
            target=0.22,
            techniques=(*FEW_ATOMICS, LOAD_SECTORS.at_most(5)),  # a cache hides strided loads from the clock
            flops=2 * 2**26,
            beside=(TORCH_DOT,),
        ),
        hints=(
            "Which of a thread's additions does any other thread need to see?",
            "Give each thread a running total in a local `float`. C++ does not start it at zero for you. "
            "The loop touches only that, and `out` is touched once.",
            "Read the number of blocks for each SM off the plot above. If short cases pass and a longer one fails, "
            "look at the loop's step: too small a step counts elements twice, and too large a one skips some.",
        ),
    ),
)
