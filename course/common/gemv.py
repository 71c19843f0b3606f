"""GEMV in FP32: its arguments, oracle, cases and shapes."""

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.model import output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import Argument

GEMV_CASES = (case(m=1, k=1), case("counting", m=3, k=5), case(m=37, k=100), case(m=300, k=67))
GEMV_TIMED = case("integer", m=8192, k=8192)
GEMV_FLOPS = 2 * 8192**2


def gemv_arguments(draw: Draw, m: int, k: int) -> dict[str, Argument]:
    return {"a": draw(m, k), "x": draw(k), "y": output(m)}


def gemv(a: np.ndarray, x: np.ndarray) -> dict[str, Expected]:
    return {"y": sum_of_products(a, x)}


GEMV_SHAPES = (
    shapes("integer", extremes=("wide-range", "positive"), m=parallel(300_000, 9000), k=serial(300_000, 5000)),
)
