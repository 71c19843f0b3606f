"""The batched GEMV in plain Python, and the roofline that says how fast it could be."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import PythonExercise

NOTEBOOK = "week1/day01_setup"


def nested_lists(draw: Draw, batches: int, m: int, k: int) -> dict[str, Any]:
    """Whole numbers or quarters, so that every order of summation gives the same result."""

    def values(*shape: int) -> Any:
        if draw.family == "counting":
            return (draw(*shape) + 1).tolist()
        return (draw.integers(-40, 40, *shape, dtype=np.int8) / 4).tolist()

    return {"a": values(batches, m, k), "x": values(batches, k)}


def products(a: Any, x: Any) -> Any:
    return np.einsum("bmk,bk->bm", a, x).tolist()


GEMV_MISTAKES = (
    Mistake(
        "terms_dropped",
        "Each result is just the last product of its row. The total is overwritten, and should be added to.",
        gives=lambda a, x: products(np.array(a)[..., -1:], np.array(x)[..., -1:]),
    ),
    Mistake(
        "total_not_reset",
        "Each row's result includes the rows before it. The total must start again from 0 for every row.",
        gives=lambda a, x: np.cumsum(products(a, x), axis=1).tolist(),
    ),
    Mistake(
        "one_list_repeated",
        "Every batch holds the last batch's results, so they are all one list. `[...] * n` makes no copies.",
        gives=lambda a, x: products(a, x)[-1:] * len(a),
    ),
)
ROOFLINE_MISTAKES = (
    Mistake(
        "times_added",
        "Your time is the two times added together, but memory and arithmetic work at once.",
        gives=lambda flops, nbytes, peak, bandwidth: {"seconds": flops / peak + nbytes / bandwidth},
    ),
    Mistake(
        "amounts_compared",
        "Your bound compares FLOPs with bytes, which are different units. Compare how long each takes.",
        gives=lambda flops, nbytes, **_: {"bound": "memory" if nbytes > flops else "compute"},
    ),
    Mistake(
        "tie_misjudged",
        "Here the work is exactly on the ridge. Read what the statement says about a tie.",
        shows=lambda result, expected, flops, nbytes, peak, bandwidth: (
            flops * bandwidth == nbytes * peak and result == {**expected, "bound": "memory"}
        ),
    ),
    Mistake(
        "no_flat_roof",
        "Your speed is above `peak`. The sloping roof ends where it meets the flat one.",
        shows=lambda result, expected, peak, **_: result["speed"] > peak == expected["speed"],
    ),
)

EXERCISES = (
    PythonExercise(
        id="gemv_python",
        notebook=NOTEBOOK,
        marks=3,
        arguments=nested_lists,
        oracle=products,
        cases=(
            case(batches=1, m=1, k=1),
            case("counting", batches=1, m=2, k=3),
            case("counting", batches=2, m=2, k=2),
            case(batches=3, m=7, k=5),
        ),
        mistakes=GEMV_MISTAKES,
        hints=(
            "Start with one element of the result. Which two lists go into `y[b][i]`, and what do you do with them?",
            "There are three loops: over the batches, over the rows of that batch's matrix, and along one row. "
            "Only the innermost does arithmetic.",
            "Every row needs a total that starts again from 0, and every batch a new list and its own vector. "
            "`[[0.0] * m] * batches` does not make new lists: it repeats the same one.",
        ),
    ),
    PythonExercise(
        id="roofline",
        notebook=NOTEBOOK,
        marks=3,
        cases=(
            case(flops=0, nbytes=8, peak=10, bandwidth=2),
            case(flops=6, nbytes=8, peak=10, bandwidth=2),
            case(flops=40, nbytes=8, peak=10, bandwidth=2),
            case(flops=90, nbytes=8, peak=10, bandwidth=2),
            case(flops=2**27, nbytes=2**28, peak=50 * 10**12, bandwidth=3 * 10**12),
        ),
        mistakes=ROOFLINE_MISTAKES,
        hints=(
            "Follow the units. What do you get from bytes and bytes a second? And from FLOPs and FLOPs a second?",
            "Work out two times: one as if the arithmetic were free, and one as if the memory were. "
            "The two go on at once, and the work is done when both are.",
            "Find the time first and the speed from it. The other way round divides by zero when there are no FLOPs.",
        ),
    ),
)
