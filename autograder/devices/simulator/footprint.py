"""What a slice's accesses reach: a mark for each element of global memory, and the blocks that reach marked ones."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from autograder.devices.simulator.layout import WIDEST_ACCESS, Region, round_up
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import UNSIGNED, Value, integer

_ALL_MARKED = 0x0101010101010101
_SPARSE = 3  # with fewer than one active lane in so many, it is quicker to pick those out


class UnknownFootprintError(Exception):
    """An address or a branch depends on data that only the whole kernels would compute."""


class Marks(dict[str, NDArray[np.bool_]]):
    """By the name of a buffer or variable, a flag for each of its elements."""

    def of(self, name: str, elements: int) -> NDArray[np.bool_]:
        if name not in self:
            self[name] = np.zeros(round_up(elements + 1, WIDEST_ACCESS), bool)
        return self[name]

    def words(self, region: Region, length: int) -> Value:
        """Return the flags of a region, `length` of them to a word, or to a row of words."""
        words = self.of(region.name, region.nbytes // _unit(region)).view(UNSIGNED[min(length, 8)])
        return words.reshape(-1, length // 8) if length > 8 else words


class Footprint(Observer):
    """Watches one launch of a slice."""

    def __init__(
        self, marks: Marks, unknown: Collection[str], wanted: Marks | None = None, ignored: Collection[str] = ()
    ) -> None:
        """`unknown` names the buffers whose content the slice cannot rely on, and `ignored` those that get no marks."""
        self.marks = marks
        self.touches: dict[str, int] = {}  # elements, counted as often as they are touched
        self.reaching: set[int] = set()  # the clusters that touch a wanted element
        self.has_read: set[str] = set()
        self._unknown, self._wanted, self._ignored = set(unknown), wanted, ignored

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._read(access)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self._read(access)

    def _read(self, access: Access) -> None:
        if access.region.space == "global":
            self.has_read.add(access.region.name)
            if access.region.name in self._unknown:
                raise UnknownFootprintError

    def on_touch(self, access: Access, spoils: bool) -> None:
        """Mark the elements that an access reaches. An idle lane's offset must repeat an active one's."""
        name, lanes = access.region.name, access.lanes
        if access.region.space != "global" or name in self._ignored:
            return
        length = max(access.width // _unit(access.region), 1)
        shift = (length * _unit(access.region)).bit_length() - 1
        is_sparse = _SPARSE * lanes.size < access.offset.size
        index = (lanes.select(access.offset)[0] if is_sparse else access.offset) >> shift
        flags = self.marks.words(access.region, length)
        flags[np.ravel(index)] = integer(_ALL_MARKED, flags.dtype)
        self.touches[name] = self.touches.get(name, 0) + lanes.size * length
        if spoils:
            self._unknown.add(name)
        if self._wanted and name in self._wanted:
            wanted = self._wanted.words(access.region, length)
            if wanted.take(index, axis=0).any():
                hits = wanted.take(access.offset >> shift, axis=0)
                reached = lanes.on & (hits.any(axis=-1) if wanted.ndim > 1 else hits != 0)
                rows = np.broadcast_to(reached.any(axis=1), lanes.batch.rows)
                self.reaching.update(lanes.batch.clusters[rows].tolist())


def _unit(region: Region) -> int:
    return region.itemsize if region.is_buffer else 1
