"""GEMM in FP32: its arguments, oracle, cases and shapes."""

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.model import output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import Argument

GEMM_CASES = (case(m=1, n=1, k=1), case("counting", m=2, n=3, k=4), case(m=33, n=33, k=33), case(m=70, n=45, k=19))
GEMM_TIMED = case("integer", m=4096, n=4096, k=4096)
GEMM_COUNTED = case("integer", m=4096, n=4096, k=128)
GEMM_FLOPS = 2 * 4096**3


def gemm_arguments(draw: Draw, m: int, n: int, k: int) -> dict[str, Argument]:
    return {"a": draw(m, k), "b": draw(k, n), "c": output(m, n)}


def gemm(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    return {"c": sum_of_products(a, b)}


GEMM_SHAPES = (
    shapes(
        "integer",
        extremes=("wide-range", "positive"),
        m=parallel(100_000, 4700),
        n=parallel(100_000, 4400),
        k=serial(70_000, 1100),
    ),
)
