"""Kernel Course: check, grade and simulate GPU kernels."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `./run` can import this package before its dependencies are installed.
_LAZY = {"kernels": "autograder.planner.kernels", "simulate": "autograder.simulation"}

__all__ = [*_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'autograder' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
