"""Kernels and launchers as a learner calls them: on their own arrays, on whichever device there is."""

import ast
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from autograder.answer import Answer
from autograder.counters import Counters
from autograder.course import CourseError
from autograder.devices.arrays import in_place
from autograder.devices.base import Device
from autograder.devices.simulator import Simulator
from autograder.exercises.recordings import load_recording
from autograder.findings import AnswerError, fault
from autograder.judge.speed import sample_counts
from autograder.judge.verdict import Failure
from autograder.notebook.debugging import open_debugger
from autograder.notebook.errors import MissingKernelError
from autograder.notebook.showing import show
from autograder.notebook.workspace import workspace
from autograder.plan import Plan, Target
from autograder.planner.direct import as_array, plan_launch, returned_by
from autograder.planner.launches import Geometry
from autograder.planner.nvrtc import Resources, compile_kernel, resources
from autograder.planner.protocol import describe
from autograder.report.content import Report, failure_report
from autograder.report.counts import CountTable
from autograder.report.ptx import Listing, listing, sass_listing
from autograder.report.speed import Attempt, estimate_report
from autograder.time_model.plans import MODELLED_CARD, estimate, has_bound
from autograder.timing import BenchmarkJob, listed

COUNTED_IN_FULL_BYTES = 8 << 20  # beyond this, a few blocks are counted and scaled up
Planned = tuple[Plan, dict[str, np.ndarray]]
T = TypeVar("T")


class Runnable(ABC):
    """A fault shows its report under the cell and leaves the arrays as they were. It does not stop the notebook."""

    def __init__(self, name: str, cell: str) -> None:
        self.name = name
        self._cell = cell

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Run it, and return what a launcher returns. Arrays go to the device and back, so they change in place."""
        return self._reporting(lambda: self._run(current_device(), args, options))

    def count(self, *args: Any, **options: Any) -> CountTable | None:
        """Count what it does on the simulator, line by line. The arrays do not change."""
        return self._reporting(lambda: self._count(args, options))

    def debug(self, *args: Any, do: str = "", **options: Any) -> None:
        """Step through this call on the simulator. `do` has commands to begin with. The arrays do not change."""
        try:
            self._reporting(lambda: self._debug(args, options, do))
        except CourseError as error:
            show(Report("waiting", f"{self.name}: not debugged", str(error)))

    def time(self, *args: Any, **options: Any) -> float:
        """Return the seconds for one call, without the copies. The arrays do not change.

        With no GPU they are an estimate, and a report under the cell says so, and what limits the time.
        """
        gpu = workspace().judge.gpu
        if gpu is None:
            return self._reporting(lambda: self._estimate(args, options)) or math.nan
        plan, arrays = self._plan(self._answer, gpu.target, *args, **options)
        return gpu.benchmark(BenchmarkJob(arrays, {self.name: plan})).median(self.name)

    @property
    def _answer(self) -> Answer:
        return workspace().answer(self._cell)

    @abstractmethod
    def _plan(self, answer: Answer, target: Target, *args: Any, **options: Any) -> Planned: ...

    def _run(self, device: Device, args: Any, options: Any) -> Any:
        plan, arrays = self._plan(self._answer, device.target, *args, **options)
        try:
            with in_place(plan, arrays) as memory:
                print(device.run(plan, memory).printed, end="")
        except AnswerError:
            if device.kind == "gpu" and sum(array.nbytes for array in arrays.values()) <= COUNTED_IN_FULL_BYTES:
                self._count(args, options)  # the simulator's account of a fault names the line
            raise
        return returned_by(plan, memory, arrays, args)

    def _count(self, args: Any, options: Any) -> CountTable:
        card = workspace().judge.card()
        plan, arrays = self._plan(self._answer, card.target, *args, **options)
        if sum(array.nbytes for array in arrays.values()) > COUNTED_IN_FULL_BYTES:
            counters = sample_counts(plan, arrays, card)
        else:
            with in_place(plan, {name: array.copy() for name, array in arrays.items()}) as memory:
                counters = Simulator(card=card).run(plan, memory).counters or Counters()
        source = getattr(self._answer, plan.launches[0].kernel.part).split("\n")
        return CountTable(**vars(counters), name=self.name, source=source)

    def _debug(self, args: Any, options: Any, commands: str) -> None:
        from autograder.debugger.subject import Subject

        def planned(answer: Answer) -> Planned:
            return self._plan(answer, card.target, *args, **options)

        card = workspace().judge.card()
        plan, arrays = planned(self._answer)
        subject = Subject(self.name, self._answer, card, plan, lambda answer: planned(answer)[0], arrays)
        open_debugger(replace(subject, arrays={name: array.copy() for name, array in arrays.items()}), commands)

    def _estimate(self, args: Any, options: Any) -> float:
        state, answer = workspace(), self._answer
        card = state.judge.card()
        plans, arrays = self._variants(card.target, *args, **options)
        found = min(
            (estimate(plan, arrays, card if has_bound(card) else MODELLED_CARD, card) for plan in plans),
            key=lambda each: each.seconds,
        )
        # An attempt is another text of the same kernel, on arrays of the same sizes.
        attempts = state.estimates.setdefault((self.name, card.name, *(x.shape for x in arrays.values())), {})
        attempts.pop(answer.digest(), None)
        before = next((Attempt(seconds, is_estimated=True) for seconds in reversed(attempts.values())), None)
        attempts[answer.digest()] = found.seconds
        show(estimate_report(self.name, found, answer, before))
        return found.seconds

    def _variants(self, target: Target, *args: Any, **options: Any) -> tuple[list[Plan], dict[str, np.ndarray]]:
        """Return a plan for each autotune config, and the arrays."""
        plan, arrays = self._plan(self._answer, target, *args, **options)
        return [plan], arrays

    def _reporting(self, action: Callable[[], T]) -> T | None:
        try:
            if self._answer.fingerprint() == load_recording(self._cell).stub:
                raise fault("not_attempted", "Write your answer above and run its cells, then run this one.")
            return action()
        except AnswerError as error:
            show(failure_report(self.name, self._answer, Failure(error.finding, printed=error.printed)))
            return None


class CudaKernel(Runnable):
    """`kernels.NAME(grid, block, args, shared_mem=0, cluster=None)`"""

    def resources(self, arch: int | None = None) -> Resources:
        """Return its `registers`, `shared_bytes` and `spilled_bytes` on this device, or on `arch` (90 is an H100)."""
        target = current_device().target
        return resources(self._answer.cuda, self.name, target.model_copy(update={"arch": arch or target.arch}))

    def ptx(self) -> Listing | None:
        """Return its PTX for this device, under the source lines that it came from."""
        target, answer = current_device().target, self._answer
        return self._reporting(
            lambda: listing(compile_kernel(answer.cuda, self.name, target).kernel, answer, target.arch)
        )

    def sass(self) -> Listing | None:
        """Return its machine code for this device, under the source lines that it came from."""
        target, answer = current_device().target, self._answer
        return self._reporting(
            lambda: sass_listing(compile_kernel(answer.cuda, self.name, target).kernel, answer, target.arch)
        )

    def _plan(
        self, answer: Answer, target: Target, grid: Any, block: Any, args: Any, shared_mem: int = 0, cluster: Any = None
    ) -> Planned:
        return plan_launch(answer.cuda, self.name, Geometry(grid, block, shared_mem, cluster), args, target)


class Launcher(Runnable):
    """The function of a `%%launcher` or `%%triton` cell. It runs in the sandbox, just as it does in a check."""

    def fits(self, *args: Any) -> bool:
        """Return whether this card allows its launches for these arguments. Nothing is run."""
        try:
            self._plan(self._answer, current_device().target, *args)
        except AnswerError as error:
            if error.finding.kind == "launch_error":
                return False
            raise
        return True

    def ptx(self, *args: Any) -> Listing | None:
        """Return the PTX of the first kernel that it launches for these arguments."""
        target = current_device().target
        return self._reporting(
            lambda: listing(self._plan(self._answer, target, *args)[0].launches[0].kernel, self._answer, target.arch)
        )

    def sass(self, *args: Any) -> Listing | None:
        """Return the machine code of the first kernel that it launches for these arguments."""
        target, answer = current_device().target, self._answer
        return self._reporting(
            lambda: sass_listing(self._plan(answer, target, *args)[0].launches[0].kernel, answer, target.arch)
        )

    def _plan(self, answer: Answer, target: Target, *args: Any) -> Planned:
        plans, arrays = self._all_plans(answer, target, args)
        return plans[0], arrays

    def _variants(self, target: Target, *args: Any, **options: Any) -> tuple[list[Plan], dict[str, np.ndarray]]:
        plans, arrays = self._all_plans(self._answer, target, args, **options)
        return [plan for plan in plans if not plan.is_tuning], arrays

    def _all_plans(self, answer: Answer, target: Target, args: Any) -> tuple[list[Plan], dict[str, np.ndarray]]:
        given = listed(dict(zip(self._parameter_names(answer, len(args)), args, strict=True)))
        named = {name: as_array(value) for name, value in given.items()}
        reply = workspace().judge.sandbox.plan(answer, self.name, target, [describe(named.items())])
        print(reply.printed, end="")
        if reply.finding:
            raise AnswerError(reply.finding)
        return list(reply.plans[0]), {name: value for name, value in named.items() if isinstance(value, np.ndarray)}

    def _parameter_names(self, answer: Answer, count: int) -> list[str]:
        """Return the launcher's parameter names, by which reports name its arrays."""
        try:
            functions = [node for node in ast.parse(answer.python).body if isinstance(node, ast.FunctionDef)]
        except SyntaxError:
            functions = []  # the sandbox reports it
        names = next(([arg.arg for arg in node.args.args] for node in functions if node.name == self.name), [])
        return [*names, *(f"args[{position}]" for position in range(len(names), count))][:count]


class NotebookHost:
    """Implements `kernels` in a notebook: the latest `%%cuda` cell that defines a name provides it."""

    @property
    def target(self) -> Target:
        return current_device().target

    def kernel(self, name: str) -> CudaKernel:
        function = name.partition("<")[0]
        definition = re.compile(rf"__global__[^;{{]*\b{re.escape(function)}\s*\(")
        for cell, answer in reversed(workspace().answers.items()):
            if definition.search(answer.cuda):
                return CudaKernel(name, cell)
        raise MissingKernelError(f"No %%cuda cell that has been run defines a kernel named {name}.", name=function)


def current_device() -> Device:
    judge = workspace().judge
    return judge.gpu or Simulator(card=judge.card())
