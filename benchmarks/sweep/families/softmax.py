"""Softmax on long rows."""

from typing import Any

from autograder.exercises.cases import case
from autograder.timing import BARE_COPY
from benchmarks.sweep.family import Family, Peer, Tensors
from course.week2.day11_online_softmax.exercises import TORCH_SOFTMAX

# The timed shape; shorter rows; the vocabularies of GPT-2 and Qwen 2; a small batch; rows too long to hold.
SHAPES = ((512, 131_072), (8192, 8192), (2048, 32_000), (1024, 50_257), (512, 152_064), (16, 131_072), (64, 1_048_576))


def reference(x: Any) -> Tensors:
    return {"out": x.softmax(dim=1)}


FAMILY = Family(
    title="Softmax",
    exercise="softmax_online",
    solutions=("softmax_online_hopper",),
    cases=tuple(case(rows=rows, cols=cols) for rows, cols in SHAPES),
    peers=(Peer(BARE_COPY), Peer(TORCH_SOFTMAX)),
    reference=reference,
    tolerance=1e-4,
    note="A cluster holds up to 393,216 elements, and the rest of a longer row is read twice.",
)
