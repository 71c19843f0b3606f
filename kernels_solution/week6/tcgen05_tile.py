from autograder import kernels


def tcgen05_tile(a, b, c):
    n = b.shape[0]
    a_map, b_map = kernels.tensor_map(a, (128, 64), swizzle=128), kernels.tensor_map(b, (n, 64), swizzle=128)
    kernels.tcgen05_tile_kernel((1,), (128,), (a_map, b_map, c, n), shared_mem=(128 + n) * 128)
