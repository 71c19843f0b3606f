"""Tell an answer that is wrong from one that only needs what another card has."""

from collections.abc import Callable
from dataclasses import replace

from autograder.cards import CARDS, HOPPER, Card, how_to_choose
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
    for key, card in CARDS.items():
        if card.target != used and _gets_further(card, used, finding, _refusal(card, plan_for(card.target), finding)):
            return replace(failure, finding=_advised(finding, how_to_choose(key)), needs_card=key)
    return failure


def _gets_further(card: Card, used: Target, finding: Finding, refusal: Finding | None) -> bool:
    """Say whether this card gets past the finding. Another refusal may be a later mistake, or this card's own lack."""
    if refusal is None:
        return True
    if used.arch < card.arch == HOPPER:  # which has all that earlier cards have
        lines = {finding.line, *(site.line for site in finding.sites)}  # a diagnosis may have put its own line first
        return refusal.kind != finding.kind or refusal.line not in lines
    return card.arch > used.arch and finding.kind == "compile_error" != refusal.kind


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
