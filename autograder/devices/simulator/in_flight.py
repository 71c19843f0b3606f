"""Finds accesses to shared memory that a cp.async is still filling.

A copy leaves a marker in its destination until it lands. Only an access that meets the marker is compared with the
copies in flight, so a correct pipeline pays for little more than one comparison.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autograder.devices.simulator.lanes import Lane, first_lane
from autograder.devices.simulator.storage import Access, Storage, name_element, name_region
from autograder.devices.simulator.values import Value, bits_of
from autograder.findings import AnswerError, Site, fault
from autograder.plan import Part

MARKER = np.uint32(0x7FFE7FFE)  # a NaN, but not that of unwritten memory
_CLASH = np.uint32(0x7FFC7FFC)
_WORD = MARKER.itemsize


@dataclass(frozen=True)
class Wait:
    line: int
    allowed: int  # how many of the newest groups it leaves in flight
    committed: Value  # how many groups each thread had committed by then


@dataclass(frozen=True)
class PendingCopy:
    """A cp.async whose data has not yet arrived."""

    destination: Access
    values: list[Value]
    group: Value  # how many groups each thread had committed when it started the copy
    missed_by: Wait | None = None  # the latest wait that left it in flight
    was_missed: Value = np.False_  # the threads that have run such a wait


class CopiesInFlight:
    def __init__(self) -> None:
        self.pending: list[PendingCopy] = []
        self.overlap = False  # some destination has had two copies in flight at once
        self.clash: tuple[Site, Site] | None = None  # the first two of those that carried different data

    def start(self, copy: PendingCopy, charge: Callable[[int], None]) -> None:
        """Two copies to one place can land in either order, so where they differ, the later one delivers _CLASH."""
        access, values = copy.destination, list(copy.values)
        for number, held in enumerate(access.load(MARKER.dtype) if self.pending else ()):
            for earlier, hit in self._copies_to(access, number, held, charge):
                self.overlap = True
                if (differs := hit & (_delivered(earlier, access.index(_WORD) + number) != values[number])).any():
                    values[number] = np.where(differs, _CLASH, values[number])
                    self.clash = self.clash or (
                        _site(access, first_lane(differs), "starts a copy into it"),
                        Site(part=_part(access), line=earlier.destination.line, note="while this one is in flight"),
                    )
        self.pending.append(replace(copy, values=values))

    def mark_again(self) -> None:
        """A copy that lands replaces the marker, though another may still be on its way to the same place."""
        for copy in self.pending if self.overlap else ():
            copy.destination.store([MARKER] * len(copy.values))

    def require_landed(self, access: Access, verb: str, loaded: Sequence[Value], charge: Callable[[int], None]) -> None:
        """Raise a fault if the access touches the destination of a copy. `loaded` is what it read, if at hand."""
        words = access if access.width >= _WORD else replace(access, width=_WORD)
        for number, held in enumerate(loaded if loaded and loaded[0].itemsize == _WORD else words.load(MARKER.dtype)):
            for copy, hit in self._copies_to(words, number, held, charge):
                lane, target = first_lane(hit), copy.destination
                place = access.lanes.batch.pick(words.index(_WORD), lane) + number
                copier = first_lane(target.lanes.on & (target.index(target.width) == place // (target.width // _WORD)))
                raise _fault(access, verb, lane, number * _WORD, copy, copier)
            if self.clash and verb != "writes" and (hit := access.lanes.on & (bits_of(held) == _CLASH)).any():
                raise fault(
                    "race",
                    f"Two asynchronous copies race on {name_region(access.region)}: either may land last.",
                    _site(access, first_lane(hit), f"{verb} {access.element_name(first_lane(hit), _WORD)}"),
                    *self.clash,
                    advice="Give each copy in flight a buffer of its own, or wait for one before you start the next.",
                )

    def _copies_to(
        self, access: Access, word: int, held: Value, charge: Callable[[int], None]
    ) -> Iterator[tuple[PendingCopy, Value]]:
        """The copies on their way to one word of an access, each with the lanes that meet it."""
        marked = bits_of(held) == MARKER
        if not marked.any() or not (suspects := access.lanes.where(marked)):
            return
        place = access.index(_WORD) + word
        for copy in self.pending:
            charge(access.lanes.batch.rows * access.lanes.batch.width)
            target = copy.destination
            (starts,) = target.lanes.select(target.index(target.width))  # a copy is aligned to its size
            if (hit := suspects.on & np.isin(place // (target.width // _WORD), starts)).any():
                yield copy, hit


def _delivered(copy: PendingCopy, places: Value) -> Value:
    """The words that a copy brings to these places, and 0 where it brings none."""
    target = copy.destination
    scratch = Storage(np.zeros_like(target.storage.data), target.storage.row_starts)
    replace(target, storage=scratch).store(copy.values)
    return scratch.view(MARKER.dtype).take(places)


def _part(access: Access) -> Part:
    return access.lanes.batch.launch.kernel.part


def _site(access: Access, lane: Lane, what: str) -> Site:
    return Site(part=_part(access), line=access.line, note=f"{access.lanes.batch.name(lane)} {what}")


def _fault(access: Access, verb: str, lane: Lane, skipped: int, copy: PendingCopy, copier: Lane) -> AnswerError:
    batch = access.lanes.batch
    element = name_element(access.region, int(batch.pick(access.offset, lane)) + skipped, min(access.width, _WORD))
    notes = [
        (access.line, f"{batch.name(lane)} {verb} {element}"),
        (copy.destination.line, f"{batch.thread_name(copier[1])} started the copy into it, which is still in flight"),
    ]
    advice = "Commit the copy, and wait for it with __pipeline_wait_prior or cp.async.wait_group before this access."
    if (wait := copy.missed_by) and batch.pick(copy.was_missed, copier):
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
