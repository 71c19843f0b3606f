from math import ceil

import torch

from autograder import kernels

# BEGIN SOLUTION
# STUB: # YOUR HELPERS HERE, IF YOU NEED ANY
# The kernel's (STRIPS, BANDS, WARPS, TEAMS). They make tiles of 128 x 128, 128 x 64, 64 x 192, 64 x 96 and 64 x 64.
TILINGS = ((8, 2, 8, 1), (8, 2, 4, 2), (4, 3, 8, 1), (4, 3, 4, 2), (4, 2, 4, 2))
DECODE_ROWS = 32  # decoding a weight takes about as long as multiplying it by this many rows of a


def shared_bytes(strips, teams):
    return 2 * teams * 16 * strips * 128 * 2  # two stages of FP16


def busiest_sm(tiling, batches, m, n):
    """An estimate of the work of the SM that gets the most blocks."""
    # STEP: the blocks that the busiest SM gets, times the work of one.
    strips, bands, warps, _ = tiling
    tile_m, tile_n = 16 * strips, 8 * bands * warps
    waves = ceil(batches * ceil(m / tile_m) * ceil(n / tile_n) / kernels.target.sm_count)
    return waves * (tile_m + DECODE_ROWS) * tile_n
    # END STEP


def best_tiling(batches, m, n):
    # STEP: of the tilings that fit the card's shared memory, return the best.
    fitting = [tiling for tiling in TILINGS if shared_bytes(tiling[0], tiling[3]) <= kernels.target.shared_limit]
    return min(fitting, key=lambda tiling: busiest_sm(tiling, batches, m, n))
    # END STEP
    # END SOLUTION


def nvfp4_dual_gemm_cuda(a, b1, b2, sfa, sfb1, sfb2, c):
    batches, m, n = c.shape
    k, blocked = 2 * a.shape[2], sfa.ndim == 6
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    # BEGIN SOLUTION
    # STEP: choose a tiling, and launch both kernels. `kernels[f"name<{x}, {y}>"]` picks an instance.
    strips, bands, warps, teams = best_tiling(batches, m, n)
    grid = (ceil(m / (16 * strips)), ceil(n / (8 * bands * warps)), batches)
    decoded = torch.empty((batches, grid[0] * 16 * strips, k), dtype=torch.float16, device=a.device)
    kernels.decode_a_kernel((k // 128, grid[0], batches), (32 * strips,), (a, sfa, decoded, m, k, blocked))
    kernel = kernels[f"dual_gemm_kernel<{strips}, {bands}, {warps}, {teams}>"]
    arguments = (decoded, b1, b2, sfb1, sfb2, c, m, n, k, blocked)
    kernel(grid, (32 * warps * teams,), arguments, shared_mem=shared_bytes(strips, teams))
    # END STEP
    # END SOLUTION
