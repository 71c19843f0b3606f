from autograder import kernels


def nvfp4_tile(a, b, sfa, sfb, c):
    a_map, b_map = (kernels.tensor_map(codes, (128, 128), swizzle=128) for codes in (a, b))
    kernels.nvfp4_tile_kernel((1,), (128,), (a_map, b_map, sfa, sfb, c, 2 * a.shape[1]))
