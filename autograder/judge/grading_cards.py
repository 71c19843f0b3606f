"""Which card's marks an answer gets in the hidden tests. The answer alone decides, so no setting is handed in."""

from collections.abc import Sequence
from dataclasses import replace

from autograder.answer import Answer
from autograder.exercises.cases import Case
from autograder.exercises.model import Exercise
from autograder.judge.blackwell_forms import cards_with_its_fp4
from autograder.judge.judge import Judge
from autograder.judge.verdict import SpeedVerdict, Verdict


def graded_correctness(
    judge: Judge, exercise: Exercise, answer: Answer, hidden: Sequence[Case], seed: int, reference: Answer | None
) -> Verdict:
    """Judge an answer on the judge's card or, if that does not take it, on the first simulated card that does."""
    verdict, tried = judge.correctness(exercise, answer, hidden, seed, reference), set[str]()
    while verdict.failure and (card := verdict.failure.needs_card) and card not in tried:
        tried.add(card)
        with judge.on_card(card):
            verdict = judge.correctness(exercise, answer, hidden, seed, reference)
    return replace(verdict, hidden=tuple(hidden))


def graded_speed(judge: Judge, verdict: Verdict, reference: Answer | None) -> SpeedVerdict:
    """Return the best speed verdict: on the verdict's card, or on a Blackwell card where the answer is right too."""
    best = judge.speed(verdict, reference)
    for card in cards_with_its_fp4(judge.sandbox, verdict) if verdict.passed and best.share < 1 else ():
        with judge.on_card(card):
            there = judge.correctness(verdict.exercise, verdict.answer, verdict.hidden, verdict.seed, reference)
            speed = judge.speed(there, reference)
        failure = there.failure or speed.failure
        if speed.share == 1:
            return speed
        if failure and failure.finding.kind == "unsupported":
            return SpeedVerdict(correctness=verdict, failure=failure)
        if failure:
            best = replace(best, note=f"On the simulated {there.card.name} it fails. {failure.finding.message}")
        best = max(best, speed, key=lambda each: each.share)
    return best
