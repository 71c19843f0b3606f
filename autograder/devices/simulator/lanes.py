"""A batch of blocks as a (blocks, threads) array of lanes, and subsets of those lanes."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograder.devices.simulator.layout import round_up
from autograder.devices.simulator.values import WARP, Value, flat, scalar
from autograder.findings import Site, callers_of
from autograder.plan import Dim3, Launch

Lane = tuple[int, int]  # a row of the batch, and a thread of that block


class Batch:
    """Whole clusters that run together, with a row for each block. A block in no cluster counts as a cluster of one.

    Each row is padded to whole warps with lanes that are never active.
    """

    def __init__(self, launch: Launch, clusters: NDArray[np.int64], weights: NDArray[np.int64]) -> None:
        """`clusters` are linear indices among the grid's, and each stands for `weights` clusters in the counts."""
        self.launch = launch
        self.cluster_size = prod(launch.cluster)
        self.clusters = clusters.repeat(self.cluster_size)  # of each row
        self.rows = len(self.clusters)
        self.block_threads = prod(launch.block)
        self.width = round_up(self.block_threads, WARP)
        self.shape = (self.rows, self.width)
        self.row, self.thread = np.arange(self.rows)[:, None], np.arange(self.width)[None, :]
        # Each block's number, and each thread's, within its cluster.
        self.rank = self.row % self.cluster_size if self.cluster_size > 1 else scalar(np.int64(0))
        self.agent = self.rank * self.width + self.thread
        self._weights = weights.repeat(self.cluster_size)
        self._weight = int(self._weights.sum())

    @cached_property
    def blocks(self) -> Value:
        """Each row's linear index in the grid."""
        return self._block_of(self.clusters, np.ravel(self.rank)) if self.cluster_size > 1 else self.clusters

    @cached_property
    def grid_thread(self) -> Value:
        """A number for each lane that no other lane of the grid has: its cluster's, and then its agent's."""
        return self.clusters[:, None] * (self.cluster_size * self.width) + self.agent

    def _block_of(self, cluster: Any, rank: Any) -> Any:
        grid, shape, counts = self.launch.grid, self.launch.cluster, self._cluster_counts
        return sum(
            (_along(cluster, counts, axis) * shape[axis] + _along(rank, shape, axis)) * prod(grid[:axis])
            for axis in range(3)
        )

    @cached_property
    def _cluster_counts(self) -> Dim3:
        x, y, z = (blocks // size for blocks, size in zip(self.launch.grid, self.launch.cluster, strict=True))
        return x, y, z

    def total(self, amounts: Value) -> int:
        """Add up per-block amounts over the grid. A single row holds for every block."""
        if len(amounts) == 1:
            return int(np.count_nonzero(amounts) if amounts.dtype == bool else amounts.sum()) * self._weight
        if self._weight == self.rows:
            return int(np.count_nonzero(amounts) if amounts.dtype == bool else amounts.sum())
        return int(amounts.reshape(self.rows, -1).sum(axis=1, dtype=np.int64) @ self._weights)

    def by_warp(self, value: Value) -> Value:
        """Return the value as (1 or blocks, warps, 32)."""
        rows = len(value) if value.ndim else 1
        if value.shape != (rows, self.width):
            value = np.broadcast_to(value, (rows, self.width))
        return value.reshape(rows, -1, WARP)

    def pick(self, value: Value, lane: Lane) -> Any:
        """Return one lane's element of a value."""
        return value[lane[0] % value.shape[0], lane[1] % value.shape[1]] if value.ndim else value[()]

    def special_register(self, name: str) -> Value:
        family, _, axis_name = name[1:].partition(".")
        axis = "xyz".find(axis_name)
        if family in ("ntid", "nctaid", "nclusterid", "cluster_nctaid"):
            return scalar(np.uint32(self._sizes(family)[axis]))
        if family == "tid":
            return _thread_coordinate(self.width, self.launch.block, axis)
        if family in ("ctaid", "clusterid", "cluster_ctaid"):
            linear = self.blocks if family == "ctaid" else self.clusters if family == "clusterid" else self.rank
            return _coordinate(linear.reshape(-1, 1), self._sizes(family), axis)
        if family == "cluster_ctarank":
            return self.rank.astype(np.uint32)
        if family in ("globaltimer", "clock64"):  # time stands still, so the waits of libcu++ never begin to sleep
            return scalar(np.uint64(0))
        if family in ("dynamic_smem_size", "cluster_nctarank"):
            return scalar(np.uint32(self.launch.shared_mem if family == "dynamic_smem_size" else self.cluster_size))
        bit = 1 << self.thread % WARP
        values = {
            "laneid": self.thread % WARP,
            "warpid": self.thread // WARP,
            "lanemask_eq": bit,
            "lanemask_lt": bit - 1,
            "lanemask_le": 2 * bit - 1,
            "lanemask_gt": ~(2 * bit - 1),
            "lanemask_ge": ~(bit - 1),
        }
        return values[family].astype(np.uint32)

    def _sizes(self, family: str) -> Dim3:
        """Return the range of a special register such as `tid`, which is what `ntid` holds."""
        if family.startswith("cluster_"):
            return self.launch.cluster
        if family.endswith("clusterid"):
            return self._cluster_counts
        return self.launch.block if family.endswith("tid") else self.launch.grid

    def name(self, lane: Lane) -> str:
        """Name a lane as the learner knows it: "thread (0,1) of block 3", or "program 3" in Triton."""
        return self.name_in_grid(int(self.pick(self.grid_thread, lane)))

    def name_in_cluster(self, row: int, agent: int) -> str:
        """Name another thread of a row's cluster, with its block only if that is another."""
        rank, thread = divmod(agent, self.width)
        if rank != row % self.cluster_size:
            return self.name((row - row % self.cluster_size + rank, thread))
        return f"warp {thread // WARP}" if self.launch.kernel.part == "python" else self.thread_name(thread)

    def block_name(self, row: int) -> str:
        return f"block {_spell(int(self.blocks[row]), self.launch.grid)}"

    def site(self, line: int, note: str) -> Site:
        return Site(part=self.launch.kernel.part, line=line, note=note, callers=callers_of(line))

    def name_in_grid(self, grid_thread: int) -> str:
        position, thread = divmod(grid_thread, self.width)
        block = self._block_of(*divmod(position, self.cluster_size))
        if self.launch.kernel.part == "python":
            return f"program {_spell(block, self.launch.grid)}"
        return f"{self.thread_name(thread)} of block {_spell(block, self.launch.grid)}"

    def thread_name(self, thread: int) -> str:
        return f"thread {_spell(thread, self.launch.block)}"


def _along(linear: Any, size: Dim3, axis: int) -> Any:
    return linear // prod(size[:axis]) % size[axis]


def _coordinate(linear: Value, size: Dim3, axis: int) -> Value:
    values = _along(linear, size, axis).astype(np.uint32)
    return values if (values != values[0, 0]).any() else values[0, 0]


@lru_cache(maxsize=64)
def _thread_coordinate(width: int, block: Dim3, axis: int) -> Value:
    return _coordinate(np.arange(width)[None, :], block, axis)


def _spell(linear: int, size: Dim3) -> str:
    rank = 3 if size[2] > 1 else 2 if size[1] > 1 else 1
    coordinates = ",".join(str(_along(linear, size, axis)) for axis in range(rank))
    return f"({coordinates})" if rank > 1 else coordinates


def first_lane(flags: Value) -> Lane:
    row, thread = divmod(int(flags.argmax()), flags.shape[1])
    return row, thread


class Lanes:
    """A set of active lanes. `on` has a single row when every block has the same threads active."""

    def __init__(self, batch: Batch, on: NDArray[np.bool_]) -> None:
        self.batch = batch
        self.on = on
        self.size = int(np.count_nonzero(on)) * (batch.rows // len(on))
        self.full = self.size == batch.rows * batch.width
        self._guard: tuple[Value | None, Lanes | bool] = None, False  # the latest, and a part, all or none

    def where(self, condition: Value) -> "Lanes | None":
        """Return the lanes in which `condition` holds: this very object if all, None if there are none."""
        if not condition.ndim:
            return self if condition else None
        lanes = Lanes(self.batch, self.on & condition)
        return self if lanes.size == self.size else lanes if lanes.size else None

    def guarded_by(self, predicate: Value) -> "Lanes | None":
        """Return `where` of a register's value. A run of instructions under one guard shares the result."""
        if predicate is not self._guard[0]:
            chosen = self.where(predicate)
            self._guard = predicate, chosen is self or chosen or False
        part = self._guard[1]
        return self if part is True else part or None

    def narrowed_to(self, shape: tuple[int, ...]) -> Value:
        """Return which elements of a value of this shape are used by an active lane."""
        on = self.on_rows if shape[1] == 1 else self.on
        if shape[0] == 1 and len(on) > 1:
            return scalar(np.True_) if shape[1] == 1 else self._on_columns
        return on

    def select(self, *values: Value) -> list[Value]:
        """Return the active lanes' elements of each value, flat, in block and then thread order."""
        return [self._selected(value) for value in values]

    def _selected(self, value: Value) -> Value:
        if self.full or value.size == 1:
            return flat(value, self.batch.shape if self.full else self.size)
        if value.shape == self.batch.shape:
            return value.take(self._numbers)
        return value.take(self.indices[0 if value.shape[-1] == 1 else 1])

    def lane(self, number: int) -> Lane:
        """Return the active lane at this position in what `select` returns."""
        return int(self.indices[0][number]), int(self.indices[1][number])

    def at(self, numbers: Sequence[int]) -> "Lanes":
        """Return the active lanes at these positions in what `select` returns."""
        if len(numbers) == self.size:
            return self
        on = np.zeros(self.batch.shape, bool)
        on[self.indices[0][numbers], self.indices[1][numbers]] = True
        return Lanes(self.batch, on)

    def positions_of(self, part: "Lanes") -> Value | slice:
        """Return what picks some of the active lanes' elements out of what `select` returns."""
        return slice(None) if part.size == self.size else self.select(part.on)[0]

    @cached_property
    def indices(self) -> tuple[Value, Value]:
        rows = self._numbers // self.batch.width
        return rows, self._numbers - rows * self.batch.width

    @cached_property
    def _numbers(self) -> Value:
        """Each active lane's position among all of the batch."""
        found = self.on.ravel().nonzero()[0]
        if len(self.on) == self.batch.rows:
            return found
        return (np.arange(0, self.batch.rows * self.batch.width, self.batch.width)[:, None] + found).ravel()

    @cached_property
    def cluster_rows(self) -> Value:
        """For each active lane, the first row of its cluster."""
        rows = self.indices[0]
        return rows - rows % self.batch.cluster_size

    @cached_property
    def first(self) -> Lane:
        return first_lane(self.on)

    @cached_property
    def on_rows(self) -> Value:
        return np.asarray(self.ballots.any(axis=1, keepdims=True))

    @cached_property
    def _on_columns(self) -> Value:
        return np.asarray(self.on.any(axis=0, keepdims=True))

    @cached_property
    def ballots(self) -> Value:
        """For each warp, a word with a bit for each active lane."""
        return ballot(self.on)

    @cached_property
    def threads(self) -> int:
        return self.batch.total(self.on)

    @cached_property
    def warps(self) -> int:
        return self.batch.total(self.ballots != 0)


class Pieces(Batch):
    """The bulk copies of some lanes, seen as a batch: a row for each copy, and a lane for each 16 bytes of it."""

    def __init__(self, issuers: Lanes, pieces: int) -> None:
        self._real = real = issuers.batch
        rows = issuers.indices[0]
        self.launch, self.cluster_size, self.clusters = real.launch, real.cluster_size, real.clusters[rows]
        self.rows, self.width = len(rows), round_up(pieces, WARP)
        self.shape = (self.rows, self.width)
        self.row, self.thread = rows[:, None], np.arange(self.width)[None, :]
        self.grid_thread = issuers.select(real.grid_thread)[0][:, None]
        self._weights = real._weights[rows]
        self._weight = int(self._weights.sum())

    def name_in_grid(self, grid_thread: int) -> str:
        return self._real.name_in_grid(grid_thread)

    def padded(self, values: Value, filler: int) -> Value:
        """Fill each row up to whole warps."""
        missing = self.width - values.shape[1]
        return np.pad(values, ((0, 0), (0, missing)), constant_values=filler) if missing else values


def ballot(flags: Value) -> Value:
    """Pack (rows, threads) flags into (rows, warps) words."""
    return np.packbits(flags.ravel(), bitorder="little").view(np.uint32).reshape(len(flags), -1)
