"""The NVFP4 dual GEMM, from a few tokens to a long prompt."""

from typing import Any

import torch

from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.timing import Library
from benchmarks.sweep.family import Family, Peer, Tensors
from benchmarks.sweep.four_bit import NVFP4, decoded, humming_product

LAB = find_exercise("nvfp4_dual_gemm_cuda")
ROWS = (16, 32, 64, 128, 200, 384, 520, 768, 1024, 1160, 1536, 2048)
SHAPES = (
    *((each.sizes["m"], each.sizes["n"], each.sizes["k"]) for each in LAB.speed.cases),
    *((m, 4096, 7168) for m in ROWS),
    *((m, n, 4096) for n in (3072, 14336) for m in (16, 64, 1024)),
)


def gated(gate: torch.Tensor, up: torch.Tensor) -> Tensors:
    return {"c": torch.nn.functional.silu(gate.float()) * up.float()}


def reference(a: Any, b1: Any, b2: Any, sfa: Any, sfb1: Any, sfb2: Any) -> Tensors:
    inputs = decoded(a, sfa)
    return gated(inputs @ decoded(b1, sfb1).mT, inputs @ decoded(b2, sfb2).mT)


def for_humming(a: Any, b1: Any, b2: Any, sfa: Any, sfb1: Any, sfb2: Any, c: Any) -> tuple[Any, Any, Any]:
    _, m, n = c.shape
    product = humming_product(torch.cat([b1[0], b2[0]]), torch.cat([sfb1[0], sfb2[0]]), NVFP4, m)
    return product, decoded(a[0], sfa[0]).half(), c.new_empty((m, 2 * n))


HUMMING = Library("Humming", lambda product, inputs, both: product(inputs, both), prepare=for_humming)

FAMILY = Family(
    title="The NVFP4 dual GEMM",
    exercise=LAB.id,
    solutions=("nvfp4_dual_gemm_cuda_hopper",),
    cases=tuple(case(m=m, n=n, k=k, batches=1) for m, n, k in SHAPES),
    peers=(
        Peer(HUMMING, needs="humming", results=lambda product, inputs, both: gated(*both.chunk(2, dim=1))),
        *map(Peer, LAB.speed.beside),
    ),
    reference=reference,
    note="The first four shapes are the contest's. Humming makes both products in one call and applies no gate. It is "
    "handed `a` in FP16, and its weights repacked.",
)
