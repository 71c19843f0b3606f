"""What a notebook imports."""

from pkgutil import resolve_name
from typing import Any

from autograder.notebook.checks import check, check_speed
from autograder.notebook.debugging import debug
from autograder.notebook.listings import show_header
from autograder.notebook.material import common, lesson
from autograder.notebook.measuring import ladder, measure
from autograder.notebook.page import quiz, setup
from autograder.notebook.widgets import explore
from autograder.planner.kernels import kernels

# Imported on first use: few notebooks need them, and some import torch.
_LAZY = {
    "Foul": "autograder.exercises.drivers.fouls:Foul",
    "Target": "autograder.plan:Target",
    "climb": "autograder.notebook.climbing:climb",
    "compile_kernel": "autograder.planner.nvrtc:compile_kernel",
    "on_ranks": "autograder.planner.ranks:on_ranks",
    "recorded_bench": "autograder.results:recorded_bench",
    "saved_launcher": "autograder.submission.in_torch:saved_launcher",
    "torch_launcher": "autograder.submission.in_torch:torch_launcher",
}

__all__ = [
    "check",
    "check_speed",
    "common",
    "debug",
    "explore",
    "kernels",
    "ladder",
    "lesson",
    "measure",
    "quiz",
    "setup",
    "show_header",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_LAZY[name])
