"""The transpose: its arguments, oracle, cases and baseline."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, STORE_SECTORS
from autograder.exercises.model import output
from autograder.exercises.shapes import parallel, shapes
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import Argument, Library

CASES = (
    case(rows=1, cols=1),
    case("counting", rows=3, cols=5),
    case(rows=33, cols=33),
    case(rows=37, cols=100),
    case(rows=130, cols=45),
)
TIMED = case("normal", rows=8192, cols=8192)
COALESCED = (LOAD_SECTORS.at_most(5), STORE_SECTORS.at_most(5))


def transpose_arguments(draw: Draw, rows: int, cols: int) -> dict[str, Argument]:
    return {"x": draw(rows, cols), "out": output(cols, rows)}


def transposed(x: np.ndarray) -> dict[str, Expected]:
    return {"out": exactly(np.ascontiguousarray(x.T))}


def torch_transpose(x: Any, out: Any) -> None:
    out.copy_(x.T)


TORCH_TRANSPOSE = Library("torch's transpose", torch_transpose)

SHAPES = (shapes(extremes=("wide-range",), rows=parallel(10_000, 6000), cols=parallel(10_000, 5000)),)
