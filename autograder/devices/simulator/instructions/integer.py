"""Integer arithmetic. It wraps around, in NumPy as on a GPU."""

import operator
from collections.abc import Callable

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, ELABORATE, Decoder, decodes, reader, writer
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, bits_of
from autograder.findings import fault

_PLAIN: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "min": np.minimum,
    "max": np.maximum,
    "neg": operator.neg,
    "abs": np.abs,
}


@decodes("add", "sub", "addc", "subc", on="integer")
def _add(decoder: Decoder) -> Step:
    kind, function = decoder.kind(), _PLAIN[decoder.name[:3]]
    if decoder.instruction.carry:
        return _with_carry(decoder, kind, lambda a, b: (a, b), 2)
    if kind == "s32" and decoder.flag("sat"):
        decoder.cost = ELABORATE
        return decoder.compute(lambda a, b: clamp(function(a.astype(np.int64), b), DTYPES[kind]), kind, kind, kind)
    return decoder.compute(_on_halves(decoder, function, kind), kind, kind, kind)


@decodes("min", "max", "neg", "abs", on="integer")
def _plain(decoder: Decoder) -> Step:
    kind, plain = decoder.kind(), _PLAIN[decoder.name]
    function = (lambda a, b: np.maximum(plain(a, b), 0)) if decoder.flag("relu") else plain
    arity = 2 if decoder.name in ("min", "max") else 1
    return decoder.compute(_on_halves(decoder, function, kind), kind, *[kind] * arity)


def _on_halves(decoder: Decoder, function: Callable[..., Value], kind: str) -> Callable[..., Value]:
    """Make a function work on both halves of a word, if the type is a pair."""
    if not kind.endswith("x2"):
        return function
    half, decoder.cost = DTYPES[kind.removesuffix("x2")], ELABORATE

    def on_pairs(*pairs: Value) -> Value:
        low, high = (bits_of(function(*[(pair >> shift).astype(half) for pair in pairs])) for shift in (0, 16))
        return high.astype(np.uint32) << 16 | low

    return on_pairs


@decodes("mul", "mad", "madc", on="integer", cost=(3_000, 1))
def _multiply(decoder: Decoder) -> Step:
    part, kind = decoder.one_of("lo", "hi", "wide"), decoder.kind()
    result = _doubled(kind) if part == "wide" else kind
    dtype = DTYPES[result]
    products: dict[str, Callable[[Value, Value], Value]] = {
        "lo": operator.mul,
        "hi": _high_product,
        "wide": lambda a, b: a.astype(dtype) * b.astype(dtype),
    }
    product = products[part]
    if part == "hi":
        decoder.cost = ELABORATE if dtype.itemsize == 8 else COMPOUND
    if decoder.instruction.carry:
        return _with_carry(decoder, kind, lambda a, b, c: (product(a, b), c), 3)
    if decoder.name == "mul":
        step = decoder.compute(product, result, kind, kind)
    else:
        step = decoder.compute(lambda a, b, c: product(a, b) + c, result, kind, kind, result)
    return _unless_it_overflows(decoder, step) if decoder.flag("divided") else step


def _unless_it_overflows(decoder: Decoder, compute: Step) -> Step:
    """Guard a product that `overflows.py` has marked. One that is divided as unsigned may still be a negative int."""
    most, line = int(np.iinfo(DTYPES[decoder.kind()]).max), decoder.line
    left, right = (reader(operand, "s32") for operand in decoder.operands[1:3])

    def step(machine: Machine) -> None:
        a, b = left(machine.registers), right(machine.registers)
        exact = a.astype(np.int64) * b
        if lanes := machine.lanes.where((exact > most) | (exact < -(1 << 31))):
            x, y = (machine.batch.pick(factor, lanes.first) for factor in (a, b))
            raise fault(
                "overflow",
                "A product does not fit in 32 bits, and what is left of it is then divided to find where to store.",
                machine.site(line, lanes.first, f"multiplies {x:,} by {y:,}"),
                advice="Widen one factor first, with `(long long)` or `.to(tl.int64)`, or divide before you multiply.",
            )
        compute(machine)

    return step


@decodes("mul24", "mad24", cost=COMPOUND)
def _multiply_24(decoder: Decoder) -> Step:
    shift, kind = 16 if decoder.one_of("lo", "hi") == "hi" else 0, decoder.kind()

    def function(a: Value, b: Value, c: Value | int = 0) -> Value:
        return ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(a.dtype) + c

    return decoder.compute(function, kind, *[kind] * (2 if decoder.name == "mul24" else 3))


@decodes("div", "rem", on="integer", cost=(8_000, 6))
def _divide(decoder: Decoder) -> Step:
    kind, is_remainder = decoder.kind(), decoder.name == "rem"

    def function(a: Value, b: Value) -> Value:
        # C rounds towards zero and NumPy downwards, which is the same when nothing is negative.
        none_negative = kind[0] == "u" or (a.min() >= 0 and b.min() >= 0)
        quotient = (a if none_negative else a - np.fmod(a, b)) // b
        result = a - quotient * b if is_remainder else quotient
        # PTX leaves division by zero unspecified; all ones is no answer that could pass for right.
        return result if b.all() else np.where(b == 0, ~a.dtype.type(0), result)

    return decoder.compute(function, kind, kind, kind)


@decodes("sad", cost=COMPOUND)
def _absolute_difference(decoder: Decoder) -> Step:
    kind = decoder.kind()
    return decoder.compute(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, kind, kind, kind, kind)


@decodes("vabsdiff4", cost=ELABORATE)
def _byte_differences(decoder: Decoder) -> Step:
    """Decode vabsdiff4, the one video instruction that the compiler does not spell out."""
    kinds, sums = (decoder.kind(), decoder.kind(), decoder.kind()), decoder.flag("add")

    def function(a: Value, b: Value, c: Value) -> Value:
        distances = [np.abs(_field(a, byte, 8) - _field(b, byte, 8)) for byte in range(4)]
        terms = [*distances, c] if sums else [distance << 8 * byte for byte, distance in enumerate(distances)]
        return sum(terms[1:], terms[0])

    return decoder.compute(function, "s32", kinds[1], kinds[2], "s32")


def _field(word: Value, number: int, bits: int) -> Value:
    """Return one of a word's fields of so many bits, extended by its sign if the word's type has one."""
    return (word << (32 - bits * (number + 1)) >> (32 - bits)).view(np.int32)


@decodes("dp4a", "dp2a", cost=ELABORATE)
def _dot_product(decoder: Decoder) -> Step:
    terms = 4 if decoder.name == "dp4a" else 2
    skipped = 2 if terms == 2 and decoder.one_of("lo", "hi") == "hi" else 0

    def function(a: Value, b: Value, total: Value) -> Value:
        for term in range(terms):
            total = total + _field(a, term, 32 // terms) * _field(b, term + skipped, 8)
        return total

    return counting_multiply_adds(decoder, decoder.compute(function, "s32", decoder.kind(), decoder.kind(), "s32"))


def counting_multiply_adds(decoder: Decoder, compute: Step) -> Step:
    line = decoder.line

    def step(machine: Machine) -> None:
        compute(machine)
        machine.counts[line].multiply_adds += machine.lanes.threads

    return step


def clamp(value: Value, dtype: np.dtype) -> Value:
    """Convert between integer types, saturating."""
    source, target = np.iinfo(value.dtype), np.iinfo(dtype)
    return np.minimum(np.maximum(value, max(source.min, target.min)), min(source.max, target.max)).astype(dtype)


def _doubled(kind: str) -> str:
    if kind[1:] == "64":
        raise UnsupportedError
    return f"{kind[0]}{2 * int(kind[1:])}"


def _high_product(a: Value, b: Value) -> Value:
    if a.itemsize < 8:
        wide = np.dtype(f"{a.dtype.kind}{2 * a.itemsize}")
        return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)
    x, y = bits_of(a), bits_of(b)
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 0xFFFFFFFF) >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


def _with_carry(decoder: Decoder, kind: str, terms: Callable[..., tuple[Value, Value]], arity: int) -> Step:
    """Return the step of an addition or subtraction that reads or sets the carry flag.

    A subtraction's flag is set when it does not borrow. 128-bit division relies on that, as it reads it with addc.
    """
    decoder.cost = ELABORATE
    takes_carry, gives_carry, subtracts = decoder.name.endswith("c"), decoder.flag("cc"), "sub" in decoder.name
    sources, write = decoder.sources(*[kind] * arity), writer(decoder.operands[0], kind)
    read_carry, write_carry = reader(decoder.instruction.carry, "u32"), writer(decoder.instruction.carry, "u32")

    def step(machine: Machine) -> None:
        registers = machine.registers
        a, b = (bits_of(term) for term in terms(*[source(registers) for source in sources]))
        carry = ((read_carry(registers) ^ int(subtracts)) & int(takes_carry)).astype(a.dtype)
        partial = a - b if subtracts else a + b
        result = partial - carry if subtracts else partial + carry
        overflow = (a >= b) & (partial >= carry) if subtracts else (partial < a) | (result < partial)
        write(registers, result)
        if gives_carry:
            write_carry(registers, overflow.astype(np.uint32))

    return step
