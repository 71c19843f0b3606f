from math import ceil

import torch

from autograder import kernels

TILE, STAGES = 128, 4  # as in the kernel


def codes_map(codes, rows):
    """A box is 128 bytes, which are 256 steps, of so many rows."""
    return kernels.tensor_map(codes, (rows, 128), swizzle=128)


def scales_map(scales):
    """Each row of this map is one atom of 512 bytes, and a box is four of them."""
    return kernels.tensor_map(scales.view(torch.int32).view(-1, 128), (4, 128))


def nvfp4_dual_gemm_blackwell(a, b1, b2, sfa, sfb1, sfb2, c):
    (m, n), k = c.shape, 2 * a.shape[1]
    # BEGIN SOLUTION
    # STEP: set `grid`, `stage_bytes` and `codes` for pairs of blocks.
    grid, stage_bytes = (2 * ceil(m / (2 * TILE)), ceil(n / TILE)), 2 * TILE * 128 + 3 * 2048
    codes = codes_map(a, TILE), codes_map(b1, TILE // 2), codes_map(b2, TILE // 2)
    # END STEP
    scales = scales_map(sfa), scales_map(sfb1), scales_map(sfb2)
    kernels.dual_kernel(grid, (192,), (*codes, *scales, c, m, n, k), shared_mem=STAGES * stage_bytes, cluster=2)
    # END SOLUTION
