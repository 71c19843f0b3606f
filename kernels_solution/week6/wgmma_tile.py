from autograder import kernels


def wgmma_tile(a, b, c):
    (m, k), n = a.shape, b.shape[0]
    a_map = kernels.tensor_map(a, box=(64, 64), swizzle=128)  # TILE_M x TILE_K
    b_map = kernels.tensor_map(b, box=(32, 64), swizzle=128)  # TILE_N x TILE_K
    kernels.wgmma_tile_kernel(((n + 31) // 32, (m + 63) // 64), (128,), (a_map, b_map, c, m, n, k))
