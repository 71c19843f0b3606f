"""Run a launcher without compiling, and note only each launch's name and whole numbers."""

import re
from collections.abc import Callable, Iterable
from numbers import Integral

from autograder.plan import MAX_STEPS, Target
from autograder.planner.protocol import MAX_NUMBERS, Outline
from autograder.planner.recorder import Recorder


class Outliner(Recorder):
    def __init__(self, target: Target) -> None:
        super().__init__("", target, 0)
        self.outlines = list[Outline]()

    def kernel(self, name: str) -> Callable[..., None]:
        function, _, template = name.partition("<")

        def launch(grid: object, block: object, args: object, shared_mem: int = 0, cluster: object = None) -> None:
            self.note(function, grid, (block, args, [int(x) for x in re.findall(r"\b\d+\b", template)]))

        return launch

    def note(self, name: str, grid: object, values: Iterable[object]) -> None:
        if len(self.outlines) < MAX_STEPS:
            self.outlines.append(Outline(name=name, grid=_numbers([grid]), numbers=_numbers(values)[:MAX_NUMBERS]))


def _numbers(values: Iterable[object]) -> tuple[int, ...]:
    found = list[int]()
    for value in values:
        found += (
            _numbers(value) if isinstance(value, tuple | list) else [int(value)] if isinstance(value, Integral) else []
        )
    return tuple(found)
