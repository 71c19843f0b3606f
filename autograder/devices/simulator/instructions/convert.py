"""cvt: conversions between all integer and floating-point types."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, ELABORATE, Decoder, decodes, items
from autograder.devices.simulator.instructions.floating import rectify
from autograder.devices.simulator.instructions.integer import clamp
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.rounding import (
    LARGEST,
    MODES,
    exact_sum,
    flush,
    narrow,
    round_randomly,
    saturate,
    widen,
)
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, bits_of, integer, is_integer

Conversion = Callable[[Value], Value]

_LARGEST_TF32 = float.fromhex("0x1.ffcp127")
# For each value that cvt.rs converts, the first first: where its random bits start, and how many there are.
_RANDOM_BITS = {
    "f16x2": ((16, 13), (0, 13)),
    "bf16x2": ((16, 16), (0, 16)),
    "e2m1x4": ((24, 8), (8, 8), (16, 8), (0, 8)),
    **dict.fromkeys(("e4m3x4", "e5m2x4", "e3m2x4", "e2m3x4"), ((24, 8), (16, 8), (8, 8), (0, 8))),
}
_TO_WHOLE: dict[str, Conversion] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


@decodes("cvt", cost=(2_000, 1))
def _convert(decoder: Decoder) -> Step:
    result, source = decoder.kind(), decoder.kind()
    if decoder.flag("rs"):
        return _stochastic(decoder, result, source)
    if result.endswith("x2"):
        return _to_pair(decoder, result, source)
    if result.endswith("x4") or source.endswith(("x2", "x4")) or source == "tf32":
        raise UnsupportedError
    if result == "tf32":
        return decoder.compute(_to_tf32(decoder), result, source)
    if is_integer(source):
        build = _between_integers if is_integer(result) else _integer_to_float
    else:
        build = _float_to_integer if is_integer(result) else _between_floats
    return decoder.compute(build(decoder, result, source), result, source)


def _to_pair(decoder: Decoder, result: str, source: str) -> Step:
    """Convert a pair, or two separate values of which the first becomes the upper half."""
    element = source.removesuffix("x2")
    if element in VALUES and element != source:
        decoder.one_of("rn")
        decoder.cost = (3_000, 2)
        widening = decoder.compute(_widened_pairs(result, source, decoder.flag("relu")).take, result, source)
        return _counting_fp4(decoder.line, widening) if element == "e2m1" else widening
    half = _between_floats(decoder, result.removesuffix("x2"), element)
    if element == source:
        return decoder.compute(lambda *two: _packed([half(value) for value in two], result), result, source, source)
    return decoder.compute(lambda pair: _packed([half(x) for x in _halves(pair, element)], result), result, source)


def _counting_fp4(line: int, widening: Step) -> Step:
    def step(machine: Machine) -> None:
        widening(machine)
        machine.counts[line].fp4_conversions += 2 * machine.lanes.threads

    return step


@cache
def _widened_pairs(result: str, source: str, rectifies: bool) -> Value:
    """Return the result for every pair of codes, as a table."""
    element, pairs = source.removesuffix("x2"), np.arange(256 ** DTYPES[source].itemsize).astype(DTYPES[source])
    wide = [widen(codes, element) for codes in _halves(pairs, element)]
    return _packed([narrow(rectify(x) if rectifies else x, result.removesuffix("x2")) for x in wide], result)


def _halves(pair: Value, element: str) -> list[Value]:
    dtype = DTYPES[element]
    return [part.astype(f"u{dtype.itemsize}").view(dtype) for part in (pair >> 4 * pair.itemsize, pair)]


def _packed(parts: Sequence[Value], kind: str) -> Value:
    """Join equal fields into one value of `kind`, with the first in its highest bits."""
    dtype = DTYPES[kind]
    whole = bits_of(parts[0]).astype(dtype)
    for part in parts[1:]:
        whole = whole << 8 * dtype.itemsize // len(parts) | bits_of(part)
    return whole


def _stochastic(decoder: Decoder, result: str, source: str) -> Step:
    """Round two or four floats up or down, as the bits of the last operand decide."""
    if result not in _RANDOM_BITS or source != "f32":
        raise UnsupportedError
    element, fields = result[:-2], _RANDOM_BITS[result]
    finish = _between_floats(decoder, element, "f64")
    decoder.operands = tuple(item for operand in decoder.operands for item in items(operand))
    decoder.cost = (150_000, 150)

    def convert(*operands: Value) -> Value:
        randoms = [(operands[-1] >> start & (1 << bits) - 1) / (1 << bits) for start, bits in fields]
        rounded = [round_randomly(widen(x, source), element, y) for x, y in zip(operands, randoms, strict=False)]
        return _packed([finish(value) for value in rounded], result)

    return decoder.compute(convert, result, *[source] * len(fields), "b32")


def _between_integers(decoder: Decoder, result: str, source: str) -> Conversion:
    dtype = DTYPES[result]
    if decoder.flag("sat"):
        decoder.cost = ELABORATE
        return lambda value: clamp(value, dtype)
    return lambda value: value.astype(dtype)


def _integer_to_float(decoder: Decoder, result: str, source: str) -> Conversion:
    mode, dtype = decoder.one_of(*MODES), DTYPES[result]
    decoder.ignore("ftz")  # no integer is subnormal
    if mode == "rn" and result in ("f32", "f64"):
        return lambda value: value.astype(dtype)
    decoder.cost = ELABORATE
    if DTYPES[source].itemsize < 8:
        return lambda value: narrow(value.astype(np.float64), result, mode)

    def convert(value: Value) -> Value:
        exact, residual = exact_sum((value >> 32).astype(np.float64) * 2.0**32, (value & 0xFFFFFFFF).astype(np.float64))
        return narrow(exact, result, mode, residual)

    return convert


def _float_to_integer(decoder: Decoder, result: str, source: str) -> Conversion:
    to_whole, flushes, dtype = _TO_WHOLE[decoder.one_of(*_TO_WHOLE)], decoder.flag("ftz"), DTYPES[result]
    decoder.ignore("sat")  # it always saturates
    decoder.cost = (15_000, 8)
    limits = np.iinfo(dtype)
    from_nan = integer(1 << limits.bits - 1 if source == "f64" or limits.bits == 64 else 0, dtype)

    def convert(value: Value) -> Value:
        wide = widen(value, source)
        whole = np.maximum(to_whole(flush(wide, source) if flushes else wide), float(limits.min))
        converted = np.where(whole >= float(limits.max), dtype.type(limits.max), whole.astype(dtype))
        return np.where(np.isnan(whole), from_nan, converted)

    return convert


def _between_floats(decoder: Decoder, result: str, source: str) -> Conversion:
    mode, flushes = decoder.choice(*MODES) or "rn", decoder.flag("ftz")
    stages: list[Conversion] = []
    if flushes and source == "f32":
        stages.append(lambda value: flush(value, "f32"))
    if whole := decoder.choice(*_TO_WHOLE):
        stages.append(_TO_WHOLE[whole])
    if decoder.flag("sat"):
        stages.append(saturate)
    if decoder.flag("relu"):
        stages.append(rectify)
    if result in LARGEST and decoder.flag("satfinite"):
        stages.append(lambda value: np.clip(value, -LARGEST[result], LARGEST[result]))
    decoder.cost = ELABORATE if stages or mode != "rn" or result.endswith("16") else COMPOUND

    def convert(value: Value) -> Value:
        wide = widen(value, source)
        for stage in stages:
            wide = stage(wide)
        rounded = narrow(wide, result, mode)
        return flush(rounded, "f32") if flushes and result == "f32" else rounded

    return convert


def _to_tf32(decoder: Decoder) -> Conversion:
    """Keep 10 bits of the fraction. With `rna`, ties go away from zero."""
    mode, rectifies, is_finite = decoder.one_of("rna", "rn", "rz"), decoder.flag("relu"), decoder.flag("satfinite")
    decoder.cost = COMPOUND

    def convert(value: Value) -> Value:
        value = rectify(value) if rectifies else value
        bits: Value = bits_of(np.clip(value, -_LARGEST_TF32, _LARGEST_TF32) if is_finite else value)
        half: Value | int = 0xFFF + (bits >> 13 & 1) if mode == "rn" else 0x1000 if mode == "rna" else 0
        return np.where(np.isnan(value), np.uint32(0x7FFFE000), (bits + half).astype(np.uint32) & 0xFFFFE000)

    return convert
