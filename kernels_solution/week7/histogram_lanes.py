from autograder import kernels


def histogram(codes, counts):
    n = codes.numel()
    threads = 1024
    blocks = min(2 * kernels.target.sm_count, n // (16 * threads) + 1)
    counts.zero_()
    kernels.histogram_kernel((blocks,), (threads,), (codes, counts, n))
