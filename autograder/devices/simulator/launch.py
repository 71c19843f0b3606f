"""One launch: its limits, its view of memory, and its clusters in batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from autograder.cards import HOPPER
from autograder.counters import Counts
from autograder.devices.simulator.bulk_checks import StoresInFlight, UnfencedMaps
from autograder.devices.simulator.counting import Requests, RequestSampler, StageCounter, TrafficCounter
from autograder.devices.simulator.exits import ExitedBlocks
from autograder.devices.simulator.global_races import GlobalHistory, GlobalRaces
from autograder.devices.simulator.handover import Handovers, Signals
from autograder.devices.simulator.hazards import AsyncHazards
from autograder.devices.simulator.in_flight import CopiesInFlight
from autograder.devices.simulator.lanes import Batch
from autograder.devices.simulator.layout import ROW_ALIGNMENT, Region, buffer_address, round_up, slot_of
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.memory import AddressSpace
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.ordering import HappensBefore
from autograder.devices.simulator.printing import Output
from autograder.devices.simulator.program import Program, load_program
from autograder.devices.simulator.races import RaceDetector
from autograder.devices.simulator.scheduler import Scheduler
from autograder.devices.simulator.slicing import Criterion
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.tensor_maps import encode
from autograder.devices.simulator.tensor_memory import BLOCK_BYTES
from autograder.devices.simulator.tensor_memory_checks import TensorMemoryChecks
from autograder.devices.simulator.undefined import UNWRITTEN, UndefinedValues
from autograder.devices.simulator.unwritten import UnwrittenReads
from autograder.devices.simulator.values import WARP, UnsupportedError
from autograder.findings import fault
from autograder.plan import (
    MAX_BLOCK,
    MAX_GRID,
    MAX_THREADS,
    TENSOR_MAP_BYTES,
    Argument,
    Fill,
    Launch,
    Plan,
    Pointer,
    Scalar,
    Target,
    TensorMap,
    TensorMapArray,
)

_BATCH_LANES = 1 << 15  # enough to hide NumPy's overhead, and few enough to stay in the cache
_SURVEY_LANES = 1 << 17  # the slice of stores has few registers, and most of them vary along one axis only
_BATCH_BYTES = 128 << 20
_BATCH_COST = 100_000
_MAX_STATIC_SHARED = 48 << 10  # before sm_90a, from which on they may take all that a block can have
_MAX_LOCAL = 512 << 10
_SM_BLOCKS, _RESERVED_SHARED = 32, 1024  # the blocks that an SM holds, and the bytes that a block costs
_HEAP_BYTES = 24 << 20

Watch = Callable[[Machine], Observer]  # makes the observer of one batch


@dataclass
class Session:
    """What lasts from one launch of a plan to the next."""

    target: Target
    buffers: dict[str, tuple[Region, Storage]]
    # By name and first content, as each kernel of an answer is compiled into a module of its own.
    variables: dict[tuple[str, bytes], Storage] = field(default_factory=dict)
    map_arrays: dict[TensorMapArray, tuple[Region, Storage]] = field(default_factory=dict)
    counts: defaultdict[int, Counts] = field(default_factory=lambda: defaultdict(Counts))
    requests: Requests = field(default_factory=dict)
    output: Output = field(default_factory=Output)
    work: float = 0
    counting: bool = True  # of loads and stores, with their sectors and bank conflicts
    holds_back: bool = True  # one block of a launch whose blocks read each other's flags; see `Scheduler`
    crowded: bool = False  # where blocks read each other's flags, the first batch is all that the card can hold
    observers: Sequence[Watch] = ()  # besides the checks and the counters
    undefined: UndefinedValues = field(default_factory=UndefinedValues)

    @classmethod
    def on(cls, plan: Plan, storages: Mapping[str, Storage], target: Target, counting: bool = False) -> Self:
        regions = [
            Region(name, "global", buffer_address(number), buffer.nbytes, buffer.itemsize, is_buffer=True)
            for number, (name, buffer) in enumerate(plan.buffers.items())
        ]
        return cls(target, {region.name: (region, storages[region.name]) for region in regions}, counting=counting)

    def bytes_of(self, argument: Argument) -> bytes:
        """Return what a kernel's parameter holds."""
        if isinstance(argument, Scalar):
            return argument.data
        if isinstance(argument, TensorMapArray):
            return self._placed(argument).address.to_bytes(8, "little")
        pointer = argument if isinstance(argument, Pointer) else argument.start
        address = self._address(pointer)
        return encode(argument, address) if isinstance(argument, TensorMap) else address.to_bytes(8, "little")

    def _address(self, pointer: Pointer) -> int:
        return self.buffers[pointer.buffer][0].address + pointer.offset

    def _placed(self, array: TensorMapArray) -> Region:
        if array not in self.map_arrays:
            data = np.frombuffer(b"".join(map(self.bytes_of, array.maps)), np.uint8).copy()
            address = buffer_address(len(self.buffers) + len(self.map_arrays))
            region = Region("CUtensorMap[]", "global", address, len(data), TENSOR_MAP_BYTES)
            self.map_arrays[array] = region, Storage(data)
        return self.map_arrays[array][0]

    def fill(self, fill: Fill) -> None:
        self.buffers[fill.start.buffer][1].fill(fill.start.offset, fill.nbytes, fill.with_addresses(self._address))


class Grid:
    """Its `size` and `batch_size` count clusters. A block in no cluster counts as a cluster of one."""

    def __init__(self, launch: Launch, session: Session, criterion: Criterion | None = None) -> None:
        kernel = launch.kernel
        try:
            program = load_program(kernel.ptx, kernel.entry, kernel.part, session.target.arch, criterion)
        except UnsupportedError as error:
            raise fault("unsupported", f"The simulator cannot run {error}.") from None
        _check_limits(launch, program, session)
        self.size = launch_size(launch)
        self._launch, self._session, self.program = launch, session, program
        self._is_slice, self._lanes = criterion is not None, _SURVEY_LANES if criterion == "stores" else _BATCH_LANES
        self._row_bytes = dict(program.layout.row_bytes)
        self._regions: dict[int, tuple[Region, Storage | None]] = {}
        self._shared = program.layout.shared_arrays(launch.shared_mem)
        self._history = GlobalHistory()
        self._handovers = Handovers(prod(launch.cluster) * round_up(prod(launch.block), WARP) // WARP)
        self._time = 0  # when the latest batch ended
        self._map_memory()
        # Once glibc has freed a block this large it keeps smaller ones, so registers reuse pages: twice as fast.
        np.empty(_HEAP_BYTES, np.uint8)

    @property
    def batch_size(self) -> int:
        width = round_up(prod(self._launch.block), WARP)
        lane_bytes = 8 * self.program.most_live_registers + self._row_bytes["local"]
        block_bytes = width * lane_bytes + self._row_bytes["shared"] + BLOCK_BYTES * self.program.has_tensor_memory
        if not self._is_slice:  # the race tables can take several times the shared memory that they describe
            block_bytes += 48 // self.program.narrowest_shared_store * self._row_bytes["shared"]
            if piece := self.program.narrowest_async_piece:  # those of asynchronous operations have rows for each warp
                block_bytes += 12 * (1 + width // WARP) * self._row_bytes["shared"] // piece
        return max(1, min(self._lanes // width, _BATCH_BYTES // block_bytes) // prod(self._launch.cluster))

    @property
    def resident(self) -> int:
        """The most clusters that the card could hold at once, whatever their registers."""
        launch, target = self._launch, self._session.target
        shared = self.program.layout.declared_shared_bytes + launch.shared_mem + _RESERVED_SHARED
        by_threads = WARP * target.sm_warps // round_up(prod(launch.block), WARP)
        blocks = min(_SM_BLOCKS, by_threads, (target.shared_limit + _RESERVED_SHARED) // shared)
        return target.sm_count * blocks // prod(launch.cluster)

    def run(self, clusters: NDArray[np.int64], weights: NDArray[np.int64], budget: float, checked: bool) -> float:
        """Run these clusters together and return the work that it took. Raises OutOfWorkError beyond `budget`."""
        batch, session = Batch(self._launch, clusters, weights), self._session
        session.undefined.start_batch()
        memory = AddressSpace(batch, self._regions, self._shared, self._row_bytes, session.undefined.bits(UNWRITTEN))
        order = HappensBefore(batch, self._time)
        machine = Machine(batch, memory, order, session.counts, session.output, session.undefined)
        machine.work = _BATCH_COST
        holds_back = session.holds_back and clusters[0] == 0 and not self._is_slice
        machine.observe(self._observers(machine, checked))
        try:
            with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
                Scheduler(self.program, machine, budget, holds_back and self.program.polls.reads_flags).run()
        finally:
            machine.close()
        self._time = order.now
        session.work += machine.work
        return machine.work

    def _observers(self, machine: Machine, checked: bool) -> Iterator[Observer]:
        session, program, shared_bytes = self._session, self.program, self._row_bytes["shared"]
        yield from (watch(machine) for watch in session.observers)
        if session.counting:
            yield from (TrafficCounter(session.counts), StageCounter(machine))
        yield RequestSampler(session.requests)
        if not checked:
            return
        if program.narrowest_async_piece and shared_bytes:
            yield AsyncHazards(machine, shared_bytes, program.narrowest_async_piece)
            yield from (StoresInFlight(machine), UnfencedMaps())
        if program.has_tensor_memory:
            yield TensorMemoryChecks(machine)
        # Triton's compiler places its own barriers between threads, so only CUDA C++ can misplace them.
        if shared_bytes and self._launch.kernel.part == "cuda":
            if program.has_thread_copies:
                yield CopiesInFlight(machine)
            yield RaceDetector(machine, shared_bytes, program.narrowest_shared_store)
            yield UnwrittenReads(machine)
        if machine.batch.cluster_size > 1:
            yield ExitedBlocks(machine)
        signals = Signals(machine, self._handovers, program.polls) if program.blocks_interact else None
        yield GlobalRaces(machine, self._history, signals)
        if signals:
            yield signals

    def _map_memory(self) -> None:
        launch, session, program = self._launch, self._session, self.program
        mapped: list[tuple[Region, Storage | None]] = list(session.buffers.values())
        for region, argument in zip(program.parameters, launch.args, strict=True):
            data = session.bytes_of(argument)
            mapped.append((region, Storage(np.frombuffer(data, np.uint8).copy())))
        mapped += session.map_arrays.values()
        for region in program.layout.regions:
            if region.space in ("global", "const"):
                data = program.initial.get(region, b"").ljust(region.nbytes, b"\0")
                key = (region.symbol, data)
                if key not in session.variables:
                    session.variables[key] = Storage(np.frombuffer(data, np.uint8).copy())
                mapped.append((region, session.variables[key]))
            elif region.space != "param":
                mapped.append((region, None))
        if self._shared and (last := self._shared[-1]).is_dynamic:
            self._row_bytes["shared"] = last.start + round_up(last.nbytes, ROW_ALIGNMENT)
        self._regions = {slot_of(region.address): (region, storage) for region, storage in mapped}


def launch_size(launch: Launch) -> int:
    """Return the number of clusters."""
    return prod(launch.grid) // prod(launch.cluster)


def _check_limits(launch: Launch, program: Program, session: Session) -> None:
    """Refuse what a GPU would refuse."""
    static, target = program.layout.declared_shared_bytes, session.target
    passed = [len(session.bytes_of(argument)) for argument in launch.args]
    expected = [parameter.nbytes for parameter in program.parameters]
    if prod(launch.cluster) > 1 and target.arch < HOPPER:
        raise fault("unsupported", f"The simulated card is an sm_{target.arch}, which has no clusters.")
    if prod(launch.block) > MAX_THREADS or np.greater(launch.block, MAX_BLOCK).any():
        problem = f"has blocks of {launch.block} threads"
        advice = f"A block has at most {MAX_THREADS} threads, and at most {MAX_BLOCK[2]} along z."
    elif any(size > limit for size, limit in zip(launch.grid, MAX_GRID, strict=True)):
        problem, advice = f"has a grid of {launch.grid} blocks", f"A grid is at most {MAX_GRID} blocks."
    elif static > _MAX_STATIC_SHARED and target.arch < HOPPER:
        problem = f"declares {static} bytes of shared memory"
        advice = f"Arrays of a fixed size can take {_MAX_STATIC_SHARED} bytes; use `extern __shared__` for more."
    elif static + launch.shared_mem > target.shared_limit:
        problem = f"needs {static + launch.shared_mem} bytes of shared memory"
        advice = f"A block can have {target.shared_limit} bytes; use smaller tiles."
    elif program.layout.row_bytes["local"] > _MAX_LOCAL:
        problem = f"needs {program.layout.row_bytes['local']} bytes of local arrays in each thread"
        advice = f"A thread can have {_MAX_LOCAL} bytes; use smaller arrays."
    elif passed != expected:
        problem = f"takes arguments of {expected} bytes but is given {passed}"
        advice = "Pass one argument of the declared type for each parameter."
    else:
        return
    raise fault("launch_error", f"`{launch.kernel.name}` cannot be launched: it {problem}.", advice=advice)
