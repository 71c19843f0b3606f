"""The values of C++ variables across the lanes of a warp."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import numpy as np

from autograder.debugger.cpp_types import Leaf, leaves, size_of, type_name
from autograder.debugger.formats import UNKNOWN, spelled
from autograder.debugger.history import Contents, History
from autograder.debugger.recording import Recording
from autograder.debugger.scopes import Scopes, Variable
from autograder.debugger.stops import Stop
from autograder.debugger.view import Frame, Row
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.values import WARP, Value

MAX_PARTS = 512  # of an array or a struct
_FEW_PARTS = 4
_LOOK_BACK = 200  # assignments, for the lanes that are not active


class Variables:
    def __init__(self, recording: Recording, history: History) -> None:
        self._recording, self._trace, self._history = recording, recording.trace, history
        self.scopes = Scopes(recording.launch.kernel.ptx, recording.program.linked)
        self._steps_at = defaultdict[int, list[int]](list)
        for step, position in zip(self._trace.steps, recording.positions, strict=True):
            if step.instruction.name != "bra":
                self._steps_at[position].append(step.index)
        self._assignments: dict[Variable, list[tuple[int, bool, int]]] = {}

    def frames(self, warp: int, stop: Stop, formats: Mapping[str, str], expanded: Collection[str]) -> list[Frame]:
        """Return the variables of each call that a warp is inside, after a stop, the latest first."""
        frames, line, local = [], stop.line, dict[Region, Contents]()
        for call in self.scopes.stack(stop.position):
            visible = (each for each in call.variables if stop.position in each.span and each.line <= line)
            rows: list[Row] = []
            named = {each.name: each for each in sorted(visible, key=lambda each: each.line)}
            for variable in sorted(named.values(), key=lambda each: -each.line):
                data, written = (
                    self._in_memory(variable, warp, stop, local)
                    if variable.memory
                    else self._in_registers(variable, warp, stop)
                )
                if (written >= 0).any():
                    rows += self._rows(variable, data, written, stop, formats.get(variable.name), expanded)
            frames.append(Frame(call.function, line, rows))
            line = call.line
        return frames

    def _rows(
        self, variable: Variable, data: Value, written: Value, stop: Stop, form: str | None, expanded: Collection[str]
    ) -> Iterator[Row]:
        def row(leaf: Leaf, kind: str, owner: str = "") -> Row:
            own, regions = slice(leaf.offset, leaf.offset + leaf.size), self._recording.regions
            shown = form if form and (leaf.format != "pointer" or form == "hex") else leaf.format
            cells = [
                spelled(data[lane, own], shown, 6, regions, leaf.stride) if known else UNKNOWN
                for lane, known in enumerate((written[:, own] >= 0).all(axis=1).ravel())
            ]
            return Row(name + leaf.path, kind, shown, cells, has_changed(leaf), owner)

        def has_changed(leaf: Leaf) -> bool:
            return bool(written[:, leaf.offset : leaf.offset + leaf.size].max(initial=-1) >= stop.start)

        name, parts = variable.name, list(islice(leaves(variable.type), MAX_PARTS))
        if len(parts) == 1 and not parts[0].path:
            yield row(parts[0], type_name(variable.type))
        elif parts:
            changed = [leaf for leaf in parts if has_changed(leaf)]
            shown = parts if name in expanded or len(parts) <= _FEW_PARTS else changed[:_FEW_PARTS]
            kind, hidden = type_name(variable.type), len(parts) - len(shown)
            yield Row(name, kind, form or parts[0].format, [], bool(changed), "", hidden, len(parts) > _FEW_PARTS)
            yield from (row(leaf, "", name) for leaf in shown)

    def _in_memory(
        self, variable: Variable, warp: int, stop: Stop, local: dict[Region, Contents]
    ) -> tuple[Value, Value]:
        """Return each lane's bytes, and for each byte the step that wrote it, or -1."""
        assert variable.memory
        region, offset = variable.memory
        if region not in local:
            local[region] = self._history.contents(region, range(WARP * warp, WARP * (warp + 1)), stop.end)
        own = slice(offset, offset + size_of(variable.type))
        written = local[region].step[:, own]
        if (
            written.max(initial=-1) < self._entered(variable, warp, stop)
            and variable.line
            and not self._is_given(variable)
        ):
            written = np.full_like(written, -1)
        return local[region].data[:, own], written

    def _is_given(self, variable: Variable) -> bool:
        """Return whether it is a parameter, which an inlined function gets before it starts."""
        return any(variable.span == call.span for call in self.scopes.stack(variable.span.start))

    def _in_registers(self, variable: Variable, warp: int, stop: Stop) -> tuple[Value, Value]:
        if variable not in self._assignments:
            found = ((at, x.after, x.register) for x in variable.bindings for at in self._steps_at[x.position])
            self._assignments[variable] = sorted(set(found))
        assignments, size = self._assignments[variable], size_of(variable.type)
        data, written = np.zeros((WARP, size), np.uint8), np.full((WARP, size), -1)
        is_inside = all(each.position in variable.span for each in variable.bindings)
        entered, missing = self._entered(variable, warp, stop) if is_inside else 0, np.ones(WARP, bool)
        last = bisect_left(assignments, (stop.end,)) - 1
        for number in range(last, -1, -1):
            index, after, register = assignments[number]
            if index < entered or not (missing & (stop.active[warp] | (last - number < _LOOK_BACK))).any():
                break
            for lane in np.flatnonzero(missing & self._lanes(index, warp)).tolist():
                value = self._trace.register(register, WARP * warp + lane, index + after)
                data[lane] = list(value.tobytes().ljust(size, b"\0")[:size])
                written[lane], missing[lane] = index, False
        return data, written

    def _entered(self, variable: Variable, warp: int, stop: Stop) -> int:
        """Return the step at which the warp last entered a variable's block. What it held before that is stale."""
        steps = self._steps_at[variable.span.start]
        earlier = reversed(steps[: bisect_left(steps, stop.end)])
        return next((index for index in earlier if (self._lanes(index, warp) & stop.active[warp]).any()), 0)

    def _lanes(self, index: int, warp: int) -> Value:
        return np.broadcast_to(self._trace.steps[index].ran, self._trace.shape).reshape(-1, WARP)[warp]
