"""Time folders of answers on this GPU as `check` does, each beside its exercise's reference and baseline.

python benchmarks/time_answers.py OUT.jsonl FOLDER ... [--check] [--together N]

An answer is ID__NAME.py, with ID__NAME.cu beside it if it has CUDA C++. Answers are compiled on every core, and timed
one job at a time. Each gets a line of OUT.jsonl as soon as it is known, and one that has a line is not timed again.
"""

import argparse
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from autograder.answer import Answer
from autograder.course import Course
from autograder.devices.gpu import Gpu
from autograder.exercises import find_exercise
from autograder.exercises.model import KernelExercise, Speed
from autograder.findings import AnswerError
from autograder.judge.bench import provenance
from autograder.judge.judge import Judge
from autograder.judge.planning import plan_variants
from autograder.judge.speed import benchmark_answers, overall, timing_of
from autograder.judge.trial import Trial
from autograder.judge.verdict import Timing
from autograder.plan import Plan, Target

Plans = list[list[Plan]]  # for each timed shape, the plan of each autotune config
REFERENCE = "reference"


def answers_in(folders: Sequence[Path]) -> dict[str, Path]:
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*__*.py"))}


def timed_exercise(name: str) -> tuple[KernelExercise, Speed]:
    exercise = find_exercise(name.partition("__")[0])
    if not isinstance(exercise, KernelExercise) or exercise.speed is None:
        raise SystemExit(f"{exercise.id} has no timed shape.")
    return exercise, exercise.speed


@cache
def _judge() -> Judge:
    return Judge("gpu")


def _plan(name: str, answer: Answer, target: Target, check: bool) -> Plans | str:
    """Return an answer's plans, or why it has none."""
    exercise, speed = timed_exercise(name)
    try:
        if check and (failure := _judge().correctness(exercise, answer).failure):
            return f"{failure.case}: {failure.finding.message}"
        trials = [Trial(exercise, case, [0], shapes_only=True) for case in speed.cases]
        if any(isinstance(each, float) for each in trials[0].arguments.values()):  # drawn after the arrays, and planned
            trials = [Trial(exercise, case, [0]) for case in speed.cases]
        return [plan_variants(_judge().sandbox, exercise.id, answer, trial, target) for trial in trials]
    except (AnswerError, RuntimeError) as error:
        return str(error)


def _time(exercise_id: str, plans: dict[str, Plans], options: argparse.Namespace) -> None:
    """Time the answers to one exercise, and write their lines."""
    exercise, speed = timed_exercise(exercise_id)
    gpu, trials = _judge().gpu, [Trial(exercise, case, [0]) for case in speed.cases]
    assert gpu is not None
    names = [name for name in plans if name != REFERENCE]
    groups = [names[start : start + options.together] for start in range(0, len(names), options.together)]
    while groups:
        group = groups.pop()
        try:
            chosen = {name: plans[name] for name in (*group, REFERENCE)}
            for row in _rows(gpu, speed, trials, chosen, group if not options.unchecked else []):
                _write(options.out, row)
        except (AnswerError, RuntimeError) as error:
            if len(group) == 1:
                _write(options.out, {"name": group[0], "error": str(error)})
            else:  # a fault does not say whose it was
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]


def _rows(
    gpu: Gpu, speed: Speed, trials: Sequence[Trial], plans: Mapping[str, Plans], inspected: Sequence[str]
) -> Iterator[dict[str, Any]]:
    shapes, variants = defaultdict[str, list[Timing]](list), defaultdict[str, list[int]](list)
    for index, trial in enumerate(trials):
        answers = {name: each[index] for name, each in plans.items()}
        times, fastest = benchmark_answers(gpu, trial, answers, [speed.baseline], inspected)
        for name in plans.keys() - {REFERENCE}:
            shapes[name].append(timing_of(times, name, speed, trial))
            variants[name].append(fastest[name])
    for name, timings in shapes.items():
        timing = overall(timings, speed)
        yield {
            "name": name,
            **{key: getattr(timing, key) for key in ("seconds", "baseline_seconds", "speed", "reference_speed")},
            "target": timing.target,
            "share": timing.share,
            "shapes": [each.seconds for each in timings],
            "variants": variants[name],
        }


def _write(path: Path, row: Mapping[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
    print(row.get("name", ""), row.get("seconds") or row.get("error", ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--check", action="store_true", help="run the visible cases and the large shapes first")
    parser.add_argument("--unchecked", action="store_true", help="do not compare the timed outputs with the oracle")
    parser.add_argument("--together", type=int, default=8, help="answers in one job; `check` has 1")
    options = parser.parse_args()
    lines = options.out.read_text(encoding="utf-8").splitlines() if options.out.exists() else []
    done = {json.loads(line).get("name") for line in lines}
    wanted = defaultdict[str, dict[str, Answer]](dict)
    for name, path in answers_in(options.folders).items():
        if name not in done:
            exercise_id = timed_exercise(name)[0].id
            wanted[exercise_id] |= {REFERENCE: Course.shipped().solution(exercise_id), name: Answer.from_file(path)}
    gpu = Gpu()
    if not lines:
        _write(options.out, {"measured_on": provenance(gpu).model_dump(mode="json")})
    cores, context = os.cpu_count() or 1, get_context("spawn")
    with ProcessPoolExecutor(cores, context) as planners, ProcessPoolExecutor(cores // 3 + 1, context) as timers:
        asked = {
            planners.submit(_plan, exercise_id, answer, gpu.target, options.check and name != REFERENCE): (
                exercise_id,
                name,
            )
            for exercise_id, answers in wanted.items()
            for name, answer in answers.items()
        }
        plans, jobs = defaultdict[str, dict[str, Plans]](dict), []
        for future in as_completed(asked):
            exercise_id, name = asked[future]
            del wanted[exercise_id][name]
            result = repr(future.exception()) if future.exception() else future.result()
            if isinstance(result, str):
                _write(options.out, {"name": name, "error": result})
            else:
                plans[exercise_id][name] = result
            if not wanted[exercise_id]:
                jobs.append(timers.submit(_time, exercise_id, plans[exercise_id], options))
        for job in jobs:
            job.result()
    gpu.close()


if __name__ == "__main__":
    main()
