"""Gather the profile of a correct answer. It explains the speed marks, and never changes them."""

from contextlib import suppress
from statistics import geometric_mean

from autograder.devices.gpu import Gpu
from autograder.exercises.metrics import BANK_CONFLICTS, Work
from autograder.exercises.model import KernelExercise, Speed
from autograder.findings import AnswerError
from autograder.judge.bench import roofs_of
from autograder.judge.planning import plan_variants
from autograder.judge.profile import Profile, RooflinePoint, place
from autograder.judge.speed import counted_work
from autograder.judge.trial import Trial, case_bytes
from autograder.judge.verdict import SpeedVerdict
from autograder.planner.sandbox import Sandbox
from autograder.results import recorded_bench
from autograder.time_model.resources import usage

KERNELS_SHOWN = 3


def profile(sandbox: Sandbox, gpu: Gpu | None, verdict: SpeedVerdict) -> Profile:
    """Return an answer's resources and, unless it has full marks, its counts and its place on the roofline."""
    exercise, answer, card = verdict.correctness.exercise, verdict.correctness.answer, verdict.correctness.card
    assert isinstance(exercise, KernelExercise) and exercise.speed is not None
    estimate = verdict.bound or (verdict.estimated.estimate if verdict.estimated else None)
    work, kernels = verdict.work, estimate.kernels if estimate else ()
    is_brief = verdict.share == 1 and verdict.max_marks > 0
    with suppress(AnswerError):
        if gpu:
            timed = Trial(exercise, exercise.speed.case, [0], shapes_only=True)
            plans = plan_variants(sandbox, exercise.id, answer, timed, gpu.target)
            launches = {launch.kernel.entry: launch for launch in plans[verdict.variant % len(plans)].launches}
            kernels = tuple(filter(None, (usage(each, each.kernel.cubin, gpu.target) for each in launches.values())))
        if not (is_brief and estimate):
            work = work or counted_work(sandbox, card, exercise, answer, verdict.variant)[0]
    return Profile(
        work=work if work and work.counters.complete and not is_brief else None,
        compiled_for=f"the {(gpu or card).name}",
        kernels=kernels[:KERNELS_SHOWN],
        conflicts=estimate.conflicts if estimate else _conflicts(work),
        place=_place(gpu, exercise, exercise.speed, verdict, work) if exercise.speed.flops and not is_brief else None,
    )


def _conflicts(work: Work | None) -> float | None:
    is_used = work and work.counters.shared_load_requests + work.counters.shared_store_requests
    return BANK_CONFLICTS.measure(work) if work and is_used else None


def _place(
    gpu: Gpu | None, exercise: KernelExercise, speed: Speed, verdict: SpeedVerdict, work: Work | None
) -> RooflinePoint:
    if gpu and verdict.timing:
        return place(speed, work, verdict.timing.nbytes, verdict.timing.seconds, gpu.name, roofs_of(gpu))
    recorded = recorded_bench()
    nbytes = geometric_mean(case_bytes(exercise, case) for case in speed.cases)
    return place(speed, work, round(nbytes), None, f"{recorded.measured_on.card} (recorded)", recorded.roofs)
