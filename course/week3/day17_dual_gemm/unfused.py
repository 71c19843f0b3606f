"""The dual GEMM as a library user would write it: the labs' baselines. They run only in the GPU's process."""

from pathlib import Path
from typing import Any

from autograder.timing import Library
from course.common.widening import PIECE, fill, widen

_GATE = Path(__file__).with_suffix(".cu")


def decode(a: Any, b1: Any, b2: Any, sfa: Any, sfb1: Any, sfb2: Any, c: Any) -> tuple[Any, Any, Any]:
    """For the timed shapes: one batch, plain scales, and N a multiple of 8. The rows of b2 follow those of b1."""
    import torch

    (_, m, n), k = c.shape, 2 * a.shape[2]
    inputs, weights = (torch.empty((rows, k), dtype=torch.float16, device="cuda") for rows in (m, 2 * n))
    for packed, scales, out in ((b1, sfb1, weights[:n]), (b2, sfb2, weights[n:]), (a, sfa, inputs)):
        widen(packed, scales, out)
    return inputs, weights, c


def cublas_gate(inputs: Any, weights: Any, c: Any) -> None:
    """One cuBLAS call makes both products."""
    fill(_GATE, "gate", (inputs @ weights.T,), c, c.shape[2] // PIECE)


def decode_cublas_gate(*arguments: Any) -> None:
    cublas_gate(*decode(*arguments))


DECODE_CUBLAS_GATE = Library("decode + cuBLAS + gate", decode_cublas_gate)
FP16_CUBLAS_GATE = Library("cuBLAS on FP16 operands + gate", cublas_gate, prepare=decode)
