"""Digests of the cells and files that a course folder was given, which tell its instructor's changes from ours."""

import hashlib
import json
from pathlib import Path
from typing import Any

from autograder.course import Course, files_in
from autograder.notebook_file import Cell, read_cells
from autograder.progress.clashes import Clash, clashes_in
from autograder.stored import Stored

RECORD = ".shipped.json"  # in a course folder
FIRST_RECORD = "shipped-0.1.0.json"  # in the shipped course/, for the folders of 0.1.0, which kept no record


class Digests(Stored):
    files: dict[str, str] = {}  # by path in the course folder
    notebooks: dict[str, dict[str, str]] = {}  # by path, and then by cell id in the notebook's order


def digests_of(course: Course) -> Digests:
    """Return the digests of what `init` copies from a course, without release/, which is generated."""
    notebooks = course.notebooks("source")
    paths = [*files_in(course.root / "source"), *files_in(course.solutions), *course.root.glob("nbgrader_config.py")]
    return Digests(
        files={str(path.relative_to(course.root)): text_digest(path) for path in paths if path not in notebooks},
        notebooks={
            str(path.relative_to(course.root)): {str(cell.id): cell_digest(cell) for cell in read_cells(path)}
            for path in notebooks
        },
    )


def given_to(course: Course) -> Digests:
    """Return the digests of the release that a course folder was made from, or last updated to."""
    own = course.root / RECORD
    return Digests.read(own if own.exists() else Course.shipped().lessons / FIRST_RECORD)


def offered_to(course: Course) -> tuple[Digests, list[Clash]]:
    """Return the digests of what this release has for a course folder, and what it must leave out of it."""
    given, now = given_to(course), digests_of(Course.shipped())
    had = {*given.files, *given.notebooks}
    clashes = list(clashes_in(course, had, now.notebooks))
    left_out = {path for clash in clashes for path in clash.paths} - had
    files = {name: digest for name, digest in now.files.items() if name not in left_out}
    notebooks = {name: cells for name, cells in now.notebooks.items() if name not in left_out}
    return Digests(files=files, notebooks=notebooks), clashes


def record_release(course: Course) -> None:
    offered_to(course)[0].write(course.root / RECORD)


def is_behind(course: Course) -> bool:
    """Return whether a course folder's record is of another release. A student's checker has none to compare with."""
    is_known = (course.root / RECORD).exists() and bool(Course.shipped().notebooks("source"))
    return is_known and given_to(course) != offered_to(course)[0]


def text_digest(path: Path) -> str:
    """Return a file's digest, which a BOM or Windows line endings do not change."""
    return _digest(path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))


def cell_digest(cell: Cell) -> str:
    """Return a digest of what an author sets in a cell: not its outputs, nor the points that `build` gives a test."""
    role, tags = role_of(cell), cell.metadata.get("tags") if isinstance(cell.metadata, dict) else None
    points = float(role.get("points") or 0) if role.get("solution") or role.get("task") else 0.0
    parts = [cell.cell_type, cell.text.rstrip(), tags or [], cell.attachments or {}, points]
    return _digest(json.dumps(parts, sort_keys=True).encode())


def role_of(cell: Cell) -> dict[str, Any]:
    """Return a cell's nbgrader metadata."""
    role = cell.metadata.get("nbgrader") if isinstance(cell.metadata, dict) else None
    return role if isinstance(role, dict) else {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
