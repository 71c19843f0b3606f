"""`install`, and the extras that other commands install for themselves."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import typer

from autograder.course import CourseError
from autograder.install.extras import EXTRAS, require


def install(extras: Annotated[list[str], typer.Argument(help=f"Any of: {', '.join(EXTRAS)}.")]) -> None:
    """Install optional packages now, as before going offline. Otherwise each is installed when it is first needed."""
    if unknown := [name for name in extras if name not in EXTRAS]:
        raise CourseError(f"There is no extra {unknown[0]!r}. The extras are: {', '.join(EXTRAS)}.")
    require(*extras)


def needing(extra: str, command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command so that it installs an extra before it runs. Its `--help` installs nothing."""

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        require(extra)
        return command(**arguments)

    return run
