"""The findings for ranks that would wait for each other for ever."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from autograder.findings import AnswerError, Finding, Site, fault


class Message(NamedTuple):
    """`state` is "started", "returned", "failed", or a collective with its arguments."""

    state: str
    value: Any = None
    sites: tuple[Site, ...] = ()


def on_rank(rank: int, finding: Finding) -> AnswerError:
    return AnswerError(finding.model_copy(update={"message": f"On rank {rank}: {finding.message}"}))


def stuck(ranks: Sequence[int], opening: str, *sites: Site) -> AnswerError:
    advice = "Look for a loop that never ends, or a `send` or `recv` whose partner never makes the matching call."
    text = f"{opening}, {_named(ranks)} neither returned nor reached a collective."
    return fault("timeout", text, *sites, advice=advice)


def mismatch(messages: Sequence[Message]) -> AnswerError:
    doing, sites = [], []
    for state in dict.fromkeys(message.state for message in messages):
        ranks = [rank for rank, message in enumerate(messages) if message.state == state]
        doing.append(f"{_named(ranks)} {state if state == 'returned' else f'called {state}'}")
        sites += [site.model_copy(update={"note": f"{_named(ranks)} waiting"}) for site in messages[ranks[0]].sites]
    advice = "Every rank must call the same collectives, in the same order, with the same shapes. This would hang."
    return fault("barrier_divergence", f"The ranks disagree: {', but '.join(doing)}.", *sites, advice=advice)


def _named(ranks: Sequence[int]) -> str:
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {', '.join(map(str, ranks[:-1]))} and {ranks[-1]}"
