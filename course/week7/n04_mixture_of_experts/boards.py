"""The grouped GEMM's leaderboard at GPU MODE."""

from autograder.exercises.cases import case
from autograder.submission.boards import Board

from .problem import TIMED

# The contest keeps its plain scales on the CPU, and its blocked ones on the GPU. Each tensor has one batch.
_ADAPTER = """
def custom_kernel(data):
    operands, _, blocked, _ = data
    a, b, c = zip(*operands)
    codes = ([x.view(torch.uint8)[..., 0] for x in each] for each in (a, b))
    scales = ([x.view(torch.uint8)[..., 0].permute(2, 4, 0, 1, 3) for x in each] for each in zip(*blocked))
    {launcher}(*codes, *scales, [x[..., 0] for x in c])  # views, all contiguous
    return list(c)
"""
_TESTED = tuple(case(m=m, n=n, k=k) for m, n, k in (
    ((96, 128), (128, 256), (256, 512)),
    ((256, 72), (512, 384), (256, 256)),
    ((128, 128), (128, 256), (512, 256)),
    ((80, 128, 256), (384, 256, 128), (256, 512, 256)),
    ((64, 72, 96), (128, 384, 512), (512, 512, 256)),
    ((64, 256, 128), (768, 128, 256), (512, 256, 512)),
    ((128, 128, 64), (256, 512, 512), (768, 256, 768)),
    ((128, 128, 128, 128), (128, 128, 128, 128), (512, 256, 512, 256)),
    ((40, 56, 384, 512), (512, 384, 256, 128), (256, 256, 256, 256)),
    ((512, 384, 256, 128), (256, 256, 256, 256), (512, 768, 512, 768)),
))  # fmt: skip

BOARDS = {"nvfp4_grouped_gemm": (Board("nvfp4_group_gemm", ("B200", "NVIDIA"), False, _ADAPTER, _TESTED, TIMED),)}
