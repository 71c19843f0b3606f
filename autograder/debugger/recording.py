"""Record one cluster of one launch: as it was checked, or in a debug build, whose variables have names."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from autograder.debugger.probe import Extras, Probe, TraceIsFullError
from autograder.debugger.subject import Subject
from autograder.devices.base import Memory
from autograder.devices.simulator.device import BATCH_BUDGET, run_steps
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.layout import Region
from autograder.devices.simulator.program import Program
from autograder.devices.simulator.storage import Storage
from autograder.devices.simulator.tracing import MAX_STEPS, Trace, Tracer
from autograder.findings import AnswerError, Finding, fault
from autograder.plan import Launch, Plan
from autograder.planner.nvrtc import debug_build
from autograder.planner.triton_watch import watched

TYPE_OF = "kernel_course_type_of_"  # starts the name of a variable that points to a shared array's type
_DEBUG_BUDGET = 20 * BATCH_BUDGET
_SHARED = re.compile(r"\b__shared__\b[^;{}#]*;")


@dataclass(frozen=True)
class Recording:
    index: int  # of the launch
    launch: Launch
    cluster: int
    is_debug_build: bool
    program: Program
    tracer: Tracer
    extras: Extras
    buffers: tuple[Region, ...]
    memory: Memory  # as the run left it
    fault: Finding | None  # that ended the run

    @property
    def is_triton(self) -> bool:
        return self.launch.kernel.part == "python"

    @property
    def trace(self) -> Trace:
        return self.tracer.traces[0]

    @property
    def regions(self) -> tuple[Region, ...]:
        return *self.buffers, *self.trace.shared

    @cached_property
    def positions(self) -> list[int]:
        """For each step, its instruction's place in the kernel. A branch has that of the step before it."""
        places = {id(each): place for place, each in enumerate(self.program.linked.instructions)}
        place = 0
        return [place := places.get(id(step.instruction), place) for step in self.trace.steps]


def record(subject: Subject, index: int, cluster: int, debug: bool, others: Collection[int] = ()) -> Recording:
    """Run the launches before the one with this index whole, and then this cluster and any `others` beside it.

    Raises AnswerError if the debug build does not compile, or if the cluster never starts.
    """
    plan = _debug_plan(subject, index) if debug else subject.plan
    launch, memory = plan.launches[index], subject.fresh_memory(plan)
    session = Session.on(plan, {name: Storage(memory[name]) for name in plan.buffers}, subject.card.target)
    position = next(number for number, step in enumerate(plan.steps) if step is launch)
    run_steps(plan.model_copy(update={"steps": plan.steps[:position]}), session)

    alone, grid = plan.model_copy(update={"steps": (launch,)}), Grid(launch, session)
    tracer, extras, finding = Tracer(alone, {0: [cluster]}, MAX_STEPS), Extras(), None
    session.observers = [tracer, partial(Probe, tracer=tracer, cluster=cluster, extras=extras)]
    chosen = [] if grid.program.blocks_interact else [np.unique([cluster, *others])]
    try:
        run_steps(alone, session, chosen, _DEBUG_BUDGET if debug else BATCH_BUDGET)
    except TraceIsFullError:
        pass
    except AnswerError as error:
        if not tracer.traces:
            raise
        finding = error.finding
    buffers = tuple(region for region, _ in session.buffers.values())
    return Recording(index, launch, cluster, debug, grid.program, tracer, extras, buffers, memory, finding)


def _debug_plan(subject: Subject, index: int) -> Plan:
    answer, launch = subject.answer, subject.plan.launches[index]
    if launch.kernel.part == "python":
        plan = subject.plan_of(answer.model_copy(update={"python": watched(answer.python)}))
        if [each.grid for each in plan.launches] != [each.grid for each in subject.plan.launches]:
            raise fault("no_launch", "its launches differ")
        return plan
    try:
        kernel = debug_build(_with_types(answer.cuda, launch.kernel.ptx), launch.kernel.name, subject.card.target)
    except AnswerError:
        kernel = debug_build(answer.cuda, launch.kernel.name, subject.card.target)
    steps = (each.model_copy(update={"kernel": kernel}) if each is launch else each for each in subject.plan.steps)
    return subject.plan.model_copy(update={"steps": tuple(steps)})


def _with_types(source: str, ptx: str) -> str:
    """Declare a pointer to each shared array of a function, on its own line. NVRTC describes no such array itself."""
    symbols = " ".join(re.findall(r"\.shared\b.*\b(_ZZ\w+)", ptx))

    def with_pointers(declaration: re.Match[str]) -> str:
        outside_brackets = re.sub(r"\[[^\]]*\]|\([^)]*\)|<[^>]*>", "", declaration[0])
        names = (name for name in re.findall(r"(\w+)\s*[,;]", outside_brackets) if f"{len(name)}{name}" in symbols)
        return declaration[0] + "".join(f" decltype({name})* {TYPE_OF}{name} = nullptr;" for name in names)

    return _SHARED.sub(with_pointers, source)
