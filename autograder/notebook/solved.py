"""Lets a later cell use an answer, without failing on a notebook where it is still to be written."""

from autograder.exercises import find_exercise
from autograder.notebook.current import UnknownAnswerError, current_answer
from autograder.notebook.workspace import workspace


def solved(exercise_id: str) -> bool:
    """Return whether the answer passes its visible checks. If not, print what the cell is waiting for.

    An answer that has not changed since its last check is not checked again.
    """
    exercise, state = find_exercise(exercise_id), workspace()
    try:
        answer, verdict = current_answer(exercise), state.verdicts.get(exercise_id)
    except UnknownAnswerError as error:
        print(error)
        return False
    if verdict is None or verdict.answer != answer:
        print(f"Checking `{exercise_id}` first, since this answer has not been checked yet.", flush=True)
        verdict = state.verdicts[exercise_id] = state.judge.correctness(exercise, answer)
    if not verdict.passed:
        print(f"Run this cell again once `{exercise_id}` passes its check, to see your own results.")
    return verdict.passed
