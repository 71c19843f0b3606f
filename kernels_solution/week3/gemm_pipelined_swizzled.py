from autograder import kernels


def gemm_pipelined(a, b, c):
    m, k = a.shape
    n = b.shape[0]
    tile, pitch, threads = 128, 64, 128  # TILE, PITCH and THREADS in the kernel
    shared_bytes = 4 * tile * pitch * 2  # four tiles of 2-byte halves
    grid = ((n + tile - 1) // tile, (m + tile - 1) // tile)
    kernels.gemm_pipelined_kernel(grid, (threads,), (a, b, c, m, n, k), shared_mem=shared_bytes)
