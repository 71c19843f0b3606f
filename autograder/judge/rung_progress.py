"""Whether a correct answer has reached a rung of a lab's ladder."""

from dataclasses import dataclass

from autograder.exercises.model import KernelExercise, Rung
from autograder.findings import AnswerError
from autograder.judge.speed import counted_work
from autograder.judge.verdict import Count, SpeedVerdict
from autograder.planner.sandbox import Sandbox


@dataclass(frozen=True)
class RungProgress:
    rung: Rung
    counts: tuple[Count, ...]  # of the rung's techniques; none if the simulator could not count them
    speed: float | None  # the share of the baseline's speed, measured or estimated, on a card that has either

    @property
    def is_fast_enough(self) -> bool:
        return self.speed is None or self.speed >= self.rung.speed

    @property
    def is_reached(self) -> bool:
        has_evidence = bool(self.counts) or self.speed is not None
        return has_evidence and self.is_fast_enough and all(count.share == 1 for count in self.counts)


def rung_progress(sandbox: Sandbox, verdict: SpeedVerdict, rung: Rung) -> RungProgress:
    """Hold the speed verdict of a correct answer to a rung's speed and techniques."""
    timing = verdict.timing or verdict.estimated
    return RungProgress(rung, _counts(sandbox, verdict, rung), timing.speed if timing else None)


def _counts(sandbox: Sandbox, verdict: SpeedVerdict, rung: Rung) -> tuple[Count, ...]:
    correct = verdict.correctness
    assert isinstance(correct.exercise, KernelExercise)
    if not rung.techniques:
        return ()
    try:
        work = verdict.work or counted_work(sandbox, correct.card, correct.exercise, correct.answer, verdict.variant)[0]
    except AnswerError:  # a GPU may run what the simulator cannot
        return ()
    return tuple(Count(budget, budget.metric.measure(work)) for budget in rung.techniques if work.counters.complete)
