"""FlashAttention's forward pass on 16,384 tokens, cut into sequences of several lengths, and on small batches."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa

from autograder.exercises.cases import case
from autograder.timing import Library
from benchmarks.sweep.family import Family, Peer, Tensors

TOKENS, WIDTH = 16_384, 2048
LENGTHS = (1024, 2048, 4096, 8192, 16_384)
SMALL = ((1, 8, 1024), (1, 20, 3000))  # batch, heads and length: too few jobs for the SMs, and a few ragged ones each


def reference(q: Any, k: Any, v: Any, causal: bool) -> Tensors:
    """PyTorch's memory-efficient kernel, which takes FP32. Only this form of it returns the log-sum-exp, padded."""
    efficient = torch.ops.aten._scaled_dot_product_efficient_attention
    out, lse, *_ = efficient(q.float(), k.float(), v.float(), None, compute_log_sumexp=True, is_causal=causal)
    return {"out": out, "lse": lse[..., : q.shape[2]]}


def cudnn(q: Any, k: Any, v: Any, causal: bool, results: dict[str, Any]) -> None:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        results["out"] = sdpa(q, k, v, is_causal=causal)


CUDNN = Library("cuDNN", cudnn, prepare=lambda q, k, v, causal, out, lse: (q, k, v, causal, {}))

FAMILY = Family(
    title="FlashAttention",
    exercise="flash_attention_cuda",
    solutions=("flash_attention_cuda_hopper",),
    cases=tuple(
        case(batch=batch, heads=heads, kv_heads=heads, queries=n, keys=n, dim=dim, causal=causal)
        for dim in (64, 128)
        for causal in (False, True)
        for batch, heads, n in (*((TOKENS // n, WIDTH // dim, n) for n in LENGTHS), *SMALL)
    ),
    peers=(Peer(CUDNN, results=lambda q, k, v, causal, results: results),),
    reference=reference,
    tolerance=0.03,  # a causal head's first outputs, and their errors, are far above the root mean square
    note="cuDNN is called through PyTorch's SDPA, and is not asked for the log-sum-exp, which the solution writes.",
)
