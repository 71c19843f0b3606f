"""One launch: its limits, its view of memory, and its blocks in batches."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from autograder.counters import Counts, Request, Verb
from autograder.devices.simulator.footprint import Footprint
from autograder.devices.simulator.global_races import GlobalRaces
from autograder.devices.simulator.lanes import Batch, Lanes
from autograder.devices.simulator.layout import ROW_ALIGNMENT, Region, buffer_address, round_up, slot_of
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.memory import AddressSpace
from autograder.devices.simulator.printing import Output
from autograder.devices.simulator.program import Program, load_program
from autograder.devices.simulator.scheduler import Scheduler
from autograder.devices.simulator.slicing import Criterion
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.undefined import UNWRITTEN, UndefinedValues
from autograder.devices.simulator.values import WARP, UnsupportedError
from autograder.findings import fault
from autograder.plan import MAX_BLOCK, MAX_GRID, MAX_THREADS, Fill, Launch, Plan, Pointer, Scalar, Target, TensorMap

_BATCH_LANES = 1 << 15  # enough to hide NumPy's overhead, and few enough to stay in the cache
_BATCH_BYTES = 128 << 20
_BATCH_COST = 100_000
_MAX_STATIC_SHARED = 48 << 10
_MAX_LOCAL = 512 << 10
_HEAP_BYTES = 24 << 20


@dataclass
class Session:
    """What lasts from one launch of a plan to the next."""

    target: Target
    buffers: dict[str, tuple[Region, Storage]]
    # By name and first content, as each kernel of an answer is compiled into a module of its own.
    variables: dict[tuple[str, bytes], Storage] = field(default_factory=dict)
    counts: defaultdict[int, Counts] = field(default_factory=lambda: defaultdict(Counts))
    requests: dict[tuple[int, str, Verb, str], Request] = field(default_factory=dict)
    output: Output = field(default_factory=Output)
    work: float = 0
    counting: bool = True  # of loads and stores, with their sectors and bank conflicts
    footprint: Footprint | None = None
    undefined: UndefinedValues = field(default_factory=UndefinedValues)

    @classmethod
    def on(cls, plan: Plan, storages: Mapping[str, Storage], target: Target, counting: bool = False) -> Self:
        regions = [
            Region(name, "global", buffer_address(number), buffer.nbytes, buffer.itemsize, is_buffer=True)
            for number, (name, buffer) in enumerate(plan.buffers.items())
        ]
        return cls(target, {region.name: (region, storages[region.name]) for region in regions}, counting=counting)

    def fill(self, fill: Fill) -> None:
        """Wraps around in a pattern that stands for a longer buffer."""
        data = self.buffers[fill.start.buffer][1].data
        if nbytes := min(fill.nbytes, len(data)):
            filling = np.frombuffer(fill.pattern * -(-nbytes // len(fill.pattern)), np.uint8)[:nbytes]
            start = fill.start.offset % len(data)
            before_end = min(nbytes, len(data) - start)
            data[start : start + before_end] = filling[:before_end]
            data[: nbytes - before_end] = filling[before_end:]


class Grid:
    def __init__(self, launch: Launch, session: Session, criterion: Criterion | None = None) -> None:
        kernel = launch.kernel
        if prod(launch.cluster) > 1 or any(isinstance(argument, TensorMap) for argument in launch.args):
            raise fault("unsupported", "The simulator cannot run clusters or tensor maps.")
        try:
            program = load_program(kernel.ptx, kernel.entry, kernel.part, criterion)
        except UnsupportedError as error:
            raise fault("unsupported", f"The simulator cannot run {error}.") from None
        _check_limits(launch, program, session.target)
        self.size = prod(launch.grid)
        self._launch, self._session, self.program = launch, session, program
        self._row_bytes = dict(program.layout.row_bytes)
        self._regions: dict[int, tuple[Region, Storage | None]] = {}
        self._global_races = GlobalRaces(session.undefined)
        self._map_memory()
        # Once glibc has freed a block this large it keeps smaller ones, so registers reuse pages: twice as fast.
        np.empty(_HEAP_BYTES, np.uint8)

    @property
    def batch_size(self) -> int:
        width = round_up(prod(self._launch.block), WARP)
        lane_bytes = 8 * self.program.most_live_registers + self._row_bytes["local"]
        # The race tables can take several times the shared memory that they describe.
        block_bytes = width * lane_bytes + (1 + 48 // self.program.narrowest_shared_store) * self._row_bytes["shared"]
        return max(1, min(_BATCH_LANES // width, _BATCH_BYTES // block_bytes))

    def run(
        self,
        blocks: NDArray[np.int64],
        weights: NDArray[np.int64],
        budget: float,
        checked: bool,
        scheduler: Callable[[Program, Machine, float], Scheduler] = Scheduler,
    ) -> float:
        """Run these blocks together and return the work that it took. Raises OutOfWorkError beyond `budget`."""
        batch = Batch(self._launch, blocks, weights)
        lanes = Lanes(batch, batch.thread < prod(self._launch.block))
        session = self._session
        session.undefined.start_batch()
        memory = AddressSpace(batch, self._regions, self._row_bytes, session.undefined.bits(UNWRITTEN))
        machine = Machine(
            batch, memory, session.counts, session.requests, session.output, session.undefined, lanes, lanes
        )
        machine.work, machine.counting, machine.footprint = _BATCH_COST, session.counting, session.footprint
        if checked:
            machine.global_races = self._global_races
            self._global_races.start(batch)
        # Triton's compiler places its own barriers, so only CUDA C++ can misuse shared memory.
        if checked and self._row_bytes["shared"] and self._launch.kernel.part == "cuda":
            machine.watch_shared_memory(self._row_bytes["shared"], self.program.narrowest_shared_store)
        try:
            with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
                scheduler(self.program, machine, budget).run()
        finally:
            machine.races = None  # it refers back to the machine, which would keep the batch's memory alive
        session.work += machine.work
        return machine.work

    def _map_memory(self) -> None:
        launch, session, program = self._launch, self._session, self.program
        mapped: list[tuple[Region, Storage | None]] = list(session.buffers.values())
        for region, argument in zip(program.parameters, launch.args, strict=True):
            if isinstance(argument, Pointer):
                data = (session.buffers[argument.buffer][0].address + argument.offset).to_bytes(8, "little")
            else:
                assert isinstance(argument, Scalar)
                data = argument.data
            mapped.append((region, Storage(np.frombuffer(data, np.uint8).copy())))
        for region in program.layout.regions:
            if region.space in ("global", "const"):
                data = program.initial.get(region, b"").ljust(region.nbytes, b"\0")
                key = (region.symbol, data)
                if key not in session.variables:
                    session.variables[key] = Storage(np.frombuffer(data, np.uint8).copy())
                mapped.append((region, session.variables[key]))
            elif region.space != "param":
                mapped.append((region, None))
        if dynamic := program.layout.dynamic_shared:
            mapped.append((replace(dynamic, nbytes=launch.shared_mem, start=self._row_bytes["shared"]), None))
            self._row_bytes["shared"] += round_up(launch.shared_mem, ROW_ALIGNMENT)
        self._regions = {slot_of(region.address): (region, storage) for region, storage in mapped}


def _check_limits(launch: Launch, program: Program, target: Target) -> None:
    """Refuse what a GPU would refuse."""
    static = program.layout.declared_shared_bytes
    passed = [len(argument.data) if isinstance(argument, Scalar) else 8 for argument in launch.args]
    expected = [parameter.nbytes for parameter in program.parameters]
    if prod(launch.block) > MAX_THREADS or np.greater(launch.block, MAX_BLOCK).any():
        problem = f"has blocks of {launch.block} threads"
        advice = f"A block has at most {MAX_THREADS} threads, and at most {MAX_BLOCK[2]} along z."
    elif any(size > limit for size, limit in zip(launch.grid, MAX_GRID, strict=True)):
        problem, advice = f"has a grid of {launch.grid} blocks", f"A grid is at most {MAX_GRID} blocks."
    elif static > _MAX_STATIC_SHARED:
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
