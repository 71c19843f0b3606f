import math

import torch
import triton
import triton.language as tl

from autograder import kernels

LOG2_E = tl.constexpr(math.log2(math.e))
SIZES = ["n_queries", "n_keys", "group", "reach"]  # one compiled kernel for all their values


@triton.jit
def load_rows(ptr, head, rows, n_rows, DIM: tl.constexpr):
    """Return array[head, rows] of an array of (heads, n_rows, DIM). Rows beyond the end are zeros."""
    offsets = (head * n_rows + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    return tl.load(ptr + offsets, mask=rows[:, None] < n_rows, other=0.0)


@triton.jit
def store_rows(ptr, head, rows, n_rows, values, DIM: tl.constexpr):
    """Round `values` to FP16 and store them in array[head, rows], where those rows exist."""
    offsets = (head * n_rows + rows[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    tl.store(ptr + offsets, values.to(tl.float16), mask=rows[:, None] < n_rows)


@triton.jit(do_not_specialize=["n_rows"])
def delta_kernel(out_ptr, d_out_ptr, delta_ptr, n_rows, DIM: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # the queries of all the heads, end to end
    out = load_rows(out_ptr, 0, rows, n_rows, DIM).to(tl.float32)
    d_out = load_rows(d_out_ptr, 0, rows, n_rows, DIM).to(tl.float32)
    tl.store(delta_ptr + rows, tl.sum(out * d_out, axis=1), mask=rows < n_rows)


@triton.jit(do_not_specialize=["n_rows"])
def round_kernel(sums_ptr, dq_ptr, n_rows, scale, DIM: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    store_rows(dq_ptr, 0, rows, n_rows, load_rows(sums_ptr, 0, rows, n_rows, DIM) * scale, DIM)


@triton.jit(do_not_specialize=SIZES)
def backward_kernel(
    q_ptr, k_ptr, v_ptr, lse_ptr, d_out_ptr, delta_ptr, sums_ptr, dk_ptr, dv_ptr,
    n_queries, n_keys, group, reach, scale,
    DIM: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    first = tl.program_id(0) * BLOCK_K  # this program's first key
    kv_head = tl.program_id(1)  # counts through the KV heads of every sequence in the batch
    keys = first + tl.arange(0, BLOCK_K)
    k = load_rows(k_ptr, kv_head, keys, n_keys, DIM)
    v = load_rows(v_ptr, kv_head, keys, n_keys, DIM)

    # The scores have a row for each key.
    dk = tl.zeros((BLOCK_K, DIM), dtype=tl.float32)
    dv = tl.zeros((BLOCK_K, DIM), dtype=tl.float32)
    for head in range(kv_head * group, (kv_head + 1) * group):
        for top in range(tl.maximum(first - reach, 0), n_queries, BLOCK_Q):  # no earlier query sees these keys
            queries = top + tl.arange(0, BLOCK_Q)
            q = load_rows(q_ptr, head, queries, n_queries, DIM)
            d_out = load_rows(d_out_ptr, head, queries, n_queries, DIM)  # zeros for a spare query, which adds nothing
            lse = tl.load(lse_ptr + head * n_queries + queries, mask=queries < n_queries, other=0.0) * LOG2_E
            delta = tl.load(delta_ptr + head * n_queries + queries, mask=queries < n_queries, other=0.0)
            weights = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * LOG2_E) - lse[None, :])
            last = tl.minimum(queries + reach, n_keys - 1)  # dq sums over keys, so spare ones are masked too
            weights = tl.where(keys[:, None] <= last[None, :], weights, 0.0)
            d_scores = (weights * (tl.dot(v, tl.trans(d_out)) - delta[None, :])).to(tl.float16)
            dv = tl.dot(weights.to(tl.float16), d_out, dv)
            dk = tl.dot(d_scores, q, dk)
            sums = sums_ptr + (head * n_queries + queries[:, None]) * DIM + tl.arange(0, DIM)[None, :]
            tl.atomic_add(sums, tl.dot(tl.trans(d_scores), k), mask=queries[:, None] < n_queries, sem="relaxed")
    store_rows(dk_ptr, kv_head, keys, n_keys, dk * scale, DIM)
    store_rows(dv_ptr, kv_head, keys, n_keys, dv, DIM)


def flash_attention_backward(q, k, v, out, lse, d_out, causal, dq, dk, dv):
    batch, heads, n_queries, dim = q.shape
    _, kv_heads, n_keys, _ = k.shape
    reach = n_keys - n_queries if causal else n_keys  # query i sees the keys up to i + reach, where they exist
    delta = torch.empty_like(lse)
    delta_kernel[(triton.cdiv(delta.numel(), 32),)](out, d_out, delta, delta.numel(), DIM=dim, BLOCK=32)

    sums = torch.zeros(dq.shape, dtype=torch.float32, device=dq.device)
    # A larger tile of keys sends fewer atomics, where the card has room for it.
    block_q, block_k, warps = (64, 128, 8) if kernels.target.shared_limit > 200_000 else (32, 64, 4)
    backward_kernel[(triton.cdiv(n_keys, block_k), batch * kv_heads)](
        q, k, v, lse, d_out, delta, sums, dk, dv, n_queries, n_keys, heads // kv_heads, reach, dim**-0.5,
        DIM=dim, BLOCK_Q=block_q, BLOCK_K=block_k, num_warps=warps, num_stages=2,
    )  # fmt: skip
    round_kernel[(triton.cdiv(delta.numel(), 32),)](sums, dq, delta.numel(), dim**-0.5, DIM=dim, BLOCK=32)
