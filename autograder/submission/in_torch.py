"""An answer from this notebook or another, as a function of torch tensors."""

from pathlib import Path
from typing import Any

import torch

from autograder.answer import Answer
from autograder.cards import Card
from autograder.course import Course, CourseError
from autograder.devices.arrays import in_place
from autograder.devices.simulator import Simulator
from autograder.exercises import find_exercise
from autograder.exercises.model import KernelExercise
from autograder.findings import AnswerError
from autograder.judge.judge import Judge
from autograder.notebook.workspace import workspace
from autograder.plan import Plan
from autograder.planner.direct import as_array
from autograder.planner.protocol import TensorSpec
from autograder.submission.reading import read_answer
from autograder.timing import listed

ALIGNMENT = 16  # bytes: the widest load


class TensorLauncher:
    """Takes the launcher's arguments. CUDA tensors stay where they are; CPU tensors go to the simulator."""

    def __init__(self, judge: Judge, name: str, answer: Answer) -> None:
        self._judge, self._name, self._answer = judge, name, answer
        self._card = judge.card()
        self._plans: dict[tuple[Any, ...], Plan] = {}  # the launcher runs once for each set of shapes

    def __call__(self, *args: Any) -> None:
        named = listed({f"args[{index}]": value for index, value in enumerate(args)})
        tensors = {name: value for name, value in named.items() if torch.is_tensor(value)}
        devices = {tensor.device for tensor in tensors.values()}
        if len(devices) != 1 or not all(tensor.is_contiguous() for tensor in tensors.values()):
            raise ValueError(f"{self._name} needs contiguous tensors, all on one device.")
        [device] = devices
        key = (device, *((name, x.shape, x.dtype) if torch.is_tensor(x) else x for name, x in named.items()))
        if key not in self._plans:
            self._plans[key] = self._plan(named, device)
        if device.type == "cpu":
            _simulate(self._plans[key], tensors, self._card)
        else:
            _enqueue(self._plans[key], tensors)

    def _plan(self, named: dict[str, Any], device: Any) -> Plan:
        gpu = self._judge.gpu
        if device.type != "cpu" and (gpu is None or device != torch.device("cuda:0")):
            raise ValueError(f"{self._name} cannot run on {device}: the course is not using that device.")
        call = {name: _spec(value) for name, value in named.items()}
        target = gpu.target if gpu and device.type == "cuda" else self._card.target
        reply = self._judge.sandbox.plan(self._answer, self._name, target, [call])
        if reply.finding:
            raise AnswerError(reply.finding)
        return reply.plans[0][0]


def _spec(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    return TensorSpec(shape=tuple(value.shape), dtype=str(value.dtype).removeprefix("torch."))


def _simulate(plan: Plan, tensors: dict[str, Any], card: Card) -> None:
    with in_place(plan, {name: as_array(tensor) for name, tensor in tensors.items()}) as memory:
        Simulator(card=card).run(plan, memory)


def _enqueue(plan: Plan, tensors: dict[str, Any]) -> None:
    """Queue a plan on the course's stream, in order with torch's. The CPU waits for neither."""
    from autograder.devices.gpu import executor

    if any(tensor.data_ptr() % ALIGNMENT for tensor in tensors.values()):
        raise ValueError(f"A tensor does not start at a multiple of {ALIGNMENT} bytes. Pass its `.clone()`.")
    sizes = {name: buffer.nbytes for name, buffer in plan.buffers.items() if buffer.scratch}
    scratch = {name: torch.empty(size, dtype=torch.uint8, device="cuda") for name, size in sizes.items()}
    theirs, ours = torch.cuda.current_stream(), torch.cuda.ExternalStream(executor.stream().ptr)
    ours.wait_stream(theirs)
    executor.enqueue(plan, {name: tensor.data_ptr() for name, tensor in (tensors | scratch).items()}, timed=False)
    theirs.wait_stream(ours)


def torch_launcher(name: str) -> TensorLauncher:
    """Return the launcher of this notebook's cells `name` as a function of torch tensors."""
    return TensorLauncher(workspace().judge, name, workspace().answer(name))


def saved_launcher(exercise_id: str, file: str | Path) -> TensorLauncher | None:
    """Return the answer in `file` as a function of torch tensors, or else the reference solution, or else None.

    It prints which, and why. The kernel will run in this process, where a fault would ruin torch's CUDA context, so it
    must pass its checks.
    """
    exercise, judge = find_exercise(exercise_id), workspace().judge
    if not isinstance(exercise, KernelExercise):
        raise ValueError(f"{exercise_id} is not a kernel")
    try:
        answer = read_answer(exercise, Path(file))
        print(f"Checking the {exercise_id} in {file} first.", flush=True)
        if failure := judge.correctness(exercise, answer).failure:
            raise CourseError(f"The {exercise_id} in {file} fails its check: {failure.finding.message}")
        print(f"Using your {exercise_id}, from {file}.")
    except CourseError as problem:
        print(problem)
        try:
            answer = Course.find().solution(exercise_id)
        except CourseError:
            print(f"This copy of the course has no reference solution either, so no kernel will run for {exercise_id}.")
            return None
        print(f"Using the reference solution of {exercise_id} in its place.")
    return TensorLauncher(judge, exercise_id, answer)
