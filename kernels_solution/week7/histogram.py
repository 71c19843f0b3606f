from autograder import kernels


def histogram(codes, counts):
    n = codes.numel()
    # BEGIN SOLUTION
    threads = 512
    blocks = min(4 * kernels.target.sm_count, n // (16 * threads) + 1)  # enough to fill the card, and no more
    counts.zero_()
    kernels.histogram_kernel((blocks,), (threads,), (codes, counts, n))
    # END SOLUTION
