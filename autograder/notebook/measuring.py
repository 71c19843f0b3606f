"""Timings in a notebook: measured on the reader's GPU, recorded on a named one, or estimated. Each says which."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from autograder import results
from autograder.exercises import find_exercise
from autograder.judge.bench import provenance, roofs_of
from autograder.judge.verdict import EstimatedTiming
from autograder.notebook.workspace import workspace

RECORD_VARIABLE = "KERNEL_COURSE_RECORD"


@dataclass(frozen=True)
class Measured:
    values: Any
    card: str  # for a plot's title; says so when the figures are recorded


def measure(key: str, experiment: Callable[[], Any]) -> Measured:
    """Run `experiment` if there is a GPU. If there is none, return what it gave when it was recorded under `key`.

    The same goes for a GPU that has too little free memory for it. Either way the values have been through JSON, so a
    dict's keys are strings.
    """
    gpu = workspace().judge.gpu
    if gpu is None:
        return _recorded(key, "The simulator does not run this experiment.")
    record, is_recording = None, bool(os.environ.get(RECORD_VARIABLE))
    with gpu.lock:
        try:
            record = results.Experiment(measured_on=provenance(gpu), values=experiment())
        except Exception as error:
            if is_recording or type(error).__name__ != "OutOfMemoryError":  # torch's or CuPy's
                raise
        _return_cached_memory()
    if record is None:
        return _recorded(key, f"Your {gpu.name} has too little free memory for this experiment.")
    if is_recording:
        results.save(record, results.experiment_path(key))
    return Measured(record.model_dump(mode="json")["values"], gpu.name)


def _recorded(key: str, reason: str) -> Measured:
    print(reason, end=" ")
    record = results.recorded_experiment(key)
    print(f"Its figures were recorded on an {record.measured_on.card}.")
    return Measured(record.values, f"{record.measured_on.card} (recorded)")


def _return_cached_memory() -> None:
    """Free what torch and CuPy keep for reuse, since checks and other open notebooks need the card's memory too."""
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def ladder(*exercise_ids: str, roofline: bool = False) -> None:
    """Plot exercises that do the same work, beside the baselines of the last.

    The recorded reference solutions are always shown. This notebook's own answers come first, as `check_speed` last
    timed or estimated them. `roofline` adds their places under the card's roofs.
    """
    from autograder.report.ladder import Rung, draw_ladder, recorded_rungs  # matplotlib is slow to import

    state = workspace()
    rungs, baselines = [], {}
    for name in exercise_ids:
        verdict, speed = state.speeds.get(name), find_exercise(name).speed
        if verdict and (timing := verdict.timing or verdict.estimated) and speed:
            rungs.append(Rung(f"your {name}", timing.seconds, timing.nbytes, speed.flops))
            label = speed.baseline_name
            if isinstance(timing, EstimatedTiming):
                label = f"{timing.baseline} ({'measured' if timing.baseline_is_measured else 'estimated'})"
                if seconds := timing.reference_seconds:
                    rungs.append(Rung(f"the reference {name}", seconds, timing.nbytes, speed.flops, yardstick=True))
            baselines[label] = Rung(label, timing.baseline_seconds, timing.nbytes, speed.flops, yardstick=True)
    if rungs and state.judge.gpu:
        roofs = roofs_of(state.judge.gpu) if roofline else None
        draw_ladder([*rungs, *baselines.values()], f"Your answers on the {state.judge.gpu.name}", roofs)
    elif rungs:
        roofs = results.recorded_bench().roofs if roofline else None
        draw_ladder([*rungs, *baselines.values()], "Your answers on an H100 (estimated)", roofs)
    bench = results.recorded_bench(exercise_ids[-1])
    if missing := [name for name in exercise_ids if name not in bench.exercises]:
        print(
            f"{missing[0]} has no recorded timings. On a GPU, `kernel-course bench --save {missing[0]}` records them."
        )
        return
    title = f"Reference solutions on an {bench.measured_on.card} (recorded)"
    draw_ladder(recorded_rungs(bench, exercise_ids), title, bench.roofs if roofline and not rungs else None)
