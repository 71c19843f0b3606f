"""Shared memory: bank conflicts, tree reductions and races."""

import numpy as np

from autograder.exercises.cases import case
from autograder.exercises.metrics import ATOMICS_PER_THREAD, BANK_CONFLICTS
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import BARE_COPY, BARE_READ
from course.common import dot_product as dots
from course.common import transpose as transposes

NOTEBOOK = "week1/day06_shared_memory"


def running_totals(x: np.ndarray) -> dict[str, Expected]:
    up_to_each_column = np.triu(np.ones((x.shape[1], x.shape[1])))
    return {"out": sum_of_products(x, up_to_each_column)}


EXERCISES = (
    KernelExercise(
        id="transpose_padded",
        notebook=NOTEBOOK,
        language="cuda",
        marks=2,
        arguments=transposes.transpose_arguments,
        oracle=transposes.transposed,
        shapes=transposes.SHAPES,
        cases=transposes.CASES,
        speed=Speed(
            marks=4,
            case=transposes.TIMED,
            baseline=BARE_COPY,
            target=0.70,
            techniques=(*transposes.COALESCED, BANK_CONFLICTS.at_most(0.5)),
            beside=(transposes.TORCH_TRANSPOSE,),
        ),
        hints=(
            "The counts show 31 conflicts on one line. Which words of the tile do the 32 threads of a warp touch "
            "there?",
            "Going down a column is a stride of one row's length. Which strides took a single turn?",
            "The indices and the loops can stay as they are. The compiler takes the length of a row from the "
            "declaration of the tile.",
        ),
    ),
    KernelExercise(
        id="dot_reduction",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=dots.dot_arguments,
        oracle=dots.dot,
        shapes=dots.SHAPES,
        cases=(*dots.CASES, dots.LONGER_THAN_A_GRID),
        speed=Speed(
            marks=3,
            case=dots.TIMED,
            baseline=dots.TORCH_DOT,
            target=0.80,
            techniques=(ATOMICS_PER_THREAD.at_most(32),),
            flops=2 * 2**26,
            beside=(BARE_READ,),
        ),
        hints=(
            "There are three stages: each thread's own sum, the tree, and one atomic. The tree needs a shared array "
            "with a place for every thread.",
            "In the NumPy version, a round is one statement over `half` elements. In the kernel, each of those "
            "elements has a thread, and the other threads sit the round out. Which of the three rules apply between "
            "rounds?",
            "Every thread stores its sum, even if that is 0, and every thread reaches every barrier, so only the "
            "addition goes inside the `if`. For speed, launch enough blocks to fill every SM, but few enough that a "
            "thread has many elements.",
        ),
    ),
    KernelExercise(
        id="fix_the_race",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=lambda draw, rows, cols: {"x": draw(rows, cols), "out": output(rows, cols)},
        oracle=running_totals,
        shapes=(
            shapes("integer", extremes=("wide-range", "positive"), rows=parallel(100_000, 20_000), cols=serial(256)),
        ),
        cases=(case(rows=1, cols=1), case(rows=1, cols=5), case(rows=2, cols=100), case(rows=3, cols=256)),
        hints=(
            "Take the rules one at a time. Who wrote the element that a thread reads in the first round? Who else "
            "wants the element that it overwrites? Which threads reach the barrier?",
            "NumPy works out the whole right-hand side before it assigns any of it. The kernel's `+=` reads and "
            "writes in one statement, so there is nowhere to put a barrier between the two.",
            "Split the statement, and hold the neighbour's value in a variable of the thread's own meanwhile. A round "
            "then has two phases, and all 256 threads must finish each before any starts the next.",
        ),
    ),
)
