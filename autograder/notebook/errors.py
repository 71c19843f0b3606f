"""What a notebook shows when a cell stops: a line or two that say why, and none of the autograder's frames."""

import re
from pathlib import Path
from traceback import extract_tb
from types import TracebackType
from typing import Any

from IPython.core.interactiveshell import ExecutionResult

from autograder.answer import answer_part
from autograder.course import PACKAGE
from autograder.notebook import editor
from autograder.progress.migration import migrated_cell


class FailedCheckError(AssertionError):
    """A check did not pass under nbgrader's Validate, which lists each cell's traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def show_interrupt(shell: Any, kind: type, error: Any, traceback: TracebackType, tb_offset: int | None = None) -> None:
    """Show an interrupt of the autograder in one line, and any other as usual. IPython calls this."""
    if any(Path(frame.filename).is_relative_to(PACKAGE) for frame in extract_tb(traceback)):
        error._render_traceback_ = lambda: ["Interrupted. Your answers are kept: run this cell again when you like."]
    shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)


def name_the_remedy(result: ExecutionResult) -> None:
    """Under a cell that failed for its age, or for want of an earlier cell, say what mends it. IPython calls this."""
    text, error = (result.info.raw_cell or "") if result.info else "", result.error_in_exec
    if error and migrated_cell(text, "") != text:
        print("This notebook is from an earlier release. Close it and run `kernel-course update`; your work is kept.")
    elif isinstance(error, NameError) and error.name and (line := _defining_line(error.name, text)):
        print(f"`{error.name}` comes from the cell that has `{line}`. Run that cell first.")


def _defining_line(name: str, failed: str) -> str | None:
    """Return the line that defines a name, in a cell other than the one that failed."""
    definition = re.compile(rf"^(?:(?:def|class) {name}\b|{name} = |(?:from \S+ )?import .*\b{name}\b).*", re.MULTILINE)
    for cell in editor.open_cells() or editor.saved_cells() or ():
        if cell.cell_type != "code" or cell.text == failed:
            continue
        if answer_part(cell.text) == (name, "python"):
            return cell.lines[0]
        if not cell.text.lstrip().startswith("%%") and (found := definition.search(cell.text)):
            return found[0]
    return None
