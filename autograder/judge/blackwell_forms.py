"""Recognise a lab's answer that is written for Blackwell, by the instructions that it compiles to there."""

import re

from autograder.cards import BLACKWELL, CARDS
from autograder.exercises.model import KernelExercise
from autograder.judge.trial import Trial
from autograder.judge.verdict import Verdict
from autograder.planner.sandbox import Sandbox

_FP4_INSTRUCTION = re.compile(r"\.e2m1|\.kind::mx")  # in PTX: a conversion, or a block-scaled product


def cards_with_its_fp4(sandbox: Sandbox, verdict: Verdict) -> list[str]:
    """Return the cards, besides the verdict's, on which the answer uses FP4 instructions and can earn speed marks."""
    exercise = verdict.exercise
    if not (isinstance(exercise, KernelExercise) and exercise.speed and exercise.speed.on_blackwell):
        return []
    call = Trial(exercise, exercise.speed.counted or exercise.speed.case, [0], shapes_only=True).call
    found = []
    for key, card in CARDS.items():
        if BLACKWELL <= card.arch != verdict.card.arch:
            reply = sandbox.plan(verdict.answer, exercise.id, card.target, [call])
            launches = (launch for variants in reply.plans for plan in variants for launch in plan.launches)
            found += [key] * any(_FP4_INSTRUCTION.search(launch.kernel.ptx) for launch in launches)
    return found


def blackwell_note(sandbox: Sandbox, verdict: Verdict) -> str:
    """Return what to tell an answer that misses its speed target on an older card, or "" if it is not for Blackwell."""
    if verdict.card.arch >= BLACKWELL or not (keys := cards_with_its_fp4(sandbox, verdict)):
        return ""
    return (
        f"On the {CARDS[keys[0]].name} this answer compiles to FP4 instructions, which this card lacks. To judge it on "
        f'a simulated one, pass card="{keys[0]}" to check_speed, or --card {keys[0]} on the command line. '
        "The hidden tests try both, and give the better speed marks."
    )
