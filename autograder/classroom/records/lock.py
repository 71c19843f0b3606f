"""One process at a time changes a class. A lock ends with its process, however that ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nbgrader.converters import NbGraderException

from autograder.course import CourseError

_held: set[Path] = set()  # the folders that this process has to itself


@contextmanager
def lock(root: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold the course folder, or raise CourseError. Stock autogrades share it, since each can take other students."""
    (root / "class").mkdir(exist_ok=True)
    with (root / "class" / ".lock").open("a+") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CourseError(
                "Another `kernel-course class` or `nbgrader` command is at work in this folder."
            ) from None
        _held.update([] if shared else [root])
        try:
            yield
        finally:
            _held.discard(root)
            fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may still have the file open


@contextmanager
def lock_for(converter: Any, *, shared: bool) -> Iterator[None]:
    """Hold the folder for one of nbgrader's converters, unless that runs within a command that holds it."""
    root = Path(converter.coursedir.root)
    if root in _held:
        yield
        return
    try:
        with lock(root, shared=shared):
            yield
    except CourseError as error:
        converter.log.error("%s", error)
        raise NbGraderException(str(error)) from None
