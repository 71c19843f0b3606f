from math import ceil

from autograder import kernels

TILE_M, TILE_N, TILE_K = 128, 256, 64  # as in the kernel
STAGES, THREADS, PAIR = 4, 384, 2


def gemm_hopper(a, b, c):
    m, k = a.shape
    n = b.shape[0]
    # BEGIN SOLUTION
    # STUB: # Paste the skeleton of rung 1 over this cell.
    # STUB: raise NotImplementedError
    a_map = kernels.tensor_map(a, (TILE_M, TILE_K), swizzle=128)
    b_map = kernels.tensor_map(b, (TILE_N // PAIR, TILE_K), swizzle=128)
    c_map = kernels.tensor_map(c, (16, 64), swizzle=128)  # a slab
    # STEP: set `grid`, in blocks: whole pairs, with at most one block for each SM.
    tiles = ceil(m / (PAIR * TILE_M)) * ceil(n / TILE_N)
    rounds = ceil(tiles / (kernels.target.sm_count // PAIR))
    grid = (PAIR * ceil(tiles / rounds),)  # the fewest pairs that finish as soon
    # END STEP
    shared_bytes = STAGES * (TILE_M + TILE_N) * TILE_K * 2
    kernels.gemm_hopper_kernel(grid, (THREADS,), (a_map, b_map, c_map, m, n, k), shared_mem=shared_bytes, cluster=PAIR)
    # END SOLUTION
