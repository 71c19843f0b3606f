"""A course folder as nbgrader sees it: its configuration, its gradebook and its students' folders."""

import hashlib
import logging
import os
import shutil
import sys
import textwrap
import traceback
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Self

from nbgrader.api import Gradebook
from nbgrader.auth import Authenticator
from nbgrader.coursedir import CourseDirectory
from nbgrader.exchange import ExchangeFactory
from sqlalchemy.engine import make_url
from sqlalchemy.exc import DatabaseError
from traitlets.config import Config, PyFileConfigLoader

from autograder.classroom.records.lock import lock
from autograder.classroom.records.times import read_timestamp
from autograder.classroom.recovery import notebook_files
from autograder.course import Course, CourseError, as_course_error
from autograder.stored import file_digest

CONFIG_FILE = "nbgrader_config.py"


def nbgrader_environment() -> dict[str, str]:
    """Return the variables by which nbgrader finds alembic, and Jupyter this environment's kernel."""
    scripts, path = str(Path(sys.executable).parent), os.environ.get("PATH", "").split(os.pathsep)
    return {"PATH": os.pathsep.join(dict.fromkeys([scripts, *path])), "JUPYTER_PREFER_ENV_PATH": "1"}


@lru_cache(maxsize=1 << 16)
def folded(name: str) -> str:
    """Return a key that is equal for names which differ only in case, spacing or Unicode normalization."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Classroom:
    config: Config

    @classmethod
    def open(cls, course: Course) -> Self:
        if not (course.root / CONFIG_FILE).exists() or not (course.root / "gradebook.db").exists():
            raise CourseError("Run this in a course folder with a gradebook. `kernel-course init DIR` makes one.")
        return cls.load(course.root)

    @classmethod
    def load(cls, root: Path) -> Self:
        """Read the configuration of a folder that need not have a gradebook yet."""
        os.environ.update(nbgrader_environment())
        with as_course_error(root / CONFIG_FILE):
            return cls(PyFileConfigLoader(CONFIG_FILE, path=str(root)).load_config())

    @cached_property
    def _directory(self) -> CourseDirectory:
        return CourseDirectory(config=self.config)

    @property
    def root(self) -> Path:
        return Path(self._directory.root)

    @property
    def db_url(self) -> str:
        return str(self._directory.db_url)

    def gradebook(self) -> Gradebook:
        try:
            return Gradebook(self.db_url, self._directory.course_id)
        except DatabaseError as error:
            raise CourseError(f"{make_url(self.db_url).database} cannot be opened: {error.orig}.") from None

    def folder(self, stage: str, student: str, assignment: str) -> Path:
        """Return a student's folder for an assignment.

        `stage` is "submitted", "autograded", "feedback" or, with "." for the student, "source".
        """
        return Path(self._directory.format_path(getattr(self._directory, f"{stage}_directory"), student, assignment))

    def submitters(self, assignment: str) -> list[str]:
        folders = self.folder("submitted", ".", ".").glob(f"*/{assignment}")
        return sorted(folder.parent.name for folder in folders if folder.is_dir())

    def notebooks(self, assignment: str) -> list[str]:
        """Return the names of an assignment's notebooks. Raise CourseError if there is no such assignment."""
        with self.gradebook() as gradebook:
            known = {each.name: each for each in gradebook.assignments}
            if assignment not in known:
                raise CourseError(f"There is no assignment {assignment!r}. The gradebook has: {', '.join(known)}.")
            return sorted(notebook.name for notebook in known[assignment].notebooks)

    def convert(self, converter: type, assignment: str, student: str, **traits: Any) -> None:
        """Run one of nbgrader's converters in this process, as with `--force`. The names may be patterns."""
        # nbgrader's own way of adding a submission draws this from SQLAlchemy, once for each student.
        warnings.filterwarnings("ignore", "Object of type .* not in session")
        self._start(converter, assignment, student, force=True, **traits)

    def exchange(self, action: str, assignment: str, student: str = "*", **traits: Any) -> None:
        """Run an action of nbgrader's exchange in this process. `action` names it as ExchangeFactory does."""
        step = getattr(ExchangeFactory(config=self.config), action)
        self._start(step, assignment, student, authenticator=Authenticator(config=self.config), **traits)

    def _start(self, step: type, assignment: str, student: str, **traits: Any) -> None:
        directory = CourseDirectory(config=self.config, assignment_id=assignment, student_id=student)
        log, failure = logging.Logger("nbgrader", logging.INFO), _FirstFailure()
        log.addHandler(failure)
        try:
            step(coursedir=directory, config=self.config.copy(), log=log, **traits).start()
        except Exception as error:
            raise CourseError(f"nbgrader failed{failure.found or f': {error}'}") from error

    def work_digest(self, student: str, assignment: str) -> str:
        """Return a digest of the student's notebooks in submitted/."""
        folder = self.folder("submitted", student, assignment)
        paths = sorted(filter(Path.is_file, notebook_files(folder)))
        return digest((str(path.relative_to(folder)), file_digest(path)) for path in paths)

    def archive(self, student: str, assignment: str, folder: Path) -> None:
        """Move a submission that a later one replaces to class/ASSIGNMENT/replaced/."""
        archive = self.root / "class" / assignment / "replaced" / student
        archive.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, next(archive / str(number) for number in count(1) if not (archive / str(number)).exists()))

    def timestamp(self, student: str, assignment: str) -> datetime | None:
        """Return the time of the work in submitted/, in UTC with no zone, as the gradebook holds times."""
        path = self.folder("submitted", student, assignment) / "timestamp.txt"
        try:
            text = path.read_text(encoding="utf-8-sig").strip() if path.exists() else ""
            return read_timestamp(text) if text else None
        except (ValueError, OverflowError):
            raise CourseError(f"{path} does not hold a time.") from None

    def lock(self) -> AbstractContextManager[None]:
        """Lock the course folder against other commands, or raise CourseError if one holds it."""
        return lock(self.root)


class _FirstFailure(logging.Handler):
    """Keeps " on NOTEBOOK: CAUSE" for the first exception that a converter logs. The one that it raises has neither."""

    def __init__(self) -> None:
        super().__init__()
        self.found = self._place = ""

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line.startswith("Converting notebook "):
            self._place = f" on {Path(line.removeprefix('Converting notebook ')).name}"
        elif line.startswith("Traceback") and not self.found:
            cause = "".join(traceback.format_exception_only(sys.exception()))
            self.found = f"{self._place}: {textwrap.shorten(cause, 1000)}"
