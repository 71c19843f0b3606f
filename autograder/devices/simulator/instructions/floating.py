"""Floating-point arithmetic in double, float, half and bfloat16, and on pairs of the last three."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from autograder.devices.simulator.instructions.decoder import COMPOUND, ELABORATE, Decoder, decodes
from autograder.devices.simulator.instructions.integer import counting_multiply_adds
from autograder.devices.simulator.machine import Step
from autograder.devices.simulator.rounding import (
    MODES,
    exact_fma,
    exact_product,
    exact_sum,
    flush,
    narrow,
    saturate,
    widen,
)
from autograder.devices.simulator.values import DTYPES, UNSIGNED, UnsupportedError, Value, bits_of, integer

Function = Callable[..., Value]
Exact = Callable[..., tuple[Value, Value]]

FLOATS = ("f64", "f32", "f16", "bf16", "f32x2", "f16x2", "bf16x2")
_OPERATIONS: dict[str, tuple[int, Function]] = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a * b + c),
    "rcp": (1, lambda a: 1 / a),
    "sqrt": (1, np.sqrt),
    # A GPU only approximates these; here they are computed in float64 and rounded.
    "rsqrt": (1, lambda a: 1 / np.sqrt(a)),
    "ex2": (1, np.exp2),
    "lg2": (1, np.log2),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tanh": (1, np.tanh),
}
_ROUNDED_BY_NUMPY = ("add", "sub", "mul", "div", "rcp", "sqrt")
_EXACT: dict[str, Exact] = {
    "add": exact_sum,
    "sub": lambda a, b: exact_sum(a, -b),
    "mul": exact_product,
    "fma": exact_fma,
}


@decodes(*_OPERATIONS, "mad", on="float")
def _arithmetic(decoder: Decoder) -> Step:
    name = "fma" if decoder.name == "mad" else decoder.name
    kind, mode = decoder.one_of(*FLOATS), decoder.choice(*MODES) or "rn"
    decoder.ignore("approx", "full")
    element, narrower = kind.removesuffix("x2"), decoder.choice("f16", "bf16") if kind == "f32" else ""
    arity, operation = _OPERATIONS[name]
    if mode == "rn" and element in ("f32", "f64") and name in _ROUNDED_BY_NUMPY:
        function = operation
    elif (name, element, mode) == ("fma", "f32", "rn"):
        function, decoder.cost = _single_fma, (5_000, 2.5)
    elif name in _EXACT and (mode != "rn" or kind == "f64"):
        function, decoder.cost = _directed(name, element, mode), (60_000, 40)
    elif kind == "f64" and mode != "rn":
        raise UnsupportedError
    else:
        function, decoder.cost = _through_double(operation, element, mode), (10_000, 10)
    if narrower:
        step = _compute(decoder, _mixed(function, narrower), kind, *[narrower] * (arity - 1), kind)
    else:
        step = _compute(decoder, function, kind, *[kind] * arity)
    return counting_multiply_adds(decoder, step) if name in ("mul", "fma") else step


@decodes("min", "max", on="float", cost=(10_000, 4))
def _extreme(decoder: Decoder) -> Step:
    kind, keeps_nan, is_max = decoder.one_of(*FLOATS), decoder.flag("NaN"), decoder.name == "max"

    def choose(a: Value, b: Value) -> Value:
        if keeps_nan:
            result = np.maximum(a, b) if is_max else np.minimum(a, b)
        else:
            result = np.fmax(a, b) if is_max else np.fmin(a, b)
            if np.isnan(result).any():  # NumPy lets a signalling NaN through
                result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        if result.all():
            return result
        tie = bits_of(a) & bits_of(b) if is_max else bits_of(a) | bits_of(b)  # -0 is below +0
        return np.where(a == b, tie.view(a.dtype), result)

    takes_magnitudes, multiplies_signs = decoder.flag("abs"), decoder.flag("xorsign")

    def choose_among(*values: Value) -> Value:
        result = reduce(choose, map(np.abs, values) if takes_magnitudes else values)
        return np.where(np.signbit(values[0]) ^ np.signbit(values[1]), -result, result) if multiplies_signs else result

    element, arity = kind.removesuffix("x2"), len(decoder.operands) - 1
    function: Function = choose_among if takes_magnitudes or arity == 3 else choose
    function = function if element in ("f32", "f64") else _through_double(function, element, "rn")
    return _compute(decoder, function, kind, *[kind] * arity)


@decodes("neg", "abs", "copysign", on="float")
def _sign(decoder: Decoder) -> Step:
    kind = decoder.one_of(*FLOATS)
    dtype = DTYPES[kind.removesuffix("x2")]
    sign = bits_of(integer(1 << 8 * dtype.itemsize - 1, dtype))
    if decoder.name == "copysign":
        return _compute(decoder, lambda a, b: (bits_of(a) & sign | bits_of(b) & ~sign).view(dtype), kind, kind, kind)
    if decoder.name == "neg":
        return _compute(decoder, lambda a: (bits_of(a) ^ sign).view(dtype), kind, kind)
    return _compute(decoder, lambda a: (bits_of(a) & ~sign).view(dtype), kind, kind)


@decodes("testp", cost=COMPOUND)
def _test(decoder: Decoder) -> Step:
    tests: dict[str, Function] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: ~np.isnan(a),
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= np.finfo(a.dtype).tiny) | (a == 0)),
        "subnormal": lambda a: (np.abs(a) < np.finfo(a.dtype).tiny) & (a != 0),
    }
    return decoder.compute(tests[decoder.one_of(*tests)], "pred", decoder.one_of("f32", "f64"))


def _single_fma(a: Value, b: Value, c: Value) -> Value:
    """Compute a float's fused multiply-add in float64, where the product is exact."""
    return (a.astype(np.float64) * b + c).astype(np.float32)


def _through_double(operation: Function, kind: str, mode: str) -> Function:
    return lambda *values: narrow(operation(*[widen(value, kind) for value in values]), kind, mode)


def _mixed(function: Function, kind: str) -> Function:
    """Return a function of floats that takes all but its last operand as `kind`."""
    return lambda *values: function(*[widen(value, kind).astype(np.float32) for value in values[:-1]], values[-1])


def _directed(name: str, kind: str, mode: str) -> Function:
    """Return an operation that rounds up, down or towards zero, from the float64 result and its residual."""
    exact: Exact = (lambda a, b, c: exact_sum(a * b, c)) if name == "fma" and kind != "f64" else _EXACT[name]

    def function(*values: Value) -> Value:
        wide = [widen(value, kind) for value in values]
        result, residual = exact(*wide)
        if mode == "rm" and name != "mul" and not result.all():  # x - x is -0 when rounding down
            mirrored = [value if name == "fma" and number == 1 else -value for number, value in enumerate(wide)]
            result = -exact(*mirrored)[0]
        if kind == "f64":  # an overflow to infinity lies beyond the true result
            overflowed = np.isinf(result) & np.isfinite(np.broadcast_arrays(*wide)).all(axis=0)
            residual = np.where(overflowed, -result, residual)
        return narrow(result, kind, mode, residual)

    return function


def _compute(decoder: Decoder, function: Function, kind: str, *sources: str) -> Step:
    """Add what the modifiers ask for to a function of single stored values."""
    element = kind.removesuffix("x2")
    if decoder.flag("ftz"):
        function = _flushing(function, element)
        decoder.cost = (decoder.cost[0] + 8_000, decoder.cost[1] + 3)
    if ending := decoder.choice("sat", "relu"):
        function = _then(function, _through_double(saturate if ending == "sat" else rectify, element, "rn"))
        decoder.cost = ELABORATE
    if element != kind:
        function = _pairwise(function, element)
        decoder.cost = (2 * decoder.cost[0] + 20_000, 2 * decoder.cost[1] + 10)
    return decoder.compute(function, kind, *sources)


def rectify(value: Value) -> Value:
    return np.where(value <= 0, 0, value)


def _then(first: Function, second: Function) -> Function:
    return lambda *values: second(first(*values))


def _flushing(function: Function, kind: str) -> Function:
    flushed = _through_double(lambda a: flush(a, kind), kind, "rn") if kind == "bf16" else lambda a: flush(a, kind)
    return lambda *values: flushed(function(*[flushed(value) for value in values]))


def _pairwise(function: Function, element: str) -> Function:
    def on_pairs(*pairs: Value) -> Value:
        low, high = zip(*[unpack_pair(pair, element) for pair in pairs], strict=True)
        return pack_pair(function(*low), function(*high))

    return on_pairs


def unpack_pair(pair: Value, element: str) -> tuple[Value, Value]:
    dtype = DTYPES[element]
    half = UNSIGNED[dtype.itemsize]
    return pair.astype(half).view(dtype), (pair >> 8 * dtype.itemsize).astype(half).view(dtype)


def pack_pair(low: Value, high: Value) -> Value:
    return bits_of(high).astype(UNSIGNED[2 * high.itemsize]) << 8 * high.itemsize | bits_of(low)
