"""Exact floating-point results, and their rounding into PTX's formats.

An exact result is a float64 together with a residual: what the float64 left out, of which only the sign matters.
"""

import numpy as np

from autograder.devices.simulator.minifloats import MINIFLOATS, VALUES, to_ue8m0
from autograder.devices.simulator.values import DTYPES, Value, bits_of, scalar

MODES = ("rn", "rz", "rm", "rp")
FP8 = ("e4m3", "e5m2")
LARGEST = {"f16": 65504.0, "bf16": float.fromhex("0x1.fep127"), "ue8m0": 2.0**127}
LARGEST |= {kind: float(minifloat.magnitudes[-1]) for kind, minifloat in MINIFLOATS.items()}
_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
_STEPS = {"f16": (10, -14), "bf16": (7, -126)}  # the bits of the fraction, and the least normal exponent
_STEPS |= {kind: (each.fraction_bits, 2 - 2 ** (each.exponent_bits - 1)) for kind, each in MINIFLOATS.items()}
_SPLITTER = 2.0**27 + 1


def widen(value: Value, kind: str) -> Value:
    """Return a stored value as float64."""
    if kind in VALUES:
        return VALUES[kind].take(value.view(np.uint8))
    if kind == "bf16":
        value = (value.astype(np.uint32) << 16).view(np.float32)
    return value.astype(np.float64)


def narrow(exact: Value, kind: str, mode: str = "rn", residual: Value | float = 0.0) -> Value:
    """Round a float64 to `kind`."""
    if kind in MINIFLOATS:  # PTX rounds these only to the nearest, and always saturates
        return MINIFLOATS[kind].nearest(exact)
    if kind == "ue8m0":
        return to_ue8m0(exact, upwards=mode == "rp")
    nearest = _nearest_bfloat16(exact) if kind == "bf16" else exact.astype(DTYPES[kind])
    if mode == "rn":
        return nearest
    rounded = widen(nearest, kind)
    error = np.where(rounded == exact, residual, exact - rounded)
    negative = np.signbit(rounded)
    too_large = np.where(negative, error > 0, error < 0)  # in magnitude
    too_small = np.where(negative, error < 0, error > 0)
    outwards: Value = {"rz": scalar(np.False_), "rm": negative, "rp": ~negative}[mode]
    # Neighbouring magnitudes have neighbouring bit patterns.
    return (bits_of(nearest) + (too_small & outwards) - (too_large & ~outwards)).view(nearest.dtype)


def round_randomly(exact: Value, kind: str, random: Value) -> Value:
    """Add a random part, in [0, 1), of the step between two values of `kind` to a magnitude, and cut off the rest."""
    fraction_bits, least_exponent = _STEPS[kind]
    step = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, least_exponent) - fraction_bits)
    return np.copysign(np.floor(np.abs(exact) / step + random) * step, exact)


def flush(value: Value, kind: str) -> Value:
    """Turn subnormal numbers into zeros of the same sign."""
    return value * ~(np.abs(value) < _SMALLEST_NORMAL[kind])


def saturate(value: Value) -> Value:
    """Clamp to [0, 1], with NaN as 0."""
    return np.where(value > 0, np.minimum(value, 1), 0).astype(value.dtype)


def exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Return a sum and its residual, by Knuth's two-sum."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """Return a product and its residual, by Dekker's two-product on the significands, which cannot overflow."""
    (x, x_exponent), (y, y_exponent) = np.frexp(a), np.frexp(b)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    residual = ((x_high * y_high - x * y) + x_high * y_low + x_low * y_high) + x_low * y_low
    return a * b, np.ldexp(residual, x_exponent + y_exponent)


def exact_fma(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """Return a float64 fused multiply-add and its residual, by Boldo and Melquiond's emulation."""
    product, product_rest = exact_product(a, b)
    total, total_rest = exact_sum(c, product)
    rest = _to_odd(*exact_sum(total_rest, product_rest))
    result, residual = exact_sum(total, rest)
    usable = np.isfinite(total) & (rest != 0)
    return np.where(usable, result, total), np.where(usable, residual, 0.0)


def _halves(value: Value) -> tuple[Value, Value]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def _to_odd(rounded: Value, residual: Value) -> Value:
    """Make the last bit of an inexact value 1, so that rounding it a second time does no harm."""
    move = (np.abs(residual) > 0) & (bits_of(rounded) & 1 == 0)
    return np.where(move, np.nextafter(rounded, np.copysign(np.inf, residual).astype(rounded.dtype)), rounded)


def _nearest_bfloat16(exact: Value) -> Value:
    single = exact.astype(np.float32)
    bits = bits_of(_to_odd(single, exact - single))
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(exact), 0x7FFF, rounded).astype(np.uint16)
