"""GEMV and GEMM with one thread for each output: the first rungs of next week's ladders."""

from autograder.exercises.cases import case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.model import KernelExercise, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.timing import BARE_READ
from course.common.gemm import GEMM_CASES, GEMM_COUNTED, GEMM_FLOPS, GEMM_TIMED, gemm, gemm_arguments
from course.common.gemv import GEMV_CASES, GEMV_FLOPS, GEMV_TIMED, gemv, gemv_arguments

NOTEBOOK = "week1/day07_naive_gemv_gemm"


EXERCISES = (
    KernelExercise(
        id="gemv_naive",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=(shapes("integer", extremes=("wide-range", "positive"), m=parallel(10_000), k=serial(10_000, 5000)),),
        cases=GEMV_CASES,
        speed=Speed(
            marks=0,
            case=GEMV_TIMED,
            baseline=BARE_READ,
            counted=case("integer", m=8192, k=1024),
            flops=GEMV_FLOPS,
            beside=(CUBLAS,),
        ),
        hints=(
            "Write `y[row]` as a Python loop first. That loop is what one thread does.",
            "The grid covers the outputs, so its size depends on m alone. Only the loop depends on k.",
            "`a` arrives as one flat array. To reach a row, skip all the rows before it: how many elements does each "
            "have?",
        ),
    ),
    KernelExercise(
        id="gemm_naive",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=(
            shapes(
                "integer",
                extremes=("wide-range", "positive"),
                m=parallel(10_000, 4700),
                n=parallel(10_000, 4400),
                k=serial(10_000, 1100),
            ),
        ),
        cases=GEMM_CASES,
        speed=Speed(
            marks=0,
            case=GEMM_TIMED,
            baseline=CUBLAS,
            counted=GEMM_COUNTED,
            flops=GEMM_FLOPS,
        ),
        hints=(
            "It is your GEMV with a column of `b` in place of `x`, and a 2-D grid over `c` like that of day 5.",
            "Each matrix has its own row length. Write down all three before you write an index: a test with m = n = "
            "k would hide a mix-up.",
            "The grid and the block are given as (x, y), but a shape is (rows, columns). If `x` picks the column, the "
            "grid's first number comes from n. Check the bounds in both directions.",
        ),
    ),
)
