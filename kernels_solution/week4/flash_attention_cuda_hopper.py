import math

from autograder import kernels

SECTION_ROUNDS = 2  # a causal section has about this many jobs for each block. A larger one outgrows the L2.
WIDE_JOB_COST = 1.7  # with heads of 64, how long a job of 256 queries takes beside one of 128


def flash_attention_cuda(q, k, v, causal, out, lse):
    if kernels.target.arch != 90:
        raise ValueError("This rung needs a Hopper card, such as an H100")
    batch, heads, n_queries, dim = q.shape
    _, kv_heads, n_keys, _ = k.shape
    reach = n_keys - n_queries if causal else n_keys
    all_heads, sms = batch * heads, kernels.target.sm_count

    # A head of 64 has twice the softmax for each product. Four warpgroups hide it better, if there are jobs enough.
    narrow_rounds, wide_rounds = (math.ceil(all_heads * math.ceil(n_queries / size) / sms) for size in (128, 256))
    is_wide = dim == 64 and WIDE_JOB_COST * wide_rounds < narrow_rounds
    consumers, keys = (4, 64) if is_wide else (2, 128)
    queries = 64 * consumers
    jobs = all_heads * math.ceil(n_queries / queries)
    sections = max(round(jobs / (SECTION_ROUNDS * sms)), 1) if causal else all_heads
    section_heads = math.ceil(all_heads / sections)

    maps = [
        kernels.tensor_map(x.view(-1, *x.shape[2:]), (1, rows, 64), swizzle=128, l2_promotion=128)
        for x, rows in ((q, queries), (k, keys), (v, keys))
    ]
    shared_bytes = (2 * queries + 512) * dim * 2 + 2 * 1024  # the two rings, each with its barriers
    sizes = (all_heads, n_queries, n_keys, heads // kv_heads, reach, dim**-0.5 * math.log2(math.e), section_heads)
    kernels[f"flash_attention_kernel<{dim}, {consumers}, {keys}>"](
        (min(jobs, sms),), (128 * (consumers + 1),), (*maps, out, lse, *sizes), shared_mem=shared_bytes
    )
