from autograder import kernels


def histogram(codes, counts):
    n = codes.numel()
    blocks = min(8 * kernels.target.sm_count, n // 4096 + 1)
    counts.zero_()
    kernels.histogram_kernel((blocks,), (256,), (codes, counts, n))
