"""The FP16 GEMM, on cubes and on the layers of a 7B model."""

from typing import Any

from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from benchmarks.sweep.family import Family, Peer, Tensors

LAB = find_exercise("gemm_hopper")
SIDES = (1024, 2048, 3000, 4096, 8192)
LAYERS = ((12288, 4096), (4096, 4096), (11008, 4096), (4096, 11008))  # (n, k)
TOKENS = (16, 128, 512, 2048, 4096)
SHAPES = (*((side, side, side) for side in SIDES), *((m, n, k) for m in TOKENS for n, k in LAYERS))


def reference(a: Any, b: Any) -> Tensors:
    return {"c": a.float() @ b.float().T}


FAMILY = Family(
    title="The FP16 GEMM",
    exercise=LAB.id,
    solutions=("gemm_hopper_shaped",),
    cases=tuple(case(m=m, n=n, k=k) for m, n, k in dict.fromkeys(SHAPES)),
    peers=(Peer(LAB.speed.baseline),),
    reference=reference,
    note="After the five cubes come the layers of Llama 2 7B, with m tokens: Q, K and V together, attention's output, "
    "and the MLP's way up and down.",
)
