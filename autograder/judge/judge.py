"""The one path that every answer takes, in a notebook, on the command line and under nbgrader."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Self

from autograder.answer import Answer
from autograder.cards import Card, card_named, card_of
from autograder.devices.choice import DeviceChoice, open_gpu
from autograder.devices.gpu import Gpu
from autograder.devices.simulator import Simulator
from autograder.exercises.cases import Case
from autograder.exercises.model import Exercise, KernelExercise, PythonExercise
from autograder.exercises.recordings import is_untouched, is_unwritten
from autograder.findings import Finding
from autograder.judge import kernel_cases, python_cases
from autograder.judge.blackwell_forms import blackwell_note
from autograder.judge.choosing import Point, large_points
from autograder.judge.large_cases import SEARCH_BUDGET, LargeCases
from autograder.judge.passes import Pass
from autograder.judge.profiling import profile
from autograder.judge.speed import judge_speed
from autograder.judge.verdict import Failure, SpeedVerdict, Verdict
from autograder.planner.sandbox import Sandbox
from autograder.startup import fewer_collections

_Outcome = tuple[int, Failure | None]  # how many cases pass, and the failure after them
_NOT_ATTEMPTED: _Outcome = (
    0,
    Failure(Finding(kind="not_attempted", message="Write your answer above and run its cells, then run this check.")),
)
_UNCHECKED = (
    "So nothing has looked for the races and stray reads that a GPU often forgives. "
    "In a class, these marks wait for the instructor."
)


class Judge:
    """Owns a sandbox and, if there is one, the GPU. Both start when they are first needed."""

    def __init__(self, device: DeviceChoice = "auto", confined: bool = False, card: str | Card | None = None) -> None:
        self._choice = device
        self._chosen_card = card_named(card) if isinstance(card, str) else card
        self.sandbox = Sandbox(confined)
        self._counted: SpeedVerdict | None = None  # the simulator's latest, which asking again cannot change

    @cached_property
    def _installed_gpu(self) -> Gpu | None:
        return open_gpu(self._choice)

    @cached_property
    def gpu(self) -> Gpu | None:
        """The GPU that runs kernels. There is none where the chosen card has another architecture."""
        gpu, card = self._installed_gpu, self._chosen_card
        return None if gpu and card and gpu.target.arch != card.arch else gpu

    def idle_gpu(self, exercise: Exercise | None = None) -> str:
        """Return the name of this machine's GPU if the simulator stands in for it, or else ""."""
        return self._installed_gpu.name if not self._gpu_for(exercise) and self._installed_gpu else ""

    def card(self, exercise: Exercise | None = None) -> Card:
        """Return the card that the simulator plays: the GPU if that runs the exercise, or else the chosen one."""
        gpu = self._gpu_for(exercise)
        return card_of(gpu.name, gpu.target) if gpu else self._chosen_card or card_named()

    def choose_card(self, name: str | None) -> None:
        """Choose the simulated card. With None it is the GPU, or else the default."""
        self._choose(None if name is None else card_named(name))

    @contextmanager
    def on_card(self, name: str | None) -> Iterator[None]:
        """Choose a card for the length of a `with` block. None keeps the present choice."""
        before = self._chosen_card
        self._choose(before if name is None else card_named(name))
        try:
            yield
        finally:
            self._choose(before)

    def _choose(self, card: Card | None) -> None:
        if card != self._chosen_card:
            self._chosen_card = card
            vars(self).pop("gpu", None)

    @fewer_collections()
    def correctness(
        self,
        exercise: Exercise,
        answer: Answer,
        hidden: Sequence[Case] = (),
        seed: int = 0,
        reference: Answer | None = None,
    ) -> Verdict:
        """Run the visible cases and any hidden ones, and then a kernel's large shapes."""
        cases = (*exercise.cases, *hidden)
        if is_untouched(exercise.id, answer):
            outcome = _NOT_ATTEMPTED
        elif isinstance(exercise, PythonExercise):
            known = python_cases.examples(self.sandbox, exercise, cases, seed, reference)
            outcome = python_cases.first_failure(self.sandbox, exercise, answer, cases, known)
        else:
            outcome = self._run_cases(exercise, answer, cases, seed)
            if outcome[1] is None:
                return self._on_large_shapes(exercise, self._verdict(exercise, answer, seed, outcome))
        return self._verdict(exercise, answer, seed, outcome)

    def check(self, exercise: Exercise, answer: Answer, points: Sequence[Point] = (), seed: int = 0) -> Verdict:
        """Run a learner's check: on the shapes that they chose or, with none, as `correctness` does.

        A kernel that is given to be mended shows its first fault, though it is untouched.
        """
        is_to_mend = is_untouched(exercise.id, answer) and not is_unwritten(exercise.id, answer)
        if is_to_mend and isinstance(exercise, KernelExercise):
            outcome = self._run_cases(exercise, answer, exercise.cases, seed)
            return self._verdict(exercise, answer, seed, outcome if outcome[1] else _NOT_ATTEMPTED)
        if not points or not isinstance(exercise, KernelExercise) or is_untouched(exercise.id, answer):
            return self.correctness(exercise, answer, seed=seed)
        large = LargeCases(self.sandbox, self._gpu_for(exercise), self.card(exercise), exercise, answer, seed)
        for passed, point in enumerate(points):
            if found := large.failure_at(point, SEARCH_BUDGET):
                return self._verdict(exercise, answer, seed, (passed, large.explained(*found)))
        verdict = self._verdict(exercise, answer, seed, (len(points), None))
        note = "Only these shapes were tried: the check without them decides whether the answer passes."
        if large.run_in_part and verdict.device == "sim":
            which = "That shape is" if len(points) == 1 else f"Of those shapes, {len(large.run_in_part)} are"
            note += f" {which} too large to simulate whole, so a few blocks were run, or a smaller shape like it."
        return replace(verdict, note=note)

    def _run_cases(self, exercise: KernelExercise, answer: Answer, cases: Sequence[Case], seed: int) -> _Outcome:
        self.sandbox.warm_up()  # torch loads while the GPU starts
        ordered = sorted(cases, key=lambda case: case.weight)
        return kernel_cases.first_failure(
            self.sandbox, self._gpu_for(exercise), self.card(exercise), exercise, answer, ordered, seed
        )

    def _on_large_shapes(self, exercise: KernelExercise, verdict: Verdict) -> Verdict:
        """Carry on from the verdict of an answer that has passed its cases."""
        gpu, card, answer = self._gpu_for(exercise), self.card(exercise), verdict.answer
        known = Pass(exercise, answer, card.target, gpu.name if gpu else None)
        passed = replace(verdict, large_shapes=len(large_points(exercise)))
        if not known.is_known():
            large = LargeCases(self.sandbox, gpu, card, exercise, answer, verdict.seed)
            if found := large.first_failure():
                return replace(verdict, failure=large.explained(*found))
            if large.unchecked:
                return replace(passed, unchecked=large.unchecked, note=f"{large.unchecked} {_UNCHECKED}")
            known.remember()
        return passed

    def _verdict(self, exercise: Exercise, answer: Answer, seed: int, outcome: _Outcome) -> Verdict:
        device = self._gpu_for(exercise) or Simulator()
        return Verdict(
            exercise=exercise,
            answer=answer,
            device=device.kind,
            device_name=device.name,
            idle_gpu=self.idle_gpu(exercise) if isinstance(exercise, KernelExercise) else "",
            card=self.card(exercise),
            seed=seed,
            cases_passed=outcome[0],
            failure=outcome[1],
        )

    @fewer_collections()
    def speed(self, correctness: Verdict, reference: Answer | None = None) -> SpeedVerdict:
        """Judge the speed of a correct answer; a wrong one gets no marks. A reference adapts the target to the card."""
        if not correctness.passed:
            return SpeedVerdict(correctness=correctness)
        gpu = self.gpu if correctness.device == "gpu" else None
        known = self._counted
        if (
            known
            and known.correctness.exercise is correctness.exercise
            and (known.correctness.answer, known.correctness.card) == (correctness.answer, correctness.card)
        ):
            return replace(known, correctness=correctness)
        verdict = judge_speed(self.sandbox, gpu, correctness, reference)
        if verdict.failure is None:
            verdict = replace(verdict, profile=profile(self.sandbox, gpu, verdict))
        if verdict.share < 1 and (note := blackwell_note(self.sandbox, correctness)):
            verdict = replace(verdict, note=f"{verdict.note} {note}".strip())
        self._counted = None if gpu or verdict.failure else verdict
        return verdict

    def close(self) -> None:
        self.sandbox.close()
        if gpu := vars(self).get("_installed_gpu"):
            gpu.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _gpu_for(self, exercise: Exercise | None) -> Gpu | None:
        too_old = self.gpu and isinstance(exercise, KernelExercise) and self.gpu.target.arch < exercise.min_arch
        return None if too_old else self.gpu
