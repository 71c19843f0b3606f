"""Trace day 14's programs with Nsight Systems on this GPU, and record the timelines that its notebook draws.

python tools/record_timelines.py [FOLDER]

FOLDER keeps nsys's own reports. Nsight Compute has an `nsys` too, in host/target-linux-x64, which needs libdw.
"""

import argparse
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from autograder import results
from autograder.course import Course
from autograder.devices.gpu import Gpu
from autograder.judge.bench import provenance
from autograder.notebook_file import read_cells

KEY, EXERCISE = "day14_timelines", "nvfp4_gemv_naive"
CALLS = {"Launch": "launch", "Memcpy": "copy", "Memset": "copy", "Synchronize": "wait"}  # by a part of the call's name
ON_THE_GPU = {"KERNEL": "kernel", "MEMCPY": "copy", "MEMSET": "copy"}  # by the end of the table's name
NSYS_SECONDS = 90
LOCKED = """import cupy, sys
from autograder.devices.gpu.client import card_lock
with card_lock():
    exec(sys.argv[1])"""


class Span(NamedTuple):
    row: str  # "CPU" or "GPU"
    kind: str
    start: float
    end: float


def nsys(*arguments: str | Path) -> str:
    done = subprocess.run(["nsys", *arguments], capture_output=True, text=True, timeout=NSYS_SECONDS)
    if done.returncode:
        sys.exit(f"nsys failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def trace(report: Path, *arguments: str | Path) -> sqlite3.Connection:
    """Run Python under nsys, and return the report as a database. Each kernel of a graph is traced by itself."""
    options = ("--trace=cuda,nvtx", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none")
    nsys("profile", *options, "--force-overwrite=true", f"--output={report}", sys.executable, *arguments)
    database = report.with_suffix(".sqlite")
    nsys("export", "--type=sqlite", "--force-overwrite=true", f"--output={database}", report)
    return sqlite3.connect(database)


def spans_in(report: sqlite3.Connection) -> list[Span]:
    """Return the CUDA calls and the GPU's work, in order, in the report's nanoseconds."""
    calls = report.execute("SELECT value, start, end FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON nameId = id")
    spans = [Span("CPU", next((CALLS[k] for k in CALLS if k in name), "other"), *times) for name, *times in calls]
    tables = {name for (name,) in report.execute("SELECT name FROM sqlite_master")}  # an empty one is left out
    for ending, kind in ON_THE_GPU.items():
        if (table := f"CUPTI_ACTIVITY_KIND_{ending}") in tables:
            spans += [Span("GPU", kind, *times) for times in report.execute(f"SELECT start, end FROM {table}")]
    return sorted(spans, key=lambda span: span.start)


def between(spans: list[Span], start: float, end: float) -> list[Span]:
    """Return the spans that begin in this stretch, in microseconds from the first of them."""
    inside = [span for span in spans if start <= span.start <= end]
    zero = inside[0].start
    return [each._replace(start=(each.start - zero) / 1e3, end=(each.end - zero) / 1e3) for each in inside]


def named_stretches(report: sqlite3.Connection) -> dict[str, list[Span]]:
    """Return the spans of each NVTX range, but for the warm-ups."""
    spans, ranges = spans_in(report), report.execute("SELECT text, start, end FROM NVTX_EVENTS WHERE text != 'warm-up'")
    return {name: between(spans, start, end) for name, start, end in ranges}


def from_the_first_copy(report: sqlite3.Connection) -> list[Span]:
    """Return the spans from the first copy to the end of the GPU's work."""
    spans = spans_in(report)
    first = next(span.start for span in spans if span.kind == "copy")
    return between(spans, first, max(span.end for span in spans if span.row == "GPU"))


def loops() -> str:
    """Return the program that the notebook writes to loops.py."""
    cells = read_cells(Course.shipped().root / "source/week2/day14_profiling.ipynb")
    return next(cell.text for cell in cells if cell.id == "loops-source").partition("\n")[2]


def main(folder: Path) -> None:
    if shutil.which("nsys") is None:
        sys.exit("Nsight Systems' `nsys` is not on the PATH.")
    with closing(Gpu()) as gpu:
        measured_on = provenance(gpu)
    folder.mkdir(parents=True, exist_ok=True)
    with closing(trace(folder / "gemv.nsys-rep", "-m", "autograder", "profile", EXERCISE)) as report:
        timelines = {EXERCISE: from_the_first_copy(report)}
    with closing(trace(folder / "loops.nsys-rep", "-c", LOCKED, loops())) as report:
        timelines |= named_stretches(report)
    versions = {"Nsight Systems": re.findall(r"version (\d+\.\d+\.\d+)", nsys("--version"))[0], **measured_on.versions}
    record = results.Experiment(measured_on=measured_on.model_copy(update={"versions": versions}), values=timelines)
    results.save(record, results.experiment_path(KEY))
    print(f"Recorded {', '.join(timelines)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(options.folder or scratch))
