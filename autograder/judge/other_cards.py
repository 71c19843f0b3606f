"""Tell an answer that is wrong from one that only needs what another card has."""

from collections.abc import Callable
from dataclasses import replace

from autograder.cards import CARDS, UNSIMULATED_CARDS, Card, how_to_choose
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError, Finding
from autograder.judge.verdict import Failure
from autograder.plan import Target
from autograder.planner.protocol import Reply

# What a card's lack of an instruction, a type or shared memory can look like.
REFUSALS = ("compile_error", "launch_error", "python_error")


def with_other_card(failure: Failure, used: Target, plan_for: Callable[[Target], Reply]) -> Failure:
    """Return the failure, naming a card that accepts what the card `used` refused, if there is one."""
    finding = failure.finding
    if finding.kind not in REFUSALS or finding.is_a_limit:
        return failure
    lines = {finding.line, *(site.line for site in finding.sites)}  # a diagnosis may have put a line of its own first
    for key, card in CARDS.items():
        if card.arch > used.arch or card.shared_limit > used.shared_limit:
            refusal = _refusal(card, plan_for(card.target), finding)
            if refusal is None or refusal.kind != finding.kind or refusal.line not in lines:
                return replace(failure, finding=_advised(finding, how_to_choose(key)), needs_card=key)
    if finding.kind == "compile_error" and used.simulated:
        for card in UNSIMULATED_CARDS:
            if plan_for(card.target).finding is None:
                advice = f"It compiles for the {card.name}, which the simulator cannot play. Check it on such a GPU."
                return replace(failure, finding=_advised(finding, advice).model_copy(update={"kind": "unsupported"}))
    return failure


def _refusal(card: Card, reply: Reply, first: Finding) -> Finding | None:
    """Return what this card refuses. Static shared memory is added up only when the simulator starts a launch."""
    if reply.finding or first.kind != "launch_error":
        return reply.finding
    try:
        for plan in reply.plans[0]:
            Simulator(card=card).count(plan, {})
    except AnswerError as error:
        return first if error.finding.kind == first.kind else None
    return None


def _advised(finding: Finding, advice: str) -> Finding:
    advice = finding.advice if advice in finding.advice else f"{advice} {finding.advice}".strip()
    return finding.model_copy(update={"advice": advice, "cause": "needs_another_card"})
