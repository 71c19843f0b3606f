"""The floating-point formats of 8 bits or fewer, each as a table of its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autograder.devices.simulator.values import PADDED_E2M1, Value


@dataclass(frozen=True)
class Minifloat:
    exponent_bits: int
    fraction_bits: int
    specials: tuple[float, ...] = ()  # the last magnitudes, which are not finite

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def magnitudes(self) -> Value:
        """The finite values from 0 up, by code."""
        exponent, fraction = np.divmod(np.arange((1 << self.bits - 1) - len(self.specials)), 1 << self.fraction_bits)
        significand = fraction / (1 << self.fraction_bits) + (exponent > 0)
        return np.ldexp(significand, np.maximum(exponent, 1) - (1 << self.exponent_bits - 1) + 1)

    @cached_property
    def values(self) -> Value:
        """What each byte stands for. Bits above the format's own are ignored."""
        positive = np.append(self.magnitudes, self.specials)
        return np.resize(np.append(positive, -positive), 256)

    def nearest(self, exact: Value) -> Value:
        """Return the nearest finite value's code, with ties to even. NaN has the last positive code."""
        midpoints, size = (self.magnitudes[:-1] + self.magnitudes[1:]) / 2, np.abs(exact)
        below = np.searchsorted(midpoints, size)
        code = below + ((midpoints.take(below, mode="clip") == size) & (below % 2 == 1))
        signed = code | np.signbit(exact).astype(int) << self.bits - 1
        return np.where(np.isnan(exact), (1 << self.bits - 1) - 1, signed).astype(np.uint8)


MINIFLOATS = {
    "e4m3": Minifloat(4, 3, (np.nan,)),
    "e5m2": Minifloat(5, 2, (np.inf, np.nan, np.nan, np.nan)),
    "e3m2": Minifloat(3, 2),
    "e2m3": Minifloat(2, 3),
    "e2m1": Minifloat(2, 1),
}
# What each byte stands for, in these formats and in the two that block scales have.
VALUES: dict[str, Value] = {
    **{kind: minifloat.values for kind, minifloat in MINIFLOATS.items()},
    PADDED_E2M1: MINIFLOATS["e2m1"].values[np.arange(256) >> 2],
    "ue4m3": np.abs(MINIFLOATS["e4m3"].values),
    "ue8m0": np.append(np.ldexp(1.0, np.arange(-127, 128)), np.nan),
}


def to_ue8m0(exact: Value, upwards: bool) -> Value:
    """Return the code of a power of two next to each magnitude, or NaN's code if there is none above it."""
    powers, size = VALUES["ue8m0"][:-1], np.abs(exact)
    code = np.searchsorted(powers, size) if upwards else np.maximum(np.searchsorted(powers, size, "right") - 1, 0)
    return np.where(np.isfinite(exact), code, 0xFF).astype(np.uint8)
