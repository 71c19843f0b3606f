"""Rebuild each released notebook with the answers in a submission's folder. Files are matched by content."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from autograder.classroom.rebuilding import Attempt, attempt_at, rebuild
from autograder.classroom.sanitize import inline_code
from autograder.classroom.status import State, Status, noted, worst
from autograder.notebook_file import Cell, TooLargeError, UnreadableError, read_cells

MAX_FILES = 50  # notebooks in one submission
_NOTHING = Attempt("", {}, {}, 0)


@dataclass(frozen=True)
class Recovered:
    notebook: NotebookNode
    status: Status


def recover(folder: Path, released: Mapping[str, NotebookNode]) -> dict[str, Recovered]:
    """Return each of `released`, by name, with the student's answers.

    Nothing in `folder` is changed, and nothing in it raises an error.
    """
    attempts: dict[str, list[Attempt]] = {name: [] for name in released}
    refusals: dict[str | None, list[Status]] = {name: [] for name in (*released, None)}
    paths = sorted(islice(notebook_files(folder), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        refusals[None].append(noted("too_large", f"The submission is over the limit of {MAX_FILES} notebook files."))
        paths = []
    for path in paths:
        file = os.fsencode(path.relative_to(folder)).decode(errors="replace")
        try:
            name, attempt = _best_match(file, _submitted_cells(path), released)
        except UnreadableError as error:
            state: State = "too_large" if isinstance(error, TooLargeError) else "unreadable"
            refusals[_by_name(file, released)].append(noted(state, f"{file} {error.reason}."))
            continue
        if name:
            attempts[name].append(attempt)
    # A file that neither its name nor its content places may be any notebook that has no other work.
    return {
        name: _recovered(name, notebook, attempts[name], refusals[name], unplaced=refusals[None])
        for name, notebook in released.items()
    }


def which_notebook(path: Path, released: Mapping[str, NotebookNode]) -> str | None:
    """Return the name of the released notebook for which `recover` would take this file."""
    try:
        return _best_match(path.name, _submitted_cells(path), released)[0]
    except UnreadableError:
        return _by_name(path.name, released)


def _by_name(file: str, released: Mapping[str, NotebookNode]) -> str | None:
    return max((name for name in released if name.lower() in Path(file).name.lower()), key=len, default=None)


def _best_match(file: str, cells: list[Cell], released: Mapping[str, NotebookNode]) -> tuple[str | None, Attempt]:
    """Return the released notebook that the file is most like, and the file's answers to it.

    Only that one counts, since a later notebook may have a cell that looks like an earlier one's answer.
    """
    by_name = _by_name(file, released)
    read = {name: attempt_at(notebook, file, cells) for name, notebook in released.items()}
    best = max(read, key=lambda name: (read[name].similarity, name == by_name), default=None)
    return (best, read[best]) if best and (read[best].found or best == by_name) else (None, _NOTHING)


def notebook_files(folder: Path) -> Iterator[Path]:
    """Yield the notebooks in a folder, even with an added ending such as .json.

    Hidden names are skipped: they are checkpoints, and macOS's side files.
    """
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in files if ".ipynb" in name.lower() and not name.startswith("."))


def _submitted_cells(path: Path) -> list[Cell]:
    if path.is_symlink():
        raise UnreadableError(path, "is a link to another file")
    cells = read_cells(path)
    if any("### BEGIN HIDDEN TESTS" in cell.text for cell in cells):
        raise UnreadableError(path, "holds hidden tests, so it comes from the instructor's copy")
    return cells


def _recovered(
    name: str, released: NotebookNode, attempts: list[Attempt], refusals: list[Status], unplaced: list[Status]
) -> Recovered:
    expected = f"{name}.ipynb"
    chosen = max(attempts, key=lambda each: (len(each.edits), each.file == expected), default=_NOTHING)
    notebook, status = rebuild(released, chosen)
    if not chosen.edits and (refusals or unplaced):
        status = worst(refusals or unplaced)
    elif chosen is _NOTHING:
        status = noted("missing", f"No submitted file is {expected}, by its name or by its content.")
    else:
        renamed = Status(state="recovered", notes=(f"The answers come from {chosen.file}.",), file=chosen.file)
        unread = [noted("ambiguous", f"{refusal.notes[0]} {chosen.file} was graded.") for refusal in refusals]
        status = worst(
            [Status() if chosen.file == expected else renamed, *unread, *_conflicts(chosen, attempts), status]
        )
    status.attach_to(notebook)
    if status.notes:
        notes = "\n".join(f"- {inline_code(note)}" for note in status.notes)
        notebook.cells.insert(0, new_markdown_cell(f"**How this submission was read**\n\n{notes}", id="recovery"))
    return Recovered(notebook, status)


def _conflicts(chosen: Attempt, attempts: list[Attempt]) -> Iterator[Status]:
    """Yield a status for each other file with different answers.

    An earlier copy, with some of the same answers and no others, is no conflict.
    """
    edits = chosen.edits
    for other in attempts:
        if cell_ids := [cell_id for cell_id, lines in other.edits.items() if edits.get(cell_id) != lines]:
            note = f"{other.file} has other answers to {', '.join(cell_ids)}; {chosen.file} was graded."
            yield noted("ambiguous", note, *(cell_id.rpartition("-")[0] for cell_id in cell_ids))
