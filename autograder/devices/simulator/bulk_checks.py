"""Finds a bulk copy that overruns its array, a read of what one may still be storing, and an unfenced tensor map."""

from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import PIECE, AsyncOperation, BulkStore
from autograder.devices.simulator.lanes import Lanes, first_lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access, name_region
from autograder.devices.simulator.values import Value
from autograder.findings import AnswerError, fault


def require_room(machine: Machine, start: Access, offsets: Value, verb: str) -> None:
    """Raise a fault if a copy leaves its array in shared memory. `offsets` has a row of pieces for each lane."""
    region = start.region
    if (outside := (offsets < 0) | (offsets > region.nbytes - PIECE)).any():
        lane = start.lanes.lane(first_lane(outside)[0])
        first = int(machine.batch.pick(start.offset, lane))
        note = f"starts a copy of {offsets.shape[1] * PIECE:,} bytes at byte {first:,} of it"
        declared = "`shared_mem=`, which counts bytes" if region.is_dynamic else "the array"
        raise fault(
            "out_of_bounds",
            f"A copy {verb} past the end of {name_region(region)}, which has {region.nbytes:,} bytes.",
            machine.site(start.line, lane, note),
            advice=f"Check where the copy starts, and its size or its tensor map's box, against {declared}.",
        )


class StoresInFlight(Observer):
    def __init__(self, machine: Machine) -> None:
        self._undefined = machine.undefined
        self._lines: dict[int, Value] = {}  # by an array's address: for each piece, the line of a store in flight, or 0

    def on_async_start(self, operation: AsyncOperation) -> None:
        for target in operation.targets if isinstance(operation, BulkStore) else ():
            if target.region.address not in self._lines:
                self._lines[target.region.address] = np.zeros(target.region.nbytes // PIECE + 1, np.int32)
            self._lines[target.region.address][target.offset[target.lanes.on] // PIECE] = operation.line

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        for target in operation.targets if isinstance(operation, BulkStore) else ():
            landed = target.lanes.on & operation.lanes.select(lanes.on)[0][:, None]
            self._lines[target.region.address][target.offset[landed] // PIECE] = 0

    def on_load(self, access: Access, values: list[Value]) -> None:
        if (table := self._lines.get(access.region.address)) is not None:
            lines = table.take(access.offset // PIECE) * access.lanes.on
            if lines.any():
                self._undefined.note_race(access, lines != 0, partial(_early_read, access, lines))


def _early_read(access: Access, lines: Value) -> AnswerError:
    batch, lane = access.lanes.batch, first_lane(lines != 0)
    return fault(
        "race",
        f"A thread reads a part of {name_region(access.region)} that a bulk copy may still be writing.",
        batch.site(access.line, f"{batch.name(lane)} reads {access.element_name(lane, access.width)}"),
        batch.site(int(lines[lane]), "this copy writes it, and no wait so far covers its writing"),
        advice="Commit the copy, and wait with cp.async.bulk.wait_group. With `.read` that waits only until the copy "
        "has read its source. Another thread needs a barrier after the wait.",
    )


class UnfencedMaps(Observer):
    """A map that a kernel writes needs a release fence, and then an acquire fence that names it."""

    def __init__(self) -> None:
        self._written: dict[int, int] = {}  # the line that last wrote each map, by its address
        self._released = set[int]()

    def on_tensor_map(self, action: str, access: Access | None) -> None:
        if access is None:
            self._released.update(self._written)
            return
        if action == "use" and not self._written:
            return
        addresses = (access.lanes.select(access.offset)[0] + access.region.address).tolist()
        if action == "write":
            self._written.update(dict.fromkeys(addresses, access.line))
            self._released.difference_update(addresses)
        elif action == "release":
            self._released.update(addresses)
        elif action == "acquire":
            for address in self._released.intersection(addresses):
                self._written.pop(address, None)
        elif unfenced := [number for number, address in enumerate(addresses) if address in self._written]:
            batch, address = access.lanes.batch, addresses[unfenced[0]]
            missing = "acquire" if address in self._released else "release"
            raise fault(
                "race",
                "A copy may see a tensor map as it was before this kernel wrote it.",
                batch.site(access.line, f"{batch.name(access.lanes.lane(unfenced[0]))} starts a copy with the map"),
                batch.site(self._written[address], f"it is written here, with no {missing} fence afterwards"),
                advice="After the last change, run `fence.proxy.tensormap::generic.release.gpu`, and before the first "
                "copy `fence.proxy.tensormap::generic.acquire.gpu [map], 128`.",
            )
