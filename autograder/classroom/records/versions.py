"""Which version of a week's tests there is now, so that marks from another are not taken as final."""

from dataclasses import dataclass

from nbformat.reader import reads
from nbformat.v4.rwbase import rejoin_lines
from nbgrader.api import Assignment
from nbgrader.utils import is_grade

from autograder.classroom.cells import grade_id, is_test
from autograder.classroom.records.folder import Classroom, digest
from autograder.classroom.selection import Selection
from autograder.course import Course, CourseError
from autograder.lessons.assignments import regenerating


@dataclass(frozen=True)
class Version:
    digest: str = ""  # of the tests, the reference solutions and own exercises; empty if source/ lacks the week
    problem: str = ""  # how the gradebook's copy of the tests, which nbgrader runs, differs from source/


def tests_version(classroom: Classroom, assignment: Assignment) -> Version:
    course, week, tests = Course(classroom.root), assignment.name, []
    selection = Selection(course)
    sources = selection.notebooks.get(week) or classroom.folder("source", ".", week).glob("*.ipynb")
    paths = {path.stem: path for path in sources}
    if not paths:
        return Version()
    stale = paths.keys() ^ {notebook.name for notebook in assignment.notebooks}
    for entry in sorted((each for each in assignment.notebooks if each.name in paths), key=lambda each: each.name):
        try:
            source = rejoin_lines(reads(paths[entry.name].read_text(encoding="utf-8-sig")))
        except ValueError:
            raise CourseError(f"{paths[entry.name]} is not a whole notebook.") from None
        cells = selection.applied(week, source).cells
        texts = {cell.name: cell.source for cell in entry.source_cells}
        stored = {cell.name: cell.max_score for cell in entry.grade_cells}
        points = {grade_id(cell): cell.metadata.nbgrader.get("points") for cell in filter(is_grade, cells)}
        stale |= {name for name, _ in stored.items() ^ points.items()}
        for cell in filter(is_test, cells):
            tests.append((cell.source, points[grade_id(cell)]))
            stale |= set() if texts.get(grade_id(cell)) == cell.source else {grade_id(cell)}
    if stale:
        advice = f"Run `{regenerating(course, week)}`."
        return Version("out of date", f"The gradebook's copy of {min(stale)} is out of date. {advice}")
    weeks = sorted({path.parent.name for path in paths.values()})
    files = [path for each in weeks for path in sorted((course.solutions / each).glob("*.*"))]
    files = [path for path in files if path.suffix != ".toml"]  # no proofs
    files += [path for each in weeks for path in sorted(course.exercises.glob(f"{each}/*.py"))]
    code = (path for path in course.own_files() if path.suffix == ".py" and path.name != "figures.py")
    folders = [course.lessons / each for each in (*weeks, "common")]
    files += [path for path in code if any(map(path.is_relative_to, folders))]
    return Version(digest([*tests, *((path.name, path.read_bytes()) for path in files if path.is_file())]))
