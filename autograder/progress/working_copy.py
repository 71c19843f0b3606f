"""A learner's own notebooks: copied once, and never overwritten."""

import os
import shutil
from pathlib import Path

from autograder.course import Course, CourseError, files_in
from autograder.progress.namesakes import set_namesakes_apart

BACKUPS = "backups"
_NOT_THE_LEARNERS = (BACKUPS, "source", "release", "submitted", "autograded", "feedback", "exchange")
ORIGINALS = ".originals"  # each notebook as it was released, which tells the learner's changes from the course's


def default_folder(course: Course) -> Path:
    """Return the working copy that the current directory is in, or else work/."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / ORIGINALS).is_dir():
            return folder
    return (Path.cwd() if course.is_inside_wheel else course.root) / "work"


def copy_missing(course: Course, folder: Path) -> list[Path]:
    release = course.root / "release"
    if not course.notebooks("release"):
        raise CourseError(f"There are no notebooks in {release}.")
    names = sorted(path.relative_to(release) for path in release.glob("*/*") if path.is_file())
    missing = [name for name in names if not os.path.lexists(folder / name)]
    if course == Course.shipped():  # in a class's release, an id stays the class's, whichever notebook it moves to
        ours = {name.name for name in names}
        foreign = [path for path in files_in(folder / ORIGINALS, "*/*.ipynb") if path.name not in ours]
        new = [release / name for name in missing if not (folder / ORIGINALS / name).exists()]
        set_namesakes_apart(folder, foreign, new)
    for name in missing:
        copy_file(release / name, folder / ORIGINALS / name)
        copy_file(release / name, folder / name)
    return [folder / name for name in missing]


def own_notebooks(folder: Path) -> list[Path]:
    """Return the notebooks in a working copy, those that the learner made or renamed included."""
    paths = files_in(folder, "**/*.ipynb")
    return [path for path in paths if path.relative_to(folder).parts[0] not in _NOT_THE_LEARNERS]


def outdated(course: Course, folder: Path) -> list[Path]:
    """Return the names of the learner's notebooks that have been released anew since they were copied."""
    names = []
    for released in course.notebooks("release"):
        name = released.relative_to(course.root / "release")
        copied_from = next((path for path in (folder / ORIGINALS / name, folder / name) if path.is_file()), released)
        if copied_from.read_bytes() != released.read_bytes() and (folder / name).is_file():
            names.append(name)
    return names


def copy_file(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(source, target))
