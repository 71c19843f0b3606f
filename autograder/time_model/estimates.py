"""What the time model says of a plan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from autograder.plan import Part
from autograder.time_model.resources import Usage

VERSION = 3  # raised with each change that moves an estimate, so that `build` estimates the references again
ALLOWANCE = 0.05  # the median error on answers that the model had not seen, which marks allow for
LINES_KEPT = 3
_SMALLEST_SHARE = 0.05


@dataclass(frozen=True)
class CostlyLine:
    part: Part
    line: int
    share: float  # of the time
    cause: str  # a limit


@dataclass(frozen=True)
class StepTime:
    """Of one launch or fill."""

    seconds: float
    limited_by: str
    lines: tuple[CostlyLine, ...] = ()


@dataclass(frozen=True)
class Estimate:
    seconds: float
    card: str
    limited_by: str  # one of limits.LIMITS
    is_bound: bool = False  # from the card's published peaks alone, or from a trace that did not follow all the work
    lines: tuple[CostlyLine, ...] = ()  # the costliest first
    kernels: tuple[Usage, ...] = ()
    conflicts: float | None = None  # bank conflicts for each request to shared memory, if there are any requests

    def __str__(self) -> str:
        card = f"{'a' if self.card.startswith('B') else 'an'} {self.card}"
        if self.is_bound:
            return f"at least {duration(self.seconds)} on {card} (a rough bound)"
        return f"about {duration(self.seconds)} on {card} (estimated)"


def duration(seconds: float) -> str:
    """Write a time with the two digits that an estimate deserves."""
    unit, name = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0] * 0.995 or pair[1] == "µs"
    )
    return f"{float(f'{seconds / unit:.2g}'):,g} {name}"


def costliest(lines: Sequence[CostlyLine]) -> tuple[CostlyLine, ...]:
    """Add up the shares of each line, and return the largest, each with the cause that it owes most to."""
    found = defaultdict[tuple[Part, int], list[CostlyLine]](list)
    for each in lines:
        found[each.part, each.line].append(each)
    totals = [
        replace(max(parts, key=lambda each: each.share), share=sum(each.share for each in parts))
        for (_, line), parts in found.items()
        if line
    ]
    return tuple(
        sorted((each for each in totals if each.share >= _SMALLEST_SHARE), key=lambda each: -each.share)[:LINES_KEPT]
    )


def mean_of(shapes: Sequence[Estimate]) -> Estimate:
    """Return the geometric mean over a lab's shapes, with the limit that most of them have.

    It is only a bound if any of them is.
    """
    limits = [each.limited_by for each in shapes]
    lines = [replace(line, share=line.share / len(shapes)) for each in shapes for line in each.lines]
    seconds = rounded(geometric_mean(each.seconds for each in shapes))
    limit, is_bound = max(limits, key=limits.count), any(each.is_bound for each in shapes)
    return replace(shapes[0], seconds=seconds, limited_by=limit, is_bound=is_bound, lines=costliest(lines))


def rounded(seconds: float) -> float:
    """Keep four digits, so that no mark depends on the last bits of a processor's arithmetic."""
    return float(f"{seconds:.4g}")
