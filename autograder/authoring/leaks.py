"""Find what nbgrader would release in silence: text under a mistyped marker, or outside any marker."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from nbformat import NotebookNode

from autograder.authoring.skeletons import steps_in
from autograder.classroom.cells import is_answer, is_test
from autograder.classroom.regions import solutions_in
from autograder.course import Course

MARKERS = ("BEGIN SOLUTION", "END SOLUTION", "BEGIN HIDDEN TESTS", "END HIDDEN TESTS")
DISTINCTIVE_CHARACTERS = 80  # a shorter region, such as one index, is a leak only beside the rest of its solution
_COMMENT = re.compile(r"^[ \t]*(?://|#)+(.*)$", re.MULTILINE)
_TRAILING_COMMENTS = {".py": re.compile(r"#.*"), ".cu": re.compile(r"//.*")}
_HIDDEN = re.compile(r"autograder\.notebook\.hidden|\bgrade(?:_speed)?\(|(?:BEGIN|END) (?:SOLUTION|HIDDEN)|STUB:")


class Fingerprint(NamedTuple):
    """Pieces of a solution's file, without comments or spaces. A text that has all of them gives it away."""

    file: str
    pieces: tuple[str, ...]


def marker_problems(notebook: NotebookNode) -> Iterator[str]:
    for cell in notebook.cells:
        comments = _COMMENT.findall(cell.source) if cell.cell_type == "code" or is_answer(cell) else []
        for comment in comments:
            close = get_close_matches(comment.strip().upper(), MARKERS, n=1, cutoff=0.8)
            if close and comment != f" {close[0]}":
                yield f"cell {cell.id}: {comment.strip()!r} looks like a mistyped {close[0]!r}"
        markers = [comment.strip() for comment in comments if comment.strip() in MARKERS]
        if markers[1::2] != [marker.replace("BEGIN", "END") for marker in markers[::2]]:
            yield f"cell {cell.id}: its markers do not pair up as BEGIN, END"
        if cell.cell_type == "code" and is_answer(cell) and cell.id.endswith("-python"):
            partner = "".join(other.source for other in notebook.cells if other.id == f"{cell.id[:-7]}-cuda")
            if not solutions_in(cell.source + "\n" + partner):
                yield f"cell {cell.id}: the solution has no BEGIN SOLUTION region"
        if is_test(cell) and "BEGIN HIDDEN TESTS" not in markers:
            yield f"cell {cell.id}: a test cell needs a BEGIN HIDDEN TESTS region that ends in its marks"


def leaks(released: NotebookNode, solutions: Mapping[str, str]) -> Iterator[str]:
    """Yield each way in which a released notebook gives something away.

    `solutions` holds the text of every reference solution, by exercise.
    """
    marks = fingerprints(solutions)
    for cell in released.cells:
        if found := _HIDDEN.search(cell.source):
            yield f"cell {cell.id}: {found[0]!r} belongs to a hidden test or a solution"
        yield from (f"cell {cell.id}: holds the solution of {name}" for name in solutions_held(cell.source, marks))


def solution_texts(course: Course) -> dict[str, str]:
    files = [path for path in course.solutions.glob("week*/*") if path.suffix in (".py", ".cu")]
    return {path.name: path.read_text(encoding="utf-8-sig") for path in files}


def fingerprints(solutions: Mapping[str, str]) -> list[Fingerprint]:
    """Return one for each long solution region or step, and one for all the regions of each file, however short."""
    found = []
    for file, text in solutions.items():
        regions = [code for region in solutions_in(text) if (code := _code_only(region, file))]
        steps = [_code_only(step, file) for step in steps_in(text)]
        found += [Fingerprint(file, (code,)) for code in regions + steps if len(code) >= DISTINCTIVE_CHARACTERS]
        found += [Fingerprint(file, tuple(regions))] if regions else []
    return found


def solutions_held(text: str, marks: Sequence[Fingerprint]) -> list[str]:
    code = {suffix: _code_only(text, f"file{suffix}") for suffix in _TRAILING_COMMENTS}
    commented = "".join(text.split())  # a solution may itself be in a comment, or in prose after a heading's #
    held = (
        file
        for file, pieces in marks
        if all(piece in code[Path(file).suffix] or piece in commented for piece in pieces)
    )
    return sorted(set(held))


def _code_only(text: str, file: str) -> str:
    return "".join(_TRAILING_COMMENTS[Path(file).suffix].sub("", text).split())
