"""A leaderboard of one's own: versions of a lab's answer, ranked as the contest ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from autograder import results
from autograder.course import CourseError
from autograder.exercises import find_exercise
from autograder.exercises.model import KernelExercise
from autograder.judge.judge import Judge
from autograder.judge.verdict import RegradeError
from autograder.notebook.workspace import workspace
from autograder.submission.reading import read_answer


@dataclass(frozen=True)
class Entry:
    name: str
    seconds: tuple[float, ...] = ()  # for each timed shape; none for a version that was not timed
    note: str = ""


def rank(exercise_id: str, *files: str | Path) -> None:
    """Print a ranking of the answers in `files`, each a saved notebook or a .py file, and of the recorded rungs."""
    exercise = find_exercise(exercise_id)
    if not isinstance(exercise, KernelExercise) or exercise.speed is None or not exercise.is_timed:
        raise ValueError(f"{exercise_id} has no timed shape")
    shapes = ["x".join(map(str, case.sizes.values())) for case in exercise.speed.cases]
    judge = workspace().judge
    if files:
        entries = [timed(judge, exercise, Path(file)) for file in files]
        where = f"the {judge.gpu.name}" if judge.gpu else "an H100 (estimated)"
        print(table(f"Your versions on {where}", shapes, entries), end="\n\n")
    bench = results.recorded_bench(exercise_id)
    result = bench.exercises[exercise_id]
    rungs = [
        Entry(name.removeprefix(f"{exercise_id}_"), tuple(s.solutions[name].seconds for s in result.shapes or [result]))
        for name in result.solutions
    ]
    print(table(f"Reference solutions of {exercise_id} on an {bench.measured_on.card} (recorded)", shapes, rungs))


def timed(judge: Judge, exercise: KernelExercise, path: Path) -> Entry:
    """Time the answer in a file, or with no GPU estimate it. A wrong one gets a note in place of times."""
    try:
        speed = judge.speed(judge.correctness(exercise, read_answer(exercise, path)))
    except (CourseError, RegradeError) as error:
        return Entry(str(path), note=str(error))
    failure = speed.correctness.failure or speed.failure
    timing = speed.timing if judge.gpu else speed.estimated
    if failure or timing is None:
        return Entry(
            str(path), note=failure.finding.message if failure else speed.note or "It cannot be timed on this card."
        )
    return Entry(str(path), tuple(shape.seconds for shape in timing.shapes or [timing]))


def table(title: str, shapes: Sequence[str], entries: Sequence[Entry]) -> str:
    ranked = sorted((entry for entry in entries if entry.seconds), key=lambda entry: geometric_mean(entry.seconds))
    rows = [["µs", "geo. mean", *shapes]] if ranked else []
    for place, entry in enumerate(ranked, start=1):
        times = (geometric_mean(entry.seconds), *entry.seconds)
        rows.append([f"{place}. {entry.name}", *(f"{1e6 * time:,.1f}" for time in times)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    notes = [f"Not ranked: {entry.name}. {entry.note}" for entry in entries if not entry.seconds]
    return "\n".join([title, *lines, *notes])
