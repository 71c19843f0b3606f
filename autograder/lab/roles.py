"""Who is using a JupyterLab, and so which of nbgrader's tools it shows."""

from pathlib import Path
from typing import Literal

from jupyter_core.paths import jupyter_config_path

from autograder.course import Course
from autograder.progress.working_copy import ORIGINALS

Role = Literal["learner", "student", "instructor", "unknown"]
_CONFIGS = ("nbgrader_config.py", "nbgrader_config.json")
_TEACHING = ("formgrader", "create-assignment", "course-list")
_HIDDEN: dict[Role, tuple[str, ...]] = {
    "learner": (*_TEACHING, "assignment-list", "menu"),
    "student": _TEACHING,
    "instructor": ("assignment-list",),
    "unknown": (),
}


def role_in(folder: Path) -> Role:
    """Return the role of whoever runs JupyterLab in `folder`.

    A learner has no settings for nbgrader, and an instructor's lie beside source/. Any others are a student's if they
    or a working copy are in `folder`, and otherwise may be anybody's.
    """
    configured = next(filter(_has_config, [folder, *map(Path, jupyter_config_path())]), None)
    if configured is None:
        return "learner"
    if Course(configured).notebooks("source"):
        return "instructor"
    return "student" if configured == folder or (folder / ORIGINALS).is_dir() else "unknown"


def hidden_plugins(role: Role) -> list[str]:
    """Return the ids of nbgrader's JupyterLab plugins that this role has no use for."""
    return [f"@jupyter/nbgrader:{name}" for name in _HIDDEN[role]]


def _has_config(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _CONFIGS)
