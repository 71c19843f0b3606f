"""Adds to a trace what only the debugger shows: waits, what copies bring, tensor memory, and mbarriers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from autograder.devices.simulator.asynchronous import AsyncOperation
from autograder.devices.simulator.lanes import Lanes
from autograder.devices.simulator.machine import Machine
from autograder.devices.simulator.mbarriers import Mbarriers
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.operands import Instruction
from autograder.devices.simulator.tensor_memory import BAND, BANDS, Area, TensorMemory, TensorOperation
from autograder.devices.simulator.tracing import Step, Tracer, Transfer
from autograder.devices.simulator.values import Value
from autograder.findings import Finding


class TraceIsFullError(Exception):
    """Ends a run of which nothing more would be recorded."""


class Phase(NamedTuple):
    """The state of an mbarrier after some step."""

    step: int
    phase: int
    arrivals: int  # that it still waits for
    nbytes: int


class TensorAccess(NamedTuple):
    step: int
    block: int
    lanes: Value
    columns: slice
    cells: Value | None  # after a write


class Arrival(NamedTuple):
    """Threads come to a wait, once so many steps have run."""

    time: int
    line: int
    threads: Value  # flags


@dataclass
class Extras:
    arrivals: list[Arrival] = field(default_factory=list)
    landed: dict[Transfer, Value] = field(default_factory=dict)  # what a bulk copy or an atomic left in shared memory
    tensor_memory: list[TensorAccess] = field(default_factory=list)
    products: dict[tuple[int, int], dict[str, Value]] = field(default_factory=dict)  # tcgen05's, by step and block
    phases: dict[tuple[int, str], list[Phase]] = field(default_factory=dict)  # by block and name
    unearned_waits: dict[str, int] = field(default_factory=dict)  # the time of each, by what a finding says of it
    doubts: list[tuple[int, Finding]] = field(default_factory=list)  # faults that stop no run, each with its time


class Probe(Observer):
    """It must come after the tracer among the observers."""

    def __init__(self, machine: Machine, tracer: Tracer, cluster: int, extras: Extras) -> None:
        self._machine, self._tracer, self._extras = machine, tracer, extras
        self._rows = np.flatnonzero(machine.batch.clusters == cluster)
        self._areas: list[Area] = []
        self._seen = 0

    def on_async_start(self, operation: AsyncOperation) -> None:
        if isinstance(operation, TensorOperation):
            self._areas += operation.areas

    def on_tensor_product(self, rows: Value, matrices: Mapping[str, Value]) -> None:
        for block, row in enumerate(self._rows):
            for index in np.flatnonzero(rows == row):
                own = {name: each[index].astype(np.float32) for name, each in matrices.items()}
                self._extras.products[len(self._tracer.traces[0].steps), block] = own
                self._tracer.bytes_left -= sum(each.nbytes for each in own.values())

    def on_wait(self, lanes: Lanes, line: int) -> None:
        if (threads := np.broadcast_to(lanes.on, self._machine.batch.shape)[self._rows]).any():
            self._extras.arrivals.append(Arrival(len(self._tracer.traces[0].steps), line, threads))

    def on_instruction(self, instruction: Instruction) -> None:
        if not len(self._rows):
            return
        trace, areas, self._areas = self._tracer.traces[0], self._areas, []
        if trace.is_cut:
            raise TraceIsFullError
        if len(faults := self._machine.undefined.faults) > (known := len(self._extras.doubts)):
            self._extras.doubts += [(len(trace.steps), each.finding) for each in faults.values()][known:]
        if not trace.steps or (step := trace.steps[-1]).index < self._seen or step.instruction is not instruction:
            return
        self._seen = step.index + 1
        for transfer in step.transfers:
            is_unknown = transfer.verb == "updates" or (transfer.verb == "writes" and transfer.data is None)
            if is_unknown and transfer.region.space == "shared":
                self._read_back(transfer)
        for area in areas:
            self._tensor_memory(step, area)
        if "B" in instruction.spec.roles:
            self._phases(step)

    def _read_back(self, transfer: Transfer) -> None:
        shared = self._machine.memory.storage("shared").data.reshape(self._machine.batch.rows, -1)
        places = transfer.region.start + transfer.offsets.clip(0)[..., None] + np.arange(transfer.width)
        self._extras.landed[transfer] = shared[self._rows[transfer.owners][:, None, None], places]
        self._tracer.bytes_left -= places.size

    def _tensor_memory(self, step: Step, area: Area) -> None:
        rows, bands = np.divmod(np.unique(area.bands), BANDS)
        for block, row in enumerate(self._rows):
            lanes = (BAND * bands[rows == row][:, None] + np.arange(BAND)).ravel()
            if len(lanes) and area.verb != "frees":
                cells = self._machine.state(TensorMemory).cells[row, lanes, area.columns]
                kept = None if area.verb == "reads" else cells
                self._extras.tensor_memory.append(TensorAccess(step.index, block, lanes, area.columns, kept))
                self._tracer.bytes_left -= cells.nbytes * (kept is not None)

    def _phases(self, step: Step) -> None:
        for barrier in self._machine.state(Mbarriers):
            name = re.sub(r"element (\d+) of (.*)", r"\2[\1]", barrier.name).replace("`", "")
            for block, row in enumerate(self._rows):
                state = (int(barrier.phase[row]), int(barrier.pending[row]), int(barrier.owed_bytes[row]))
                known = self._extras.phases.setdefault((block, name), [])
                if not known or known[-1][1:] != state:
                    known.append(Phase(step.index, *state))
                for _, site in barrier.waits.unearned(int(row), even_the_first=True):
                    self._extras.unearned_waits.setdefault(site.note, step.index + 1)
