"""`update`."""

import sys
from datetime import datetime
from pathlib import Path

import typer

from autograder.cli.options import FolderOption
from autograder.course import Course, CourseError
from autograder.install.extras import require
from autograder.lessons.assignments import regenerating
from autograder.progress import course_folder, migration, shipped, working_copy
from autograder.progress.corrections import corrections_for


def update(folder: FolderOption = None) -> None:
    """Bring your notebooks, or the course folder that you are in, up to date, keeping all that you wrote.

    Close the notebooks in JupyterLab first. Each file that changes is first copied to backups/.
    """
    course, here = Course.find(), Path.cwd()
    work = folder or working_copy.default_folder(course)
    if course_folder.is_instructors(course):
        update_course_folder(course)
        if not (folder or work.is_dir()):
            return
    elif not (folder or work.is_dir() or here.is_relative_to(course.root)) and _holds_notebooks(here):
        names = migrate_notebooks(here, [*here.glob("*.ipynb"), *here.glob("week*/*.ipynb")], datetime.now())
        print(f"{len(names)} updated." if names else "Your notebooks are up to date.")
        return
    raise typer.Exit(0 if update_working_copy(course, work) else 2)


def update_course_folder(course: Course) -> None:
    """Merge in this release's notebooks and solutions, migrate the rest, and build the folder."""
    if not Course.shipped().notebooks("source"):
        raise CourseError("This is a student's checker. A course folder needs the instructor's package.")
    found = corrections_for(course)
    for message in found.left_out:
        print(message)
    if not (found.contents or found.kept or course_folder.old_files(course) or shipped.is_behind(course)):
        shipped.record_release(course)
        print("The course folder is up to date.")
        return
    require("teach")
    from autograder.authoring.build import build
    from autograder.classroom.records.lock import lock

    backups = _backups(course.root, datetime.now())
    with lock(course.root):
        found.apply(course, backups)
        changed = {*(course.root / name for name in found.contents), *course_folder.migrate_course(course, backups)}
        shipped.record_release(course)
    print(f"Updated {len(changed)} files of the course folder.")
    if backups.exists():
        print(f"The previous ones are in {backups}")
    if found.kept:
        print(f"Kept your version of these. This release has changed them too, in {Course.shipped().root}:")
        print(*(f"  {name}" for name in found.kept), sep="\n")
    for week in sorted(found.retested):
        print(f"{week} has new tests or solutions. Run `{regenerating(course, week)}`, and regrade it.")
    sys.stdout.flush()
    try:
        build(course)
    except CourseError as error:
        raise CourseError(f"{error}\nMend that, and run `kernel-course build` to finish.") from None
    print("Built the course. Submissions and marks are as they were. Give a class a new handout.")


def update_working_copy(course: Course, folder: Path) -> bool:
    """Add new notebooks, merge those released anew, and migrate the rest. Return whether all could be read."""
    from autograder.progress import updating  # nbformat is slow to import

    began, is_whole = datetime.now(), True
    can_add = bool(course.notebooks("release")) or not folder.is_dir()
    added, names = working_copy.copy_missing(course, folder) if can_add else [], working_copy.outdated(course, folder)
    for name in names:
        try:
            print(f"Updated {name}. Your previous file is {updating.update(course, folder, name, began)}")
        except CourseError as error:
            print(f"{error} {name} was left as it is.", file=sys.stderr)
            is_whole = False
    names += migrate_notebooks(folder, working_copy.own_notebooks(folder), began)
    print(f"{len(added)} added." if added or names else "Your notebooks are up to date.")
    return is_whole


def migrate_notebooks(folder: Path, paths: list[Path], began: datetime) -> list[Path]:
    names = [path.relative_to(folder) for path in paths if migration.is_old(path)]
    for name in names:
        backup = _backups(folder, began) / name
        if not backup.exists():  # or it is from before this run's merge
            working_copy.copy_file(folder / name, backup)
        migration.migrate_notebook(folder / name)
        print(f"Updated {name}. Your previous file is {backup}")
    return names


def _holds_notebooks(folder: Path) -> bool:
    """Return whether a folder holds notebooks, as after `nbgrader fetch_assignment` or a download."""
    return any(folder.glob("*.ipynb")) or any(folder.glob("week*/*.ipynb"))


def _backups(folder: Path, began: datetime) -> Path:
    return folder / working_copy.BACKUPS / f"{began:%Y-%m-%d_%H%M%S}"
