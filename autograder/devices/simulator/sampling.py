"""Check a plan that is too large to run: find where its whole grid stores, and run the blocks behind a few results."""

import mmap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from autograder.devices.base import NAN_BYTE, Bytes
from autograder.devices.simulator.block_kinds import BlockKinds
from autograder.devices.simulator.device import run_steps
from autograder.devices.simulator.footprint import Footprint, Marks, UnknownFootprintError
from autograder.devices.simulator.launch import Grid, Session, Watch
from autograder.devices.simulator.layout import WIDEST_ACCESS
from autograder.devices.simulator.slicing import Criterion
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.undefined import UndefinedValues
from autograder.devices.simulator.waiting import OutOfWorkError
from autograder.findings import AnswerError
from autograder.plan import Buffer, Fill, Launch, Plan, Target

Blocks = NDArray[np.int64]
Places = NDArray[np.int64]  # flat indices of elements

SLICE_BUDGET = 4e9  # for one slice on a whole grid, in the units of Machine.work
_MANY_THREADS = 1 << 14  # fewer get less of it: they spend it on long loops, which a smaller shape has too
_GOLDEN_RATIO = 0.6180339887
_PLAIN_BYTE = 0x3C  # repeated, a modest number in any format
_POISONED_BYTES = 16 << 20  # scratch of up to this size is poisoned whole, and larger only where later launches read
_FURTHER_KINDS = 6  # of blocks, in each launch


class _Pattern(Storage):
    """An input as bytes that repeat. They are made when a kernel first reads them, which most slices never do."""

    def __init__(self, make: Callable[[], Bytes], nbytes: int) -> None:
        self._make, self._nbytes = make, nbytes
        self.row_starts, self._views = None, {}

    @cached_property
    def data(self) -> Bytes:  # type: ignore[override]
        pattern = self._make()
        return pattern if len(pattern) == self._nbytes else np.resize(pattern, np.lcm(len(pattern), WIDEST_ACCESS))

    @cached_property
    def repeats(self) -> bool:  # type: ignore[override]
        return len(self.data) < self._nbytes


class _Pages(Storage):
    """Zeros that take memory only where they are overwritten."""

    def __init__(self, nbytes: int) -> None:
        self._pages = mmap.mmap(-1, nbytes + 1, mmap.MAP_PRIVATE)
        super().__init__(np.frombuffer(self._pages, np.uint8)[:nbytes])

    def fill(self, start: int, nbytes: int, pattern: bytes) -> None:
        if nbytes == len(self.data) and not any(pattern):
            self._pages.madvise(mmap.MADV_DONTNEED)
        else:
            super().fill(start, nbytes, pattern)


class SparseMemory:
    """Buffers of their real sizes that take little memory: inputs are patterns, and the rest is mapped when touched."""

    def __init__(self, plan: Plan, patterns: Mapping[str, Callable[[], Bytes]]) -> None:
        self.plan = plan
        self.inputs = {name: _Pattern(make, plan.buffers[name].nbytes) for name, make in patterns.items()}

    def fresh(self) -> dict[str, Storage]:
        return {name: self.inputs.get(name) or _Pages(buffer.nbytes) for name, buffer in self.plan.buffers.items()}


@dataclass(frozen=True)
class Survey:
    written: Marks  # by the whole plan
    blocks: list[Blocks]  # or clusters, of each launch: enough to bring the `settled` elements to their last values
    settled: dict[str, Places]  # of each output
    needed: Marks  # what those blocks read of each other's work
    is_one_pass: bool  # one launch stores every element once, so each block's results stand alone
    leftover: int = NAN_BYTE  # what each byte of that holds before they write it


class Surveyor:
    def __init__(self, memory: SparseMemory, target: Target) -> None:
        self._memory, self._plan, self._target = memory, memory.plan, target
        self._launches = [index for index, step in enumerate(self._plan.steps) if isinstance(step, Launch)]
        self._constant = memory.inputs.keys() | self._plan.tables  # slices rely on what these hold

    def survey(self, targets: Mapping[str, Places]) -> Survey:
        """Choose the blocks behind these output elements, and a block of every other kind that a launch has.

        Raises UnknownFootprintError where slices cannot tell, and AnswerError for a stray store.
        """
        for index in self._launches[:-1] if self._plan.tables else ():  # a table is known until a launch stores to it
            self._mark(index, "stores", None, Footprint(stored := Marks(), self._unknown(index)))
            self._constant -= stored.keys() & self._plan.tables
        survey, missed = self._work_back(targets, _FURTHER_KINDS)
        if any(map(len, missed.values())):  # what such a block only adds to needs the others that add to it
            survey, _ = self._work_back({name: np.array([*targets[name], *missed[name]]) for name in targets}, 0)
        return survey

    def _work_back(self, targets: Mapping[str, Places], further_kinds: int) -> tuple[Survey, dict[str, list[int]]]:
        """Survey from the last launch back. Return too a few unsettled elements of the further kinds of block."""
        further: dict[str, list[int]] = {name: [] for name in targets}
        written, wanted, settled, reached = Marks(), Marks(), Marks(), Marks()
        for name, places in targets.items():
            self._flags(settled, name)[places] = self._flags(wanted, name)[places] = True
        touches, chosen = dict.fromkeys(targets, 0), list[Blocks]()
        for index in reversed(self._launches):
            grid, kinds = self._grid(index, "stores"), BlockKinds()
            for name, places in self._stored(index, {grid.size - 1, int(grid.size * _GOLDEN_RATIO)}, targets).items():
                places = places[~self._flags(written, name)[places]]  # or a later launch has the last word
                self._flags(settled, name)[places] = self._flags(wanted, name)[places] = True
            footprint = Footprint(written, self._unknown(index), wanted)
            self._mark(index, "stores", None, footprint, kinds.watch)
            self._constant -= written.keys() & self._plan.tables
            reaching = range(grid.size) if grid.program.blocks_interact else footprint.reaching
            others = kinds.unlike(reaching, further_kinds)
            for name, places in self._stored(index, others, targets).items():
                further[name] += places[:: len(places) // (2 * _FURTHER_KINDS) + 1].tolist()
            chosen.insert(0, blocks := np.array(sorted([*reaching, *others]), np.int64))
            touches = {name: count + footprint.touches.get(name, 0) for name, count in touches.items()}
            if index > self._launches[0]:
                self._mark_loads(index, blocks, wanted, ignored=self._memory.inputs)
                if grid.program.blocks_interact:  # an atomic whose result is used reads too
                    self._mark_stores(index, blocks, wanted)
            if len(blocks) <= grid.batch_size:
                self._mark_stores(index, blocks, reached)
        if written.keys() & self._memory.inputs.keys():
            raise UnknownFootprintError  # a pattern cannot be stored to
        stored_once = [name for name in targets if touches[name] == np.count_nonzero(self._flags(written, name))]
        for name in stored_once:
            self._flags(settled, name)[np.flatnonzero(self._flags(reached, name))] = True
        for fill in self._plan.fills:
            itemsize = self._plan.buffers[fill.start.buffer].itemsize
            self._flags(written, fill.start.buffer)[fill.start.offset // itemsize :][: fill.nbytes // itemsize] = True
        final = {name: np.flatnonzero(self._flags(settled, name)) for name in targets}
        missed = {name: [x for x in places if not self._flags(settled, name)[x]] for name, places in further.items()}
        is_one_pass = len(chosen) == 1 and len(stored_once) == len(targets)
        return Survey(written, chosen, final, wanted, is_one_pass), missed

    def borrowed(self, other: Survey) -> Survey:
        """Take the blocks of a one-pass survey of the same grid, and presume that all that they store is settled."""
        stored = self._stored(self._launches[0], other.blocks[0].tolist(), other.settled)
        return replace(other, settled={name: stored.get(name, np.zeros(0, np.int64)) for name in other.settled})

    def loaded(self, survey: Survey) -> dict[str, NDArray[np.bool_]]:
        """Return the elements of each input that the survey's blocks load. Raises AnswerError for a stray load."""
        read = Marks()
        for index, blocks in zip(self._launches, survey.blocks, strict=True):
            self._mark_loads(index, blocks, read, ignored=self._plan.buffers.keys() - self._memory.inputs.keys())
        return {name: self._flags(read, name) for name in self._memory.inputs}

    def unwritten(self, survey: Survey, name: str) -> NDArray[np.bool_] | None:
        flags = self._flags(survey.written, name)
        return None if flags.all() else ~flags

    def may_read_leftovers(self, survey: Survey) -> bool:
        """Return whether the survey's blocks may read scratch that nothing writes."""
        written = {name: self._flags(survey.written, name) for name, x in self._plan.buffers.items() if x.scratch}
        if written and any(self._grid(index, "stores").program.blocks_interact for index in self._launches):
            return not all(flags.all() for flags in written.values())
        return not all(written[name][self._flags(survey.needed, name)].all() for name in written.keys() & survey.needed)

    def run(self, survey: Survey, budget: float) -> tuple[dict[str, Bytes], str]:
        """Run the survey's blocks with every check. Return the bytes of its settled elements, and what was printed."""
        session, results = self._results(survey, budget, UndefinedValues())
        with session.output.kept_on_fault():
            session.undefined.require_unused(partial(self._differs, survey, budget, results))
        return results, session.output.text()

    def begin(self, survey: Survey, budget: float) -> None:
        """Run the last of the survey's blocks in the first launch, for the faults that it meets within the budget."""
        first = self._plan.model_copy(update={"steps": self._plan.steps[: self._launches[0] + 1]})
        if not self._grid(self._launches[0], "stores").program.blocks_interact:
            session = Session.on(first, self._memory.fresh(), self._target)
            with session.output.kept_on_fault():
                run_steps(first, session, [survey.blocks[0][-1:]], budget)

    def look_for_races(self, survey: Survey, affordable: Sequence[bool], budget: float) -> None:
        """Run the survey's blocks in the affordable launches alone, and raise AnswerError if they race.

        They read a plain number in place of the others' results, which the survey has shown to decide no address.
        """
        if any(self._grid(index, "stores").program.blocks_interact for index in self._launches):
            return
        blocks = [each if is_run else each[:0] for each, is_run in zip(survey.blocks, affordable, strict=True)]
        try:
            self.run(replace(survey, blocks=blocks, leftover=_PLAIN_BYTE), budget)
        except AnswerError as error:
            if error.finding.kind == "race":
                raise

    def _results(self, survey: Survey, budget: float, undefined: UndefinedValues) -> tuple[Session, dict[str, Bytes]]:
        storages = self._memory.fresh()
        elements = {
            name: storages[name].data.reshape(-1, buffer.itemsize) for name, buffer in self._outputs_and_scratch
        }
        for name, rows in elements.items():
            if name in survey.settled:
                rows[survey.settled[name]] = survey.leftover
            elif rows.nbytes <= _POISONED_BYTES:
                rows.fill(survey.leftover)
            elif name in survey.needed:
                rows[np.flatnonzero(self._flags(survey.needed, name))] = survey.leftover
        session = replace(Session.on(self._plan, storages, self._target), undefined=undefined)
        with session.output.kept_on_fault():
            run_steps(self._plan, session, survey.blocks, budget)
        return session, {name: elements[name][places].reshape(-1) for name, places in survey.settled.items()}

    def _differs(self, survey: Survey, budget: float, results: Mapping[str, Bytes], undefined: UndefinedValues) -> bool:
        try:
            _, again = self._results(survey, budget, undefined)
        except AnswerError:
            return True
        return any((data != results[name]).any() for name, data in again.items())

    @property
    def _outputs_and_scratch(self) -> list[tuple[str, Buffer]]:
        return [(name, buffer) for name, buffer in self._plan.buffers.items() if name not in self._memory.inputs]

    def _flags(self, marks: Marks, name: str) -> NDArray[np.bool_]:
        elements = self._plan.buffers[name].nbytes // self._plan.buffers[name].itemsize
        return marks.of(name, elements)[:elements]

    def _launch(self, index: int) -> Launch:
        launch = self._plan.steps[index]
        assert isinstance(launch, Launch)
        return launch

    def _buffers(self, index: int) -> set[str]:
        return {pointer.buffer for pointer in (*self._launch(index).pointers, *self._plan.tabled_pointers)}

    def _unknown(self, index: int) -> set[str]:
        """Return the names of the arrays that an earlier launch may have written."""
        earlier = [each for each in self._launches if each < index]
        variables = {region.name for each in earlier for region in self._grid(each, "stores").program.layout.regions}
        return variables.union(*map(self._buffers, earlier)) - self._constant

    def _grid(self, index: int, criterion: Criterion, *observers: Watch) -> Grid:
        session = Session.on(self._plan, self._memory.fresh(), self._target)
        session.observers = observers
        for step in self._plan.steps[: index if observers else 0]:
            if isinstance(step, Fill):
                session.fill(step)
        return Grid(self._launch(index), session, criterion)

    def _stored(self, index: int, blocks: Collection[int], outputs: Collection[str]) -> dict[str, Places]:
        """Return the output elements that these blocks of a launch store."""
        names, marks = self._buffers(index).intersection(outputs if blocks else ()), Marks()
        if names:
            self._mark_stores(index, blocks, marks)
        return {name: np.flatnonzero(self._flags(marks, name)) for name in names}

    def _mark_stores(self, index: int, blocks: Iterable[int], marks: Marks) -> None:
        self._mark(index, "stores", blocks, Footprint(marks, self._unknown(index)))

    def _mark_loads(self, index: int, blocks: Blocks, marks: Marks, ignored: Collection[str]) -> None:
        stored = self._buffers(index) - self._constant  # this slice does not see the launch's own stores
        self._mark(index, "loads", blocks, Footprint(marks, self._unknown(index) | stored, ignored=ignored))

    def _mark(
        self, index: int, criterion: Criterion, blocks: Iterable[int] | None, footprint: Footprint, *others: Watch
    ) -> None:
        grid = self._grid(index, criterion, lambda _: footprint, *others)
        chosen = range(grid.size) if blocks is None else list(blocks)
        starts, spent = range(0, len(chosen), grid.batch_size), 0.0
        threads = prod(self._launch(index).block) * prod(self._launch(index).cluster)
        budget = SLICE_BUDGET * np.clip(len(chosen) * threads / _MANY_THREADS, 0.1, 1)
        for done, start in enumerate(starts, 1):
            batch = np.array(chosen[start : start + starts.step], np.int64)
            try:
                spent += grid.run(batch, np.ones_like(batch), budget - spent, checked=False)
            except OutOfWorkError:
                raise UnknownFootprintError from None
            if spent / done * len(starts) > budget:
                raise UnknownFootprintError
