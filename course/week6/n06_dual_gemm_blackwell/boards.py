"""The lab's leaderboard at GPU MODE."""

from autograder.exercises.cases import Case, case
from autograder.submission.boards import Board
from course.common.contest import BATCH_FIRST
from course.common.dual_gemm import DUAL_TESTED, DUAL_TIMED

_DUAL_GEMM = """
def custom_kernel(data):
    codes, c = [_bytes_batch_first(each) for each in data[:3]], data[-1]
    # The contest's permuted scales are a view of the blocked layout, which this undoes. It copies nothing.
    scales = [each.view(torch.uint8).permute(5, 2, 4, 0, 1, 3) for each in data[6:9]]
    for batch in zip(*codes, *scales, c.permute(2, 0, 1)):
        {launcher}(*batch)
    return c
"""


def _without_batches(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    return tuple(case(each.values, **{name: each.sizes[name] for name in "mnk"}) for each in cases)


_TESTED, _TIMED = _without_batches(DUAL_TESTED), _without_batches(DUAL_TIMED)
DUAL_GEMM = Board("nvfp4_dual_gemm", ("NVIDIA",), False, BATCH_FIRST + _DUAL_GEMM, _TESTED, _TIMED)
BOARDS = {"nvfp4_dual_gemm_blackwell": (DUAL_GEMM,)}
