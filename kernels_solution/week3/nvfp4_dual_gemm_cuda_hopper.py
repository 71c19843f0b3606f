from math import ceil

import torch

from autograder import kernels

# The kernel's (WARPS, TILE_M, SPLITS), the most useful first. Each warp has 8 columns of c. Tall tiles come in small
# steps, because with them the tensor cores are the limit, and a row beyond the edge is time lost.
TILINGS = (
    *((8, rows, 2) for rows in (16, 32, 64, 128)),
    *((8, rows, 1) for rows in (16, 64, 128, 256)),
    *((12, 128, splits) for splits in (1, 2)),
    *((8, rows, 2) for rows in (192, 160, 96)),
    *((8, rows, 1) for rows in (32, 192, 160, 224, *range(136, 256, 8))),
)
FUSED_ROWS = 32  # up to this many, the main kernel decodes a itself
WORTH_COMPILING = 1.0  # the microseconds that a later tiling must save


def microseconds(warps, tile_m, splits, batches, m, n, k):
    """An estimate of the time of the SM that gets the most blocks, fitted to an H100."""
    waves = ceil(batches * ceil(m / tile_m) * ceil(n / (8 * warps)) * splits / kernels.target.sm_count)
    passes = ceil(k / 256 / splits) + 1.5 + splits / 2  # a block's start and end cost about two more
    return waves * passes * warps * max(tile_m + 16, tile_m / 2 + 80) / 900  # only a tall tile hides the decoding


def best_tiling(batches, m, n, k):
    times = {tiling: microseconds(*tiling, batches, m, n, k) for tiling in TILINGS}
    least = min(times.values())
    return next(tiling for tiling in times if times[tiling] <= least + WORTH_COMPILING)


def nvfp4_dual_gemm_cuda(a, b1, b2, sfa, sfb1, sfb2, c):
    if kernels.target.arch != 90:
        raise ValueError("This rung needs a Hopper card, such as an H100")
    batches, m, n = c.shape
    k, blocked = 2 * a.shape[2], sfa.ndim == 6
    if k % 256:
        raise ValueError(f"K must be a multiple of 256, and it is {k}")
    warps, tile_m, splits = best_tiling(batches, m, n, k)
    tiles, fused = ceil(m / tile_m), tile_m <= FUSED_ROWS
    if not fused:
        packed, a = a, torch.empty((batches, tiles * tile_m, k), dtype=torch.float16, device=a.device)
        bands = tiles * tile_m // 8
        kernels.decode_a_kernel((k // 128, ceil(bands / 8), batches), (256,), (packed, sfa, a, m, bands, k, blocked))
    ring = 2 * tile_m * 256 * (2 if tile_m <= 128 else 1)  # one or two passes of a
    epilogue = tile_m // splits * (2 * (8 * warps + 8) + (splits - 1) * 8 * 8 * warps)  # c, and the partner's sums
    kernel = kernels[f"dual_gemm_kernel<{warps}, {tile_m}, {splits}, {str(fused).lower()}>"]
    grid, threads = (splits * tiles, ceil(n / (8 * warps)), batches), 32 * warps + (4 * tile_m if fused else 128)
    kernel(grid, (threads,), (a, b1, b2, sfa, sfb1, sfb2, c, m, n, k, blocked), ring + epilogue, cluster=splits)
