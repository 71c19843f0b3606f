"""What `tensor.data_ptr()` gives a launcher, and how such a number is found again in a table or an argument.

No tensor has an address until a device runs the plan. So a launcher gets a stand-in, made of a tag, the number of the
tensor's storage and an offset, and the plan holds a `Pointer` wherever one turns up.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograder.findings import fault
from autograder.plan import ADDRESS_BYTES, Argument, Pointer, Scalar

_TAG, _TAG_SHIFT, _STORAGE_SHIFT = 0x5AD7, 48, 36
_START = 1 << _STORAGE_SHIFT - 1  # in the middle of its range, so that an address before a tensor still names it


class _Address(int):
    def __sub__(self, other: int) -> int:
        if isinstance(other, _Address) and self >> _STORAGE_SHIFT != other >> _STORAGE_SHIFT:
            message = "The launcher subtracts the addresses of two tensors, whose distance changes from run to run."
            raise fault("launch_error", message, advice="Give the kernel each tensor's own `data_ptr()`.")
        return int(self) - other


class Addresses:
    def __init__(self, buffer_of: Callable[[Any], str]) -> None:
        """`buffer_of` names the buffer that holds a tensor."""
        self._buffer_of = buffer_of
        self._numbers: dict[int, int] = {}  # by storage
        self._tensors: list[Any] = []  # one for each storage

    def of(self, tensor: Any) -> int:
        """Return the stand-in for a tensor's address. It is as aligned as the real one will be."""
        number = self._numbers.setdefault(tensor.untyped_storage()._cdata, len(self._tensors))
        if number == len(self._tensors):
            self._tensors.append(tensor)
        offset = tensor.storage_offset() * tensor.element_size()
        return _Address((_TAG << _TAG_SHIFT) + (number << _STORAGE_SHIFT) + _START + offset)

    def found_in(self, data: bytes) -> tuple[tuple[int, Pointer], ...]:
        """Return a pointer for each stand-in among these bytes, with its place."""
        words = np.frombuffer(data, "<u8", len(data) // ADDRESS_BYTES)
        numbers = (words ^ np.uint64(_TAG << _TAG_SHIFT)) >> np.uint64(_STORAGE_SHIFT)
        return tuple(
            (index * ADDRESS_BYTES, self._pointer(self._tensors[numbers[index]], int(words[index])))
            for index in np.flatnonzero(numbers < len(self._tensors)).tolist()
        )

    def resolved(self, argument: Argument) -> Argument:
        """Return the pointer that a kernel's argument stands for, or else the argument."""
        found = self.found_in(argument.data) if isinstance(argument, Scalar) else ()
        return found[0][1] if found else argument

    def _pointer(self, tensor: Any, address: int) -> Pointer:
        buffer, nbytes = self._buffer_of(tensor), tensor.untyped_storage().nbytes()
        offset = address % (1 << _STORAGE_SHIFT) - _START
        if not 0 <= offset <= nbytes:
            message = f"The launcher makes the address of byte {offset:,} of `{buffer}`, which has {nbytes:,} bytes."
            raise fault("launch_error", message, advice="What you add to a `data_ptr()` counts bytes.")
        return Pointer(buffer=buffer, offset=offset)
