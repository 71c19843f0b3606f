"""All the experts' NVFP4 products in one launch."""

from autograder.exercises.cases import case
from autograder.exercises.metrics import Metric
from autograder.exercises.model import KernelExercise, Rung, Speed
from course.common.dual_gemm import ENOUGH_BLOCKS

from . import problem

ROWS, N, K = problem.CONTEST[0][0], 1024, 512  # of the shape that is counted
TIERS = (("bronze", 0.4), ("silver", 0.9), ("gold", 1.3))

LAUNCHES = Metric(
    "kernel launches for eight groups",
    lambda work: len(work.plan.launches),
    "Give one grid the tiles of all the groups, and let each program find its own group in a table.",
)
INSTRUCTIONS = Metric(
    "warp instructions per 1,000 multiply-adds",
    lambda work: work.counters.instructions / (sum(ROWS) * N * K / 1000),
    "Enlarge the tile of c, so that each decoded value serves more multiply-adds, or leave them to `tl.dot_scaled`.",
)

EXERCISES = (
    KernelExercise(
        id="nvfp4_grouped_gemm",
        notebook="week7/04_mixture_of_experts",
        language="triton",
        marks=8,
        arguments=problem.arguments,
        oracle=problem.grouped_gemm,
        shapes=problem.SHAPES,
        cases=(
            case(m=(2,), n=(3,), k=(256,)),
            case(m=(3, 3), n=(5, 5), k=(256, 256)),
            case(m=(5, 2, 7), n=(3, 16, 9), k=(512, 256, 768)),
            case("subnormal-scale", m=(0, 4, 0, 0, 3, 0), n=(8, 5, 8, 8, 7, 8), k=256),
            case("large-scale", m=(131, 1, 64), n=(70, 130, 64), k=256),
        ),
        min_arch=80,
        speed=Speed(
            marks=4,
            case=problem.TIMED[0],
            further=problem.TIMED[1:],
            baseline=problem.DECODE_CUBLAS,
            beside=(problem.FP16_CUBLAS,),
            target=TIERS[0][1],
            tiers=TIERS,
            techniques=(LAUNCHES.at_most(3),),
            on_blackwell=(INSTRUCTIONS.at_most(25), ENOUGH_BLOCKS),
            counted=case("summable", m=ROWS, n=N, k=K),
            flops=problem.FLOPS,
        ),
        rungs=(
            Rung(
                "nvfp4_grouped_gemm_plain",
                "one launch",
                speed=TIERS[0][1],
                techniques=(LAUNCHES.at_most(3),),
                advice="Promise the alignment of each pointer and of K, and load each scale once.",
            ),
            Rung(
                "nvfp4_grouped_gemm",
                "the weights on the left",
                speed=TIERS[2][1],
                techniques=(LAUNCHES.at_most(3),),
                advice="Check the promises on the pointer to the decoded `a`, and `tl.assume` before the loop.",
                hints=(
                    "The decoded `a` of each group is one more tensor, and so one more column of the table.",
                    "`decode_kernel`'s grid has room for the largest group, so mask beyond this group's M and K.",
                ),
            ),
        ),
        mistakes=problem.MISTAKES,
        hints=(
            "Start from `double_all` for the table and the search, and from your `nvfp4_gemm` for the tile. Everything "
            "that was an argument of that kernel is now loaded from the program's row of the table.",
            "A group has ⌈M / BLOCK_M⌉ × ⌈N / BLOCK_N⌉ tiles. Take your tile's number within its group, and part it "
            "with `//` and `%`. `range` takes a loaded number as it takes an argument.",
            "Promise that K is a multiple of 256, or a row could start at any byte. Promise nothing of M or N. An "
            "empty group has the same end as the one before it, so count the ends that are `<=` your number.",
        ),
    ),
)
