"""The cell that publishes an exercise's marks, targets and hints, written from the data that grades it."""

from collections.abc import Sequence

from autograder.exercises.metrics import Budget
from autograder.exercises.model import Exercise, KernelExercise, Speed
from autograder.exercises.shapes import Shapes, Size, wording
from autograder.timing import Bare


def terms(exercise: Exercise) -> str:
    speed = exercise.speed
    marks = f"**Marks:** {exercise.marks} for correctness"
    paragraphs = [f"{marks}."] if speed is None or not speed.marks else [f"{marks}, {_speed_terms(speed)}"]
    if isinstance(exercise, KernelExercise) and exercise.shapes:
        paragraphs.append(_shape_terms(exercise))
    return "\n\n".join([*paragraphs, *folded_hints(exercise.hints)])


def folded(summary: str, text: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{text}\n\n</details>"


def folded_hints(hints: Sequence[str], name: str = "Hint") -> list[str]:
    return [folded(f"{name} {number}", hint) for number, hint in enumerate(hints, start=1)]


def _shape_terms(exercise: KernelExercise) -> str:
    first, *others = exercise.shapes
    sizes = ". It also tries ".join(
        "; ".join(f"`{name}` {wording(rule)}" for name, rule in each.sizes.items() if name in first.ranges)
        for each in (first, *(other for other in others if _goes_beyond(other, first)))
    )
    return f"**Shapes:** the check also tries large and ragged ones, with {sizes}. No array has 2³¹ elements."


def _goes_beyond(other: Shapes, first: Shapes) -> bool:
    """Return whether `other` lets a size be larger than `first` does."""
    ends = {name: (rule.most,) if isinstance(rule, Size) else rule for name, rule in other.sizes.items()}
    return any(isinstance(x, int) and x > size.most for name, size in first.ranges.items() for x in ends.get(name, ()))


def _speed_terms(speed: Speed) -> str:
    if speed.baseline is None:
        targets = [f"- {budget.wording} {budget.metric.name}" for budget in speed.techniques]
        where = f"which the simulator counts at {(speed.counted or speed.case).shape}"
        return "\n".join([f"{speed.marks} for technique, {where}. Nothing is timed. Its targets:", "", *targets])
    kind = "bandwidth" if isinstance(speed.baseline, Bare) else "latency"
    yardstick = f"{speed.baseline.name} of as many bytes" if kind == "bandwidth" else speed.baseline.name
    lines = [f"{speed.marks} for {kind} at {speed.shape}. Its targets:", ""]
    lines.append(f"- {_pace(speed.target)} the speed of {yardstick}: timed on a GPU, or else estimated for an H100.")
    if speed.tiers:
        medals = ", ".join(f"**{name}** at {_pace(share)} that speed" for name, share in speed.tiers)
        lines.append(f"- For the record: {medals}.")
    if speed.on_blackwell:
        lines.append(f"- On a simulated B200 or RTX 5090: {_listed(speed.on_blackwell)}.")
    if speed.techniques:
        lines.append(f"- On either device: {_listed(speed.techniques)}.")
    return "\n".join(lines)


def _pace(share: float) -> str:
    return f"{share:g} times" if share > 1 else f"{100 * share:g}% of"


def _listed(budgets: Sequence[Budget]) -> str:
    return "; ".join(f"{budget.wording} {budget.metric.name}" for budget in budgets)
