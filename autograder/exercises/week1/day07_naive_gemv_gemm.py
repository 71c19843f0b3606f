"""GEMV and GEMM with one thread for each output: the first rungs of next week's ladders."""

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.metrics import LOAD_SECTORS
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import BARE_READ, Argument

NOTEBOOK = "week1/day07_naive_gemv_gemm"
GEMV_CASES = (case(m=1, k=1), case("counting", m=3, k=5), case(m=37, k=100), case(m=300, k=67))
GEMV_TIMED = case("integer", m=8192, k=8192)
GEMV_FLOPS = 2 * 8192**2
GEMM_CASES = (case(m=1, n=1, k=1), case("counting", m=2, n=3, k=4), case(m=33, n=33, k=33), case(m=70, n=45, k=19))
GEMM_TIMED = case("integer", m=4096, n=4096, k=4096)
GEMM_COUNTED = case("integer", m=4096, n=4096, k=128)
GEMM_FLOPS = 2 * 4096**3


def gemv_arguments(draw: Draw, m: int, k: int) -> dict[str, Argument]:
    return {"a": draw(m, k), "x": draw(k), "y": output(m)}


def gemv(a: np.ndarray, x: np.ndarray) -> dict[str, Expected]:
    return {"y": sum_of_products(a, x)}


def gemm_arguments(draw: Draw, m: int, n: int, k: int) -> dict[str, Argument]:
    return {"a": draw(m, k), "b": draw(k, n), "c": output(m, n)}


def gemm(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    return {"c": sum_of_products(a, b)}


GEMV_SHAPES = (shapes("integer", m=parallel(300_000, 9000), k=serial(300_000, 5000)),)
GEMM_SHAPES = (shapes("integer", m=parallel(100_000, 4700), n=parallel(100_000, 4400), k=serial(70_000, 1100)),)

EXERCISES = (
    KernelExercise(
        id="gemv_naive",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=gemv_arguments,
        oracle=gemv,
        shapes=(shapes("integer", m=parallel(10_000), k=serial(10_000, 5000)),),
        cases=GEMV_CASES,
        speed=Speed(
            marks=0,
            case=GEMV_TIMED,
            baseline=BARE_READ,
            proxies=(LOAD_SECTORS.at_most(5),),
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
        shapes=(shapes("integer", m=parallel(10_000, 4700), n=parallel(10_000, 4400), k=serial(10_000, 1100)),),
        cases=GEMM_CASES,
        speed=Speed(
            marks=0,
            case=GEMM_TIMED,
            baseline=CUBLAS,
            proxies=(LOAD_SECTORS.at_most(5),),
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
