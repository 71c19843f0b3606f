"""NVFP4 on tensor cores: one GEMM, then the contest's gated pair of them, c = silu(a b1^T) * (a b2^T)."""

from autograder.exercises.cases import case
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
    gemm,
    gemm_arguments,
    gemm_shapes,
)

from . import cuda_lab
from .cuda_lab import NOTEBOOK
from .rungs import TRITON_RUNGS, TRITON_TIERS, instructions, loads
from .unfused import DECODE_CUBLAS_GATE, FP16_CUBLAS_GATE

INSTRUCTIONS = instructions(
    "Give `tl.dot` FP16 blocks, and enlarge the tile of c, so that each decoded value serves more multiply-adds."
)
LOADS = loads("Load each byte of codes once, in a block of neighbouring bytes, and take both of its nibbles from that.")


EXERCISES = (
    KernelExercise(
        id="nvfp4_gemm",
        notebook=NOTEBOOK,
        language="triton",
        marks=6,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=(gemm_shapes(),),
        cases=(*DUAL_CASES[:4], case(m=131, n=70, k=256, batches=2)),
        min_arch=80,
        hints=(
            "Start from your `gemm_triton`. Both operands have the same layout, so one `@triton.jit` helper can load "
            "and decode a tile of either. It returns two blocks: the even values and the odd ones.",
            "In the helper, make a column of row numbers and a row of byte numbers. A row of codes has K / 2 bytes "
            "and a row of scales K / 16, and byte j uses scale j // 8. The tile of `b` takes its rows from the "
            "*columns* of your tile of `c`.",
            "Each batch before yours adds M rows to `a`, `sfa` and `c`, but N rows to `b` and `sfb`. Clamp the rows "
            "that you load, and mask the store with the unclamped ones. Widen to `tl.uint16` before shifting left.",
        ),
    ),
    KernelExercise(
        id="nvfp4_dual_gemm",
        notebook=NOTEBOOK,
        language="triton",
        marks=8,
        arguments=dual_arguments,
        oracle=dual_gemm,
        shapes=DUAL_SHAPES,
        cases=DUAL_CASES,
        min_arch=80,
        speed=Speed(
            marks=4,
            case=DUAL_TIMED[0],
            further=DUAL_TIMED[1:],
            baseline=DECODE_CUBLAS_GATE,
            beside=(FP16_CUBLAS_GATE,),
            target=TRITON_TIERS["bronze"],
            tiers=tuple(TRITON_TIERS.items()),
            on_blackwell=(INSTRUCTIONS.at_most(30), LOADS.at_most(450), ENOUGH_BLOCKS),
            counted=DUAL_COUNTED,
            flops=DUAL_FLOPS,
        ),
        rungs=TRITON_RUNGS,
        mistakes=DUAL_MISTAKES,
        hints=(
            "Copy your `nvfp4_gemm` and its helpers into this cell. Get the plain layout right first: the blocked "
            "case is the largest, so it is checked last.",
            "Keep two FP32 blocks of sums. Each pass decodes three tiles and makes four calls to `tl.dot`. The gate "
            "comes once, after the loop: SiLU of a sum is not the sum of SiLUs.",
            "Give `scale_offsets` the row within its batch, already clamped, and pass `blocked` to the kernel as a "
            "`tl.constexpr`. If only the large gates fail, look for an exponential that overflows into Inf / Inf.",
        ),
    ),
    *cuda_lab.EXERCISES,
)
