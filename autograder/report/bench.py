"""Benchmark results as the rows of a table."""

from autograder.report.speed import rate
from autograder.results import BenchResults

HEADINGS = ("Solution", "Shape", "µs", "Rate", "Speed beside")


def bench_rows(bench: BenchResults) -> list[tuple[str, ...]]:
    return [
        (
            name,
            result.case,
            f"{timing.seconds * 1e6:,.1f}",
            rate(timing.seconds, result.nbytes, result.flops),
            "; ".join(f"{baseline} {speed:.3f}" for baseline, speed in timing.speed.items()),
        )
        for result in bench.exercises.values()
        for name, timing in result.solutions.items()
    ]
