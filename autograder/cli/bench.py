"""`bench`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from autograder import results
from autograder.cli.options import JsonOption
from autograder.course import Course, CourseError
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.model import KernelExercise
from autograder.findings import AnswerError
from autograder.judge.bench import benchmark, card_needed, provenance, roofs_of
from autograder.judge.judge import Judge
from autograder.report.bench import HEADINGS, bench_rows


def bench(
    exercise_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all.")] = None,
    as_json: JsonOption = False,
    save: Annotated[
        bool, typer.Option(help="Replace these exercises' recorded results, which notebooks show.")
    ] = False,
) -> None:
    """Time reference solutions beside their baselines. Needs a GPU."""
    named = [find_exercise(name) for name in exercise_ids or ()]
    if untimed := [exercise.id for exercise in named if not exercise.is_timed]:
        raise CourseError(f"{untimed[0]} has no timed shape.")
    timed = [each for each in named or all_exercises().values() if isinstance(each, KernelExercise) and each.is_timed]
    with Judge("gpu") as judge:
        gpu, measured = judge.gpu, {}
        assert gpu is not None
        for exercise in track(timed, "Timing", console=Console(stderr=True), transient=True):
            if needed := card_needed(exercise, gpu.target):
                lack = f"{exercise.id} needs {needed}, and this is the {gpu.name}."
                if named:
                    raise CourseError(lack)
                typer.echo(f"{lack} It is left out.", err=True)
                continue
            try:
                measured[exercise.id] = benchmark(judge.sandbox, gpu, Course.find(), exercise)
            except AnswerError as error:
                raise CourseError(f"A solution of {exercise.id} failed. {error}") from error
        record = results.BenchResults(measured_on=provenance(gpu), roofs=roofs_of(gpu), exercises=measured)
    if save:
        with gpu.lock:  # another `bench` may be adding its exercises
            _save(record, is_whole=not named)
    if as_json:
        print(record.model_dump_json(indent=1))
        return
    table = Table(*HEADINGS, title=str(record.measured_on))
    for row in bench_rows(record):
        table.add_row(*row)
    Console().print(table)


def _save(record: results.BenchResults, is_whole: bool) -> None:
    """Write each lesson's timings to its own file. A whole run also replaces the card and its roofs in common/."""
    files: dict[Path, dict[str, results.Benchmark]] = {results.bench_path(""): {}} if is_whole else {}
    for name, timings in record.exercises.items():
        files.setdefault(results.bench_path(find_exercise(name).notebook), {})[name] = timings
    parts = {path: record.model_copy(update={"exercises": exercises}) for path, exercises in files.items()}
    for path, part in {
        path: part if is_whole else _with_the_others(part, path) for path, part in parts.items()
    }.items():
        results.save(part, path)


def _with_the_others(new: results.BenchResults, path: Path) -> results.BenchResults:
    """Merge new results into the recorded ones, which must be from the same card and versions."""
    if not path.exists():
        return new
    old = results.BenchResults.model_validate_json(path.read_bytes())
    if (old.measured_on.card, old.measured_on.versions) != (new.measured_on.card, new.measured_on.versions):
        raise CourseError(f"The other results are from an {old.measured_on}. Run `bench --save` with no ids.")
    known = old.exercises | new.exercises
    return new.model_copy(update={"exercises": {name: known[name] for name in all_exercises() if name in known}})
