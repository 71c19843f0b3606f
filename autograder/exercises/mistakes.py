"""The misconceptions that are particular to one exercise, and how the judge can tell that an answer holds one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Mistake:
    """Give `gives`, `shows` or `leaves`. Mistakes that any exercise can have are in judge/diagnosis/."""

    cause: str  # its name in a finding and in the proofs, such as "relu_for_silu"
    advice: str  # what the answer does, and what to look at; never the answer
    # The exercise's oracle, as someone with this misconception would write it. The whole result must agree with it.
    gives: Callable[..., Any] | None = None
    # (result, expected, **arguments) -> whether the result bears its mark: for when `gives` would give the answer away.
    # A kernel's `result` and `expected` are the float64 values of the output that is wrong.
    shows: Callable[..., Any] | None = None
    # (which elements are never written, what the output should hold) -> whether it is this that left them so
    leaves: Callable[..., Any] | None = None


class Explained(str):
    """What a `compare` function returns when its words already name the cause: `Explained("ties_not_even", text)`."""

    cause: str

    def __new__(cls, cause: str, text: str) -> Self:
        explained = super().__new__(cls, text)
        explained.cause = cause
        return explained
