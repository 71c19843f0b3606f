"""The answer that is in an exercise's cells now. A check takes that one, or refuses and says why."""

from collections.abc import Sequence

from autograder.answer import MAGICS, Answer, answer_part, cell_body
from autograder.course import CourseError
from autograder.exercises.model import Exercise
from autograder.exercises.recordings import is_untouched
from autograder.notebook import editor
from autograder.notebook.workspace import workspace
from autograder.notebook_file import Cell
from autograder.plan import Part


class UnknownAnswerError(CourseError):
    """The kernel cannot tell what an exercise's cells hold. The message says what to do."""


def current_answer(exercise: Exercise) -> Answer:
    """Return the answer in the exercise's cells.

    Where the editor shows the kernel its cells, that is their text, run or not. Elsewhere it is the text that was
    last run, unless there is a sign that a cell has changed since.
    """
    state = workspace()
    if state.submission:
        return state.answer(exercise.id)
    if (cells := editor.open_cells()) is None:
        _require_unchanged(exercise)
        _require_run(exercise)
        return state.answer(exercise.id)
    for part in MAGICS[exercise.language]:
        cell = _answer_cell(exercise, part, cells)
        if cell is None:
            raise UnknownAnswerError(f"No code cell begins with {_magic(exercise, part)}. Put that line back.")
        state.store(exercise.id, part, cell_body(cell.text))
    return state.answer(exercise.id)


def _require_run(exercise: Exercise) -> None:
    answer = workspace().answer(exercise.id)
    if unrun := [_magic(exercise, part) for part in MAGICS[exercise.language] if not getattr(answer, part)]:
        cells = f"{' and '.join(unrun)} cell{'s' * (len(unrun) > 1)}"
        raise UnknownAnswerError(f"Run the {cells} first. A notebook forgets its answers when it restarts.")


def _require_unchanged(exercise: Exercise) -> None:
    history = workspace().history
    for part in MAGICS[exercise.language]:
        magic, run = _magic(exercise, part), history.runs.get((exercise.id, part))
        _answer_cell(exercise, part, list(history.cells.values()))  # for its refusals
        if history.is_replaced((exercise.id, part)):
            raise UnknownAnswerError(
                f"The {magic} cell has been replaced by one without that first line. Put the line back at the top of "
                "your answer, and run its cell."
            )
        if run and run.saved_time != editor.saved_time() and (saved := editor.saved_cells()):
            cell = _answer_cell(exercise, part, saved)
            if (cell or Cell()).lines != run.cell.lines:
                raise UnknownAnswerError(f"The {magic} cell has changed since it was run. Run it again.")


def _answer_cell(exercise: Exercise, part: Part, cells: Sequence[Cell]) -> Cell | None:
    """Return the cell that holds a part of the answer: the exercise's own, as in grading, or else the copy last run."""
    named = [cell for cell in cells if cell.cell_type == "code" and answer_part(cell.text) == (exercise.id, part)]
    own = _own_cell(exercise, part, cells)
    if own and own not in named and not (named and answer_part(own.text)):  # unless it is a renamed earlier version
        raise UnknownAnswerError(
            f"The answer's cell must be a code cell that begins with {_magic(exercise, part)}. "
            "Put that line back at its top, and run it."
        )
    last_run = None
    if run := workspace().history.runs.get((exercise.id, part)):
        same_id = [cell for cell in named if run.cell.id and run.cell.id == cell.id]
        last_run = next(iter(same_id or [cell for cell in named if cell.lines == run.cell.lines]), None)
    if own not in named or _is_stub(exercise, cells):
        return last_run or next(reversed(named), None)
    if own and last_run and last_run.lines != own.lines:
        raise UnknownAnswerError(
            f"Two cells begin with {_magic(exercise, part)}, and the one that you ran last is not the one that is "
            "graded. Keep one, or give the other another name."
        )
    return own


def _own_cell(exercise: Exercise, part: Part, cells: Sequence[Cell]) -> Cell | None:
    """Return the cell with the released id. Pasted copies carry it too: of those with the magic line, the last."""
    marked = [cell for cell in reversed(cells) if f"{exercise.id}-{part}" in cell.names]
    return max(marked, key=lambda cell: answer_part(cell.text) == (exercise.id, part), default=None)


def _is_stub(exercise: Exercise, cells: Sequence[Cell]) -> bool:
    own = {part: _own_cell(exercise, part, cells) or Cell() for part in MAGICS[exercise.language]}
    return is_untouched(exercise.id, Answer.model_validate({part: cell_body(cell.text) for part, cell in own.items()}))


def _magic(exercise: Exercise, part: Part) -> str:
    return f"`%%{MAGICS[exercise.language][part]} {exercise.id}`"
