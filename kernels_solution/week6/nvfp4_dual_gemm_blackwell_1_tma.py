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
    grid, stage_bytes = (ceil(m / TILE), ceil(n / TILE)), 2 * TILE * 128 + 2 * 2048
    gates, ups = torch.empty((2, m, n), dtype=torch.float32, device=c.device)
    for b, sfb, out in ((b1, sfb1, gates), (b2, sfb2, ups)):
        maps = codes_map(a, TILE), codes_map(b, TILE), scales_map(sfa), scales_map(sfb)
        kernels.product_kernel(grid, (192,), (*maps, out, m, n, k), shared_mem=STAGES * stage_bytes)
    kernels.gate_kernel((ceil(m * n / 1024),), (128,), (gates, ups, c, m * n))
