"""The debugger's commands. A terminal reads them, and each control of the widget sends one."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from autograder.course import CourseError
from autograder.debugger.formats import FORMATS
from autograder.debugger.panels import Panels, dimensions
from autograder.debugger.places import Place, block_at, coordinates, linear
from autograder.debugger.replay import Cursor
from autograder.debugger.session import Cell, Debugger
from autograder.debugger.sheets import Sheet
from autograder.devices.simulator.values import WARP
from autograder.findings import AnswerError

HELP = """\
step [N], next          one line on, or N; `next` goes past the lines of the functions that a line calls
line N, barrier         run to a line, or to the next barrier or wait
back ...                any of those, backwards: `back`, `back 3`, `back next`, `back line 12`, `back barrier`
start, end, goto N      the warp's first step, its last, or its Nth
problem [N]             where it goes wrong, or the Nth line that the report names
thread X,Y  warp N  lane N  block X,Y  launch N      look at another
show NAME               an array, shared memory, a tensor, `fragments` or `tmem`; `show` alone follows the line
show NAME[I, J]         one element, and who wrote it; for an output, where it came from
format NAME FORMAT      as float, half, bfloat16, fp8, e5m2, fp4, double, int, unsigned or hex; with no FORMAT, its own
expand NAME             all of an array or a struct, or few of its parts again
scroll NAME ROW COLUMN  bring that cell into view;  `columns NAME N` gives its rows another length
time N                  the moment when the block has run N instructions
build debug|optimised   with names for variables, or exactly as it was checked"""

_N, _XYZ = r"(\d{1,12})", r"\(?(\d{1,12}(?: ?, ?\d{1,12}){0,2})\)?"
_LINES_AHEAD = 4  # in which a line with no instructions of its own finds one that has some
_COMMANDS: list[tuple[re.Pattern[str], Callable[..., None]]] = []


class CommandError(CourseError):
    """A command that cannot be carried out. The message says why."""


def run(debugger: Debugger, commands: str) -> None:
    """Carry out commands, which semicolons or lines separate, up to the first that raises CommandError."""
    for command in filter(None, (" ".join(each.split()) for each in re.split(r"[;\n]", commands))):
        found = ((match, action) for pattern, action in _COMMANDS if (match := pattern.fullmatch(command)))
        match, action = next(found, (None, None))
        if not (match and action):
            raise CommandError(f"`{command[:80]}` is not a command. They are:\n{HELP}")
        debugger.choices.help = ""
        try:
            action(debugger, *match.groups())
        except AnswerError as error:
            raise CommandError(f"That block cannot be recorded. {error.finding.message}") from None


def _command(pattern: str) -> Callable[[Callable[..., None]], None]:
    return lambda action: _COMMANDS.append((re.compile(pattern), action))


@_command("help")
def _help(debugger: Debugger) -> None:
    debugger.choices.help = HELP


@_command(rf"(?:step|s|(back|b)(?: step)?)(?: {_N})?")
def _step(debugger: Debugger, back: str | None, count: str | None) -> None:
    cursor, steps = debugger.cursor, int(count or 1)
    debugger.move(cursor.at(cursor.number - steps if back else cursor.upcoming + steps - 1))


@_command(r"(back )?(?:next|n)")
def _next(debugger: Debugger, back: str | None) -> None:
    debugger.move(debugger.cursor.over(-1 if back else 1))


@_command(rf"(back )?line {_N}")
def _line(debugger: Debugger, back: str | None, number: str) -> None:
    """Take the nearest run of the line the other way if there is none this way, and another warp's if need be."""
    cursor, direction = debugger.cursor, -1 if back else 1
    with_code = {each.line for each in debugger.replay.recording.program.linked.instructions}
    line = min(with_code.intersection(range(int(number), int(number) + _LINES_AHEAD)), default=int(number))
    others = (replace(cursor, thread=WARP * warp) for warp in range(debugger.replay.stops.warps))
    for each in (cursor, *others):
        present = each.settled() if each.stop.line == line else None
        ahead, behind = (each.seek(lambda stop: stop.line == line, way) for way in (direction, -direction))
        if found := ahead or present or behind:
            active = found.stop.active[found.warp]
            lane = found.thread % WARP if active[found.thread % WARP] else int(active.argmax())
            return debugger.move(replace(found, thread=WARP * found.warp + lane))
    raise CommandError(f"This block has no step on line {line}.")


@_command(r"(back )?barrier")
def _barrier(debugger: Debugger, back: str | None) -> None:
    if not (found := debugger.cursor.seek(lambda stop: stop.waits, -1 if back else 1)):
        raise CommandError(f"This warp passes no barrier {'before' if back else 'after'} this.")
    debugger.move(found)


@_command(rf"(start|end|goto {_N})")
def _goto(debugger: Debugger, word: str, number: str | None) -> None:
    cursor = debugger.cursor
    debugger.move(cursor.at(len(cursor.stops) if word == "end" else int(number or 1) - 1))


@_command(rf"time {_N}(?: {_N})?")
def _time(debugger: Debugger, time: str, thread: str | None) -> None:
    """Go to a moment on the timeline, and to a thread by its number in the cluster."""
    number = _below(thread, WARP * debugger.replay.stops.warps, "thread") if thread else debugger.cursor.thread
    batch = debugger.replay.trace.batch
    _below(str(number % batch.width), batch.block_threads, "thread")
    cursor = Cursor(debugger.replay, number, min(int(time), debugger.replay.duration))
    debugger.move(cursor.at(cursor.number) if cursor.upcoming == cursor.number else cursor)


@_command(rf"problem(?: {_N})?")
def _problem(debugger: Debugger, number: str | None) -> None:
    debugger.go_to_problem(max(int(number or 1) - 1, 0))


@_command(rf"thread {_XYZ}")
def _thread(debugger: Debugger, text: str) -> None:
    cursor, size = debugger.cursor, debugger.replay.recording.launch.block
    at = (int(text), 0, 0) if text.isdigit() else coordinates(text)
    try:
        thread = linear(at, (int(np.prod(size)), 1, 1) if text.isdigit() else size)
    except ValueError:
        raise CommandError(f"There is no thread {text}: a block has {dimensions(size)}.") from None
    debugger.move(replace(cursor, thread=cursor.thread - cursor.thread % debugger.replay.trace.batch.width + thread))


@_command(rf"warp {_N}")
def _warp(debugger: Debugger, number: str) -> None:
    warp = _below(number, debugger.replay.stops.warps, "warp")
    debugger.move(replace(debugger.cursor, thread=WARP * warp))


@_command(rf"lane {_N}")
def _lane(debugger: Debugger, number: str) -> None:
    cursor, batch = debugger.cursor, debugger.replay.trace.batch
    lanes = min(batch.block_threads - WARP * cursor.warp % batch.width, WARP)
    debugger.move(replace(cursor, thread=WARP * cursor.warp + _below(number, lanes, "lane")))


@_command(rf"(?:block|program) {_XYZ}")
def _block(debugger: Debugger, text: str) -> None:
    recording = debugger.replay.recording
    try:
        place = block_at(recording.launch, recording.index, coordinates(text))
    except ValueError:
        raise CommandError(f"There is no block {text}: the grid has {dimensions(recording.launch.grid)}.") from None
    _reopen(debugger, place)


@_command(rf"launch {_N}")
def _launch(debugger: Debugger, number: str) -> None:
    debugger.open(Place(_below(number, len(debugger.subject.plan.launches), "launch")))


@_command(r"build (debug|optimi[sz]ed)")
def _build(debugger: Debugger, build: str) -> None:
    recording = debugger.replay.recording
    debugger.wants_names = build == "debug"
    _reopen(debugger, Place(recording.index, recording.cluster, debugger.cursor.thread // recording.trace.batch.width))


def _reopen(debugger: Debugger, place: Place) -> None:
    """Open another record at the same thread, and at the same run of the same line if it has that."""
    before = debugger.cursor
    line, runs = before.stop.line, sum(each.line == before.stop.line for each in before.stops[: before.number + 1])
    debugger.open(replace(place, thread=before.thread % before.replay.trace.batch.width))
    numbers = [number for number, stop in enumerate(debugger.cursor.stops) if stop.line == line][:runs]
    debugger.move(debugger.cursor.at(numbers[-1] if numbers else 0))


@_command(r"show(?: (.+))?")
def _show(debugger: Debugger, text: str | None) -> None:
    panels, choices = Panels(debugger), debugger.choices
    if text is None:
        choices.is_following, choices.shows_cell, choices.shows_own = True, False, False
        choices.cell = debugger.origin = None
        return
    if tab := next((each for each in panels.tabs if text in (each.name, each.key)), None):
        choices.tab, choices.is_following = tab.key, False
        return
    indexed = re.fullmatch(r"(.+)\[ ?(\d{1,12}(?: ?, ?\d{1,12})*) ?\]", text)
    key, sheet = _sheet(panels, indexed[1] if indexed else text)
    if key.startswith("fragments:"):
        choices.tab, choices.fragment, choices.is_following = "fragments", key, False
    if indexed:
        element = _element(sheet, [int(each) for each in indexed[2].split(",")])
        if key.startswith("array:"):
            debugger.trace_back(sheet.name, element)
        else:
            debugger.choose(Cell(key, element))


@_command(rf"format (.+?)(?: ({'|'.join(FORMATS)}))?")
def _format(debugger: Debugger, name: str, form: str | None) -> None:
    panels, formats = Panels(debugger), debugger.choices.formats
    variables = {row.owner or row.name for frame in panels.frames() for row in frame.rows}
    if debugger.replay.variables and name.removeprefix("variable:") in variables:
        kind, name = "variable", name.removeprefix("variable:")
    else:
        key, sheet = _sheet(panels, name, f" The formats are {', '.join(FORMATS)}.")
        kind, name = key.partition(":")[0], sheet.name
    formats[kind].pop(name, None)
    formats[kind] |= {name: form} if form else {}


@_command(r"expand (\w+)")
def _expand(debugger: Debugger, name: str) -> None:
    if not any(row.name == name and not row.cells for frame in Panels(debugger).frames() for row in frame.rows):
        raise CommandError(f"There is no array or struct named `{name}` here.")
    debugger.choices.expanded ^= {name}


@_command(rf"scroll (.+) {_N} {_N}")
def _scroll(debugger: Debugger, name: str, row: str, column: str) -> None:
    debugger.choices.targets[_sheet(Panels(debugger), name)[0]] = int(row), int(column)


@_command(rf"columns (.+) {_N}")
def _columns(debugger: Debugger, name: str, count: str) -> None:
    key, sheet = _sheet(Panels(debugger), name)
    if not key.startswith(("shared:", "array:")):
        raise CommandError(f"{sheet.name} has a shape of its own.")
    debugger.choices.columns[key] = min(int(count), len(sheet.data))


def _sheet(panels: Panels, name: str, advice: str = "") -> tuple[str, Sheet]:
    keys = [name, *(each.key for each in panels.tabs if each.name == name), f"fragments:{name}"]
    for key in keys:
        if sheet := panels.sheet(key):
            return key, sheet
    names = ", ".join(dict.fromkeys(each.name for each in panels.tabs))
    raise CommandError(f"There is no grid named `{name[:80]}` here. There are: {names}.{advice}")


def _element(sheet: Sheet, indices: list[int]) -> int:
    """Return the flat index of an element that has one index for each dimension, or a flat one."""
    try:
        return int(np.ravel_multi_index(indices, sheet.shape if indices[1:] else (len(sheet.data),)))
    except ValueError:
        raise CommandError(f"{sheet.name} has no element {indices}: its shape is {list(sheet.shape)}.") from None


def _below(text: str, count: int, what: str) -> int:
    if int(text) >= count:
        raise CommandError(f"There is no {what} {text}: they go from 0 to {count - 1}.")
    return int(text)
