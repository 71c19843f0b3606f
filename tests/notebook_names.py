"""Check, without running a notebook, that each import, figure, quiz, interactive and recording in it exists."""

import ast
import re
from types import ModuleType

import nbformat

from autograder import results
from autograder.lessons import interactives
from autograder.lessons.quiz import find_quiz

LOOKED_UP = {"quiz": find_quiz, "explore": interactives.bundle, "measure": results.recorded_experiment}


def nodes(path):
    """Every node of the cells that are plain Python, in order."""
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code" and not cell.source.startswith("%%"):
            statements = ast.parse(re.sub(r"(?m)^(\s*)[!%].*", r"\1pass", cell.source)).body
            yield from (node for statement in statements for node in ast.walk(statement))


def resolve_names(path):
    """Raise the error of the first name that leads nowhere."""
    names = {}
    for node in nodes(path):
        is_import = isinstance(node, ast.ImportFrom) and node.module.startswith("autograder")
        if is_import or (isinstance(node, ast.Assign) and ast.unparse(node.value).startswith(("lesson(", "common("))):
            exec(ast.unparse(node), names)
        elif isinstance(node, ast.Attribute) and isinstance(names.get(ast.unparse(node.value)), ModuleType):
            getattr(names[ast.unparse(node.value)], node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in LOOKED_UP:
            LOOKED_UP[ast.unparse(node.func)](ast.literal_eval(node.args[0]))
