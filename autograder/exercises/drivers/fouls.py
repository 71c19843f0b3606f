"""A broken rule, which ends a run."""

import contextlib
from collections.abc import Iterator

from autograder.findings import AnswerError, Finding


class Foul(Exception):
    def __init__(self, cause: str, text: str) -> None:
        super().__init__(text)
        self.cause = cause


@contextlib.contextmanager
def fouls_fail() -> Iterator[None]:
    """Make a Foul the answer's finding. It decorates a referee."""
    try:
        yield
    except Foul as foul:
        raise AnswerError(Finding(kind="wrong_value", message=str(foul), cause=foul.cause)) from None
