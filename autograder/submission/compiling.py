"""Compile an answer to machine code on a board's own shapes, which its checks on the simulator do not."""

from autograder.answer import Answer
from autograder.exercises.model import KernelExercise
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.planner.assembler import suffixed
from autograder.planner.sandbox import Sandbox
from autograder.submission.boards import BOARD_CARDS, Board


def failure_on_card(
    sandbox: Sandbox, exercise: KernelExercise, answer: Answer, board: Board, card: str
) -> Failure | None:
    """Plan each of the board's shapes for `card`, and return the first failure.

    That compiles every template instance and autotune config that the launcher picks, down to machine code.
    """
    typed, target = board.typed(exercise), BOARD_CARDS[card].target.model_copy(update={"simulated": False})
    for case in (*board.tested, *board.timed):  # a request for each, so that each has the sandbox's whole time
        reply = sandbox.plan(answer, exercise.id, target, [Trial(typed, case, [0], shapes_only=True).call])
        if reply.finding:
            return Failure(reply.finding, case.shape, printed=reply.printed)
    return None


def card_words(card: str) -> str:
    """Return the card and its compiler's target, such as "B200 (sm_100a)"."""
    return f"{BOARD_CARDS[card].name} (sm_{suffixed(BOARD_CARDS[card].arch)})"
