"""Which bits of its operands some bits of an instruction's result come from, within one thread.

So an element that shares a word with others, such as a 4-bit code, is followed alone.
"""

from collections.abc import Callable, Iterator

from autograder.devices.simulator.operands import Constant, Group, Operand, Register
from autograder.devices.simulator.tracing.record import Node, Step, ones, unsigned
from autograder.devices.simulator.values import DTYPES, UNSIGNED, is_integer

ALL = ones(64)
Needs = Iterator[tuple[Operand, int]]


def held(step: Step, thread: int, operand: Operand) -> int:
    """Return the bits of an operand as a step read it."""
    if isinstance(operand, Group):
        operand = operand.items[0]
    if isinstance(operand, Constant):
        number = operand.number
        return number & ALL if isinstance(number, int) else int(number.view(UNSIGNED[number.itemsize]))
    if not isinstance(operand, Register):
        return 0
    return unsigned(step.trace.register(operand.index, thread, step.index)) ^ operand.negated


def parts(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


def kinds(step: Step) -> list[str]:
    """Return the types that an instruction names, the result's first."""
    return [word for word in step.instruction.opcode.split(".") if word in DTYPES or word.startswith(("e2m", "ue8"))]


def needs(node: Node) -> Needs:
    """Yield the operands that a result was computed from, each with a mask."""
    return _RULES.get(node.step.instruction.name, _arithmetic)(node)


def _width(kind: str) -> int:
    return 8 * DTYPES[kind].itemsize if kind in DTYPES else 8 if kind == "e2m1x2" else 16


def _half(bits: int, width: int) -> int:
    """Widen a mask to the whole of each half of a packed pair that it touches."""
    low = ones(width // 2)
    return sum(half for half in (low, low << width // 2) if bits & half)


def _value(node: Node, position: int) -> int:
    return held(node.step, node.thread, node.step.instruction.operands[position])


def _is_data(node: Node, operand: Operand) -> bool:
    step = node.step
    found = step.trace.writer(operand.index, node.thread, step.index) if isinstance(operand, Register) else None
    return bool(found and found[0].is_data)


def _arithmetic(node: Node) -> Needs:
    instruction, types = node.step.instruction, kinds(node.step)
    bits = _half(node.bits, 32) if types and types[0].endswith("16x2") else ALL
    for position, operand in enumerate(instruction.operands):
        if instruction.spec.role(position) in "rx":
            yield from ((item, bits) for item in parts(operand))


def _move(node: Node) -> Needs:
    results, sources = (parts(operand) for operand in node.step.instruction.operands[:2])
    width = _width(kinds(node.step)[0]) // max(len(results), len(sources))
    if len(results) > 1:
        position = [index for index, item in enumerate(results) if item is not None][node.slot]
        yield sources[0], node.bits << width * position
    else:
        yield from ((source, node.bits >> width * index & ones(width)) for index, source in enumerate(sources))


def _logic(node: Node) -> Needs:
    """A bit of one operand counts if flipping it, or it and another operand's data, could flip the result."""
    instruction = node.step.instruction
    operands = instruction.operands[1:4] if instruction.name == "lop3" else instruction.operands[1:]
    table = {"and": 0xC0, "or": 0xFC, "xor": 0x3C, "not": 0x0F}.get(instruction.name) or _value(node, 4)
    may_be = [_possible_bits(node, operand) for operand in operands] + [(ALL, 0)] * (3 - len(operands))
    for position, operand in enumerate(operands):
        own, matters = 4 >> position, 0
        for entry in range(8):
            if table >> entry & 1 != table >> (entry ^ own) & 1:
                where = ALL
                for other in {0, 1, 2} - {position}:
                    where &= may_be[other][entry >> 2 - other & 1]
                matters |= where
        yield operand, node.bits & matters


def _possible_bits(node: Node, operand: Operand) -> tuple[int, int]:
    """Return where an operand could hold a 0 under other inputs, and where a 1."""
    if _is_data(node, operand):
        return ALL, ALL
    value = held(node.step, node.thread, operand)
    return ~value & ALL, value


def _shift(node: Node) -> Needs:
    _, value, amount = node.step.instruction.operands
    kind, by = kinds(node.step)[0], min(_value(node, 2), 64)
    width = _width(kind)
    bits = node.bits >> by if node.step.instruction.name == "shl" else node.bits << by
    yield value, bits & ones(width) | (kind[0] == "s" and bits >> width > 0) << width - 1
    yield amount, ALL


def _extract(node: Node) -> Needs:
    _, value, *others = node.step.instruction.operands
    start, length = _value(node, 2) & 0xFF, _value(node, 3) & 0xFF
    is_extended = kinds(node.step)[0][0] == "s" and node.bits >> length > 0
    yield value, (node.bits & ones(length) | is_extended << max(length - 1, 0)) << start
    yield from ((other, ALL) for other in others)


def _insert(node: Node) -> Needs:
    _, field, base, *_ = node.step.instruction.operands
    start, length = _value(node, 3) & 0xFF, _value(node, 4) & 0xFF
    yield field, node.bits >> start & ones(length)
    yield base, node.bits & ~(ones(length) << start)


def _permute(node: Node) -> Needs:
    if not node.step.instruction.opcode.endswith("b32"):
        yield from _arithmetic(node)
        return
    _, low, high, selector = node.step.instruction.operands
    choices = _value(node, 3)
    for byte in range(4):
        if bits := node.bits >> 8 * byte & 0xFF:
            choice = choices >> 4 * byte & 15
            yield high if choice & 4 else low, (0x80 if choice & 8 else bits) << 8 * (choice & 3)
            yield selector, 15 << 4 * byte


def _select(node: Node) -> Needs:
    _, chosen, other, condition = node.step.instruction.operands
    yield chosen if _value(node, 3) else other, node.bits
    yield condition, ALL


def _convert(node: Node) -> Needs:
    sources, types = node.step.instruction.operands[1:], kinds(node.step)
    result, source = types[0], types[-1]
    if result.endswith("x2") and len(sources) == 2:
        halves = (node.bits >> _width(result) // 2, node.bits & ones(_width(result) // 2))
        yield from ((operand, ALL) for operand, half in zip(sources, halves, strict=True) if half)
    elif result.endswith("x2") and source.endswith("x2"):
        half, low = _width(result) // 2, ones(_width(source) // 2)
        yield (
            sources[0],
            (low if node.bits & ones(half) else 0) | (low << _width(source) // 2) * (node.bits >> half > 0),
        )
    elif is_integer(result) and is_integer(source) and len(sources) == 1:
        width = min(_width(source), _width(result))
        is_extended = "s" in (source[0], result[0]) and node.bits >> width > 0
        yield sources[0], node.bits & ones(width) | is_extended << width - 1
    else:
        yield from ((operand, ones(_width(source))) for operand in sources)


def _multiply(node: Node) -> Needs:
    """A product with a power of two is a shift, and compilers write it either way."""
    instruction = node.step.instruction
    factor = instruction.operands[2]
    is_shift = isinstance(factor, Constant) and isinstance(factor.number, int) and factor.number.bit_count() == 1
    if is_shift and is_integer(kinds(node.step)[0]) and ".hi" not in instruction.opcode:
        yield instruction.operands[1], node.bits >> _value(node, 2).bit_length() - 1
    else:
        yield from _arithmetic(node)


def _compare(node: Node) -> Needs:
    """Compilers test a word's top bit by comparing it with 0."""
    instruction, kind = node.step.instruction, kinds(node.step)[0]
    relation, limit = instruction.opcode.split(".")[1], instruction.operands[2]
    is_sign = isinstance(limit, Constant) and (relation, limit.number) in (("lt", 0), ("ge", 0), ("gt", -1))
    if is_sign and kind[0] == "s" and len(instruction.operands) == 3:
        yield instruction.operands[1], 1 << _width(kind) - 1
    else:
        yield from _arithmetic(node)


_RULES: dict[str, Callable[[Node], Needs]] = {
    "mov": _move,
    **dict.fromkeys(("and", "or", "xor", "not", "lop3"), _logic),
    **dict.fromkeys(("shl", "shr"), _shift),
    "bfe": _extract,
    "bfi": _insert,
    "prmt": _permute,
    "selp": _select,
    "setp": _compare,
    "cvt": _convert,
    "mul": _multiply,
}
