"""What is asked. Each lesson's exercises.py lists its EXERCISES, in the types that this package defines."""

import difflib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from autograder.course import Course, CourseError, files_in
from autograder.exercises.model import Exercise
from autograder.lessons.assignments import assigned_marks
from autograder.lessons.catalog import courses, import_file

_IN_LESSONS, _LOOSE = "week*/*/exercises.py", "week*/*.py"
_REWEIGHTED: dict[tuple[int, float | None, float | None], Exercise] = {}


class UnknownExerciseError(LookupError):
    pass


def all_exercises() -> dict[str, Exercise]:
    """Return the exercises by id, in the order of the course, with the marks that assignments.toml gives them."""
    marks = assigned_marks()
    return {name: _reweighted(exercise, marks) for name, exercise in defined_exercises().items()}


def defined_exercises() -> dict[str, Exercise]:
    """Return the exercises as their files define them. An instructor's own replaces a shipped one."""
    exercises = shipped_exercises() | own_exercises()
    return dict(sorted(exercises.items(), key=lambda item: item[1].week))


def shipped_exercises() -> dict[str, Exercise]:
    return _exercises_in(Course.shipped().lessons, _IN_LESSONS)


def own_exercises() -> dict[str, Exercise]:
    exercises: dict[str, Exercise] = {}
    for course in courses():
        loose = _exercises_in(course.exercises, _LOOSE)
        in_lessons = {} if course == Course.shipped() else _exercises_in(course.lessons, _IN_LESSONS)
        if twice := loose.keys() & in_lessons.keys():
            raise CourseError(f"{course.lessons} and {course.exercises} both list {min(twice)}. Keep one.")
        exercises |= loose | in_lessons
    return exercises


def find_exercise(exercise_id: str) -> Exercise:
    """Return the exercise with this id. Of the shipped lessons, only the one that holds it is imported."""
    if exercise := own_exercises().get(exercise_id) or _recorded_exercise(exercise_id):
        return _reweighted(exercise, assigned_marks())
    known = all_exercises()
    if exercise_id not in known:
        close = difflib.get_close_matches(exercise_id, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`kernel-course list` shows them all."
        raise UnknownExerciseError(f"There is no exercise {exercise_id!r}. {hint}")
    return known[exercise_id]


def is_shipped(exercise: Exercise) -> bool:
    """Return whether this is a shipped exercise, with nothing changed but its marks."""
    shipped = _recorded_exercise(exercise.id)
    return shipped is not None and (exercise is shipped or exercise is _reweighted(shipped, assigned_marks()))


def _reweighted(exercise: Exercise, marks: dict[str, float]) -> Exercise:
    """Return the exercise with its assigned marks. It is the same object each time, which the judge relies on."""
    correct, speed = marks.get(exercise.id), marks.get(f"{exercise.id}-speed")
    if correct is None and speed is None:
        return exercise
    changes: dict[str, Any] = {} if correct is None else {"marks": _plain(correct)}
    if exercise.speed and speed is not None:
        changes["speed"] = replace(exercise.speed, marks=_plain(speed))
    return _REWEIGHTED.setdefault((id(exercise), correct, speed), replace(exercise, **changes))


def _plain(marks: float) -> Any:
    return int(marks) if marks.is_integer() else marks


@cache
def _recorded_exercise(exercise_id: str) -> Exercise | None:
    shipped = Course.shipped()
    recorded = shipped.lessons.glob(f"week*/*/recorded/{exercise_id}.json") if exercise_id.isidentifier() else ()
    listed = (each for path in recorded for each in _listed(shipped.lessons, path.parents[1] / "exercises.py"))
    return next((each for each in listed if each.id == exercise_id), None)


@cache
def _exercises_in(top: Path, pattern: str) -> dict[str, Exercise]:
    exercises: dict[str, Exercise] = {}
    for path in files_in(top, pattern):
        for each in _listed(top, path):
            if each.id in exercises:
                raise CourseError(f"{path}: another file in {top.name}/ also lists {each.id}.")
            if not each.notebook.startswith(f"{path.relative_to(top).parts[0]}/"):
                raise CourseError(f"{path}: {each.id} is in {each.notebook}, so it belongs in that week's folder.")
            exercises[each.id] = each
    return exercises


def _listed(top: Path, path: Path) -> tuple[Exercise, ...]:
    listed = getattr(import_file(top, path), "EXERCISES", ())
    if not isinstance(listed, list | tuple) or not all(isinstance(each, Exercise) for each in listed):
        raise CourseError(f"{path}: EXERCISES must be a list of KernelExercise and PythonExercise.")
    return tuple(listed)
