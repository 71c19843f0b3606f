"""What is debugged: a plan, the memory that it starts from, and what should come of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from autograder.answer import Answer
from autograder.cards import Card
from autograder.course import CourseError
from autograder.devices.base import NAN_BYTE, Bytes, as_bytes, fresh_scratch
from autograder.devices.simulator import Simulator
from autograder.exercises.model import Exercise, KernelExercise
from autograder.exercises.tolerance import Expected
from autograder.findings import AnswerError, Finding, fault
from autograder.judge.choosing import Point
from autograder.judge.kernel_cases import require_same_buffers
from autograder.judge.trial import Trial
from autograder.judge.verdict import Verdict
from autograder.plan import Plan
from autograder.planner.sandbox import Sandbox
from autograder.timing import Output, bytes_moved

MAX_BYTES = 512 << 20  # of the arrays


@dataclass(frozen=True, eq=False)
class Subject:
    title: str
    answer: Answer
    card: Card
    plan: Plan
    plan_of: Callable[[Answer], Plan]  # plans the same call of another text
    arrays: Mapping[str, np.ndarray]  # as they start
    expected: Callable[[], Mapping[str, Expected]] = field(default=dict)
    finding: Finding | None = None  # the check's
    outputs: Mapping[str, Output] = field(default_factory=dict)  # as the exercise declares them

    def __post_init__(self) -> None:
        _require_room(sum(buffer.nbytes for buffer in self.plan.buffers.values()))
        if not self.plan.launches:
            raise fault("no_launch", "It launches no kernel, so there is nothing to step through.")

    def fresh_memory(self, plan: Plan) -> dict[str, Bytes]:
        return {name: as_bytes(np.array(array, order="C")) for name, array in self.arrays.items()} | fresh_scratch(plan)


def _require_room(nbytes: int) -> None:
    if nbytes > MAX_BYTES:
        raise CourseError(
            f"The arrays take more than {MAX_BYTES >> 20} MiB, the debugger's limit. Use a smaller shape."
        )


def require_kernel(exercise: Exercise) -> KernelExercise:
    if not isinstance(exercise, KernelExercise):
        raise CourseError(f"{exercise.id} is plain Python, and the debugger is for kernels. `print` works in it.")
    return exercise


def subject_of(verdict: Verdict, sandbox: Sandbox, points: Sequence[Point] = ()) -> Subject:
    """Return a verdict's failing case, or else the first of `points`, or else a visible case of middling size.

    Raises AnswerError if there is nothing to run.
    """
    exercise, failure, card = require_kernel(verdict.exercise), verdict.failure, verdict.card
    if failure and not failure.trial:
        raise AnswerError(failure.finding)
    cases = [point.case for point in points[:1]] or sorted(exercise.cases, key=lambda case: case.weight)
    trial = failure.trial() if failure and failure.trial else Trial(exercise, cases[len(cases) // 2], [verdict.seed])
    _require_room(bytes_moved(trial.arguments))

    def plans_of(answer: Answer) -> list[Plan]:
        reply = sandbox.plan(answer, exercise.id, card.target, [trial.call])
        if reply.finding:
            raise AnswerError(reply.finding)
        return reply.plans[0]

    plans, simulator = plans_of(verdict.answer), Simulator(counting=False, card=card)
    failing = (number for number, plan in enumerate(plans) if failure and plans[1:] and trial.run(plan, simulator))
    config = next(failing, 0)  # of triton.autotune
    require_same_buffers(trial, plans[config])
    outputs = {
        name: np.full(out.nbytes, NAN_BYTE, np.uint8).view(out.dtype).reshape(out.shape)
        for name, out in trial.outputs.items()
    }
    arrays = trial.inputs | outputs
    return Subject(
        title=f"{exercise.id} on {trial.case}",
        answer=verdict.answer,
        card=card,
        plan=plans[config],
        plan_of=lambda answer: (others := plans_of(answer))[config % len(others)],
        arrays={name: arrays[name] for name in trial.arguments if name in arrays},
        expected=lambda: trial.expected,
        finding=failure.finding if failure else None,
        outputs=trial.outputs,
    )
