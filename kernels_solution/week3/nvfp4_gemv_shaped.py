from math import ceil

from autograder import kernels

ROWS = 2  # as in the kernel
MAX_WARPS = 16


def nvfp4_gemv(a, b, sfa, sfb, c):
    batches, m = c.shape
    k = 2 * a.shape[2]
    if k % 64:
        raise ValueError(f"K must be a multiple of 64, and is {k}")
    warps = min(ceil(k / (32 * 32)), MAX_WARPS)  # one warp covers 32 chunks of 32 values
    blocked = "false" if sfa.ndim == 3 else "true"
    kernel = kernels[f"nvfp4_gemv_kernel<{m}, {k}, {warps}, {blocked}>"]
    kernel((ceil(m / ROWS), batches), (32 * warps,), (a, b, sfa, sfb, c))
