"""The state of a batch's mbarriers: phases, arrivals and expected bytes.

A copy's bytes are counted when it starts. Its data stays in flight for each thread until that thread has waited for
the phase, so nothing can tell that from a copy that ends late.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.ordering import VectorClock
from autograder.devices.simulator.phase_waits import PhaseWaits
from autograder.devices.simulator.storage import Access, name_element
from autograder.devices.simulator.values import Value, scalar
from autograder.devices.simulator.waiting import Stall
from autograder.findings import AnswerError, Site, fault

MBARRIER_BYTES = 8
_MOST = (1 << 20) - 1  # arrivals, or bytes
_UPDATE: Cost = (60_000, 60)
PARITY_ADVICE = "Each use of an mbarrier is its next phase, counting from 0. A wait sees only that number's parity."


class Mbarrier:
    """The mbarriers at one offset of shared memory. Each array has an element for each row of the batch."""

    def __init__(self, machine: Machine, name: str) -> None:
        self.name, self._machine, self._order = name, machine, machine.order
        self.agents = machine.order.new_agents()
        rows = machine.batch.rows
        self.phase, self.pending, self.expected, self.owed_bytes, self.copied_bytes = np.zeros((5, rows), np.int64)
        self._made_by, self._made_at = np.zeros((2, rows), np.int64)
        self._made_on, self._expected_on, self._copied_on = np.zeros((3, rows), object)  # lines, with their callers
        self._ended_bytes, self._ended_at = np.zeros((2, rows), np.int64)  # of the previous phase
        self._arriving, self._ended = VectorClock(rows), VectorClock(rows)
        self._destinations = set[int]()  # the addresses that its copies have filled
        self.waits = PhaseWaits(machine, name)

    def initialize(self, access: Access, count: Value) -> None:
        rows, (counts, threads) = access.owner_rows(), access.lanes.select(count, access.lanes.batch.agent)
        if (bad := access.lanes.on & ((count < 1) | (count > _MOST))).any():
            lane = first_lane(bad)
            raise fault(
                "deadlock",
                f"An mbarrier cannot count {self._machine.batch.pick(count, lane)} arrivals: its waits would not end.",
                self._machine.site(access.line, lane, f"initializes {self.name}"),
                advice="Give it the number of threads that will arrive in each phase, which is at least 1.",
            )
        self.pending[rows] = self.expected[rows] = counts
        self.phase[rows] = self.owed_bytes[rows] = self.copied_bytes[rows] = self._ended_bytes[rows] = 0
        self.waits.forget(rows)
        self._made_by[rows], self._made_at[rows], self._made_on[rows] = threads, self._order.tick(), access.line
        self._machine.progress += 1

    def invalidate(self, access: Access) -> None:
        self._made_at[access.owner_rows()] = 0

    def require_valid(self, access: Access) -> None:
        """Raise a fault unless every lane is sure to come after the initialization of its mbarrier."""
        if self._made_at.all() and self._made_at.max() <= self._order.settled:
            return
        rows, batch = access.owner_rows(), self._machine.batch
        is_made = self._made_at[rows] > 0
        if (
            early := ~is_made | ~self._order.precedes(self._made_by[rows], self._made_at[rows], access.lanes.indices)
        ).any():
            number = int(early.argmax())
            lane, row = access.lanes.lane(number), rows[number]
            use = self._machine.site(access.line, lane, f"uses {self.name}")
            barrier = "__syncthreads()" if row == lane[0] else "cluster.sync()"
            advice = f"Initialize each mbarrier in one thread, and put {barrier} between that and its first use."
            if not is_made[number]:
                raise fault("unwritten_shared", "An mbarrier is used before it is initialized.", use, advice=advice)
            maker = batch.name_in_cluster(lane[0], int(self._made_by[row]))
            made = batch.site(self._made_on[row], f"{maker} initializes it, with no barrier between them")
            raise fault("race", "An mbarrier may be used before it is initialized.", use, made, advice=advice)

    def token(self) -> Value:
        """Return the token that an arrival gives: the phase, and above it the arrivals that were still pending."""
        return (self.phase | self.pending << 32).astype(np.uint64)[:, None]

    def arrive(self, access: Access, count: Value, releases: bool = True, drops: bool = False) -> None:
        rows, counts = access.owner_rows(), self._by_row(access, count)
        if (surplus := counts > self.pending).any():
            raise self._too_many_arrivals(access, int(surplus.argmax()), counts)
        if releases:
            self._order.release(access.lanes, self._arriving, None if access.owner is None else rows)
        self.pending -= counts
        self.expected -= counts * drops
        self._end_phases(access)

    def follow(self, rows: Value, agents: Value) -> None:
        """Put the present phase in these rows after all that an agent of each has started so far."""
        if len(rows):
            self._order.complete(self._arriving, rows, agents)

    def expect(self, access: Access, nbytes: Value) -> None:
        self.owed_bytes += self._by_row(access, nbytes)
        self._expected_on[access.owner_rows()] = access.line

    def announce(self, access: Access, nbytes: Value, destination: int) -> None:
        """Check a copy's bytes ahead of its hazards, unless it refills a place: a hazard there has another cause."""
        if destination not in self._destinations:
            self._destinations.add(destination)
            self._copied_on[access.owner_rows()] = access.line
            self._require_a_phase(access, self._by_row(access, nbytes))

    def _require_a_phase(self, access: Access, counts: Value) -> None:
        """A copy may come before its expectation, but only if the previous phase is sure to have ended without it."""
        rows, is_untouched = access.owner_rows(), (self.pending == self.expected) & (self.owed_bytes == 0)
        if (late := (is_untouched & (counts > 0) & (self._ended_bytes > 0))[rows]).any():
            late &= ~self._order.precedes(self.agents[rows], self._ended_at[rows], access.lanes.indices)
        if late.any():
            row = int(rows[late.argmax()])
            raise self._too_few_bytes(row, self._ended_bytes[row], self._ended_bytes[row] + counts[row])

    def deliver(self, access: Access, nbytes: Value) -> None:
        """Count the bytes of a copy that has started."""
        rows, counts = access.owner_rows(), self._by_row(access, nbytes)
        self._copied_on[rows] = access.line
        self._require_a_phase(access, counts)
        self._order.release(access.lanes, self._arriving, None if access.owner is None else rows)
        self.owed_bytes -= counts
        self.copied_bytes += counts
        self._end_phases(access)

    def has_ended(self, parity: Value) -> Value:
        """Return, for each lane, whether the latest phase of this parity has ended in its block."""
        return (self.phase[:, None] ^ parity.astype(np.int64)) & 1 == 1

    def observe(self, lanes: Lanes, line: int) -> None:
        """Put the lanes after the previous phase."""
        own = lanes.indices
        self._machine.charge(_UPDATE, lanes.size)
        self._order.acquire(lanes, self._ended)
        for listener in self._machine.observers.on_phase_seen:
            listener(self.agents[own[0]])
        self.waits.note(lanes, line, self.phase)

    def explain(self, line: int, lane: Lane) -> Stall:
        row, batch = lane[0], self._machine.batch
        phase, pending, expected, owed = (
            int(each[row]) for each in (self.phase, self.pending, self.expected, self.owed_bytes)
        )
        waits = f"waits for phase {phase} of {self.name}"
        if not pending:
            copied = int(self.copied_bytes[row])
            return Stall(
                (
                    self._machine.site(line, lane, f"{waits}, which lacks {owed:,} bytes"),
                    batch.site(
                        self._expected_on[row], f"it expects {owed + copied:,} here, and copies bring {copied:,}"
                    ),
                ),
                "The expected bytes must equal the sum of the copies that signal this mbarrier in one phase. "
                "A box counts in full, even where it reaches outside the tensor.",
                suspicion=4,
            )
        if has_missed_one := pending == expected and self.waits.seen[lane] < phase:
            waits = f"names an {'odd' if phase % 2 else 'even'} phase, so by now it {waits}"
        wait = self._machine.site(line, lane, f"{waits}, which has had {expected - pending} of its {expected} arrivals")
        if pending < expected:
            return Stall(
                (wait, batch.site(self._made_on[row], f"its count is set to {expected} here")),
                "The count must equal the arrivals in one phase: one for each thread that runs an arrive.",
                suspicion=3,
            )
        if has_missed_one:
            advice = f"Phase {phase - 1} has ended, and this thread never waited for it. {PARITY_ADVICE}"
            barriers = self._machine.state(Mbarriers)  # nobody means to pass a new one that copies signal
            unearned = [x for each in barriers for x in each.waits.unearned(row, bool(each._copied_on[row]))]
            if self.waits.seen[lane] < phase - 1 and unearned:  # others ran ahead
                _, first = min(unearned, key=lambda each: each[0])
                return Stall((first, wait), f"That first wait names the wrong phase. {PARITY_ADVICE}", 2)
            return Stall((wait,), advice, suspicion=2)
        return self._explain_no_arrival(wait, lane)

    def _explain_no_arrival(self, wait: Site, lane: Lane) -> Stall:
        machine, batch, row = self._machine, self._machine.batch, lane[0]
        cluster = slice(first := row - row % batch.cluster_size, first + batch.cluster_size)
        if not self.phase[row] and self.phase[cluster].any():
            ahead = batch.block_name(first + int(self.phase[cluster].argmax()))
            advice = f"Only the {self.name} of {ahead} gets arrivals. To signal several blocks, give a multicast's mask"
            return Stall((wait,), f"{advice} a bit for each; otherwise let only that block wait.", suspicion=3)
        sites, advice = [wait], "Check that some thread arrives once for each wait"
        if line := machine.state(Mbarriers).uncommitted_on[cluster].max():
            sites.append(batch.site(line, "no tcgen05.commit follows this"))
        if machine.state(Mbarriers).has_mmas:
            advice = "An MMA arrives at an mbarrier only through tcgen05.commit. Check that one follows for each wait"
        if self.waits.latest_at[lane]:
            advice += ". In a ring, every stage that is used must be released, the last of a tile too."
        else:
            advice += ". A producer's first wait for a free stage is for phase -1, or parity 1, which passes at once."
        is_producer = 2 * machine.lanes.size < machine.alive.size  # they are the few
        return Stall(tuple(sites), advice, suspicion=int(is_producer))

    def _by_row(self, access: Access, amount: Value) -> Value:
        self._machine.charge(_UPDATE, access.lanes.size)
        rows = access.owner_rows()
        if not amount.ndim:
            return np.bincount(rows, minlength=len(self.phase)) * int(amount)
        return np.bincount(rows, access.lanes.select(amount)[0], len(self.phase)).astype(np.int64)

    def _end_phases(self, access: Access) -> None:
        self._machine.progress += 1
        arrived = (self.pending == 0) & (self._made_at > 0)
        if (excess := arrived & (self.owed_bytes < 0)).any():
            row = int(excess.argmax())
            raise self._too_few_bytes(row, self.copied_bytes[row] + self.owed_bytes[row], self.copied_bytes[row])
        touched = np.zeros(len(self.phase), bool)
        touched[access.owner_rows()] = True
        if len(rows := np.flatnonzero(touched & (self.pending == 0) & (self.owed_bytes == 0))):
            self._arriving.move_to(self._ended, rows)
            self._order.complete(self._ended, rows, self.agents[rows])
            self.phase[rows] += 1
            self.pending[rows] = self.expected[rows]
            self._ended_bytes[rows], self._ended_at[rows] = self.copied_bytes[rows], self._order.now
            self.copied_bytes[rows] = 0

    def _too_few_bytes(self, row: int, expected: int, copied: int) -> AnswerError:
        batch, sites = self._machine.batch, list[Site]()
        if line := self._expected_on[row]:
            sites.append(batch.site(line, f"{self.name} of {batch.block_name(row)} expects {expected:,} bytes"))
        sites.append(batch.site(self._copied_on[row], f"with this copy, {copied:,} bytes are on their way to it"))
        return fault(
            "race",
            "An mbarrier expects fewer bytes than its copies bring, so its phase can end while they are in flight.",
            *sites,
            advice="Expect the sum of all copies that signal this mbarrier in one phase, in bytes and not in elements.",
        )

    def _too_many_arrivals(self, access: Access, row: int, counts: Value) -> AnswerError:
        lane = access.lanes.lane(int((access.owner_rows() == row).argmax()))
        if not self.pending[row]:
            stall = self.explain(access.line, (row, lane[1]))
            again = self._machine.site(
                access.line, lane, f"arrives again, while {self.name} lacks {self.owed_bytes[row]:,} bytes"
            )
            return fault(
                "deadlock", "A phase of an mbarrier can never end.", *stall.sites[1:], again, advice=stall.advice
            )
        return fault(
            "race",
            "More threads arrive at an mbarrier than it counts, so its phase ends before all of them are there.",
            self._machine.site(access.line, lane, f"makes one of {counts[row]} arrivals at {self.name}"),
            self._machine.batch.site(
                self._made_on[row], f"its count is {self.expected[row]}, and {self.pending[row]} were left"
            ),
            advice="Make the count the number of threads that arrive in one phase, or let only one thread arrive.",
        )


class Mbarriers:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._barriers: dict[int, Mbarrier] = {}  # by address
        self.uncommitted_on = np.zeros(machine.batch.rows, object)  # the line of an MMA that no commit has followed
        self.has_mmas = False  # some thread has started a tcgen05 operation that a commit must end

    def __iter__(self) -> Iterator[Mbarrier]:
        return iter(self._barriers.values())

    def last_waits(self, lane: Lane) -> PhaseWaits | None:
        """Return the waits of the mbarrier at which a thread waited last."""
        waited = (each.waits for each in self if each.waits.latest_at[lane])
        return max(waited, key=lambda waits: waits.latest_at[lane], default=None)

    def find(self, accesses: Iterable[Access], valid: bool = True) -> Iterator[tuple[Mbarrier, Access]]:
        """Yield each mbarrier that the lanes name, with those lanes' part of the access."""
        for access in accesses:
            if access.region.space != "shared":
                raise fault(
                    "out_of_bounds",
                    "An mbarrier lies outside shared memory.",
                    self._machine.site(
                        access.line, access.lanes.first, f"uses {access.element_name(access.lanes.first, 8)}"
                    ),
                    advice="Declare it __shared__.",
                )
            offsets = np.unique(access.offset).tolist() if access.offset.ndim else [int(access.offset)]
            for offset in offsets:
                lanes = access.lanes.where(access.offset == offset) if len(offsets) > 1 else access.lanes
                if lanes:
                    if (address := access.region.address + offset) not in self._barriers:
                        name = name_element(access.region, offset, MBARRIER_BYTES)
                        self._barriers[address] = Mbarrier(self._machine, name)
                    part = replace(access, lanes=lanes, offset=scalar(np.int64(offset)))
                    if valid:
                        self._barriers[address].require_valid(part)
                    yield self._barriers[address], part
