"""Sort a grid's blocks by the way that they go through a slice, so that a sample can hold one of each kind."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.program import BasicBlock
from autograder.devices.simulator.storage import Access

_WEIGHTS = np.random.default_rng(0).integers(1 << 40, size=1021).tolist()  # by rank; their sums hardly coincide


class BlockKinds:
    """Blocks are of one kind if they run each basic block as often, and touch as many elements."""

    def __init__(self) -> None:
        self._batches: list[tuple[NDArray[np.int64], NDArray[np.int64]]] = []  # clusters, and the kind of each

    def watch(self, machine: Machine) -> Observer:
        kinds = np.zeros(machine.batch.rows, np.int64)
        self._batches.append((machine.batch.clusters, kinds))
        return _Sorter(machine, kinds)

    def unlike(self, chosen: Collection[int], most: int) -> list[int]:
        """Return a cluster of each kind that the chosen ones lack, the rarest kinds first."""
        clusters, kinds = (np.concatenate(each) for each in zip(*self._batches, strict=True))
        counts = Counter(kinds[~np.isin(kinds, kinds[np.isin(clusters, list(chosen))])].tolist())
        return [int(clusters[kinds == kind][-1]) for kind in sorted(counts, key=counts.__getitem__)[:most]]


class _Sorter(Observer):
    def __init__(self, machine: Machine, kinds: NDArray[np.int64]) -> None:
        self._machine, self._kinds = machine, kinds
        self._lanes, self._weight = machine.lanes, 0  # of the basic blocks that these lanes have run in a row

    def on_basic_block(self, block: BasicBlock) -> None:
        if self._machine.lanes is not self._lanes:
            self._add_up()
        self._weight += _WEIGHTS[block.rank % len(_WEIGHTS)]

    def on_end(self) -> None:
        self._add_up()

    def _add_up(self) -> None:
        self._kinds += self._weight * self._lanes.on_rows.ravel()
        self._lanes, self._weight = self._machine.lanes, 0

    def on_touch(self, access: Access, spoils: bool) -> None:
        if access.lanes.batch is self._machine.batch:  # and not the pieces of a bulk copy
            self._kinds += np.bitwise_count(access.lanes.ballots).sum(axis=1, dtype=np.int64)
