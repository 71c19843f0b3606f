"""What an instruction that blocks tells the scheduler: which lanes may go on, and what the others are waiting for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from autograder.devices.simulator.lanes import Lane
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.values import Value
from autograder.findings import AnswerError, Site, fault

_WAITS_SHOWN = 4


class OutOfWorkError(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line  # of the loop that was still turning


class StalledError(OutOfWorkError):
    """The threads that are left poll memory that none of them changes, so no budget would be enough."""

    def __init__(self, site: Site) -> None:
        super().__init__(site.line)
        self.site = site


@dataclass(frozen=True)
class Stall:
    """Why one thread cannot go on."""

    sites: tuple[Site, ...]  # the wait, and then any lines that explain it
    advice: str
    suspicion: int = 0  # the stall with the most is the likeliest cause of the others, and is shown first


class Wait(ABC):
    """The condition of one instruction. Each method finds the waiting lanes and their registers in the machine."""

    is_block_barrier = False  # __syncthreads, which all threads of a block must reach at one place
    holds_warp = False  # the other lanes of a waiting lane's warp stay with it, if anything else can run
    may_fail = False  # when nothing else can run, the instruction runs all the same and returns false

    def __init__(self, line: int) -> None:
        self.line = line

    def enter(self, machine: Machine) -> None:  # noqa: B027
        """Note that lanes have reached the instruction."""

    @abstractmethod
    def ready(self, machine: Machine) -> Value:
        """Return the lanes that may go on. It is asked again only when `machine.progress` or the lanes change."""

    @abstractmethod
    def explain(self, machine: Machine, lane: Lane) -> Stall:
        """Say what a lane is waiting for."""


def deadlock(stalls: Sequence[Stall]) -> AnswerError:
    first, *others = sorted(stalls, key=lambda stall: -stall.suspicion)[:_WAITS_SHOWN]
    return fault(
        "deadlock",
        "Your kernel would hang: every thread that is left waits for something that can no longer happen.",
        *first.sites,
        *(stall.sites[0] for stall in others),
        advice=first.advice,
    )
