"""The state that instructions act on while one batch of blocks runs."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from autograder.counters import Counts, Request, Verb
from autograder.devices.simulator.counting import count_load, count_store, first_warp
from autograder.devices.simulator.footprint import Footprint
from autograder.devices.simulator.global_races import GlobalRaces, Party
from autograder.devices.simulator.in_flight import MARKER, CopiesInFlight, PendingCopy
from autograder.devices.simulator.lanes import Batch, Lane, Lanes
from autograder.devices.simulator.memory import AddressSpace
from autograder.devices.simulator.printing import Output
from autograder.devices.simulator.races import RaceDetector
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.unwritten import UnwrittenReads
from autograder.devices.simulator.values import Value
from autograder.findings import Site

# Work is counted in units of roughly a nanosecond of the simulator's own time: a fixed amount for each NumPy
# operation, and an amount for each element of the arrays. It depends on nothing but the plan and its data.
Cost = tuple[int, float]
_LOAD: Cost = (25_000, 8)
_UNIFORM_LOAD: Cost = (4_000, 1)
_STORE: Cost = (25_000, 10)
_RACE_CHECK: Cost = (50_000, 30)
_GLOBAL_CHECK: Cost = (25_000, 8)


@dataclass(frozen=True)
class StartedCopy:
    """What counting needs of a cp.async that has not been waited for."""

    line: int
    nbytes: int
    group: int
    tensor_core_instructions: int  # how many had run when it started


@dataclass
class Machine:
    batch: Batch
    memory: AddressSpace
    counts: defaultdict[int, Counts]  # by line
    requests: dict[tuple[int, str, Verb, str], Request]  # the first of each line, space, verb and array
    output: Output
    undefined: UndefinedValues
    lanes: Lanes  # those that execute the present instruction
    alive: Lanes  # those that have not exited
    registers: list[Value] = field(default_factory=list)
    work: float = 0
    counting: bool = True
    races: RaceDetector | None = None
    global_races: GlobalRaces | None = None
    unwritten: UnwrittenReads | None = None
    footprint: Footprint | None = None  # of a slice
    copies: CopiesInFlight = field(default_factory=CopiesInFlight)
    started: deque[StartedCopy] = field(default_factory=deque)
    committed: Value = np.int64(0)
    operands: dict[tuple[object, ...], tuple[list[Value], Value]] = field(default_factory=dict)  # of recent mma
    missed_meetings: dict[int, Value] = field(default_factory=dict)  # by line: lanes that a shuffle waited for

    def charge(self, cost: Cost, elements: int) -> None:
        self.work += cost[0] + cost[1] * elements

    def watch_shared_memory(self, nbytes: int, granule: int) -> None:
        self.races = RaceDetector(self.batch, nbytes, granule, self.undefined, partial(self.charge, _RACE_CHECK))
        self.unwritten = UnwrittenReads(self.undefined)

    def load(self, access: Access, dtype: np.dtype, polls: bool = False) -> list[Value]:
        """`polls` is set for a volatile or atomic load, which may race by design."""
        if self.footprint:
            self.footprint.read(access)
        values = self.undefined.load(access, dtype)
        if self.counting:
            count_load(self.counts[access.line], access)
        self.note_request(access, "load")
        self._charge_access(access, _LOAD if access.offset.ndim else _UNIFORM_LOAD)
        if polls:
            self.meet("grid")
        elif access.region.space == "global" and self.global_races:
            self.charge_global_check(self.global_races.read(access))
        if access.region.space == "shared" and self.races and self.unwritten:
            self.require_landed(access, "reads", values)
            self.races.read(access, dtype.itemsize)
            return self.unwritten.mark(access, values)
        return values

    def store(self, access: Access, values: Sequence[Value], signals: bool = False) -> None:
        """`signals` is set for a volatile or atomic store, which may race by design."""
        self._count_store(access, len(values))
        if access.region.space == "shared" and self.races:
            self.charge(_RACE_CHECK, 0)
            self.require_landed(access, "writes")
            self.races.write(access, values)
            return
        if access.region.space == "global" and self.unwritten:
            self.unwritten.check_stored(access, values)
        if access.region.space == "global" and self.global_races and not signals:
            self.charge_global_check(self.global_races.write(access, values))
        else:
            access.store(values)

    def meet(self, party: Party) -> None:
        """The active lanes' later accesses to global memory come after the party's earlier ones."""
        if self.global_races:
            self.global_races.meet(party, self.lanes, everyone=self.lanes.size == self.alive.size)

    def charge_global_check(self, elements: int) -> None:
        if elements:
            self.charge(_GLOBAL_CHECK, elements)

    def start_copy(self, access: Access, words: list[Value]) -> None:
        """The store of a cp.async. It lands at once unless shared memory is checked."""
        self._count_store(access, len(words))
        if self.races:
            self.copies.start(PendingCopy(access, words, self.committed), partial(self.charge, _RACE_CHECK))
            self.races.start_copy(access, [MARKER] * len(words))
        else:
            access.store(words)

    def require_landed(self, access: Access, verb: str, loaded: Sequence[Value] = ()) -> None:
        if self.copies.pending or self.copies.clash:
            self.copies.require_landed(access, verb, loaded, partial(self.charge, _RACE_CHECK))

    def note_request(self, access: Access, verb: Verb) -> None:
        region = access.region
        if region.space in ("global", "shared") and (access.line, region.space, verb, region.name) not in self.requests:
            self.requests[access.line, region.space, verb, region.name] = first_warp(access, verb)

    def site(self, line: int, lane: Lane, what: str) -> Site:
        return Site(part=self.batch.launch.kernel.part, line=line, note=f"{self.batch.name(lane)} {what}")

    def _count_store(self, access: Access, elements: int) -> None:
        if self.counting:
            count_store(self.counts[access.line], access)
        self.note_request(access, "store")
        self.charge(_STORE, access.lanes.size * elements)
        self._charge_access(access, _UNIFORM_LOAD)

    def _charge_access(self, access: Access, cost: Cost) -> None:
        self.charge(cost, max(access.offset.size, access.lanes.on.size) if access.offset.ndim else 1)


Step = Callable[[Machine], None]
