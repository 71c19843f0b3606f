"""Happens-before between the blocks of a launch: which writes a block has handed over, and who has received them.

A handover is a fence followed by a signal: a store or an atomic that others can look for. It covers what its own warp
wrote before the fence, and what other warps wrote before a barrier. The word that is signalled then carries it, with
every handover that the signalling warp had received. A warp receives what a word carries when it polls that word, and
passes it on to its block at a barrier. A set of handovers is an integer with a bit for each.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autograder.devices.simulator.global_shadows import WORD, GlobalTouch
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.polls import Polls, only_reads
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.values import WARP, Value

_SIGNAL: Cost = (40_000, 400)  # for each word of each warp
_MOST_BITS = 1 << 32  # of words times handovers, which bounds the memory that they take
_COUNTING = (".add", ".inc", ".dec")


class Handovers:
    """What lasts from one batch of a launch to the next. Warps are numbered through the grid."""

    def __init__(self, warps_in_cluster: int) -> None:
        self.warps_in_cluster = warps_in_cluster
        self.carried: dict[int, int] = {}  # by the address of a word
        self.signalled: dict[int, int] = {}  # the time of each cluster's latest signal, with a fence or without
        self._count = 0
        self._made: defaultdict[int, list[tuple[int, list[int]]]] = defaultdict(list)  # by cluster: number, times

    @property
    def are_too_many(self) -> bool:
        return self._count * len(self.carried) > _MOST_BITS

    def add(self, cluster: int, times: list[int]) -> int:
        """Return a handover of what each warp of a cluster wrote up to its time."""
        made = self._made[cluster]
        if not made or made[-1][1] != times:
            made.append((self._count, times))
            self._count += 1
        return 1 << made[-1][0]

    def cover(self, handovers: int, warp: int, time: int) -> bool:
        """Return whether any of these covers a warp's write. -1 stands for all that have been made."""
        cluster, own = divmod(warp, self.warps_in_cluster)
        return any(times[own] >= time and handovers >> number & 1 for number, times in self._made.get(cluster, ()))


class Signals(Observer):
    """Follows one batch's fences, signals and polls. Its arrays are indexed by cluster and warp."""

    def __init__(self, machine: Machine, handovers: Handovers, polls: Polls) -> None:
        self._machine, self.handovers, self.polls = machine, handovers, polls
        batch = machine.batch
        self._clusters = batch.clusters[:: batch.cluster_size]
        self._shape = shape = (len(self._clusters), handovers.warps_in_cluster)
        self._fenced = np.zeros(shape, np.int64)  # each warp's writes up to this time have a fence after them
        self._met = np.zeros(shape, np.int64)  # when each warp last polled shared memory, which may stand for a barrier
        self._polled = np.zeros(shape[0], np.int64)  # when each cluster last polled global memory
        self._received = np.zeros(shape, object)
        self._acquired = np.zeros(shape, object)  # of those, the ones that a plain load can rely on too

    def on_fence(self, lanes: Lanes) -> None:
        modifiers = self._machine.instruction.opcode.split(".")
        if "acquire" not in modifiers:
            self._fence(lanes)
        if "release" not in modifiers:
            warps = self._warps(lanes)
            self._acquired[warps] = self._in_reach(self._received)[warps]

    def on_block_barrier(self, lanes: Lanes, everyone: bool) -> None:
        self._share(self._warps(lanes))

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.semantics and access.region.space == "global":
            self._exchange(access, receives=True, sends=False)
        elif access.semantics:
            self._meet(access.lanes)

    def after_store(self, access: Access, values: Sequence[Value]) -> None:
        if access.region.space == "global" and (access.semantics or access.lanes.threads == access.lanes.warps):
            self._exchange(access, receives=False, sends=True)  # a lone lane's plain store may set a flag too

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        instruction = self._machine.instruction
        if access.region.space == "global":
            self._exchange(access, instruction.ptx_line in self.polls.used, sends=True)
        elif operation in ("cas", "exch"):
            self._meet(access.lanes)

    def follow(self, threads: Value, others: Value, times: Value, through_cache: bool) -> Value:
        """Return whether threads of this batch come after other threads' writes. All are numbered through the grid."""
        if self.handovers.are_too_many:
            return np.ones(len(threads), bool)
        known = self._in_reach(self._acquired if through_cache else self._received)
        rows, columns = self._rows(threads), threads // WARP % self._shape[1]
        firsts, inverse = _runs(threads // WARP, others // WARP, times)
        self._machine.charge(_SIGNAL, 2 * len(firsts))
        asked = known[rows[firsts], columns[firsts]], (others[firsts] // WARP).tolist(), times[firsts].tolist()
        return np.array(list(map(self.handovers.cover, *asked)), bool)[inverse]

    def may_follow(self, threads: Value, others: Value, times: Value) -> Value:
        """Return whether the others' clusters have signalled since these times, and the threads' own have polled."""
        clusters, inverse = np.unique(others // WARP // self._shape[1], return_inverse=True)
        signalled = np.array([self.handovers.signalled.get(cluster, 0) for cluster in clusters.tolist()], np.int64)
        return (signalled[inverse] >= times) & (self._polled[self._rows(threads)] >= times)

    def _exchange(self, access: Access, receives: bool, sends: bool) -> None:
        """Let each warp in turn take what its words carry, and add what it hands over."""
        machine, handovers, warps = self._machine, self.handovers, self._warps(access.lanes)
        instruction, now, rows = machine.instruction, machine.order.tick(), warps.any(axis=1)
        is_local = ".cta" in instruction.opcode or ".cluster" in instruction.opcode
        if receives:
            self._polled[rows] = now
        if sends:
            handovers.signalled.update(dict.fromkeys(self._clusters[rows].tolist(), now))
        if sends and access.semantics in ("release", "acq_rel") and not is_local:
            self._fence(access.lanes)
        if handovers.are_too_many or not (handovers.carried or self._fenced.any()):
            return
        sent = self._sent(warps) if sends else np.zeros(self._shape, object)
        touch, found = GlobalTouch.of(access, min(access.width, WORD), 0), np.zeros(self._shape, object)
        words = access.region.address + touch.places * touch.granule
        numbers = self._rows(touch.threads) * self._shape[1] + touch.threads // WARP % self._shape[1]
        firsts, _ = _runs(numbers, words)
        machine.charge(_SIGNAL, len(firsts))
        for number, word in zip(numbers[firsts].tolist(), words[firsts].tolist(), strict=True):
            carried = handovers.carried.get(word, 0)
            if receives and carried:
                found.flat[number] |= carried
            if sent.flat[number]:
                handovers.carried[word] = carried | sent.flat[number]
        self._received[warps] |= found[warps]
        # Like CUDA's own guide, kernels count finished blocks with a plain atomic, and put no fence after it.
        counts = not only_reads(instruction) and any(name in instruction.opcode for name in _COUNTING)
        if ((counts and not access.semantics) or access.semantics in ("acquire", "acq_rel")) and not is_local:
            self._acquired[warps] |= found[warps]

    def _sent(self, warps: Value) -> Value:
        """Return the handovers that a signal from each of these warps carries."""
        sent, (rows, columns) = np.where(warps, self._in_reach(self._received), 0), warps.nonzero()
        behind = self._behind()[rows, columns, None].repeat(self._shape[1], axis=1)
        behind[np.arange(len(rows)), columns] = self._machine.order.now
        for row, column, times in zip(rows, columns, np.minimum(behind, self._fenced[rows]).tolist(), strict=True):
            if any(times):
                sent[row, column] |= self.handovers.add(int(self._clusters[row]), times)
        return sent

    def _fence(self, lanes: Lanes) -> None:
        warps = self._warps(lanes)
        others = (self._behind() * warps).max(axis=1, keepdims=True)
        self._fenced = np.where(warps, self._machine.order.now, np.maximum(self._fenced, others))

    def _behind(self) -> Value:
        """Return, for each warp, the time up to which it comes after its cluster's others. In doubt it is now."""
        order, batch = self._machine.order, self._machine.batch
        if order.has_vector_clocks:
            return np.full(self._shape, order.now)
        synced = np.broadcast_to(order.block_synced, (batch.rows, batch.width // WARP)).reshape(self._shape)
        return np.maximum(synced, self._met)

    def _in_reach(self, handovers: Value) -> Value:
        """Return what each warp can rely on. Once barriers of other kinds are in use, that is all of its cluster's."""
        if not self._machine.order.has_vector_clocks:
            return handovers
        return np.broadcast_to(np.bitwise_or.reduce(handovers, axis=1, keepdims=True), self._shape)

    def _meet(self, lanes: Lanes) -> None:
        self._met[warps := self._warps(lanes)] = self._machine.order.now
        self._share(warps)

    def _share(self, warps: Value) -> None:
        for handovers in (self._received, self._acquired) if self.handovers.carried else ():
            handovers[warps] = np.bitwise_or.reduce(handovers, axis=1)[warps.nonzero()[0]]

    def _warps(self, lanes: Lanes) -> Value:
        batch = self._machine.batch
        if lanes.batch is not batch:  # the pieces of a bulk copy, each row of which has one thread behind it
            return np.isin(batch.grid_thread[:, ::WARP] // WARP, lanes.batch.grid_thread // WARP).reshape(self._shape)
        return np.broadcast_to(lanes.ballots != 0, (batch.rows, batch.width // WARP)).reshape(self._shape)

    def _rows(self, threads: Value) -> Value:
        return np.searchsorted(self._clusters, threads // WARP // self._shape[1])


def _runs(*columns: Value) -> tuple[Value, Value]:
    """Return where each run of equal entries starts, and the run that each entry is in."""
    starts = np.ones(len(columns[0]), bool)
    starts[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return starts.nonzero()[0], starts.cumsum() - 1
