"""A histogram of FP8 codes, a running total of lengths, and the best few tokens of a vocabulary."""

import ml_dtypes
import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.metrics import LOAD_SECTORS, STORE_SECTORS, TRAFFIC, Metric, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, Speed, output
from autograder.exercises.shapes import parallel, serial, shapes
from autograder.exercises.tolerance import Expected, exactly
from autograder.timing import BARE_COPY, BARE_READ, Argument

from .libraries import HISTOGRAMS, SCANS

NOTEBOOK = "week7/01_scan_and_sampling"
BINS = 256
MOST_CODES, MOST_LENGTHS = 2**26, 2**24
INT_MAX = 2**31 - 1

GLOBAL_ATOMICS = Metric(
    "global atomics per 1,000 codes",
    lambda work: per(work.counters.global_atomics, work.least_bytes / 1000),
    "Count in shared memory, and give each block many more codes than it has bins to hand in.",
)
WAITS_IN_TURN = Metric(
    "tiles that wait in turn",
    lambda work: work.counters.waits_in_turn,
    "The tiles wait for each other in a chain. Publish each tile's own sum before it waits for anything.",
)


def histogram_arguments(draw: Draw, n: int) -> dict[str, Argument]:
    if draw.shapes_only or draw.family == "uniform":
        codes = draw.integers(0, BINS - 1, n, dtype=np.uint8)
    elif draw.family == "constant":
        codes = np.full(n, draw.rng.integers(BINS), np.uint8)
    else:  # a table of normal values in E4M3, since converting each of 2^26 would take a second
        table = (64 * draw(1 << 16)).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
        codes = table[draw.integers(0, len(table) - 1, n, dtype=np.uint16)]
    return {"codes": codes, "counts": output(BINS, dtype=np.int32)}


def counted(codes: np.ndarray) -> dict[str, Expected]:
    pieces = np.split(codes, range(1 << 20, len(codes), 1 << 20))  # bincount widens each code to 8 bytes
    return {"counts": exactly(np.sum([np.bincount(piece, minlength=BINS) for piece in pieces], axis=0))}


def scan_arguments(draw: Draw, n: int) -> dict[str, Argument]:
    most = INT_MAX // n
    low, high = {"huge": (most * 3 // 4, most), "negative": (-most, -most // 2)}.get(draw.family, (1, 100))
    return {"x": draw.integers(low, high, n, dtype=np.int32), "out": output(n, dtype=np.int32)}


def top_k_arguments(draw: Draw, rows: int, vocabulary: int, k: int) -> dict[str, Argument]:
    logits = draw(rows, vocabulary, family="normal")
    if not draw.shapes_only:
        logits = {
            "normal": lambda: 4 * logits,
            "tied": lambda: np.round(logits) + np.float32(0),  # which turns -0 into +0
            "negative": lambda: -10 - np.abs(logits),
            "masked": lambda: np.where(draw.rng.random(logits.shape) < k / vocabulary / 2, logits, -np.inf),
            "ends-only": lambda: np.where(np.isin(np.arange(vocabulary), (0, vocabulary - 1)), logits, -np.inf),
            "rising": lambda: np.sort(logits),
        }[draw.family]().astype(np.float32)
    return {"logits": logits, "tokens": output(rows, k, dtype=np.int32), "k": k}


def best_tokens(logits: np.ndarray, k: int) -> dict[str, Expected]:
    return {"tokens": exactly(np.argsort(-logits, axis=1, kind="stable")[:, :k])}


def _restarts(result: np.ndarray, expected: np.ndarray, x: np.ndarray) -> bool:
    """Return whether every step is right but for some at round places, from which on a part of the total is missing."""
    wrong_steps = np.flatnonzero(np.diff(result, prepend=0) != x)
    return bool(len(wrong_steps) and wrong_steps[0] > 0 and (wrong_steps % 32 == 0).all())


def _any_of_the_tied(result: np.ndarray, expected: np.ndarray, logits: np.ndarray, k: int) -> bool:
    """Return whether more than k logits reach the k-th largest, and no token that was chosen falls short of it."""
    reaches = logits >= np.take_along_axis(logits, expected[:, -1:].astype(int), axis=1)
    return bool((reaches.sum(axis=1) > k).any() and np.take_along_axis(reaches, result.astype(int), axis=1).all())


EXERCISES = (
    KernelExercise(
        id="histogram",
        notebook=NOTEBOOK,
        language="cuda",
        marks=4,
        arguments=histogram_arguments,
        oracle=counted,
        shapes=(shapes("normal", "uniform", n=serial(MOST_CODES)).whole_on("constant"),),
        cases=(
            case(n=1),
            case("uniform", n=37),
            case("uniform", n=4099),
            case("constant", n=70_001),
            case(n=300_007),
        ),
        speed=Speed(
            marks=3,
            case=case(n=MOST_CODES),
            baseline=BARE_READ,
            target=0.6,
            techniques=(GLOBAL_ATOMICS.at_most(16), LOAD_SECTORS.at_most(5)),
            beside=HISTOGRAMS,
        ),
        mistakes=(
            Mistake(
                "signed_codes",
                "Only the codes below 128 are counted. A `char` may be negative: read the bytes as unsigned.",
                gives=lambda codes: counted(codes[codes < 128]),
            ),
            Mistake(
                "tail_dropped",
                "The codes after the last whole 16 bytes are not counted. Some threads must take them one by one.",
                gives=lambda codes: counted(codes[: len(codes) // 16 * 16]),
            ),
            Mistake(
                "narrow_counters",
                "A count is short by a multiple of 256, as when a counter of 8 or 16 bits wraps around. All the codes "
                "may be the same.",
                shows=lambda result, expected, codes: (
                    result.sum() < len(codes) and not ((expected - result) % 256).any()
                ),
            ),
        ),
        hints=(
            "A block has three stages: clear its bins, count into them, and hand them in. What must lie between them?",
            "Get it right with one byte a load and a grid-stride loop. Then load a `uint4`, and take its 16 codes "
            "apart with shifts and masks. The last `n % 16` codes need a few threads of one block.",
            "Each block ends with up to 256 global atomics, so launch only as many blocks as fill the card. `counts` "
            "starts with rubbish in it, and so does shared memory.",
        ),
    ),
    KernelExercise(
        id="prefix_sum",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=scan_arguments,
        oracle=lambda x: {"out": exactly(np.cumsum(x, dtype=np.int32))},
        shapes=(shapes("normal", "huge", n=serial(MOST_LENGTHS)).whole_on("negative"),),
        cases=(
            case(n=1),
            case(n=33),
            case(n=1027),
            case(n=20_011),
            case(n=50_001),
            case("huge", n=70_001),
            case("negative", n=1_100_003),
        ),
        speed=Speed(
            marks=3,
            case=case(n=MOST_LENGTHS),
            baseline=BARE_COPY,
            target=0.6,
            techniques=(
                TRAFFIC.at_most(1.2),
                WAITS_IN_TURN.at_most(2),
                LOAD_SECTORS.at_most(9),
                STORE_SECTORS.at_most(9),
            ),
            beside=SCANS,
            counted=case(n=2**18),  # few enough tiles to run them all, however the blocks share them out
        ),
        mistakes=(
            Mistake(
                "exclusive_scan",
                "Each sum stops short of its own element. `out[i]` includes `x[i]`.",
                gives=lambda x: {"out": exactly(np.cumsum(x) - x)},
            ),
            Mistake(
                "carry_wrong",
                "Within each run of elements the sums grow as they should, but a run starts from the wrong total. The "
                "first wrong index tells you whether a warp or a tile lost its carry. In a look-back, check that it "
                "waits while a status is empty, goes on past 32 tiles, stops at the nearest prefix, and keeps all 32 "
                "bits of a sum, negative or not, apart from the state.",
                shows=_restarts,
            ),
        ),
        hints=(
            "Build it in layers, and check each: n = 33 needs only the warps of one block, and n = 20,011 needs "
            "several tiles. Three launches earn the marks for correctness, and their block scan is the one you need "
            "afterwards.",
            "A tile must publish its aggregate *before* it looks back, or the tiles wait in a chain. For the "
            "look-back, treat the places before tile 0 as holding a prefix of 0: then tile 0 needs no case of its "
            "own.",
            "After a ballot of the lanes that hold a prefix, `__ffs` tells you how many lanes count; with no bit set, "
            "all 32 do and you go round again. For speed, give a thread 16 or more elements, in `int4`s that lie side "
            "by side with its neighbours', and load them all before you use any.",
        ),
    ),
    KernelExercise(
        id="top_k",
        notebook=NOTEBOOK,
        language="cuda",
        marks=5,
        arguments=top_k_arguments,
        oracle=best_tokens,
        shapes=(
            shapes(
                "normal",
                "tied",
                "rising",
                rows=parallel(130, 6),
                vocabulary=serial(160_000, 50_000, at_least="k"),
                k=serial(64),
            ),
        ),
        cases=(
            case(rows=1, vocabulary=1, k=1),
            case(rows=2, vocabulary=7, k=3),
            case("ends-only", rows=2, vocabulary=6, k=6),
            case("negative", rows=3, vocabulary=33, k=33),
            case("tied", rows=2, vocabulary=700, k=10),
            case("masked", rows=3, vocabulary=1031, k=8),
            case("rising", rows=2, vocabulary=2500, k=64),
        ),
        mistakes=(
            Mistake(
                "ties_to_the_last",
                "Of equal logits, the higher token comes first. It should be the lower.",
                gives=lambda logits, k: {"tokens": exactly(np.argsort(logits, axis=1, kind="stable")[:, ::-1][:, :k])},
            ),
            Mistake(
                "not_in_order",
                "These are the right tokens, in another order. The best comes first, and of equal logits the lower "
                "token.",
                shows=lambda result, expected, **_: np.array_equal(np.sort(result), np.sort(expected)),
            ),
            Mistake(
                "ties_not_settled",
                "Several logits tie for the last place, so more than k reach it, and these are not the best k of them. "
                "The token must settle a tie. In a radix select, go on into the key's lower bytes until exactly k keys "
                "reach the threshold, or the rest overfill your array of winners.",
                shows=_any_of_the_tied,
            ),
            Mistake(
                "bits_as_they_are",
                "The logits are ordered by their bits, in which a negative float is larger the further it is below "
                "zero.",
                gives=lambda logits, k: best_tokens(logits.view(np.int32).astype(np.int64), k),
            ),
        ),
        hints=(
            "Give each row a block. With the 64-bit keys no two tokens are equal, so there is a threshold that exactly "
            "k keys reach.",
            "Keep the digits found so far and the number still needed in shared memory. In each round, count only the "
            "keys that start with those digits. One thread can then walk down the 256 bins, as the NumPy version does.",
            "To collect the winners, let each take a slot with `atomicAdd` on a shared counter. They land in any "
            "order, but a winner's place in the result is the number of winners with a larger key.",
        ),
    ),
)
