"""GPU MODE's practice board for vector add."""

from dataclasses import replace

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.model import KernelExercise, output
from autograder.exercises.tolerance import exactly
from autograder.submission.boards import Board
from autograder.timing import Argument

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
_ADD_TESTED = tuple(case(n=side * side) for side in (127, 128, 129, 256, 512))
_ADD_TIMED = tuple(case(n=side * side) for side in (1024, 2048, 4096, 8192, 16384))


def in_fp16(vector_add: KernelExercise) -> KernelExercise:
    """Day 3's exercise with the types of the practice board."""

    def arguments(draw: Draw, n: int) -> dict[str, Argument]:
        return {"a": draw(n, dtype=np.float16), "b": draw(n, dtype=np.float16), "out": output(n, dtype=np.float16)}

    cases = tuple(case(n=side * side) for side in (1, 3, 127, 128, 129))
    return replace(vector_add, arguments=arguments, oracle=lambda a, b: {"out": exactly(a + b)}, cases=cases)


VECTOR_ADD = Board("vectoradd_v2", ("H100", "A100", "B200", "L4"), True, _ADD, _ADD_TESTED, _ADD_TIMED, typed=in_fp16)
VECTOR_ADD_IN_FP32 = Board(
    VECTOR_ADD.name,
    VECTOR_ADD.gpus,
    True,
    _ADD_IN_FP32,
    _ADD_TESTED,
    _ADD_TIMED,
    note="The board's tensors are FP16 and your kernel works on FP32, so the file converts them, which is slow.\n"
    "For a good time, copy your answer, make its pointers __half*, and export the copy.",
)
BOARDS = dict.fromkeys(("vector_add", "vector_add_triton"), (VECTOR_ADD, VECTOR_ADD_IN_FP32))
