"""Compile an answer for a board's card, which the checks on the simulator or on another GPU do not."""

from autograder.answer import Answer
from autograder.exercises.model import KernelExercise
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.planner.sandbox import Sandbox
from autograder.submission.boards import CARDS, Board


def failure_on_card(
    sandbox: Sandbox, exercise: KernelExercise, answer: Answer, board: Board, card: str
) -> Failure | None:
    """Plan each of the board's shapes for `card`, and return the first failure.

    That compiles every template instance and autotune config that the launcher picks, down to machine code.
    """
    typed = board.typed(exercise)
    for case in (*board.tested, *board.timed):  # a request for each, so that each has the sandbox's whole time
        reply = sandbox.plan(answer, exercise.id, CARDS[card], [Trial(typed, case, [0], shapes_only=True).call])
        if reply.finding:
            return Failure(reply.finding, case.shape, printed=reply.printed)
    return None


def card_words(card: str) -> str:
    """Return the card and its compiler's target, such as "B200 (sm_100a)"."""
    target = CARDS[card]
    name = next(name for name in CARDS if CARDS[name] == target)
    return f"{name} (sm_{target.arch}{'a' if target.arch >= 90 else ''})"
