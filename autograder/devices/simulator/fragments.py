"""Which elements of a matrix each lane of a warp holds for a tensor-core instruction.

Nearly every fragment is made of tiles of 8 rows, in which lane 4g + t holds the t-th quarter of row g. B is kept
transposed, as N x K, so that it follows the same rule as A.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from autograder.devices.simulator.values import DTYPES, WARP, Value

TILE_ROWS = 8
_PACKED_BITS = {"e2m1": 4, "s4": 4, "u4": 4, "b1": 1}
_LANE = np.arange(WARP)[:, None]


def bits_in(kind: str) -> int:
    return _PACKED_BITS.get(kind) or 8 * DTYPES[kind].itemsize


@dataclass(frozen=True, eq=False)
class Fragment:
    kind: str
    row: Value  # (32, elements of a lane), in the order of the registers
    column: Value
    matrix: Value | int = 0  # which one, where a warp holds several

    @property
    def register_kind(self) -> str:
        return "b64" if self.kind == "f64" else "b32"

    @property
    def registers(self) -> int:
        return self.row.shape[1] * bits_in(self.kind) // bits_in(self.register_kind)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(np.max(axis)) + 1 for axis in (self.matrix, self.row, self.column))

    @cached_property
    def places(self) -> Value:
        """Where each of the warp's elements, lane after lane, lies in the flattened matrices."""
        return np.ravel(np.ravel_multi_index((self.matrix, self.row, self.column), self.shape))

    @cached_property
    def holders(self) -> Value:
        """The inverse of `places`, in the shape of the matrices."""
        return np.argsort(self.places).reshape(self.shape)

    def transposed(self) -> "Fragment":
        return Fragment(self.kind, self.column, self.row, self.matrix)


@cache
def multiplicand(kind: str, rows: int, depth: int, band: int) -> Fragment:
    """Return the layout of A, or of B transposed. The hardware takes `band` rows at once: 16 of A, and 8 of B."""
    return _tiled(kind, rows, depth, max(32 // bits_in(kind), 1), min(band, rows))


@cache
def accumulator(kind: str, rows: int, columns: int) -> Fragment:
    return _tiled(kind, rows, columns, 2, min(16, rows))


def _tiled(kind: str, rows: int, columns: int, run: int, band: int) -> Fragment:
    """Lay out 8-row tiles with `run` neighbours for each lane: down a band of rows, then across, then the next band."""
    elements = np.arange(rows * columns // WARP)
    shape = (rows // band, columns // (4 * run), band // TILE_ROWS, run)
    which_band, across, down, within = np.unravel_index(elements, shape)
    return Fragment(kind, which_band * band + down * TILE_ROWS + _LANE // 4, (4 * across + _LANE % 4) * run + within)


# The FP16 form of m8n8k4 is Volta's: lanes 4q to 4q + 3 and the four 16 above them work on a product of their own.
_PRODUCT, _UPPER = _LANE // 4 % 4, _LANE // 16 * 4


@cache
def volta_multiplicand(holds_a_row: bool) -> Fragment:
    lane, element = np.broadcast_arrays(_LANE % 4, np.arange(4))
    row, column = (lane, element) if holds_a_row else (element, lane)
    return Fragment("f16", row + _UPPER, column, _PRODUCT)


@cache
def volta_accumulator(kind: str) -> Fragment:
    lane, element = np.broadcast_arrays(_LANE % 4, np.arange(8))
    if kind == "f16":
        return Fragment(kind, lane + _UPPER, element, _PRODUCT)
    return Fragment(kind, (lane & 1) + (element & 2) + _UPPER, (element & 5) + (lane & 2), _PRODUCT)
