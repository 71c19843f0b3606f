from math import ceil
from typing import NamedTuple

from autograder import kernels

TILE_K = 64
LOAD_COST = 16  # fetching a row of a stage takes about as long as computing this many sums of a tile


class Tiling(NamedTuple):
    """The kernel's template arguments."""

    tile_m: int
    tile_n: int
    stages: int
    slabs: int
    pair: int

    def tiles(self, m, n):
        return ceil(m / (self.pair * self.tile_m)) * ceil(n / self.tile_n)

    def rounds(self, m, n):
        return ceil(self.tiles(m, n) / (kernels.target.sm_count // self.pair))

    def cost(self, m, n):
        """An estimate of the busiest SM's time for each pass."""
        return self.rounds(m, n) * (self.tile_m * self.tile_n + LOAD_COST * (self.tile_m + self.tile_n))


SIZES = ((128, 256, 4, 2), (192, 192, 4, 1), (128, 192, 5, 1), (128, 128, 6, 2), (64, 128, 8, 2), (64, 64, 13, 1))


def gemm_hopper(a, b, c):
    m, k = a.shape
    n = b.shape[0]
    # If rows do not start at cache lines, most rows of a box take two lines, and only then do pairs pay.
    is_aligned = k % TILE_K == 0
    pair = 1 if is_aligned or m <= 256 else 2
    tiling = min((Tiling(*sizes, pair) for sizes in SIZES), key=lambda tiling: tiling.cost(m, n))
    tile_m, tile_n, stages, _, pair = tiling
    fetch = 256 if is_aligned and m <= 128 else 128  # bytes that the L2 asks DRAM for; few rows wait on DRAM alone
    a_map = kernels.tensor_map(a, (min(m, tile_m), TILE_K), swizzle=128, l2_promotion=fetch)
    b_map = kernels.tensor_map(b, (tile_n // pair, TILE_K), swizzle=128, l2_promotion=fetch)
    c_map = kernels.tensor_map(c, (16, 64), swizzle=128)  # a slab
    rounds = tiling.rounds(m, n)
    blocks = pair * ceil(tiling.tiles(m, n) / rounds)  # the fewest that finish as soon
    band = 16 if rounds > 1 and pair == 1 else 8  # tiles tall; both were found by timing
    shared_bytes = stages * ((tile_m + tile_n) * TILE_K * 2 + 16)  # and two barriers for each
    kernel = kernels[f"gemm_hopper_kernel<{', '.join(map(str, tiling))}>"]
    kernel((blocks,), (2 * tile_m + 128,), (a_map, b_map, c_map, m, n, k, band), shared_mem=shared_bytes, cluster=pair)
