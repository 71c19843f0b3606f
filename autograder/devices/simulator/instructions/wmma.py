"""nvcuda::wmma: whole fragments loaded, multiplied and stored by a warp.

PTX leaves open which lane holds which element, and how it gets there. This follows what ptxas makes of these
instructions for sm_80, so that indices into `fragment.x`, sectors and bank conflicts are the hardware's.
"""

from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.fragments import TILE_ROWS, Fragment, accumulator, multiplicand
from autograder.devices.simulator.instructions.decoder import Decoder, decodes, items, reader, writer
from autograder.devices.simulator.instructions.tensor import (
    Shape,
    gather,
    product_step,
    require_whole_warps,
    take_shape,
)
from autograder.devices.simulator.instructions.transfer import state_space
from autograder.devices.simulator.lanes import first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.operands import Address, Constant, Operand, Register
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import DTYPES, UNSIGNED, WARP, UnsupportedError, Value
from autograder.findings import fault

_K16 = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
_SHAPES: dict[str, tuple[Shape, ...]] = {
    **dict.fromkeys(("f16", "bf16", "s8", "u8", "s32"), _K16),
    "tf32": ((16, 16, 8),),
    "f32": (*_K16, (16, 16, 8)),
    "f64": ((8, 8, 4),),
}
_HALF_REGISTERS = 8  # an FP16 A or B has this many whatever its shape: its elements, repeated
_ROW_BYTES = 16


@decodes("wmma.load", "wmma.store", "wmma.mma", cost=(40_000, 4))
def _wmma(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    action = decoder.name.removeprefix("wmma.")
    return _multiply(decoder) if action == "mma" else _load(decoder) if action == "load" else _store(decoder)


def fragment_of(role: str, kind: str, shape: Shape) -> Fragment:
    m, n, k = shape
    if shape not in _SHAPES[kind]:
        raise UnsupportedError
    swapped = n > m  # the hardware computes the transposed product, with B in the place of A
    if role in "cd":
        return accumulator(kind, n, m).transposed() if swapped else accumulator(kind, m, n)
    return multiplicand(kind, m if role == "a" else n, k, band=16 if (role == "a") != swapped else 8)


def _multiply(decoder: Decoder) -> Step:
    decoder.ignore("row", "col")  # a fragment is the same whichever layout it was loaded from
    kinds = list(iter(lambda: decoder.choice(*_SHAPES), ""))
    d, a, b, c = kinds if len(kinds) != 2 else (kinds[0], "f16", "f16", kinds[1])
    shape = take_shape(decoder, _SHAPES[a])
    fragments = [fragment_of(role, kind, shape) for role, kind in zip("dabc", (d, a, b, c), strict=True)]
    registers = [items(group)[: part.registers] for group, part in zip(decoder.operands, fragments, strict=True)]
    return product_step(decoder, fragments, registers)


@dataclass(frozen=True)
class _Route:
    """The accesses that carry a fragment. Memory is seen as rows, which in a column-major matrix are its columns."""

    row: Value  # (accesses, lanes that take part)
    column: Value
    length: int  # elements for each lane

    def places(self, columns: int) -> Value:
        """Return where the elements lie in the flattened matrix, by access and then by lane."""
        return np.ravel((self.row * columns + self.column)[..., None] + np.arange(self.length))


def _by_lane(fragment: Fragment) -> _Route:
    """Return the route on which each lane moves its own elements, two or four at once where they are neighbours."""
    row, column = fragment.row, fragment.column
    if DTYPES[fragment.kind].itemsize == 2 and row[0, 0] != row[0, 1]:  # tiles are transposed in registers
        row, column = row - row % TILE_ROWS + column % TILE_ROWS, column - column % TILE_ROWS + row % TILE_ROWS
    length = int(np.cumprod((row[0] == row[0, 0]) & (column[0] == np.arange(row.shape[1]))).sum())
    return _Route(row[:, ::length].T, column[:, ::length].T, length)


def _by_tile_row(route: _Route) -> _Route:
    """Return the route that ldmatrix takes: one lane for the 16 bytes of four, and up to four tiles at once."""
    lanes = min(route.row.size // 4, WARP)
    return _Route(route.row[:, ::4].reshape(-1, lanes), route.column[:, ::4].reshape(-1, lanes), 4 * route.length)


class Tile:
    """The matrix in memory that a load or store names."""

    def __init__(self, decoder: Decoder, address: Operand, verb: str) -> None:
        role, layout, self._space = decoder.one_of(*"abcd"), decoder.one_of("row", "col"), state_space(decoder)
        kind = decoder.one_of(*_SHAPES)
        fragment = fragment_of(role, kind, take_shape(decoder, _SHAPES[kind]))
        self.fragment = fragment if (layout == "row") != (role == "b") else fragment.transposed()
        self.columns, self.itemsize = self.fragment.shape[2], DTYPES[kind].itemsize
        self.repeats = _HALF_REGISTERS // fragment.registers if kind == "f16" and role in "ab" else 1
        self.route = self.shared_route = _by_lane(self.fragment)
        if role in "ab" and self.itemsize <= 2 and self.route.length * self.itemsize == 4:
            self.shared_route = _by_tile_row(self.route)
        if not isinstance(address, Address):
            raise UnsupportedError
        is_narrow = isinstance(address.base, Register) and address.base.size == 4
        self._base, self._address = reader(address.base, "u32" if is_narrow else "u64"), address
        self._stride = reader(decoder.operands[2] if len(decoder.operands) > 2 else Constant(self.columns), "u32")
        self._verb, self._line = verb, decoder.line
        self._side = "row" if layout == "row" else "column"

    def locate(self, machine: Machine) -> tuple[_Route, list[list[Access]]]:
        """Return the route, and the checked accesses for each of its steps."""
        require_whole_warps(machine, self._line)
        base, stride = self._base(machine.registers), self._stride(machine.registers)
        self._require_uniform(machine, base, "pointers")
        self._require_uniform(machine, stride, "leading dimensions")
        pitch = stride.astype(np.int64) * self.itemsize
        corners = machine.memory.access(self._reference(1), base, machine.lanes)
        for corner in corners:
            self._check_corner(machine, corner, pitch)
        route = self.shared_route if all(corner.region.space == "shared" for corner in corners) else self.route
        lane, taking_part = machine.batch.thread % WARP, route.row.shape[1]
        lanes = machine.lanes.where(lane < taking_part)
        assert lanes
        reference, lane = self._reference(route.length), lane % taking_part
        offsets = (
            row[lane] * pitch + column[lane] * self.itemsize
            for row, column in zip(route.row, route.column, strict=True)
        )
        return route, [machine.memory.access(reference, base + offset.astype(base.dtype), lanes) for offset in offsets]

    def _reference(self, elements: int) -> Reference:
        address, width = self._address, elements * self.itemsize
        return Reference(self._space, address.offset, self.itemsize, width, self._verb, self._line, address.arrays)

    def _require_uniform(self, machine: Machine, value: Value, what: str) -> None:
        if not value.ndim or value.shape[1] == 1:
            return
        warps = machine.batch.by_warp(value)
        if (differs := machine.lanes.on & (warps != warps[..., :1]).reshape(len(warps), -1)).any():
            raise fault(
                "barrier_divergence",
                f"The threads of one warp give different {what} for a fragment, which they must move together.",
                machine.site(self._line, first_lane(differs), "disagrees with the first thread of its warp"),
                advice="Choose the tile by the warp's index, such as threadIdx.x / 32, and not by the thread's.",
            )

    def _check_corner(self, machine: Machine, corner: Access, pitch: Value) -> None:
        lanes, side = corner.lanes, self._side
        if corner.region.space not in ("global", "shared"):
            raise fault(
                "out_of_bounds",
                f"A warp {self._verb} a fragment in {name_region(corner.region)}, outside global and shared memory.",
                machine.site(self._line, lanes.first, "passes the pointer"),
                advice="Keep the tile in a __shared__ array, which all threads of the warp can reach.",
            )
        unit = min(_ROW_BYTES, self.columns * self.itemsize)
        for amount, problem, cure in (
            (corner.offset, "that starts at byte {} of {}", "Start each tile at"),
            (pitch, f"whose {side}s lie {{}} bytes apart in {{}}", "Make the leading dimension, with any padding,"),
        ):
            if (bad := lanes.on & (amount % unit != 0)).any():
                lane = first_lane(bad)
                described = problem.format(machine.batch.pick(amount, lane), name_region(corner.region))
                raise fault(
                    "misaligned",
                    f"A warp {self._verb} a fragment {described}, which is not a multiple of {unit}.",
                    machine.site(self._line, lane, f"{self._verb} from {corner.element_name(lane, self.itemsize)} on"),
                    advice=f"{cure} a multiple of {unit // self.itemsize} elements.",
                )


def _word(route: _Route, itemsize: int) -> np.dtype:
    """Return the unit in which a lane's bytes are moved."""
    return UNSIGNED[min(route.length * itemsize, max(itemsize, 4))]


def _load(decoder: Decoder) -> Step:
    tile = Tile(decoder, decoder.operands[1], "reads")
    fragment = tile.fragment
    writers = [writer(item, fragment.register_kind) for item in items(decoder.operands[0])]
    if len(writers) != fragment.registers * tile.repeats:
        raise UnsupportedError
    orders = {
        route.length: np.argsort(route.places(tile.columns))[fragment.places]
        for route in (tile.route, tile.shared_route)
    }

    def step(machine: Machine) -> None:
        batch = machine.batch
        route, steps = tile.locate(machine)
        word = _word(route, tile.itemsize)
        loaded = np.empty((len(steps), *batch.shape, route.length * tile.itemsize // word.itemsize), word)
        for target, accesses in zip(loaded, steps, strict=True):
            for number, access in enumerate(accesses):
                for column, words in enumerate(machine.load(access, word)):
                    np.copyto(target[..., column], words, where=access.lanes.on if number else True)
        warps = loaded.view(UNSIGNED[tile.itemsize]).reshape(len(steps), batch.rows, -1, WARP, route.length)
        moved = np.moveaxis(warps[..., : route.row.shape[1], :], 0, 2).reshape(batch.rows, -1, fragment.row.size)
        words = moved.take(orders[route.length], axis=2).view(DTYPES[fragment.register_kind]).reshape(*batch.shape, -1)
        for number, write in enumerate(writers):
            write(machine.registers, words[..., number % fragment.registers])

    return step


def _store(decoder: Decoder) -> Step:
    tile = Tile(decoder, decoder.operands[0], "writes")
    fragment, route = tile.fragment, tile.route
    sources = [reader(item, fragment.register_kind) for item in items(decoder.operands[1])]
    if len(sources) != fragment.registers or tile.shared_route is not route:
        raise UnsupportedError
    decoder.shared_store_width = route.length * tile.itemsize
    order, word = fragment.holders.ravel()[route.places(tile.columns)], _word(route, tile.itemsize)

    def step(machine: Machine) -> None:
        _, steps = tile.locate(machine)
        moved = gather(machine, sources).view(UNSIGNED[tile.itemsize]).take(order, axis=2).view(word)
        by_step = np.moveaxis(moved.reshape(*moved.shape[:2], len(steps), -1), 2, 0)
        for warps, accesses in zip(by_step, steps, strict=True):
            values = list(np.moveaxis(warps.reshape(len(moved), machine.batch.width, -1), 2, 0))
            for access in accesses:
                machine.store(access, values)

    return step
