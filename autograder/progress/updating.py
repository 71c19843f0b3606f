"""Merge a learner's notebook, cell by cell, with a newer release of it."""

import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import nbformat
from nbformat import NotebookNode, ValidationError
from nbformat.v4 import new_code_cell, new_markdown_cell, new_raw_cell

from autograder.answer import lines_of
from autograder.course import Course
from autograder.notebook_file import Cell, read_cells
from autograder.progress.migration import migrated_cell
from autograder.progress.working_copy import BACKUPS, ORIGINALS, copy_file
from autograder.stored import replacing

_NEW_CELL = {"code": new_code_cell, "markdown": new_markdown_cell}
_BESIDE_THE_TEXT = {"metadata", "attachments", "outputs", "execution_count"}


def update(course: Course, folder: Path, name: Path, began: datetime) -> Path:
    """Merge one notebook with its release, and return where the learner's previous file is kept."""
    released, original, own = course.root / "release" / name, folder / ORIGINALS / name, folder / name
    notebook = nbformat.read(released, as_version=4)
    before = [_node(cell, cell.id, cell.cell_type) for cell in read_cells(original)] if original.is_file() else []
    theirs = _identified(read_cells(own), [*notebook.cells, *before])
    for cell in (*before, *theirs, *notebook.cells):  # so that a rewritten import is nobody's change
        cell.source = migrated_cell(cell.source, name.stem) if cell.cell_type == "code" else cell.source
    notebook.cells = merged(before, theirs, notebook.cells)
    backup = copy_file(own, folder / BACKUPS / f"{began:%Y-%m-%d_%H%M%S}" / name)
    with replacing(own) as draft:
        nbformat.write(notebook, draft)
    copy_file(released, original)
    return backup


def merged(original: list[NotebookNode], own: list[NotebookNode], released: list[NotebookNode]) -> list[NotebookNode]:
    """Return the released cells, but with the learner's answers, and everything else that they wrote in its place.

    A course cell that both changed is kept twice, the learner's second. An unchanged cell keeps its output.
    """
    before = {cell.id: cell.source for cell in original}
    groups = {cell.id: [cell] for cell in released}
    unmatched = dict(groups)
    group = opening = list[NotebookNode]()
    for cell in own:
        theirs = cell.source != before.get(cell.id)
        if cell.id not in unmatched:
            group += [_as_extra(cell)] if theirs else []
            continue
        group = unmatched.pop(cell.id)
        new = group[0]
        is_answer = new.metadata.get("nbgrader", {}).get("solution")
        if cell.source == new.source or (theirs and (is_answer or new.source == before.get(cell.id))):
            group[0] = nbformat.from_dict({**cell, "metadata": new.metadata})
        elif theirs:
            group.append(_as_extra(cell))
    return opening + [cell for group in groups.values() for cell in group]


def _identified(cells: list[Cell], known: list[NotebookNode]) -> list[NotebookNode]:
    """Return the learner's cells under the course's ids.

    A lost id is found by metadata or text, but a copy of a cell never takes its original's.
    """
    kept = {str(cell.id) for cell in cells}
    ids, lost = {cell.id for cell in known}, [cell for cell in known if cell.id not in kept]
    by_clue = {clue: cell.id for cell in lost for clue in (cell.id, lines_of(cell.source))}

    def id_of(cell: Cell) -> str:
        clues = () if str(cell.id) in ids else (*cell.names, cell.lines)
        return next((by_clue[clue] for clue in clues if clue in by_clue), str(cell.id))

    types = {cell.id: cell.cell_type for cell in reversed(known)}  # a course's cell gets its own type back
    return [_node(cell, cell_id := id_of(cell), types.get(cell_id, cell.cell_type)) for cell in cells]


def _node(cell: Cell, cell_id: str, cell_type: str) -> NotebookNode:
    """Return a valid nbformat cell. Whatever its type cannot hold is dropped, and survives only in the backup."""
    new_cell = _NEW_CELL.get(cell_type, new_raw_cell)
    node: NotebookNode = new_cell(cell.text)
    node.id = cell_id
    for key, value in cell.model_dump(include=_BESIDE_THE_TEXT, exclude_unset=True).items():
        with suppress(ValidationError):
            node[key] = new_cell(**nbformat.from_dict({key: value}))[key]
    return node


def _as_extra(cell: NotebookNode) -> NotebookNode:
    """Return a cell as the learner's own, neither locked nor graded."""
    metadata = {key: value for key, value in cell.metadata.items() if key not in ("nbgrader", "editable", "deletable")}
    extra: NotebookNode = nbformat.from_dict({**cell, "id": uuid.uuid4().hex[:8], "metadata": metadata})
    return extra
