from math import ceil

from autograder import kernels

BLOCK_M, BLOCK_N, BLOCK_K, STAGES = 128, 256, 64, 4  # as in the kernel


def gemm_blackwell(a, b, c):
    (m, k), n = a.shape, b.shape[0]
    a_map = kernels.tensor_map(a, (BLOCK_M, BLOCK_K), swizzle=128)
    b_map = kernels.tensor_map(b, (BLOCK_N, BLOCK_K), swizzle=128)
    grid, shared_bytes = (ceil(m / BLOCK_M), ceil(n / BLOCK_N)), STAGES * (BLOCK_M + BLOCK_N) * BLOCK_K * 2
    kernels.gemm_blackwell_kernel(grid, (192,), (a_map, b_map, c, m, n, k), shared_mem=shared_bytes)
