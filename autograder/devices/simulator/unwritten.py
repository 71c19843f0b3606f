"""Finds reads of shared memory that nothing wrote, but only those whose value reaches global memory.

The compiler may load what it never uses, so a read alone proves nothing. Shared memory starts as a NaN. A load
that meets it returns a NaN whose payload names the load, and floating-point arithmetic hands that payload on.
Where the payload is lost, as in integer arithmetic or fmaxf, `undefined` finds out whether the value mattered.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.lanes import first_lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.mbarriers import PARITY_ADVICE, Mbarriers
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access, name_element, name_region
from autograder.devices.simulator.undefined import UNWRITTEN
from autograder.devices.simulator.values import POISON, UNSIGNED, Value, bits_of, integer
from autograder.findings import AnswerError, Site, fault

_UNWRITTEN = np.uint32(POISON & 0xFFFFFFFF)
_FIRST_TAG = 0x7FFD7D00  # both halves are NaNs too
_MAX_TAGS = 256


class UnwrittenReads(Observer):
    def __init__(self, machine: Machine) -> None:
        self._machine, self._undefined = machine, machine.undefined
        self._tags: dict[tuple[int, int], int] = {}  # by line and region
        self._faults: list[AnswerError] = []

    def on_load(self, access: Access, values: list[Value]) -> None:
        if access.region.space == "shared":
            values[:] = self._marked(access, values)

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        if access.region.space == "global":
            self._check_stored(access, values)

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        if access.region.space != "shared":
            self._check_stored(access, operands[-1:])
        elif operation != "exch":
            self._check_updated(access)

    def on_async_start(self, operation: AsyncOperation) -> None:
        for extent in operation.reads if UNWRITTEN not in self._undefined.faults else ():
            if (found := extent.load().view(np.uint32) == _UNWRITTEN).any():
                number, piece, word = np.unravel_index(found.argmax(), found.shape)
                access = replace(extent.access, offset=extent.offsets[number, piece])
                unwritten = access.lanes.at([int(number)]).on
                self._undefined.note(UNWRITTEN, partial(self._fault, access, unwritten, int(word), "reads"))

    def _marked(self, access: Access, values: list[Value]) -> list[Value]:
        """Return the values of a shared load, with a tag in place of each unwritten word."""
        itemsize = values[0].itemsize
        if itemsize == _UNWRITTEN.itemsize:
            return [self._mark(access, value, element) for element, value in enumerate(values)]
        if itemsize > 1 and UNWRITTEN not in self._undefined.faults:  # one byte of it is too common in data
            for element, value in enumerate(values):
                found = bits_of(value) == integer(POISON, UNSIGNED[itemsize])
                if found.any() and (unwritten := access.lanes.on & found).any():
                    self._undefined.note(UNWRITTEN, partial(self._fault, access, unwritten, element, "reads", itemsize))
        return values

    def _check_stored(self, access: Access, values: Sequence[Value]) -> None:
        """Raise the fault of any tag that is about to be written to global memory."""
        if not self._faults or not values or values[0].itemsize != _UNWRITTEN.itemsize:
            return
        for value in values:
            tag = (bits_of(value) & 0x7FFFFFFF) - np.uint32(_FIRST_TAG)
            if (tagged := access.lanes.on & (tag < len(self._faults))).any():
                raise self._faults[access.lanes.batch.pick(tag, first_lane(tagged))]

    def _check_updated(self, access: Access) -> None:
        """Raise a fault if an atomic combines with an unwritten word, which it is certain to use."""
        if access.width == _UNWRITTEN.itemsize:
            (held,) = access.load(_UNWRITTEN.dtype)
            if (unwritten := access.lanes.on & (held == _UNWRITTEN)).any():
                raise self._fault(access, unwritten, 0, "updates")

    def _mark(self, access: Access, value: Value, element: int) -> Value:
        found = bits_of(value) == _UNWRITTEN
        if not found.any() or not (unwritten := access.lanes.on & found).any():
            return value
        key = (access.line, access.region.address)
        if key not in self._tags:
            if len(self._faults) == _MAX_TAGS:
                return value
            self._tags[key] = _FIRST_TAG + len(self._faults)
            self._faults.append(self._fault(access, unwritten, element, "reads"))
            self._undefined.note(UNWRITTEN, lambda: self._faults[-1])
        return np.where(found, np.uint32(self._tags[key]), bits_of(value)).view(value.dtype)

    def _fault(self, access: Access, unwritten: Value, element: int, verb: str, itemsize: int = 4) -> AnswerError:
        batch, lane = access.lanes.batch, first_lane(unwritten)
        offset = int(batch.pick(access.offset, lane)) + element * itemsize
        note = f"{batch.name(lane)} {verb} {name_element(access.region, offset, itemsize)}"
        sites = [Site(part=batch.launch.kernel.part, line=access.line, note=note)]
        advice = (
            "Check the index. Shared memory does not start at 0, so write every element that will be read, "
            "also in threads that have no data."
        )
        waits = self._machine.state(Mbarriers).last_waits(lane)
        if waits and (stale := waits.stale(lane, even_the_first=True)):
            sites, advice = [*sites, stale], f"Check which phase that wait names. {PARITY_ADVICE}"
        message = f"Your result depends on a part of {name_region(access.region)} that no thread has written yet."
        return fault("unwritten_shared", message, *sites, advice=advice)
