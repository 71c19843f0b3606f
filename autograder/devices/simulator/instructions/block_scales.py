"""The scales of a block-scaled mma.sync: which lanes and bytes hold them, and which elements they multiply."""

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, items, reader
from autograder.devices.simulator.lanes import first_lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.minifloats import VALUES
from autograder.devices.simulator.operands import Operand
from autograder.devices.simulator.values import WARP, Value
from autograder.findings import fault

_SCALES_IN_A_ROW = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4}


class BlockScales:
    """The scales of A, or of B transposed. Lanes 4g to 4g + 3 offer those of row g, and for A of row g + 8 too."""

    def __init__(self, name: str, data: Operand, selector: Operand, kind: str, count: int, line: int) -> None:
        self._name, self._values, self._count, self._line = name, VALUES[kind], count, line
        self._data = reader(data, "b32")
        self._byte, self._thread = (reader(item, "u16") for item in items(selector))
        self._lanes = 2 if name == "A" else 1  # of each four, that are read
        half, group = np.divmod(np.arange(8 * self._lanes), 8)
        self._first_holders = 4 * group + half

    def applied(self, machine: Machine, matrices: Value) -> Value:
        """Return the warps' matrices, (1 or blocks, warps, 1, rows, K), times their scales."""
        byte, thread = self._selectors(machine)
        words = np.broadcast_to(self._data(machine.registers), machine.batch.shape)
        words = words.reshape(len(words), -1, WARP)
        held = np.take_along_axis(words, self._first_holders + self._lanes * thread, axis=2) >> 8 * byte
        scales = self._values.take(held[..., None] >> 8 * np.arange(self._count) & 0xFF)
        scaled: Value = matrices.reshape(*matrices.shape[:4], self._count, -1) * scales[:, :, None, :, :, None]
        return scaled.reshape(*scaled.shape[:4], -1)

    def _selectors(self, machine: Machine) -> list[Value]:
        """Return each warp's byte-id and thread-id, as (1 or blocks, 1 or warps, 1)."""
        byte, thread = self._byte(machine.registers), self._thread(machine.registers)
        is_invalid = (byte > 3) | (byte % self._count != 0) | (thread >= 4 // self._lanes)
        if is_invalid.any() and (invalid := machine.lanes.on & is_invalid).any():
            lane, pick = first_lane(invalid), machine.batch.pick
            raise fault(
                "device_fault",
                f"A block-scaled product selects scales for {self._name} that do not exist.",
                machine.site(self._line, lane, f"has byte-id {pick(byte, lane)} and thread-id {pick(thread, lane)}"),
                advice=f"With {self._count} to a row, byte-id can be {_listed(range(0, 4, self._count))}. "
                f"For {self._name}, thread-id can be {_listed(range(4 // self._lanes))}.",
            )
        valid = (np.where(is_invalid, 0, selector) for selector in (byte, thread))  # idle warps may hold anything
        return [np.atleast_2d(selector)[:, ::WARP, None].astype(np.int64) for selector in valid]


def take_scales(decoder: Decoder, depth: int) -> tuple[BlockScales, BlockScales]:
    """Return the scales of A and B, from the modifiers and the last four operands. A scale serves 32 by default."""
    count = _SCALES_IN_A_ROW.get(decoder.choice(*_SCALES_IN_A_ROW), depth // 32)
    kind, (a, a_selector, b, b_selector) = decoder.one_of("ue8m0", "ue4m3"), decoder.operands[4:]
    return (
        BlockScales("A", a, a_selector, kind, count, decoder.line),
        BlockScales("B", b, b_selector, kind, count, decoder.line),
    )


def _listed(numbers: range) -> str:
    return " or ".join(map(str, numbers))
