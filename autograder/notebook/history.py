"""The cells that this kernel has run, from which it can tell that a stored answer has left its cell."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import ExecutionInfo

from autograder.answer import AnswerPart, answer_part, kernel_names
from autograder.notebook import editor
from autograder.notebook_file import Cell


@dataclass(frozen=True)
class Run:
    """The run of a cell that stored part of an answer."""

    cell: Cell
    saved_time: int | None  # of the notebook's file, at that moment


class History:
    def __init__(self) -> None:
        self.cells: dict[str, Cell] = {}  # by id, each as it was last run; empty if the editor gives no ids
        self.runs: dict[AnswerPart, Run] = {}
        self.redefined: set[AnswerPart] = set()  # since then, by a cell with no magic line
        self._running = Cell()
        self._is_nested = False

    def before_cell(self, info: ExecutionInfo) -> None:
        """Take note of a cell that is about to run. IPython calls this."""
        if self._is_nested:
            return
        self._running = cell = Cell(id=editor.running_cell_id(), source=info.raw_cell or "")
        for cell_id in editor.deleted_cell_ids():
            self.cells.pop(cell_id, None)
        if cell.id:
            self.cells[cell.id] = cell
        if answer_part(cell.text) is None:
            self.redefined |= {key for key, run in self.runs.items() if _redefines(cell.text, key, run.cell.text)}

    def note_stored(self, key: AnswerPart) -> None:
        """Record that the running cell has stored this part of an answer."""
        self.runs[key] = Run(self._running, editor.saved_time())
        self.redefined.discard(key)

    def is_replaced(self, key: AnswerPart) -> bool:
        """Return whether the cell that stored this part has been deleted or run with other text, or another has."""
        run = self.runs.get(key)
        if run is None:
            return False
        now = self.cells.get(run.cell.id, Cell()) if run.cell.id else run.cell
        return key in self.redefined or now.text != run.cell.text

    @property
    def magic_line(self) -> int:
        """The number of the running cell's magic line, which blank lines may come before."""
        text = self._running.text
        return text[: len(text) - len(text.lstrip())].count("\n") + 1

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Pass over the cells that a magic runs inside the `with` block."""
        self._is_nested = True
        try:
            yield
        finally:
            self._is_nested = False


def _redefines(text: str, key: AnswerPart, stored: str) -> bool:
    """Return whether a cell with no magic line defines what a stored part of an answer does."""
    name, part = key
    if part == "python":
        return bool(re.search(rf"^(?:[ \t]*(?:def|class) +{name}\b|{name} *=(?!=))", text, re.MULTILINE))
    return bool(kernel_names(text) & kernel_names(stored)) and not _is_python(text)


def _is_python(text: str) -> bool:
    """Return whether IPython can run a cell, which may hold CUDA C++ in a string or under `%%writefile`."""
    try:
        ast.parse(TransformerManager().transform_cell(text))
    except (SyntaxError, ValueError):
        return False
    return True
