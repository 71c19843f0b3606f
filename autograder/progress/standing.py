"""Where a learner stands on each exercise, and what they should do next."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from autograder.exercises import all_exercises
from autograder.exercises.model import Exercise
from autograder.progress.log import Entry

State = Literal["not tried", "failing", "fails hidden tests", "passed", "passed hidden tests"]


@dataclass(frozen=True)
class Standing:
    exercise: Exercise
    entries: Sequence[Entry]  # oldest first
    released_in: str = ""

    @property
    def notebook(self) -> str:
        """Where the learner finds the exercise, as "ASSIGNMENT/NAME"."""
        return self.released_in or self.exercise.notebook

    @property
    def state(self) -> State:
        """The state of the latest answer. Passing the visible cases again does not undo a hidden test's failure."""
        if not self.entries:
            return "not tried"
        latest = self.entries[-1]
        graded = [entry for entry in self.entries if entry.hidden and entry.answer == latest.answer]
        if not latest.passed and not latest.hidden:
            return "failing"
        if graded:
            return "passed hidden tests" if graded[-1].passed else "fails hidden tests"
        return "passed"

    @property
    def passed(self) -> bool:
        return self.state in ("passed", "passed hidden tests")

    @property
    def best(self) -> Entry | None:
        """The fastest timing, or else estimate, or else the best counts, of the answers not since found wrong."""
        wrong = {entry.answer for entry in self.entries if not entry.passed}
        measured = [entry for entry in self.entries if entry.speed_share is not None and entry.answer not in wrong]
        return max(
            measured,
            key=lambda entry: (entry.speed or 0, entry.estimated_speed or 0, entry.speed_share or 0),
            default=None,
        )

    @property
    def best_speed(self) -> str:
        best, speed = self.best, self.exercise.speed
        if best is None or speed is None:
            return ""
        marks = f"{int(100 * (best.speed_share or 0))}% of the marks" if speed.marks else ""
        pace = best.speed or best.estimated_speed
        if pace is None:
            return marks and f"{marks}, from counts"
        tiers = [name for name, share in speed.tiers if pace >= share]
        words = ", ".join(filter(None, [f"{pace:.2f} x {speed.baseline_name}", *tiers[-1:], marks]))
        return words if best.speed else f"{words}, by estimate"

    @property
    def lacks_speed_marks(self) -> bool:
        speed = self.exercise.speed
        return bool(speed and speed.marks) and (self.best is None or (self.best.speed_share or 0) < 1)


def standings(entries: Iterable[Entry]) -> list[Standing]:
    """Return the standing of each exercise, in the order of the course."""
    logs: dict[str, list[Entry]] = {}
    for entry in entries:
        logs.setdefault(entry.exercise, []).append(entry)
    return [Standing(exercise, logs.get(name, [])) for name, exercise in all_exercises().items()]


def within(course: Sequence[Standing], released: Mapping[str, str]) -> list[Standing]:
    """Keep the exercises that have been handed out, or all of them if none is found. `released` has their notebooks."""
    kept = (each for each in course if not released or each.entries or each.exercise.id in released)
    return [replace(each, released_in=released.get(each.exercise.id, "")) for each in kept]


def next_steps(course: Sequence[Standing], has_hidden_tests: bool = True) -> list[str]:
    """Return what to do next: the first exercise that has not passed, and what is still open before it."""
    reached = next((index for index, standing in enumerate(course) if not standing.passed), len(course))
    steps = []
    for standing in course[reached : reached + 1]:
        verb = "Write" if standing.state == "not tried" else "Mend"
        steps.append(f"{verb} {standing.exercise.id}, in {standing.notebook}.ipynb.")
    for standing in [standing for standing in course[:reached] if standing.lacks_speed_marks][:1]:
        verb = "Speed up" if standing.best else "Run check_speed on"
        steps.append(f"{verb} {standing.exercise.id}, in {standing.notebook}.ipynb.")
    if not has_hidden_tests:
        return steps or ["You have passed every visible check. Hand in your notebooks for the hidden tests."]
    unfinished = {standing.exercise.week for standing in course if not standing.passed}
    ungraded = {standing.exercise.week for standing in course if standing.state == "passed"}
    steps += [f"Run the hidden tests: kernel-course grade week{week}" for week in sorted(ungraded - unfinished)[:1]]
    return steps or ["Nothing is left. You have passed every test in the course."]
