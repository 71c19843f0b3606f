"""What a lesson's figures may ask about the running notebook: its GPU, its answers, and how fast those were."""

import numpy as np

from autograder.answer import Answer
from autograder.findings import AnswerError
from autograder.judge.bench import roofs_of
from autograder.judge.verdict import SpeedVerdict
from autograder.notebook.workspace import workspace
from autograder.plan import Target
from autograder.planner.protocol import describe
from autograder.results import Roofs

__all__ = ["SpeedVerdict", "answer_to", "gpu_name", "gpu_roofs", "last_speed", "ptx_for"]


def gpu_name() -> str | None:
    """Return the name of the GPU that kernels run on, or None on the simulator."""
    gpu = workspace().judge.gpu
    return gpu.name if gpu else None


def gpu_roofs() -> Roofs | None:
    """Measure the GPU's bandwidth and arithmetic rates. On the simulator there are none."""
    gpu = workspace().judge.gpu
    return roofs_of(gpu) if gpu else None


def answer_to(exercise_id: str) -> Answer:
    """Return the text of the exercise's answer cells, as they were last run."""
    return workspace().answer(exercise_id)


def last_speed(exercise_id: str) -> SpeedVerdict | None:
    """Return what `check_speed` last found."""
    return workspace().speeds.get(exercise_id)


def ptx_for(target: Target, source: str, launcher: str, **arrays: np.ndarray) -> str:
    """Return the PTX of the kernels that a Triton launcher would run on this card. That takes no GPU."""
    reply = workspace().judge.sandbox.plan(Answer(python=source), launcher, target, [describe(list(arrays.items()))])
    if reply.finding:
        raise AnswerError(reply.finding)
    return "".join(launch.kernel.ptx for launch in reply.plans[0][0].launches)
