"""The smallest parts of the inputs that a value can come from: an element, or some bits of a packed byte."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from autograder.devices.simulator.tracing.record import lowest_bit
from autograder.judge.diagnosis.evidence import Inputs
from autograder.judge.trial import element_name

WHOLE = 0xFF
_FLIPPED = 0x55  # changes every field of two bits or more, and keeps the sign
_NAN = 0x7F  # in E4M3
_NIBBLES = {0x0F: "the low nibble of ", 0xF0: "the high nibble of ", WHOLE: ""}


class Unit(NamedTuple):
    array: str
    element: int  # flat
    bits: int = WHOLE  # only a `uint8` is ever divided

    def name(self, inputs: Inputs) -> str:
        part = _NIBBLES.get(self.bits, "" if self.bits & 0x0F and self.bits & 0xF0 else None)
        if part is None:
            low, high = lowest_bit(self.bits), self.bits.bit_length() - 1
            part = f"bit {low} of " if low == high else f"bits {low} to {high} of "
        return f"{part}`{element_name(self.array, inputs[self.array].shape, self.element)}`"


def changed(inputs: Inputs, array: str, elements: np.ndarray | list[int], bits: np.ndarray | int = WHOLE) -> Inputs:
    """Return the inputs with other ordinary values in some elements of one array, or in some bits of them."""
    data = np.array(inputs[array], order="C")
    flat = data.reshape(-1)
    if data.dtype.kind == "f":
        old = np.nan_to_num(flat[elements].astype(np.float64), posinf=0, neginf=0)
        flat[elements] = np.where(np.abs(old) > 1e3, old / 2, 1.25 * old + np.copysign(0.75, old))
    else:
        new = flat.view(np.uint8)[elements] ^ np.where(bits & _FLIPPED, bits & _FLIPPED, bits).astype(np.uint8)
        flat.view(np.uint8)[elements] = np.where((new & _NAN == _NAN) & (bits == WHOLE), new - 2, new)
    return {**inputs, array: data}


def with_changed(inputs: Inputs, unit: Unit) -> Inputs:
    return changed(inputs, unit.array, [unit.element], unit.bits)


def described(inputs: Inputs, array: str, elements: Iterable[int]) -> str:
    """Name some elements: as a slice if they fill one, and otherwise by the first few."""
    flat, shape = sorted(set(elements)), inputs[array].shape
    spans = [(int(axis.min()), int(axis.max()) + 1) for axis in np.unravel_index(flat, shape)]
    if np.prod([end - start for start, end in spans]) == len(flat):
        return f"`{array}[{', '.join(f'{start}:{end}' if end - start > 1 else str(start) for start, end in spans)}]`"
    more = f" and {len(flat) - 3:,} more" if len(flat) > 3 else ""
    return ", ".join(f"`{element_name(array, shape, each)}`" for each in flat[:3]) + more
