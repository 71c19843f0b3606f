"""RMSNorm in both directions: fused with NVFP4 quantization, and its gradients."""

from autograder.exercises.cases import case
from autograder.exercises.metrics import ATOMICS_PER_MEGABYTE
from autograder.exercises.model import KernelExercise, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.timing import BARE_COPY

from . import gradients, quantized_norm

NOTEBOOK = "week7/02_norms_and_gradients"
ROWS, K = 16384, 4096

EXERCISES = (
    KernelExercise(
        id="rmsnorm_nvfp4",
        notebook=NOTEBOOK,
        language="cuda",
        marks=6,
        arguments=quantized_norm.arguments,
        oracle=quantized_norm.ORACLE,
        # The padding of the last tile of scales does not repeat, so only whole tiles of rows are parallel.
        shapes=(
            shapes(
                extremes=("uneven", "saturated", "large", "tiny"),
                rows=serial(3000, 300),
                k=serial(16384, 2500, step=64),
            ),
            shapes(rows=parallel(70_000, 2000, step=128), k=(K, 192)),
        ),
        cases=(
            case(rows=1, k=64),
            case(rows=3, k=128),
            case("uneven", rows=3, k=192),
            case("tiny", rows=5, k=128),
            case("saturated", rows=4, k=192),
            case("large", rows=2, k=1088),
            case(rows=131, k=128),
        ),
        speed=Speed(marks=3, case=case(rows=ROWS, k=K), baseline=BARE_COPY, target=0.7, flops=4 * ROWS * K),
        mistakes=quantized_norm.MISTAKES,
        hints=(
            "Give each row a block, and each thread one group of 16. A group's amax, its scale and its 8 bytes of "
            "codes are then one thread's business, and only the sum of squares needs the whole block.",
            "Keep the 16 products of x and the weight in registers while the block adds up the squares. Round the "
            "block up to whole warps: a thread with no group adds 0, but must still reach each shuffle and barrier.",
            "Fold r, 1 / g and 1 / s into one factor, so that a value costs a multiplication and no division. Value j "
            "of a word goes to bit 4j. The padding is all in `scales[-1]`, which the launcher can clear first.",
        ),
    ),
    KernelExercise(
        id="rmsnorm_backward",
        notebook=NOTEBOOK,
        language="triton",
        marks=5,
        arguments=gradients.arguments,
        oracle=gradients.gradients,
        shapes=(shapes(extremes=("tiny", "large"), rows=serial(20_000, 700), k=serial(8192, 1000)),),
        cases=(case(rows=1, k=5), case(rows=3, k=7), case("tiny", rows=5, k=7), case(rows=1100, k=33)),
        speed=Speed(
            marks=3,
            case=case(rows=ROWS // 2, k=K),
            baseline=BARE_COPY,
            target=0.8,
            techniques=(ATOMICS_PER_MEGABYTE.at_most(25_000),),
            beside=(gradients.TORCH_BACKWARD,),
            flops=11 * ROWS // 2 * K,
        ),
        mistakes=gradients.MISTAKES,
        hints=(
            "Let the programs take rows in turn, as `squared_length`'s take tiles. A whole row is all that its `dx` "
            "needs. What a program keeps from turn to turn is now a sum for each column.",
            "A turn has two `tl.sum`s, the second of which needs the first. Divide both by `k`, not by `BLOCK`, and "
            "load with `other=0.0`, so that the lanes beyond the row add nothing.",
            "Load the weight once, before the loop, and keep `dweight`'s sums in a block of registers until after it. "
            "A row of 4,096 wants 8 or 16 warps, and each SM at least two programs.",
        ),
    ),
)
