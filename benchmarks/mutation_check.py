"""Does the simulator fail every mutant that a GPU shows to be wrong?

    PYTHONPATH=tests python benchmarks/mutation_check.py RESULTS.jsonl [--each N] [--seed N] [--workers N] [--only TEXT]

The GPU runs the simulator's own PTX on the timed shapes and on large random ones, and every element is compared with
the oracle's. Those shapes and their values are not the judge's. A mutant already in RESULTS is not run on the GPU
again, so `--rejudge` needs none.
"""

import argparse
import json
import multiprocessing
import pickle
import tempfile
from collections import Counter
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from mutants import Mutant, mutants, originals
from proof_files import hidden_cases

from autograder.devices.base import NAN_BYTE, as_bytes
from autograder.devices.simulator import TARGET
from autograder.exercises import find_exercise
from autograder.exercises.cases import Case
from autograder.findings import AnswerError
from autograder.judge.diagnosis import kernels as diagnosis
from autograder.judge.judge import Judge
from autograder.judge.random_shapes import random_point
from autograder.judge.trial import Trial
from autograder.plan import Launch, Plan
from autograder.timing import bytes_moved

RANDOM_SHAPES = 6
BYTES = (2 << 20, 160 << 20)  # of a random shape's arrays
MAX_WEIGHT = 1 << 33  # the product of its sizes, which the oracle's time follows
SPAWN = multiprocessing.get_context("spawn")


def true_cases(exercise_id: str, seed: int) -> list[Case]:
    exercise, rng, cases = find_exercise(exercise_id), np.random.default_rng([seed, 1]), []
    while len(cases) < RANDOM_SHAPES:
        case = random_point(exercise, rng, MAX_WEIGHT).case
        if case.weight <= MAX_WEIGHT:
            nbytes = bytes_moved(Trial(exercise, case, [0], shapes_only=True).arguments)
            cases += [case] * (BYTES[0] <= nbytes <= BYTES[1])
    return sorted(cases, key=lambda case: case.weight) + list(exercise.speed.cases[:1] if exercise.speed else ())


def prepare(exercise_id: str, case: Case, path: Path) -> None:
    trial = Trial(find_exercise(exercise_id), case, [99])
    path.with_suffix(".call").write_bytes(pickle.dumps((str(case), trial.call)))
    with path.open("wb") as file:
        pickle.dump((trial.inputs, trial.outputs, dict(trial.expected)), file, protocol=5)


@lru_cache(maxsize=RANDOM_SHAPES + 1)
def _on_card(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    import cupy

    with path.open("rb") as file:
        inputs, outputs, expected = pickle.load(file)
    right = {
        name: (outputs[name], cupy.asarray(x.value).ravel(), cupy.asarray(x.bound).ravel())
        for name, x in expected.items()
    }
    return {name: cupy.asarray(as_bytes(np.ascontiguousarray(x))) for name, x in inputs.items()}, right


def run_on_card(plan: Plan, path: Path) -> str:
    """The kind of fault, or "" if every element is right. An AnswerError leaves this process of no further use."""
    import cupy

    from autograder.devices.gpu import executor

    executor.stream()
    executor.KERNEL_SECONDS = 4  # a hung kernel slows every other worker
    (inputs, expected), guard = _on_card(path), executor.GUARD_BYTES
    padded = {name: cupy.full(x.nbytes + 2 * guard, NAN_BYTE, np.uint8) for name, x in plan.buffers.items()}
    for name, data in inputs.items():
        padded[name][guard:-guard] = data
    with executor.kernel_faults_as_findings():
        executor.enqueue(plan, {name: array.data.ptr + guard for name, array in padded.items()}, timed=False)
        executor.wait()
    if any((x[:guard] != NAN_BYTE).any() or (x[-guard:] != NAN_BYTE).any() for x in padded.values()):
        return "out_of_bounds"
    for name, (out, value, bound) in expected.items():
        data = padded[name][guard:-guard]
        got = (cupy.asarray(out.read(data.get())) if out.canonical else data.view(out.dtype)).astype(np.float64)
        if not ((got == value) | (abs(got - value) <= bound) | (cupy.isnan(got) & cupy.isnan(value))).all():
            return "wrong_value"
    return ""


@cache
def _judge() -> Judge:
    diagnosis.MAX_CPU_SECONDS = 0  # the cause changes no mark
    return Judge("sim")


@cache
def _card_process() -> Any:
    return SPAWN.Pool(1)


def _with_ptx_to_load(plan: Plan) -> Plan:
    def loadable(launch: Launch) -> Launch:
        return launch.model_copy(
            update={"kernel": launch.kernel.model_copy(update={"cubin": launch.kernel.ptx.encode()})}
        )

    return plan.model_copy(update={"steps": tuple(loadable(x) if isinstance(x, Launch) else x for x in plan.steps)})


def truth(mutant: Mutant, folder: Path) -> str:
    """How and where the GPU finds it wrong, "right", or "no program" if it does not compile."""
    for path in sorted(folder.glob(f"{mutant.exercise_id}-*.data")):
        case, call = pickle.loads(path.with_suffix(".call").read_bytes())
        reply = _judge().sandbox.plan(mutant.answer, mutant.exercise_id, TARGET, [call])
        if reply.finding and not reply.finding.is_a_limit:
            return f"launch_error on {case}" if reply.finding.kind == "launch_error" else "no program"
        for plan in reply.plans[0] if reply.plans else ():
            try:
                kind = _card_process().apply(run_on_card, (_with_ptx_to_load(plan), path))
            except AnswerError as error:
                kind = error.finding.kind
            if kind:
                _card_process().terminate()  # a stray store may have spoilt the arrays that it keeps
                _card_process.cache_clear()
                return f"{kind} on {case}"
    return "right"


def examine(mutant: Mutant, folder: Path, on_gpu: str | None) -> dict[str, Any]:
    row: dict[str, Any] = {"name": mutant.name, "gpu": on_gpu or truth(mutant, folder)}
    if row["gpu"] not in ("right", "no program"):
        exercise, hidden = find_exercise(mutant.exercise_id), hidden_cases(mutant.exercise_id)
        verdict = _judge().correctness(exercise, mutant.answer, hidden, seed=7)
        row["simulator"] = f"{verdict.failure.finding.kind} on {verdict.failure.case}" if verdict.failure else "passed"
        row["passed_the_fixed_cases"] = verdict.cases_passed == len(exercise.cases) + len(hidden)
    return row


def check(everyone: list[Mutant], results: Path, seed: int, workers: int, rejudge: bool = False) -> None:
    lines = results.read_text().splitlines() if results.exists() else []
    rows = {row["name"]: row for row in map(json.loads, lines)}
    waiting = [each for each in everyone if (each.name in rows) == rejudge]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, SPAWN) as pool:
        names = [] if rejudge else dict.fromkeys(each.exercise_id for each in waiting)
        drawn = zip(names, pool.map(partial(true_cases, seed=seed), names), strict=True)
        cases = [
            (name, x, Path(folder, f"{name}-{index}.data")) for name, each in drawn for index, x in enumerate(each)
        ]
        for future in [pool.submit(prepare, *arguments) for arguments in reversed(cases)]:
            future.result()

        def record(future: Future[dict[str, Any]], mutant: Mutant) -> None:
            if future.exception():
                print(f"{mutant.name} was not judged: {future.exception()!r}", flush=True)
                return
            rows[mutant.name] = future.result()
            with results.open("a") as file:
                print(json.dumps(future.result()), file=file)

        futures = {pool.submit(examine, x, Path(folder), rows.get(x.name, {}).get("gpu")): x for x in waiting}
        for future in as_completed(futures):
            record(future, futures[future])
        # Another worker's hung kernel can hold up a right one, so a survivor that timed out gets the GPU to itself.
        for mutant in () if rejudge else waiting:
            row = rows.get(mutant.name, {})
            if row.get("simulator") == "passed" and row["gpu"].startswith("timeout"):
                record(pool.submit(examine, mutant, Path(folder), None), mutant)
    summarise([rows[each.name] for each in everyone if each.name in rows])


def summarise(rows: list[dict[str, Any]]) -> None:
    wrong = [row for row in rows if "simulator" in row]
    print(f"{len(rows)} mutants on the GPU:", dict(Counter(row["gpu"].partition(" on ")[0] for row in rows)))
    print(
        f"{len(wrong)} are wrong, of which {sum(row['passed_the_fixed_cases'] for row in wrong)} pass the fixed cases"
    )
    passed = [row for row in wrong if row["simulator"] == "passed"]
    print(f"{len(passed)} pass on the simulator", *(f"  {row['name']}: {row['gpu']}" for row in passed), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--each", type=int, default=5, help="mutants of each answer; 0 runs the answers themselves")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--only", default="", help="a part of the mutants' names")
    parser.add_argument("--rejudge", action="store_true", help="judge the mutants in RESULTS again")
    options = parser.parse_args()
    made = (mutants(each, options.each, options.seed) if options.each else [each] for each in originals())
    everyone = [mutant for group in made for mutant in group if options.only in mutant.name]
    check(everyone, options.results, options.seed, options.workers, options.rejudge)


if __name__ == "__main__":
    main()
