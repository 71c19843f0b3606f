"""Bring an instructor's course folder from an earlier release to this one. No class's work or marks are touched."""

import shutil
from pathlib import Path

from autograder.course import Course, CourseError, files_in
from autograder.progress.migration import is_old, migrate_notebook, migrated_module, without_proxies
from autograder.progress.shipped import is_behind
from autograder.progress.working_copy import copy_file
from autograder.stored import replacing


def is_instructors(course: Course) -> bool:
    """Return whether this is an instructor's course folder. The shipped course is not: it comes with the package."""
    return course != Course.shipped() and (course.root / "source").is_dir()


def old_files(course: Course) -> list[Path]:
    """Return the notebooks and exercises that need rewriting, and the site's pages if they are not in book/."""
    if not is_instructors(course):
        return []
    notebooks = [path for stage in ("source", "release") for path in course.notebooks(stage) if is_old(path)]
    written = [*files_in(course.exercises, "week*/*.py"), *files_in(course.lessons, "week*/*/*.py")]
    modules = [path for path in written if _migrated(course, path) != _text(path)]
    pages = files_in(course.lessons) if (course.lessons / "index.md").exists() else []
    return notebooks + modules + [path for path in pages if not _is_in_place(path.relative_to(course.lessons))]


def require_current(course: Course) -> None:
    if old := old_files(course):
        raise CourseError(f"{old[0]} is from an earlier release. Run `kernel-course update`, which keeps a backup.")
    if is_instructors(course) and is_behind(course):
        raise CourseError(f"{course.root} is from another release. Run `kernel-course update`, which keeps a backup.")


def migrate_course(course: Course, backups: Path) -> list[Path]:
    """Rewrite or move each old file, and return them. All are first copied to `backups`."""
    old = old_files(course)
    for path in old:
        if not (backup := backups / path.relative_to(course.root)).exists():  # or it is from before this run's merge
            copy_file(path, backup)
    for path in sorted(old, key=lambda path: path == course.lessons / "index.md"):  # last: it marks the work as undone
        if path.is_relative_to(course.lessons) and not _is_in_place(path.relative_to(course.lessons)):
            target = course.lessons / "book" / path.relative_to(course.lessons)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        elif path.suffix == ".ipynb":
            migrate_notebook(path)
        else:
            with replacing(path) as draft:
                draft.write_text(_migrated(course, path), encoding="utf-8", errors="surrogateescape")
    return old


def _migrated(course: Course, path: Path) -> str:
    return without_proxies(migrated_module(_text(path)) if path.is_relative_to(course.exercises) else _text(path))


def _is_in_place(name: Path) -> bool:
    return name.parts[0] in ("book", "common") or (name.parts[0].startswith("week") and len(name.parts) > 2)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
