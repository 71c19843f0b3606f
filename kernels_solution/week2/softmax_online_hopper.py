from math import ceil

from autograder import kernels

HELD = 4 * 16  # floats in each thread, as in the kernel
MAX_BLOCKS, MAX_WARPS = 8, 24
WARPS = 8  # in a block, if that is enough. Three such blocks share an SM, so one loads while another waits or stores.


def softmax_online(x, out):
    rows, cols = x.shape
    row_warps = ceil(cols / (32 * HELD))
    blocks = min(ceil(row_warps / WARPS), MAX_BLOCKS)
    warps = min(ceil(row_warps / blocks), MAX_WARPS)
    kernels.softmax_online_kernel((rows * blocks,), (32 * warps,), (x, out, cols), cluster=(blocks,))
