"""Each exercise's recording, made again only where the present one no longer holds."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from autograder import values
from autograder.authoring.filling import exercises_of
from autograder.classroom.cells import answers_in
from autograder.course import Course, CourseError
from autograder.exercises.model import Exercise, KernelExercise, PythonExercise
from autograder.exercises.recordings import Recording, read_recording, recording_in
from autograder.exercises.results import difference
from autograder.findings import AnswerError
from autograder.judge.diagnosis.results import Call
from autograder.judge.estimating import reference_record
from autograder.judge.python_cases import Example, examples, problem_with
from autograder.lessons.catalog import lesson_of
from autograder.planner.sandbox import Sandbox

ARGUMENT_TOLERANCE = 1e-6  # relative: a few roundings in FP32


def new_recordings(course: Course, released: Iterable[tuple[Path, NotebookNode]]) -> dict[Path, bytes]:
    """Return the recordings to write, by path.

    A course folder keeps only those that differ from the shipped course's.
    """
    files = {}
    with closing(Sandbox()) as sandbox:
        for path, notebook in released:
            for exercise in (each for each in exercises_of(path) if each.id in answers_in(notebook)):
                known = []
                if isinstance(exercise, PythonExercise) and exercise.oracle is None:
                    known = [*map(dict, examples(sandbox, exercise, exercise.cases, 0, course.solution(exercise.id)))]
                target = recording_in(course, exercise.id) or _new_path(course, exercise)
                present = target if target.exists() else recording_in(Course.shipped(), exercise.id)
                estimate = _estimate(sandbox, course, exercise, present)
                text = Recording(answers_in(notebook)[exercise.id].fingerprint(), known, estimate).to_json()
                if not present or not _still_holds(exercise, text, present):
                    files[target] = text.encode()
    return files


def _estimate(sandbox: Sandbox, course: Course, exercise: Exercise, present: Path | None) -> dict[str, Any]:
    if not isinstance(exercise, KernelExercise) or not exercise.is_timed:
        return {}
    known, solution = {}, course.solution(exercise.id)
    with suppress(CourseError):
        known = read_recording(present).estimate if present else {}
    try:
        return reference_record(sandbox, exercise, solution, known)
    except AnswerError as error:
        raise CourseError(f"The time of {exercise.id}'s reference solution cannot be estimated. {error}") from None


def _new_path(course: Course, exercise: Exercise) -> Path:
    lesson = lesson_of(exercise.notebook)
    return (lesson.folder_in(course) if lesson else course.exercises) / f"recorded/{exercise.id}.json"


def _still_holds(exercise: Exercise, text: str, present: Path) -> bool:
    """Return whether a recorded example still agrees with a new one.

    A reference's last bits vary with the processor and the libraries, so it is compared as an answer would be.
    """
    new = Recording(**values.loads(text))
    try:
        old = read_recording(present)
        pairs = zip(new.examples, old.examples, strict=True)
        return (new.stub, new.estimate) == (old.stub, old.estimate) and all(_agree(exercise, *pair) for pair in pairs)
    except Exception:  # it is missing or damaged, or the author's `compare` now reads results of another form
        return False


def _agree(exercise: Exercise, new: Example, old: Example) -> bool:
    if not isinstance(exercise, PythonExercise) or difference(new["arguments"], old["arguments"], ARGUMENT_TOLERANCE):
        return False
    if not difference(new["expected"], old["expected"], 0.0 if exercise.digest is None else exercise.tolerance):
        return True
    return not exercise.digest and not problem_with(exercise, Call(old["arguments"], new["expected"], old["expected"]))
