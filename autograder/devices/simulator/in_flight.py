"""Finds accesses to shared memory that a cp.async is still filling.

A copy leaves a marker in its destination until it lands. Only an access that meets the marker is compared with the
copies in flight, so a correct pipeline pays for little more than one comparison.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation, ThreadCopy
from autograder.devices.simulator.lanes import Lane, Lanes, first_lane
from autograder.devices.simulator.machine import Cost, Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Access, Storage, name_element, name_region
from autograder.devices.simulator.values import Value, bits_of, scalar
from autograder.findings import AnswerError, Site, fault

MARKER = scalar(np.uint32(0x7FFE7FFE))  # a NaN, but not that of unwritten memory
_CLASH = np.uint32(0x7FFC7FFC)
_WORD = MARKER.itemsize
_SEARCH: Cost = (50_000, 30)
KIND = "cp.async"  # of their commit groups


class CopiesInFlight(Observer):
    """Holds back each cp.async until it is waited for. `RaceDetector` then takes it for a write."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._pending = machine.queue.pending[KIND]
        self._overlap = False  # some destination has had two copies in flight at once
        self._clash: tuple[Site, Site] | None = None  # the first two of those that carried different data

    def on_load(self, access: Access, values: list[Value]) -> None:
        self._require_landed(access, "reads", values)

    def before_store(self, access: Access, values: Sequence[Value]) -> None:
        self._require_landed(access, "writes")

    def on_atomic(self, access: Access, operation: str, operands: Sequence[Value]) -> None:
        self._require_landed(access, "updates")

    def on_async_start(self, operation: AsyncOperation) -> None:
        if isinstance(operation, ThreadCopy):
            self._start(operation)
        for verb, extents in (("reads", operation.reads), ("writes", operation.writes)) if self._pending else ():
            for extent in extents:
                if extent.access.region.space == "shared":
                    for access in extent.pieces((extent.load().view(MARKER.dtype) == MARKER).any(axis=2)):
                        self._require_landed(access, verb)

    def on_async_wait(self, operation: AsyncOperation, lanes: Lanes, line: int) -> None:
        """Put the marker back where one copy has landed and another is still on its way to the same place."""
        for copy, target in self._in_flight() if self._overlap else ():
            target.store([MARKER] * len(copy.words))

    def _start(self, copy: ThreadCopy) -> None:
        """Hold a copy back. Where one in flight brings other data to the same place, this one delivers _CLASH."""
        access, words = copy.destination, list(copy.words)
        for number, held in enumerate(access.load(MARKER.dtype) if self._pending else ()):
            for earlier, target, hit in self._copies_to(access, number, held):
                self._overlap = True
                delivered = _delivered(target, earlier.words, access.index(_WORD) + number)
                if (differs := hit & (delivered != words[number])).any():
                    words[number] = np.where(differs, _CLASH, words[number])
                    self._clash = self._clash or (
                        _site(access, first_lane(differs), "starts a copy into it"),
                        access.lanes.batch.site(earlier.line, "while this one is in flight"),
                    )
        copy.words, copy.is_deferred = words, True

    def _in_flight(self) -> Iterator[tuple[ThreadCopy, Access]]:
        """Yield each copy with the part of its destination that has yet to land."""
        for copy in self._pending:
            assert isinstance(copy, ThreadCopy) and copy.unfinished
            if lanes := copy.unfinished.where(~copy.landed):
                yield copy, replace(copy.destination, lanes=lanes)

    def _require_landed(self, access: Access, verb: str, loaded: Sequence[Value] = ()) -> None:
        """Raise a fault if the access touches the destination of a copy. `loaded` is what it read, if at hand."""
        if access.region.space != "shared" or not (self._pending or self._clash):
            return
        words = access if access.width >= _WORD else replace(access, width=_WORD)
        for number, held in enumerate(loaded if loaded and loaded[0].itemsize == _WORD else words.load(MARKER.dtype)):
            for copy, target, hit in self._copies_to(words, number, held):
                lane = first_lane(hit)
                place = access.lanes.batch.pick(words.index(_WORD), lane) + number
                copier = first_lane(target.lanes.on & (target.index(target.width) == place // (target.width // _WORD)))
                raise _fault(access, verb, lane, number * _WORD, copy, copier)
            if self._clash and verb != "writes" and (hit := access.lanes.on & (bits_of(held) == _CLASH)).any():
                raise fault(
                    "race",
                    f"Two asynchronous copies race on {name_region(access.region)}: either may land last.",
                    _site(access, first_lane(hit), f"{verb} {access.element_name(first_lane(hit), _WORD)}"),
                    *self._clash,
                    advice="Give each copy in flight a buffer of its own, or wait for one before you start the next.",
                )

    def _copies_to(self, access: Access, word: int, held: Value) -> Iterator[tuple[ThreadCopy, Access, Value]]:
        """Yield the copies on their way to one word of an access, each with its target and the lanes that meet it."""
        marked = bits_of(held) == MARKER
        if not marked.any() or not (suspects := access.lanes.where(marked)):
            return
        place = access.index(_WORD) + word
        for copy, target in self._in_flight():
            self._machine.charge(_SEARCH, access.lanes.batch.rows * access.lanes.batch.width)
            (starts,) = target.lanes.select(target.index(target.width))  # a copy is aligned to its size
            if (hit := suspects.on & np.isin(place // (target.width // _WORD), starts)).any():
                yield copy, target, hit


def _delivered(target: Access, words: Sequence[Value], places: Value) -> Value:
    """Return the words that a copy brings to these places, and 0 where it brings none."""
    scratch = Storage(np.zeros_like(target.storage.data), target.storage.row_starts)
    replace(target, storage=scratch).store(words)
    return scratch.view(MARKER.dtype).take(places)


def _site(access: Access, lane: Lane, what: str) -> Site:
    return access.lanes.batch.site(access.line, f"{access.lanes.batch.name(lane)} {what}")


def _fault(access: Access, verb: str, lane: Lane, skipped: int, copy: ThreadCopy, copier: Lane) -> AnswerError:
    batch = access.lanes.batch
    element = name_element(access.region, int(batch.pick(access.offset, lane)) + skipped, min(access.width, _WORD))
    notes = [
        (access.line, f"{batch.name(lane)} {verb} {element}"),
        (copy.destination.line, f"{batch.thread_name(copier[1])} started the copy into it, which is still in flight"),
    ]
    advice = "Commit the copy, and wait for it with __pipeline_wait_prior or cp.async.wait_group before this access."
    if (wait := copy.missed_by) and batch.pick(wait.lanes.on, copier):
        newer = int(batch.pick(wait.committed - copy.group, copier)) - 1
        if newer < 0:
            notes.append((wait.line, "this wait misses it, because it was not yet committed"))
            advice = "Call __pipeline_commit() or cp.async.commit_group between the copy and the wait."
        else:
            groups = "group" if wait.allowed == 1 else f"{wait.allowed} groups"
            notes.append((wait.line, f"this wait leaves the newest {groups} in flight, and so misses it"))
            advice = (
                f"To cover the copy, the wait's count can be at most {newer} here: the number of groups committed "
                "after the copy's own. In a pass that copies nothing, commit an empty group to keep that number."
            )
    if copier[1] != lane[1]:
        advice += " A wait covers only the thread's own copies, so __syncthreads() must follow it."
    return fault(
        "race" if verb == "writes" else "unwritten_shared",
        f"A thread {verb} a part of {name_region(access.region)} before the wait for the asynchronous copy into it.",
        *(Site(part=batch.launch.kernel.part, line=line, note=note) for line, note in notes),
        advice=advice,
    )
