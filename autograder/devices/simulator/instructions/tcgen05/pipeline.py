"""What tcgen05.mma and tcgen05.cp share: one thread starts each, for its block or its pair, and commits it.

Both take effect at the start, and the checks report whatever could tell the difference. What one thread starts forms
a pipeline, which is an agent of the happens-before order: a commit releases the pipeline's time into an mbarrier.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, Extent
from autograder.devices.simulator.descriptors import Tile
from autograder.devices.simulator.instructions.decoder import Decoder, Reader, decodes, reader
from autograder.devices.simulator.instructions.mbarrier import mbarrier_locator, multicast_targets
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.mbarriers import Mbarriers
from autograder.devices.simulator.operands import Address, Operand, Register
from autograder.devices.simulator.storage import Access
from autograder.devices.simulator.tensor_memory import BANDS, LANE_SHIFT, LANES, Area, TensorMemory, TensorOperation
from autograder.devices.simulator.values import UnsupportedError, Value, scalar
from autograder.findings import AnswerError, fault

ALL_BANDS = np.arange(BANDS)
_SWIZZLE_AT = 61
_HOW_TO_WAIT = (
    "Let the thread that starts it run tcgen05.commit afterwards, and wait for the phase of that mbarrier first."
)


def take_group(decoder: Decoder) -> int:
    """Take the number of blocks that work together."""
    return int(decoder.one_of("cta_group::1", "cta_group::2")[-1])


def require_pairs(machine: Machine, line: int) -> None:
    if (size := machine.batch.cluster_size) % 2:
        raise fault(
            "launch_error",
            f"An instruction with cta_group::2 needs a pair of blocks, but the launch has clusters of {size}.",
            machine.site(line, machine.lanes.first, "reaches it here"),
            advice="Launch with `cluster=2`, or use cta_group::1 throughout.",
        )


def address_reader(operand: Operand) -> Reader:
    """Return a function that reads `[taddr]`."""
    if not isinstance(operand, Address):
        raise UnsupportedError
    base, offset = reader(operand.base, "u32"), np.uint32(operand.offset % (1 << 32))
    return (lambda registers: base(registers) + offset) if offset else base


def lane_and_column(address: int) -> tuple[int, int]:
    """Split an address. The hardware ignores the bits above a lane's seven, and kernels for pairs do set them."""
    return (address >> LANE_SHIFT) % LANES, address % (1 << LANE_SHIFT)


def alike(lanes: Lanes, values: Sequence[Value]) -> Iterator[tuple[Lanes, list[int]]]:
    """Yield each group of lanes in which all the values agree, with those values. There is nearly always one."""
    rest: Lanes | None = lanes
    while rest:
        group, numbers = rest, [lanes.batch.pick(value, rest.first) for value in values]
        for value, number in zip(values, numbers, strict=True):
            group = group.where(value == number) or group if value.ndim else group
        yield group, [int(number) for number in numbers]
        rest = None if group is rest else rest.where(~group.on)


def _pipelines(_: Machine) -> dict[int, Value]:
    """Return, by the thread that feeds it, the agent of each block's pipeline."""
    return {}


@dataclass(frozen=True)
class Issuers:
    """One thread in each of some blocks, which all start the same instruction with the same operands."""

    machine: Machine
    lanes: Lanes
    name: str
    line: int
    group: int  # blocks

    @property
    def thread(self) -> int:
        return self.lanes.first[1]

    def area(self, verb: str, column: int, width: int, role: str = "", bands: Value = ALL_BANDS) -> Area:
        """Return some bands of each issuer's block, or of both blocks of its pair, with the even one first."""
        rows = self.lanes.indices[0][:, None]
        if self.group == 2:
            rows = rows - rows % 2 + np.arange(2)
        return Area(verb, (rows[..., None] * BANDS + bands).reshape(len(rows), -1), column, width, role)

    def extents(self, tile: Tile, descriptor: int) -> tuple[Extent, ...]:
        """Return the tile in the shared memory of each of those blocks."""
        if descriptor >> _SWIZZLE_AT == 1:
            advice = "That is the code 1 in bits 61 to 63. The usual 128-byte swizzle has the code 2 there."
            raise self.unsupported("a matrix descriptor whose swizzle has atoms of 32 bytes", advice)
        if descriptor >> _SWIZZLE_AT & 1:
            raise self.invalid(
                f"A {self.name} gets a matrix descriptor with a swizzle mode that does not exist.",
                f"passes one with {descriptor >> _SWIZZLE_AT} in bits 61 to 63",
                "Those bits are 0 for no swizzle, 2 for 128 bytes, 4 for 64 and 6 for 32.",
            )
        try:
            (extent,) = tile.extents(self.machine, scalar(np.uint64(descriptor)), self.lanes, self.line)
        except AnswerError as error:
            if error.finding.kind != "out_of_bounds":
                raise
            raise fault(
                "out_of_bounds",
                f"A {self.name} reads a tile of {tile.rows} rows that does not lie within a shared array.",
                *error.finding.sites,
                advice="Check the rows, which are M or N in an MMA's instruction descriptor. Check the matrix "
                "descriptor too: its start and both strides count units of 16 bytes.",
            ) from None
        if self.group == 1:
            return (extent,)
        even = self.machine.batch.row & ~1
        return tuple(replace(extent, access=replace(extent.access, owner=even + odd)) for odd in range(2))

    def start(self, areas: Sequence[Area], reads: tuple[Extent, ...]) -> TensorOperation:
        machine, pipelines = self.machine, self.machine.state(_pipelines)
        if self.thread not in pipelines:
            pipelines[self.thread] = machine.order.new_agents()
        operation = TensorOperation(self.name, self.line, self.lanes, reads=reads, areas=tuple(areas))
        operation.advice, operation.pipeline = _HOW_TO_WAIT, pipelines[self.thread][self.lanes.indices[0]]
        machine.state(TensorMemory).start(operation)
        machine.state(Mbarriers).uncommitted_on[self.lanes.indices[0]] = self.line
        machine.state(Mbarriers).has_mmas = True
        return operation

    def invalid(self, message: str, note: str, advice: str) -> AnswerError:
        return fault("device_fault", message, self.machine.site(self.line, self.lanes.first, note), advice=advice)

    def unsupported(self, lacking: str, advice: str = "") -> AnswerError:
        return fault(
            "unsupported",
            f"The simulator cannot run {lacking}.",
            self.machine.site(self.line, self.lanes.first, f"starts this {self.name}"),
            advice=advice or "Your kernel may well be right: check it on a GPU, or write this line another way.",
        )

    def column_of(self, address: int, role: str, lanes: Sequence[int] = (0,)) -> int:
        """Return the column of an operand that has to start at one of these lanes."""
        lane, column = lane_and_column(address)
        if lane not in lanes:
            raise fault(
                "misaligned",
                f"A {self.name} has {role} at lane {lane} of tensor memory, where that cannot start.",
                self.machine.site(self.line, self.lanes.first, f"passes the address {address:#010x}"),
                advice="It spans the lanes of all four warps. Add only columns to the address from tcgen05.alloc.",
            )
        return column


def issuers(
    machine: Machine, decoder: Decoder, group: int, operands: Sequence[Reader]
) -> Iterator[tuple[Issuers, list[int]]]:
    """Yield the active lanes in groups that start the same instruction, each with the values of its operands."""
    if group == 2:
        require_pairs(machine, decoder.line)
    for lanes, numbers in alike(machine.lanes, [machine.batch.thread, *(read(machine.registers) for read in operands)]):
        yield Issuers(machine, lanes, decoder.name, decoder.line, group), numbers[1:]


def tile_bytes(extents: Sequence[Extent]) -> Value:
    """Return what `Issuers.extents` hold, as (blocks, pieces, 16) bytes."""
    data = extents[0].load() if len(extents) == 1 else np.stack([extent.load() for extent in extents], axis=1)
    return data.reshape(-1, data.shape[-2], PIECE)


def _commit_locator(decoder: Decoder, address: Operand) -> Callable[[Machine, Lanes], list[Access]]:
    """ptxas takes an address that fits 32 bits for a shared one, even where the instruction calls it generic."""
    in_cluster = mbarrier_locator(decoder, address, "cluster")
    base = address.base if isinstance(address, Address) else None
    if decoder.flag("shared::cluster") or (isinstance(base, Register) and base.size == 4):
        return in_cluster
    generic, read = mbarrier_locator(decoder, address, ""), reader(base, "u64")

    def locate(machine: Machine, lanes: Lanes) -> list[Access]:
        is_narrow = not machine.batch.pick(read(machine.registers), lanes.first) >> np.uint64(32)
        return (in_cluster if is_narrow else generic)(machine, lanes)

    return locate


@decodes("tcgen05.commit", cost=(60_000, 0))
def _commit(decoder: Decoder) -> Step:
    group, address, line = take_group(decoder), decoder.operands[0], decoder.line
    decoder.one_of("mbarrier::arrive::one")
    mask = reader(decoder.operands[1], "u16") if decoder.flag("multicast::cluster") else None
    locate = _commit_locator(decoder, address)
    one = scalar(np.uint32(1))

    def step(machine: Machine) -> None:
        if group == 2:
            require_pairs(machine, line)
        machine.state(Mbarriers).uncommitted_on[machine.lanes.indices[0]] = 0
        targets = multicast_targets(machine, machine.lanes, mask, line) if mask else [(machine.lanes, None)]
        for lanes, owner in targets:
            accesses = [replace(each, owner=owner) if mask else each for each in locate(machine, lanes)]
            for barrier, access in machine.state(Mbarriers).find(accesses):
                (rows, threads), owners = access.lanes.indices, access.owner_rows()
                for thread, agents in machine.state(_pipelines).items():
                    barrier.follow(owners[threads == thread], agents[rows[threads == thread]])
                    for listener in machine.observers.on_pipeline_commit:
                        listener(thread, barrier.agents[owners[threads == thread]])
                barrier.arrive(access, one)

    return step


@decodes("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync")
def _fence(decoder: Decoder) -> Step:
    """Neither is required here: Triton's own code has none, and kernels that have run on a B200 leave them out."""
    return lambda machine: None
