"""The tensors of a Triton kernel, put together from the marked instructions of its debug build."""

from collections import defaultdict
from collections.abc import Mapping
from math import prod

import numpy as np

from autograder.debugger.formats import UNKNOWN, spelled
from autograder.debugger.recording import Recording
from autograder.debugger.sheets import Sheet, folded
from autograder.debugger.stops import Stop
from autograder.debugger.view import Frame, Row
from autograder.devices.simulator.operands import Constant
from autograder.devices.simulator.tracing import Step
from autograder.devices.simulator.values import WARP, Value, bits_of
from autograder.planner.triton_watch import Watch, watches_in

_FLOATS = {
    "fp64": ("double", 8), "fp32": ("float", 4), "fp16": ("half", 2), "bf16": ("bfloat16", 2), "fp8e4nv": ("fp8", 1),
    "fp8e5": ("e5m2", 1), "int1": ("bool", 1),
}  # fmt: skip


def _format(watch: Watch) -> tuple[str, int]:
    """Return the format of a tensor's elements, and their bytes."""
    kind, _, bits = watch.dtype.partition("int")
    if kind in ("", "u") and watch.dtype not in _FLOATS:
        return "unsigned" if kind else "int", int(bits) // 8
    return _FLOATS.get(watch.dtype, ("pointer", 8) if "pointer" in watch.dtype else ("hex", 1))


class Tensors:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._trace = recording, recording.trace
        self._watches = watches_in(recording.launch.kernel.ptx)
        self._called_lines = {x.line for x in self._watches.values() if x.function != recording.launch.kernel.name}
        self._marks: dict[int, tuple[int, int]] = {}  # by step: its tag, and which word it copies
        self._steps = defaultdict[int, list[int]](list)  # by tag: those that copy an index
        for step in self._trace.steps:
            tag, slot = step.instruction.operands[2:4] if step.instruction.name == "lop3" else (None, None)
            if isinstance(tag, Constant) and isinstance(slot, Constant) and tag.number in self._watches:
                self._marks[step.index] = int(tag.number), int(slot.number)
                self._steps[int(tag.number)] += [] if slot.number else [step.index]

    def line_of(self, step: Step) -> int:
        """Return the line of a step that keeps its place. The compiler moves the others freely, so they have none."""
        if step.index in self._marks:
            return self._watches[self._marks[step.index][0]].line
        stores = any(each.verb != "reads" and each.region.is_buffer for each in step.transfers)
        return step.line if stores else 0

    def shape(self, tag: int) -> tuple[int, ...]:
        return tuple(self._watches[tag].shape) or (1,)

    def depth(self, stop: Stop) -> int:
        """Return 1 for a line of the kernel's own, and 2 for one of a function that it calls."""
        return 1 + (stop.line in self._called_lines)

    def latest(self, stop: Stop) -> dict[str, tuple[int, int]]:
        """Return for each name its tag, and the step that last gave it a value, oldest first.

        Of a function that the kernel calls, it has only what the present call has set.
        """
        found = []
        for tag, steps in self._steps.items():
            count = int(np.searchsorted(steps, stop.end))
            if count and self._has_warps_of(stop, steps[count - 1]):
                found.append((steps[count - 1], tag))
        found.sort()
        inner = self._watches[found[-1][1]].function if found else ""
        latest = {(self._watches[tag].function, self._watches[tag].name): (tag, at) for at, tag in found}
        own = [
            (self._watches[tag].line, at)
            for (function, name), (tag, at) in latest.items()
            if name and function == inner
        ]
        return {
            name: (tag, at)
            for (function, name), (tag, at) in sorted(latest.items(), key=lambda each: each[1][1])
            if name and (function == self._recording.launch.kernel.name or (function == inner and at >= min(own)[1]))
        }

    def _has_warps_of(self, stop: Stop, step: int) -> bool:
        """Return whether a stop's warps ran a step. Specialized warps each have tensors of their own."""
        return bool(
            (np.broadcast_to(self._trace.steps[step].ran, self._trace.shape).ravel() & stop.active.ravel()).any()
        )

    def frames(self, stop: Stop, formats: Mapping[str, str]) -> list[Frame]:
        rows = defaultdict[str, list[Row]](list)
        for name, (tag, step) in sorted(self.latest(stop).items(), key=lambda each: -self._watches[each[1][0]].line):
            watch, (data, threads) = self._watches[tag], self._elements(tag, step, WARP)
            form = formats.get(name, _format(watch)[0])
            cells = [
                spelled(each, form, 6, self._recording.regions) if thread >= 0 else UNKNOWN
                for each, thread in zip(data[:WARP], threads, strict=False)
            ]
            kind = watch.dtype + (str(watch.shape) if watch.shape else "")
            rows[watch.function].append(Row(name, kind, form, cells, step >= stop.start))
        inner_first = sorted(rows, key=lambda function: function == self._recording.launch.kernel.name)
        return [Frame(function, 0, rows[function]) for function in inner_first]

    def sheet(self, name: str, stop: Stop, form: str | None) -> Sheet:
        tag, step = self.latest(stop)[name]
        watch, (data, threads) = self._watches[tag], self._elements(tag, step)
        shape = self.shape(tag)
        return Sheet(
            name=name,
            title=f"{name}: {watch.dtype}{watch.shape or ''}, from line {watch.line}",
            format=form or _format(watch)[0],
            shape=shape,
            columns=folded(shape),
            data=data,
            known=threads >= 0,
            tints=threads // WARP,
            tinted_by="the warp that holds it",
        )

    def _elements(self, tag: int, last: int, wanted: int | None = None) -> tuple[Value, Value]:
        """Return a tensor's bytes, and a thread that holds each element or -1, at least for the first `wanted`."""
        watch, steps = self._watches[tag], self._steps[tag]
        size, count = _format(watch)[1], prod(watch.shape)
        words, threads = np.zeros((count, 2), np.uint32), np.full(count, -1)
        for index in reversed(steps[: int(np.searchsorted(steps, last)) + 1]):
            copies = self._trace.steps[index : index + 2 + (size > 4)]
            holders = copies[0].threads()[::-1]  # so that the first of them is written last
            flat = [np.broadcast_to(bits_of(x.results[0]), self._trace.shape).ravel()[holders] for x in copies]
            new = threads[flat[0]] < 0
            for word, values in enumerate(flat[1:]):
                words[flat[0][new], word] = values[new]
            threads[flat[0][new]] = holders[new]
            if (threads[:wanted] >= 0).all():
                break
        return words.view(np.uint8)[:, :size], threads
