"""The cells that belong to an exercise, known by their ids."""

import hashlib
import json
from collections import defaultdict

from nbformat import NotebookNode

from autograder.answer import MAGICS, Answer, cell_body
from autograder.exercises.model import Exercise

SETUP = "setup"


def grade_id(cell: NotebookNode) -> str:
    return str(cell.metadata.get("nbgrader", {}).get("grade_id", ""))


def is_answer(cell: NotebookNode) -> bool:
    return bool(cell.metadata.get("nbgrader", {}).get("solution"))


def is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and bool(cell.metadata.get("nbgrader", {}).get("grade")) and not is_answer(cell)


def answer_cells(exercise: Exercise, answer: Answer) -> dict[str, str]:
    """Return the text of each of the exercise's answer cells, by id: ID-cuda and ID-python."""
    return {
        f"{exercise.id}-{part}": f"%%{magic} {exercise.id}\n{getattr(answer, part).rstrip()}"
        for part, magic in MAGICS[exercise.language].items()
    }


def answers_digest(notebook: NotebookNode) -> str:
    """Return a digest of all that a marker reads of the student's: the answer cells and their pictures."""
    answers = [(cell.source, cell.get("attachments") or {}) for cell in filter(is_answer, notebook.cells)]
    return hashlib.sha256(json.dumps(answers, sort_keys=True).encode()).hexdigest()


def answers_in(notebook: NotebookNode) -> dict[str, Answer]:
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for cell in filter(is_answer, notebook.cells):
        exercise_id, _, part = grade_id(cell).rpartition("-")
        if part in Answer.model_fields:
            parts[exercise_id][part] = cell_body(cell.source)
    return {exercise_id: Answer(**texts) for exercise_id, texts in parts.items()}


def marks_of(cell: NotebookNode) -> float | None:
    """Return the marks that an executed test gave, or None if it reached no verdict.

    No student code runs in a test, so that is never the student's fault.
    """
    results = [output for output in cell.outputs if output.output_type == "execute_result"]
    if len(results) != 1 or any(output.output_type == "error" for output in cell.outputs):
        return None
    try:
        marks = float(results[0].data["text/plain"])
    except (KeyError, ValueError):
        return None
    return marks if 0 <= marks <= cell.metadata.nbgrader.points else None
