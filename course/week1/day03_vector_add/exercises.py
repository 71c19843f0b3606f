"""Element-wise kernels: launches, bounds, masks and fusion."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import TRAFFIC
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, rounded
from autograder.timing import BARE_COPY, Argument, Library

NOTEBOOK = "week1/day03_vector_add"
CASES = (case(n=1), case(n=33), case(n=1000), case(n=5003))
TIMED = case("integer", n=2**26)


def two_vectors(draw: Draw, n: int) -> dict[str, Argument]:
    return {"a": draw(n), "b": draw(n), "out": output(n)}


def added(a: np.ndarray, b: np.ndarray) -> dict[str, Expected]:
    return {"out": rounded(np.add(a, b, dtype=np.float64), 1)}


def gated(gate: np.ndarray, up: np.ndarray) -> dict[str, Expected]:
    x = gate.astype(np.float64)
    with np.errstate(over="ignore"):
        # The GPU's exp(x) rounds x log2(e) first, so its error grows with |x|.
        expected = rounded(x / (1 + np.exp(-x)) * up, 16 + 2 * np.minimum(np.abs(x), 100))
    # Below -87, exp(-x) is too large to divide by in FP32 and the result is 0, where it should be under 1e-35.
    return {"out": Expected(expected.value, expected.bound + 1e-35 * np.abs(up, dtype=np.float64))}


def torch_add(a: Any, b: Any, out: Any) -> None:
    import torch

    torch.add(a, b, out=out)


def torch_silu_mul(gate: Any, up: Any, out: Any) -> None:
    import torch

    torch.mul(torch.nn.functional.silu(gate), up, out=out)


TORCH_ADD = Library("torch.add", torch_add)

SILU_MISTAKES = (
    Mistake(
        "wrong_exponent_sign",
        "The result has the sigmoid of −gate in it. Look at the sign inside `exp`.",
        gives=lambda gate, up: gated(-gate, -up),
    ),
)

SHAPES = (shapes(extremes=("wide-range", "large"), n=parallel(70_000_000, 20_000_000)),)

EXERCISES = (
    KernelExercise(
        id="vector_add",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=two_vectors,
        oracle=added,
        shapes=SHAPES,
        cases=CASES,
        speed=Speed(marks=2, case=TIMED, baseline=BARE_COPY, target=0.80, beside=(TORCH_ADD,)),
        hints=(
            "Write the kernel for one thread, and ask two things: which element is mine, and does it exist?",
            "Try your grid size by hand with n = 1, n = 256 and n = 257. It should give 1, 1 and 2 blocks of 256.",
            "`//` rounds down. What can you add to n first, so that any remainder tips it over to one more block, "
            "while an exact multiple stays as it is?",
        ),
    ),
    KernelExercise(
        id="fix_the_kernel",
        notebook=NOTEBOOK,
        language="cuda",
        marks=3,
        arguments=lambda draw, n: {"x": draw(n + 1), "out": output(n)},
        oracle=lambda x: {"out": rounded(np.diff(x.astype(np.float64)), 1)},
        shapes=(shapes(n=serial(70_000_000)),),
        cases=(case(n=1), case(n=33), case(n=512), case(n=1000)),
        hints=(
            "Mend one bug at a time. Each report shows the smallest case that still fails.",
            "One bug shows with a single element, one needs a second block, and one needs a last block that is "
            "only partly full. One of the three is in the launcher.",
            "For n = 512, work out by hand which elements the first threads of blocks 0 and 1 take. "
            "`gridDim.x` counts blocks, and `blockDim.x` counts the threads in one.",
        ),
    ),
    KernelExercise(
        id="vector_add_triton",
        notebook=NOTEBOOK,
        language="triton",
        marks=3,
        arguments=two_vectors,
        oracle=added,
        shapes=SHAPES,
        cases=CASES,
        speed=Speed(marks=1, case=TIMED, baseline=TORCH_ADD, target=0.80, beside=(BARE_COPY,)),
        hints=(
            "Start from `double_kernel`. What does it assume about n that you may not?",
            "The offsets are an array, so comparing them with n gives an array of true and false.",
            "Every access to memory needs the mask: both loads as well as the store.",
        ),
    ),
    KernelExercise(
        id="fused_silu_mul",
        notebook=NOTEBOOK,
        language="triton",
        marks=3,
        arguments=lambda draw, n: {"gate": draw(n), "up": draw(n), "out": output(n)},
        oracle=gated,
        shapes=SHAPES,
        cases=(*CASES, case("large", n=1001)),
        speed=Speed(
            marks=2,
            case=TIMED,
            baseline=Library("torch's two kernels", torch_silu_mul),
            target=1.3,
            techniques=(TRAFFIC.at_most(1.1),),
            beside=(BARE_COPY,),
        ),
        mistakes=SILU_MISTAKES,
        hints=(
            "It moves the same data as vector add: two loads and a store. Only the line between them changes.",
            "Values in a Triton kernel live in registers until you store them. Store only the final result.",
            "FP32 overflows at exp(88.7). If large inputs give NaN, look for infinity divided by infinity, "
            "and compare your formula with the one in the statement.",
        ),
    ),
)
