"""One step back from a value: the registers, other threads and memory that it was made from."""

from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.instructions.warp import source_lane
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.operands import Address, Operand, Register
from autograder.devices.simulator.tracing import matrices
from autograder.devices.simulator.tracing.operand_bits import ALL, held, kinds, needs, parts
from autograder.devices.simulator.tracing.places import InMemory, InRegister, Place
from autograder.devices.simulator.tracing.record import Node, Source, Step, lowest_bit, ones
from autograder.devices.simulator.tracing.recorder import Tracer
from autograder.devices.simulator.values import DTYPES, WARP, Value

_PRODUCTS = ("mul", "fma", "mad", "dp4a")
_EXPONENTS = {"f16": 0x7C00, "bf16": 0x7F80, "tf32": 0xFF << 23, "f32": 0xFF << 23, "f64": 0x7FF << 52}


def stored_at(tracer: Tracer, buffer: str, element: int) -> list[Source]:
    """Return what gave an element of a buffer its last value: a store and any atomics since, the latest first."""
    described = tracer.plan.buffers[buffer]
    region = Region(buffer, "global", 0, described.nbytes, described.itemsize, is_buffer=True)
    return tracer.writes.sources(region, element * described.itemsize, ones(8 * described.itemsize))


def sources(node: Node, indices: bool = False) -> list[Source]:
    """Return what a value was made from. What comes of constants and indices alone is left out, unless `indices`.

    A factor whose partner is 0, as in a tile's padding, is left out too.
    """
    found = [source for place in _places(node) for source in resolved(node.step, place)]
    return [each for each in found if indices or not isinstance(each, Node) or each.step.is_data]


def address_sources(node: Node) -> list[Node]:
    """Return the values from which a load, store, copy or shuffle got its addresses or its lane."""
    instruction = node.step.instruction
    operands: list[Operand] = [x for address in instruction.addresses for x in (address.base, *address.coordinates)]
    if instruction.name in ("shfl", "wgmma"):
        operands = list(instruction.operands[1 + (instruction.name == "shfl") : 3])
    found = (resolved(node.step, InRegister(operand, node.thread, ALL)) for operand in operands)
    return [source for group in found for source in group if isinstance(source, Node)]


def factors(node: Node) -> list[tuple[list[Source], list[Source]]]:
    """Return the two factors of each product that a step adds up, or nothing if it multiplies nothing."""
    pairs, _ = _terms(node) or ((), ())
    return [(resolved(node.step, left), resolved(node.step, right)) for left, right in pairs]


def resolved(step: Step, place: Place) -> list[Source]:
    """Return what had put a value in a place when a step read it."""
    if isinstance(place, InMemory):
        owner = int(place.transfer.owners[place.row])
        return step.trace.writes.sources(place.transfer.region, place.offset, place.bits, step.trace, owner, step.clock)
    operand = place.operand
    if not isinstance(operand, Register) or not (bits := place.bits & ones(8 * operand.size)):
        return []
    found = step.trace.writer(operand.index, place.thread, step.index)
    return [Node(found[0], place.thread, found[1], bits)] if found else []


def _places(node: Node) -> Iterator[Place]:
    step, instruction = node.step, node.step.instruction
    if terms := _terms(node):
        for left, right in terms[0]:
            if not (_cancels(step, left, right) or _cancels(step, right, left)):
                yield from (left, right)
        yield from terms[1]
    elif rule := matrices.MOVES.get(instruction.key):
        yield from rule(node)
    elif node.piece is not None:
        yield from _copied(node) if instruction.name == "cp" else _stored(node)
    elif instruction.name in ("ld", "ldu", "atom"):
        yield from _loaded(node)
    elif instruction.name == "shfl":
        yield InRegister(instruction.operands[1], _shuffled_from(node), node.bits)
    elif instruction.name in ("vote", "redux", "match"):
        first = node.thread - node.thread % WARP
        partners = (thread for thread in range(first, first + WARP) if step.trace.pick(step.ran, thread))
        yield from (InRegister(instruction.operands[1], thread, ALL) for thread in partners)
    elif instruction.operands:
        yield from (InRegister(operand, node.thread, bits) for operand, bits in needs(node))


def _terms(node: Node) -> tuple[list[tuple[Place, Place]], list[Place]] | None:
    """Return the pairs that a step multiplies, and what it adds to them."""
    instruction = node.step.instruction
    if rule := matrices.PRODUCTS.get(instruction.key):
        return rule(node)
    if instruction.name not in _PRODUCTS:
        return None
    if instruction.name == "dp4a":
        _, a, b, c = instruction.operands
        pairs = [
            (InRegister(a, node.thread, 0xFF << at), InRegister(b, node.thread, 0xFF << at)) for at in (0, 8, 16, 24)
        ]
        return [*pairs], [InRegister(c, node.thread, ALL)]
    places: list[Place] = [InRegister(operand, node.thread, bits) for operand, bits in needs(node)]
    return ([(places[0], places[1])], places[2:]) if len(places) > 1 else None


def _cancels(step: Step, zero: Place, other: Place) -> bool:
    """Return whether a factor is 0 for some reason that is not an input's own value, and its partner is finite."""
    if _bits_at(step, zero):
        return False
    is_padding = step.instruction.key in matrices.PRODUCTS or not any(
        isinstance(source, Node) and source.step.is_data for source in resolved(step, zero)
    )
    return is_padding and _is_finite(step, other)


def _is_finite(step: Step, factor: Place) -> bool:
    """Return whether a factor is neither infinite, nor NaN, nor the all-ones of memory that nothing has written."""
    named, bits = kinds(step), _bits_at(step, factor)
    if step.instruction.key in matrices.PRODUCTS:
        named = named[1:2] if len(named) > 2 else ["f16"]  # a wmma of FP16 names only its sums' types
    exponent = _EXPONENTS.get("".join(named[-1:]).removesuffix("x2"))
    is_special = exponent and bits and bits >> lowest_bit(factor.bits) & exponent == exponent
    return not is_special and bits != factor.bits & ones(32)


def _bits_at(step: Step, place: Place) -> int:
    if isinstance(place, InRegister):
        return held(step, place.thread, place.operand) & place.bits
    return place.raw & place.bits


def _loaded(node: Node) -> Iterator[Place]:
    instruction, thread = node.step.instruction, node.thread
    size = DTYPES[kinds(node.step)[0]].itemsize
    position = [index for index, item in enumerate(parts(instruction.operands[0])) if item is not None][node.slot]
    bits = node.bits & ones(8 * size) | (kinds(node.step)[0][0] == "s" and node.bits >> 8 * size > 0) << 8 * size - 1
    for transfer in node.step.transfers:
        if (row := transfer.rows.get(thread)) is not None:
            yield InMemory(transfer, row, 0, position * size, bits)
    for address in instruction.addresses:  # it counts where it is data, as in a table's index
        if _is_data(node, address):
            yield InRegister(address.base, thread, ALL)


def _is_data(node: Node, address: Address) -> bool:
    found = resolved(node.step, InRegister(address.base, node.thread, ALL))
    return any(isinstance(source, Node) and source.step.is_data for source in found)


def _stored(node: Node) -> Iterator[Place]:
    instruction, size = node.step.instruction, 8 * DTYPES[kinds(node.step)[0]].itemsize
    values, bits = parts(instruction.operands[2 if instruction.name == "atom" else 1]), node.bits
    if len(values) > 1 and instruction.name in ("atom", "red"):  # each element has a transfer of its own
        bits <<= size * (node.slot * len(values) // len(node.step.transfers))
    yield from (InRegister(item, node.thread, bits >> size * index & ones(size)) for index, item in enumerate(values))


def _copied(node: Node) -> Iterator[Place]:
    """A copy's pieces keep their numbers. At a ragged edge a piece is moved in parts, which keep their place in it."""
    step, written, piece = node.step, node.transfer, node.piece
    assert written and piece is not None
    whole = max(transfer.width for transfer in step.transfers)
    wanted = node.bits << 8 * (int(written.offsets[written.rows[node.thread], piece]) % whole)
    for transfer in step.transfers:
        row = transfer.rows.get(node.thread)
        if transfer.verb == "reads" and row is not None and (offset := int(transfer.offsets[row, piece])) >= 0:
            width = transfer.width
            if width == 1 and "bulk" not in step.instruction.key:  # a short cp.async shows only its first byte
                width = held(step, node.thread, step.instruction.operands[3])
            if bits := wanted >> 8 * (offset % whole) & ones(8 * width):
                yield InMemory(transfer, row, piece, 0, bits)


def _shuffled_from(node: Node) -> int:
    step, thread = node.step, node.thread
    selector, control = (held(step, thread, operand) for operand in step.instruction.operands[2:4])
    numbers: list[Value] = [np.array([x], np.uint32) for x in (thread % WARP, selector & 31, control & ones(32))]
    return thread - thread % WARP + int(source_lane(step.instruction.opcode.split(".")[2], *numbers)[0][0])
