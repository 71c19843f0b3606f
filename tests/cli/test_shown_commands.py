"""The commands that the notebooks, the site and the docs tell people to type."""

import re

import nbformat
import pytest
import typer
from proof_files import COURSE

from autograder.cli import app
from autograder.exercises import find_exercise

PAGES = [COURSE.root / "README.md", *(COURSE.root / "docs").glob("*.md"), *(COURSE.root / "course/book").rglob("*.md")]


def commands_in(path):
    if path.suffix == ".ipynb":
        text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    else:
        text = path.read_text()
    shown = re.findall(r"(?:\./run|(?<![\w/-])kernel-course) +([a-z][^`#&|\n]*)", text.replace("\\\n", ""))
    return [words for words in map(str.split, shown) if words[0] not in ("test", "corpus")]  # `./run`'s own


SHOWN = {path: found for path in [*sorted(PAGES), *COURSE.notebooks("source")] if (found := commands_in(path))}


@pytest.mark.parametrize("path", SHOWN, ids=lambda path: path.name)
def test_a_shown_command_and_its_flags_exist(path):
    for words in SHOWN[path]:
        command, rest = typer.main.get_command(app), list(words)
        while rest and hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in rest if word.startswith("--")} <= flags, words


def test_a_shown_command_reads_the_learners_own_copy_of_the_exercises_notebook():
    reading = [words for found in SHOWN.values() for words in found if any(word.endswith(".ipynb") for word in words)]
    assert reading
    for _, exercise, notebook, *_ in reading:
        assert notebook == f"work/{find_exercise(exercise).notebook}.ipynb"
