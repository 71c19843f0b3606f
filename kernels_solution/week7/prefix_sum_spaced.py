import torch

from autograder import kernels


def prefix_sum(x, out):
    n = x.numel()
    threads, per_tile = 256, 8192
    tiles = (n + per_tile - 1) // per_tile
    status = torch.zeros(4 * tiles, dtype=torch.int64, device=x.device)
    kernels.prefix_sum_kernel((tiles,), (threads,), (x, out, status, n))
