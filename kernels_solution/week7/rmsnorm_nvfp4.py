from autograder import kernels


def rmsnorm_nvfp4(x, weight, eps, global_scale, packed, scales):
    rows, k = x.shape
    if k % 64 or k > 16384:
        raise ValueError(f"K must be a multiple of 64, at most 16,384, and it is {k}")
    # BEGIN SOLUTION
    if rows % 128:
        scales[-1].zero_()  # the padding is all in the last row of tiles
    threads = (k // 16 + 31) // 32 * 32
    kernels.rmsnorm_nvfp4_kernel((rows,), (threads,), (x, weight, eps, global_scale, packed, scales, k))
    # END SOLUTION
