"""What a notebook shows when a cell stops: a line or two that say why, and none of the autograder's frames."""

import re
from pathlib import Path
from traceback import extract_tb
from types import TracebackType
from typing import Any

from IPython.core.interactiveshell import ExecutionResult

from autograder.answer import answer_part, kernel_names
from autograder.course import PACKAGE
from autograder.notebook import editor
from autograder.progress.migration import migrated_cell


class _PlainError(Exception):
    """An error of which IPython shows only the message."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


class FailedCheckError(AssertionError, _PlainError):
    """A check did not pass under nbgrader's Validate, which lists each cell's traceback."""


class MissingKernelError(AttributeError, _PlainError):
    """`kernels` was asked for a name that no cell has defined."""


def show_interrupt(shell: Any, kind: type, error: Any, traceback: TracebackType, tb_offset: int | None = None) -> None:
    """Show an interrupt of the autograder in one line, and any other as usual. IPython calls this."""
    if any(Path(frame.filename).is_relative_to(PACKAGE) for frame in extract_tb(traceback)):
        error._render_traceback_ = lambda: ["Interrupted. Your answers are kept: run this cell again when you like."]
    shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)


def name_the_remedy(result: ExecutionResult) -> None:
    """Under a cell that failed for its age, or for want of an earlier cell, say what mends it. IPython calls this."""
    text, error = (result.info.raw_cell or "") if result.info else "", result.error_in_exec
    name = error.name if isinstance(error, NameError | MissingKernelError) else None
    if error and migrated_cell(text, "") != text:
        print("This notebook is from an earlier release. Close it and run `kernel-course update`; your work is kept.")
    elif name and (line := _defining_line(name, text)):
        print(f"`{name}` comes from the cell that has `{line}`. Run that cell first.")


def _defining_line(name: str, failed: str) -> str | None:
    """Return the line that defines a name, in a cell other than the one that failed."""
    word = re.escape(name)
    definition = re.compile(rf"^(?:(?:def|class) {word}\b|{word} = |(?:from \S+ )?import .*\b{word}\b).*", re.MULTILINE)
    for cell in editor.open_cells() or editor.saved_cells() or ():
        if cell.cell_type != "code" or cell.text == failed:
            continue
        part = answer_part(cell.text)
        if part == (name, "python") or (part and part[1] == "cuda" and name in kernel_names(cell.text)):
            return cell.lines[0]
        if not cell.text.lstrip().startswith("%%") and (found := definition.search(cell.text)):
            return found[0]
    return None
