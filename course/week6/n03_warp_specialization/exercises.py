"""An FP16 GEMM for Hopper, built a rung at a time from TMA, mbarriers and wgmma."""

from dataclasses import replace

from autograder.exercises.cases import case
from autograder.exercises.metrics import STORE_SECTORS, Metric, per
from autograder.exercises.model import KernelExercise, Rung, Speed
from course.common.fp16_gemm import CUBLAS_FP16, arguments, gemm_shapes, product
from course.common.gemm import GEMM_FLOPS, GEMM_TIMED

COUNTED = case("integer", m=4096, n=4096, k=512)
H100_SMS = 132

STAGES = Metric(
    "stages in flight",
    lambda work: work.counters.stages_in_flight,
    "Give each stage its own `full` and `empty`, and let the producer wait only for the stage that it is to refill.",
)
STORED_BY_TMA = Metric(
    "percent of the stored sectors sent by TMA",
    lambda work: 100 * per(work.counters.bulk_store_sectors, work.counters.global_store_sectors),
    "Write the sums to a slab in shared memory, and send that to `c` with `tma_store`.",
)
BLOCKS = Metric(
    "blocks launched",
    lambda work: work.blocks,
    "Launch at most `kernels.target.sm_count` blocks, and let each loop over its tiles.",
)
REUSE = Metric(
    "FMAs for each byte loaded",
    lambda work: per(COUNTED.weight, work.counters.global_load_bytes),
    "Each block of a pair should fetch only half of the tile of `b`, and multicast it to both.",
)
# The estimate is kinder to rung 2 than the card is, and this keeps its marks alike on both. It makes 8 sectors.
WHOLE_SECTORS = replace(
    STORE_SECTORS, advice="A store of 16 bytes to a row fills half a sector. Gather longer runs first, as rung 3 does."
).at_most(7)

RUNGS = (
    Rung(
        "gemm_hopper_1_roles",
        "producer and consumers",
        speed=0.3,
        advice="Keep the tile at 128 x 256, and start all four `wgmma`s of a pass before you wait for any.",
        hints=(
            "Each barrier ends one phase in every pass. Write down, for each, who arrives at it and who waits for it. "
            "The count that you give `init` is the number of calls of `arrive` or `arrive_expect` in a phase.",
            "The producer fills the stage for pass p once the consumers have finished pass p - 1. Both of its loads "
            "count towards one phase of `full`, so it expects the bytes of both, even where a box hangs over an edge.",
            "A consumer's pass is that of `wgmma_tile`, with its descriptor of `a` starting 64 rows down for the "
            "second warpgroup. In `store`, `top` already includes the warp's 16 rows. n is even, so two neighbouring "
            "columns are both inside `c` or both outside.",
        ),
    ),
    Rung(
        "gemm_hopper_2_ring",
        "a ring of stages",
        speed=0.62,
        techniques=(STAGES.at_least(3),),
        advice="Let the producer run several passes ahead, and wait only for the products of the pass before.",
        hints=(
            "Make it right first with `wgmma_wait<0>`, releasing each stage in its own pass. Only the stage and the "
            "phase change from rung 1.",
            "A stage's barriers end one phase in each lap of the ring, not in each pass. So the phase to wait for is "
            "the lap, and for the producer the lap before.",
            "With `wgmma_wait<1>`, the stage that is free is the one of the pass before, and in pass 0 there is none. "
            "After the loop one group is still running, and `store` must not read the sums until it has ended.",
        ),
    ),
    Rung(
        "gemm_hopper_3_stores",
        "stores by TMA",
        speed=0.75,
        techniques=(STORED_BY_TMA.at_least(90),),
        advice="Use both slabs, so that a warp fills one while the TMA reads the other.",
        hints=(
            "A slab takes 32 of a lane's sums, starting at `sums[32 * part]`. Their rows and columns within the slab "
            "are those of rung 1, with `top` and `left` at 0.",
            "A row of a slab is 8 pieces of 16 bytes. The TMA looks for piece p of row r at place `p ^ r % 8`, and a "
            "lane's two halves lie inside one piece.",
            "Groups of stores belong to the thread that committed them, so only that lane can wait for them, and the "
            "others must wait for it: that is one `__syncwarp`. Another comes between the fences and the store.",
        ),
    ),
    Rung(
        "gemm_hopper_4_persistent",
        "persistent blocks",
        speed=0.9,
        techniques=(BLOCKS.at_most(H100_SMS),),
        advice="Number the tiles in bands, and let the producer go on to the next tile without waiting for the store.",
        hints=(
            "Begin with `i = tile / across` and `j = tile % across`, which is right but shares less. Add the bands "
            "once the check passes.",
            "`pass` still says where you are along k, but the stage and the phase come from `turn`, which goes up with "
            "it and is never set back. Rung 2 never released a tile's last stage, and now the producer needs it.",
            "A whole band has `BAND * across` tiles, which gives a tile's band and its number within it. That number "
            "runs down the band first, so divide it by the band's own height.",
        ),
    ),
    Rung(
        "gemm_hopper",
        "pairs and multicast",
        speed=0.9,
        techniques=(REUSE.at_least(60),),
        advice="Keep the ring and the stores of rung 4 as they were, and launch a pair for every two SMs.",
        hints=(
            "Follow one stage of block 0. Who writes into it, and how many bytes in all? Then ask who must have "
            "finished before block 0's producer may start a multicast.",
            "`full` does not change. `empty` now hears from every consumer of both blocks. The half of `b` that a "
            "block fetches has the same offset in the stage as in the tile, and the mask has a bit for each block.",
            "`__syncthreads` says nothing about the other block's barriers, at the start or at the end. A block whose "
            "rows all lie beyond `c` must still fetch its half of `b` and release every stage.",
        ),
    ),
)

EXERCISES = (
    KernelExercise(
        id="gemm_hopper",
        notebook="week6/03_warp_specialization",
        language="cuda",
        min_arch=90,
        marks=8,
        arguments=arguments,
        oracle=product,
        shapes=gemm_shapes(1, 8, 8),
        instructions=("wgmma.mma_async",),
        cases=(case("identity", m=16, n=64, k=64), case(m=1, n=8, k=8), case(m=131, n=264, k=584)),
        speed=Speed(
            marks=8,
            case=GEMM_TIMED,
            baseline=CUBLAS_FP16,
            target=0.85,
            techniques=(WHOLE_SECTORS,),
            counted=COUNTED,
            flops=GEMM_FLOPS,
        ),
        rungs=RUNGS,
        hints=(
            "Climb one rung at a time, and keep a copy of the last answer that passed. Each rung has its own hints.",
            "For a deadlock, read what the report says each barrier still lacks. Missing arrivals point to a count "
            "or a release, and missing bytes to `arrive_expect` or to a tensor map's box.",
            "If only a larger shape fails, ask what it is the first to do: go round the ring, give a block a second "
            'tile, or leave a band or a pair incomplete. `debug("gemm_hopper")` opens that shape.',
        ),
    ),
)
