"""The referee of an answer that runs on several ranks. They have no way to reach each other but through it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict

from autograder.findings import AnswerError, Site
from autograder.plan import Record
from autograder.planner.rank_faults import Message, mismatch, on_rank, stuck
from autograder.planner.refereed import RefereedProcess, unexpected_message

Route = tuple[int, int, str, int]  # a message's source, destination and tag, and its number among those with all three


class Action(Record):
    """A rank waits after a "collective" or a "wait", and has ended after "returned"."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    verb: Literal["collective", "send", "recv", "wait", "returned"]
    call: str = ""  # a collective as the answer wrote it
    parts: dict[int, np.ndarray] = {}  # the bytes that a collective or a send has for each rank
    peer: int = 0
    tag: str = ""
    awaited: int = 0  # which of this rank's sends and receives, counted from 0
    result: Any = None
    sites: tuple[Site, ...] = ()


def referee(start: Callable[[int], list[RefereedProcess]], calls: Sequence[Sequence[Any]]) -> list[Any]:
    """Run one rank for each list of arguments. Return the result of each, and the collectives that they made."""
    processes, matcher, collectives = start(len(calls)), _MessageMatcher(), list[str]()
    for rank, process in enumerate(processes):
        process.send([rank, len(calls), calls[rank]])
    for process in processes:
        process.receive(Literal["started"])
    ranks = range(len(calls))
    actions = [matcher.next_stop(rank, processes[rank]) for rank in ranks]
    while True:
        waiting = [rank for rank in ranks if actions[rank].verb == "wait"]
        if (rank := next((rank for rank in waiting if matcher.is_complete(rank, actions[rank].awaited)), -1)) >= 0:
            processes[rank].send(matcher.delivery(rank, actions[rank].awaited))
            actions[rank] = matcher.next_stop(rank, processes[rank])
            continue
        if waiting:
            raise stuck(waiting, "With every other rank at rest", *actions[waiting[0]].sites)
        states = [f"`{action.call}`" if action.verb == "collective" else action.verb for action in actions]
        if len(set(states)) > 1:
            raise mismatch([Message(state, sites=action.sites) for state, action in zip(states, actions, strict=True)])
        if states[0] == "returned":
            return [[action.result for action in actions], collectives]
        collectives.append(states[0])
        for rank, process in enumerate(processes):
            process.send([action.parts.get(rank) for action in actions])
        actions = [matcher.next_stop(rank, processes[rank]) for rank in ranks]


class _MessageMatcher:
    """Matches sends with receives. Either is over once its partner has been posted."""

    def __init__(self) -> None:
        self._posted: dict[int, list[tuple[str, Route]]] = {}  # by rank
        self._counts: Counter[tuple[str, int, int, str]] = Counter()
        self._data: dict[Route, np.ndarray | None] = {}

    def next_stop(self, rank: int, process: RefereedProcess) -> Action:
        """Take a rank's sends and receives, up to the action at which it waits or ends."""
        while True:
            try:
                action: Action = process.receive(Action)
            except AnswerError as error:
                raise on_rank(rank, error.finding) from None
            posted = self._posted.setdefault(rank, [])
            if action.verb == "wait" and action.awaited not in range(len(posted)):
                raise unexpected_message()
            if action.verb not in ("send", "recv"):
                return action
            ends = (rank, action.peer, action.tag) if action.verb == "send" else (action.peer, rank, action.tag)
            self._counts[action.verb, *ends] += 1
            posted.append((action.verb, route := (*ends, self._counts[action.verb, *ends])))
            if action.verb == "send":
                self._data[route] = action.parts.get(action.peer)

    def is_complete(self, rank: int, index: int) -> bool:
        _, (source, destination, tag, number) = self._posted[rank][index]
        return all(self._counts[verb, source, destination, tag] >= number for verb in ("send", "recv"))

    def delivery(self, rank: int, index: int) -> np.ndarray | None:
        verb, route = self._posted[rank][index]
        return self._data.pop(route, None) if verb == "recv" else None
