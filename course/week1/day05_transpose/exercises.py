"""Transposes: what coalescing is worth, and a tile that gives it to reads and writes alike."""

from autograder.exercises.model import KernelExercise, Speed
from autograder.timing import BARE_COPY
from course.common.transpose import CASES, COALESCED, SHAPES, TIMED, TORCH_TRANSPOSE, transpose_arguments, transposed

NOTEBOOK = "week1/day05_transpose"


EXERCISES = (
    KernelExercise(
        id="transpose_naive",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=transpose_arguments,
        oracle=transposed,
        shapes=SHAPES,
        cases=CASES,
        speed=Speed(marks=0, case=TIMED, baseline=BARE_COPY, beside=(TORCH_TRANSPOSE,)),
        hints=(
            "Start from `scale_rows_kernel`. A thread reads the same element as there. Where in `out` does it go?",
            "A flat index is the row times the length of a row, plus the column. How long is a row of `out`?",
            "For 3 x 5, `x[1, 4]` has the flat index 9 and must land at 13. If small matrices pass and a wide one "
            "fails, look at the grid: its first number counts blocks across.",
        ),
    ),
    KernelExercise(
        id="transpose_tiled",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=transpose_arguments,
        oracle=transposed,
        shapes=SHAPES,
        cases=CASES,
        speed=Speed(
            marks=3,
            case=TIMED,
            baseline=BARE_COPY,
            target=0.30,
            techniques=COALESCED,
            beside=(TORCH_TRANSPOSE,),
        ),
        hints=(
            "Follow the NumPy version: find the tile's `top` and `left` from `blockIdx`, fill the tile, wait, and "
            "empty it. Each half is a loop that takes `BLOCK_ROWS` rows at a time.",
            "In both halves, `threadIdx.x` must be the part of the global index that is not multiplied by anything. "
            "So it picks a column of `x` in the first half, and a column of `out` in the second.",
            "In `out` the tile's corner is at row `left` and column `top`, and the element r rows down and c across "
            "from there is `tile[c][r]`. Check each half's own row and column against its own matrix, "
            "and let no thread return early.",
        ),
    ),
)
