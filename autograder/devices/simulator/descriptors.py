"""Matrix descriptors: the 64-bit words that tell the tensor cores where a tile lies in shared memory.

A tile is made of core matrices of 8 rows of 16 bytes. It is K-major if those 16 bytes run along K, and MN-major if they
run along M or N. The swizzle acts on whole addresses, after the strides have been added.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, Extent, swizzled
from autograder.devices.simulator.fragments import TILE_ROWS
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.layout import RANK_SHIFT
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.values import DTYPES, Value

DEPTH_BYTES = 32  # of one instruction's tiles, along K
_FIELD = 0x3FFF  # the start and both strides have 14 bits, and count pieces
_LEADING_AT, _STRIDE_AT, _BASE_OFFSET_AT, _SWIZZLE_AT = 16, 32, 49, 62
_BASE_UNIT = 128  # bytes
_SWIZZLES = (0, 128, 64, 32)


@dataclass(frozen=True)
class Tile:
    """What an instruction, and not its descriptor, says of an operand."""

    rows: int  # M or N
    is_mn_major: bool
    kind: str = "u8"  # of its elements
    depth_bytes: int = DEPTH_BYTES

    def extents(self, machine: Machine, descriptor: Value, lanes: Lanes, line: int) -> Iterator[Extent]:
        """Yield the checked pieces of the lanes' tiles: an extent for each layout and array, so nearly always one."""
        layouts = descriptor >> _LEADING_AT << _LEADING_AT
        start = ((descriptor & _FIELD).astype(np.int64) * PIECE + (machine.batch.rank << RANK_SHIFT)).astype(np.uint32)
        reference = Reference("shared", 0, PIECE, PIECE, "reads", line)
        for layout in set(lanes.select(layouts)[0].tolist()):
            alike, swizzle = lanes.where(layouts == layout), _SWIZZLES[layout >> _SWIZZLE_AT]
            assert alike
            base = (layout >> _BASE_OFFSET_AT & 7) * _BASE_UNIT
            for access in machine.memory.access(reference, start, alike):
                origin = access.region.address % (1 << RANK_SHIFT)
                addresses = (access.lanes.select(access.offset)[0] + origin)[:, None] + _distances(self, layout)
                offsets = swizzled(addresses, swizzle, base) - origin
                machine.memory.require_inside(reference, access, offsets, access.lanes)
                yield Extent(access, offsets, swizzle, self.kind, base)

    def matrices(self, elements: Value) -> Value:
        """Arrange what the extents hold, (lanes, pieces, elements), as (lanes, rows, K)."""
        if self.is_mn_major:
            return elements.reshape(len(elements), -1, self.rows).swapaxes(1, 2)
        return elements.reshape(len(elements), self.rows, -1)


@lru_cache(maxsize=256)
def _distances(tile: Tile, layout: int) -> Value:
    """Return how many bytes from the tile's start each piece lies, before the swizzle."""
    leading, stride = ((layout >> at & _FIELD) * PIECE for at in (_LEADING_AT, _STRIDE_AT))
    swizzle = _SWIZZLES[layout >> _SWIZZLE_AT]
    size, depth = DTYPES[tile.kind].itemsize, tile.depth_bytes
    lines, length = (depth // size, size * tile.rows) if tile.is_mn_major else (tile.rows, depth)
    if tile.is_mn_major and not swizzle:
        leading, stride = stride, leading
    pitch, line, byte = swizzle or PIECE, np.arange(lines)[:, None], np.arange(0, length, PIECE)
    return np.ravel(line // TILE_ROWS * stride + line % TILE_ROWS * pitch + byte // pitch * leading + byte % pitch)
