"""The bytes behind the address spaces, read and written by many lanes at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autograder.devices.base import Bytes
from autograder.devices.simulator.lanes import Lane, Lanes
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.values import Value, bits_of, scalar


class Storage:
    """One array of bytes. Shared memory has a row of it for each block, and local memory one for each lane."""

    def __init__(self, data: Bytes, row_starts: Value | None = None, repeats: bool = False) -> None:
        self.data = data
        self.row_starts = row_starts
        self.repeats = repeats  # the data stands for a longer buffer; its length is a multiple of the widest access
        self._views: dict[tuple[np.dtype, int], Value] = {}

    @classmethod
    def poisoned(cls, rows: tuple[int, int], row_bytes: int, poison: int) -> "Storage":
        count = rows[0] * rows[1]
        data = np.full(count * row_bytes // 8, poison, np.uint64).view(np.uint8)
        return cls(data, np.arange(count).reshape(rows) * row_bytes if count > 1 else None)

    def fill(self, start: int, nbytes: int, pattern: bytes) -> None:
        """Write a pattern over and over, wrapping around in data that stands for a longer buffer."""
        data = self.data
        if nbytes := min(nbytes, len(data)):
            filling = np.frombuffer(pattern * -(-nbytes // len(pattern)), np.uint8)[:nbytes]
            start %= len(data)
            before_end = min(nbytes, len(data) - start)
            data[start : start + before_end] = filling[:before_end]
            data[: nbytes - before_end] = filling[before_end:]

    def view(self, dtype: np.dtype, length: int = 1) -> Value:
        """Return the data as elements, or as vectors of `length` elements."""
        view = self._views.get((dtype, length))
        if view is None:
            whole = len(self.data) - len(self.data) % (dtype.itemsize * length)
            view = self.data[:whole].view(dtype)
            view = self._views[dtype, length] = view.reshape(-1, length) if length > 1 else view
        return view


@dataclass(slots=True)
class Access:
    """One instruction's checked access to one region."""

    region: Region
    storage: Storage
    offset: Value  # int64 bytes from the region's start; valid in inactive lanes too
    width: int  # bytes for each lane
    lanes: Lanes
    line: int
    semantics: str = ""  # volatile, relaxed, acquire, release or acq_rel: such an access may race by design
    owner: Value | None = None  # the rows whose shared memory the lanes reach, if any is not a lane's own
    serial: int = 0  # of a load, within its run

    def owner_rows(self) -> Value:
        """Return, for each active lane, the row whose shared memory it reaches."""
        return self.lanes.indices[0] if self.owner is None else self.lanes.select(self.owner)[0]

    def index(self, unit: int) -> Value:
        """Return each lane's position in the whole storage, in units of `unit` bytes."""
        position = self.offset + self.region.start if self.region.start else self.offset
        if self.storage.repeats:
            position = position % len(self.storage.data)
        if (starts := self.storage.row_starts) is not None:
            position = position + (starts if self.owner is None else starts.take(self.owner))
        return position >> (unit.bit_length() - 1)

    def load(self, dtype: np.dtype) -> list[Value]:
        """Return one value for each element of the vector that a lane reads."""
        length = self.width // dtype.itemsize
        view = self.storage.view(dtype, length)
        if self._same_in_every_block():
            rows = view.reshape(self.lanes.batch.rows, -1, *view.shape[1:])
            loaded = rows.take(self._columns(), axis=1)
        else:
            index = self.index(self.width)
            if not index.ndim:
                return list(view[index]) if length > 1 else [view[index]]
            loaded = view.take(index, axis=0)
        return [loaded[..., element] for element in range(length)] if length > 1 else [loaded]

    def store(self, values: Sequence[Value]) -> None:
        """Write one value for each element of the vector. Where lanes collide, the last one wins."""
        dtype = values[0].dtype
        view = self.storage.view(dtype, len(values))
        elements = [view[:, element] for element in range(len(values))] if len(values) > 1 else [view]
        index = self.index(self.width)
        all_alike = not index.ndim and not any(value.ndim for value in values)
        selected = list(values)
        if not all_alike and not (self.lanes.full and index.shape == self.lanes.batch.shape):
            index, *selected = self.lanes.select(index, *values)
        for element, value in zip(elements, selected, strict=True):
            element[index] = value.view(dtype)

    def differs(self, values: Sequence[Value]) -> Value:
        """Return the lanes whose values are not what memory holds."""
        different = scalar(np.False_)
        for held, value in zip(self.load(bits_of(values[0]).dtype), values, strict=True):
            different = different | (held != bits_of(value))
        return different

    def element_name(self, lane: Lane, itemsize: int) -> str:
        return name_element(self.region, int(self.lanes.batch.pick(self.offset, lane)), itemsize)

    def _same_in_every_block(self) -> bool:
        is_shared = self.storage.row_starts is not None and self.region.space == "shared" and self.owner is None
        return is_shared and (not self.offset.ndim or len(self.offset) == 1)

    def _columns(self) -> Value:
        return ((self.offset + self.region.start) >> (self.width.bit_length() - 1)).reshape(-1)


def element_size(region: Region, accessed: int) -> int:
    """Return the size of a region's elements, judged for a variable by the size of those that are accessed."""
    return region.itemsize if region.is_buffer else min(region.itemsize, accessed)


def name_element(region: Region, offset: int, accessed: int) -> str:
    itemsize = element_size(region, accessed)
    if region.is_buffer:
        return f"{region.name}[{offset // itemsize}]"
    if region.nbytes == itemsize and not offset:
        return name_region(region)
    # PTX has lost the variable's dimensions, so tile[33] would mislead where the source says tile[1][0].
    return f"element {offset // itemsize} of {name_region(region)}"


def name_region(region: Region) -> str:
    return "its local arrays" if region.space == "local" else f"`{region.name}`"
