"""The labs' leaderboard at GPU MODE."""

from autograder.exercises.cases import case
from autograder.submission.boards import Board
from course.common.contest import BATCH_FIRST

from .problem import DUAL_TIMED

_DUAL_GEMM = """
def custom_kernel(data):
    c = data[-1]
    {launcher}(*map(_bytes_batch_first, data[:6]), c.permute(2, 0, 1))  # with the plain scales
    return c
"""
# The contest lists one shape twice.
_DUAL_TESTED = tuple(case(m=m, n=n, k=k, batches=1) for m, n, k in (
    (1536, 512, 7168), (256, 512, 256), (3072, 1024, 1536), (7168, 1024, 256), (7168, 2304, 2048), (4608, 384, 7168),
    (7168, 384, 2304), (512, 768, 7168), (4096, 768, 512),
))  # fmt: skip

DUAL_GEMM = Board("nvfp4_dual_gemm", ("NVIDIA",), False, BATCH_FIRST + _DUAL_GEMM, _DUAL_TESTED, DUAL_TIMED)
BOARDS = {"nvfp4_dual_gemm": (DUAL_GEMM,), "nvfp4_dual_gemm_cuda": (DUAL_GEMM,)}
