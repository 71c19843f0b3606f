"""The contest's dual GEMM on a B200's FP4 tensor cores, as a ladder of four rungs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import Metric
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Rung, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected
from autograder.timing import Argument
from course.common.blackwell import STAGES_IN_FLIGHT, bytes_loaded, on_fp4_tensor_cores, only_batch, without_batches
from course.common.dual_gemm import dual_arguments, dual_gemm

ID = "nvfp4_dual_gemm_blackwell"
COUNTED = case("summable", m=512, n=4096, k=2048)
MULTIPLY_ADDS = 2 * COUNTED.weight
TILE = 128

PIPELINED = (on_fp4_tensor_cores(MULTIPLY_ADDS), STAGES_IN_FLIGHT)
LOADED = bytes_loaded(
    MULTIPLY_ADDS, "One tile of `a` for both products brings the bytes loaded to 6.6, and pairs of blocks to 4.6."
)
OPERANDS = Metric(
    "operand bytes per 1,000 multiply-adds",
    lambda work: 1000 * work.counters.tcgen05_operand_bytes / MULTIPLY_ADDS,
    "Keeping `a` in the collector brings the operand bytes to 5.9, and making each MMA a pair's to 3.9.",
)
A_LOADED_ONCE = replace(LOADED, advice="Make both products in one kernel, from one tile of `a`.").at_most(7)
A_READ_ONCE = replace(OPERANDS, advice="Give the first MMA of each two `KEEP_A`, and the second `REUSE_A`.").at_most(
    6.2
)
ON_PAIRS = (*PIPELINED, LOADED.at_most(5), OPERANDS.at_most(4.2))

oracle = without_batches(dual_gemm)


def arguments(draw: Draw, m: int, n: int, k: int) -> dict[str, Argument]:
    return only_batch(dual_arguments(draw, m, n, k, batches=1, layout="blocked"))


def _first_halves(b1: np.ndarray, b2: np.ndarray, **others: np.ndarray) -> Mapping[str, Expected]:
    rows = np.arange(len(b1)) // TILE * TILE + np.arange(len(b1)) % (TILE // 2)
    return oracle(b1=b1[rows], b2=b2[rows], **others)


def _first_tiles_scales(*names: str) -> Mistake:
    """The mistake of giving every tile of rows the first one's scales, in the arrays with these names."""
    return Mistake(
        "wrong_scale",
        f"Every tile of 128 rows gets the first one's `{names[0]}`. Count the atoms of the tiles before it.",
        gives=lambda **inputs: oracle(**inputs | {x: np.broadcast_to(inputs[x][:1], inputs[x].shape) for x in names}),
    )


MISTAKES = (
    Mistake("wrong_index", "Both blocks of a pair load the first 64 rows of the weights.", gives=_first_halves),
    _first_tiles_scales("sfa"),
    _first_tiles_scales("sfb1", "sfb2"),
    Mistake(
        "operands_swapped",
        "The SiLU is taken of the product with `b2`. The gate is the product with `b1`.",
        gives=lambda a, b1, b2, sfa, sfb1, sfb2: oracle(a=a, b1=b2, b2=b1, sfa=sfa, sfb1=sfb2, sfb2=sfb1),
    ),
    Mistake(
        "wrong_scale",
        "Both products have the scales of `b1`. Follow `sfb2` from its load to its columns, and on to its MMA.",
        gives=lambda a, b1, b2, sfa, sfb1, sfb2: oracle(a=a, b1=b1, b2=b2, sfa=sfa, sfb1=sfb1, sfb2=sfb1),
    ),
    Mistake(
        "overwrites_sums",
        "The result is that of the last pass alone. The first MMAs of a later pass must add to the sums.",
        gives=lambda **inputs: oracle(
            **{name: each[:, -4 if name.startswith("sf") else -128 :] for name, each in inputs.items()}
        ),
    ),
)

RUNGS = (
    Rung(
        f"{ID}_1_tma",
        "one product by TMA",
        techniques=PIPELINED,
        hints=(
            "The loads are those of `gemm_blackwell` and two more. The MMAs are those of `nvfp4_tile`, with "
            "`copy_scales` and `mma_fp4`.",
            "The maps of codes count bytes, so a pass starts at column `128 * pass`. The maps of scales count "
            "atoms down their rows, and are always read from column 0.",
            "Each tile of 128 rows has `4 * passes` atoms, and `blockIdx.x` or `blockIdx.y` such tiles come before "
            "yours. Stage s has the 32 columns from `scales + 32 * s`.",
        ),
    ),
    Rung(
        f"{ID}_2_two_sums",
        "two accumulators",
        techniques=(*PIPELINED, A_LOADED_ONCE),
        hints=(
            "Wherever rung 1 has a line for `b`, write one for `b1` and one for `b2`. The lines for `a` stay single.",
            "Each 64 steps now take 12 columns of scales. Both MMAs get the same codes and scales of `a`, and the "
            "same `add`.",
        ),
    ),
    Rung(
        f"{ID}_3_a_twice",
        "a used twice",
        techniques=(*PIPELINED, A_LOADED_ONCE, A_READ_ONCE),
        hints=(
            "The collector is the third argument in the angle brackets of `mma_fp4`.",
            "It holds the `a` of one MMA, so the two that share it must follow each other directly.",
        ),
    ),
    Rung(
        ID,
        "pairs of blocks",
        techniques=ON_PAIRS,
        hints=(
            "Go down the table of changes row by row. Every call that takes `BLOCKS` needs a 2, and the MMA's M "
            "counts the rows of both blocks.",
            "Block `rank` loads the 64 rows of `b1` and `b2` from `left + 64 * rank`, but the scales of all 128. "
            "Only block 0 calls `arrive_expect`, since only its `full` is used.",
            "Round the grid's first size up to an even number. A block whose rows are all beyond m still loads its "
            "half of the weights, and meets its partner at every `cluster_sync()`.",
        ),
    ),
)

EXERCISES = (
    KernelExercise(
        id=ID,
        notebook="week6/06_dual_gemm_blackwell",
        language="cuda",
        min_arch=100,
        marks=8,
        arguments=arguments,
        oracle=oracle,
        shapes=(
            shapes(
                "summable",
                m=parallel(70_000, 2400, period=128),
                n=parallel(70_000, 2900, period=128, step=8),
                k=serial(8192, 1400, step=256),
            ),
        ),
        cases=(
            case(m=1, n=8, k=256),
            case("small-gate", m=6, n=16, k=512),
            case("large-gate", m=37, n=72, k=256),
            case("summable", m=9, n=8, k=2304),
            case(m=259, n=136, k=512),
        ),
        speed=Speed(marks=6, case=COUNTED, techniques=ON_PAIRS),
        rungs=RUNGS,
        mistakes=MISTAKES,
        hints=(
            "Climb one rung at a time, from its skeleton, and keep a copy of each version that passes.",
            "The cases grow one way at a time. If only k > 256 fails, look at `add` and at the pass's atom of "
            "scales. If only m or n > 128 fails, look at the tile's.",
            "In the debugger, run to an MMA and `show fragments`. A, B and their scales are there as the tensor "
            "cores read them, so you can tell which of the four is not what you meant.",
        ),
    ),
)
