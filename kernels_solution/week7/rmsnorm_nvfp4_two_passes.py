from autograder import kernels


def rmsnorm_nvfp4(x, weight, eps, global_scale, packed, scales):
    rows, k = x.shape
    scales.zero_()
    kernels.rmsnorm_nvfp4_kernel((rows,), (256,), (x, weight, eps, global_scale, packed, scales, k))
