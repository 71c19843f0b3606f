"""What the exercises for the B200 count in place of time, and their NVFP4 products, which have no batches."""

from collections.abc import Callable, Mapping

import numpy as np

from autograder.exercises.metrics import Budget, Metric
from autograder.exercises.model import output
from autograder.exercises.tolerance import Expected
from autograder.timing import Argument, Output

Oracle = Callable[..., Mapping[str, Expected]]

STAGES_IN_FLIGHT = Metric(
    "stages in flight",
    lambda work: work.counters.stages_in_flight,
    "Give each stage a `full` mbarrier of its own, and let the producer wait only for the stage that it is to refill.",
).at_least(3)


def on_fp4_tensor_cores(multiply_adds: float) -> Budget:
    """Require nearly all of a problem's multiply-adds to be done on packed codes."""
    return Metric(
        "percent of the multiply-adds on FP4 tensor cores",
        lambda work: 100 * min(1.0, work.counters.fp4_multiply_adds / multiply_adds),
        "Decode nothing. Hand the packed codes and their scales to a block-scaled MMA.",
    ).at_least(90)


def bytes_loaded(multiply_adds: float, advice: str) -> Metric:
    """Return the metric of what a problem of so many multiply-adds loads from global memory."""
    name = "bytes loaded per 1,000 multiply-adds"
    return Metric(name, lambda work: 1000 * work.counters.global_load_bytes / multiply_adds, advice)


def only_batch(arguments: Mapping[str, Argument]) -> dict[str, Argument]:
    """Drop the first axis of each array, which has one batch."""
    return {
        name: output(*each.shape[1:], dtype=each.dtype) if isinstance(each, Output) else np.asarray(each)[0]
        for name, each in arguments.items()
    }


def without_batches(oracle: Oracle) -> Oracle:
    """Return an oracle that takes and gives arrays with no axis of batches."""

    def on_one(**inputs: np.ndarray) -> dict[str, Expected]:
        c = oracle(**{name: array[None] for name, array in inputs.items()})["c"]
        return {"c": Expected(c.value[0], np.broadcast_to(c.bound, c.value.shape)[0])}

    return on_one
