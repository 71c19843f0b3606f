"""The dual GEMM again, in CUDA C++: shared tiles, cp.async and warp-level MMA."""

from autograder.exercises.cases import case
from autograder.exercises.metrics import BANK_CONFLICTS, Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed
from course.common.dual_gemm import (
    DUAL_CASES,
    DUAL_COUNTED,
    DUAL_FLOPS,
    DUAL_MISTAKES,
    DUAL_SHAPES,
    DUAL_TIMED,
    ENOUGH_BLOCKS,
    dual_arguments,
    dual_gemm,
    gated_by,
    silu,
)

from .rungs import CUDA_RUNGS, CUDA_TIERS
from .unfused import DECODE_CUBLAS_GATE, FP16_CUBLAS_GATE

NOTEBOOK = "week3/day17_dual_gemm"
# The m16n8k16 instructions that the two products need, not those that the answer does.
USEFUL_MMAS = 2 * DUAL_COUNTED.weight / (16 * 8 * 16)

INSTRUCTIONS_PER_MMA = Metric(
    "warp instructions per 16 x 8 x 16 product",
    lambda work: per(work.counters.instructions, USEFUL_MMAS),
    "Multiply with `mma`, decode several values with each instruction, and enlarge the tile of c, so that each decoded "
    "value serves more products.",
)

# The notebook's decoder leaves each operand 2^7 too small. SiLU is not linear, so c is off by no constant factor.
FACTOR_MISTAKES = (
    Mistake(
        "constant_factor",
        "The result is next to 0, as it is if the sums are left 2¹⁴ too small. Each decoded operand lacks 2⁷.",
        gives=gated_by(silu, 2.0**-14),
    ),
    Mistake(
        "constant_factor",
        "Both sums are 2⁷ too small. Each decoded operand lacks that factor, and a product has two operands.",
        gives=gated_by(silu, 2.0**-7),
    ),
    Mistake(
        "factor_after_the_gate",
        "The SiLU is taken of a gate that is still 2¹⁴ too small. Put the factor back before it, not after.",
        gives=gated_by(lambda gate: 2.0**14 * silu(2.0**-14 * gate)),
    ),
)

EXERCISES = (
    KernelExercise(
        id="nvfp4_dual_gemm_cuda",
        notebook=NOTEBOOK,
        language="cuda",
        marks=8,
        arguments=dual_arguments,
        oracle=dual_gemm,
        shapes=DUAL_SHAPES,
        cases=(*DUAL_CASES, case(m=33, n=133, k=768, batches=1)),
        min_arch=80,
        speed=Speed(
            marks=4,
            case=DUAL_TIMED[0],
            further=DUAL_TIMED[1:],
            baseline=DECODE_CUBLAS_GATE,
            beside=(FP16_CUBLAS_GATE,),
            target=CUDA_TIERS["bronze"],
            tiers=tuple(CUDA_TIERS.items()),
            on_blackwell=(INSTRUCTIONS_PER_MMA.at_most(20), BANK_CONFLICTS.at_most(3), ENOUGH_BLOCKS),
            counted=DUAL_COUNTED,
            flops=DUAL_FLOPS,
        ),
        rungs=CUDA_RUNGS,
        mistakes=(*FACTOR_MISTAKES, *DUAL_MISTAKES),
        hints=(
            "Start from your `gemm_pipelined`, with one set of tiles and no `cp.async`. Its `start_copy` becomes a "
            "function that decodes a tile, and you call that three times a pass. The fragments do not change.",
            "Give each thread one group of 16 at a time: a `uint2` of codes and one scale byte in, two `uint4` out. A "
            "row of a tile holds 4 groups, so 256 threads cover 64 rows. With one set of tiles, a pass needs two "
            "barriers.",
            "Counted in `uint2`, a row of codes is k / 16 long, and each earlier batch adds m rows to `a` but n to "
            "`b1` and `b2`. Clamp the row before you pass it to `scale_offset`. Multiply both sums by 2¹⁴ *before* the "
            "SiLU.",
        ),
    ),
)
