"""The debugger, on an exercise's failing case."""

from typing import TYPE_CHECKING

from IPython.display import display

from autograder.course import CourseError
from autograder.exercises import find_exercise
from autograder.findings import AnswerError
from autograder.judge.searching import Shape, chosen_points
from autograder.judge.verdict import Failure
from autograder.notebook.current import current_answer
from autograder.notebook.showing import show
from autograder.notebook.workspace import workspace
from autograder.report.content import Report, failure_report

if TYPE_CHECKING:
    from autograder.debugger.subject import Subject


def debug(
    exercise_id: str, shape: Shape | None = None, *, seed: int = 0, card: str | None = None, do: str = ""
) -> None:
    """Step through the case on which your answer last failed, from where it goes wrong. If it passes, through another.

    `shape`, `seed` and `card` are as for `check`. `do` has commands to begin with, such as "line 12; show tile".
    """
    from autograder.debugger.subject import require_kernel, subject_of

    exercise, state = find_exercise(exercise_id), workspace()
    if state.submission:
        return
    try:
        answer = current_answer(require_kernel(exercise))
        points = chosen_points(exercise, shape, 0, seed)
        with state.judge.on_card(card):
            verdict = state.verdicts.get(exercise_id)
            if points or seed or not verdict or (verdict.answer, verdict.card) != (answer, state.judge.card(exercise)):
                verdict = state.judge.check(exercise, answer, points, seed)
        open_debugger(subject_of(verdict, state.judge.sandbox, points), do)
    except CourseError as error:
        show(Report("waiting", f"{exercise_id}: not debugged", str(error)))
    except AnswerError as error:
        show(failure_report(exercise_id, answer, Failure(error.finding, printed=error.printed)))


def open_debugger(subject: "Subject", commands: str) -> None:
    from autograder.debugger.session import Debugger
    from autograder.debugger.widget import ONCE_GONE, DebuggerWidget  # slow to import, and grading does without it

    display(DebuggerWidget(Debugger(subject), commands))
    display({"text/html": ONCE_GONE, "text/plain": ""}, raw=True)
