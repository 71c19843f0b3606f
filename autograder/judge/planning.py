"""An answer's plans for one case."""

from autograder.answer import Answer
from autograder.findings import AnswerError
from autograder.judge.kernel_cases import require_same_buffers
from autograder.judge.trial import Trial
from autograder.plan import Plan, Target
from autograder.planner.sandbox import Sandbox


def plan_variants(sandbox: Sandbox, name: str, answer: Answer, trial: Trial, target: Target) -> list[Plan]:
    """Return one plan, or one for each autotune config."""
    reply = sandbox.plan(answer, name, target, [trial.call])
    if reply.finding:
        raise AnswerError(reply.finding)
    for plan in reply.plans[0]:
        require_same_buffers(trial, plan)
    return [plan for plan in reply.plans[0] if not plan.is_tuning]
