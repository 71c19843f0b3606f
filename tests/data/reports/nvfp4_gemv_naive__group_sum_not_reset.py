from autograder import kernels


def nvfp4_gemv_naive(a, b, sfa, sfb, c):
    batches, m = c.shape
    k = 2 * a.shape[2]
    kernels.nvfp4_gemv_naive_kernel(((m + 63) // 64, batches), (64,), (a, b, sfa, sfb, c, m, k))
