"""What the judge concludes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from autograder.answer import Answer
from autograder.cards import Card, card_named
from autograder.exercises.cases import Case
from autograder.exercises.metrics import Budget, Work
from autograder.exercises.model import Exercise, Speed
from autograder.findings import Finding
from autograder.judge.profile import Profile
from autograder.time_model.estimates import ALLOWANCE, Estimate

if TYPE_CHECKING:
    from autograder.judge.trial import Trial

RIGHT, WRONG, UNWRITTEN = 0, 1, 2
REFERENCE_SHARE = 0.85  # no target is stricter than this share of the reference's speed on the same card


class RegradeError(RuntimeError):
    """No mark can be given, through no fault of the answer's."""


@dataclass(frozen=True)
class Failure:
    finding: Finding
    case: str = ""
    output_map: np.ndarray | None = None  # RIGHT, WRONG or UNWRITTEN for each element of the output
    printed: str = ""
    output: str = ""  # the name of the output that the map is of
    trial: Callable[[], "Trial"] | None = field(default=None, compare=False)  # makes the case, with its arguments
    needs_card: str | None = None  # one of CARDS, which has what the card in use refused

    @property
    def element(self) -> int | None:
        """The flat index in `output` of the first element that is unwritten or, if there is none, wrong."""
        return None if self.output_map is None else int(np.argmax(self.output_map))


@dataclass(frozen=True, kw_only=True)
class Verdict:
    exercise: Exercise
    answer: Answer
    device: str  # "gpu" or "sim"
    device_name: str
    idle_gpu: str = ""  # the machine's own, if the simulator stood in for it
    card: Card = field(default_factory=card_named)  # that the simulator played, alone or beside the GPU
    seed: int
    hidden: tuple[Case, ...] = ()  # the hidden tests' cases, which another card may have to run
    cases_passed: int = 0
    large_shapes: int = 0  # that passed after the cases
    note: str = ""
    unchecked: str = ""  # why an answer that passed on a GPU could not be searched for races and stray reads
    failure: Failure | None = None

    @property
    def passed(self) -> bool:
        return self.failure is None

    @property
    def marks(self) -> float:
        return float(self.exercise.marks if self.passed else 0)


def ramp(attainment: float) -> float:
    """Return the share of the marks: all at the target, none at half of it."""
    return float(np.clip(2 * attainment - 1, 0, 1))


def target_beside(speed: Speed, reference_speed: float | None) -> float:
    return min(speed.target, REFERENCE_SHARE * reference_speed) if reference_speed else speed.target


@dataclass(frozen=True)
class Count:
    budget: Budget
    value: float

    @property
    def share(self) -> float:
        return ramp(self.budget.attainment(self.value))


@dataclass(frozen=True)
class Timing:
    seconds: float
    baseline_seconds: float
    speed: float  # the median paired ratio to the baseline
    target: float  # the published target, or less on a card where the reference itself is near it
    reference_speed: float | None
    nbytes: int
    shapes: tuple["Timing", ...] = ()  # of several timed shapes, whose geometric means the figures above are

    @property
    def share(self) -> float:
        return ramp(self.speed / self.target) if self.target else 1.0


@dataclass(frozen=True, kw_only=True)
class EstimatedTiming(Timing):
    """A timing that nobody took: `seconds` and `speed` are the time model's."""

    estimate: Estimate
    baseline: str  # its name
    baseline_is_measured: bool
    reference_seconds: float  # its estimate, or 0
    tiers: tuple[tuple[str, float], ...]

    @property
    def share(self) -> float:
        """The share of the marks. An estimate that misses the target by no more than the model's error meets it."""
        return 1.0 if self.speed * (1 + ALLOWANCE) >= self.target else super().share


@dataclass(frozen=True, kw_only=True)
class SpeedVerdict:
    correctness: Verdict
    counts: tuple[Count, ...] = ()
    timing: Timing | None = None  # on a GPU
    estimated: EstimatedTiming | None = None  # in its place, on the simulator
    bound: Estimate | None = None  # on a simulated card that has no time model
    failure: Failure | None = None  # on the timed shape
    note: str = ""
    variant: int = 0  # the autotune config that was timed, or counted
    work: Work | None = None  # what `counts` were read from
    profile: Profile | None = None

    @property
    def share(self) -> float:
        shares = [count.share for count in self.counts] + [each.share for each in (self.timing, self.estimated) if each]
        return (
            min(shares, default=0.0 if self.max_marks else 1.0)
            if self.correctness.passed and self.failure is None
            else 0.0
        )

    @property
    def max_marks(self) -> int:
        speed = self.correctness.exercise.speed
        return speed.marks if speed else 0

    @property
    def marks(self) -> float:
        """The speed marks, rounded down so that a near miss is not full marks."""
        return float(np.floor(100 * self.share * self.max_marks) / 100)
