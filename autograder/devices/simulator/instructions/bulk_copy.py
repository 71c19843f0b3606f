"""The TMA unit's copies: cp.async.bulk and cp.reduce.async.bulk, with or without a map, st.async and red.async.

Shared memory is read and written when a copy starts, and `hazards` reports whatever could tell that from a later time.
A store to global memory is put off until its thread waits for it in full, or the batch ends.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, AsyncOperation, BulkStore, Extent, swizzled
from autograder.devices.simulator.boxes import Boxes, Combine, combiner, reduce_part, store_part
from autograder.devices.simulator.bulk_checks import require_room
from autograder.devices.simulator.instructions.decoder import Decoder, Reader, constant, decodes, items, reader
from autograder.devices.simulator.instructions.mbarrier import multicast_targets
from autograder.devices.simulator.instructions.tensor_map import BoxFinder, box_finder
from autograder.devices.simulator.instructions.transfer import locator, state_space
from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Machine, Step
from autograder.devices.simulator.mbarriers import MBARRIER_BYTES, Mbarriers
from autograder.devices.simulator.operands import Operand
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import DTYPES, REDUCTIONS, Value, scalar
from autograder.findings import fault

_SOURCES, _STORES = "bulk.read", "bulk"  # the kinds of commit group: a store's reading ends before its writing does
_SIGNALS = "mbarrier::complete_tx::bytes"
_OPERATIONS = (*REDUCTIONS, "inc", "dec")
_TILE_ALIGNMENT = 128
_WAIT_FOR_PHASE = "Wait for the phase of the mbarrier that the copy signals, before this access."
_WAIT_FOR_GROUP = "In the thread that started it, run `cp.async.bulk.commit_group` and `cp.async.bulk.wait_group.read`."


@decodes("cp.async.bulk.commit_group", cost=(20_000, 0))
def _commit(decoder: Decoder) -> Step:
    def step(machine: Machine) -> None:
        for kind in (_SOURCES, _STORES):
            machine.queue.commit(kind, machine.lanes, machine.everyone)

    return step


@decodes("cp.async.bulk.wait_group", cost=(40_000, 0))
def _wait(decoder: Decoder) -> Step:
    kinds = (_SOURCES,) if decoder.flag("read") else (_SOURCES, _STORES)
    allowed, line = constant(decoder.operands[0]), decoder.line

    def step(machine: Machine) -> None:
        for kind in kinds:
            machine.queue.wait(kind, machine.lanes, allowed, line)

    return step


@decodes("cp.async.bulk.prefetch")
def _prefetch(decoder: Decoder) -> Step:
    decoder.ignore("tensor", "1d", "2d", "3d", "4d", "5d", "tile", "L2", "global")
    return lambda machine: None


@decodes(
    "cp.async.bulk", "cp.reduce.async.bulk", "cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor", cost=(500_000, 0)
)
def _copy(decoder: Decoder) -> Step:
    target, source = state_space(decoder), state_space(decoder)
    operands = decoder.operands[:-1] if decoder.flag("L2::cache_hint") else decoder.operands
    decoder.async_widths = (PIECE,)
    if target == "global":
        decoder.one_of("bulk_group")
        return _store(decoder, operands)
    decoder.one_of(_SIGNALS)
    combine = combiner(decoder.one_of(*_OPERATIONS), decoder.kind()) if decoder.name.startswith("cp.reduce") else None
    mask = None
    if decoder.flag("multicast::cluster"):
        mask, operands = reader(operands[-1], "u16"), operands[:-1]
    destination = _Destination(decoder, target, operands[0], operands[-1], mask, combine)
    return (
        _load(decoder, operands, destination) if source == "global" else _between_blocks(decoder, operands, destination)
    )


def global_finder(decoder: Decoder, address: Operand, size: Operand, is_tensor: bool, verb: str) -> BoxFinder:
    """Return a function that yields the global memory of a copy, for each group of lanes that copy alike."""
    if is_tensor:
        return box_finder(decoder, address, verb)
    locate, nbytes = locator(decoder, address, "global", PIECE, PIECE, verb), reader(size, "u32")

    def find(machine: Machine) -> Iterator[Boxes]:
        for lanes, pieces in _by_size(machine, nbytes, decoder.line):
            for start in locate(machine, lanes):
                offsets = start.lanes.select(start.offset)[0][:, None] + pieces
                yield Boxes(start, offsets, np.full(offsets.shape, PIECE), min(start.region.itemsize, PIECE))

    return find


def _by_size(machine: Machine, size: Reader, line: int) -> Iterator[tuple[Lanes, Value]]:
    """Yield the lanes that copy each number of bytes, with the offsets of that many bytes' pieces."""
    sizes = size(machine.registers)
    for nbytes in np.unique(machine.lanes.select(sizes)[0]).tolist():
        lanes = machine.lanes.where(sizes == nbytes)
        assert lanes
        if nbytes % PIECE:
            raise fault(
                "misaligned",
                f"A bulk copy moves {nbytes:,} bytes, which is not a multiple of 16.",
                machine.site(line, lanes.first, "starts the copy"),
                advice="Its size counts bytes. Round it up if the arrays have room, or copy the rest with loads.",
            )
        if nbytes:  # no block has a MiB of shared memory, so that much is enough to find a larger size's fault
            yield lanes, np.arange(0, min(nbytes, 1 << 20), PIECE)


def _tile(machine: Machine, start: Access, pieces: int, verb: str, boxes: Boxes | None = None) -> Extent:
    """Return so many pieces of shared memory from `start` on. `boxes` is None for a copy with no tensor map."""
    lanes, region = start.lanes, start.region
    addresses = lanes.select(start.offset)[0][:, None] + region.address % (1 << 32)
    if boxes and (odd := addresses % _TILE_ALIGNMENT != 0).any():
        number = int(odd.argmax())
        raise fault(
            "misaligned",
            f"A tile in {name_region(region)} does not start at a multiple of 128 bytes, as a tensor copy needs.",
            machine.site(start.line, lanes.lane(number), f"{verb} it at shared address {addresses[number, 0]}"),
            advice="Declare the array with __align__(128), or with __align__(1024) if the map swizzles, "
            "and keep each tile's offset a multiple of that.",
        )
    places = boxes.places if boxes else PIECE * np.arange(pieces)
    offsets = swizzled(addresses + places, boxes.swizzle if boxes else 0) - region.address % (1 << 32)
    require_room(machine, start, offsets, verb)
    return Extent(start, offsets, boxes.swizzle, boxes.kind) if boxes and verb == "writes" else Extent(start, offsets)


class _Destination:
    """Shared memory that a copy fills, in one block or in several, and the mbarrier that it signals there."""

    def __init__(
        self,
        decoder: Decoder,
        space: str,
        address: Operand,
        barrier: Operand,
        mask: Reader | None,
        combine: Combine | None,
        width: int = PIECE,
    ) -> None:
        self._locate = locator(decoder, address, space, min(width, 4), width, "writes")
        self._group = 2 if decoder.choice("cta_group::1", "cta_group::2") == "cta_group::2" else 1
        reach = "cluster" if self._group == 2 else space
        self._locate_barrier = locator(decoder, barrier, reach, MBARRIER_BYTES, MBARRIER_BYTES, "uses")
        self._mask, self._combine, self._line = mask, combine, decoder.line

    def fill(
        self,
        machine: Machine,
        lanes: Lanes,
        data: Value,
        boxes: Boxes | None = None,
        source: Extent | None = None,
        loaded_bytes: int = 0,
    ) -> None:
        """Start the lanes' copies of (lanes, pieces, width) bytes. `boxes` are those of a tensor map."""
        nbytes = scalar(np.int64(data.shape[1] * boxes.piece_bytes if boxes else data[0].size))
        for start in self._targets(machine, lanes):
            own = lanes.positions_of(start.lanes)
            tile = _tile(machine, start, data.shape[1], "writes", boxes) if start.width == PIECE else Extent.of(start)
            reads = (Extent(replace(source.access, lanes=start.lanes), source.offsets[own]),) if source else ()
            copy = AsyncOperation("copy", self._line, start.lanes, "", reads, (tile,), advice=_WAIT_FOR_PHASE)
            copy.loaded_bytes, loaded_bytes = loaded_bytes, 0  # a multicast loads once
            copy.reduces = self._combine is not None
            barriers = list(machine.state(Mbarriers).find(self._barriers(machine, start)))
            for barrier, access in barriers:
                barrier.announce(access, nbytes, start.region.address + int(tile.offsets[0, 0]))
            machine.queue.start(copy)
            tile.store(data[own], self._combine)
            for barrier, access in barriers:
                machine.queue.signal(copy, access.lanes, barrier.agents[access.owner_rows()])
                barrier.deliver(access, nbytes)

    def _targets(self, machine: Machine, lanes: Lanes) -> Iterator[Access]:
        if not self._mask:
            yield from self._locate(machine, lanes)
            return
        for sending, owner in multicast_targets(machine, lanes, self._mask, self._line):
            yield from (replace(start, owner=owner) for start in self._locate(machine, sending))

    def _barriers(self, machine: Machine, start: Access) -> Iterator[Access]:
        """Yield the mbarriers of a copy: in the block that it fills or, with cta_group::2, in either of that pair."""
        batch, group = machine.batch, self._group
        filled = batch.row if start.owner is None else start.owner
        for access in self._locate_barrier(machine, start.lanes):
            named = batch.row if access.owner is None else access.owner
            if self._mask:
                access = replace(
                    access, owner=filled - filled % group + named % group if batch.cluster_size > 1 else None
                )
            elif named is not filled and (apart := access.lanes.on & (named // group != filled // group)).any():
                lane = first_lane(apart)
                blocks = [batch.block_name(int(batch.pick(each, lane))) for each in (filled, named)]
                raise fault(
                    "out_of_bounds",
                    "A copy fills the shared memory of one block, but signals an mbarrier of another.",
                    machine.site(self._line, lane, f"copies to {blocks[0]}, and signals {blocks[1]}"),
                    advice="Use an mbarrier of the block that gets the data. On a B200, a tensor copy with "
                    ".cta_group::2 may signal the other block of that pair.",
                )
            yield access


def _load(decoder: Decoder, operands: tuple[Operand, ...], destination: _Destination) -> Step:
    is_tensor, line = decoder.name.endswith("tensor"), decoder.line
    find = global_finder(decoder, operands[1], operands[2], is_tensor, "reads")

    def step(machine: Machine) -> None:
        for boxes in find(machine):
            before = machine.counts[line].global_load_bytes
            data = boxes.load(machine)
            loaded = machine.counts[line].global_load_bytes - before
            destination.fill(machine, boxes.lanes, data, boxes if is_tensor else None, loaded_bytes=loaded)

    return step


def _between_blocks(decoder: Decoder, operands: tuple[Operand, ...], destination: _Destination) -> Step:
    locate, size = locator(decoder, operands[1], "shared", 4, PIECE, "reads"), reader(operands[2], "u32")

    def step(machine: Machine) -> None:
        for lanes, pieces in _by_size(machine, size, decoder.line):
            for start in locate(machine, lanes):
                source = _tile(machine, start, len(pieces), "reads")
                destination.fill(machine, start.lanes, source.load(), source=source)

    return step


@decodes("st.async", "red.async", cost=(300_000, 0))
def _store_remotely(decoder: Decoder) -> Step:
    space, kind = state_space(decoder), decoder.kind()
    decoder.one_of(_SIGNALS)
    decoder.ignore("weak", "relaxed", "cluster", "v2", "v4")
    combine = combiner(decoder.one_of(*_OPERATIONS), kind) if decoder.name == "red.async" else None
    sources = [reader(item, kind) for item in items(decoder.operands[1])]
    width = len(sources) * DTYPES[kind].itemsize
    destination = _Destination(decoder, space, decoder.operands[0], decoder.operands[2], None, combine, width)
    decoder.async_widths = (width,)

    def step(machine: Machine) -> None:
        words = np.stack(machine.lanes.select(*(source(machine.registers) for source in sources)), axis=1)
        destination.fill(machine, machine.lanes, words.view(np.uint8)[:, None])

    return step


def _store(decoder: Decoder, operands: tuple[Operand, ...]) -> Step:
    is_tensor, line, operation, kind = decoder.name.endswith("tensor"), decoder.line, "", ""
    if decoder.name.startswith("cp.reduce"):
        operation, kind = decoder.one_of(*_OPERATIONS), "" if is_tensor else decoder.kind()
        decoder.flag("noftz")
    find = global_finder(decoder, operands[0], operands[-1], is_tensor, "writes")
    locate = locator(decoder, operands[1], "shared", 4, PIECE, "reads")

    def step(machine: Machine) -> None:
        for boxes in find(machine):
            for start in locate(machine, boxes.lanes):
                own = boxes.lanes.positions_of(start.lanes)
                part = replace(boxes, start=replace(boxes.start, lanes=start.lanes))
                part = replace(part, offsets=boxes.offsets[own], inside=boxes.inside[own])
                tile = _tile(machine, start, part.offsets.shape[1], "reads", boxes if is_tensor else None)
                machine.queue.start(
                    AsyncOperation("copy", line, start.lanes, _SOURCES, (tile,), advice=_WAIT_FOR_GROUP)
                )
                parts = list(part.parts(machine, "writes"))
                combine = combiner(operation, kind or boxes.kind, boxes.flushes) if operation else None
                store = BulkStore("copy", line, start.lanes, _STORES, targets=[access for access, _ in parts])
                store.effect = partial(_land, machine, start.lanes, parts, tile.load(), operation, combine)
                machine.queue.start(store)

    return step


def _land(
    machine: Machine,
    issuers: Lanes,
    parts: list[tuple[Access, slice]],
    data: Value,
    operation: str,
    combine: Combine | None,
    lanes: Lanes,
) -> None:
    landing = issuers.select(lanes.on)[0][:, None]
    for access, span in parts:
        if pieces := access.lanes.where(landing):
            if combine:
                reduce_part(machine, replace(access, lanes=pieces), data[..., span], operation, combine)
            else:
                store_part(machine, replace(access, lanes=pieces), data[..., span])
