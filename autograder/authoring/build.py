"""Work out what every generated file should hold, then write the files or report how they differ."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from autograder.authoring.filling import filled, read_source
from autograder.authoring.leaks import leaks, marker_problems, solution_texts
from autograder.authoring.recording import new_recordings
from autograder.classroom.commands import generate_assignments
from autograder.classroom.selection import Selection
from autograder.course import ASSIGNMENTS_FILE, Course, CourseError, files_in, original_of
from autograder.progress.course_folder import require_current

_PUBLIC_DATA = (".csv", ".json", ".npy", ".npz", ".png", ".svg", ".txt")


def build(course: Course, names: Sequence[str] = (), check: bool = False) -> list[str]:
    """Regenerate the course's generated files, and return a line for each that was out of date.

    With `check`, nothing is written. `names` limits the work to notebooks whose names start with one of them. A leak
    raises CourseError before any file is written.
    """
    paths = [path for path in course.notebooks("source") if not names or path.stem.startswith(tuple(names))]
    if not paths or course.is_inside_wheel:
        raise CourseError("There are no such source notebooks here. `kernel-course init DIR` makes a course folder.")
    require_current(course)
    sources = {path: filled(course, path) for path in paths}
    selection = Selection(course)
    others = [path for path in _files(course.root / "source") if path not in sources and not original_of(path)]
    side_files = [] if names else others
    problems = [f"{path}: {problem}" for path, notebook in sources.items() for problem in marker_problems(notebook)]
    problems += [f"{path}: only notebooks and public data go in source/" for path in side_files if _is_private(path)]
    _refuse(problems)
    if selection:  # an assignment is generated whole, and links to the others
        sources_too = {path: read_source(path) for path in others if path.suffix == ".ipynb"} | sources
        selection.require_valid(sources_too)
        released = _generate(course, sources_too, side_files)
        released = {path: data for path, data in released.items() if not names or path.stem.startswith(tuple(names))}
    else:
        released = _generate(course, sources, side_files)
    on_disk = {path: path.read_bytes() for path in released if path.exists()} if check else {}
    _refuse(list(dict.fromkeys([*_leaks(course, released), *_leaks(course, on_disk)])))

    wanted = {path: _serialized(notebook) for path, notebook in sources.items()} | released
    wanted |= new_recordings(course, ((_source_of(selection, path), nb) for path, nb in _notebooks(released)))
    stale = {path: data for path, data in wanted.items() if not path.exists() or path.read_bytes() != data}
    extra = [] if names else [path for path in _files(course.root / "release") if path not in wanted]
    known = {path.name for path in (*sources, *side_files)} if selection or _has_links(course) else set()
    _refuse([f"{path}: nothing in source/ accounts for it; remove it" for path in extra if path.name not in known])
    if not check:
        link_assignments(selection)
        _back_up(course, [path for path in (*stale, *extra) if path.exists()])
        for path in extra:  # it is no longer assigned
            path.unlink()
            _remove_if_empty(path.parent)
        for path, data in stale.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    return [str(path.relative_to(course.root)) for path in (*stale, *extra)]


def link_assignments(selection: Selection) -> None:
    """Fill each assignment's folder in source/, where nbgrader looks, with links to its notebooks and their data."""
    top = selection.course.root / "source"
    wanted: dict[Path, Path] = {}
    for name, notebooks in selection.notebooks.items():
        data = [path for each in notebooks for path in files_in(each.parent, "*") if path.suffix != ".ipynb"]
        files = (path for path in (*notebooks, *data) if path.parent.name != name and not original_of(path))
        wanted |= {top / name / path.name: Path("..", path.parent.name, path.name) for path in files}
    taken = (link for link in wanted if link.exists() and not original_of(link))
    _refuse([f"{link} should be a link to {wanted[link]}. Move it away." for link in taken])
    for link in filter(original_of, list(top.glob("*/*"))):
        if not link.is_symlink() or wanted.get(link) != link.readlink():
            link.unlink()
            _remove_if_empty(link.parent)
    for link in (link for link in wanted if not link.is_symlink()):
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(wanted[link])


def _has_links(course: Course) -> bool:
    return any(map(original_of, course.root.glob("source/*/*")))


def _source_of(selection: Selection, released: Path) -> Path:
    return next(path for path in selection.sources(released.parent.name) if path.name == released.name)


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


def _back_up(course: Course, paths: list[Path]) -> None:
    """Keep what is about to be replaced, which may hold an instructor's edits. The project's checkout has git."""
    folder = course.root / "backups" / f"{datetime.now():%Y-%m-%d-%H%M%S.%f}"
    for path in paths if course.root != Course.shipped().root else []:
        copy = folder / path.relative_to(course.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _generate(course: Course, sources: dict[Path, NotebookNode], side_files: list[Path]) -> dict[Path, bytes]:
    """Return the released files, made by `generate_assignment` in a scratch copy that spares the gradebook."""
    contents = {path: _serialized(nb) for path, nb in sources.items()} | {p: p.read_bytes() for p in side_files}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for settings in (course.root / "nbgrader_config.py", *course.root.glob(ASSIGNMENTS_FILE)):
            shutil.copy(settings, scratch)
        for path, data in contents.items():
            copy = scratch / path.relative_to(course.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        link_assignments(Selection.at(scratch))
        generate_assignments(scratch, gradebook=False)
        return {course.root / path.relative_to(scratch): path.read_bytes() for path in _files(scratch / "release")}


def _leaks(course: Course, released: dict[Path, bytes]) -> Iterator[str]:
    solutions = solution_texts(course)
    for path, notebook in _notebooks(released):
        yield from (f"{path}: {problem}" for problem in leaks(notebook, solutions))


def _notebooks(files: dict[Path, bytes]) -> Iterator[tuple[Path, NotebookNode]]:
    for path, data in files.items():
        if path.suffix == ".ipynb":
            yield path, nbformat.reads(data.decode("utf-8-sig"), as_version=4)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and ".ipynb_checkpoints" not in path.parts)


def _is_private(path: Path) -> bool:
    return path.suffix not in _PUBLIC_DATA


def _serialized(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()


def _refuse(problems: list[str]) -> None:
    if problems:
        raise CourseError("\n".join(problems))
