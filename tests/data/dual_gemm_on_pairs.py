"""The launcher of nvfp4_dual_gemm_cuda for a B200. It has run only on the simulator."""

from math import ceil

import torch

from autograder import kernels

SHARED_BYTES = 4 * 38912 + 2048  # four stages, the barriers, and room to align them


def in_tiles(scales):
    """Return the scales in the blocked layout, as (batches, tiles of 128 rows, pieces, 256 bytes)."""
    if scales.ndim == 6:
        return scales.reshape(*scales.shape[:2], -1, 256)
    batches, rows, groups = scales.shape
    tiles = torch.empty((batches, ceil(rows / 128), groups // 2, 256), dtype=torch.uint8, device=scales.device)
    kernels.block_scales((groups // 4, ceil(rows / 128), batches), 128, (scales, tiles, rows, groups))
    return tiles


def nvfp4_dual_gemm_cuda(a, b1, b2, sfa, sfb1, sfb2, c):
    batches, m, n = c.shape
    maps = [kernels.tensor_map(codes, (1, rows, 128), swizzle=128) for codes, rows in ((a, 128), (b1, 64), (b2, 64))]
    maps += [kernels.tensor_map(in_tiles(scales), (1, 1, 8, 256)) for scales in (sfa, sfb1, sfb2)]
    grid = (2 * ceil(m / 256), ceil(n / 128), batches)
    kernels.dual(grid, 256, (*maps, c, m, n, a.shape[2] // 128), shared_mem=SHARED_BYTES)
