"""NVFP4 on a B200: block-scaled MMAs from Triton and by hand, and a GEMV on the hardware's FP4 conversion."""

from collections.abc import Mapping

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, THREADS, Metric
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected
from autograder.timing import Argument
from course.common import dual_gemm
from course.common.blackwell import bytes_loaded, on_fp4_tensor_cores, only_batch, without_batches
from course.common.nvfp4_gemv import nvfp4_gemv, nvfp4_gemv_arguments

NOTEBOOK = "week6/05_fp4_tensor_cores"
GEMM_COUNTED = case("summable", m=1024, n=1024, k=512)
GEMV_COUNTED = case("summable", m=7168, k=16384, batches=1)
EXTREMES = ("large-scale", "subnormal-scale")
MMA_BYTES = 32  # of a row's codes, for one MMA

GEMM_LOADED = bytes_loaded(GEMM_COUNTED.weight, "Load each code and each scale once for a tile of 128 x 128.")
CONVERTED = Metric(
    "percent of the matrix's codes widened by cvt",
    lambda work: 100 * min(1.0, work.counters.fp4_conversions / GEMV_COUNTED.weight),
    "Decode with `cvt.rn.f16x2.e2m1x2`, and not with shifts, `prmt` or a table.",
)
INSTRUCTIONS = Metric(
    "instructions of a thread per code of the matrix",
    lambda work: 32 * work.counters.instructions / GEMV_COUNTED.weight,
    "See which lines below run most of them. A word needs taking apart only once, for all four of its `cvt`s, and no "
    "shifts. A pair of codes needs one `__hfma2`, and a group one turn to floats and one scaling.",
)

gemm = without_batches(dual_gemm.gemm)


def gemm_arguments(draw: Draw, m: int, n: int, k: int) -> dict[str, Argument]:
    return only_batch(dual_gemm.gemm_arguments(draw, m, n, k, batches=1))


def tile_arguments(draw: Draw, k: int) -> dict[str, Argument]:
    dual = only_batch(dual_gemm.dual_arguments(draw, 128, 128, k, batches=1, layout="blocked"))
    return {"a": dual["a"], "b": dual["b1"], "sfa": dual["sfa"], "sfb": dual["sfb1"], "c": dual["c"]}


def _first_scales(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> Mapping[str, Expected]:
    return gemm(a=a, b=b, sfa=np.broadcast_to(sfa[:, :1], sfa.shape), sfb=np.broadcast_to(sfb[:, :1], sfb.shape))


def _first_codes(a: np.ndarray, b: np.ndarray, sfa: np.ndarray, sfb: np.ndarray) -> Mapping[str, Expected]:
    a, b = (np.tile(codes[:, :MMA_BYTES], sfa.shape[1]) for codes in (a, b))
    return gemm(a=a, b=b, sfa=sfa, sfb=sfb)


TILE_MISTAKES = (
    Mistake(
        "scales_swapped",
        "The rows of `a` get the scales of `b`, and those of `b` the scales of `a`. The MMA takes A's address first.",
        gives=lambda a, b, sfa, sfb: gemm(a=a, b=b, sfa=sfb, sfb=sfa),
    ),
    Mistake("wrong_scale", "Every MMA has the scales of the first 64 steps. Each needs its own.", gives=_first_scales),
    Mistake("wrong_index", "Every MMA has the codes of the first 64 steps, which take 32 bytes.", gives=_first_codes),
    Mistake(
        "overwrites_sums",
        "The result is that of the last MMA alone. Only the first should replace the sums.",
        gives=lambda a, b, sfa, sfb: gemm(a=a[:, -MMA_BYTES:], b=b[:, -MMA_BYTES:], sfa=sfa[:, -1:], sfb=sfb[:, -1:]),
    ),
)

EXERCISES = (
    KernelExercise(
        id="nvfp4_gemm_scaled",
        notebook=NOTEBOOK,
        language="triton",
        min_arch=100,
        marks=4,
        arguments=gemm_arguments,
        oracle=gemm,
        shapes=(shapes("summable", m=parallel(70_000, 2400), n=parallel(70_000, 2900), k=serial(4096, 800, step=256)),),
        cases=(case(m=5, n=3, k=256), case("subnormal-scale", m=7, n=9, k=512), case(m=131, n=137, k=256)),
        speed=Speed(
            marks=2, case=GEMM_COUNTED, techniques=(on_fp4_tensor_cores(GEMM_COUNTED.weight), GEMM_LOADED.at_most(10))
        ),
        hints=(
            "Start from your `nvfp4_gemm`, and delete its decoders. What is left loads four blocks in each pass.",
            "A pass of 256 steps takes 128 bytes from each row of codes, and 16 from each row of scales. Clamp the "
            "rows that you load, and mask the store.",
            "Bitcast both blocks of scales to `tl.float8e4nv`: as bytes, they would be taken for MXFP4's. Transpose "
            "the codes of `b`, but not its scales. Pass the sums so far as the last argument.",
        ),
    ),
    KernelExercise(
        id="nvfp4_tile",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=100,
        marks=5,
        arguments=tile_arguments,
        oracle=gemm,
        shapes=(shapes("summable", extremes=EXTREMES, k=serial(256, step=64)),),
        cases=(case(k=64), case(k=128), case("subnormal-scale", k=256)),
        by_hand=("tcgen05.cp", "tcgen05.mma"),
        mistakes=TILE_MISTAKES,
        hints=(
            "Get k = 64 right first: two copies and one MMA. The copy is that of `scales_kernel`. Draw the 256 "
            "columns on paper, and mark what goes where.",
            "An atom of scales fills 4 columns, and an MMA needs one atom of `a`'s and one of `b`'s. Give each of "
            "the eight atoms columns of its own, from `sums + 128` on. `tile_descriptor` describes the codes.",
            "Atom i goes with the codes from byte 32 * i of each row. The instruction descriptor has four fields "
            "that are not 0, and bit 4 is not one of them. No wait is needed between a copy and the MMA that follows.",
        ),
    ),
    KernelExercise(
        id="nvfp4_gemv_blackwell",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=100,
        marks=4,
        arguments=nvfp4_gemv_arguments,
        oracle=nvfp4_gemv,
        shapes=(
            shapes(
                "summable",
                extremes=EXTREMES,
                m=parallel(100_000, 7500),
                k=serial(28_000, 2500, step=64),
                batches=parallel(300, 3),
            ),
        ),
        cases=(
            case(m=1, k=64, batches=1),
            case("subnormal-scale", m=3, k=128, batches=2),
            case("large-scale", m=9, k=128, batches=1),
            case("summable", m=6, k=2112, batches=2),
        ),
        speed=Speed(
            marks=3,
            case=GEMV_COUNTED,
            techniques=(
                CONVERTED.at_least(90),
                INSTRUCTIONS.at_most(4),
                LOAD_SECTORS.at_most(6),
                THREADS.at_least(25_000),
            ),
        ),
        hints=(
            "Write a device function that widens one word into four pairs, and try it in a cell of its own. "
            "`mov.b32 {b0, b1, b2, b3}, %4;` takes a word apart into four `.b8` registers.",
            "A lane takes every 32nd chunk. `.x` and `.y` of a chunk are its first group and `.z` and `.w` its "
            "second. A group's dot product is eight `__hfma2`, and then the sum of the two halves.",
            "Start each group's `__half2` sum from zero, and turn it into floats before it meets a scale or another "
            "group. `float2(sfa[i])` gives the two scales of a chunk, as `.x` and `.y`.",
        ),
    ),
)
