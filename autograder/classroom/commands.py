"""Make a course folder, and generate the students' notebooks in one."""

import shutil
from pathlib import Path

from nbgrader.converters import GenerateAssignment

from autograder.classroom.records.folder import Classroom
from autograder.course import Course, CourseError

COURSE_FILES = ("source", "release", "kernels_solution", "nbgrader_config.py")


def generate_assignments(folder: Path, assignments: str = "*", *, gradebook: bool = True) -> None:
    """Do what `nbgrader generate_assignment --force` does in `folder`, with `--no-db` if `gradebook` is false."""
    classroom = Classroom.load(folder)
    classroom.config.CourseDirectory.root = str(folder.absolute())
    if not gradebook:
        classroom.config.SaveCells.enabled = False
    classroom.convert(GenerateAssignment, assignments, ".", no_database=not gradebook)


def create_course(original: Course, folder: Path, assignments: str = "*") -> Course:
    """Copy a course into a new or empty folder, and enter its assignments in a fresh gradebook."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CourseError(f"{folder} exists and is not an empty folder. Name a new one.")
    if missing := [name for name in COURSE_FILES if not (original.root / name).exists()]:
        raise CourseError(f"This needs the instructor's copy of the course; {original.root} has no {missing[0]}.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # it holds the solutions and the marks, and students may share the machine
    junk = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints")
    for name in COURSE_FILES:
        if (original.root / name).is_dir():
            shutil.copytree(original.root / name, folder / name, ignore=junk)
        else:
            shutil.copyfile(original.root / name, folder / name)
    (folder / "exchange").mkdir()
    generate_assignments(folder, assignments)
    return Course(folder)
