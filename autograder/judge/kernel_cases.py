"""Correctness of a kernel: plan its cases, and run them smallest first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from autograder.answer import Answer
from autograder.cards import Card
from autograder.devices.gpu import Gpu
from autograder.devices.simulator import Simulator
from autograder.exercises.cases import Case
from autograder.exercises.model import KernelExercise
from autograder.findings import COMPILER_FAILURE, Finding, Site
from autograder.judge.diagnosis.kernels import diagnosed
from autograder.judge.diagnosis.rewrites import Source
from autograder.judge.diagnosis.source import with_source_cause
from autograder.judge.other_cards import with_other_card
from autograder.judge.required import unmet_requirement
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.plan import Plan, Target
from autograder.planner.sandbox import Sandbox

TRITON_BATCH = 1  # the cases that are planned first; each later batch is twice the last
FURTHER_CASES = 2  # beyond the one that fails, for its diagnosis
# These are about the answer as a whole, so naming a case would mislead.
_ANY_CASE = ("compile_error", "no_launch")
# What the simulator finds even where a GPU happened to give the right values.
PROOF_OF_A_BUG = (
    "race",
    "out_of_bounds",
    "misaligned",
    "overflow",
    "unwritten_shared",
    "barrier_divergence",
    "deadlock",
)


@dataclass(frozen=True)
class _Outcome:
    passed: int
    failure: Failure | None
    device: Gpu | Simulator | None = None  # that it failed on
    runs: Iterable[tuple[Trial, Plan]] = ()  # the one that failed, and the next few, each planned when it is asked for

    @property
    def kind(self) -> str | None:
        return self.failure.finding.kind if self.failure else None


def first_failure(
    sandbox: Sandbox,
    gpu: Gpu | None,
    card: Card,
    exercise: KernelExercise,
    answer: Answer,
    cases: Sequence[Case],
    seed: int,
) -> tuple[int, Failure | None]:
    """Return how many cases pass before one fails, and that failure with its likely cause."""
    trials = [Trial(exercise, case, [seed, index]) for index, case in enumerate(cases)]
    passed, failure = first_failure_in(sandbox, gpu, card, exercise, answer, trials)
    return passed, failure and (replace(failure, trial=lambda: trials[passed]) if failure.case else failure)


def first_failure_in(
    sandbox: Sandbox, gpu: Gpu | None, card: Card, exercise: KernelExercise, answer: Answer, trials: Sequence[Trial]
) -> tuple[int, Failure | None]:
    simulator = Simulator(counting=False, card=card)
    outcome = _on_device(sandbox, gpu or simulator, exercise, answer, trials)
    if gpu is not None:
        # A GPU names no line, and often lets a race or a stray read go unpunished. The simulator does both.
        simulated = _on_device(sandbox, simulator, exercise, answer, trials[: outcome.passed + 1 + FURTHER_CASES])
        if (
            simulated.device
            and simulated.passed <= outcome.passed
            and simulated.kind in (*PROOF_OF_A_BUG, outcome.kind)
        ):
            outcome = simulated
    if outcome.failure:
        calls = [trial.call for trial in trials[outcome.passed :][:1]]
        plan_for = partial(sandbox.plan, answer, exercise.id, calls=calls)
        outcome = replace(outcome, failure=with_other_card(outcome.failure, (gpu or simulator).target, plan_for))
    if outcome.failure and outcome.device and not outcome.failure.needs_card:
        source = Source(answer, partial(_first_plan, sandbox, outcome.device.target, exercise))
        return outcome.passed, diagnosed(outcome.failure, exercise, outcome.runs, outcome.device, source)
    return outcome.passed, outcome.failure


def _first_plan(
    sandbox: Sandbox, target: Target, exercise: KernelExercise, answer: Answer, trial: Trial
) -> Plan | None:
    return next((plans[0] for _, plans in _Planning(sandbox, target, exercise, answer, [trial]).cases()), None)


class _Planning:
    """Triton compiles for a second or more for each new kind of shape, so its cases are planned as they are reached."""

    def __init__(
        self, sandbox: Sandbox, target: Target, exercise: KernelExercise, answer: Answer, trials: Sequence[Trial]
    ) -> None:
        self._plan = partial(sandbox.plan, answer, exercise.id, target)
        self._trials = trials
        self._batch = TRITON_BATCH if exercise.language == "triton" else len(trials)
        self._plans: list[list[Plan]] = []
        self.finding: Finding | None = None  # of the first case that could not be planned
        self.printed = ""

    def cases(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[Trial, list[Plan]]]:
        """Yield each case with a plan for every autotune config, up to the first that cannot be planned."""
        for index, trial in list(enumerate(self._trials))[start:stop]:
            if index == len(self._plans) and self.finding is None:
                calls = [later.call for later in self._trials[index:stop][: self._batch]]
                reply = self._plan(calls)
                self._plans += reply.plans[: len(calls)]
                self.finding, self.printed = reply.finding, self.printed + reply.printed
                self._batch *= 2
            if index >= len(self._plans):
                return
            for plan in self._plans[index]:
                require_same_buffers(trial, plan)
            yield trial, self._plans[index]


def _on_device(
    sandbox: Sandbox, device: Gpu | Simulator, exercise: KernelExercise, answer: Answer, trials: Sequence[Trial]
) -> _Outcome:
    planning, passed = _Planning(sandbox, device.target, exercise, answer, trials), 0
    for trial, variants in planning.cases():
        for plan in variants:
            if finding := unmet_requirement(exercise, plan):
                return _Outcome(passed, Failure(finding))
            if failure := trial.run(plan, device):
                if plan.is_tuning:
                    return _Outcome(passed, replace(failure, finding=_spoilt_by_tuning(failure.finding)))
                finding = _with_warnings(failure.finding, plan)
                failure = replace(failure, finding=finding, printed=planning.printed + failure.printed)
                further = FURTHER_CASES if finding.kind == "wrong_value" else 0
                later = ((larger, plans[0]) for larger, plans in planning.cases(passed + 1, passed + 1 + further))
                return _Outcome(passed, failure, device, chain([(trial, plan)], later))
        passed += 1
    if planning.finding is None:
        return _Outcome(passed, None)
    named = passed < len(trials) and planning.finding.kind not in _ANY_CASE
    finding = with_source_cause(planning.finding, answer)
    printed = "" if planning.finding.cause == COMPILER_FAILURE else planning.printed  # the compiler's own dump
    return _Outcome(passed, Failure(finding, str(trials[passed].case) if named else "", printed=printed))


def _spoilt_by_tuning(finding: Finding) -> Finding:
    advice = (
        "Each config is right when it runs once. But on a first call triton.autotune runs the kernel many times on the "
        "same arguments, so what it adds to is added again. Name such an argument in its `reset_to_zero=[...]` if it "
        "starts as zeros, and otherwise in `restore_value=[...]`."
    )
    return finding.model_copy(update={"advice": advice, "cause": "repeated_by_tuning"})


def _with_warnings(finding: Finding, plan: Plan) -> Finding:
    """Add the compiler's warnings to a finding.

    C++ accepts `x[row, col]` and a sum with no initial value, and its warning is often the only pointer to the line.
    """
    warnings = dict.fromkeys(warning for launch in plan.launches for warning in launch.kernel.warnings)
    sites = (Site(part="cuda", line=line, note=f"the compiler warns: {text}") for line, text in warnings)
    return finding.model_copy(update={"sites": (*finding.sites, *sites)})


def require_same_buffers(trial: Trial, plan: Plan) -> None:
    """Raise unless a plan's buffers have the sizes of the trial's arrays. A plan comes from the sandbox, untrusted."""
    sizes = {name: value.nbytes for name, value in (trial.inputs | trial.outputs).items()}
    claimed = {name: buffer.nbytes for name, buffer in plan.buffers.items() if not buffer.scratch}
    if claimed != sizes:
        raise RuntimeError("the plan does not describe the arguments that its launcher was given")
