"""An answer's plans for large shapes. Each request to the sandbox costs a fork, so they are made together, once."""

from collections.abc import Sequence

from autograder.answer import Answer
from autograder.judge.tiled_trial import TiledTrial
from autograder.plan import Plan, Target
from autograder.planner.protocol import Arguments, Reply
from autograder.planner.sandbox import Sandbox


class Planned:
    def __init__(self, sandbox: Sandbox, answer: Answer, function: str) -> None:
        self._sandbox, self._answer, self._function = sandbox, answer, function
        self._known: dict[tuple[str, Target], list[Plan]] = {}

    def ahead(self, trials: Sequence[TiledTrial], target: Target, most_kernels: int) -> None:
        """Plan trials that may be asked for, stopping early if that takes so many kernels."""
        if new := self._unknown(trials, target):
            plans = self._sandbox.plan_some(self._answer, self._function, target, list(new.values()), most_kernels)
            self._known.update(zip(new, plans, strict=False))

    def together(self, trials: Sequence[TiledTrial], target: Target) -> list[list[Plan]]:
        """Return the plans of each trial, up to the first that cannot be planned."""
        keys = [(repr(trial.call), target) for trial in trials]
        if new := self._unknown(trials, target):
            reply = self._sandbox.plan(self._answer, self._function, target, list(new.values()))
            self._known.update(zip(new, reply.plans, strict=False))
        planned = next((index for index, key in enumerate(keys) if key not in self._known), len(keys))
        return [self._known[key] for key in keys[:planned]]

    def alone(self, trial: TiledTrial, target: Target) -> Reply:
        """Return the plans of one trial, or else the finding and the printed text of that call alone."""
        key = (repr(trial.call), target)
        if key not in self._known:
            reply = self._sandbox.plan(self._answer, self._function, target, [trial.call])
            if reply.finding:
                return reply
            self._known[key] = reply.plans[0]
        return Reply(plans=[self._known[key]])

    def _unknown(self, trials: Sequence[TiledTrial], target: Target) -> dict[tuple[str, Target], Arguments]:
        return {key: trial.call for trial in trials if (key := (repr(trial.call), target)) not in self._known}
