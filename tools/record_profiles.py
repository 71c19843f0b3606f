"""Profile reference solutions with Nsight Compute on this GPU, and record the reports that the notebooks show.

python tools/record_profiles.py [FOLDER] [--only START_OF_A_NAME]

FOLDER keeps ncu's own report, and its text and CSV pages.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from autograder import results
from autograder.cli.profile import answers_named
from autograder.course import Course
from autograder.devices.gpu import Gpu
from autograder.judge.bench import provenance
from autograder.lessons.catalog import lesson_of
from autograder.results.profiles import Profile, number, parse_raw, parse_sections, stalls_in

DAY_14 = ("transpose_naive", "transpose_tiled", "transpose_padded", "gemm_naive", "nvfp4_gemv_naive")
# Each report's name, and the words that make `kernel-course profile` launch its one kernel.
REPORTS = {name: [name] for name in DAY_14} | {
    "q4k_gemv_floats": ["q4k_gemv", str(Course.shipped().solution_path("q4k_gemv_floats"))],
    "q4k_gemv": ["q4k_gemv"],
    "q4k_gemv_n8": ["q4k_gemv", "n=8"],
}
SECTIONS = ("SpeedOfLight", "MemoryWorkloadAnalysis", "SchedulerStats", "WarpStateStats", "LaunchStats", "Occupancy")
METRICS = (
    "gpu__time_duration.sum",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "smsp__issue_active.avg.pct_of_peak_sustained_active",
    "smsp__inst_executed.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "l1tex__t_sector_hit_rate.pct",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "smsp__inst_executed_op_shared_ld.sum",
)
PAGES = {
    "details.txt": ("--page", "details"),
    "details.csv": ("--page", "details", "--csv", "--print-units", "auto"),
    "raw.csv": ("--page", "raw", "--csv", "--print-units", "base"),
}
NCU_SECONDS = 90


def ncu(*arguments: str | Path) -> str:
    environment = os.environ | {"LC_ALL": "C.UTF-8"}  # other locales write decimal commas
    done = subprocess.run(["ncu", *arguments], capture_output=True, text=True, env=environment, timeout=NCU_SECONDS)
    if done.returncode:
        sys.exit(f"ncu failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def collect(report: Path, words: list[str]) -> str:
    """Leaves the card's clocks alone, so that the durations are comparable with the course's timings."""
    return ncu(
        *("--clock-control", "none", "--target-processes", "application-only", "--force-overwrite"),
        *(f"--section={name}" for name in SECTIONS),
        *("--metrics", ",".join(METRICS), "--export", report),
        *(sys.executable, "-m", "autograder", "profile", *words),
    )


def record(report: Path, names: list[str], measured_on: results.Provenance) -> None:
    pages = {name: ncu("--import", report, *options) for name, options in PAGES.items()}
    for name, text in pages.items():
        report.with_name(name).write_text(text, encoding="utf-8")
    launches = parse_raw(pages["raw.csv"])
    if len(launches) != len(names):
        sys.exit(f"Expected {len(names)} launches, and ncu saw {[launch['Kernel Name'] for launch in launches]}.")
    for name, raw, sections in zip(names, launches, parse_sections(pages["details.csv"]), strict=True):
        [(exercise, case, _)] = answers_named(REPORTS[name])
        sections.pop("Command line profiler metrics", None)  # METRICS again
        profile = Profile(
            measured_on=measured_on,
            case=case.shape,
            kernel=raw["Kernel Name"].partition("(")[0],
            grid=raw["Grid Size"],
            block=raw["Block Size"],
            sections=sections,
            metrics={metric: number(raw[metric]) for metric in METRICS},
            stalls=stalls_in(raw),
        )
        results.save(profile, results.recorded_path("profiles", name, lesson_of(exercise.notebook)))
        print(f"Recorded {name}")


def main(folder: Path, only: str) -> None:
    names = [name for name in REPORTS if name.startswith(only)]
    if not names:
        sys.exit(f"No report's name starts with {only!r}. There are: {', '.join(REPORTS)}.")
    if shutil.which("ncu") is None:
        sys.exit("Nsight Compute's `ncu` is not on the PATH.")
    with closing(Gpu()) as gpu:
        measured_on = provenance(gpu)
    version = re.findall(r"Version ([\d.]+)", ncu("--version"))[0]
    folder.mkdir(parents=True, exist_ok=True)
    report = folder / "report.ncu-rep"
    print(collect(report, [word for name in names for word in REPORTS[name]]), end="")
    versions = {"Nsight Compute": version, **measured_on.versions}
    record(report, names, measured_on.model_copy(update={"versions": versions}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(options.folder or scratch), options.only)
