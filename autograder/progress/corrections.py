"""Merge this release's notebooks and solutions into a course folder, keeping its instructor's changes."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from autograder.course import Course, files_in
from autograder.notebook_file import Cell, read_cells
from autograder.progress.shipped import cell_digest, given_to, offered_to, role_of, text_digest
from autograder.progress.working_copy import copy_file
from autograder.stored import replacing

_GENERATED = ("-terms", "-cuda", "-python")  # `build` fills these cells, from the folder's own exercises and solutions
_ONE_ANSWER = (".py", ".cu")  # a launcher and its kernels are replaced together, or not at all


@dataclass
class Corrections:
    contents: dict[str, bytes | None] = field(default_factory=dict)  # by path in the folder; None removes the file
    kept: list[str] = field(default_factory=list)  # what both the instructor and this release have changed
    left_out: list[str] = field(default_factory=list)  # a message for each new week or notebook that is not added
    retested: set[str] = field(default_factory=set)  # the weeks whose tests or reference solutions change

    def apply(self, course: Course, backups: Path) -> None:
        """Write the changes. Each file that they replace is first copied to `backups`."""
        for name in self.contents:
            if (course.root / name).exists():
                copy_file(course.root / name, backups / name)
        for name, data in self.contents.items():
            path = course.root / name
            if data is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(data)


def corrections_for(course: Course) -> Corrections:
    """Work out what would bring a course folder to this release. Nothing is written."""
    given, (now, clashes) = given_to(course), offered_to(course)
    shipped, found = Course.shipped(), Corrections(left_out=[clash.message for clash in clashes])
    gone = {Path(name) for name in (*given.files, *given.notebooks) if not (course.root / name).exists()}
    weeks = {path.parent.name for path in gone if path.parts[0] == "source" and not files_in(course.root / path.parent)}

    def is_withdrawn(path: Path) -> bool:
        return path in gone or path.with_suffix(".py") in gone or path.parent.name in weeks

    def is_edited(path: Path) -> bool:
        own = course.root / path
        return own.exists() and text_digest(own) not in (given.files.get(str(path)), now.files.get(str(path)))

    for name in sorted(given.files.keys() | now.files.keys()):
        path, own, digest = Path(name), course.root / name, now.files.get(name)
        if digest == given.files.get(name) or (text_digest(own) == digest if own.exists() else is_withdrawn(path)):
            continue
        is_answer = path.suffix in _ONE_ANSWER
        if any(map(is_edited, [path.with_suffix(suffix) for suffix in _ONE_ANSWER] if is_answer else [path])):
            found.kept.append(name)
        elif digest or path.parts[0] != "source":  # a notebook of the instructor's may read a data file
            found.contents[name] = (shipped.root / name).read_bytes() if digest else None
            if path.parent.match("kernels_solution/week*") and path.suffix != ".toml":
                found.retested.add(path.parent.name)
    for name, cells in now.notebooks.items():
        if (course.root / name).exists():
            if list(cells.items()) != list(given.notebooks.get(name, {}).items()):
                _merge_notebook(course, name, given.notebooks.get(name, {}), found)
        elif not is_withdrawn(Path(name)):
            found.contents[name] = (shipped.root / name).read_bytes()
            found.retested.add(Path(name).parent.name)
    return found


def _merge_notebook(course: Course, name: str, given: dict[str, str], found: Corrections) -> None:
    own = read_cells(course.root / name)
    cells, kept = merged_cells(given, own, read_cells(Course.shipped().root / name))
    found.kept += [f"{name}, cell {cell_id}" for cell_id in kept]
    if cells == own:
        return
    notebook = json.loads((course.root / name).read_text(encoding="utf-8-sig"))
    notebook["cells"] = [cell.model_dump(exclude_unset=True) for cell in cells]
    found.contents[name] = (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
    if _graded(cells) != _graded(own):
        found.retested.add(Path(name).parent.name)


def merged_cells(given: dict[str, str], own: list[Cell], shipped: list[Cell]) -> tuple[list[Cell], list[str]]:
    """Return a notebook's cells in this release, and the ids of those kept because both sides changed them.

    `given` has the digest of each cell as the instructor got it. A cell that carries marks is never removed.
    """
    latest, cells, kept = {cell.id: cell for cell in shipped}, [], []
    for cell in own:
        new, before = latest.get(cell.id), given.get(cell.id)
        digest = cell_digest(new) if new else None
        is_generated = bool(role_of(cell)) and str(cell.id).endswith(_GENERATED)
        if digest in (before, cell_digest(cell)) or is_generated or (new is None and role_of(cell).get("grade")):
            cells.append(cell)
        elif cell_digest(cell) != before:
            cells.append(cell)
            kept.append(str(cell.id))
        elif new:
            cells.append(new)
    ids = [cell.id for cell in cells]
    if [each for each in ids if each in given] == [each for each in given if each in ids]:
        cells = _in_order(cells, list(latest))  # the instructor has moved none
    exercises = (each.removesuffix("terms") for each in given if each.endswith("-terms"))
    withdrawn = tuple(prefix for prefix in exercises if not any(str(each).startswith(prefix) for each in ids))
    place = 0
    for cell in shipped:
        if cell.id in ids:
            place = [each.id for each in cells].index(cell.id) + 1
        elif cell.id not in given and not cell.id.startswith(withdrawn):
            cells.insert(place, cell)
            place += 1
    return cells, kept


def _in_order(cells: list[Cell], order: list[str]) -> list[Cell]:
    """Return the cells in the order of these ids. Any other cell stays under the one that it follows."""
    groups: dict[str, list[Cell]] = {cell_id: [] for cell_id in order}
    group = opening = list[Cell]()
    for cell in cells:
        group = groups.get(cell.id, group)
        group.append(cell)
    return opening + [cell for group in groups.values() for cell in group]


def _graded(cells: list[Cell]) -> dict[str, str]:
    return {cell.id: cell_digest(cell) for cell in cells if role_of(cell).get("grade")}
