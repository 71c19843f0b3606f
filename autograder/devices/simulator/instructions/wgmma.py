"""wgmma, with which a warpgroup of four warps starts a product of 64 rows and later waits for it.

The sums are computed at the start. Until the wait, the checks report any touch that could tell the difference.
A warpgroup's first thread stands for it in the queue.
"""

import operator
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, AsyncOperation, Extent
from autograder.devices.simulator.descriptors import DEPTH_BYTES, Tile
from autograder.devices.simulator.fragments import TILE_ROWS, accumulator, bits_in, multiplicand
from autograder.devices.simulator.hazard_reports import missing_wait
from autograder.devices.simulator.instructions.decoder import Decoder, Reader, constant, decodes, items, reader, writer
from autograder.devices.simulator.instructions.integer import clamp
from autograder.devices.simulator.instructions.tensor import require_types, take_shape, unpack
from autograder.devices.simulator.instructions.wgmma_fence import Fenced
from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.operands import Group, Operand
from autograder.devices.simulator.rounding import FP8, narrow
from autograder.devices.simulator.values import DTYPES, WARP, UnsupportedError, Value
from autograder.devices.simulator.waiting import Stall, Wait
from autograder.devices.simulator.wgmma_registers import operand_key
from autograder.findings import fault

WARPGROUP = 128
_ROWS, _WARP_ROWS = 64, 16
_KIND = "wgmma"
_SUMS_KEPT = 4
_TYPES = ("f16", "bf16", "tf32", *FP8, "s8", "u8")
_HOW_TO_WAIT = "Run `wgmma.commit_group` after the wgmma, and then a `wgmma.wait_group` that covers its group."
_ALL_FOUR = (
    "A warpgroup is 128 threads, starting at a multiple of 128, and all of them must run the same wgmma instructions. "
    "Branch on `threadIdx.x / 128`, and guard only the loads and stores."
)


@dataclass(eq=False, kw_only=True)
class _Product(AsyncOperation):
    operands: tuple[int | None, ...]  # the keys of its sums and its A
    left: Value | None  # A, if it is in registers
    advice: str = _HOW_TO_WAIT
    party: int = WARPGROUP


def _any_in_warpgroup(flags: Value) -> Value:
    """Return, for each thread, whether the flag of any warp of its warpgroup is set."""
    found = np.logical_or.reduceat(flags, np.arange(0, flags.shape[1], WARPGROUP // WARP), axis=1)
    return found.repeat(WARPGROUP, axis=1)[:, : flags.shape[1] * WARP]


class _Warpgroup(Wait):
    """Gathers the four warps, which may have come by different paths."""

    def ready(self, machine: Machine) -> Value:
        return ~_any_in_warpgroup(machine.alive.ballots & ~machine.lanes.ballots != 0)

    def explain(self, machine: Machine, lane: Lane) -> Stall:
        batch = machine.batch
        own = (batch.row == lane[0]) & (batch.thread // WARPGROUP == lane[1] // WARPGROUP)
        absent = first_lane(machine.alive.on & ~machine.lanes.on & own)
        note = f"waits for its whole warpgroup, but {batch.name_in_cluster(0, absent[1])} never comes"
        return Stall((machine.site(self.line, lane, note),), _ALL_FOUR, suspicion=-1)


def _leaders(machine: Machine, line: int) -> Lanes:
    """Return the first thread of each active warpgroup, all of which must be whole."""
    lanes, batch = machine.lanes, machine.batch
    leaders = lanes.where(batch.thread % WARPGROUP == 0)
    if not leaders or leaders.size * WARPGROUP != lanes.size:
        partial = _any_in_warpgroup(~lanes.ballots != 0) | (batch.thread >= batch.width - batch.width % WARPGROUP)
        raise fault(
            "barrier_divergence",
            "Only part of a warpgroup reaches a wgmma instruction, which needs all 128 threads.",
            machine.site(line, first_lane(lanes.on & partial), "arrives without its whole warpgroup"),
            advice=_ALL_FOUR,
        )
    return leaders


def stacked(machine: Machine, sources: Sequence[Reader]) -> Value:
    """Return a vector operand as (registers, warps of the batch, 32)."""
    values = np.empty((len(sources), *machine.batch.shape), np.uint32)
    for number, source in enumerate(sources):
        values[number] = source(machine.registers)
    return values.reshape(len(sources), -1, WARP)


def _active_warps(lanes: Lanes) -> Value | slice:
    rows, threads = lanes.indices
    return slice(None) if lanes.full else (rows[::WARP] * lanes.batch.width + threads[::WARP]) // WARP


def _recent_sums(_: Machine) -> deque[tuple[list[Value], Value]]:
    return deque(maxlen=_SUMS_KEPT)


class _Sums:
    """The registers of the sums, as one array: (upper or lower 8 of a warp's rows, warps of the batch, words).

    With A's rows and B's columns put in the right order a product has this layout, and each register is a view of it.
    A wgmma that finds those very views in its registers takes the array as it is.
    """

    def __init__(self, operand: Operand, kind: str) -> None:
        self._readers = [reader(item, "b32") for item in items(operand)]
        self._writers = [writer(item, "b32") for item in items(operand)]
        self._run = DTYPES[kind].itemsize // 2  # registers for two neighbouring columns

    def read(self, machine: Machine) -> Value:
        values = [read(machine.registers) for read in self._readers]
        for views, words in machine.state(_recent_sums):
            if len(views) == len(values) and all(map(operator.is_, views, values)):
                return words
        words = self._blank(machine)
        for view, value in zip(self._views(machine, words), values, strict=True):
            view[...] = value
        return words

    def write(self, machine: Machine, warps: Value | slice, active: Value) -> None:
        words = active
        if not isinstance(warps, slice):
            words = self._blank(machine)
            words[:, warps] = active
        views = self._views(machine, words)
        machine.state(_recent_sums).appendleft((views, words))
        for write, view in zip(self._writers, views, strict=True):
            write(machine.registers, view)

    def _blank(self, machine: Machine) -> Value:
        return np.zeros(
            (2, machine.batch.rows * machine.batch.width // WARP, WARP * len(self._readers) // 2), np.uint32
        )

    def _views(self, machine: Machine, words: Value) -> list[Value]:
        by_register = words.reshape(2, *machine.batch.shape, -1, self._run).transpose(3, 0, 4, 1, 2)
        return [view for columns in by_register for half in columns for view in half]


def _product(left: Value, right: Value) -> Value:
    """Multiply (warpgroups, 64, K) by (warpgroups, N, K) transposed, into the layout of `_Sums` for those warps."""
    groups, n, k = right.shape
    rows = left.reshape(groups, 4, 2, TILE_ROWS, k).transpose(2, 0, 1, 3, 4).reshape(2, groups, _ROWS // 2, k)
    columns = right.reshape(groups, n // 8, 4, 2, k).swapaxes(1, 2).reshape(groups, n, k)
    return (rows @ columns.swapaxes(1, 2)).reshape(2, 4 * groups, -1)


class _SharedOperand:
    def __init__(self, descriptor: Reader, tile: Tile, line: int) -> None:
        self._descriptor, self._tile, self._line = descriptor, tile, line

    def locate(self, machine: Machine, leaders: Lanes) -> list[Extent]:
        descriptor = self._descriptor(machine.registers)
        if descriptor.ndim and descriptor.shape[1] > 1:
            held = machine.lanes.select(descriptor)[0].reshape(-1, WARPGROUP)
            if (differs := held != held[:, :1]).any():
                raise fault(
                    "barrier_divergence",
                    "The threads of a warpgroup give a wgmma different matrix descriptors.",
                    machine.site(
                        self._line, machine.lanes.lane(int(differs.argmax())), "differs from its first thread"
                    ),
                    advice="Give all 128 threads the descriptor of the whole tile. Each warp finds its own 16 rows.",
                )
        return list(self._tile.extents(machine, descriptor, leaders, self._line))

    def load(self, extents: Sequence[Extent], leaders: Lanes) -> Value:
        """Return each warpgroup's tile in float64, as (warpgroups, M or N, K)."""
        data = np.empty((leaders.size, extents[0].offsets.shape[1], PIECE), np.uint8)
        for extent in extents:
            data[leaders.positions_of(extent.access.lanes)] = extent.load()
        return self._tile.matrices(unpack(data.view(np.uint32), self._tile.kind))


@decodes("wgmma.mma_async")
def _start_product(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    d_kind, a_kind, b_kind = decoder.one_of("f32", "f16", "s32"), decoder.one_of(*_TYPES), decoder.one_of(*_TYPES)
    require_types(a_kind, b_kind, d_kind)
    _, n, k = take_shape(decoder, [(_ROWS, n, 8 * DEPTH_BYTES // bits_in(a_kind)) for n in range(8, 257, 8)])
    saturates, line = d_kind == "s32" and decoder.flag("satfinite"), decoder.line
    d, a, b, scale_d, *rest = decoder.operands
    options, a_is_shared = [constant(each) for each in rest], not isinstance(a, Group)
    scales, majors = options[:2], options[2:]
    sums, left = accumulator(d_kind, _WARP_ROWS, n), multiplicand(a_kind, _WARP_ROWS, k, _WARP_ROWS)
    if (
        (len(items(d)), len(items(a))) != (sums.registers, 1 if a_is_shared else left.registers)
        or len(scales) != 2 * (d_kind != "s32")
        or len(majors) != (1 + a_is_shared) * (bits_in(a_kind) == 16)
    ):
        raise UnsupportedError
    shared = [_SharedOperand(reader(b, "u64"), Tile(n, any(majors[-1:]), b_kind), line)]
    if a_is_shared:
        shared.append(_SharedOperand(reader(a, "u64"), Tile(_ROWS, any(majors[:1]), a_kind), line))
    of_a, adds, negates = [reader(item, "b32") for item in items(a)], reader(scale_d, "pred"), np.prod(scales) < 0
    keys, accumulators = (operand_key(d), operand_key(a)), _Sums(d, d_kind)
    holders = np.argsort(left.places.reshape(WARP, left.registers, -1).swapaxes(0, 1), axis=None)
    decoder.wait, decoder.async_widths = _Warpgroup(line), (PIECE,)
    decoder.cost = (250_000 * len(shared) + 1_500 * sums.registers, 12)

    def step(machine: Machine) -> None:
        leaders, tiles = _leaders(machine, line), []
        machine.state(Fenced).require_any(machine, line)
        held = None if a_is_shared else stacked(machine, of_a)
        for operand in shared:
            extents = operand.locate(machine, leaders)
            for extent in extents:
                machine.queue.start(
                    _Product("wgmma", line, extent.access.lanes, _KIND, (extent,), operands=keys, left=held)
                )
            tiles.append(operand.load(extents, leaders))
        warps, adding = _active_warps(machine.lanes), adds(machine.registers)
        if held is not None:
            elements = unpack(held[:, warps], a_kind).swapaxes(0, 1)
            tiles.append(elements.reshape(len(elements), -1).take(holders, axis=1).reshape(-1, _ROWS, k))
        total = _product(-tiles[1] if negates else tiles[1], tiles[0])
        if adding.ndim and not (adding := machine.lanes.select(adding)[0]).all():
            adding = adding.reshape(-1, WARP).repeat(n // 4, axis=1)
        if adding.any():
            before = accumulators.read(machine)[:, warps].view(DTYPES[d_kind])
            np.add(total, before, out=total, where=True if adding.all() else adding)
        accumulators.write(machine, warps, rounded_sums(total, d_kind, saturates).view(np.uint32))
        machine.counts[line].tensor_core_instructions += machine.lanes.warps

    return step


def rounded_sums(total: Value, kind: str, saturates: bool) -> Value:
    """Return exact sums in their own type. Integers wrap unless they saturate."""
    if kind != "s32":
        return narrow(total, kind)
    return clamp(total.astype(np.int64), DTYPES[kind]) if saturates else total.astype(np.int64).astype(np.int32)


@decodes("wgmma.commit_group", cost=(5_000, 0))
def _commit(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    return lambda machine: machine.queue.commit(_KIND, machine.lanes, machine.everyone)


@decodes("wgmma.wait_group", cost=(100_000, 0))
def _wait(decoder: Decoder) -> Step:
    decoder.ignore("sync", "aligned")
    allowed, line = constant(decoder.operands[0]), decoder.line
    decoder.wait = _Warpgroup(line)

    def step(machine: Machine) -> None:
        machine.queue.wait(_KIND, machine.lanes, allowed, line)
        machine.state(Fenced).lapse(machine)

    return step


@decodes("wgmma.touch", cost=(5_000, 0))
def _check_registers(decoder: Decoder) -> Step:
    """Follows an instruction that may read a wgmma's sums in flight, or a wgmma whose A may have replaced another's."""
    reads, line = decoder.one_of("reads", "writes") == "reads", decoder.line
    keys = {constant(operand) for operand in decoder.operands}

    def step(machine: Machine) -> None:
        products = [each for each in machine.queue.pending[_KIND] if isinstance(each, _Product)]
        products = [each for each in products if each.operands[0 if reads else 1] in keys]
        for product in reversed(products):
            assert product.unfinished
            touched = _any_in_warpgroup(product.unfinished.ballots != 0)
            if not reads:
                assert product.left is not None
                touched = touched & (product.left != products[-1].left).any(axis=0).reshape(machine.batch.shape)
            if touching := machine.lanes.where(touched):
                _report_registers(machine, product, touching.first, line, reads)

    return step


def _report_registers(machine: Machine, product: _Product, lane: Lane, line: int, reads: bool) -> None:
    batch, advice = machine.batch, _HOW_TO_WAIT
    sites = [
        machine.site(line, lane, "uses a sum" if reads else "overwrites a part of A"),
        batch.site(product.line, "this wgmma is still in flight"),
    ]
    if missed := missing_wait(batch, product, lane):
        sites.append(missed)
    if not reads:
        advice += " To prepare the next A meanwhile, keep two sets of registers and unroll the loop by two."
    elif batch.launch.kernel.part == "cuda" and not missed:
        advice += ' After the wait, `asm volatile("" : "+f"(sum))` keeps the compiler from using a sum any sooner.'
    what = (
        "reads registers that a wgmma may still be writing"
        if reads
        else "writes registers that a wgmma may still be reading"
    )
    raise fault("race", f"A thread {what}.", *sites, advice=advice)
