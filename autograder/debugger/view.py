"""What the debugger shows at one moment, apart from how it looks."""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby

NO_FRAGMENTS = "This warp has run no tensor-core instruction yet."
BAR_KINDS = {
    "other": "arithmetic",
    "moves": "loads and stores",
    "tensor": "tensor cores",
    "wait": "a barrier or a wait",
    "copy": "a copy, in flight until a thread has waited for it",
    "even": "even phase",
    "odd": "odd phase",
}


class Mark(IntEnum):
    """What is special about a cell of a grid."""

    NONE = 0
    IN_FLIGHT = 1
    ORIGIN = 2  # the chosen element came from it
    READ = 3  # by the present line
    WRITTEN = 4
    WRONG = 5
    UNWRITTEN = 6

    @property
    def meaning(self) -> str:
        flying = "in flight (not yet waited for)"
        return ("", flying, "went into it", "read here", "written here", "wrong", "never written")[self]


@dataclass(frozen=True)
class Link:
    text: str
    command: str = ""  # that goes there
    line: int = 0  # of the source, if it is about one


@dataclass(frozen=True)
class Way:
    """The lines that an input passes through, on its way to the chosen element."""

    title: str
    hops: list[Link]


@dataclass(frozen=True)
class Warp:
    name: str
    line: int  # the latest that it has run; 0 before its first
    state: str = ""  # "done", or "waits" if its next line starts with a wait

    @property
    def doing(self) -> str:
        if self.state == "done" or not self.line:
            return self.state or "not begun"
        return f"{'waiting at' if self.state else 'at'} line {self.line}"


@dataclass(frozen=True, kw_only=True)
class WarpGroup(Warp):
    """Neighbouring warps that are at one place."""

    first: int
    numbers: str  # such as 0–3


@dataclass(frozen=True)
class Row:
    """A variable across the lanes of a warp, or the first elements of a tensor."""

    name: str
    type: str
    format: str = ""
    cells: list[str] = field(default_factory=list)  # none for an array or a struct, whose parts follow it
    changed: bool = False  # by the present line
    owner: str = ""  # the array or struct that it is a part of
    hidden: int = 0  # parts that are not shown
    can_fold: bool = False  # it has so many that some may be hidden


@dataclass(frozen=True)
class Frame:
    function: str
    line: int
    rows: list[Row]


@dataclass(frozen=True)
class Overview:
    """A whole matrix in small. Each of its cells stands for `scale` rows and columns, and has their highest mark."""

    scale: tuple[int, int]
    marks: list[list[int]]
    tints: list[list[int]]


@dataclass(frozen=True)
class Grid:
    """A window on a matrix."""

    key: str  # by which commands name it
    name: str
    title: str
    format: str
    shape: tuple[int, int]
    top: int
    left: int
    row_labels: list[str]
    cells: list[list[str]]
    marks: list[list[int]]
    tints: list[list[int]]  # a warp or a lane, or -1
    tinted_by: str
    chosen: tuple[int, int] | None
    own: tuple[int, int] | None  # that the chosen thread touches
    focus: tuple[int, int]  # the cell to keep in sight
    overview: Overview | None  # of a matrix that is too large to see at once


@dataclass(frozen=True)
class Tab:
    kind: str  # tensor, array, shared, tmem or fragments
    name: str
    touched: bool = False  # by the present line

    @property
    def key(self) -> str:
        return self.kind if self.kind == self.name else f"{self.kind}:{self.name}"

    @property
    def label(self) -> str:
        return "tensor memory" if self.kind == "tmem" else self.name


@dataclass(frozen=True)
class Bar:
    start: int  # instructions
    end: int
    kind: str
    text: str = ""
    level: int = 0  # within its track


@dataclass(frozen=True)
class Track:
    name: str
    bars: list[Bar]
    warp: int | None = None


@dataclass(frozen=True, kw_only=True)
class View:
    title: str
    problem: str  # the finding, if there is one
    outcome: str  # that there is no fault, if there is none
    sites: list[Link]
    notes: list[str]
    kernels: list[str]  # one for each launch
    launch: int
    block: str
    grid: str
    is_triton: bool
    is_debug_build: bool
    source: list[str]
    step: int  # among the warp's, from 1
    steps: int
    time: int  # instructions of the block so far
    duration: int
    line: int
    is_finished: bool  # the line, which is not so where it waits, faults or calls a function
    warp: int
    lane: int
    threads: list[str]  # the name of each lane's
    active: list[bool]
    warps: list[Warp]
    frames: list[Frame]  # innermost first
    tabs: list[Tab]
    tab: str  # its key
    is_following: bool  # the tab changes to whatever the line touches
    grids: list[Grid]
    front: int  # the one to show, where there is room for only one
    details: list[Link]  # about the chosen cell
    ways: list[Way]
    tracks: list[Track]
    pending: list[str]  # what is in flight, and the state of each mbarrier

    @property
    def moment(self) -> str:
        return f"{'after' if self.is_finished else 'in'} line {self.line}" if self.line else "before its first line"

    @property
    def heading(self) -> str:
        thread = f"warp {self.warps[self.warp].name}"
        if not self.is_triton:
            thread = f"thread {self.threads[self.lane]} ({thread}, lane {self.lane})"
        block = f"{'program' if self.is_triton else 'block'} {self.block}"
        return f"{self.kernels[self.launch]}, {block}, {thread}: {self.moment}, step {self.step:,} of {self.steps:,}"

    @property
    def is_pipeline(self) -> bool:
        """Whether its timeline has copies in flight or mbarriers."""
        return any(track.warp is None for track in self.tracks)

    @property
    def warp_groups(self) -> list[WarpGroup]:
        groups, places = [], [(0 if warp.state == "done" else warp.line, warp.state) for warp in self.warps]
        for (line, state), run in groupby(range(len(places)), places.__getitem__):
            first, *others = run
            numbers = self.warps[first].name + (f"–{self.warps[others[-1]].name}" if others else "")
            groups.append(WarpGroup(f"warp{'s' * bool(others)} {numbers}", line, state, first=first, numbers=numbers))
        return groups

    @property
    def bar_kinds(self) -> dict[str, str]:
        """The kinds of bar on its timeline, with their meanings."""
        used = {bar.kind for track in self.tracks for bar in track.bars}
        return {kind: meaning for kind, meaning in BAR_KINDS.items() if kind in used}

    def code(self, line: int) -> str:
        return self.source[line - 1].strip() if 0 < line <= len(self.source) else ""

    def is_uniform(self, row: Row) -> bool:
        """Return whether one cell says all: a scalar in Triton, or a variable that every lane agrees on."""
        return len(row.cells) == 1 if self.is_triton else len(set(row.cells[: len(self.threads)])) == 1
