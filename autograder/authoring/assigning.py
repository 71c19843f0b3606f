"""Bring source/, release/ and the gradebook into line with assignments.toml."""

from collections.abc import Iterator

from nbgrader.api import BaseCell

from autograder.authoring.build import build
from autograder.authoring.filling import read_source
from autograder.classroom.commands import generate_assignments
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.regrades import remember_marks
from autograder.classroom.selection import Selection, marks_in
from autograder.course import ASSIGNMENTS_FILE, Course, CourseError

_OPENING = """\
# Each table is one assignment. After any change, run `kernel-course class assign`. For example:
#
# [hw1]
# notebooks = ["NOTEBOOK", "NOTEBOOK"]   # or whole weeks; the names are below
# withdraw = ["EXERCISE"]                # or list those to keep, as exercises = [...]
# marks = { EXERCISE = 6, EXERCISE-speed = 1 }
# weight = 20                            # in the term's total
"""


def starting_file(course: Course) -> str:
    """Return an assignments.toml that assigns each week whole, and lists what there is to choose from."""
    lines = [_OPENING]
    for week in course.weeks("source"):
        lines += [f"[{week}]", "notebooks = ["]
        for path in (path for path in course.notebooks("source") if path.parent.name == week):
            marks = ", ".join(f"{name} = {points:g}" for name, points in marks_in(read_source(path)))
            lines.append(f'    "{path.stem}",  # {marks}'.rstrip(" #"))
        lines += ["]", ""]
    return "\n".join(lines)


def assign(classroom: Classroom) -> list[str]:
    """Build and enter every assignment of the file, and return those that it has taken out of the gradebook."""
    selection = Selection.at(classroom.root)
    with classroom.gradebook() as gradebook:
        unlisted = [each for each in gradebook.assignments if each.name not in selection.assignments]
        for name in (each.name for each in unlisted if each.submissions or classroom.submitters(each.name)):
            advice = f"Keep [{name}] there. With weight = 0 it does not count."
            raise CourseError(f"Work has been handed in for {name}, and {ASSIGNMENTS_FILE} leaves it out. {advice}")
        removed = [each.name for each in unlisted]
    build(selection.course)
    with classroom.gradebook() as gradebook:
        for name in removed:
            gradebook.remove_assignment(name)
        for entry in gradebook.assignments:
            remember_marks(classroom, entry)
            worth = dict(_worth(selection, entry.name))
            for notebook in entry.notebooks:
                for cell in (*notebook.grade_cells, *notebook.task_cells):
                    _rescale(cell, worth.get((notebook.name, cell.name.removesuffix("-correct"))))
        gradebook.db.commit()
    generate_assignments(classroom.root)
    return removed


def _worth(selection: Selection, name: str) -> Iterator[tuple[tuple[str, str], float]]:
    for path in selection.sources(name):
        yield from (((path.stem, key), marks) for key, marks in marks_in(selection.applied(name, read_source(path))))


def _rescale(cell: BaseCell, marks: float | None) -> None:
    """Give a cell its new worth, and keep each mark that a person gave as the same share of it."""
    if marks and cell.max_score and marks != cell.max_score:
        for grade in (grade for grade in cell.grades if grade.manual_score):
            grade.manual_score = round(grade.manual_score * marks / cell.max_score, 6)
        cell.max_score = marks
