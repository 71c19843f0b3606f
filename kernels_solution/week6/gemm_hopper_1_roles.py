from math import ceil

from autograder import kernels

TILE_M, TILE_N, TILE_K = 128, 256, 64  # as in the kernel
STAGES, THREADS = 1, 384


def gemm_hopper(a, b, c):
    m, k = a.shape
    n = b.shape[0]
    a_map = kernels.tensor_map(a, (TILE_M, TILE_K), swizzle=128)
    b_map = kernels.tensor_map(b, (TILE_N, TILE_K), swizzle=128)
    grid = (ceil(n / TILE_N), ceil(m / TILE_M))
    shared_bytes = STAGES * (TILE_M + TILE_N) * TILE_K * 2
    kernels.gemm_hopper_kernel(grid, (THREADS,), (a_map, b_map, c, m, n, k), shared_mem=shared_bytes)
