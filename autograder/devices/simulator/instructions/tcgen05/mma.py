"""tcgen05.mma: D = A B + D, with D in tensor memory.

With 128 rows in a block, lane m holds row m. With 64, each warp's quarter holds 16 rows in half of its lanes; in a
pair, lanes 0 to 63 hold the first half of N instead, and the other lanes the second. Each block of a pair has its own
rows of A and D and half of B in its memory, and its own copy of all the scales that it needs.
"""

from collections.abc import Sequence

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, Extent
from autograder.devices.simulator.descriptors import DEPTH_BYTES, Tile
from autograder.devices.simulator.instructions.decoder import Decoder, constant, decodes, items, reader
from autograder.devices.simulator.instructions.tcgen05.elements import PADDED_BITS, in_containers, values_of
from autograder.devices.simulator.instructions.tcgen05.instruction_descriptor import (
    KINDS,
    InvalidDescriptorError,
    Operand,
    Product,
    decode,
)
from autograder.devices.simulator.instructions.tcgen05.pipeline import (
    ALL_BANDS,
    Issuers,
    address_reader,
    issuers,
    lane_and_column,
    take_group,
    tile_bytes,
)
from autograder.devices.simulator.instructions.wgmma import rounded_sums
from autograder.devices.simulator.machine import Cost, Machine, Step
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.operands import Address, Group
from autograder.devices.simulator.tensor_memory import BAND, BANDS, LANES, Area, TensorMemory, TensorOperation
from autograder.devices.simulator.values import DTYPES, WARP, UnsupportedError, Value, bits_of
from autograder.findings import fault

_QUARTERS = np.arange(LANES // WARP)
_NAMES = ("A", "B", "SFA", "SFB")
_SUM: Cost = (0, 3)  # for each element of D
# By kind, and then by modifier: the scales in a row of one MMA.
_SCALES = {
    "mxf8f6f4": {"": 1, "scale_vec::1X": 1, "block32": 1},
    "mxf4": {"": 2, "scale_vec::2X": 2, "block32": 2},
    "mxf4nvf4": {"scale_vec::2X": 2, "block32": 2, "scale_vec::4X": 4, "block16": 4},
}


@decodes("tcgen05.mma", cost=(400_000, 0))
def _multiply(decoder: Decoder) -> Step:
    group, kind = take_group(decoder), decoder.one_of(*(f"kind::{each}" for each in KINDS)).removeprefix("kind::")
    collector = decoder.choice(*(f"collector::a::{each}" for each in ("fill", "use", "lastuse", "discard")))
    (d, a, b, descriptor, *rest), scales = decoder.operands, 0
    if kind in _SCALES:
        decoder.one_of("block_scale")
        if not (scales := _SCALES[kind].get(decoder.choice(*_SCALES[kind]), 0)):
            raise UnsupportedError
        others = [address_reader(rest.pop(0)) for _ in "ab"]
    else:  # the mask of the lanes to leave alone
        others = [reader(word, "u32") for word in items(rest.pop(0))] if isinstance(rest[0], Group) else []
        if len(others) not in (0, 4 * group):
            raise UnsupportedError
    a_is_shared, kept = not isinstance(a, Address), 2.0 ** -constant(rest[1]) if rest[1:] else 1.0
    of_a = reader(a, "u64") if a_is_shared else address_reader(a)
    operands = [address_reader(d), of_a, reader(b, "u64"), reader(descriptor, "u32"), reader(rest[0], "pred"), *others]
    decoder.async_widths = (PIECE,)

    def step(machine: Machine) -> None:
        for issuing, (d_at, a_at, b_at, bits, adds, *more) in issuers(machine, decoder, group, operands):
            try:
                product = decode(bits, kind, group, scales, a_is_shared)
            except UnsupportedError as error:
                raise issuing.unsupported(*error.args) from None
            except InvalidDescriptorError as error:
                message = f"The instruction descriptor of a tcgen05.mma does not fit it: {error.args[0]}."
                raise issuing.invalid(message, f"passes the descriptor {bits:#010x}", error.args[1]) from None
            machine.state(_Collectors).use(issuing, collector.rpartition("::")[2], a_at)
            mma = _Mma(issuing, product, d_at, kept * adds)
            mma.run(a_at, a_is_shared, b_at, more if scales else (), () if scales else more)
            _count(issuing, product, reads_a=a_is_shared and not collector.endswith("use"))

    return step


def _count(issuing: Issuers, product: Product, reads_a: bool) -> None:
    counts, started = issuing.machine.counts[issuing.line], issuing.lanes.threads
    multiply_adds = started * product.m * product.n * product.k
    counts.tensor_core_instructions += started
    counts.tcgen05_multiply_adds += multiply_adds
    counts.fp4_multiply_adds += multiply_adds * product.is_packed
    counts.tcgen05_operand_bytes += started * (product.m * reads_a + product.n) * DEPTH_BYTES


class _Mma:
    """One MMA of each issuer. Its arrays have an element for each block, which in a pair is two for each issuer."""

    def __init__(self, issuing: Issuers, product: Product, d_at: int, kept: float) -> None:
        """`kept` is the factor of the old sums."""
        self._issuing, self._product, self._kept = issuing, product, kept
        self._memory = issuing.machine.state(TensorMemory)
        self._halves = 2 if (issuing.group, product.m) == (2, 128) else 1  # of N, in different lanes
        self._lane = lane_and_column(d_at)[0]
        self._bands = ALL_BANDS[self._lane // BAND % 2 :: 2] if product.m == 64 else ALL_BANDS
        column = issuing.column_of(d_at, "the sums", (0, BAND) if product.m == 64 else (0,))
        verb = "updates" if kept else "writes"
        self._sums = issuing.area(verb, column, product.n // self._halves, "the sums", self._bands)

    def run(self, a_at: int, a_is_shared: bool, b_at: int, scales_at: Sequence[int], mask: Sequence[int]) -> None:
        issuing, product, areas = self._issuing, self._product, [self._sums]
        a_tile, b_tile = self._tile(product.a, product.m), self._tile(product.b, product.n)
        a_extents, b_extents = issuing.extents(a_tile, a_at) if a_is_shared else (), issuing.extents(b_tile, b_at)
        if not a_is_shared:
            column = issuing.column_of(a_at, "A", (self._lane,))
            areas.append(issuing.area("reads", column, DEPTH_BYTES // 4, "A", self._bands))
        for address, role, rows in zip(scales_at, ("A's scales", "B's scales"), (LANES, product.n), strict=False):
            areas.append(issuing.area("reads", issuing.column_of(address, role), -(-rows // WARP), role))
        operation = issuing.start(areas, a_extents + b_extents)

        # Both are (blocks, parts of the lanes, rows, K), with one part wherever all are alike.
        if a_is_shared:
            left = self._shared(a_extents, a_tile, product.a)[:, None]
        else:
            left = values_of(self._cells(operation, areas[1]).view(np.uint8), product.a.kind, product.is_packed)
            left = left.reshape(len(left), self._halves, -1, product.k)
        right = self._shared(b_extents, b_tile, product.b).reshape(issuing.lanes.size, self._halves, -1, product.k)
        right = right.repeat(2, axis=0) if issuing.group == 2 else right
        scales = self._scales(*(self._cells(operation, area) for area in areas[-2:])) if scales_at else ()
        for listener in issuing.machine.observers.on_tensor_product:
            matrices = [left, right, scales[0], scales[1][:, :1]] if scales else [left, right]
            flat = (each.reshape(len(each), -1, each.shape[-1]) for each in matrices)
            listener(self._sums.bands.ravel()[:: len(self._bands)] // BANDS, dict(zip(_NAMES, flat, strict=False)))
        if scales:
            left, right = _scaled(left.reshape(*scales[0].shape[:3], -1), scales[0]), _scaled(right, scales[1])
        total = ((-left if product.negates else left) @ right.swapaxes(2, 3)).reshape(len(left), -1, self._sums.width)
        self._accumulate(operation, total, mask)

    def _tile(self, operand: Operand, rows: int) -> Tile:
        return Tile(rows // self._issuing.group, operand.is_mn_major, operand.kind)

    def _shared(self, extents: Sequence[Extent], tile: Tile, operand: Operand) -> Value:
        data, is_packed = tile_bytes(extents), self._product.is_packed
        data = data if is_packed else in_containers(data, PADDED_BITS.get(operand.kind, 8))
        return tile.matrices(values_of(data, operand.kind, is_packed))

    def _cells(self, operation: TensorOperation, area: Area) -> Value:
        """Return (blocks, lanes, columns)."""
        return self._memory.load(operation, area).reshape(len(area.bands) * self._issuing.group, -1, area.width)

    def _scales(self, a_cells: Value, b_cells: Value) -> tuple[Value, ...]:
        """Return the scales of A and of B, as (blocks, parts of the lanes, rows, scales).

        Row r has its cell in lane r % 32 and column r / 32, in each quarter that uses the row.
        """
        product, blocks = self._product, len(a_cells)
        a_cells, b_cells = (
            each.reshape(blocks, len(_QUARTERS), WARP, -1).swapaxes(2, 3) for each in (a_cells, b_cells)
        )
        if (b_cells == b_cells[:, :1]).all():
            b_cells = b_cells[:, :1]
        parts = b_cells.shape[1]

        def read(cells: Value, rows: int, operand: Operand) -> Value:
            codes = np.ascontiguousarray(cells).view(np.uint8).reshape(blocks, parts, -1, 4)
            return VALUES[product.scale].take(codes[:, :, :rows, operand.first_scale :][..., : product.scales])

        return read(a_cells[:, _QUARTERS, _QUARTERS], LANES, product.a), read(b_cells, product.n, product.b)

    def _accumulate(self, operation: TensorOperation, total: Value, mask: Sequence[int]) -> None:
        product, dtype, chosen = self._product, DTYPES[self._product.sums], None
        self._issuing.machine.charge(_SUM, total.size)
        if self._kept:
            held = self._cells(operation, self._sums)
            held = (held if dtype.itemsize == 4 else held.astype(np.uint16)).view(dtype)
            total += held if self._kept == 1 else held * np.float64(self._kept)
        if any(mask):
            skipped = np.unpackbits(np.array(mask, np.uint32).view(np.uint8), bitorder="little")
            chosen = skipped.reshape(self._issuing.group, -1, BAND)[:, self._bands] == 0
        cells = bits_of(rounded_sums(total, product.sums, product.saturates)).astype(np.uint32, copy=False)
        self._memory.store(self._sums, cells, chosen)


def _scaled(matrices: Value, scales: Value) -> Value:
    groups = matrices.reshape(*matrices.shape[:3], scales.shape[-1], -1) * scales[..., None]
    return groups.reshape(*groups.shape[:3], -1)


class _Collectors:
    """The A that each block's tensor core may have kept. It is free to read A again, so both must be the same."""

    def __init__(self, machine: Machine) -> None:
        rows = machine.batch.rows
        self._operands, self._is_filled = np.zeros(rows, np.uint64), np.zeros(rows, bool)
        self._lines = np.zeros(rows, np.int64)  # of the latest MMA

    def use(self, issuing: Issuers, usage: str, operand: int) -> None:
        machine, rows = issuing.machine, issuing.lanes.indices[0]
        if usage.endswith("use") and (stale := ~self._is_filled[rows] | (self._operands[rows] != operand)).any():
            lane = issuing.lanes.lane(int(stale.argmax()))
            before = "this MMA kept another A" if self._is_filled[lane[0]] else "the MMA before it keeps nothing"
            raise fault(
                "race",
                "A tcgen05.mma may take its A from the collector, which does not hold that A.",
                machine.site(issuing.line, lane, f"runs it with collector::a::{usage}"),
                *(machine.batch.site(int(line), before) for line in [self._lines[lane[0]]] if line),
                advice="Of consecutive MMAs with the same A, give the first collector::a::fill, the last "
                "collector::a::lastuse, and any between them collector::a::use.",
            )
        self._operands[rows], self._is_filled[rows], self._lines[rows] = operand, usage in ("fill", "use"), issuing.line
