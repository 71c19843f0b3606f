"""Remember the answers that have passed their large shapes. Those never change, so no text need run on them twice."""

import hashlib
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import distributions
from pathlib import Path

from autograder.answer import Answer, includes_own_file
from autograder.course import PACKAGE, Course
from autograder.exercises import is_shipped
from autograder.exercises.model import KernelExercise
from autograder.plan import Target
from autograder.shared_cache import shared_cache

_IN_THIS_PROCESS: dict[str, KernelExercise] = {}


class Pass:
    """That an answer passes on one device. For a shipped exercise it is kept in any shared cache too."""

    def __init__(self, exercise: KernelExercise, answer: Answer, target: Target, gpu_name: str | None) -> None:
        self._exercise = exercise
        self._key = repr((exercise.id, answer.python.rstrip(), answer.cuda.rstrip(), target, gpu_name))
        self._is_whole = not includes_own_file(answer.cuda)

    def is_known(self) -> bool:
        return _IN_THIS_PROCESS.get(self._key) is self._exercise or bool(self._file and self._file.exists())

    def remember(self) -> None:
        if self._is_whole:
            _IN_THIS_PROCESS[self._key] = self._exercise
        if self._file:
            with suppress(OSError):
                self._file.touch()

    @cached_property
    def _file(self) -> Path | None:
        folder = shared_cache()
        if not folder or not self._is_whole or not is_shipped(self._exercise):
            return None
        return folder / f"{hashlib.sha256(_installation() + self._key.encode()).hexdigest()}.passed"


@cache
def _installation() -> bytes:
    """Return a digest of the engine, of the shipped lessons, and of the version of every package."""
    code = (path for top in (PACKAGE, Course.shipped().lessons) for path in sorted(top.rglob("*")))
    digest = hashlib.sha256(repr(sorted((each.name, each.version) for each in distributions())).encode())
    for path in code:
        if path.suffix in (".py", ".h", ".cuh"):
            digest.update(path.read_bytes())
    return digest.digest()
