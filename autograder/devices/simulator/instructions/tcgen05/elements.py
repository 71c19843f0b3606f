"""The elements of tcgen05's operands.

Outside the two kinds for FP4 alone, a 4- or 6-bit element takes as much room as a byte. In shared memory, 16 of them
are packed at the start of each 16 bytes. In tensor memory each has a byte of its own, with E2M1 in bits 2 to 5.
"""

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE
from autograder.devices.simulator.instructions.tensor import unpack
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.values import PADDED_E2M1, Value

PADDED_BITS = {"e2m1": 4, "e2m3": 6, "e3m2": 6}
_BYTES = np.arange(256)
_NIBBLES = VALUES["e2m1"][np.stack([_BYTES % 16, _BYTES // 16], axis=1)]


def in_containers(pieces: Value, bits: int) -> Value:
    """Give a byte to each of the 16 elements that are packed at the start of each piece of 16 bytes."""
    if bits == 8:
        return pieces
    byte, shift = np.divmod(np.arange(PIECE) * bits, 8)
    pairs = pieces.take(byte, axis=-1) | pieces.take(byte + 1, axis=-1).astype(np.uint16) << 8
    return ((pairs >> shift.astype(np.uint16)) % (1 << bits) << 6 - bits).astype(np.uint8)


def values_of(data: Value, kind: str, is_packed: bool) -> Value:
    """Return the elements in the bytes along the last axis, as float64: two FP4 in each, or whole containers."""
    if is_packed:
        return _NIBBLES.take(data, axis=0).reshape(*data.shape[:-1], -1)
    if kind in VALUES:
        return VALUES[PADDED_E2M1 if kind == "e2m1" else kind].take(data)
    return unpack(data.view(np.uint32), kind)
