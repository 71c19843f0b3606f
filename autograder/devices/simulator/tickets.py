"""The events that show the end of each lane's asynchronous operation: its own wait, or an mbarrier's phase."""

from bisect import bisect_right

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.hazard_reports import Party
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.ordering import NEVER, Threads
from autograder.devices.simulator.values import WARP, Value


class Tickets:
    """A ticket is the number of one lane's operation, and 0 stands for none."""

    def __init__(self, machine: Machine) -> None:
        self._order = machine.order
        self._events = np.zeros((5, 1024), np.int32)
        self._count = 1
        self._firsts: list[int] = []
        self._operations: list[AsyncOperation] = []
        self._most_party = 1

    def issue(self, operation: AsyncOperation) -> Value:
        lanes, first = operation.lanes, self._count
        self._count += lanes.size
        if self._count > self._events.shape[1]:
            self._events = np.pad(self._events, ((0, 0), (0, self._count)))
        thread, waited, _, signalled, party = self._events[:, first : self._count]
        thread[:], waited[:], signalled[:], party[:] = lanes.select(lanes.batch.agent)[0], NEVER, NEVER, operation.party
        self._firsts.append(first)
        self._operations.append(_summary(operation))
        self._most_party = max(self._most_party, operation.party)
        tickets = np.arange(first, self._count)
        if operation.pipeline is not None:
            self.signal(tickets, operation.pipeline)
        return tickets

    def signal(self, tickets: Value, agents: Value) -> None:
        self._events[2, tickets], self._events[3, tickets] = agents, self._order.tick()

    def wait(self, tickets: Value) -> None:
        self._events[1, tickets] = self._order.tick()

    def are_settled(self, tickets: Value) -> bool:
        """Return whether every thread is sure to come after waits for all of these."""
        return bool(self._events[1].take(tickets).max() <= self._order.settled)

    def have_ended(self, tickets: Value, threads: Threads) -> Value:
        """Return whether the threads are sure to come after the operations' ends."""
        thread, waited, barrier, signalled, party = self._events.take(tickets, axis=1)
        ended = (tickets == 0) | self._order.precedes(barrier, signalled, threads)
        if not ended.all():
            ended = ended | self._order.precedes(thread, waited, threads)
        for start in range(0, self._most_party, WARP) if self._most_party > 1 and not ended.all() else ():
            party = np.maximum(party, 1)
            member = thread - thread % party + (start + threads[1] % WARP) % party
            ended = ended | self._order.precedes(member, waited, threads)
        return ended

    def have_signalled(self, tickets: Value, threads: Threads) -> Value:
        """Return whether the threads are sure to come after the signals, which in a pipeline are the starts."""
        thread, _, _, signalled, _ = self._events[:, tickets]
        return (tickets == 0) | self._order.precedes(thread, signalled, threads)

    def party(self, ticket: int, verb: str) -> Party:
        operation = self._operations[bisect_right(self._firsts, ticket) - 1]
        thread, waited, barrier, signalled, _ = self._events[:, ticket].tolist()
        return Party(operation.line, thread, verb, operation, barrier if signalled != NEVER else None, waited != NEVER)


def _summary(operation: AsyncOperation) -> AsyncOperation:
    """Return what a report needs of an operation, without the arrays that would keep its data alive."""
    name, line, lanes = operation.name, operation.line, operation.lanes
    return AsyncOperation(name, line, lanes, advice=operation.advice, pipeline=operation.pipeline)
