"""cvt: conversions between all integer and floating-point types."""

from collections.abc import Callable

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, ELABORATE, Decoder, decodes
from autograder.devices.simulator.instructions.floating import rectify
from autograder.devices.simulator.instructions.integer import clamp
from autograder.devices.simulator.machine import Step
from autograder.devices.simulator.rounding import LARGEST, MODES, exact_sum, flush, narrow, saturate, widen
from autograder.devices.simulator.values import DTYPES, UnsupportedError, Value, bits_of, integer, is_integer

Conversion = Callable[[Value], Value]

_LARGEST_TF32 = float.fromhex("0x1.ffcp127")
_TO_WHOLE: dict[str, Conversion] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


@decodes("cvt", cost=(2_000, 1))
def _convert(decoder: Decoder) -> Step:
    result, source = decoder.kind(), decoder.kind()
    if result.endswith("x2"):
        return _to_pair(decoder, result, source)
    if source.endswith("x2") or source == "tf32":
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
    element, dtype = source.removesuffix("x2"), DTYPES[result]
    half, bits = _between_floats(decoder, result.removesuffix("x2"), element), 8 * DTYPES[element].itemsize

    def from_two(high: Value, low: Value) -> Value:
        return bits_of(half(high)).astype(dtype) << 4 * dtype.itemsize | bits_of(half(low))

    def from_pair(pair: Value) -> Value:
        return from_two(*(part.astype(f"u{bits // 8}").view(DTYPES[element]) for part in (pair >> bits, pair)))

    if element == source:
        return decoder.compute(from_two, result, source, source)
    return decoder.compute(from_pair, result, source)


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
