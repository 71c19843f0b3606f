"""A debugger's state: the record that is open, the position in it, and what the user has chosen to see."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from autograder.debugger.origins import Provenance, last_store, provenance
from autograder.debugger.places import Place, named_in
from autograder.debugger.recording import record
from autograder.debugger.replay import Cursor, Replay, replay_of
from autograder.debugger.subject import Subject
from autograder.debugger.survey import Survey
from autograder.devices.simulator.tracing import Node
from autograder.findings import AnswerError, Finding
from autograder.judge.trial import element_name


class Cell(NamedTuple):
    key: str  # of its grid
    element: int


@dataclass
class Choices:
    """What to show. `columns` and `targets` go by a grid's key, and `formats` by its kind and then its name."""

    tab: str = ""
    fragment: str = ""  # the key of the matrix in front, among the fragments
    is_following: bool = True
    cell: Cell | None = None
    shows_cell: bool = False  # its grid's window is on it, and not on what the line touches
    shows_own: bool = False  # the cell that the thread touches counts as chosen
    formats: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    columns: dict[str, int] = field(default_factory=dict)
    targets: dict[str, tuple[int, int]] = field(default_factory=dict)
    expanded: set[str] = field(default_factory=set)
    help: str = ""  # shown until the next command


class Debugger:
    """It opens where the run goes wrong, or else at the first line. Raises AnswerError if no block can be recorded."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.survey, self.choices = subject, Survey(subject), Choices()
        self.origin: Provenance | None = None  # of the chosen element of a buffer
        self.fault: Finding | None = None  # as the open record meets it
        self.remark = ""  # on why the record is not of a debug build
        self.wants_names = True
        self._opened: tuple[int, int, bool, tuple[int, ...]] = (0, 0, True, ())
        self._thread = self._time = 0
        self.go_to_problem()

    @property
    def replay(self) -> Replay:
        return replay_of(self.subject, *self._opened)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.replay, self._thread, self._time)

    def move(self, cursor: Cursor) -> None:
        self._thread, self._time = cursor.thread, cursor.time
        self.choices.shows_cell = self.choices.shows_own = False
        self.choices.targets.clear()

    def open(self, place: Place, others: tuple[int, ...] = (), names: bool = True) -> None:
        """Record a cluster, and go to the first line of a thread."""
        remark, names = "", names and self.wants_names
        try:
            replay = replay_of(self.subject, place.launch, place.cluster, names, others)
        except AnswerError as error:
            if not names:
                raise
            remark, names = f"The debug build failed: {error.finding.message}", False
            replay = replay_of(self.subject, place.launch, place.cluster, False, others)
        if (opened := (place.launch, place.cluster, names, others)) != self._opened:
            self._opened, self.origin, self.choices.cell = opened, None, None
        self.remark = remark
        self.move(Cursor(replay, replay.number_of(place), 0).at(0))

    def go_to_problem(self, site: int = 0) -> None:
        """Go to one of the fault's sites, or to the store of the first wrong element."""
        if self.survey.fault:
            self._go_to_fault(self.survey.fault, site)
        elif wrong := self.survey.first_wrong():
            self.trace_back(*wrong)
        else:
            self.open(Place())

    def _go_to_fault(self, fault: Finding, site: int) -> None:
        batch = self.survey.faulting_batch()
        places = named_in(fault, self.subject.plan.launches[batch.launch], batch) or [batch]
        place, others = places[min(site, len(places) - 1)], tuple(sorted({each.cluster for each in places}))
        self.open(place, others)
        if not self.replay.meeting(fault) and self.replay.recording.is_debug_build:
            self._try_as_checked(place, others, "the fault", lambda: self.replay.meeting(fault))
        time, self.fault = self.replay.meeting(fault) or (self.replay.duration, fault)
        first = self._at_site(self.fault, 0, time)
        cursor = self._at_site(self.fault, site, time)
        if 0 < site < len(self.fault.sites):
            cursor = replace(cursor, time=time).at_access(self.fault.sites[site].line, first) or cursor
        self.move(cursor)
        self.origin, self.choices.cell, self.choices.shows_own = None, None, True
        named = (f"shared:{each.name}" for each in self.replay.trace.shared if f"`{each.name}`" in fault.message)
        self.choices.tab = next(named, self.choices.tab)  # an access that faults has touched nothing

    def _at_site(self, fault: Finding, site: int, time: int) -> Cursor:
        """Return where the thread of a fault's site last ran its line before a time, or the very wait that it names."""
        if site >= len(fault.sites):
            return replace(self.cursor, time=time).settled()
        first_named = self.replay.recording.extras.unearned_waits if fault.kind == "deadlock" else {}
        cursor = replace(self.cursor, time=first_named.get(fault.sites[site].note, time))
        if (place := self.replay.places_of(fault)[site]).cluster == self.replay.recording.cluster:
            cursor = replace(cursor, thread=self.replay.number_of(place))
        return cursor.on_line(fault.sites[site].line) or cursor.settled()

    def trace_back(self, name: str, element: int) -> None:
        """Choose an element of a buffer, and go to the store that wrote it. If none did, go to a neighbour's."""
        if writer := self.survey.writer(name, element):
            self._go_to_store(writer, name, element)
            shapes = {each: array.shape for each, array in self.subject.arrays.items()}
            optimised = partial(record, self.subject, writer.launch, writer.cluster, debug=False)
            origin = provenance(self.replay.recording, name, element, shapes, optimised)
        else:
            said = ["No thread writes it." if self.survey.has_finished else "No thread was seen to write it."]
            near = self.survey.written_near(name, element) if name in self.survey.expected else None
            if near is not None and (writer := self.survey.writer(name, near)):
                self._go_to_store(writer, name, near)
                said += [f"This line writes {self._element_name(name, near)}."]
            elif not self._time:
                self.open(Place())
            origin = Provenance({}, " ".join(said))
        self.choose(Cell(f"array:{name}", element), origin)

    def choose(self, cell: Cell, origin: Provenance | None = None) -> None:
        self.origin, self.choices.cell, self.choices.shows_cell = origin, cell, True
        self.choices.tab = "fragments" if cell.key.startswith("fragments:") else cell.key
        self.choices.targets.clear()

    def _go_to_store(self, writer: Place, name: str, element: int) -> None:
        def store() -> Node | None:
            return last_store(self.replay.recording, name, element)

        self.open(writer)
        if not store() and self.replay.recording.is_debug_build:
            self._try_as_checked(writer, (), "the store", store)
        if found := store():
            self.move(Cursor(self.replay, found.thread, found.step.index + 1).settled())

    def _element_name(self, name: str, element: int) -> str:
        given = self.subject.arrays.get(name)
        return f"{name}[{element}]" if given is None else element_name(name, given.shape, element)

    def _try_as_checked(self, place: Place, others: tuple[int, ...], what: str, shows_it: Callable[[], object]) -> None:
        """Turn to the build that was checked, whose record is shorter, if it shows what the debug build does not."""
        why = "does not reach" if self.replay.trace.is_cut else "does not show"
        self.open(place, others, names=False)
        if shows_it():
            self.remark = f"The debug build's record {why} {what}."
        else:
            self.open(place, others)
