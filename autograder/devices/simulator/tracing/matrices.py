"""Where the tensor-core instructions find each element of their results."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE
from autograder.devices.simulator.descriptors import Tile
from autograder.devices.simulator.fragments import Fragment, accumulator, bits_in, multiplicand
from autograder.devices.simulator.instructions import wmma
from autograder.devices.simulator.instructions.decoder import Decoder
from autograder.devices.simulator.operands import Group, Instruction, Operand
from autograder.devices.simulator.tracing.operand_bits import held, parts
from autograder.devices.simulator.tracing.places import InMemory, InRegister, Place
from autograder.devices.simulator.tracing.record import Node, Transfer, ones
from autograder.devices.simulator.values import DTYPES, WARP, Value

Terms = tuple[list[tuple[Place, Place]], list[Place]]  # the pairs that are multiplied, and what else goes in
_PACKED = ("s4", "u4", "b1", "e2m1")
_WARPGROUP, _WARP_ROWS = 128, 16


@lru_cache(maxsize=256)
def fragments(opcode: str) -> tuple[Fragment, Fragment, Fragment] | None:
    """Return the layouts of a product's D, A and B, with B as N x K. None for a form that is not followed."""
    shape = re.search(r"\.m(\d+)n(\d+)k(\d+)", opcode)
    types = [word for word in opcode.split(".") if word in DTYPES or word in _PACKED]
    if "f8f6f4" in opcode:  # each element has a byte to itself
        types[1:3] = ["u8", "u8"]
    if opcode.startswith("wmma") and len(types) == 2:
        types[1:1] = ["f16", "f16"]
    if not shape or len(types) < 3 or ("m8n8k4" in opcode and types[1] == "f16"):
        return None
    m, n, k = map(int, shape.groups())
    if opcode.startswith("wmma"):
        d, a, b = (wmma.fragment_of(role, kind, (m, n, k)) for role, kind in zip("dab", types, strict=False))
        return d, a, b
    m = min(m, _WARP_ROWS)
    return accumulator(types[0], m, n), multiplicand(types[1], m, k, 16), multiplicand(types[2], n, k, 8)


def _elements(fragment: Fragment, node: Node) -> Iterator[tuple[int, int]]:
    """Yield the row and column of each element that a result's bits belong to."""
    size, lane = bits_in(fragment.kind), node.thread % WARP
    each = max(32 // size, 1)
    for index in range(each):
        if node.bits >> size * index & ones(size):
            element = node.slot % fragment.registers * each + index
            yield int(fragment.row[lane, element]), int(fragment.column[lane, element])


def _holder(fragment: Fragment, registers: Operand, thread: int, row: int, column: int) -> InRegister:
    """Return where a thread's warp holds an element."""
    size = bits_in(fragment.kind)
    lane, element = divmod(int(fragment.holders[0, row, column]), fragment.row.shape[1])
    register, index = divmod(element, max(32 // size, 1))
    return InRegister(parts(registers)[register], thread - thread % WARP + lane, ones(size) << size * index)


def _product(node: Node) -> Terms | None:
    operands, thread = node.step.instruction.operands, node.thread
    if (layouts := fragments(node.step.instruction.opcode)) is None:
        return None
    d, a, b = layouts
    pairs: list[tuple[Place, Place]] = [
        (_holder(a, operands[1], thread, row, k), _holder(b, operands[2], thread, column, k))
        for row, column in _elements(d, node)
        for k in range(a.shape[2])
    ]
    sums = parts(operands[3])
    others: list[Place] = [InRegister(sums[node.slot * len(sums) // d.registers], thread, node.bits)]
    if "block_scale" in node.step.instruction.opcode:
        others += [place for row, column in _elements(d, node) for place in _scales(node, row, column, a.shape[2])]
    return pairs, others


def _scales(node: Node, row: int, column: int, depth: int) -> Iterator[Place]:
    """Yield the scales of a row of A and a column of B. Lanes 4g to 4g + 3 offer those of g, and for A of g + 8."""
    step, first = node.step, node.thread - node.thread % WARP
    vector = re.search(r"scale_vec::(\d)X", step.instruction.opcode)
    a, a_selector, b, b_selector = step.instruction.operands[4:]
    for data, selector, lane, lanes in ((a, a_selector, row % 8 * 4 + row // 8, 2), (b, b_selector, 4 * column, 1)):
        byte, thread = (held(step, first, item) for item in parts(selector))
        for index in range(int(vector[1]) if vector else depth // 32):
            yield InRegister(data, first + lane + lanes * thread, 0xFF << 8 * (byte + index))


def is_followed(instruction: Instruction) -> bool:
    """Return whether the sources of an instruction's results are known."""
    if instruction.key in PRODUCTS:
        return fragments(instruction.opcode) is not None
    return instruction.name != "tcgen05" and not (instruction.key in MOVES and ".b8" in instruction.opcode)


@lru_cache(maxsize=64)
def _bytes_of_tile(tile: Tile, size: int, pieces: int) -> Value:
    """Return each element's byte among a tile's pieces, as (rows, K)."""
    return tile.matrices(np.arange(0, pieces * PIECE, size).reshape(1, pieces, -1))[0]


def tile_row(transfer: Transfer, thread: int, tile: Tile, size: int, row: int) -> list[Place]:
    """Return the elements along K of one row of a tile that a thread's instruction read from shared memory."""
    found = _bytes_of_tile(tile, size, transfer.offsets.shape[1])[row].tolist()
    return [InMemory(transfer, transfer.rows[thread], byte // PIECE, byte % PIECE, ones(8 * size)) for byte in found]


def _warpgroup_product(node: Node) -> Terms | None:
    step, thread = node.step, node.thread
    if (layouts := fragments(step.instruction.opcode)) is None:
        return None
    (d, a, b), (sums, left, _, adds, *options) = layouts, step.instruction.operands
    within = thread % step.trace.batch.width % _WARPGROUP
    leader, size, majors = thread - within, bits_in(a.kind) // 8, [held(step, thread, x) for x in options[2:]]
    tiles = [transfer for transfer in step.transfers if leader in transfer.rows]
    pairs: list[tuple[Place, Place]] = []
    for row, column in _elements(d, node):
        of_b = tile_row(tiles[0], leader, Tile(b.shape[1], any(majors[-1:])), size, column)
        if isinstance(left, Group):
            pairs += [(_holder(a, left, thread, row, k), place) for k, place in enumerate(of_b)]
        else:
            of_a = tile_row(tiles[1], leader, Tile(64, any(majors[:1])), size, within // WARP * _WARP_ROWS + row)
            pairs += zip(of_a, of_b, strict=True)
    return pairs, [InRegister(parts(sums)[node.slot], thread, node.bits)] if held(step, thread, adds) else []


def _halves(bits: int) -> Iterator[tuple[int, int]]:
    """Yield the number and the mask of each 16-bit element that a mask touches."""
    return ((index, part) for index in range(8) if (part := bits >> 16 * index & 0xFFFF))


def _load_matrix(node: Node) -> Iterator[Place]:
    lane = node.thread % WARP
    for index, bits in _halves(node.bits):
        row, column = lane // 4, lane % 4 * 2 + index
        if ".trans" in node.step.instruction.opcode:
            row, column = column, row
        for transfer in node.step.transfers:
            if (naming := transfer.rows.get(node.thread - lane + 8 * node.slot + row)) is not None:
                yield InMemory(transfer, naming, 0, 2 * column, bits)


def _in_matrix(node: Node, register: Operand, row: int, column: int, bits: int) -> InRegister:
    if ".trans" in node.step.instruction.opcode:
        row, column = column, row
    return InRegister(register, node.thread - node.thread % WARP + 4 * row + column // 2, bits << 16 * (column % 2))


def _store_matrix(node: Node) -> Iterator[Place]:
    matrix, row = divmod(node.thread % WARP, 8)
    register = parts(node.step.instruction.operands[1])[matrix]
    return (_in_matrix(node, register, row, column, bits) for column, bits in _halves(node.bits))


def _move_matrix(node: Node) -> Iterator[Place]:
    lane, register = node.thread % WARP, node.step.instruction.operands[1]
    return (_in_matrix(node, register, lane // 4, lane % 4 * 2 + index, bits) for index, bits in _halves(node.bits))


@lru_cache(maxsize=256)
def _wmma_tile(instruction: Instruction) -> wmma.Tile:
    return wmma.Tile(Decoder(instruction, True), instruction.addresses[0], "reads")


def _corner(node: Node) -> tuple[wmma.Tile, Transfer, int, int]:
    """Return a wmma load's or store's tile, the transfer and row that reach its corner, and its pitch in bytes."""
    step, first = node.step, node.thread - node.thread % WARP
    tile, operands = _wmma_tile(step.instruction), step.instruction.operands
    transfer = next(each for each in step.transfers if first in each.rows)
    stride = held(step, first, operands[2]) if len(operands) > 2 else tile.columns
    return tile, transfer, transfer.rows[first], stride * tile.itemsize


def _load_fragment(node: Node) -> Iterator[Place]:
    tile, transfer, first, pitch = _corner(node)
    for row, column in _elements(tile.fragment, node):
        yield InMemory(transfer, first, 0, row * pitch + column * tile.itemsize, ones(8 * tile.itemsize))


def _store_fragment(node: Node) -> Iterator[Place]:
    tile, transfer, first, pitch = _corner(node)
    row, byte = divmod(node.offset - int(transfer.offsets[first, 0]), max(pitch, tile.columns * tile.itemsize))
    yield _holder(tile.fragment, node.step.instruction.operands[1], node.thread, row, byte // tile.itemsize)


PRODUCTS: dict[str, Callable[[Node], Terms | None]] = {
    "mma": _product,
    "wmma.mma": _product,
    "wgmma.mma_async": _warpgroup_product,
}
MOVES: dict[str, Callable[[Node], Iterator[Place]]] = {
    "ldmatrix": _load_matrix,
    "stmatrix": _store_matrix,
    "movmatrix": _move_matrix,
    "wmma.load": _load_fragment,
    "wmma.store": _store_fragment,
}
