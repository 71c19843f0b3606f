"""tcgen05.cp, which copies a tile from shared memory into tensor memory."""

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE
from autograder.devices.simulator.descriptors import Tile
from autograder.devices.simulator.fragments import TILE_ROWS
from autograder.devices.simulator.instructions.decoder import Decoder, decodes, reader
from autograder.devices.simulator.instructions.tcgen05.elements import in_containers
from autograder.devices.simulator.instructions.tcgen05.pipeline import (
    address_reader,
    issuers,
    lane_and_column,
    take_group,
    tile_bytes,
)
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.tensor_memory import LANES, TensorMemory
from autograder.devices.simulator.values import WARP, UnsupportedError

_LANE = np.arange(LANES)
# By shape and multicast: the tile's row that each lane gets, and the bytes of a row.
_SHAPES = {
    ("128x256b", ""): (_LANE, 32),
    ("128x128b", ""): (_LANE, 16),
    ("64x128b", "warpx2::02_13"): (_LANE % 64, 16),
    ("64x128b", "warpx2::01_23"): (_LANE // 64 * WARP + _LANE % WARP, 16),
    ("32x128b", "warpx4"): (_LANE % WARP, 16),
    ("4x256b", ""): (_LANE // WARP, 32),  # but only the address's own lane in each warp's quarter is written
}
_PACKED_BITS = {"b4x16_p64": 4, "b6x16_p32": 6}


@decodes("tcgen05.cp", cost=(200_000, 0))
def _copy(decoder: Decoder) -> Step:
    group, shapes, multicasts = take_group(decoder), *zip(*_SHAPES, strict=True)
    if (form := (decoder.one_of(*shapes), decoder.choice(*multicasts))) not in _SHAPES:
        raise UnsupportedError
    sources, row_bytes = _SHAPES[form]
    bits = _PACKED_BITS[decoder.one_of(*_PACKED_BITS)] if decoder.flag("b8x16") else 8
    tile = Tile(int(sources.max()) + 1, is_mn_major=False, depth_bytes=row_bytes)
    operands = address_reader(decoder.operands[0]), reader(decoder.operands[1], "u64")
    is_partial, decoder.async_widths = tile.rows < TILE_ROWS, (PIECE,)

    def step(machine: Machine) -> None:
        for issuing, (address, descriptor) in issuers(machine, decoder, group, operands):
            column = issuing.column_of(address, "its destination", range(WARP if is_partial else 1))
            area, extents = issuing.area("writes", column, row_bytes // 4), issuing.extents(tile, descriptor)
            issuing.start([area], extents)
            rows = in_containers(tile_bytes(extents), bits).view(np.uint32).reshape(-1, tile.rows, area.width)
            chosen = np.tile(lane_and_column(address)[0] == _LANE % WARP, group) if is_partial else None
            machine.state(TensorMemory).store(area, rows.take(sources, axis=1), chosen)

    return step
