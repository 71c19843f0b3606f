"""What is sent to the sandbox and what comes back. Replies are untrusted, so they are validated JSON."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import Field

from autograder.answer import Answer
from autograder.findings import Finding
from autograder.plan import Plan, Record, Target
from autograder.planner.driver_sources import Source

MAX_CONFIGS = 16  # of triton.autotune
PRINTED_CHARACTERS = 4000

CRASHED = Finding(kind="python_error", message="Python crashed or exited while running the answer.")


class TensorSpec(Record):
    """A contiguous tensor without its values."""

    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        return cls(shape=array.shape, dtype=array.dtype.name)


Arguments = dict[str, TensorSpec | bool | int | float | None]  # in the order of the launcher's parameters


class PlanRequest(Record):
    job: Literal["plan"] = "plan"
    answer: Answer
    function: str
    target: Target
    calls: list[Arguments]


class PythonRequest(Record):
    answer: Answer
    function: str
    imports: tuple[str, ...]
    driver: str = ""  # "module:function", called with the answer's function in place of the answer
    sources: dict[str, Source] = {}  # the modules that the driver needs and the sandbox may not see


class CallRequest(PythonRequest):
    job: Literal["call"] = "call"
    calls: list[str]  # each a list of arguments, from values.dumps


class RefereedRequest(PythonRequest):
    """Sent with a socket that the referee closes when it has finished, and then a socket for each process."""

    job: Literal["refereed"] = "refereed"
    seal: bytes  # a seccomp filter


AnyRequest = PlanRequest | CallRequest | RefereedRequest


class Envelope(Record):
    """A request of any kind, as it is sent."""

    request: AnyRequest = Field(discriminator="job")


class Reply(Record):
    """One result for each call up to the first that failed, and then that call's finding."""

    plans: list[list[Plan]] = []  # for each call, a plan for each autotune config
    values: list[str] = []
    refusals: dict[int, Finding] = {}  # the calls that raised ValueError. Only the judge knows which of them should.
    finding: Finding | None = None
    printed: str = ""


def describe(arguments: Iterable[tuple[str, object]]) -> Arguments:
    """Return the arguments of a call as its launcher may know them: shapes and scalars, never values."""
    described: Arguments = {}
    for name, value in arguments:
        if isinstance(value, np.ndarray):
            described[name] = TensorSpec.of(value)
        elif isinstance(value, np.generic):
            described[name] = value.item()
        elif value is None or isinstance(value, int | float):
            described[name] = value
        else:
            raise TypeError(f"`{name}` is a {type(value).__name__}; pass NumPy arrays and numbers")
    return described
