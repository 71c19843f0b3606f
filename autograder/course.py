"""A course folder: course/, source/, release/ and kernels_solution/. A student's copy has only release/."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb
from typing import Self

from autograder.answer import Answer

PACKAGE = Path(__file__).parent
_IN_WHEEL = PACKAGE / "course_files"
ASSIGNMENTS_FILE = "assignments.toml"


class CourseError(Exception):
    """Something about the course folder needs a person's attention; the message says what."""


@contextmanager
def as_course_error(path: Path) -> Iterator[None]:
    """Turn any error raised while an instructor's Python file runs into a CourseError that names its line."""
    try:
        yield
    except Exception as error:
        lines = [f", line {frame.lineno}" for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        is_moved = isinstance(error, ImportError) and (error.name or "").startswith("autograder.")
        is_moved |= isinstance(error, TypeError) and "argument 'proxies'" in str(error)
        advice = ". If the file is from an earlier release, run `kernel-course update`." if is_moved else ""
        raise CourseError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}{advice}") from error


def notebook_name(path: Path) -> str:
    """Return a notebook's name as an exercise gives it: "weekN/NAME"."""
    return f"{path.parent.name}/{path.stem}"


def original_of(path: Path) -> Path | None:
    """Return the file that an assignment's folder in source/ holds a link to, or None if `path` is no such link.

    Copying a course folder may turn the link into a file with the same contents.
    """
    source = path.parent.parent
    if path.is_symlink():
        parts = path.readlink().parts
        return source.joinpath(*parts[1:]) if parts[0] == ".." and parts[2:] == (path.name,) else None
    if source.name != "source" or path.parent.name.startswith("week") or not path.is_file():
        return None
    twins = (week / path.name for week in source.glob("week*"))
    return next((twin for twin in twins if twin.is_file() and filecmp.cmp(twin, path, shallow=False)), None)


def files_in(folder: Path, pattern: str = "**/*") -> list[Path]:
    """Return the files that match, without caches and hidden files."""
    paths = (path for path in folder.glob(pattern) if path.is_file())
    return sorted(
        p for p in paths if not any(part.startswith((".", "__pycache__")) for part in p.relative_to(folder).parts)
    )


@dataclass(frozen=True)
class Course:
    root: Path

    @classmethod
    def shipped(cls) -> Self:
        """Return the course that came with this package: the checkout, or the copy inside a wheel."""
        return cls(_IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent)

    @classmethod
    def find(cls) -> Self:
        """Return the course folder that the working directory is in, or else the shipped one."""
        folders = (Path.cwd(), *Path.cwd().parents)
        signs = ("release/week*", "source/week*", "release/*/*.ipynb")
        here = (folder for folder in folders if any(any(folder.glob(sign)) for sign in signs))
        return cls(next(here, cls.shipped().root))

    @property
    def is_inside_wheel(self) -> bool:
        return self.root == _IN_WHEEL

    @property
    def solutions(self) -> Path:
        return self.root / "kernels_solution"

    @property
    def lessons(self) -> Path:
        """Holds weekN/NAME/ for each lesson, common/ for what they share, and book/ for the site."""
        return self.root / "course"

    @property
    def exercises(self) -> Path:
        """The instructor's exercises that are in no lesson's folder, in weekN/NAME.py, and their recorded/."""
        return self.root / "exercises"

    def own_files(self) -> list[Path]:
        """Return the files with which this folder adds to the shipped exercises."""
        paths = [*self.exercises.glob("week*/*"), *self.exercises.glob("recorded/*.json"), self.root / ASSIGNMENTS_FILE]
        if self != self.shipped():
            paths += [path for folder in ("week*", "common") for path in files_in(self.lessons, f"{folder}/**/*")]
        return sorted(filter(Path.is_file, paths))

    def notebooks(self, stage: str) -> list[Path]:
        """Return the notebooks of a stage, which is "source" or "release", without the assignments' links to them."""
        return sorted(path for path in (self.root / stage).glob("*/*.ipynb") if not original_of(path))

    def source_of(self, released: Path) -> Path:
        """Return the source of a released file, in its own week's folder whichever assignment it is in."""
        path = self.root / "source" / released.relative_to(self.root / "release")
        return original_of(path) or path

    def weeks(self, stage: str) -> list[str]:
        return sorted({path.parent.name for path in self.notebooks(stage)})

    def solution_path(self, name: str) -> Path:
        path = next(self.solutions.glob(f"week*/{name}.py"), None)
        if path is None:
            raise CourseError(f"There is no reference solution {name}.py under {self.solutions}.")
        return path

    def solution(self, name: str) -> Answer:
        return Answer.from_file(self.solution_path(name))
