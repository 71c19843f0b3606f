"""What the oracles know of narrow floats. It comes from ml_dtypes, which the simulator does not use for them."""

import ml_dtypes
import numpy as np

FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
}


def decoded(codes, kind):
    dtype = np.dtype(FORMATS[kind])
    with np.errstate(invalid="ignore"):
        return np.asarray(codes).astype(f"u{dtype.itemsize}").view(dtype).astype(float)


def encoded(values, kind):
    """The nearest finite value's code. A format with no NaN has its largest value for that."""
    largest = float(ml_dtypes.finfo(FORMATS[kind]).max)
    return np.nan_to_num(values, nan=largest).clip(-largest, largest).astype(FORMATS[kind]).view(np.uint8)


def power_code(values, upwards, saturates):
    """The E8M0 code of the power of two below or above each magnitude."""
    powers, size = decoded(np.arange(255), "e8m0"), np.abs(values)[:, None]
    code = (powers < size).sum(1) if upwards else (powers[1:] <= size).sum(1)
    code = np.where(np.isinf(values), 255, code)
    return np.where(np.isnan(values), 255, np.minimum(code, 254) if saturates else code)


def nibbles(data):
    return np.stack([data & 15, data >> 4], axis=-1).reshape(-1)


def unpadded(data, bits):
    """The 16 codes that each 16 bytes start with."""
    rows = [int.from_bytes(row, "little") for row in data.reshape(-1, 16)]
    return np.array([row >> bits * place & (1 << bits) - 1 for row in rows for place in range(16)])


def scaled(data, kind, scales, scale_kind, rows):
    """A matrix of so many rows, times its block scales. E2M1 comes two to a byte."""
    values = decoded(nibbles(data) if kind == "e2m1" else data, kind).reshape(len(scales), -1)
    return (values * decoded(scales, scale_kind)[:, None]).reshape(rows, -1)
