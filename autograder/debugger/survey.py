"""A first run of the whole plan, which finds the results, who wrote them, and the thread to open the debugger at."""

from collections.abc import Collection
from math import prod

import numpy as np

from autograder.debugger.places import Place
from autograder.debugger.subject import Subject
from autograder.devices.base import as_bytes
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.tracing import Tracer, Unrecorded, stored_at
from autograder.devices.simulator.values import Value
from autograder.findings import AnswerError, Finding
from autograder.judge.trial import outside_bound

MAX_THREADS = 1 << 21  # of a plan that is run whole


class Survey:
    def __init__(self, subject: Subject) -> None:
        self._subject, plan = subject, subject.plan
        self.memory = subject.fresh_memory(plan)  # as the run leaves it
        self.fault: Finding | None = None
        self.is_whole = sum(prod(each.grid) * prod(each.block) for each in plan.launches) <= MAX_THREADS
        self._tracer = Tracer(plan, {})
        self._starts: list[tuple[Place, int]] = []  # each batch's first cluster, and how many faults came before it
        self._doubts: Collection[AnswerError] = ()
        try:
            if self.is_whole:
                Simulator(False, subject.card, [self._tracer, self._note]).run(plan, self.memory)
        except AnswerError as error:
            self.is_whole = error.finding.kind != "timeout" or bool(error.finding.sites)
            self.fault = error.finding if self.is_whole else None
        if not self.is_whole and subject.finding and subject.finding.kind not in ("wrong_value", "unwritten_output"):
            self.fault = subject.finding
        self.expected = subject.expected() if self.is_whole and not self.fault else {}
        self.wrong = {name: outside_bound(self._compared(name), each).ravel() for name, each in self.expected.items()}
        if subject.finding and subject.finding.kind == "modified_input":
            self.wrong = {name: ~self.unchanged(name) for name in subject.arrays if name not in self.expected}

    @property
    def has_finished(self) -> bool:
        """Whether every block ran to its end."""
        return self.is_whole and (self.fault is None or self.fault in [each.finding for each in self._doubts])

    def _note(self, machine: Machine) -> Observer:
        launch = next(i for i, each in enumerate(self._subject.plan.launches) if each is machine.batch.launch)
        self._doubts = machine.undefined.faults.values()
        self._starts.append((Place(launch, int(machine.batch.clusters[0])), len(self._doubts)))
        return Observer()

    def faulting_batch(self) -> Place:
        """Return the first cluster of the batch that met the fault. A race stops no run, so others may follow."""
        doubts = [each.finding for each in self._doubts]
        before = doubts.index(self.fault) if self.fault in doubts else len(doubts)
        return next((place for place, count in reversed(self._starts) if count <= before), Place())

    def result(self, name: str) -> Value:
        given = self._subject.arrays[name]
        return self.memory[name].view(given.dtype).reshape(given.shape)

    def _compared(self, name: str) -> Value:
        """Return a result as the check compares it."""
        out = self._subject.outputs.get(name)
        return out.read(self.memory[name]).reshape(out.shape) if out else self.result(name)

    def unchanged(self, name: str) -> Value:
        """Return, for each element of an array, whether it ends as it started."""
        given = np.ascontiguousarray(self._subject.arrays[name])
        return (self.memory[name] == as_bytes(given)).reshape(-1, given.itemsize).all(axis=1)

    def unwritten(self, name: str) -> Value:
        """Return which wrong elements were never written. An atomic leaves a NaN as it was; the check can tell."""
        finding = self._subject.finding
        return self.wrong[name] & self.unchanged(name) & (finding is None or finding.kind == "unwritten_output")

    def first_wrong(self) -> tuple[str, int] | None:
        """Return the element that a report names: the first that is never written, or else the first wrong one."""
        for name, wrong in self.wrong.items():
            if wrong.any():
                unwritten = self.unwritten(name)
                return name, int((unwritten if unwritten.any() else wrong).argmax())
        return None

    def written_near(self, name: str, element: int) -> int | None:
        """Return the last element before this one that the run changes, or else the first after it."""
        changed = np.flatnonzero(~self.unchanged(name))
        return int(changed[max(int(changed.searchsorted(element)) - 1, 0)]) if len(changed) else None

    def writer(self, name: str, element: int) -> Place | None:
        """Return the cluster that wrote an element last."""
        found = (each for each in stored_at(self._tracer, name, element) if isinstance(each, Unrecorded))
        return next((Place(each.launch, each.cluster) for each in found), None)
