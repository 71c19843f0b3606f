"""Speed of a correct kernel: time it on a GPU or else estimate that, and count its techniques."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from autograder.answer import Answer
from autograder.cards import BLACKWELL, Card
from autograder.counters import Counters
from autograder.devices.base import as_bytes
from autograder.devices.gpu import Gpu
from autograder.devices.simulator import Simulator
from autograder.exercises.metrics import Budget, Work
from autograder.exercises.model import KernelExercise, Speed
from autograder.findings import AnswerError, Finding, fault
from autograder.judge.diagnosis.kernels import diagnosed_from_output
from autograder.judge.estimating import MISSED_WORK, TimedPlans, beside_target, misses_work, reference_seconds
from autograder.judge.kernel_cases import PROOF_OF_A_BUG
from autograder.judge.other_cards import REFUSALS
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.judge.verdict import Count, Failure, RegradeError, SpeedVerdict, Timing, Verdict, target_beside
from autograder.plan import Plan
from autograder.planner.sandbox import Sandbox
from autograder.time_model.estimates import mean_of
from autograder.time_model.plans import MODELLED_CARD, has_bound, is_modelled
from autograder.timing import Baseline, BenchmarkJob, Measurements, bytes_moved

MAX_SPREAD = 0.10
ATTEMPTS = 3
PATTERN_BYTES = 4096


def judge_speed(sandbox: Sandbox, gpu: Gpu | None, correct: Verdict, reference: Answer | None) -> SpeedVerdict:
    exercise, answer = correct.exercise, correct.answer
    assert isinstance(exercise, KernelExercise) and exercise.speed is not None
    speed = exercise.speed
    verdict = SpeedVerdict(correctness=correct)
    if gpu is not None and speed.baseline:
        timed = []
        for case in speed.cases:
            trial = Trial(exercise, case, [correct.seed])
            try:
                timed.append(_time(sandbox, gpu, exercise, speed, trial, answer, reference))
            except AnswerError as error:
                return SpeedVerdict(
                    correctness=correct,
                    failure=Failure(_traced(sandbox, correct.card, exercise, answer, trial, error), str(case)),
                )
        verdict = replace(verdict, timing=overall([shape for shape, _ in timed], speed), variant=timed[0][1])
    elif speed.baseline:
        verdict = _estimate(sandbox, exercise, verdict, reference)
    on_blackwell = () if gpu else _on_blackwell(speed, correct.card)
    lacks_time = speed.baseline and not (verdict.timing or verdict.estimated or on_blackwell)
    budgets = () if lacks_time else speed.techniques + on_blackwell
    try:
        return _count(sandbox, exercise, verdict, budgets) if budgets else verdict
    except AnswerError as error:
        differs = gpu is not None and gpu.target.arch != correct.card.arch  # so it compiles other code than the GPU
        if verdict.timing and error.finding.kind in ("unsupported", *(REFUSALS if differs else ())):
            note = f"The counters are waived, since the GPU verified the answer. {error.finding.message}"
            return replace(verdict, note=note)
        if error.finding.kind == "timeout" and (verdict.timing or verdict.estimated) and not verdict.share:
            return verdict  # no count could change its marks
        return SpeedVerdict(correctness=correct, failure=Failure(error.finding, str(speed.counted or speed.case)))


def benchmark_answers(
    gpu: Gpu,
    trial: Trial,
    answers: Mapping[str, Sequence[Plan]],
    baselines: Sequence[Baseline],
    inspected: Sequence[str],
) -> tuple[Measurements, dict[str, int]]:
    """Time answers beside baselines, and check the `inspected` ones' outputs.

    Return the times of each answer's fastest variant, and the index of that variant.
    """
    plans = {f"{name}#{index}": plan for name, variants in answers.items() for index, plan in enumerate(variants)}
    candidates = {**plans, **{baseline.name: baseline for baseline in baselines}}
    checked = tuple(label for label in plans if label.rpartition("#")[0] in inspected)
    times = gpu.benchmark(BenchmarkJob(trial.arguments, candidates, checked))
    for outputs in times.outputs.values():
        if failure := trial.compare(outputs):
            raise AnswerError(diagnosed_from_output(failure, trial, outputs).finding)
    fastest = {
        name: int(np.argmin([times.median(f"{name}#{index}") for index in range(len(variants))]))
        for name, variants in answers.items()
    }
    seconds = {name: times.seconds[f"{name}#{index}"] for name, index in fastest.items()}
    return Measurements(seconds | {baseline.name: times.seconds[baseline.name] for baseline in baselines}), fastest


def sample_counts(plan: Plan, inputs: Mapping[str, np.ndarray], card: Card) -> Counters:
    """Count a few blocks of a plan of any size. The start of each input stands for all of it."""
    patterns = {name: np.zeros(PATTERN_BYTES, np.uint8) for name in plan.buffers}
    patterns |= {name: np.resize(as_bytes(array.flat[:PATTERN_BYTES]), PATTERN_BYTES) for name, array in inputs.items()}
    return Simulator(card=card).count(plan, patterns)


def counted_work(
    sandbox: Sandbox, card: Card, exercise: KernelExercise, answer: Answer, variant: int | None
) -> list[Work]:
    """Count an answer's work on the simulator, for one autotune config or, if `variant` is None, for each."""
    assert exercise.speed is not None
    trial = Trial(exercise, exercise.speed.counted or exercise.speed.case, [0], shapes_only=True)
    plans = plan_variants(sandbox, exercise.id, answer, trial, card.target)
    chosen = plans if variant is None else [plans[variant % len(plans)]]
    inputs = trial.inputs
    if _on_blackwell(exercise.speed, card):  # what a lookup table costs depends on the values
        inputs = Trial(exercise, max(exercise.cases, key=lambda case: case.weight), [0]).inputs
    return [Work(sample_counts(plan, inputs, card), plan, bytes_moved(trial.arguments)) for plan in chosen]


def _on_blackwell(speed: Speed, card: Card) -> tuple[Budget, ...]:
    return speed.on_blackwell if card.arch >= BLACKWELL else ()


def _estimate(
    sandbox: Sandbox, exercise: KernelExercise, verdict: SpeedVerdict, reference: Answer | None
) -> SpeedVerdict:
    """Add the H100's estimate of the plans that were checked and, if the card is another, that card's rough bound."""
    assert exercise.speed is not None
    card = verdict.correctness.card
    try:
        plans = TimedPlans(sandbox, card, exercise, verdict.correctness.answer)
        if has_bound(card):
            with suppress(AnswerError):  # it gives no marks, so it costs none
                verdict = replace(verdict, bound=mean_of(plans.estimates(card)[0]))
        if _on_blackwell(exercise.speed, card):
            return verdict
        estimates, variant = plans.estimates(MODELLED_CARD)
    except AnswerError as error:
        if not is_modelled(card) and error.finding.kind in ("unsupported", *REFUSALS):
            note = f"Speed marks go by the estimate for an H100, which cannot run this. {error.finding.message}"
            return replace(verdict, note=note)
        return replace(verdict, failure=Failure(error.finding, exercise.speed.shape))
    references = reference_seconds(sandbox, exercise, reference)
    if exercise.speed.marks and any(map(misses_work, estimates, references, plans.nbytes)):
        return replace(verdict, failure=Failure(MISSED_WORK, exercise.speed.shape))
    estimated = beside_target(exercise, estimates, plans.nbytes, references)
    if exercise.speed.marks and estimated.estimate.is_bound and estimated.share:  # a bound can only show it too slow
        return replace(verdict, failure=Failure(MISSED_WORK, exercise.speed.shape))
    return replace(verdict, estimated=estimated, variant=variant)


def _traced(
    sandbox: Sandbox, card: Card, exercise: KernelExercise, answer: Answer, trial: Trial, error: AnswerError
) -> Finding:
    """Return a GPU's finding, or the simulator's if a few simulated blocks show a bug, since that names a line."""
    try:
        sample_counts(plan_variants(sandbox, exercise.id, answer, trial, card.target)[0], trial.inputs, card)
    except AnswerError as simulated:
        if simulated.finding.kind in PROOF_OF_A_BUG:
            return simulated.finding
    return error.finding


def _time(
    sandbox: Sandbox,
    gpu: Gpu,
    exercise: KernelExercise,
    speed: Speed,
    trial: Trial,
    answer: Answer,
    reference: Answer | None,
) -> tuple[Timing, int]:
    assert speed.baseline is not None
    answers = {"answer": plan_variants(sandbox, exercise.id, answer, trial, gpu.target)}
    if reference is not None:
        try:
            answers["reference"] = plan_variants(sandbox, exercise.id, reference, trial, gpu.target)
        except AnswerError as error:
            raise RegradeError(f"the reference solution of {exercise.id} failed: {error}") from error
    baseline = speed.baseline_name
    for _ in range(ATTEMPTS):
        try:
            times, fastest = benchmark_answers(gpu, trial, answers, [speed.baseline], inspected=["answer"])
        except AnswerError as error:
            if reference is None or not _fails_alone(gpu, trial, answers["reference"]):
                raise
            raise RegradeError(f"the reference solution of {exercise.id} failed: {error}") from error
        if max(times.spread(name, baseline) for name in answers) <= MAX_SPREAD:
            return timing_of(times, "answer", speed, trial), fastest["answer"]
    raise RegradeError(f"the timings varied by more than {MAX_SPREAD:.0%}; is something else using the GPU?")


def timing_of(times: Measurements, name: str, speed: Speed, trial: Trial) -> Timing:
    """Return one answer's timing from a benchmark, whose "reference", if it has one, adapts the target."""
    baseline = speed.baseline_name
    reference_speed = times.speed("reference", baseline) if "reference" in times.seconds else None
    return Timing(
        seconds=times.median(name),
        baseline_seconds=times.median(baseline),
        speed=times.speed(name, baseline),
        target=target_beside(speed, reference_speed),
        reference_speed=reference_speed,
        nbytes=bytes_moved(trial.arguments),
    )


def overall(shapes: Sequence[Timing], speed: Speed) -> Timing:
    if len(shapes) == 1:
        return shapes[0]
    references = [shape.reference_speed for shape in shapes if shape.reference_speed]
    reference_speed = geometric_mean(references) if references else None
    return Timing(
        seconds=geometric_mean(shape.seconds for shape in shapes),
        baseline_seconds=geometric_mean(shape.baseline_seconds for shape in shapes),
        speed=geometric_mean(shape.speed for shape in shapes),
        target=target_beside(speed, reference_speed),
        reference_speed=reference_speed,
        nbytes=round(geometric_mean(shape.nbytes for shape in shapes)),
        shapes=tuple(shapes),
    )


def _fails_alone(gpu: Gpu, trial: Trial, plans: Sequence[Plan]) -> bool:
    """Return whether the plans fault when timed alone. A fault in a shared benchmark does not say whose it was."""
    try:
        benchmark_answers(gpu, trial, {"alone": plans}, [], inspected=[])
    except AnswerError:
        return True
    return False


def _count(
    sandbox: Sandbox, exercise: KernelExercise, verdict: SpeedVerdict, budgets: Sequence[Budget]
) -> SpeedVerdict:
    """Add the simulator's counts to a verdict.

    Of several autotune configs, count the one that was timed or estimated to be fastest, or else take the best.
    """
    chosen, correct = verdict.variant if verdict.timing or verdict.estimated else None, verdict.correctness
    results = [
        replace(
            verdict,
            counts=tuple(Count(budget, budget.metric.measure(work)) for budget in budgets),
            variant=chosen or index,
            work=work,
        )
        for index, work in enumerate(counted_work(sandbox, correct.card, exercise, correct.answer, chosen))
        if work.counters.complete
    ]
    if not results:
        message = "On the timed shape, single threads do so much work that the simulator gave up counting it."
        raise fault("timeout", message, advice="Spread the work over more threads.")
    return max(results, key=lambda result: min(count.share for count in result.counts))
