"""Happens-before: which earlier events each thread is sure to come after.

An event is an agent and a time. An agent is a thread, numbered within its cluster, an mbarrier, or the
pipeline of one thread's tcgen05 operations. `__syncthreads` and
`__syncwarp` need only the time of each thread's latest. The first release of any other kind starts vector clocks, with
a column for each warp and each mbarrier. A release therefore covers what its whole warp has done so far, while an
acquire counts only for the thread that makes it. Where that is too generous a race goes unreported, never the reverse.
"""

import numpy as np

from autograder.devices.simulator.lanes import Batch, Lanes
from autograder.devices.simulator.values import WARP, Value, scalar

NEVER = np.iinfo(np.int32).max  # the time of an event that has not happened
Threads = tuple[Value, Value]  # rows of the batch and threads of their blocks, which broadcast together


class VectorClock:
    """What has been released into a barrier: for each row of the batch, a time for each column."""

    def __init__(self, rows: int) -> None:
        self.times: Value = np.zeros((rows, 0), np.int32)

    def widened(self, columns: int) -> Value:
        if self.times.shape[1] < columns:
            self.times = np.pad(self.times, ((0, 0), (0, columns - self.times.shape[1])))
        return self.times

    def move_to(self, other: "VectorClock", rows: Value) -> None:
        """Replace the other's times in these rows, and start these rows afresh."""
        columns = max(self.times.shape[1], other.times.shape[1])
        other.widened(columns)[rows] = self.widened(columns)[rows]
        self.times[rows] = 0


class HappensBefore:
    """The order within one batch. Its times follow on from those of the launch's earlier batches."""

    def __init__(self, batch: Batch, now: int = 0) -> None:
        self.now = now
        self.settled = now  # every thread of a cluster comes after all that its threads did up to this time
        self.warp_synced: Value = scalar(np.int64(0))  # each thread's latest __syncwarp
        self.warp_met: Value = scalar(np.int64(0))  # each thread's latest __syncwarp, shuffle or vote
        self.block_synced: Value = scalar(np.int64(0))  # each block's latest __syncthreads
        self.polled: Value = scalar(np.int64(0))  # when each warp last looked for what another thread has written
        self._batch = batch
        self._warps = batch.cluster_size * batch.width // WARP
        self._columns = self._warps
        self._known: Value | None = None  # (rows, threads, columns)
        self._uneven = np.zeros((batch.rows, batch.width // WARP), bool)  # warps whose lanes' clocks may differ
        self._atomics = VectorClock(batch.rows)  # by the first row of each cluster

    @property
    def has_vector_clocks(self) -> bool:
        return self._known is not None

    def tick(self) -> int:
        self.now += 1
        return self.now

    def new_agents(self) -> Value:
        """Return, for each row of the batch, the agent of a new mbarrier or pipeline in that block."""
        first = self._columns
        self._columns += self._batch.cluster_size
        return (first + np.arange(self._batch.rows) % self._batch.cluster_size) * WARP

    def precedes(self, agent: Value, time: Value, threads: Threads | None = None, loosely: bool = False) -> Value:
        """Return whether events come before the next step of `threads`, which by default are all of the batch.

        With `loosely`, a shuffle or a vote orders a warp as `__syncwarp` does.
        """
        batch = self._batch
        row, thread = threads or (batch.row, batch.thread)
        own = row % batch.cluster_size * batch.width + thread if threads else batch.agent
        warp_time = self.at(self.warp_met if loosely else self.warp_synced, threads)
        ordered = (agent // WARP == own // WARP) & (time <= np.where(agent == own, self.now, warp_time))
        if self._known is not None:
            return ordered | (self._clocks()[row, thread, agent // WARP] >= time)
        return ordered | (agent // batch.width == own // batch.width) & (time <= self.at(self.block_synced, threads))

    def at(self, times: Value, threads: Threads | None) -> Value:
        """Pick these threads' elements of a value."""
        if not threads or not times.ndim:
            return times
        picked: Value = times[threads[0] if len(times) > 1 else 0, threads[1] if times.shape[1] > 1 else 0]
        return picked

    def meet_warp(self, lanes: Lanes, everyone: bool) -> None:
        """Note a __syncwarp, a shuffle or a vote. Each hands on what any one of the lanes has acquired."""
        self.warp_met = self._stamped(self.warp_met, None if everyone else lanes.on)
        if self._known is not None and (self._uneven & (lanes.ballots != 0)).any():
            rows, threads = lanes.indices
            warps = rows * self._batch.width + threads - threads % WARP
            starts = _run_starts(warps)
            joined = np.maximum.reduceat(self._known[rows, threads], starts)
            self._known[rows, threads] = joined.repeat(np.diff(starts, append=len(warps)), axis=0)
            self._uneven &= ~lanes.ballots != 0

    def poll(self, lanes: Lanes, everyone: bool) -> None:
        self.polled = self._stamped(self.polled, None if everyone else lanes.ballots != 0)

    def sync_warp(self, lanes: Lanes, everyone: bool) -> None:
        self.warp_synced = self._stamped(self.warp_synced, None if everyone else lanes.on)

    def sync_block(self, lanes: Lanes, everyone: bool) -> None:
        self.block_synced = self._stamped(self.block_synced, None if everyone else lanes.on_rows)
        if everyone and self._batch.cluster_size == 1:
            self.settled = self.now
        if self._known is not None:
            rows = np.flatnonzero(np.broadcast_to(lanes.on_rows, (self._batch.rows, 1)))
            self._known[rows] = self._known[rows].max(axis=1, keepdims=True)
            self._enter_block_barriers(self._known)

    def release(self, lanes: Lanes, clock: VectorClock, rows: Value | None = None) -> None:
        """Add what the lanes come after to a clock: to their own rows of it, or to one of `rows` for each lane."""
        source, threads = lanes.indices
        times = self._clocks()[source, threads]
        times[np.arange(len(times)), (source % self._batch.cluster_size * self._batch.width + threads) // WARP] = (
            self.now
        )
        if rows is not None:
            order = np.argsort(rows, kind="stable")
            source, times = rows[order], times[order]
        starts, released = _run_starts(source), clock.widened(self._columns)
        released[source[starts]] = np.maximum(released[source[starts]], np.maximum.reduceat(times, starts))

    def acquire(self, lanes: Lanes, clock: VectorClock, rows: Value | None = None) -> None:
        """Put the lanes after all that a clock holds: in their own rows of it, or in one of `rows` for each lane."""
        known, own = self._clocks(), lanes.indices
        self._uneven |= (lanes.ballots != 0) & (~lanes.ballots != 0)
        known[own] = np.maximum(known[own], clock.widened(self._columns)[own[0] if rows is None else rows])

    def complete(self, clock: VectorClock, rows: Value, agents: Value) -> None:
        """Record in a clock that these rows' mbarriers have ended a phase, or that their pipelines have drained."""
        clock.widened(self._columns)[rows, agents // WARP] = self.tick()

    def settle(self, alive: Lanes) -> None:
        """Advance `settled` to the latest time that every living thread comes after."""
        self.settled = max(self.settled, int(self._clocks()[alive.indices][:, : self._warps].min()))

    def exchange(self, lanes: Lanes, semantics: str) -> None:
        """Carry out the release and the acquire of an atomic access to shared memory. All words count as one."""
        if semantics in ("release", "acq_rel"):
            self.release(lanes, self._atomics, lanes.cluster_rows)
        if semantics in ("acquire", "acq_rel"):
            self.acquire(lanes, self._atomics, lanes.cluster_rows)

    def _stamped(self, times: Value, where: Value | None) -> Value:
        return scalar(np.int64(self.now)) if where is None else np.where(where, self.now, times)

    def _clocks(self) -> Value:
        if self._known is None:
            self._known = np.zeros((*self._batch.shape, self._columns), np.int32)
            self._enter_block_barriers(self._known)
        elif (missing := self._columns - self._known.shape[2]) > 0:
            self._known = np.pad(self._known, ((0, 0), (0, 0), (0, missing)))
        return self._known

    def _enter_block_barriers(self, known: Value) -> None:
        size, warps = self._batch.cluster_size, self._batch.width // WARP
        synced = np.broadcast_to(self.block_synced, (self._batch.rows, 1)).astype(np.int32)
        for rank in range(size):
            own = known[rank::size, :, rank * warps : (rank + 1) * warps]
            np.maximum(own, synced[rank::size, :, None], out=own)


def _run_starts(keys: Value) -> Value:
    """Return the positions at which each run of equal keys starts."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return is_start.nonzero()[0]
