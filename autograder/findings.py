"""What went wrong, where in the answer, and what to do about it."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from autograder.plan import Part, Record

Kind = Literal[
    "not_attempted",
    "compile_error",
    "python_error",
    "no_launch",
    "launch_error",
    "out_of_bounds",
    "misaligned",
    "overflow",
    "race",
    "unwritten_shared",
    "barrier_divergence",
    "deadlock",
    "assertion",
    "device_fault",
    "timeout",
    "unsupported",
    "modified_input",
    "unwritten_output",
    "wrong_value",
]

BEYOND_LIMITS, ENDLESS_LOOP, COMPILER_FAILURE = "beyond_limits", "endless_loop", "compiler_failure"  # three causes
CALLED = "called from here"  # the note on a call of a helper


class InlinedLine(int):
    """The number of a line in a helper function, with the lines of the calls that led to it, innermost first."""

    callers: tuple[int, ...] = ()


def called_from(line: int, caller: int) -> int:
    """Return a line that remembers one more call. A caller of 0 is unknown."""
    if not line or not caller or caller == line:
        return line
    inlined = InlinedLine(line)
    inlined.callers = (*callers_of(line), int(caller), *callers_of(caller))
    return inlined


def callers_of(line: int) -> tuple[int, ...]:
    return line.callers if isinstance(line, InlinedLine) else ()


class Site(Record):
    """A line of the answer, and what happened on it."""

    part: Part
    line: int
    note: str = ""
    callers: tuple[int, ...] = ()  # `fault` gives each a site of its own


class Stray(Record):
    """Where the lanes of one warp reach, in an access that leaves its array."""

    array: str  # as a message names it
    length: NonNegativeInt  # elements
    width: PositiveInt  # the elements that each lane moves
    indices: Annotated[tuple[int | None, ...], Field(max_length=32)]  # None for a lane that takes no part


class Finding(Record):
    kind: Kind
    message: str
    sites: tuple[Site, ...] = ()
    advice: str = ""
    cause: str = ""  # the likely cause that the message or the advice spells out, where the evidence shows one
    stray: Stray | None = None

    @property
    def is_a_limit(self) -> bool:
        """Whether the grader only hit one of its limits. On a shape that it chose itself, that shows no bug."""
        return self.cause == BEYOND_LIMITS or (self.kind == "timeout" and self.cause != ENDLESS_LOOP)

    @property
    def line(self) -> int | None:
        return self.sites[0].line if self.sites else None


class AnswerError(Exception):
    """The answer is at fault. Any other exception is a fault of the grader's."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
        self.printed = ""  # what the kernels wrote with printf before they failed

    def __str__(self) -> str:
        lines = [f"{self.finding.kind}: {self.finding.message}"]
        lines += [f"  line {site.line}: {site.note}" for site in self.finding.sites]
        return "\n".join([*lines, self.finding.advice]).rstrip()


def fault(
    kind: Kind, message: str, *sites: Site, advice: str = "", cause: str = "", stray: Stray | None = None
) -> AnswerError:
    shown = []
    for site in sites:
        shown.append(site.model_copy(update={"callers": ()}))
        shown += [Site(part=site.part, line=line, note=CALLED) for line in site.callers]
    return AnswerError(Finding(kind=kind, message=message, sites=tuple(shown), advice=advice, cause=cause, stray=stray))
