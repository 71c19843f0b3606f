"""The two labs' ladders: what reaches each rung, and its hints."""

from autograder.exercises.metrics import Metric
from autograder.exercises.model import Rung
from course.common.dual_gemm import DUAL_COUNTED

TRITON_TIERS = {"bronze": 0.12, "silver": 0.55, "gold": 1.2}
CUDA_TIERS = {"bronze": 0.2, "silver": 0.6, "gold": 1.0}


def instructions(advice: str) -> Metric:
    return Metric(
        "warp instructions per 1,000 multiply-adds",
        lambda work: work.counters.instructions / (2 * DUAL_COUNTED.weight / 1000),
        advice,
    )


def loads(advice: str) -> Metric:
    return Metric(
        "load requests per million multiply-adds",
        lambda work: work.counters.global_load_requests / (2 * DUAL_COUNTED.weight / 1e6),
        advice,
    )


TWO_KERNELS = Metric(
    "kernels launched", lambda work: len(work.plan.launches), "Decode `a` in a kernel of its own, before the main one."
).at_least(2)

TRITON_RUNGS = (
    Rung(
        "nvfp4_dual_gemm_1_plain",
        "one fused kernel",
        speed=TRITON_TIERS["bronze"],
        advice="Give `tl.dot` FP16 blocks, with tiles of 64 x 64 x 64, and decode each tile of `a` once for both sums.",
    ),
    Rung(
        "nvfp4_dual_gemm_2_scales_once",
        "each scale once",
        speed=0.35,
        techniques=(loads("Each scale is still loaded once for each of its 8 bytes.").at_most(150),),
        advice="Decode the scales before you repeat them, and keep tiles of 64 x 64 x 64.",
        hints=(
            "Only the helper that loads a tile changes. Beside its row of byte numbers, make a row of group numbers.",
            "A step has BLOCK_K / 2 bytes of each row, and BLOCK_K / 16 groups. A block's `.shape` holds constants, "
            "so a helper can read its sizes there: `rows: tl.constexpr = scales.shape[0]`.",
        ),
    ),
    Rung(
        "nvfp4_dual_gemm_3_a_once",
        "a decoded beforehand",
        speed=TRITON_TIERS["silver"],
        techniques=(TWO_KERNELS,),
        advice="Go to tiles of 128 rows, so that the weights are decoded half as often.",
        hints=(
            "Write the first kernel alone, in a `%%triton` cell of your own, and compare one row of what it stores "
            "with `decoded`. With BLOCK_K = 64, it should begin with values 0, 2, ..., 62, and then 1, 3, ..., 63.",
            "Byte number `pair` belongs to step `pair // (BLOCK_K // 2)`, and each step takes BLOCK_K places in the "
            "scratch row. The remainder is the even value's place within the step. The odd value is half a step on.",
            "A row of the scratch tensor has k elements, where a row of codes has k / 2. Mask the first kernel's loads "
            "and stores beyond the last row, and go on clamping the rows in the main one.",
        ),
    ),
    Rung(
        "nvfp4_dual_gemm_4_weights_left",
        "weights on the left",
        speed=0.95,
        advice="Look for `tl.assume(k > 0)` before the loop, the weights as the first argument of `tl.dot`, and tiles "
        "of 256 rows and 32 columns, with BLOCK_K = 128.",
        hints=(
            "Write down each block's shape first. The weights are (2 BLOCK_N, BLOCK_K / 2), a half of `a` is "
            "(BLOCK_K / 2, BLOCK_M), and the sums are (2 BLOCK_N, BLOCK_M). Rows of `c` now run along axis 1.",
            "The NumPy cell above has both `from_b2` and the row within the tile. Add the tile's first column of `c`, "
            "and clamp to n - 1. Choose between the two arrays of scales just as between the two of codes.",
            "Load `a` already transposed, by giving its row numbers `[None, :]` and its columns `[:, None]`. In the "
            "epilogue, the 4 of the NumPy cell is BLOCK_N // 8 and its 1 is BLOCK_M.",
        ),
    ),
    Rung(
        "nvfp4_dual_gemm",
        "a cheaper decode",
        speed=TRITON_TIERS["gold"],
        techniques=(instructions("Multiply each value once, and decode four bytes at a time.").at_most(1.95),),
        advice="Keep rung 4's tiles. Eleven instructions of PTX are enough for four bytes.",
        hints=(
            "Make the two savings one at a time. The first changes two constants and adds a line after the loop.",
            "In the top byte of an FP16, the sign is bit 7 and the code's other bits are 3 to 1. So masks of "
            "`0x80808080` and `0x0e0e0e0e` pick them from four bytes at once, each after its own shift. The low "
            "nibbles and the high ones need different shifts.",
            "With `dtype=(tl.float16, tl.float16)` there are four output registers: `$0` and `$1` hold the even "
            "values, `$2` and `$3` the odd ones, and `$4` is the input. Declare your own with `.reg .b32 t;`, inside "
            "braces. Give `prmt` a 0 as its second register, and selector 4 is a zero byte.",
        ),
    ),
)

CUDA_RUNGS = (
    Rung(
        "nvfp4_dual_gemm_cuda_1_tiles",
        "decode into shared tiles",
        speed=CUDA_TIERS["bronze"],
        advice="Decode two values at a time, store 16 bytes at a time, and pad the tiles' rows.",
    ),
    Rung(
        "nvfp4_dual_gemm_cuda_2_prefetch",
        "prefetch into registers",
        speed=0.56,
        advice="Ask for the next pass's groups before the barrier, and touch them only after the products.",
        hints=(
            "`fill` did two things: it loaded groups, and it decoded them. Part them, so that a pass decodes what the "
            "pass before it loaded. The first pass's loads go before the loop.",
            "With 256 threads, each has just four groups in a pass: two of `a`, 64 rows apart, one of `b1` and one of "
            "`b2`. Keep them packed. Even decoding a scale early makes the thread wait for its load.",
        ),
    ),
    Rung(
        "nvfp4_dual_gemm_cuda_3_registers",
        "weights in registers",
        speed=0.8,
        techniques=(TWO_KERNELS,),
        advice="Work out addresses before the loop, and start the next pass's loads before this pass's products.",
        hints=(
            "Get it right before you make it overlap. At first, fetch a pass and wait for it at once, and keep "
            "bronze's `decode`: any order of the four pairs will do, since both operands go through it.",
            "A word gives four pairs, and an MMA takes two from each row. So word w of a chunk feeds steps 2w and "
            "2w + 1. A fragment of `a` is, in order: the upper row's first pair, the lower row's first, the upper "
            "row's second and the lower row's second. The lower row is 8 below the upper.",
            "`scale_offset` counts in groups, and chunk i begins at group 2i. From one pass to the next, a lane moves "
            "on by 4 chunks and by `scales_step`. In `decode`, selector 4 of `__byte_perm(bytes, 0, selectors)` is a "
            "zero byte, to put under each top byte.",
        ),
    ),
    Rung(
        "nvfp4_dual_gemm_cuda",
        "tiles that fit",
        speed=CUDA_TIERS["gold"],
        advice="Print the tiling and the number of blocks for each timed shape. Each should have 120 to 132 blocks, "
        "of 8 warps.",
        hints=(
            "Make the template first, with one team, and let the launcher choose among the tilings that have one. Then "
            "add the second team.",
            "The busiest SM gets the number of blocks over `kernels.target.sm_count`, rounded up. A block's work is "
            "its columns times its rows, and decoding adds about as much as 32 more rows.",
            "With two teams a pass covers 256 values of k, and team 1's chunks lie 4 further on. A stage need not be a "
            "whole number of turns of the block's threads, so guard the last copy. For the handover, one barrier says "
            "that the stages are free, and another that the sums are there.",
        ),
    ),
)
