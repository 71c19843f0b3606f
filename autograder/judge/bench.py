"""Time the reference solutions, and their further rungs, beside their baselines."""

from functools import cache
from statistics import geometric_mean

import numpy as np

from autograder.answer import Answer
from autograder.cards import HOPPER, card_named
from autograder.course import Course
from autograder.devices.gpu import Gpu
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.cases import Case, Draw
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.model import KernelExercise
from autograder.judge.planning import plan_variants
from autograder.judge.speed import benchmark_answers
from autograder.judge.trial import Trial
from autograder.lessons.catalog import lesson_of
from autograder.plan import Target
from autograder.planner import nvrtc
from autograder.planner.sandbox import Sandbox
from autograder.results import Benchmark, Provenance, Roofs, SolutionTiming
from autograder.timing import BARE_READ, BenchmarkJob, Output, bytes_moved

ROOF_SIZE = 4096


def provenance(gpu: Gpu) -> Provenance:
    return Provenance.here(gpu.name, gpu.card.driver_cuda, nvrtc.version())


@cache
def roofs_of(gpu: Gpu) -> Roofs:
    matrix = np.random.default_rng(0).standard_normal((ROOF_SIZE, ROOF_SIZE), dtype=np.float32)

    def flops(a: np.ndarray) -> float:
        times = gpu.benchmark(BenchmarkJob({"a": a, "b": a, "out": Output(a.shape, a.dtype)}, {"cuBLAS": CUBLAS}))
        return 2 * ROOF_SIZE**3 / times.median("cuBLAS")

    data = np.tile(matrix, 4)
    bandwidth = data.nbytes / gpu.benchmark(BenchmarkJob({"data": data}, {"read": BARE_READ})).median("read")
    # Small integers, as in the timed GEMMs. Other values draw more power from the tensor cores, which then slow down.
    whole = Draw(np.random.default_rng(0), "integer")(*matrix.shape, dtype=np.float16)
    return Roofs(bandwidth=bandwidth, fp32_flops=flops(matrix), fp16_flops=flops(whole))


def rungs(course: Course, exercise_id: str) -> dict[str, Answer]:
    """Return an exercise's solutions, in the order of its `rungs` or of its lesson.toml.

    They are ID.py, then each ID_NAME.py that belongs to no exercise with a longer id.
    """
    reference = course.solution_path(exercise_id)
    longer = tuple(other for other in all_exercises() if other.startswith(f"{exercise_id}_"))
    further = sorted(path for path in reference.parent.glob(f"{exercise_id}_*.py") if not path.stem.startswith(longer))
    exercise = find_exercise(exercise_id)
    lesson = lesson_of(exercise.notebook)
    order = [rung.solution for rung in exercise.rungs] if isinstance(exercise, KernelExercise) else []
    order += lesson.manifest.rungs.get(exercise_id, ()) if lesson else ()
    further.sort(key=lambda path: order.index(path.stem) if path.stem in order else len(order))
    return {path.stem: Answer.from_file(path) for path in (reference, *further)}


def runs_on(rung: str, target: Target) -> bool:
    """Return whether a solution runs on the target. One named ID_hopper is written for that card alone."""
    return not rung.endswith("_hopper") or target.arch == HOPPER


def card_needed(exercise: KernelExercise, target: Target) -> str:
    """Return the card that an exercise needs if the target lacks its instructions, or else "".

    From Hopper on, a newer card does not have all that an older one has, so the lesson's own card is needed.
    """
    lesson = lesson_of(exercise.notebook)
    card = card_named(lesson.manifest.card) if lesson and lesson.manifest.card else None
    if card and card.arch >= HOPPER and card.arch != target.arch:
        return f"an sm_{card.arch} card, such as the {card.name}"
    return f"an sm_{exercise.min_arch} card or a newer one" if target.arch < exercise.min_arch else ""


def benchmark(sandbox: Sandbox, gpu: Gpu, course: Course, exercise: KernelExercise) -> Benchmark:
    """Time an exercise's solutions beside its baselines, and check each timed output against the oracle."""
    speed = exercise.speed
    assert speed is not None
    answers = {name: answer for name, answer in rungs(course, exercise.id).items() if runs_on(name, gpu.target)}
    shapes = [_one_shape(sandbox, gpu, answers, exercise, case) for case in speed.cases]
    first = shapes[0]
    if len(shapes) == 1:
        return first.model_copy(update={"flops": speed.flops})
    return Benchmark(
        case=speed.shape,
        nbytes=round(geometric_mean(shape.nbytes for shape in shapes)),
        flops=speed.flops,
        baselines={name: geometric_mean(shape.baselines[name] for shape in shapes) for name in first.baselines},
        solutions={name: _mean_timing([shape.solutions[name] for shape in shapes]) for name in first.solutions},
        shapes=shapes,
    )


def _mean_timing(timings: list[SolutionTiming]) -> SolutionTiming:
    speed = {name: geometric_mean(timing.speed[name] for timing in timings) for name in timings[0].speed}
    return SolutionTiming(seconds=geometric_mean(timing.seconds for timing in timings), speed=speed)


def _one_shape(
    sandbox: Sandbox, gpu: Gpu, answers: dict[str, Answer], exercise: KernelExercise, case: Case
) -> Benchmark:
    speed = exercise.speed
    assert speed is not None and speed.baseline is not None
    trial = Trial(exercise, case, [0])
    plans = {name: plan_variants(sandbox, exercise.id, answer, trial, gpu.target) for name, answer in answers.items()}
    baselines = (speed.baseline, *speed.beside)
    times, _ = benchmark_answers(gpu, trial, plans, baselines, inspected=list(plans))
    return Benchmark(
        case=case.shape,
        nbytes=bytes_moved(trial.arguments),
        flops=0,  # an exercise states them only for its shapes as a whole
        baselines={baseline.name: times.median(baseline.name) for baseline in baselines},
        solutions={
            name: SolutionTiming(
                seconds=times.median(name), speed={b.name: times.speed(name, b.name) for b in baselines}
            )
            for name in plans
        },
    )
