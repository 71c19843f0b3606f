"""Time the reference Q4_K kernels on 1 to 8 vectors, beside cuBLAS on FP16 weights, and record it for the notebook.

python tools/record_q4k_batches.py
"""

from collections import defaultdict

import numpy as np

from autograder import results
from autograder.course import Course
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.exercises.libraries import CUBLAS
from autograder.exercises.model import KernelExercise, output
from autograder.judge.bench import provenance
from autograder.judge.judge import Judge
from autograder.judge.planning import plan_variants
from autograder.judge.speed import benchmark_answers
from autograder.judge.trial import Trial
from autograder.timing import BARE_READ, BenchmarkJob
from course.week5.n01_q4k.exercises import K, M

VECTORS = (1, 2, 4, 8)
SOLUTIONS = ("q4k_gemv_dp4a", "q4k_gemv")


def main() -> None:
    exercise, course = find_exercise("q4k_gemv"), Course.shipped()
    assert isinstance(exercise, KernelExercise)
    rng = np.random.default_rng(0)
    halves = np.resize(rng.standard_normal(1 << 20).astype(np.float16), (M, K))
    micros: dict[str, dict[int, float]] = defaultdict(dict)
    with Judge("gpu") as judge:
        gpu = judge.gpu
        assert gpu is not None
        for n in VECTORS:
            trial = Trial(exercise, case("summable", m=M, k=K, n=n), [0])
            plans = {
                name: plan_variants(judge.sandbox, exercise.id, course.solution(name), trial, gpu.target)
                for name in SOLUTIONS
            }
            times, _ = benchmark_answers(gpu, trial, plans, [BARE_READ], inspected=SOLUTIONS)
            arguments = {"a": halves, "b": halves[:n].T.copy(), "out": output(M, n, dtype=np.float16)}
            library = gpu.benchmark(BenchmarkJob(arguments, {"cuBLAS on FP16": CUBLAS}))
            for timed in (times, library):
                for name in timed.seconds:
                    micros[name][n] = 1e6 * timed.median(name)
        record = results.Experiment(measured_on=provenance(gpu), values=dict(micros))
    results.save(record, results.experiment_path("q4k_batches"))
    print(record.values)


if __name__ == "__main__":
    main()
