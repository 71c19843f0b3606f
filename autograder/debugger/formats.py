"""Bytes as text: as numbers of some format, or as a pointer into a named array."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from autograder.devices.simulator.layout import RANK_SHIFT, SHARED_SLOT, SLOT_BITS, Region, is_local
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.values import Value

FLOATS = {
    "double": np.dtype(np.float64),
    "float": np.dtype(np.float32),
    "half": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "fp8": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
FORMATS = (*FLOATS, "fp4", "int", "unsigned", "hex")  # that can be asked for; a variable may also be a bool or pointer
UNKNOWN = "·"


def format_of(dtype: np.dtype) -> str:
    others = {"i": "int", "u": "unsigned", "b": "bool"}
    return next((name for name, each in FLOATS.items() if each == dtype), others.get(dtype.kind, "hex"))


def natural_size(form: str) -> int:
    """Return the bytes of one cell, for memory that has no type of its own."""
    return FLOATS[form].itemsize if form in FLOATS else 1 if form == "fp4" else 4


def spelled(data: Value, form: str, digits: int = 6, regions: Sequence[Region] = (), stride: int = 0) -> str:
    """Return one cell's bytes as text. Where they hold several numbers, the lowest comes first.

    A pointer is an array among `regions`, plus so many elements of `stride` bytes.
    """
    if form in FLOATS:
        size = FLOATS[form].itemsize
        numbers = np.frombuffer(data.tobytes().ljust(size, b"\0"), FLOATS[form], max(len(data) // size, 1))
        return _packed([_number(float(each), digits) for each in numbers])
    if form == "fp4":
        return _packed([f"{VALUES['e2m1'][code]:g}" for byte in data.tolist() for code in (byte & 15, byte >> 4)])
    number = int.from_bytes(data.tobytes(), "little", signed=form == "int")
    if form == "pointer":
        return _pointer(number, regions, stride)
    return f"0x{number:0{2 * len(data)}x}" if form == "hex" else str(bool(number) if form == "bool" else number).lower()


def _packed(numbers: list[str]) -> str:
    return f"({', '.join(numbers)})" if numbers[1:] else numbers[0]


def _number(number: float, digits: int) -> str:
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e7 else f"{number:.{digits}g}"


def _pointer(address: int, regions: Sequence[Region], stride: int) -> str:
    if is_local(address):
        return "local"
    if address >> SLOT_BITS == SHARED_SLOT:
        address &= ~(0xFF << RANK_SHIFT)
    near = [region for region in regions if region.address >> SLOT_BITS == address >> SLOT_BITS]
    if not near:
        return hex(address) if address else "null"
    region = min(near, key=lambda each: max(each.address - address, address - each.address - each.nbytes))
    elements, rest = divmod(offset := address - region.address, stride or region.itemsize)
    return region.name + (f"{offset:+}B" if rest else f"{elements:+}" if elements else "")
