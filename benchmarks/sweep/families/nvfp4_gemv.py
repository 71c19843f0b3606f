"""The NVFP4 GEMV with one matrix, on layers of language models."""

from typing import Any

from autograder.exercises.cases import case
from autograder.timing import BARE_READ, Library
from benchmarks.sweep.family import Family, Peer, Tensors
from benchmarks.sweep.four_bit import NVFP4, decoded, humming_product

SHAPES = ((7168, 16384), (8192, 8192), (4096, 4096), (14336, 4096), (4096, 14336), (1024, 4096), (11008, 5120))


def reference(a: Any, b: Any, sfa: Any, sfb: Any) -> Tensors:
    return {"c": decoded(a, sfa) @ decoded(b, sfb)[..., None]}


def for_humming(a: Any, b: Any, sfa: Any, sfb: Any, c: Any) -> tuple[Any, Any, Any]:
    return humming_product(a[0], sfa[0], NVFP4, 1), decoded(b, sfb).half(), c


FAMILY = Family(
    title="The NVFP4 GEMV",
    exercise="nvfp4_gemv",
    solutions=("nvfp4_gemv_shaped",),
    cases=tuple(case(m=m, k=k, batches=1) for m, k in SHAPES),
    peers=(
        Peer(BARE_READ),
        Peer(Library("Humming", lambda product, vector, c: product(vector, c), prepare=for_humming), needs="humming"),
    ),
    reference=reference,
    note="Humming is handed the vector in FP16, and its weights repacked.",
)
