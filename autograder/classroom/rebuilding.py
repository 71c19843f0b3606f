"""One submitted file, as the answers that it holds to one released notebook."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import nbformat
from nbformat import NotebookNode

from autograder.answer import MAX_ANSWER_CHARACTERS, Answer, lines_of
from autograder.classroom.cells import grade_id, is_answer
from autograder.classroom.code_answers import Found, code_answers
from autograder.classroom.sanitize import pictures, sanitize, without_lost_pictures
from autograder.classroom.status import Status, noted, worst
from autograder.notebook_file import Cell


@dataclass(frozen=True)
class Attempt:
    file: str
    found: dict[str, Found]  # by the id of the released cell
    pictures: dict[str, dict[str, str]]
    similarity: int  # how many of the released notebook's cells it has

    @property
    def edits(self) -> dict[str, tuple[str, ...]]:
        return {cell_id: lines_of(found.text) for cell_id, found in self.found.items() if found.text is not None}


def attempt_at(released: NotebookNode, file: str, cells: Sequence[Cell]) -> Attempt:
    stubs = {grade_id(cell): cell.source for cell in released.cells if _is_code_answer(cell)}
    given = {lines_of(cell.source) for cell in released.cells if not is_answer(cell)}
    found = code_answers(cells, stubs, given)
    pasted: dict[str, dict[str, str]] = {}
    for index, cell in enumerate(released.cells):
        if is_answer(cell) and not _is_code_answer(cell) and (pieces := _written_pieces(released, index, cells)):
            found[grade_id(cell)] = _written(cell, pieces)
            pasted |= {name: data for piece in pieces for name, data in pictures(piece.attachments).items()}
    return Attempt(file, found, pasted, len(found) + len(given.intersection(cell.lines for cell in cells)))


def rebuild(released: NotebookNode, attempt: Attempt) -> tuple[NotebookNode, Status]:
    """Return a copy of `released` with the text of the attempt's answers, and nothing else of the student's."""
    notebook, statuses = copy.deepcopy(released), []
    for cell in filter(is_answer, notebook.cells):
        cell_id = grade_id(cell)
        found = attempt.found.get(cell_id) or Found(None, noted("incomplete", f"{cell_id}: no cell holds this answer."))
        statuses.append(found.status)
        if found.text is not None and cell.cell_type == "markdown":
            cell.source = sanitize(without_lost_pictures(found.text, attempt.pictures))
            cell.attachments = nbformat.from_dict(attempt.pictures)
        elif found.text is not None:
            cell.source = found.text
    return notebook, worst(statuses)


def _is_code_answer(cell: NotebookNode) -> bool:
    return is_answer(cell) and grade_id(cell).rpartition("-")[2] in Answer.model_fields


def _written_pieces(released: NotebookNode, index: int, cells: Sequence[Cell]) -> list[Cell]:
    """Return the cells with the answer's id, and the new text cells just below those or below the question."""
    cell_id, question = grade_id(released.cells[index]), released.cells[max(index - 1, 0)]
    others = [cell for cell in released.cells if grade_id(cell) != cell_id]
    other_ids = {name for cell in others for name in (cell.get("id"), grade_id(cell))}
    other_texts = {lines_of(cell.source) for cell in others if not is_answer(cell)}
    pieces, within = [], False
    for cell in cells:
        if cell_id in cell.names:
            pieces.append(cell)
            within = True
        elif other_ids.intersection(cell.names) or cell.lines in other_texts:
            within = question.get("id") in cell.names or cell.lines == lines_of(question.source)
        elif within and cell.cell_type != "code":
            pieces.append(cell)
    return pieces


def _written(stub: NotebookNode, pieces: list[Cell]) -> Found:
    """Join the cells of a written answer. Every distinct piece is kept, since a person will read them."""
    cell_id = grade_id(stub)
    edited = {cell.lines: cell for cell in pieces if cell.lines not in (lines_of(stub.source), ())}
    if not edited:
        return Found(None, Status())
    text, statuses = "\n\n".join(cell.text for cell in edited.values()), []
    if len(pieces) > 1 or cell_id not in pieces[0].names:
        statuses.append(noted("recovered", f"{cell_id}: gathered from the cells below its question."))
    if len(text) > MAX_ANSWER_CHARACTERS:
        statuses.append(
            noted("incomplete", f"{cell_id}: only its first {MAX_ANSWER_CHARACTERS:,} characters are shown.")
        )
    return Found(text[:MAX_ANSWER_CHARACTERS], worst(statuses))
