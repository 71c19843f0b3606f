import torch

from autograder import kernels


def prefix_sum(x, out):
    n = x.numel()
    tiles = (n + 4095) // 4096
    sums = torch.empty(tiles, dtype=torch.int32, device=x.device)
    kernels.add_up_tiles((tiles,), (256,), (x, sums, n))
    kernels.find_carries((1,), (256,), (sums, tiles))
    kernels.scan_tiles((tiles,), (256,), (x, sums, out, n))
