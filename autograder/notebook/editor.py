"""What the kernel can learn from the editor in front of it: the running cell, the open notebook, the saved file."""

import contextlib
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from autograder.notebook_file import Cell, UnreadableError, read_cells

_SENT_CELLS = "kernel_course_cells"  # in the shell's `meta`, where web/lab/running.ts puts them
_FILE_NAMES = ("__vsc_ipynb_file__", "__session__")  # VS Code and Jupyter put the notebook's path in these variables


def running_cell_id() -> str | None:
    """Return the id of the cell that is running, or None if the editor names none."""
    return _request_metadata().get("cellId")


def deleted_cell_ids() -> list[str]:
    """Return the ids of the cells deleted since the last one ran. Only JupyterLab gives them."""
    return _request_metadata().get("deletedCells", [])


def open_cells() -> list[Cell] | None:
    """Return the notebook's cells as they stand in the editor, or None if the editor does not say."""
    sent = getattr(get_ipython(), "meta", {}).get(_SENT_CELLS)
    if sent and (sent["session"], sent["cellId"]) == (_request().get("header", {}).get("session"), running_cell_id()):
        return [Cell.model_validate(cell) for cell in sent["cells"]]
    return _colab_cells() if "google.colab" in sys.modules else None


def saved_cells() -> list[Cell] | None:
    """Return the cells in the notebook's file, or None if there is no file to read."""
    with contextlib.suppress(UnreadableError):
        return read_cells(path) if (path := _notebook_path()) else None
    return None


def saved_time() -> int | None:
    """Return when the notebook's file was last written, or None if there is no such file."""
    return path.stat().st_mtime_ns if (path := _notebook_path()) else None


def _colab_cells() -> list[Cell] | None:
    messages = import_module("google.colab._message")
    with contextlib.suppress(messages.MessageError):
        if reply := messages.blocking_request("get_ipynb"):  # None if the page does not answer in time
            return [Cell.model_validate(cell) for cell in reply["ipynb"]["cells"]]
    return None


def _notebook_path() -> Path | None:
    variables = getattr(get_ipython(), "user_ns", {})
    paths = (Path(variables[name]) for name in _FILE_NAMES if isinstance(variables.get(name), str))
    return next(filter(Path.is_file, paths), None)


def _request() -> dict[str, Any]:
    """Return the message that asked for the running cell. In a terminal there is none."""
    return getattr(get_ipython(), "parent_header", {})


def _request_metadata() -> dict[str, Any]:
    return _request().get("metadata", {})
