"""The interactives. Each NAME.js is an ES module in anywidget's form, which the site and the notebooks both show."""

import json
import re
from typing import Any

from autograder.course import Course

FOLDER = Course.shipped().lessons / "book/interactives"
STYLE = FOLDER / "kit.css"
_IMPORT = re.compile(r'^import (?P<names>.+) from "\./(?P<file>[\w.]+)".*;$', re.MULTILINE)


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*-*.js"))


def cards() -> dict[str, dict[str, Any]]:
    """Return each card's data-sheet figures. Limits are those of one SM."""
    table: dict[str, dict[str, Any]] = json.loads(_text("cards.json"))
    return table


def bundle(name: str) -> str:
    """Return an interactive with its imports inlined, since neither anywidget nor a page on disk can fetch them."""
    if name not in names():
        raise ValueError(f"There is no interactive {name!r}. There are: {', '.join(names())}.")
    return _IMPORT.sub(_imported, _text(f"{name}.js"))


def _imported(statement: re.Match[str]) -> str:
    text = _text(statement["file"])
    return f"const {statement['names']} = {text};" if statement["file"].endswith(".json") else text


def _text(file: str) -> str:
    return (FOLDER / file).read_text(encoding="utf-8")
