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

    A student has nbgrader's exchange configured, and a learner has not. Settings made elsewhere, as on a hub, may
    be anybody's.
    """
    if _has_config(folder):
        return "instructor" if Course(folder).notebooks("source") else "student"
    if not any(_has_config(Path(each)) for each in jupyter_config_path()):
        return "learner"
    return "student" if (folder / ORIGINALS).is_dir() else "unknown"


def hidden_plugins(role: Role) -> list[str]:
    """Return the ids of nbgrader's JupyterLab plugins that this role has no use for."""
    return [f"@jupyter/nbgrader:{name}" for name in _HIDDEN[role]]


def _has_config(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _CONFIGS)
