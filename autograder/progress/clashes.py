"""What a release must leave out of a course folder, because its instructor had the week or the name first."""

import filecmp
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from autograder.course import ASSIGNMENTS_FILE, Course, files_in, notebook_name
from autograder.lessons.assignments import read_assignments
from autograder.lessons.catalog import Lesson, lesson_folders
from autograder.notebook_file import read_cells

_TERMS = "-terms"  # ends the id of one cell of each exercise


@dataclass(frozen=True)
class Clash:
    message: str  # what is left out, why, and how to get it
    paths: frozenset[str]  # in the shipped course


def clashes_in(course: Course, given: Collection[str], shipped: Mapping[str, Collection[str]]) -> Iterator[Clash]:
    """Yield the new notebooks and solutions that would join the instructor's assignments, or stand in for their files.

    `given` has the paths that the folder got from earlier releases, and `shipped` the cell ids of each notebook now.
    """
    new = [Path(name) for name, ids in shipped.items() if name not in given and not _is_copy(course.root / name, ids)]
    had = {Path(name).parent.name for name in shipped if Path(name) not in new}
    taken = sorted(week for week in {path.parent.name for path in new} - had if _is_assigned_whole(course, week))
    for week in taken:
        advice = f"To teach both, list your own notebooks under [{week}] in {ASSIGNMENTS_FILE}, and update again."
        paths = _shipped_files(f"source/{week}/**/*") | _shipped_files(f"kernels_solution/{week}/*")
        yield Clash(f"Left out this release's {week}, since you have a {week} of your own. {advice}", paths)
    solutions = _own_solutions(course, given)
    exercises = {
        each.removesuffix(_TERMS): Path(name) for name, ids in shipped.items() for each in ids if _TERMS in each
    }
    for path in (path for path in new if path.parent.name not in taken):
        files = {each for each in _shipped_files("kernels_solution/week*/*") if _home_of(each, exercises) == path}
        names = {f"a solution {Path(each).stem}" for each in files if Path(each).stem in solutions}
        names |= {f"a lesson {name}" for name in _lesson_names(course, path)}
        names |= {"a notebook of that name"} if (course.root / path).exists() else set()
        if names:
            advice = "To have both, rename yours when no class needs it, and update again."
            message = f"Left out this release's {notebook_name(path)}, since you have {min(names)}. {advice}"
            yield Clash(message, frozenset({str(path), *files}))


def _is_copy(path: Path, ids: Collection[str]) -> bool:
    """Return whether a notebook is a copy of the shipped one, and not the instructor's own of the same name."""
    return path.exists() and 2 * sum(str(cell.id) in ids for cell in read_cells(path)) > len(ids)


def _is_assigned_whole(course: Course, week: str) -> bool:
    """Return whether the folder has a week of this name, of which any notebook added to it would become a part."""
    assignments = read_assignments(course)
    listed = (typed for name, each in assignments.items() for typed in each.notebooks or (name,))
    is_handed_in = any(course.root.glob(f"submitted/*/{week}"))
    is_there = is_handed_in or any(files_in(course.root / stage / week) for stage in ("source", "release"))
    if not assignments or (is_handed_in and week not in assignments):
        return is_there
    return is_there and any(typed.strip().removeprefix("source/") == week for typed in listed)


def _shipped_files(pattern: str) -> frozenset[str]:
    root = Course.shipped().root
    return frozenset(str(path.relative_to(root)) for path in files_in(root, pattern))


def _own_solutions(course: Course, given: Collection[str]) -> set[str]:
    """Return the names of the instructor's own solutions. Each of their exercises has one, named for its id."""
    names = {path.relative_to(course.root) for path in files_in(course.solutions, "week*/*.py")}
    root = Course.shipped().root
    copies = {name for name in names if (root / name).exists() and filecmp.cmp(root / name, course.root / name, False)}
    return {name.stem for name in names - copies if str(name) not in given}


def _home_of(solution: str, exercises: Mapping[str, Path]) -> Path | None:
    """Return the notebook whose exercise a solution's file is for: that of the longest id with which it begins."""
    ids = [each for each in exercises if f"{Path(solution).stem}_".startswith(f"{each}_")]
    return exercises[max(ids, key=len)] if ids else None


def _lesson_names(course: Course, notebook: Path) -> set[str]:
    """Return the names and keys that a shipped notebook's lesson shares with lessons of the instructor's own."""
    top = Course.shipped().lessons
    own = [Lesson((each,)) for each in lesson_folders(course) if not (top / each.relative_to(course.lessons)).exists()]
    shipped = (Lesson((each,)) for each in lesson_folders(Course.shipped()) if own)
    names = {name for each in shipped if each.notebook == notebook_name(notebook) for name in (each.name, each.key)}
    return names & {name for each in own for name in (each.name, each.key)}
