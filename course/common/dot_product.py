"""The dot product: its arguments, oracle, cases and baseline."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.model import output
from autograder.exercises.shapes import serial, shapes
from autograder.exercises.tolerance import Expected, sum_of_products
from autograder.timing import Argument, Library

CASES = (case(n=1), case(n=33), case(n=1000), case("integer", n=20_011))
LONGER_THAN_A_GRID = case("integer", n=600_011)
TIMED = case("integer", n=2**26)


def dot_arguments(draw: Draw, n: int) -> dict[str, Argument]:
    return {"a": draw(n), "b": draw(n), "out": output(1)}


def dot(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    return {"out": sum_of_products(a, b)}


def torch_dot(a: Any, b: Any, out: Any) -> None:
    import torch

    torch.dot(a, b, out=out[0])


TORCH_DOT = Library("torch.dot", torch_dot)

SHAPES = (shapes("integer", extremes=("wide-range", "positive"), n=serial(70_000_000, 20_000_000)),)
