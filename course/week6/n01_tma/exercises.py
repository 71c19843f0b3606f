"""The TMA: where a swizzle puts a byte, and a transpose that copies only with tensor maps."""

import numpy as np

from autograder.exercises.cases import case
from autograder.exercises.metrics import BANK_CONFLICTS, Metric, Work, per
from autograder.exercises.mistakes import Mistake
from autograder.exercises.model import KernelExercise, PythonExercise, Speed
from autograder.exercises.shapes import parallel, shapes
from autograder.exercises.tolerance import Expected
from autograder.timing import BARE_COPY
from course.common import transpose as transposes

NOTEBOOK = "week6/01_tma"
PIECE, LINE = 16, 128  # bytes

# The first that fits is reported, so each may assume that those before it did not.
OFFSET_MISTAKES = (
    Mistake(
        "address_for_offset",
        "That is the byte's address. Return its distance from `start`.",
        shows=lambda result, expected, row, byte, swizzle, start: start > 0 and result == expected + start,
    ),
    Mistake(
        "piece_broken",
        "The byte has changed its place within its piece. A swizzle moves pieces of 16 bytes whole.",
        shows=lambda result, expected, row, byte, swizzle, start: result % PIECE != byte % PIECE,
    ),
    Mistake(
        "start_ignored",
        "Lines are numbered from address 0 of shared memory, and this tile starts in the middle of the pattern.",
        shows=lambda result, expected, row, byte, swizzle, start: (
            start % (8 * swizzle) > 0 and result // LINE == expected // LINE
        ),
    ),
    Mistake(
        "row_for_line",
        "The byte is in the right line of 128 bytes, but in the wrong piece. Several of these rows share a line, and "
        "it is the line's number that decides, modulo the pieces in a row.",
        shows=lambda result, expected, row, byte, swizzle, start: swizzle < LINE and result // LINE == expected // LINE,
    ),
)


def _share_by_tma(work: Work) -> float:
    counts = work.counters
    sectors = counts.global_load_sectors + counts.global_store_sectors
    return 100 * per(counts.bulk_load_sectors + counts.bulk_store_sectors, sectors)


BY_TMA = Metric("percent of the sectors moved by the TMA", _share_by_tma, "Load and store with tensor maps.")


def _transposed_as_it_lies(x: np.ndarray) -> dict[str, Expected]:
    """Return what a kernel gives that indexes both of its swizzled 32 x 32 tiles as plain ones."""

    def swizzled(matrix: np.ndarray) -> np.ndarray:
        row, col = np.indices(matrix.shape)
        return matrix[row, col ^ (row & 7) << 2]

    rows, cols = x.shape
    whole = np.pad(x, ((0, -rows % 32), (0, -cols % 32)))
    return transposes.transposed(swizzled(swizzled(whole).T).T[:rows, :cols])


def _stored_where_it_was(unwritten: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether just those tiles of the output are written that have the place of a tile of `x`."""
    cols, rows = expected.shape
    down, across = np.indices(expected.shape) // 32 * 32
    return np.array_equal(unwritten.reshape(expected.shape), (down >= rows) | (across >= cols))


EXERCISES = (
    PythonExercise(
        id="swizzle_offset",
        notebook=NOTEBOOK,
        marks=3,
        imports=("numpy",),
        cases=tuple(
            case(row=row, byte=byte, swizzle=swizzle, start=start)
            for row, byte, swizzle, start in (
                (0, 20, 128, 0),
                (1, 0, 128, 0),
                (5, 38, 128, 0),
                (11, 127, 128, 0),
                (3, 16, 128, 1024),
                (1, 16, 64, 0),
                (7, 37, 64, 0),
                (10, 2, 64, 512),
                (3, 0, 32, 0),
                (13, 30, 32, 256),
                (0, 0, 128, 1152),
                (2, 50, 64, 384),
            )
        ),
        mistakes=OFFSET_MISTAKES,
        hints=(
            "Forget the swizzle at first. At which address of shared memory would the byte be without one?",
            "Split that address into three numbers: its line, its piece in the line, and its place in the piece. Only "
            "one of them changes.",
            "A row has `swizzle // 16` pieces, which is also the number of lines after which the pattern repeats. "
            "Mind that Python's `^` binds more loosely than `+`, `-` and `*`.",
        ),
    ),
    KernelExercise(
        id="tma_transpose",
        notebook=NOTEBOOK,
        language="cuda",
        min_arch=90,
        by_hand=("cp.async.bulk.tensor",),
        marks=5,
        arguments=transposes.transpose_arguments,
        oracle=transposes.transposed,
        shapes=(
            shapes(extremes=("wide-range",), rows=parallel(10_000, 3000, step=4), cols=parallel(10_000, 2500, step=4)),
        ),
        cases=(case("counting", rows=4, cols=4), case("counting", rows=32, cols=32), case(rows=36, cols=100)),
        speed=Speed(
            marks=3,
            case=transposes.TIMED,
            baseline=BARE_COPY,
            target=0.70,
            techniques=(BY_TMA.at_least(90), BANK_CONFLICTS.at_most(2)),
        ),
        mistakes=(
            Mistake(
                "swizzle_ignored",
                "The tiles are indexed as if they had no swizzle. The TMA swizzles what it loads, and takes what it "
                "stores to be swizzled.",
                gives=_transposed_as_it_lies,
            ),
            Mistake(
                "coordinates_swapped",
                "Each tile is stored at the corner that it had in `x`. In `out`, its column and its row change places.",
                leaves=_stored_where_it_was,
            ),
        ),
        hints=(
            "The kernel is `double_kernel` with a second tile, and another line in the middle. Write the two "
            "instructions first. `Mbarrier`'s functions show how to pass an address in shared memory.",
            "In the two instructions, an address in shared memory is 32 bits and a pointer to a map is 64. "
            "`swizzled` is your `swizzle_offset` for 128 bytes, counted in floats. The tile whose corner is at column "
            "`left` of row `top` in `x` belongs somewhere else in `out`.",
            "Give each lane a row of `tile`, and share the columns among the warps. Every index into either tile goes "
            "through `swizzled`. For no conflicts at all, let a lane read a whole piece as a `float4`.",
        ),
    ),
)
