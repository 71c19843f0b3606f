"""tcgen05.ld and tcgen05.st, with which a warp moves cells between its registers and its quarter of tensor memory."""

from collections.abc import Iterator

import numpy as np

from autograder.devices.simulator.instructions.decoder import Decoder, Reader, constant, decodes, items, reader, writer
from autograder.devices.simulator.instructions.tcgen05.pipeline import address_reader, alike
from autograder.devices.simulator.instructions.tensor import require_whole_warps
from autograder.devices.simulator.instructions.wgmma import stacked
from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.operands import Operand
from autograder.devices.simulator.tensor_memory import (
    BAND,
    BANDS,
    LANE_SHIFT,
    LANES,
    Area,
    TensorMemory,
    TensorOperation,
)
from autograder.devices.simulator.values import WARP, UnsupportedError, Value
from autograder.findings import fault

_STORES = "tcgen05.st"  # their kind in the queue
_REGISTERS = {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, "16x32bx2": 1}  # of a thread, in one repeat
_REPEATS = [f"x{1 << power}" for power in range(8)]
_AFTER_LOAD = (
    "Let every warp that reads these columns run tcgen05.wait::ld, and then reach a barrier or arrive at an mbarrier "
    "that this thread waits for."
)
WHOLE_WARPS = (
    "Branch on the warp, as in `threadIdx.x < 32`. Only tcgen05.mma, tcgen05.cp and tcgen05.commit are for one thread."
)
_AFTER_STORE = "Run tcgen05.wait::st after the store, and then a barrier if another warp comes next."


def warp_leaders(machine: Machine, line: int, value: Value, what: str) -> Lanes:
    """Return the first thread of each active warp, all of which must be whole and agree on a value."""
    require_whole_warps(machine, line, WHOLE_WARPS)
    lanes = machine.lanes
    if value.ndim and value.shape[1] > 1:
        held = lanes.select(value)[0].reshape(-1, WARP)
        if (differs := held != held[:, :1]).any():
            raise fault(
                "barrier_divergence",
                f"The threads of a warp give a tcgen05 instruction different {what}.",
                machine.site(line, lanes.lane(int(differs.argmax())), "differs from its warp's first thread"),
                advice="Give all 32 threads the same, that of the whole warp. Each finds its own lane from there.",
            )
    leaders = lanes.where(machine.batch.thread % WARP == 0)
    assert leaders
    return leaders


def _cells_of(shape: str, registers: int) -> tuple[Value, Value]:
    """Return the lane and the column of each thread's registers. The halves of 16x32bx2 count as side by side."""
    thread, register = np.broadcast_arrays(np.arange(WARP)[:, None], np.arange(registers))
    quad, member = np.divmod(thread, 4)
    return {
        "32x32b": (thread, register),
        "16x64b": (quad + member % 2 * 8, 2 * register + member // 2),
        "16x128b": (quad + register % 2 * 8, register // 2 * 4 + member),
        "16x256b": (quad + register // 2 % 2 * 8, register // 4 * 8 + 2 * member + register % 2),
        "16x32bx2": (thread % BAND, register + thread // BAND * registers),
    }[shape]


class _Transfer:
    """The shape and the address of a load or a store."""

    def __init__(self, decoder: Decoder, registers: int, address: Operand, split: Operand, packing: str) -> None:
        decoder.ignore("sync", "aligned", "b32")
        shape, repeats = decoder.one_of(*_REGISTERS), int(decoder.one_of(*_REPEATS)[1:])
        if registers != _REGISTERS[shape] * repeats:
            raise UnsupportedError
        self.is_packed = decoder.flag(packing)  # each register stands for the low halves of two cells
        self._name, self._line, self._address = decoder.name, decoder.line, address_reader(address)
        self._starts = (0, constant(split)) if shape == "16x32bx2" else (0,)
        lanes, columns = _cells_of(shape, registers)
        self.height, width = int(lanes.max()) + 1, int(columns.max()) + 1
        self.places = lanes * width + columns  # (32, registers), in the flattened cells of a warp
        self._width = width * (1 + self.is_packed) // len(self._starts)

    def start(self, machine: Machine, verb: str) -> Iterator[tuple[TensorOperation, Value]]:
        """Start the operations of the active warps, and yield each with its warps' numbers in the batch."""
        address, batch = self._address(machine.registers), machine.batch
        leaders = warp_leaders(machine, self._line, address, "addresses in tensor memory")
        lane = (address >> LANE_SHIFT).astype(np.int64)
        self._require_own_lanes(machine, leaders, lane % LANES)
        for lanes, (_, offset, column) in alike(leaders, [batch.thread // LANES, lane % WARP, address & 0xFFFF]):
            rows, threads = lanes.indices
            bands = (rows * BANDS + (threads % LANES + offset) // BAND)[:, None] + np.arange(self.height // BAND)
            areas = tuple(Area(verb, bands, column + start, self._width) for start in self._starts)
            operation = TensorOperation(self._name, self._line, lanes, areas=areas, party=WARP)
            operation.kind, operation.advice = ("", _AFTER_LOAD) if verb == "reads" else (_STORES, _AFTER_STORE)
            machine.state(TensorMemory).start(operation)
            yield operation, (rows * batch.width + threads) // WARP

    def _require_own_lanes(self, machine: Machine, leaders: Lanes, lane: Value) -> None:
        """A warp gets its own quarter whichever it names. Naming the first relies on that; any other is wrong."""
        own = machine.batch.thread % LANES // WARP * WARP
        is_foreign = (lane >= WARP) & (lane - lane % WARP != own)
        if (wrong := leaders.on & (is_foreign | (lane % self.height != 0))).any():
            at = first_lane(wrong)
            named, first = int(machine.batch.pick(lane, at)), int(machine.batch.pick(own, at))
            raise fault(
                "out_of_bounds"
                if machine.batch.pick(is_foreign, at) or named % WARP + self.height > WARP
                else "misaligned",
                f"A {self._name} names lanes {named} to {named + self.height - 1} of tensor memory, but its warp can "
                f"reach only lanes {first} to {first + WARP - 1}, from a multiple of {self.height}.",
                machine.site(self._line, at, f"is in warp {at[1] // WARP}, and passes lane {named}"),
                advice="Warp w reaches the 32 lanes from 32 * (w % 4), whatever its role. Add that lane, shifted left "
                "by 16, to the address, and treat the rows from there as this warp's.",
            )


@decodes("tcgen05.ld", cost=(200_000, 2))
def _load(decoder: Decoder) -> Step:
    results, address, split = (*decoder.operands, None)[:3]
    writers = [writer(item, "b32") for item in items(results)]
    transfer = _Transfer(decoder, len(writers), address, split, "pack::16b")

    def step(machine: Machine) -> None:
        batch, memory = machine.batch, machine.state(TensorMemory)
        words = np.zeros((len(writers), batch.rows * batch.width // WARP, WARP), np.uint32)
        for operation, warps in transfer.start(machine, "reads"):
            cells = np.concatenate([memory.load(operation, area) for area in operation.areas], axis=2)
            if transfer.is_packed:
                cells = cells.astype(np.uint16).view(np.uint32)
            words[:, warps] = cells.reshape(len(cells), -1).take(transfer.places.T, axis=1).swapaxes(0, 1)
        for write, value in zip(writers, words.reshape(-1, *batch.shape), strict=True):
            write(machine.registers, value)

    return step


@decodes("tcgen05.st", cost=(200_000, 0))
def _store(decoder: Decoder) -> Step:
    sources: list[Reader] = [reader(item, "b32") for item in items(decoder.operands[-1])]
    transfer = _Transfer(decoder, len(sources), decoder.operands[0], decoder.operands[1], "unpack::16b")
    holders = np.argsort(transfer.places, axis=None)

    def step(machine: Machine) -> None:
        words = stacked(machine, sources)
        for operation, warps in transfer.start(machine, "writes"):
            cells = words[:, warps].transpose(1, 2, 0).reshape(len(warps), -1).take(holders, axis=1)
            if transfer.is_packed:
                cells = cells.view(np.uint16).astype(np.uint32)
            parts = np.split(cells.reshape(len(warps), transfer.height, -1), len(operation.areas), axis=2)
            for area, part in zip(operation.areas, parts, strict=True):
                machine.state(TensorMemory).store(area, part)

    return step


@decodes("tcgen05.wait::ld", "tcgen05.wait::st", cost=(20_000, 0))
def _wait(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    line, is_for_stores = decoder.line, decoder.name.endswith("st")

    def step(machine: Machine) -> None:
        require_whole_warps(machine, line, WHOLE_WARPS)
        if is_for_stores:
            machine.queue.wait(_STORES, machine.lanes, -1, line)

    return step
