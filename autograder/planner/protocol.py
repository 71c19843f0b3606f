"""What is sent to the sandbox and what comes back. Replies are untrusted, so they are validated JSON."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from autograder.answer import Answer
from autograder.findings import Finding
from autograder.plan import Kernel, Launch, Plan, Record, Target
from autograder.planner.driver_sources import Source

MAX_CONFIGS = 16  # of triton.autotune
MAX_NUMBERS = 64  # in the outline of a launch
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
    most_kernels: int | None = None  # once its plans hold so many different ones, the later calls are left out
    only_outlines: bool = False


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


class Outline(Record):
    """A launch that was not compiled: its kernel, its grid, and the whole numbers among its arguments and constants."""

    name: str
    grid: Annotated[tuple[int, ...], Field(max_length=3)]
    numbers: Annotated[tuple[int, ...], Field(max_length=MAX_NUMBERS)]


class Reply(Record):
    """One result for each call up to the first that failed, and then that call's finding."""

    plans: list[list[Plan]] = []  # for each call, a plan for each autotune config
    outlines: list[list[Outline]] = []  # for each call, its launches up to any error
    values: list[str] = []
    refusals: dict[int, Finding] = {}  # the calls that raised ValueError. Only the judge knows which of them should.
    finding: Finding | None = None
    printed: str = ""

    def packed(self) -> Self:
        """Return the reply as it is sent: a kernel's first launch has its code, and later ones its number."""
        numbered = dict[Kernel, Kernel]()

        def once(kernel: Kernel) -> Kernel:
            if kernel in numbered:
                return numbered[kernel]
            numbered[kernel] = Kernel(name=str(len(numbered)), entry="", part=kernel.part, ptx="")
            return kernel

        return self._with_kernels(once)

    def unpacked(self) -> Self:
        by_number = dict[str, Kernel]()
        return self._with_kernels(lambda x: by_number.setdefault(str(len(by_number)) if x.ptx else x.name, x))

    def _with_kernels(self, change: Callable[[Kernel], Kernel]) -> Self:
        def changed(plan: Plan) -> Plan:
            steps = (
                x.model_copy(update={"kernel": change(x.kernel)}) if isinstance(x, Launch) else x for x in plan.steps
            )
            return plan.model_copy(update={"steps": tuple(steps)})

        return self.model_copy(update={"plans": [list(map(changed, variants)) for variants in self.plans]})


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
