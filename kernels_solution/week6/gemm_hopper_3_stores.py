from math import ceil

from autograder import kernels

TILE_M, TILE_N, TILE_K = 128, 256, 64  # as in the kernel
STAGES, THREADS = 4, 384


def gemm_hopper(a, b, c):
    m, k = a.shape
    n = b.shape[0]
    a_map = kernels.tensor_map(a, (TILE_M, TILE_K), swizzle=128)
    b_map = kernels.tensor_map(b, (TILE_N, TILE_K), swizzle=128)
    c_map = kernels.tensor_map(c, (16, 64), swizzle=128)  # a slab
    grid = (ceil(n / TILE_N), ceil(m / TILE_M))
    shared_bytes = STAGES * (TILE_M + TILE_N) * TILE_K * 2
    kernels.gemm_hopper_kernel(grid, (THREADS,), (a_map, b_map, c_map, m, n, k), shared_mem=shared_bytes)
