"""Gather the profile of a correct answer. It explains the speed marks, and never changes them."""

from contextlib import suppress
from statistics import geometric_mean

from autograder.devices.gpu import Gpu
from autograder.exercises.metrics import Work
from autograder.exercises.model import KernelExercise, Speed
from autograder.findings import AnswerError
from autograder.judge.bench import roofs_of
from autograder.judge.profile import Profile, RooflinePoint, place
from autograder.judge.resources import Usage, usage
from autograder.judge.speed import counted_work, plan_variants
from autograder.judge.trial import Trial
from autograder.judge.verdict import SpeedVerdict
from autograder.planner.sandbox import Sandbox
from autograder.results import recorded_bench
from autograder.timing import bytes_moved

KERNELS_SHOWN = 3


def profile(sandbox: Sandbox, gpu: Gpu | None, verdict: SpeedVerdict) -> Profile:
    exercise, answer, card = verdict.correctness.exercise, verdict.correctness.answer, verdict.correctness.card
    assert isinstance(exercise, KernelExercise) and exercise.speed is not None
    work, kernels = verdict.work, dict[str, Usage | None]()
    target = gpu.target if gpu else card.target.model_copy(update={"simulated": False})
    with suppress(AnswerError):
        timed = Trial(exercise, exercise.speed.case, [0], shapes_only=True)
        plans = plan_variants(sandbox, exercise.id, answer, timed, target)
        launches = {launch.kernel.entry: launch for launch in plans[verdict.variant % len(plans)].launches}
        kernels = {entry: usage(launches[entry], target) for entry in list(launches)[:KERNELS_SHOWN]}
        work = work or counted_work(sandbox, card, exercise, answer, verdict.variant)[0]
    return Profile(
        work=work if work and work.counters.complete else None,
        compiled_for=f"the {(gpu or card).name}",
        kernels=tuple(filter(None, kernels.values())),
        place=_place(gpu, exercise, exercise.speed, verdict, work) if exercise.speed.flops else None,
    )


def _place(
    gpu: Gpu | None, exercise: KernelExercise, speed: Speed, verdict: SpeedVerdict, work: Work | None
) -> RooflinePoint:
    if gpu and verdict.timing:
        return place(speed, work, verdict.timing.nbytes, verdict.timing.seconds, gpu.name, roofs_of(gpu))
    recorded = recorded_bench()
    nbytes = geometric_mean(bytes_moved(Trial(exercise, case, [0], shapes_only=True).arguments) for case in speed.cases)
    return place(speed, work, round(nbytes), None, f"{recorded.measured_on.card} (recorded)", recorded.roofs)
