"""The global memory of a bulk copy, as ordinary accesses that the checks, the counters and the slices can watch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE
from autograder.devices.simulator.lanes import Lanes, Pieces
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.memory import Reference
from autograder.devices.simulator.rounding import flush, narrow, widen
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import DTYPES, REDUCTIONS, UNSIGNED, Value

Combine = Callable[[Value, Value], Value]  # the bytes that memory holds and those that a copy brings, to their result

_REDUCTIONS = REDUCTIONS | {"min": np.fmin, "max": np.fmax}
_MOVE: Cost = (100_000, 60)  # for each piece
_TF32_NAN = np.uint32(0x7FFFE000)


@dataclass(frozen=True)
class Boxes:
    """For each of some lanes, a row of 16-byte pieces of one array."""

    start: Access  # of the array or the tensor
    offsets: Value  # (lanes, pieces): bytes from the region's start
    inside: Value  # how many bytes of each piece are to be moved: fewer than 16 at a tensor's edge
    itemsize: int
    swizzle: int = 0
    kind: str = ""  # of a tensor map's elements
    filler: Value | None = None  # what a load gives for the bytes that are not inside
    piece_bytes: int = PIECE  # that an mbarrier counts for each piece: fewer where packed elements are padded
    places: Value | None = None  # of the pieces in a tensor map's tile, before the swizzle
    flushes: bool = False  # a sum takes subnormal numbers for zero

    @property
    def lanes(self) -> Lanes:
        return self.start.lanes

    def parts(self, machine: Machine, verb: str) -> Iterator[tuple[Access, slice]]:
        """Yield checked accesses, each with the bytes of a piece that it moves. Only a ragged edge needs several."""
        machine.charge(_MOVE, self.offsets.size)
        batch, ragged = Pieces(self.lanes, self.offsets.shape[1]), self.inside * (self.inside < PIECE)
        spans = [(0, PIECE, self.inside == PIECE)]
        spans += [(byte, self.itemsize, ragged > byte) for byte in range(0, int(ragged.max()), self.itemsize)]
        for byte, width, on in spans:
            if on.any():
                offsets = np.where(on, self.offsets, self.offsets.flat[on.argmax()]) + byte
                reference = Reference("global", 0, self.itemsize, width, verb, self.start.line)
                if offsets.min() < 0 or offsets.max() > self.start.region.nbytes - width:
                    machine.memory.require_inside(reference, self.start, np.where(on, offsets, 0), self.lanes)
                lanes = Lanes(batch, batch.padded(on, False))
                access = replace(self.start, offset=batch.padded(offsets, offsets[0, 0]), width=width, lanes=lanes)
                yield access, slice(byte, byte + width)

    def load(self, machine: Machine) -> Value:
        """Return the bytes, as (lanes, pieces, 16)."""
        pieces = self.offsets.shape[1]
        data = np.empty((*self.offsets.shape, PIECE), np.uint8)
        data[:] = 0 if self.filler is None else self.filler
        for access, span in self.parts(machine, "reads"):
            word = UNSIGNED[min(access.width, 8)]
            words = data.view(word)
            for number, value in enumerate(machine.load(access, word), span.start // word.itemsize):
                np.copyto(words[..., number], value[:, :pieces], where=access.lanes.on[:, :pieces])
        return _rounded_to_tf32(data.view(np.uint32)).view(np.uint8) if self.kind == "tf32" else data


def _rounded_to_tf32(bits: Value) -> Value:
    return np.where(np.isnan(bits.view(np.float32)), _TF32_NAN, bits + 0xFFF + (bits >> 13 & 1) & 0xFFFFE000)


def store_part(machine: Machine, access: Access, data: Value) -> None:
    """Store (lanes, pieces, width) bytes."""
    batch, words = access.lanes.batch, np.ascontiguousarray(data).view(UNSIGNED[min(access.width, 8)])
    assert isinstance(batch, Pieces)
    machine.store(access, [batch.padded(words[..., number], 0) for number in range(words.shape[2])])


def reduce_part(machine: Machine, access: Access, data: Value, operation: str, combine: Combine) -> None:
    """Combine (lanes, pieces, width) bytes with memory, one lane's box after another."""
    machine.counts[access.line].global_atomics += access.lanes.threads
    for listener in machine.observers.on_atomic:
        listener(access, operation, [])
    memory = access.storage.view(np.dtype(np.uint8), access.width).reshape(-1, access.width)
    for places, on, brought in zip(access.index(access.width), access.lanes.on, data, strict=True):
        memory[places[on]] = combine(memory[places[on]], np.ascontiguousarray(brought[on[: len(brought)]]))
        machine.charge(_MOVE, len(places))


def combiner(operation: str, kind: str, flushes: bool = False) -> Combine:
    """Return the function of a reduction on elements of this type."""
    if operation not in ("add", "min", "max"):
        kind = f"u{8 * DTYPES[kind].itemsize}"
    elif kind == "tf32":
        kind = "f32"
    dtype = DTYPES[kind]

    def combine(held: Value, brought: Value) -> Value:
        old, new = held.view(dtype), brought.view(dtype)
        if operation == "inc":
            result = np.where(old >= new, 0, old + 1)
        elif operation == "dec":
            result = np.where((old == 0) | (old > new), new, old - 1)
        elif kind == "bf16":
            result = narrow(_REDUCTIONS[operation](widen(old, kind), widen(new, kind)), kind)
        elif flushes and operation == "add":
            result = flush(flush(old, kind) + flush(new, kind), kind)
        else:
            result = _REDUCTIONS[operation](old, new)
        return result.view(np.uint8)

    return combine
