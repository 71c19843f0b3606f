"""Blocks, warps and lanes; how many blocks an SM holds; the sixteen values of a 4-bit float."""

from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, output
from autograder.exercises.shapes import serial, shapes
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import Argument
from course.common.nvfp4 import E2M1_VALUES

NOTEBOOK = "week1/day02_gpu_model"
WARP_SIZE = 32
# What one SM holds, at compute capabilities 8.0, 8.9 and 9.0.
SM_LIMITS = {
    "A100": {"blocks": 32, "warps": 64, "registers": 65_536, "shared_bytes": 164 * 1024},
    "RTX 4090": {"blocks": 24, "warps": 48, "registers": 65_536, "shared_bytes": 100 * 1024},
    "H100": {"blocks": 32, "warps": 64, "registers": 65_536, "shared_bytes": 228 * 1024},
}


def an_element_a_thread(draw: Draw, blocks: int, threads: int) -> dict[str, Argument]:
    outputs = {name: output(blocks * threads, dtype=np.int32) for name in ("block", "warp", "lane")}
    return {"blocks": blocks, "threads": threads, **outputs}


def places(blocks: int, threads: int) -> dict[str, Expected]:
    block, thread = np.indices((blocks, threads)).reshape(2, -1)
    warp, lane = np.divmod(thread, WARP_SIZE)
    return {"block": exactly(block), "warp": exactly(warp), "lane": exactly(lane)}


def launch_on(draw: Draw, card: str, threads: int, registers: int, shared_bytes: int) -> dict[str, Any]:
    return {"threads": threads, "registers": registers, "shared_bytes": shared_bytes, "sm": SM_LIMITS[card]}


def _too_many(limit: str, result: Any, expected: Any) -> bool:
    return bool(result[limit] > expected[limit])


def _table_with(changes: dict[int, float], scale: float) -> list[float]:
    """The right table, but for these magnitudes by code."""
    sizes = np.array([changes.get(code, size) for code, size in enumerate(E2M1_VALUES[:8].tolist())])
    return [float(value) for value in np.append(sizes, -sizes) * scale]


INDEX_MISTAKES = (
    Mistake(
        "counted_across_the_grid",
        "Your warps and lanes run on from one block into the next. Every block starts again at warp 0, lane 0.",
        gives=lambda blocks, threads: {name: places(1, blocks * threads)[name] for name in ("warp", "lane")},
    ),
)
OCCUPANCY_MISTAKES = (
    Mistake(
        "not_rounded_down",
        "An SM holds only whole blocks, so each limit is rounded down.",
        shows=lambda result, expected, **_: any(result[key] % 1 for key in expected if key != "occupancy"),
    ),
    Mistake(
        "limits_of_another_card",
        "That many blocks have more threads than this SM holds. Take every limit from `sm`.",
        shows=lambda result, expected, threads, sm, **_: (
            sm != SM_LIMITS["H100"] and result["by_warps"] * threads > sm["warps"] * WARP_SIZE
        ),
    ),
    Mistake(
        "partial_warp_not_counted",
        "These threads do not fill their last warp, and it takes a whole place all the same.",
        shows=lambda result, expected, threads, **_: threads % WARP_SIZE and _too_many("by_warps", result, expected),
    ),
    Mistake(
        "registers_not_rounded",
        "That many blocks fit only if a warp gets exactly the registers that it asks for. They come in portions.",
        shows=lambda result, expected, registers, **_: registers % 8 and _too_many("by_registers", result, expected),
    ),
    Mistake(
        "one_pool_of_registers",
        "That many blocks fit only if all the registers are one pool. A warp's must lie within one partition.",
        shows=lambda result, expected, threads, registers, sm, **_: (
            _too_many("by_registers", result, expected)
            and result["by_registers"] * threads * registers <= sm["registers"]
        ),
    ),
    Mistake(
        "shared_memory_undercounted",
        "A block takes more shared memory than you count: CUDA adds its reserve, and then rounds up.",
        shows=lambda result, expected, **_: _too_many("by_shared", result, expected),
    ),
    Mistake(
        "block_limit_forgotten",
        "That is more blocks than the SM has places for. There are four limits, and `sm` has the fourth.",
        shows=lambda result, expected, sm, **_: result["blocks"] > sm["blocks"],
    ),
)
TABLE_MISTAKES = (
    Mistake(
        "subnormals_misread",
        "The codes with e = 0 get a leading 1, as the others do. They have none.",
        gives=lambda scale: _table_with({0: 0.5, 1: 0.75}, scale),
    ),
    Mistake(
        "wrong_exponent_bias",
        "Every value with e above 0 is twice what it should be, so the exponent is missing its bias.",
        gives=lambda scale: _table_with({code: 2 * float(E2M1_VALUES[code]) for code in range(2, 8)}, scale),
    ),
    Mistake(
        "sign_in_the_exponent",
        "The negative codes grow 16 times too large, so the sign bit is still part of their exponent.",
        shows=lambda result, expected, scale: result[:8] == expected[:8] and abs(result[-1]) == 16 * expected[7],
    ),
)

THREAD_SHAPES = (shapes(blocks=serial(70_000, 700), threads=serial(1024)),)

EXERCISES = (
    KernelExercise(
        id="thread_index",
        notebook=NOTEBOOK,
        language="cuda",
        marks=3,
        arguments=an_element_a_thread,
        oracle=places,
        shapes=THREAD_SHAPES,
        cases=(
            case(blocks=1, threads=1),
            case(blocks=1, threads=70),
            case(blocks=3, threads=64),
            case(blocks=5, threads=48),
        ),
        mistakes=INDEX_MISTAKES,
        hints=(
            "A thread has two questions to answer: which element is mine, and what goes in it? "
            "Try both by hand for thread 40 of block 2, with 48 threads in a block.",
            "That thread's element is number 136: two whole blocks come before it, and then 40 threads of its own. "
            "It is lane 8 of warp 1.",
            "Warps start afresh in every block, so the warp and the lane depend on `threadIdx.x` alone. "
            "Remember that C++ divides with `/`, and that `//` starts a comment.",
        ),
    ),
    PythonExercise(
        id="occupancy",
        notebook=NOTEBOOK,
        marks=4,
        arguments=launch_on,
        cases=(
            case(card="H100", threads=32, registers=16, shared_bytes=0),
            case(card="H100", threads=256, registers=32, shared_bytes=0),
            case(card="H100", threads=100, registers=32, shared_bytes=0),
            case(card="H100", threads=256, registers=33, shared_bytes=0),
            case(card="H100", threads=64, registers=40, shared_bytes=0),
            case(card="H100", threads=1024, registers=72, shared_bytes=0),
            case(card="H100", threads=128, registers=32, shared_bytes=20_200),
            case(card="RTX 4090", threads=96, registers=50, shared_bytes=10_000),
        ),
        mistakes=OCCUPANCY_MISTAKES,
        hints=(
            "Find the warps in a block first, then take the rules one at a time. Test each on the worked example.",
            "What a block or a warp needs is rounded up, and how many of them fit is rounded down. "
            "`math.ceil(amount / unit) * unit` rounds up to a multiple of `unit`.",
            "For registers, round down twice: first to the whole warps that fit in one partition, and then, "
            "with the warps of all four partitions together, to whole blocks.",
        ),
    ),
    PythonExercise(
        id="e2m1_table",
        notebook=NOTEBOOK,
        marks=2,
        oracle=lambda scale: (E2M1_VALUES.astype(np.float64) * scale).tolist(),
        cases=(case(scale=1.0), case(scale=0.25)),
        mistakes=TABLE_MISTAKES,
        hints=(
            "Split the code into its three fields first. Code 13 should give s = 1, e = 2 and m = 1.",
            "`//` and `%` take a binary number apart as they do a decimal one. "
            "`472 // 10 % 10` is the middle digit; in binary, divide by powers of two.",
            "If only codes 0, 1, 8 and 9 are wrong, read the rule for e = 0 again. It has no leading 1, "
            "and no power of two.",
        ),
    ),
)
