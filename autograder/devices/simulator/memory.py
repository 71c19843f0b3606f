"""From the addresses that lanes compute to checked accesses of buffers and variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograder.devices.simulator.lanes import Batch, Lane, Lanes, first_lane
from autograder.devices.simulator.layout import (
    NARROW_SLOT_BITS,
    RANK_SHIFT,
    SHARED_SLOT,
    SLOT_BITS,
    WINDOWS,
    Region,
    slot_of,
)
from autograder.devices.simulator.storage import Access, Storage, element_size, name_element, name_region
from autograder.devices.simulator.values import POISON, WARP, Value, bits_of
from autograder.findings import AnswerError, Site, Stray, fault

_MAX_STRING = 4096
_NARROW = {**WINDOWS, "cluster": WINDOWS["shared"]}
_REACH = 1 << (NARROW_SLOT_BITS - 1)  # an address further than this from a shared or local array is not that array's


@dataclass(frozen=True)
class Reference:
    """What an instruction asks of memory, apart from the addresses."""

    space: str  # "shared", "cluster" or "local" for the 32-bit addresses of those spaces; anything else is generic
    displacement: int
    itemsize: int
    width: int
    verb: str  # reads, writes or updates
    line: int
    arrays: tuple[int, ...] = ()  # the shared arrays that it may reach, by their numbers; none for all
    semantics: str = ""


class AddressSpace:
    def __init__(
        self,
        batch: Batch,
        regions: Mapping[int, tuple[Region, Storage | None]],
        shared: Sequence[Region],
        row_bytes: Mapping[str, int],
        leftovers: int,
    ) -> None:
        self._batch = batch
        self._regions = regions  # by slot; local variables have no storage until a batch touches them
        self.shared = shared
        self._row_bytes = row_bytes
        self._leftovers = leftovers  # the 8 bytes that fill shared memory at first
        self._private: dict[str, Storage] = {}

    def access(self, reference: Reference, base: Value, lanes: Lanes) -> list[Access]:
        """Return one checked access for each region that the lanes reach, which is nearly always one."""
        if self._batch.cluster_size > 1 and reference.space in ("shared", "cluster", "generic"):
            return self._in_cluster(reference, base, lanes)
        return self._locate(reference, base, lanes)

    def access_near(self, anchor: Value, reference: Reference, base: Value, lanes: Lanes) -> list[Access]:
        """Like `access`, but a lane whose `anchor` points into a shared array, or to its end, must stay in that one."""
        accesses, rest = list[Access](), lanes
        if lanes.where(anchor >> SLOT_BITS == SHARED_SLOT):
            own = anchor & ~np.uint64(0xFF << RANK_SHIFT)
            for number, array in enumerate(self.shared):
                if part := rest.where(inside := own - np.uint64(array.address) <= array.nbytes):
                    accesses += self.access(replace(reference, arrays=(number,)), base, part)
                    if not (others := rest.where(~inside)):
                        return accesses
                    rest = others
        return accesses + self.access(reference, base, rest)

    def require_inside(self, reference: Reference, access: Access, offsets: Value, lanes: Lanes) -> None:
        """Check further pieces of an access's region: `offsets` has a row of them for each of the lanes."""
        if (outside := (offsets < 0) | (offsets > access.region.nbytes - reference.width)).any():
            number, piece = first_lane(outside)
            raise self._bad_offset(reference, access.region, int(offsets[number, piece]), lanes.lane(number))

    def _in_cluster(self, reference: Reference, base: Value, lanes: Lanes) -> list[Access]:
        """Take the rank out of any shared addresses, and note whose memory they reach."""
        batch = self._batch
        if reference.space not in _NARROW:
            in_shared = base >> SLOT_BITS == SHARED_SLOT
            if not (sharing := lanes.where(in_shared)):
                return self._locate(reference, base, lanes)
            if sharing is not lanes and (others := lanes.where(~in_shared)):
                return self._in_cluster(reference, base, sharing) + self._locate(reference, base, others)
        rank = batch.rank
        if reference.space != "shared":
            rank = (base.astype(np.uint32) + (1 << RANK_SHIFT - 1) >> RANK_SHIFT).astype(np.int64)
            if (absent := lanes.on & (rank >= batch.cluster_size)).any():
                raise self._absent_block(reference, first_lane(absent), int(batch.pick(rank, first_lane(absent))))
        local = base - (rank << RANK_SHIFT).astype(base.dtype)
        if local.ndim and (local == local[:1]).all():
            local = local[:1] if local.shape[1] > 1 else local[0, 0]
        accesses = self._locate(reference, local, lanes)
        if rank is not batch.rank and (is_remote := lanes.on & (rank != batch.rank)).any():
            for access in accesses:
                access.owner = np.where(is_remote, batch.row - batch.rank + rank, batch.row)
        return accesses

    def _locate(self, reference: Reference, base: Value, lanes: Lanes) -> list[Access]:
        window = _NARROW.get(reference.space, 0)
        modulus = 1 << (32 if window else 64)
        first = int(self._batch.pick(base, lanes.first) if base.ndim else base)
        address = (first + reference.displacement) % modulus
        if window:
            address += window - (modulus if window == WINDOWS["shared"] and address >> 31 else 0)
        found = self._regions.get(address >> SLOT_BITS)  # the common case, at once
        region, storage = (found[0], found[1]) if found and found[1] else self._region(reference, address, lanes.first)
        offset = address - region.address
        if not 0 <= offset <= region.nbytes - reference.width or offset % reference.width:
            signed = (base.astype(np.uint64) - np.uint64((first - offset) % modulus)).astype("i4" if window else "i8")
            raise self._bad_offset(reference, region, offset, lanes.first, self._warp(signed, lanes, lanes.first))
        if not base.ndim:
            uniform: Any = np.int64(offset)
            return [Access(region, storage, uniform, reference.width, lanes, reference.line, reference.semantics)]

        base = base.astype(np.uint32, copy=False) if window else base.astype(np.uint64, copy=False)
        offsets = base - base.dtype.type((first - offset) % modulus)  # unsigned, so a negative one is huge
        if not lanes.full:
            np.copyto(offsets, base.dtype.type(offset), where=~lanes.narrowed_to(offsets.shape))
        # The union of all bits bounds every offset from above, which often saves the search for the largest.
        union, last = int(np.bitwise_or.reduce(offsets, axis=None)), region.nbytes - reference.width
        if union % reference.width or (union > last and int(offsets.max()) > last):
            return self._split(reference, base, lanes, region, offsets)
        signed = offsets.astype(np.int64) if window else offsets.view(np.int64)
        return [Access(region, storage, signed, reference.width, lanes, reference.line, reference.semantics)]

    def peek(self, address: int, nbytes: int, lane: Lane, line: int) -> bytes:
        """Return what one lane would read at a generic address, cut short at the end of the region."""
        reference = Reference("generic", 0, 1, 1, "reads", line)
        if address >> SLOT_BITS == SHARED_SLOT:
            address -= int(self._batch.pick(self._batch.rank, lane)) << RANK_SHIFT
        region, storage = self._region(reference, address, lane)
        offset = address - region.address
        if not 0 <= offset < region.nbytes:
            raise self._bad_offset(reference, region, offset, lane)
        row = 0 if storage.row_starts is None else int(self._batch.pick(storage.row_starts, lane))
        start = (row + region.start + offset) % len(storage.data)
        return storage.data[start : start + min(nbytes, region.nbytes - offset)].tobytes()

    def string(self, address: int, lane: Lane, line: int) -> str:
        return self.peek(address, _MAX_STRING, lane, line).partition(b"\0")[0].decode(errors="replace")

    def _region(self, reference: Reference, address: int, lane: Lane) -> tuple[Region, Storage]:
        """Return the region in or near which a generic address lies."""
        slot = slot_of(address)
        if slot == SHARED_SLOT and self.shared:
            arrays = self._candidates(reference)
            region = arrays[0] if len(arrays) == 1 else min(arrays, key=lambda array: _distance(array, address))
            if abs(address - region.address) < _REACH:
                return region, self.storage("shared")
        elif found := self._regions.get(slot):
            return found[0], found[1] or self.storage(found[0].space)
        raise self._stray(reference, lane)

    def _candidates(self, reference: Reference) -> Sequence[Region]:
        return [self.shared[number] for number in reference.arrays] or self.shared

    def storage(self, space: str) -> Storage:
        if space not in self._private:
            rows = (self._batch.rows, 1) if space == "shared" else self._batch.shape
            poison = self._leftovers if space == "shared" else POISON
            self._private[space] = Storage.poisoned(rows, self._row_bytes[space], poison)
            for region in self.shared if space == "shared" else ():
                if region.is_zeroed:
                    self._private[space].data.reshape(rows[0], -1)[:, region.start :][:, : region.nbytes] = 0
        return self._private[space]

    def _split(self, reference: Reference, base: Value, lanes: Lanes, region: Region, offsets: Value) -> list[Access]:
        """Raise the fault of a lane that is near `region` but not validly in it, or locate the far lanes separately."""
        signed = offsets.view(f"i{offsets.itemsize}")
        reach = _REACH if region.space in WINDOWS else 1 << 42
        near = (signed >= -reach) & (signed < reach)
        for other in self._candidates(reference) if region.space == "shared" else ():
            if other is not region:  # the nearer array gets the lanes between the two
                near = near & (
                    _distance(region, signed + np.int64(region.address))
                    <= _distance(other, signed + np.int64(region.address))
                )
        bad = lanes.on & near & ((offsets > region.nbytes - reference.width) | (offsets % reference.width != 0))
        if bad.any():
            lane = first_lane(bad)
            warp = self._warp(signed, lanes.where(near) or lanes, lane)
            raise self._bad_offset(reference, region, int(self._batch.pick(signed, lane)), lane, warp)
        groups = [group for group in (lanes.where(near), lanes.where(~near)) if group]
        return [access for group in groups for access in self._locate(reference, bits_of(base), group)]

    def _site(self, reference: Reference, lane: Lane, target: str) -> Site:
        note = f"{self._batch.name(lane)} {reference.verb} {target}"
        return Site(part=self._batch.launch.kernel.part, line=reference.line, note=note)

    @property
    def _actor(self) -> str:
        return "A program" if self._batch.launch.kernel.part == "python" else "A thread"

    def _stray(self, reference: Reference, lane: Lane) -> AnswerError:
        return fault(
            "out_of_bounds",
            f"{self._actor} {reference.verb} memory that belongs to none of your arrays.",
            self._site(reference, lane, "an address far from every array"),
            advice="Check that the pointer is set, and that every variable in the index has a value.",
        )

    def _absent_block(self, reference: Reference, lane: Lane, rank: int) -> AnswerError:
        return fault(
            "out_of_bounds",
            f"{self._actor} {reference.verb} the shared memory of a block that its cluster does not have.",
            self._site(reference, lane, f"the memory of rank {rank}, in a cluster of {self._batch.cluster_size}"),
            advice="Check the rank that the address was mapped to, and the size of the cluster in the launch.",
        )

    def _warp(self, offsets: Value, lanes: Lanes, lane: Lane) -> list[int | None]:
        """Return the offset of each lane in one lane's warp, or None where it takes no part."""
        mates = [(lane[0], lane[1] - lane[1] % WARP + each) for each in range(WARP)]
        return [int(self._batch.pick(offsets, mate)) if self._batch.pick(lanes.on, mate) else None for mate in mates]

    def _bad_offset(
        self, reference: Reference, region: Region, offset: int, lane: Lane, warp: Sequence[int | None] = ()
    ) -> AnswerError:
        name, itemsize = name_region(region), element_size(region, reference.itemsize)
        target = name_element(region, offset, reference.itemsize)
        if reference.width > itemsize:
            target = f"{reference.width // itemsize} elements at once, starting at {target}"
        site = self._site(reference, lane, target)
        if 0 <= offset <= region.nbytes - reference.width:
            return fault(
                "misaligned",
                f"{self._actor} {reference.verb} {reference.width} bytes at once from byte {offset} of {name}, "
                f"which is not a multiple of {reference.width}.",
                site,
                advice="Use the wide access only where the address is a multiple of its size, "
                "and handle the other elements one at a time.",
            )
        length = region.nbytes // itemsize
        side = "before the start" if offset < 0 else "past the end"
        size = "" if region.space == "local" else f", which has {length} element{'' if length == 1 else 's'}"
        if size and not region.is_buffer and reference.width > itemsize > 1:  # PTX has lost the declared type
            size += f" of {itemsize} bytes"
        message = f"{self._actor} {reference.verb} {side} of {name}{size}."
        indices = tuple(None if each is None else each // itemsize for each in warp)
        stray = Stray(array=name, length=length, width=max(reference.width // itemsize, 1), indices=indices)
        return fault("out_of_bounds", message, site, advice=self._advice(region, offset), stray=stray if size else None)

    def _advice(self, region: Region, offset: int) -> str:
        if self._batch.launch.kernel.part == "python":
            return "Check the offsets, and give the load or store a `mask` that turns off those outside the array."
        if region.is_dynamic:
            return f"The launch gives it {region.nbytes} bytes: check the index, and that `shared_mem=` counts bytes."
        if offset < 0:
            return "Check the index for a subtraction that goes below 0 or a product that overflows an int."
        if region.is_buffer:
            return "Check the index, and skip the access in threads whose index lies outside the array."
        return "Check the index against the size that you declared, and that size against the block's."


def _distance(region: Region, address: Any) -> Any:
    """Return how many bytes an address, or each of many, lies outside a region; 0 or less if it is inside."""
    return np.maximum(region.address - address, address - region.address - region.nbytes + 1)
