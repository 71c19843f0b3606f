"""Logic, shifts and bit fields. NumPy, like PTX, lets a shift by the whole width or more empty the word."""

import operator
from collections import defaultdict
from functools import lru_cache, reduce

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, ELABORATE, Decoder, decodes
from autograder.devices.simulator.machine import Step
from autograder.devices.simulator.operands import Constant
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, bits_of, scalar

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_ONES = scalar(np.uint32(0xFFFFFFFF))
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


@decodes(*LOGIC)
def _logic(decoder: Decoder) -> Step:
    kind = decoder.kind()
    return decoder.compute(LOGIC[decoder.name], kind, kind, kind)


@decodes("not", "cnot")
def _not(decoder: Decoder) -> Step:
    kind = decoder.kind()
    return decoder.compute(operator.invert if decoder.name == "not" else lambda a: (a == 0).astype(a.dtype), kind, kind)


@decodes("lop3", cost=COMPOUND)
def _truth_table(decoder: Decoder) -> Step:
    def function(a: Value, b: Value, c: Value, table: Value) -> Value:
        inputs = a, b, c
        products = (reduce(operator.and_, (inputs[n] for n in term)) if term else _ONES for term in _terms(int(table)))
        return reduce(operator.xor, products, scalar(np.uint32(0)))

    return decoder.compute(function, decoder.one_of("b32"), *["b32"] * 4)


@lru_cache(maxsize=256)
def _terms(table: int) -> list[list[int]]:
    """Return a truth table as an exclusive or of products of its inputs: its algebraic normal form."""
    terms = (row for row in range(8) if sum(table >> part & 1 for part in range(8) if part & row == part) % 2)
    return [[number for number in range(3) if row >> 2 - number & 1] for row in terms]


@decodes("shl", "shr")
def _shift(decoder: Decoder) -> Step:
    kind, shift = decoder.kind(), operator.lshift if decoder.name == "shl" else operator.rshift
    dtype, amount = DTYPES[kind], decoder.operands[-1]
    if isinstance(amount, Constant) and 0 <= amount.number <= 64:
        return decoder.compute(shift, kind, kind, kind)
    decoder.cost = COMPOUND
    return decoder.compute(lambda a, b: shift(a, np.minimum(b, 64).astype(dtype)), kind, kind, "u32")


@decodes("shf", cost=COMPOUND)
def _funnel_shift(decoder: Decoder) -> Step:
    left, wraps = decoder.one_of("l", "r") == "l", decoder.one_of("wrap", "clamp") == "wrap"

    def function(low: Value, high: Value, amount: Value) -> Value:
        amount = amount & 31 if wraps else np.minimum(amount, 32)
        return high << amount | low >> (32 - amount) if left else high << (32 - amount) | low >> amount

    return decoder.compute(function, decoder.one_of("b32"), "b32", "b32", "u32")


@decodes("prmt", cost=ELABORATE)
def _permute(decoder: Decoder) -> Step:
    def function(low: Value, high: Value, selectors: Value) -> Value:
        if not selectors.ndim and (moves := _byte_moves(int(selectors))):
            words = low, high
            return reduce(operator.or_, (_shifted(words[word], shift) & mask for (word, shift), mask in moves.items()))
        if not low.ndim and not high.ndim and selectors.ndim:  # a small table, as in decoding 4-bit numbers
            pairs = _byte_pairs(int(low), int(high))
            return pairs.take(selectors & 0xFF) | pairs.take(selectors >> 8 & 0xFF) << 16
        return _permuted(low, high, selectors)

    return decoder.compute(function, decoder.one_of("b32"), *["b32"] * 3)


def _permuted(low: Value, high: Value, selectors: Value) -> Value:
    source = high.astype(np.uint64) << 32 | low
    copies_signs = (selectors & 0x8888).any()
    result = scalar(np.uint32(0))
    for position in range(4):
        selector = selectors >> 4 * position
        byte = (source >> (selector & 7) * 8).astype(np.uint32) & 0xFF
        if copies_signs:
            byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
        result = result | byte << 8 * position
    return result


@lru_cache(maxsize=256)
def _byte_moves(selectors: int) -> dict[tuple[int, int], int]:
    """Return the bits of the result that each word gives under each left shift, or nothing if signs are copied."""
    moves = defaultdict[tuple[int, int], int](int)
    for position in range(0 if selectors & 0x8888 else 4):
        word, byte = divmod(selectors >> 4 * position & 7, 4)
        moves[word, 8 * (position - byte)] |= 0xFF << 8 * position
    return moves


@lru_cache(maxsize=256)
def _byte_pairs(low: int, high: int) -> Value:
    """Return the two bytes that each pair of selectors picks."""
    return _permuted(scalar(np.uint32(low)), scalar(np.uint32(high)), np.arange(256, dtype=np.uint32)) & 0xFFFF


def _shifted(word: Value, left: int) -> Value:
    return word << left if left > 0 else word >> -left if left else word


@decodes("bfe", cost=(12_000, 3))
def _extract(decoder: Decoder) -> Step:
    kind = decoder.kind()
    bits = 8 * DTYPES[kind].itemsize

    def function(a: Value, start: Value, length: Value) -> Value:
        start, length = (start & 0xFF).astype(a.dtype), (length & 0xFF).astype(a.dtype)
        spare = bits - np.minimum(length, bits)
        field = a >> start << spare >> spare  # a signed type's shifts extend the sign
        return field * (length != 0)

    return decoder.compute(function, kind, kind, "u32", "u32")


@decodes("bfi", cost=(12_000, 3))
def _insert(decoder: Decoder) -> Step:
    kind = decoder.one_of("b32", "b64")

    def function(field: Value, base: Value, start: Value, length: Value) -> Value:
        start, length = (start & 0xFF).astype(base.dtype), (length & 0xFF).astype(base.dtype)
        mask = ~(~base.dtype.type(0) << length) << start
        return base & ~mask | field << start & mask

    return decoder.compute(function, kind, kind, kind, "u32", "u32")


@decodes("popc", cost=COMPOUND)
def _population(decoder: Decoder) -> Step:
    return decoder.compute(lambda a: np.bitwise_count(a).astype(np.uint32), "u32", decoder.one_of("b32", "b64"))


@decodes("clz", cost=ELABORATE)
def _leading_zeros(decoder: Decoder) -> Step:
    return decoder.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", decoder.one_of("b32", "b64"))


@decodes("bfind", cost=ELABORATE)
def _find_top_bit(decoder: Decoder) -> Step:
    as_shift = decoder.flag("shiftamt")

    def function(a: Value) -> Value:
        length = _bit_length(bits_of(np.where(a < 0, ~a, a)))
        return np.where(length == 0, np.uint32(0xFFFFFFFF), 8 * a.itemsize - length if as_shift else length - 1)

    return decoder.compute(function, "u32", decoder.kind())


@decodes("brev", cost=ELABORATE)
def _reverse(decoder: Decoder) -> Step:
    kind = decoder.kind()
    if kind not in ("b32", "b64"):
        raise UnsupportedError

    def function(a: Value) -> Value:
        return _REVERSED_BYTES[a.byteswap().ravel().view(np.uint8)].view(a.dtype).reshape(a.shape)

    return decoder.compute(function, kind, kind)


def _bit_length(word: Value) -> Value:
    for shift in (1, 2, 4, 8, 16, 32):
        word = word | word >> shift
    return np.bitwise_count(word).astype(np.uint32)


@decodes("fns", cost=(200_000, 100))
def _find_set_bit(decoder: Decoder) -> Step:
    """Find the nth set bit from `base`, upwards or downwards; for n = 0, `base` itself if it is set."""

    def function(mask: Value, base: Value, nth: Value) -> Value:
        found = scalar(np.int32(-1))
        left = np.maximum(np.abs(nth), 1)
        for distance in range(32):
            position = base + np.sign(nth) * distance
            is_set = (position >= 0) & (position < 32) & (mask >> (position & 31) & 1 == 1)
            left = left - is_set
            found = np.where(is_set & (left == 0), position, found)
        return found[()]

    decoder.one_of("b32")
    return decoder.compute(function, "s32", "s32", "s32", "s32")
