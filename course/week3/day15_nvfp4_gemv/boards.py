"""The lab's leaderboard at GPU MODE."""

from autograder.exercises.cases import case
from autograder.submission.boards import Board
from course.common.contest import BATCH_FIRST

from .exercises import GEMV_TIMED

_GEMV = """
def custom_kernel(data):
    a, b, sfa, sfb = map(_bytes_batch_first, data[:4])
    c = data[-1]
    # Each batch of b and sfb is padded to 128 rows, of which row 0 counts. The kernels read those where they lie.
    with _stand_ins(b[:, 0], sfb[:, 0]) as (b, sfb):
        {launcher}(a, b, sfa, sfb, c.permute(2, 0, 1)[:, :, 0])
    return c
"""
# The contest lists one shape twice.
_GEMV_TESTED = tuple(case(m=m, k=k, batches=batches) for m, k, batches in (
    (128, 256, 1), (128, 1536, 1), (128, 3072, 1), (256, 7168, 1), (2432, 4608, 2), (384, 7168, 2), (512, 512, 2),
    (512, 4096, 2), (512, 1536, 2),
))  # fmt: skip

GEMV = Board("nvfp4_gemv", ("NVIDIA",), False, BATCH_FIRST + _GEMV, _GEMV_TESTED, GEMV_TIMED, has_spaced_rows=True)
BOARDS = {"nvfp4_gemv": (GEMV,)}
