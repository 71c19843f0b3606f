"""Decode attention as a PyTorch user would run it, on an FP16 cache: the baseline of the quantized one."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from autograder.timing import Library
from course.common.nvfp4 import BLOCK, E4M3_VALUES, decoded

BACKENDS = {"flash": "FLASH_ATTENTION", "cuDNN": "CUDNN_ATTENTION", "memory-efficient": "EFFICIENT_ATTENTION"}


def widened(q: Any, k: Any, v: Any, sfv: Any, k_scale: Any, v_scale: Any, lengths: Any, out: Any) -> tuple[Any, ...]:
    """The same cache in FP16, made before the clock starts. Every sequence must fill its capacity."""
    import torch

    pairs = decoded(np.arange(256, dtype=np.uint8), np.full(512 // BLOCK, 0x38)).reshape(256, 2)  # at a scale of 1
    e2m1, e4m3 = (torch.tensor(table, device=q.device) for table in (pairs, E4M3_VALUES))
    keys, values = (torch.empty_like(k, dtype=torch.float16) for _ in range(2))
    for at in np.ndindex(*k.shape[:2]):  # a head at a time, which needs little memory
        keys[at] = e4m3[k[at].int()] * k_scale[at[1]]
        steps = e4m3[sfv[at].int()].view(-1, 1) * v_scale[at[1]]
        values[at] = (e2m1[v[at].int()].view(-1, BLOCK) * steps).view_as(k[at])
    return q, keys, values


def sdpa(q: Any, k: Any, v: Any, *, backend: str, folded: bool) -> Any:
    """A group's query heads are passed as heads (`enable_gqa`), or are `folded` into the queries of one head."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    queries = q.view(*k.shape[:2], -1, q.shape[-1]) if folded else q.unsqueeze(2)
    # A backend that refuses its arguments warns of each reason before it raises.
    with sdpa_kernel(getattr(SDPBackend, backend)), warnings.catch_warnings(action="ignore"):
        return scaled_dot_product_attention(queries, k, v, enable_gqa=not folded)


def _fastest(name: str, *backends: str) -> Library:
    first, *others = (partial(sdpa, backend=each, folded=folded) for each in backends for folded in (True, False))
    return Library(name, first, prepare=widened, alternatives=tuple(others))


BEST_SDPA = _fastest("the best SDPA backend on an FP16 cache", *BACKENDS.values())
EACH_SDPA = tuple(_fastest(f"SDPA's {name} backend", backend) for name, backend in BACKENDS.items())
