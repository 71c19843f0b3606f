from autograder import kernels


def tma_transpose(x, out):
    rows, cols = x.shape
    tile, threads = 32, 128  # TILE and THREADS in the kernel
    maps = [kernels.tensor_map(matrix, box=(tile, tile)) for matrix in (x, out)]
    grid = ((cols + tile - 1) // tile, (rows + tile - 1) // tile)
    kernels.tma_transpose_kernel(grid, (threads,), maps)
