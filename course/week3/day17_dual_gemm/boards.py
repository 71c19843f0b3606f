"""The labs' leaderboard at GPU MODE."""

from autograder.submission.boards import Board
from course.common.contest import BATCH_FIRST
from course.common.dual_gemm import DUAL_TESTED, DUAL_TIMED

_DUAL_GEMM = """
def custom_kernel(data):
    c = data[-1]
    {launcher}(*map(_bytes_batch_first, data[:6]), c.permute(2, 0, 1))  # with the plain scales
    return c
"""

DUAL_GEMM = Board("nvfp4_dual_gemm", ("NVIDIA",), False, BATCH_FIRST + _DUAL_GEMM, DUAL_TESTED, DUAL_TIMED)
BOARDS = {"nvfp4_dual_gemm": (DUAL_GEMM,), "nvfp4_dual_gemm_cuda": (DUAL_GEMM,)}
