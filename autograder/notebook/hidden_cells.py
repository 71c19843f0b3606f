"""Run an exercise's hidden tests from a learner's notebook, where their copy of the course has source/."""

import ast
from pathlib import Path
from typing import Any

from autograder.course import CourseError
from autograder.exercises.model import Exercise
from autograder.lessons.catalog import courses
from autograder.notebook_file import read_cells

_ALREADY_RUN = ("setup", "check", "check_speed")


def has_hidden_tests(exercise: Exercise) -> bool:
    return _source_notebook(exercise).is_file()


def run_hidden_tests(exercise: Exercise) -> None:
    """Run the source notebook's setup cell and the exercise's test cells, apart from the learner's variables."""
    path, tests = _source_notebook(exercise), (f"{exercise.id}-correct", f"{exercise.id}-speed")
    cells = [cell for cell in read_cells(path) if cell.id in ("setup", *tests)] if path.is_file() else []
    if not any(cell.id in tests for cell in cells):
        raise CourseError("This copy of the course has no hidden tests for it. In a class, your instructor runs them.")
    variables: dict[str, Any] = {}
    for cell in cells:
        module = ast.parse(cell.text)
        module.body = [statement for statement in module.body if _called_name(statement) not in _ALREADY_RUN]
        exec(compile(module, str(path), "exec"), variables)


def _source_notebook(exercise: Exercise) -> Path:
    return courses()[-1].root / "source" / f"{exercise.notebook}.ipynb"


def _called_name(statement: ast.stmt) -> str | None:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return ast.unparse(statement).partition("(")[0] if is_call else None
