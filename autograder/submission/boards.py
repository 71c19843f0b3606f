"""GPU MODE's leaderboards, and how each one's tensors become the arguments of an exercise's launcher."""

from dataclasses import dataclass, replace

import numpy as np

from autograder.course import CourseError
from autograder.exercises.cases import Case, Draw, case
from autograder.exercises.model import KernelExercise, output
from autograder.exercises.tolerance import exactly
from autograder.exercises.week3.day15_nvfp4_gemv import GEMV_TIMED
from autograder.exercises.week3.day17_dual_gemm import DUAL_TIMED
from autograder.plan import Target
from autograder.timing import Argument

_B200 = Target(arch=100, sm_count=148, shared_limit=227 << 10, simulated=False)
# By the name that a board gives the card. The NVFP4 contest called its B200 "NVIDIA".
CARDS = {
    "A100": Target(arch=80, sm_count=108, shared_limit=163 << 10, simulated=False),
    "L4": Target(arch=89, sm_count=58, shared_limit=99 << 10, simulated=False),
    "H100": Target(arch=90, sm_count=132, shared_limit=227 << 10, simulated=False),
    "B200": _B200,
    "NVIDIA": _B200,
}


@dataclass(frozen=True)
class Board:
    name: str
    gpus: tuple[str, ...]  # the first is the default
    is_open: bool
    adapter: str  # defines custom_kernel; {launcher} stands for the answer's function
    tested: tuple[Case, ...]
    timed: tuple[Case, ...]


_BATCH_FIRST = '''
def _bytes_batch_first(tensor):
    """The contest indexes (row, k, batch), but in memory the batch already comes first. This copies nothing."""
    return tensor.view(torch.uint8).permute(2, 0, 1)

'''
_GEMV = """
def custom_kernel(data):
    a, b, sfa, sfb = map(_bytes_batch_first, data[:4])
    c = data[-1]
    # b and sfb are padded to 128 rows, of which row 0 counts. With several batches, gathering it takes two copies.
    {launcher}(a, b[:, 0].contiguous(), sfa, sfb[:, 0].contiguous(), c.permute(2, 0, 1)[:, :, 0])
    return c
"""
_DUAL_GEMM = """
def custom_kernel(data):
    c = data[-1]
    {launcher}(*map(_bytes_batch_first, data[:6]), c.permute(2, 0, 1))  # with the plain scales
    return c
"""
_ADD = """
def custom_kernel(data):
    a, b, out = data  # FP16, N x N
    {launcher}(a.view(-1), b.view(-1), out.view(-1))
    return out
"""
_ADD_IN_FP32 = """
def custom_kernel(data):
    a, b, out = data  # FP16, N x N. The kernel takes FP32, so all three are converted.
    wide = torch.empty(out.numel(), dtype=torch.float32, device=out.device)
    {launcher}(a.view(-1).float(), b.view(-1).float(), wide)
    return out.copy_(wide.view(out.shape))
"""

# The contest lists one shape of each lab twice.
_GEMV_TESTED = tuple(case(m=m, k=k, batches=batches) for m, k, batches in (
    (128, 256, 1), (128, 1536, 1), (128, 3072, 1), (256, 7168, 1), (2432, 4608, 2), (384, 7168, 2), (512, 512, 2),
    (512, 4096, 2), (512, 1536, 2),
))  # fmt: skip
_DUAL_TESTED = tuple(case(m=m, n=n, k=k, batches=1) for m, n, k in (
    (1536, 512, 7168), (256, 512, 256), (3072, 1024, 1536), (7168, 1024, 256), (7168, 2304, 2048), (4608, 384, 7168),
    (7168, 384, 2304), (512, 768, 7168), (4096, 768, 512),
))  # fmt: skip
_ADD_TESTED = tuple(case(n=side * side) for side in (127, 128, 129, 256, 512))
_ADD_TIMED = tuple(case(n=side * side) for side in (1024, 2048, 4096, 8192, 16384))

GEMV = Board("nvfp4_gemv", ("NVIDIA",), False, _BATCH_FIRST + _GEMV, _GEMV_TESTED, GEMV_TIMED)
DUAL_GEMM = Board("nvfp4_dual_gemm", ("NVIDIA",), False, _BATCH_FIRST + _DUAL_GEMM, _DUAL_TESTED, DUAL_TIMED)
VECTOR_ADD = Board("vectoradd_v2", ("H100", "A100", "B200", "L4"), True, _ADD, _ADD_TESTED, _ADD_TIMED)
VECTOR_ADD_IN_FP32 = replace(VECTOR_ADD, adapter=_ADD_IN_FP32)
BOARDS = {
    "nvfp4_gemv": GEMV,
    "nvfp4_dual_gemm": DUAL_GEMM,
    "nvfp4_dual_gemm_cuda": DUAL_GEMM,
    "vector_add": VECTOR_ADD,
    "vector_add_triton": VECTOR_ADD,
}


def board_for(exercise_id: str) -> Board:
    if exercise_id not in BOARDS:
        raise CourseError(f"{exercise_id} has no leaderboard. These have one: {', '.join(BOARDS)}.")
    return BOARDS[exercise_id]


def in_fp16(vector_add: KernelExercise) -> KernelExercise:
    """Day 3's exercise with the types of the practice board."""

    def arguments(draw: Draw, n: int) -> dict[str, Argument]:
        return {"a": draw(n, dtype=np.float16), "b": draw(n, dtype=np.float16), "out": output(n, dtype=np.float16)}

    cases = tuple(case(n=side * side) for side in (1, 3, 127, 128, 129))
    return replace(vector_add, arguments=arguments, oracle=lambda a, b: {"out": exactly(a + b)}, cases=cases)
