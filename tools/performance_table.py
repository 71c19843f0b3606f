"""Rewrite the tables in docs/performance.md from the recorded benchmark results."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograder.report.bench import HEADINGS, bench_rows
from autograder.results import BenchResults, recorded_bench
from benchmarks.sweep.table import recorded_tables
from course.common import dual_gemm
from course.week3.day15_nvfp4_gemv import exercises as day15_nvfp4_gemv

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"

B200_MICROSECONDS = {
    "nvfp4_gemv": [seconds * 1e6 for seconds in day15_nvfp4_gemv.B200_SPEED_OF_LIGHT],
    "nvfp4_dual_gemm": list(dual_gemm.B200_SPEED_OF_LIGHT.values()),
    "nvfp4_dual_gemm_cuda": list(dual_gemm.B200_SPEED_OF_LIGHT.values()),
}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def lab_rows(bench: BenchResults) -> Iterator[tuple[str, ...]]:
    yield "Solution", "Shape", "µs", "Speed beside", "B200 speed of light, µs (published)"
    yield "---", "---", "--:", "---", "--:"
    for lab, published in B200_MICROSECONDS.items():
        result = bench.exercises[lab]
        fastest = min(result.solutions, key=lambda name: result.solutions[name].seconds)
        for name in dict.fromkeys((lab, fastest)):
            for shape, light in zip(result.shapes, published, strict=True):
                entrant = shape.solutions[name]
                beside = "; ".join(f"{baseline} {speed:.3f}" for baseline, speed in entrant.speed.items())
                yield name, shape.case, f"{entrant.seconds * 1e6:,.1f}", beside, f"{light:.3f}"


def updated(page: str) -> str:
    bench = recorded_bench()
    table = markdown([HEADINGS, ("---", "---", "--:", "--:", "---"), *bench_rows(bench)])
    roofs = (
        f"The card's measured roofs: {bench.roofs.bandwidth / 1e9:,.0f} GB/s for a bare read; with cuBLAS at 4096³, "
        f"{bench.roofs.fp32_flops / 1e12:.1f} TFLOP/s in FP32 and {bench.roofs.fp16_flops / 1e12:.0f} in FP16."
    )
    block = f"Measured on an {bench.measured_on}.\n\n{table}\n\n{roofs}"
    block += f"\n\n### The labs, shape by shape\n\n{markdown(list(lab_rows(bench)))}"
    return replaced(replaced(page, "results", block), "sweeps", recorded_tables())


def replaced(page: str, name: str, block: str) -> str:
    return re.sub(rf"(?s)(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", lambda _: f"{block}\n", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
