"""Tell an answer that is wrong from one that only needs what another card has."""

import re
from collections.abc import Callable
from dataclasses import replace

from autograder.cards import CARDS, DEFAULT_CARD, HOPPER, Card, how_to_choose
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError, Finding
from autograder.judge.verdict import Failure
from autograder.plan import Target
from autograder.planner.protocol import Reply

# What a card's lack of an instruction, a type or shared memory can look like.
REFUSALS = ("compile_error", "launch_error", "python_error")
# What an answer can look like on a card for which it has no code.
_IDLE = ("no_launch", "unwritten_output", "assertion", "device_fault")
_WRITE = re.compile(r"\b(?:st|atom|red|store|bulk)\.(?!param|local)")  # in PTX


def with_other_card(failure: Failure, used: Target, plan_for: Callable[[Target], Reply]) -> Failure:
    """Return the failure, naming the cards that take the answer if the card `used` refused it or had nothing to run.

    An answer that runs and is wrong names none, whatever it would do on another card.
    """
    finding = failure.finding
    others = {key: CARDS[key] for key in (DEFAULT_CARD, *CARDS) if CARDS[key].target != used}
    if finding.kind in REFUSALS and not finding.is_a_limit:
        refusals = {key: _refusal(card, plan_for(card.target), finding) for key, card in others.items()}
        taking = [key for key, refusal in refusals.items() if _gets_further(others[key], used, finding, refusal)]
    elif finding.kind in _IDLE and not _can_write(plan_for(used)):
        taking = [key for key, card in others.items() if _can_write(plan_for(card.target))]
    else:
        taking = []
    return replace(failure, finding=_advised(finding, taking), needs_card=taking[0]) if taking else failure


def _can_write(reply: Reply) -> bool:
    plans = (plan for variants in reply.plans for plan in variants)
    return any(_WRITE.search(launch.kernel.ptx) for plan in plans for launch in plan.launches)


def _gets_further(card: Card, used: Target, finding: Finding, refusal: Finding | None) -> bool:
    """Say whether this card gets past the finding. Another refusal may be a later mistake, or this card's own lack."""
    if refusal is None:
        return True
    if used.arch < card.arch == HOPPER:  # which has all that earlier cards have
        lines = {finding.line, *(site.line for site in finding.sites)}  # a diagnosis may have put its own line first
        return refusal.kind != finding.kind or refusal.line not in lines
    if finding.kind == refusal.kind == "compile_error":
        lacking = [site.line for site in finding.sites if ".target" in site.note]  # as ptxas words a card's lack
        return bool(lacking and refusal.sites) and all(site.line not in lacking for site in refusal.sites)
    return card.arch > used.arch and finding.kind == "compile_error"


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


def _advised(finding: Finding, cards: list[str]) -> Finding:
    """Put the cards first in a finding's advice, in place of the one card that the planner may have named."""
    rest = finding.advice
    for key in CARDS:
        rest = rest.replace(how_to_choose(key), "")
    advice = f"{how_to_choose(*cards)} {rest.strip()}".strip()
    return finding.model_copy(update={"advice": advice, "cause": "needs_another_card"})
