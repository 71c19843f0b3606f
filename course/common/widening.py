"""Decode NVFP4 into memory, as a library's user would before an FP16 GEMM. It runs only in the GPU's process."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from course.common.nvfp4 import E4M3_VALUES

THREADS = 256
PIECE = 8  # FP16 values that a thread stores


@cache
def _kernel(source: Path, name: str) -> Any:
    import cupy

    return cupy.RawKernel(source.read_text(encoding="utf-8"), name)


@cache
def _scale_values() -> Any:
    import torch

    return torch.as_tensor(E4M3_VALUES.astype(np.float16), device="cuda")


def fill(source: Path, name: str, inputs: tuple[Any, ...], out: Any, *sizes: int) -> None:
    """Launch a kernel with a thread for each PIECE of `out`. Its last parameter is the number of pieces."""
    count = out.numel() // PIECE
    addresses = (np.uint64(tensor.data_ptr()) for tensor in (*inputs, out))
    _kernel(source, name)((math.ceil(count / THREADS),), (THREADS,), (*addresses, *map(np.int32, (*sizes, count))))


def widen(packed: Any, scales: Any, out: Any) -> None:
    """Write the FP16 values of codes with plain scales."""
    fill(Path(__file__).with_suffix(".cu"), "widen", (packed, scales, _scale_values()), out)
