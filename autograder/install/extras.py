"""Install one of the package's extras when something first needs it."""

import importlib
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement

from autograder.course import CourseError
from autograder.install.environment import KEPT_PINS

EXTRAS = ("lab", "site", "teach", "cluster", "hub", "model", "test")  # pyproject.toml says what each is for


class MissingExtraError(CourseError):
    """An extra is needed and could not be installed; the message has the command that installs it."""


def require(*extras: str) -> None:
    """Install what `extras` lack. Only a virtual environment is changed: any other Python is shared."""
    if not (lacking := missing(*extras)):
        return
    pins = Path(sys.prefix, KEPT_PINS)
    command = [sys.executable, "-m", "pip", "install", *(["--constraint", str(pins)] if pins.exists() else [])]
    command += [f"{each.name}{each.specifier}" for each in lacking]
    names = ", ".join(each.name for each in lacking)
    remedy = f"Run this, and try again:\n  {shlex.join(command)}"
    if sys.prefix == sys.base_prefix:
        raise MissingExtraError(f"This needs {names}. {remedy}")
    print(f"Installing {names} into {sys.prefix}, once.", file=sys.stderr, flush=True)
    try:
        with FileLock(Path(sys.prefix, "kernel-course-install.lock")):
            subprocess.run([*command, "--quiet"], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error
        raise MissingExtraError(f"{cause}\nThis needs {names}, and installing failed. {remedy}") from None
    importlib.invalidate_caches()


def missing(*extras: str) -> list[Requirement]:
    """Return the requirements of `extras` that are absent, or present in a version that will not do."""
    try:
        declared = map(Requirement, metadata.requires("kernel-course") or ())
    except metadata.PackageNotFoundError:  # a checkout on PYTHONPATH, whose owner looks after its packages
        return []
    wanted = (each for each in declared if each.marker and any(each.marker.evaluate({"extra": x}) for x in extras))
    return list({each.name: each for each in wanted if not _is_met(each)}.values())


def _is_met(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
