"""Where a step finds an operand."""

from typing import NamedTuple

from autograder.devices.simulator.operands import Operand
from autograder.devices.simulator.tracing.record import Transfer


class InRegister(NamedTuple):
    operand: Operand
    thread: int
    bits: int


class InMemory(NamedTuple):
    transfer: Transfer
    row: int
    piece: int
    byte: int  # within the piece
    bits: int  # from that byte on

    @property
    def offset(self) -> int:
        return int(self.transfer.offsets[self.row, self.piece]) + self.byte

    @property
    def raw(self) -> int:
        """What the piece held from that byte on. Only a tile's contents are recorded."""
        assert self.transfer.data is not None
        return int.from_bytes(self.transfer.data[self.row, self.piece, self.byte :], "little")


Place = InRegister | InMemory
