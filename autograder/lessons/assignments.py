"""A course folder's assignments.toml: the notebooks and exercises of each assignment, their marks, and its weight."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from autograder.course import ASSIGNMENTS_FILE, Course, CourseError, files_in, notebook_name
from autograder.lessons.catalog import courses, invalid, read_toml, suggestion

_NAME = re.compile(r"week\d+|(?!(?i:week)[_-]?\d+$)[A-Za-z][A-Za-z0-9_-]{0,39}")
_TEST_ID = re.compile(r'"grade_id": "(\w+)-correct"')
_Amount = Annotated[float, Field(ge=0, le=10_000, strict=True)]


class Assignment(BaseModel, frozen=True, extra="forbid"):
    """One table of the file. Course folders keep these, so a new field needs a default."""

    notebooks: tuple[str, ...] = ()  # by default the week of the assignment's name
    exercises: tuple[str, ...] | None = None  # and written answers; by default all that the notebooks have
    withdraw: tuple[str, ...] = ()
    marks: dict[str, _Amount] = {}  # by exercise, by its ID-speed, or by written answer
    weight: _Amount | None = None  # in the term's total; by default the assignment's marks

    def keeps(self, name: str) -> bool:
        """Return whether an exercise or a written answer of the assignment's notebooks is assigned."""
        return name not in self.withdraw and (self.exercises is None or name in self.exercises)


def read_assignments(course: Course) -> dict[str, Assignment]:
    """Return the assignments by name. Without the file there are none, and each week is assigned whole."""
    path = course.root / ASSIGNMENTS_FILE
    if not path.exists():
        return {}
    try:
        assignments = TypeAdapter(dict[str, Assignment]).validate_python(read_toml(path))
    except ValidationError as error:
        raise invalid(path, error, Assignment.model_fields) from None
    if not assignments:
        raise CourseError(f"{path} lists no assignment. Begin each with its name in brackets, such as [hw1].")
    for name in (name for name in assignments if not _NAME.fullmatch(name)):
        raise CourseError(f"{path}: {name!r} cannot be a name. Use a letter, then letters, digits, _ or -, as in hw1.")
    if len({name.lower() for name in assignments}) < len(assignments):
        raise CourseError(f"{path}: two assignments' names differ only in case.")
    unweighted = [name for name, each in assignments.items() if each.weight is None]
    if 0 < len(unweighted) < len(assignments):
        raise CourseError(f"{path}: {unweighted[0]} has no weight. Give one to every assignment, or to none.")
    return assignments


def assigned_marks() -> dict[str, float]:
    """Return the marks that the instructor has changed, as this process's course folder or checker has them."""
    assignments = next(filter(None, map(read_assignments, reversed(courses()))), {})
    return {name: marks for each in assignments.values() for name, marks in each.marks.items()}


def assigned_notebooks(course: Course) -> dict[str, list[Path]]:
    """Return the source notebooks of each assignment in the file."""
    sources, found = course.notebooks("source"), {}
    for name, assignment in read_assignments(course).items():
        place = f"{course.root / ASSIGNMENTS_FILE}: {name}"
        if not assignment.notebooks and name not in course.weeks("source"):
            raise CourseError(f'{place} has no notebooks. List them, as in notebooks = ["{sources[0].stem}"].')
        paths = [path for typed in assignment.notebooks or (name,) for path in _named(sources, typed, place)]
        found[name] = sorted(set(paths), key=lambda path: path.name)
        if len({path.name for path in paths}) < len(found[name]):
            raise CourseError(f"{place} has two notebooks of one name. Rename one of them.")
    return found


def _named(sources: list[Path], typed: str, place: str) -> list[Path]:
    """Return a week's notebooks, or the one notebook with this name or with a name that starts so."""
    name = typed.strip().removeprefix("source/").removesuffix(".ipynb")
    if week := [path for path in sources if path.parent.name == name]:
        return week
    found = [path for path in sources if name in (path.stem, notebook_name(path))]
    found = found or [path for path in sources if any(n.startswith(name) for n in (path.stem, notebook_name(path)))]
    if len(found) > 1:
        raise CourseError(f"{place}: {typed!r} could be {notebook_name(found[0])} or {notebook_name(found[1])}.")
    if not found:
        raise CourseError(f"{place}: there is no notebook {typed!r}.{suggestion(name, [p.stem for p in sources])}")
    return found


def regenerating(course: Course, name: str) -> str:
    """Return the command that brings the gradebook's copy of a week's or an assignment's tests up to date."""
    is_chosen = (course.root / ASSIGNMENTS_FILE).exists()
    return "kernel-course class assign" if is_chosen else f"nbgrader generate_assignment {name} --force"


def released_exercises(course: Course, folder: Path | None = None) -> dict[str, str]:
    """Return, by id, the released notebook in which each exercise is asked, as "ASSIGNMENT/NAME".

    A checker alone has no release/, as on a hub. The notebooks are then those fetched into the learner's `folder`.
    """
    paths = course.notebooks("release") or (files_in(folder, "*/*.ipynb") if folder else [])
    return {exercise: notebook_name(path) for path in paths for exercise in exercises_asked(path)}


def exercises_asked(notebook: Path) -> list[str]:
    """Return the ids of the exercises that a released notebook tests."""
    return _TEST_ID.findall(notebook.read_text(encoding="utf-8-sig", errors="replace"))
