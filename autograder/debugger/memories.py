"""Global, shared and tensor memory as grids."""

from collections.abc import Iterator, Mapping
from math import prod

import numpy as np

from autograder.debugger.cpp_types import dimensions, leaves, size_of, type_name
from autograder.debugger.dwarf import Entry
from autograder.debugger.formats import format_of, natural_size
from autograder.debugger.history import History
from autograder.debugger.recording import Recording
from autograder.debugger.sheets import Sheet, folded
from autograder.debugger.stops import Stop
from autograder.debugger.subject import Subject
from autograder.debugger.survey import Survey
from autograder.debugger.timeline import in_flight
from autograder.debugger.view import Link, Mark
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.tensor_memory import COLUMNS, LANES
from autograder.devices.simulator.tracing import Transfer
from autograder.devices.simulator.values import WARP, Value

_ROW_BYTES = 128  # of shared memory with no shape: once across the banks


class Memories:
    """What the memories hold after one stop of one warp."""

    def __init__(self, subject: Subject, recording: Recording, history: History, thread: int, stop: Stop) -> None:
        self._subject, self._recording, self._history, self._stop = subject, recording, history, stop
        self._trace = trace = recording.trace
        self._thread, self._block = thread, thread // trace.batch.width
        # A Triton line is the whole program's, and a wgmma's tiles are recorded for its first warp.
        span = trace.batch.width if recording.is_triton else WARP
        self._touches = [
            (transfer, transfer.threads // width == thread // width)
            for step in trace.steps[stop.start : stop.end]
            for transfer in step.transfers
            if transfer.region.space != "local" and (width := 4 * WARP if step.instruction.name == "wgmma" else span)
        ]

    def is_touched(self, region: Region) -> bool:
        return next(self._touches_of(region), None) is not None

    def _touches_of(self, region: Region) -> Iterator[tuple[Transfer, Value]]:
        return ((each, own) for each, own in self._touches if each.region.address == region.address and own.any())

    def _marked(self, marks: Value, region: Region, size: int) -> Value:
        for transfer, own in sorted(self._touches_of(region), key=lambda touch: touch[0].verb != "reads"):
            offsets = transfer.offsets[own]
            touched = (offsets[offsets >= 0][:, None] + np.arange(0, transfer.width, size)).ravel() // size
            marks[touched[touched < len(marks)]] = Mark.READ if transfer.verb == "reads" else Mark.WRITTEN
        return marks

    def _own(self, region: Region, size: int) -> int | None:
        """Return an element that the chosen thread touches."""
        rows = (each.offsets[each.threads == self._thread] for each, _ in self._touches_of(region))
        offset = next((int(offset) for row in rows for offset in row[row >= 0]), None)
        return None if offset is None else min(offset // size, region.nbytes // size - 1)

    def array(self, region: Region, survey: Survey, origins: list[int], form: str | None, columns: int | None) -> Sheet:
        """Return a buffer as the whole run leaves it, with the accesses of this line."""
        name, given = region.name, self._subject.arrays.get(region.name)
        has_run = survey.is_whole and len(survey.memory.get(name, ())) == region.nbytes
        data = (survey.memory if has_run else self._recording.memory)[name].reshape(-1, region.itemsize)
        shape = given.shape if given is not None and given.ndim else (len(data),)
        own_format = {4: "float", 2: "half"}.get(region.itemsize, "hex") if given is None else format_of(given.dtype)
        marks = np.zeros(len(data), np.uint8)
        marks[origins] = Mark.ORIGIN
        marks = self._marked(marks, region, region.itemsize)
        if (wrong := survey.wrong.get(name)) is not None:
            marks[wrong] = np.where(survey.unwritten(name)[wrong], Mark.UNWRITTEN, Mark.WRONG)
        return Sheet(
            name=name,
            title=f"{name}: {'' if given is None else given.dtype.name}{list(shape)}, as the run leaves it",
            format=form or own_format,
            shape=shape,
            columns=columns or folded(shape),
            data=data,
            known=marks != Mark.UNWRITTEN,
            marks=marks,
            own=self._own(region, region.itemsize),
        )

    def shared(self, region: Region, types: Mapping[str, Entry], form: str | None, columns: int | None) -> Sheet:
        own_format, size, inner, kind = self._layout(region, types.get(region.name))
        if form and natural_size(form) != size:
            size, inner = natural_size(form), [inner[-1] * size // natural_size(form) or 1] if inner else []
        count = region.nbytes // size
        inner = inner if inner and count % prod(inner) == 0 else []
        contents = self._history.contents(region, range(self._block, self._block + 1), self._stop.end)
        data, steps, threads = (each[0, : count * size].reshape(count, size) for each in contents)
        latest = steps.argmax(axis=1)
        steps, threads = steps[np.arange(count), latest], threads[np.arange(count), latest]
        flying = np.isin(steps, [flight.start for flight in in_flight(self._trace, self._stop.end)])
        marks = self._marked(np.where(flying, Mark.IN_FLIGHT, Mark.NONE), region, size)
        return Sheet(
            name=region.name,
            title=f"{region.name}: {kind}, in shared memory",
            format=form or own_format,
            shape=(count // prod(inner), *inner),
            columns=columns or (inner[-1] if inner else max(min(_ROW_BYTES // size, count), 1)),
            data=data,
            known=steps >= 0,
            marks=marks,
            tints=threads // WARP,
            tinted_by="the warp that wrote it last",
            own=self._own(region, size),
            about=lambda element: [self._writer(int(steps[element]), int(threads[element]), bool(flying[element]))],
        )

    def _layout(self, region: Region, kind: Entry | None) -> tuple[str, int, list[int], str]:
        """Return a shared array's format, the bytes of an element, its sizes but the first, and its type's name."""
        if kind is not None:
            sizes, element = dimensions(kind)
            first = next(leaves(element), None)
            if first and (first.size > 1 or len(sizes) > 1 or not region.is_dynamic):
                inner = sizes[1:] + [size_of(element) // first.size] * (size_of(element) > first.size and bool(sizes))
                return first.format, first.size, inner, type_name(kind)
        dtypes = (array.dtype for array in self._subject.arrays.values())  # most often it holds tiles of the first
        dtype = next(dtypes, np.dtype(np.float32))
        return format_of(dtype), dtype.itemsize, [], f"{region.nbytes:,} bytes"

    def _writer(self, step: int, thread: int, is_in_flight: bool = False) -> Link:
        if step < 0:
            return Link("Nothing has written it yet.")
        who, line = self._trace.batch.name_in_cluster(self._block, thread), self._trace.steps[step].line
        bringer = "an MMA" if self._trace.steps[step].instruction.opcode.startswith("tcgen05.mma") else "a copy"
        text = f"{bringer} that {who} started is still bringing it" if is_in_flight else ""
        return Link(text or f"{who} wrote it last", f"time {step + 1} {thread}", line)

    @property
    def touches_tensor_memory(self) -> bool:
        return any(self._stop.start <= each.step < self._stop.end for each in self._recording.extras.tensor_memory)

    def tensor_memory(self, form: str | None) -> Sheet:
        accesses = [each for each in self._recording.extras.tensor_memory if each.block == self._block]
        used = max((each.columns.stop for each in accesses), default=COLUMNS)
        cells, steps = np.zeros((LANES, used), np.uint32), np.full((LANES, used), -1)
        marks, threads = np.zeros_like(steps), steps.copy()
        for access in (each for each in accesses if each.step < self._stop.end):
            place = access.lanes, access.columns
            if access.step >= self._stop.start:
                marks[place] = Mark.READ if access.cells is None else Mark.WRITTEN
            if access.cells is not None:
                cells[place], steps[place] = access.cells, access.step
                threads[place] = self._issuer(access.step, access.lanes)[:, None]
        flying = np.isin(steps, [flight.start for flight in in_flight(self._trace, self._stop.end)])
        marks[flying & (marks == Mark.NONE)] = Mark.IN_FLIGHT
        return Sheet(
            name="tmem",
            title=f"Tensor memory: {LANES} lanes of {used} columns",
            format=form or "float",
            shape=(LANES, used),
            columns=used,
            data=cells.view(np.uint8).reshape(-1, 4),
            known=steps.ravel() >= 0,
            marks=marks.ravel(),
            tints=threads.ravel() // WARP,
            tinted_by="the warp that wrote it last",
            about=lambda at: [self._writer(int(steps.flat[at]), int(threads.flat[at]), bool(flying.flat[at]))],
        )

    def _issuer(self, step: int, lanes: Value) -> Value:
        """Return the thread behind a write to each lane. In a store, each warp of a warpgroup has its own quarter."""
        threads = self._trace.steps[step].threads()
        own = threads[threads // self._trace.batch.width == self._block]
        threads = own if len(own) else threads
        is_its_quarter = threads[None, :] // WARP % 4 == lanes[:, None] // WARP
        return threads[is_its_quarter.argmax(axis=1)]
