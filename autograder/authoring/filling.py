"""Fill the cells of a source notebook that come from an exercise's data and its reference solution."""

from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from autograder.answer import Answer
from autograder.authoring.skeletons import rung_cells
from autograder.authoring.terms import terms
from autograder.classroom.cells import SETUP, answer_cells, answers_in
from autograder.course import Course, CourseError, notebook_name
from autograder.exercises import defined_exercises, find_exercise, own_exercises
from autograder.exercises.model import Exercise, KernelExercise
from autograder.lessons.catalog import Manifest, lesson_of

GOAL = "lesson-goal"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_RUN_RECORDS = ("execution", "collapsed", "scrolled", "trusted")


def exercises_of(path: Path) -> list[Exercise]:
    return [exercise for exercise in defined_exercises().values() if exercise.notebook == notebook_name(path)]


def read_source(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise CourseError(f"{path} is not a notebook: {error}") from error


def filled(course: Course, path: Path) -> NotebookNode:
    """Return the notebook at `path` with its generated cells up to date and its outputs cleared."""
    notebook = read_source(path)
    notebook.metadata = nbformat.from_dict(_METADATA)
    for exercise in exercises_of(path):
        is_new = exercise.id in own_exercises() or course == Course.shipped()
        if is_new and not any(each.id.startswith(f"{exercise.id}-") for each in notebook.cells):
            notebook.cells += _new_cells(exercise)
    by_id = {cell.id: cell for cell in notebook.cells}

    def cell(cell_id: str, **role: object) -> NotebookNode:
        if cell_id not in by_id:
            raise CourseError(f"{path} has no cell with the id {cell_id}.")
        flags = {"grade": False, "solution": False, "locked": True, "task": False, "schema_version": 3}
        by_id[cell_id].metadata["nbgrader"] = nbformat.from_dict({**flags, **role, "grade_id": cell_id})
        return by_id[cell_id]

    cell(SETUP)
    if GOAL in by_id and (lesson := lesson_of(notebook_name(path))):
        by_id[GOAL].source = _goal(lesson.manifest)
    for exercise in exercises_of(path):
        if course.root != Course.shipped().root and not any(name.startswith(f"{exercise.id}-") for name in by_id):
            continue  # an instructor has withdrawn it
        cell(f"{exercise.id}-terms").source = terms(find_exercise(exercise.id))  # with its assigned marks
        for cell_id, text in answer_cells(exercise, course.solution(exercise.id)).items():
            cell(cell_id, solution=True, locked=False).source = text
        if isinstance(exercise, KernelExercise):
            for cell_id, text in rung_cells(course, exercise, by_id):
                by_id[cell_id].source = text
        cell(f"{exercise.id}-correct", grade=True, points=exercise.marks)
        if exercise.speed and exercise.speed.marks:
            cell(f"{exercise.id}-speed", grade=True, points=exercise.speed.marks)
    if strays := answers_in(notebook).keys() - {exercise.id for exercise in exercises_of(path)}:
        raise CourseError(f"{path} has an answer cell for {min(strays)}, which is not one of its exercises.")
    for each in notebook.cells:
        each.metadata = nbformat.from_dict({k: v for k, v in each.metadata.items() if k not in _RUN_RECORDS})
        if each.cell_type == "code":
            each.update(outputs=[], execution_count=None)
    return notebook


def _goal(manifest: Manifest) -> str:
    lines = [f"**{label}:** {text}" for label, text in (("Goal", manifest.goal), ("Time", manifest.time)) if text]
    return "\n\n".join(["<!-- `build` writes this cell from lesson.toml. -->", *lines])


def _new_cells(exercise: Exercise) -> list[NotebookNode]:
    """Return the cells of a new exercise. They are generated because JupyterLab cannot choose a cell's id."""
    name = exercise.id

    def test(kind: str, visible: str, hidden: str, imports: str) -> NotebookNode:
        region = f'from autograder.notebook.hidden import {imports}\n\n{hidden}("{name}")'
        lines = [f"from autograder.notebook import {visible}", "", f'{visible}("{name}")']
        text = "\n".join([*lines, "### BEGIN HIDDEN TESTS", region, "### END HIDDEN TESTS"])
        return new_code_cell(text, id=f"{name}-{kind}")

    cells = [new_markdown_cell(f"## Exercise: `{name}`", id=f"{name}-statement"), new_markdown_cell(id=f"{name}-terms")]
    cells += [new_code_cell(id=cell_id) for cell_id in answer_cells(exercise, Answer())]
    cells.append(test("correct", "check", "grade", "case, grade"))
    if exercise.speed and exercise.speed.marks:
        cells.append(test("speed", "check_speed", "grade_speed", "grade_speed"))
    return cells
