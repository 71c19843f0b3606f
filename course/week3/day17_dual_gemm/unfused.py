"""The dual GEMM as a library user would write it: the labs' baselines. They run only in the GPU's process."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from autograder.timing import Library
from course.common.nvfp4 import E4M3_VALUES

THREADS = 256
PIECE = 8  # FP16 values that a thread stores


@cache
def _kernel(name: str) -> Any:
    import cupy

    return cupy.RawKernel(Path(__file__).with_suffix(".cu").read_text(encoding="utf-8"), name)


@cache
def _scale_values() -> Any:
    import torch

    return torch.as_tensor(E4M3_VALUES.astype(np.float16), device="cuda")


def _fill(name: str, inputs: tuple[Any, ...], out: Any, *sizes: int) -> None:
    count = out.numel() // PIECE
    addresses = (np.uint64(tensor.data_ptr()) for tensor in (*inputs, out))
    _kernel(name)((math.ceil(count / THREADS),), (THREADS,), (*addresses, *map(np.int32, (*sizes, count))))


def decode(a: Any, b1: Any, b2: Any, sfa: Any, sfb1: Any, sfb2: Any, c: Any) -> tuple[Any, Any, Any]:
    """For the timed shapes: one batch, plain scales, and N a multiple of 8. The rows of b2 follow those of b1."""
    import torch

    (_, m, n), k = c.shape, 2 * a.shape[2]
    inputs, weights = (torch.empty((rows, k), dtype=torch.float16, device="cuda") for rows in (m, 2 * n))
    for packed, scales, out in ((b1, sfb1, weights[:n]), (b2, sfb2, weights[n:]), (a, sfa, inputs)):
        _fill("widen", (packed, scales, _scale_values()), out)
    return inputs, weights, c


def cublas_gate(inputs: Any, weights: Any, c: Any) -> None:
    """One cuBLAS call makes both products."""
    _fill("gate", (inputs @ weights.T,), c, c.shape[2] // PIECE)


def decode_cublas_gate(*arguments: Any) -> None:
    cublas_gate(*decode(*arguments))


DECODE_CUBLAS_GATE = Library("decode + cuBLAS + gate", decode_cublas_gate)
FP16_CUBLAS_GATE = Library("cuBLAS on FP16 operands + gate", cublas_gate, prepare=decode)
