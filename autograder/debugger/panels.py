"""Put together what a debugger shows now."""

from collections.abc import Iterable, Iterator, Mapping
from math import prod

from autograder.debugger.fragments import fragment_sheets, tcgen05_sheets
from autograder.debugger.memories import Memories
from autograder.debugger.session import Cell, Debugger
from autograder.debugger.sheets import Sheet
from autograder.debugger.timeline import pending
from autograder.debugger.view import Frame, Grid, Link, Tab, View
from autograder.devices.simulator.tracing import Step
from autograder.devices.simulator.values import WARP
from autograder.plan import Dim3

_WINDOW = 32, 32  # the rows and columns of a grid that are sent


def dimensions(size: Dim3) -> str:
    return " × ".join(map(str, size[: 3 if size[2] > 1 else 2 if size[1] > 1 else 1]))


class Panels:
    def __init__(self, debugger: Debugger) -> None:
        self._debugger, self._choices, self._cursor = debugger, debugger.choices, debugger.cursor
        self._replay = replay = debugger.replay
        self._recording, self._stop = replay.recording, self._cursor.stop
        self._memories = Memories(debugger.subject, replay.recording, replay.history, self._cursor.thread, self._stop)
        self._block = self._cursor.thread // replay.trace.batch.width
        self.tabs = list(self._tabs())

    def view(self, window: tuple[int, int] = _WINDOW) -> View:
        debugger, cursor, recording, trace = self._debugger, self._cursor, self._recording, self._replay.trace
        batch, (block, thread), tab = trace.batch, divmod(cursor.thread, trace.batch.width), self._tab()
        sheets = self.sheets(tab) if tab else {}
        cell = self._cell(sheets)
        first, finding = thread - thread % WARP, debugger.fault or debugger.subject.finding
        lanes = range(first, min(first + WARP, batch.block_threads))
        sites = enumerate(finding.sites if finding else ())
        return View(
            title=debugger.subject.title,
            problem=finding.message if finding else "",
            outcome="" if finding else self._outcome(),
            sites=[
                Link(site.note, f"problem {number + 1}" if debugger.fault else f"line {site.line}", site.line)
                for number, site in sites
                if site.part == recording.launch.kernel.part
            ],
            notes=list(self._notes()),
            kernels=[each.kernel.name for each in debugger.subject.plan.launches],
            launch=recording.index,
            block=batch.block_name(block).removeprefix("block "),
            grid=dimensions(recording.launch.grid),
            is_triton=recording.is_triton,
            is_debug_build=recording.is_debug_build,
            source=getattr(debugger.subject.answer, recording.launch.kernel.part).rstrip().split("\n"),
            step=cursor.number + 1,
            steps=len(cursor.stops),
            time=cursor.time,
            duration=self._replay.duration,
            line=self._stop.line,
            is_finished=cursor.is_finished,
            warp=cursor.warp,
            lane=thread % WARP,
            threads=[batch.thread_name(each).removeprefix("thread ") for each in lanes],
            active=self._stop.active[cursor.warp, : len(lanes)].tolist(),
            warps=[self._replay.stops.where(warp, cursor.time) for warp in range(self._replay.stops.warps)],
            frames=self.frames(),
            tabs=self.tabs,
            tab=tab.key if tab else "",
            is_following=self._choices.is_following,
            grids=[self._grid(key, sheet, cell, window) for key, sheet in sheets.items()],
            front=next((at for at, key in enumerate(sheets) if key == self._choices.fragment), 0),
            details=self._details(cell, sheets),
            ways=debugger.origin.ways if debugger.origin else [],
            tracks=self._replay.tracks,
            pending=pending(recording, cursor.time),
        )

    def frames(self) -> list[Frame]:
        formats, replay = self._choices.formats, self._replay
        if replay.variables:
            return replay.variables.frames(self._cursor.warp, self._stop, formats["variable"], self._choices.expanded)
        return replay.tensors.frames(self._stop, formats["tensor"]) if replay.tensors else []

    def sheets(self, tab: Tab) -> dict[str, Sheet]:
        """Return a tab's matrices, by their keys. Only the fragments have more than one."""
        formats, replay = self._choices.formats[tab.kind], self._replay
        form, columns = formats.get(tab.name), self._choices.columns.get(tab.key)
        if tab.kind == "fragments":
            return {f"fragments:{sheet.name}": sheet for sheet in self._fragment_sheets(formats)}
        if tab.kind == "tmem":
            return {tab.key: self._memories.tensor_memory(form)}
        if replay.tensors and tab.kind == "tensor":
            return {tab.key: replay.tensors.sheet(tab.name, self._stop, form)}
        if tab.kind == "shared":
            region = next(each for each in replay.trace.shared if each.name == tab.name)
            types = replay.variables.scopes.shared_types if replay.variables else {}
            return {tab.key: self._memories.shared(region, types, form, columns)}
        region, origin = next(each for each in self._recording.buffers if each.name == tab.name), self._debugger.origin
        origins = origin.inputs.get(tab.name, []) if origin else []
        return {tab.key: self._memories.array(region, self._debugger.survey, origins, form, columns)}

    def sheet(self, key: str) -> Sheet | None:
        tab = next((each for each in self.tabs if each.key in (key, key.partition(":")[0])), None)
        return self.sheets(tab).get(key) if tab else None

    def _tabs(self) -> Iterator[Tab]:
        """Yield the tabs, those first that say most about a line which touches several."""
        replay, memories = self._replay, self._memories
        if replay.tensors:
            latest = replay.tensors.latest(self._stop).items()
            for name, (tag, step) in reversed(latest):
                yield Tab("tensor", name, step >= self._stop.start and prod(replay.tensors.shape(tag)) > 1)
        if replay.fragment_steps or self._recording.extras.products:
            product = self._fragment_step()
            yield Tab("fragments", "fragments", bool(product and product.index >= self._stop.start))
        if self._recording.extras.tensor_memory:
            yield Tab("tmem", "tmem", memories.touches_tensor_memory)
        for kind, regions in (("shared", replay.trace.shared), ("array", self._recording.buffers)):
            yield from (Tab(kind, each.name, memories.is_touched(each)) for each in regions if each.nbytes)

    def _tab(self) -> Tab | None:
        """Return the tab to show. If that changes because of the line, it becomes the chosen one."""
        choices = self._choices
        follows = choices.is_following and not choices.shows_cell
        touched = [each for each in self.tabs if each.touched and follows]
        chosen = [each for each in self.tabs if each.key == choices.tab]
        memories = [each for each in self.tabs if each.kind in ("shared", "array")]
        tab = next(iter(touched or chosen or memories or self.tabs), None)
        if tab and follows:
            choices.tab = tab.key
        return tab

    def _fragment_sheets(self, formats: Mapping[str, str]) -> Iterable[Sheet]:
        if (step := self._fragment_step()) is None:
            return ()
        if matrices := self._recording.extras.products.get((step.index, self._block)):
            return tcgen05_sheets(step, matrices, formats)
        return fragment_sheets(step, self._cursor.warp, formats)

    def _fragment_step(self) -> Step | None:
        """Return the chosen thread's latest product or, since one thread starts a tcgen05.mma for all, its block's."""
        for index, block in reversed(self._recording.extras.products):
            if block == self._block and index < self._cursor.time:
                return self._replay.trace.steps[index]
        earlier = (each for each in reversed(self._replay.fragment_steps) if each.index < self._cursor.time)
        return next((each for each in earlier if each.trace.pick(each.ran, self._cursor.thread)), None)

    def _cell(self, sheets: dict[str, Sheet]) -> Cell | None:
        own = (
            Cell(key, each.own) for key, each in sheets.items() if each.own is not None and key.startswith("shared:")
        )
        return self._choices.cell or (next(own, None) if self._choices.shows_own else None)

    def _grid(self, key: str, sheet: Sheet, cell: Cell | None, window: tuple[int, int]) -> Grid:
        target = self._choices.targets.get(key)
        chosen = cell.element if cell and cell.key == key and cell.element < len(sheet.data) else None
        return sheet.window(key, window, target, chosen, self._choices.shows_cell, self._recording.regions)

    def _details(self, cell: Cell | None, shown: dict[str, Sheet]) -> list[Link]:
        debugger, sheet = self._debugger, (shown.get(cell.key) or self.sheet(cell.key)) if cell else None
        if cell is None or sheet is None or cell.element >= len(sheet.data):
            return []
        name, is_array = sheet.element_name(cell.element), cell.key.startswith("array:")
        is_known = sheet.known is None or sheet.known[cell.element]
        said = (
            f"{name} is {sheet.text(cell.element, self._recording.regions, 9)}" if is_known else f"{name} has no value"
        )
        wrong, expected = debugger.survey.wrong.get(sheet.name), debugger.survey.expected.get(sheet.name)
        if is_array and expected and wrong is not None and wrong[cell.element]:
            said += f", and should be {float(expected.value.flat[cell.element]):.9g}"
        links = [Link(debugger.origin.summary)] if is_array and debugger.origin else sheet.about(cell.element)
        return [Link(f"{said}."), *links]

    def _outcome(self) -> str:
        survey = self._debugger.survey
        if not survey.is_whole or survey.first_wrong() or self._recording.fault:
            return ""
        results = "Its results are right." if survey.expected else "Its results are not checked here."
        return f"It runs to its end with no fault. {results}"

    def _notes(self) -> Iterator[str]:
        debugger, recording, survey = self._debugger, self._recording, self._debugger.survey
        if not recording.is_debug_build:
            lacks = "its variables have no names, and its lines interleave"
            yield f"{debugger.remark} This is the optimised build: {lacks}.".strip()
        if recording.trace.is_cut:
            count = len(recording.trace.steps)
            yield f"The record ends at its limit, after {count:,} instructions. A smaller shape may fit whole."
        if not survey.is_whole:
            yield "The grid is too large to run whole, so the arrays hold only this block's results."
        elif debugger.subject.finding and not (survey.fault or survey.first_wrong()):
            yield "On the simulator, with outputs that start as NaN, this case comes out right."
        if recording.fault and not survey.fault:
            yield f"This build stops early: {recording.fault.message}"
        if debugger.choices.help:
            yield debugger.choices.help
