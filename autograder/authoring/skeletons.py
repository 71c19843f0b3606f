"""A lab's cell for each rung: its hints, and a skeleton made from the rung's own solution by leaving out its steps."""

import re
from collections.abc import Collection, Iterator

from autograder.answer import MAGICS, Answer
from autograder.authoring.terms import folded, folded_hints
from autograder.classroom.regions import without_markers
from autograder.course import Course, CourseError
from autograder.exercises.model import KernelExercise

_STEP = re.compile(
    r"^(?P<margin>[ \t]*)(?P<comment>//|#) STEP:(?P<task>.*)\n(?P<code>(?:(?!.*(?://|#) STEP:).*\n)*?)"
    r"[ \t]*(?://|#) END STEP\n",
    re.MULTILINE,
)
_MARKER = re.compile(r"^[ \t]*(?://|#)\s*(?:END\s*)?STEP\b.*", re.MULTILINE)
_FENCES = {"cuda": "cpp", "python": "python"}


def steps_in(source: str) -> list[str]:
    """Return the code of each step."""
    return [step["code"] for step in _STEP.finditer(without_markers(source))]


def skeleton(source: str, earlier_steps: Collection[str] = ()) -> str:
    """Return a solution's text with each step's task in place of its code. A step that has no task leaves nothing."""
    written = {"".join(code.split()) for code in earlier_steps}

    def gap(step: re.Match[str]) -> str:
        if not step["task"].strip():
            return ""
        label = "KEEP YOURS" if "".join(step["code"].split()) in written else "YOUR CODE HERE"
        line = f"{step['margin']}{step['comment']} {label}:{step['task']}\n"
        return line + (f"{step['margin']}...\n" if step["comment"] == "#" and step["margin"] else "")

    text = _STEP.sub(gap, without_markers(source))
    if stray := _MARKER.search(text):
        raise CourseError(f"{stray[0].strip()!r} has no partner. A step runs from `STEP: TASK` to `END STEP`.")
    return text.strip()


def rung_cells(course: Course, exercise: KernelExercise, cell_ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the id and the Markdown of each rung's cell in `cell_ids`. A solution with no step is never shown."""
    earlier: list[str] = []
    for number, rung in enumerate(exercise.rungs, start=1):
        if (cell_id := f"{exercise.id}-rung{number}") not in cell_ids:
            continue
        solution = course.solution(rung.solution)
        steps = steps_in(solution.cuda) + steps_in(solution.python)
        try:
            listings = _listings(exercise, solution, earlier)
        except CourseError as error:
            raise CourseError(f"In the solution {rung.solution}, {error}") from None
        parts = [folded(f"Skeleton of rung {number}", listings)] if steps else []
        yield cell_id, "\n\n".join([*parts, *folded_hints(rung.hints, f"Rung {number}, hint")])
        earlier += steps


def _listings(exercise: KernelExercise, solution: Answer, earlier_steps: Collection[str]) -> str:
    """Return the skeleton of each answer cell, with its magic line, so that it can be pasted over the cell."""
    return "\n\n".join(
        f"```{_FENCES[part]}\n%%{magic} {exercise.id}\n{skeleton(getattr(solution, part), earlier_steps)}\n```"
        for part, magic in MAGICS[exercise.language].items()
    )
