"""Run the simulator's corpus on this GPU, and record the results that its tests expect.

PYTHONPATH=tests/devices python tools/record_simulator_fixtures.py [FOLDER [KERNEL...]]

With names, it records only those kernels and keeps the other records. FOLDER keeps the tools' own output.
A kernel that fails loses only its own record.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from simulator.corpus import OUTPUTS, RECORDS, Case, Observed, Recording, Report, cases

from autograder.cards import CARDS, HOPPER
from autograder.devices.base import Memory
from autograder.devices.gpu import Gpu
from autograder.findings import AnswerError
from autograder.judge.bench import provenance
from autograder.plan import FILE_NAMES, Plan
from autograder.results.profiles import number, parse_raw

Jobs = Mapping[str, tuple[Plan, Memory]]

METRICS = (
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
)
TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
LAUNCHER = Path(__file__).with_name("launch_plans.py")
TOOL_SECONDS = 45


def say(text: str) -> None:
    print(time.strftime("%X"), text, flush=True)


def tool(*command: str | Path) -> str:
    """Everything that it printed, even if it failed or ran out of time."""
    environment = os.environ | {"LC_ALL": "C.UTF-8"}  # other locales write decimal commas
    limited = ["timeout", "--kill-after=2", str(TOOL_SECONDS), *command]
    return subprocess.run(limited, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment).stdout


def watched(command: Sequence[str | Path], jobs: Jobs, log: Path) -> Iterator[tuple[list[str], str]]:
    """Launch the jobs under a tool, starting again after any that ends the process. Yields those tried, and the log."""
    waiting = dict(jobs)
    while waiting:
        with tempfile.NamedTemporaryFile() as file:
            pickle.dump(waiting, file)
            file.flush()
            text = tool(*command, sys.executable, LAUNCHER, file.name)
        with log.open("a") as kept:
            kept.write(text)
        started = [name for name in re.findall(r"launching (\w+)", text) if name in waiting]
        if not started:
            say(f"{command[0]} launched nothing:\n{text[-2000:]}")
            return
        yield started, text
        waiting = {name: job for name, job in waiting.items() if name not in started}


def profile(jobs: Jobs, folder: Path) -> dict[str, dict[str, int]]:
    report, counts = folder / "corpus.ncu-rep", {}
    command = ("ncu", "--clock-control", "none", "--cache-control", "none", "--metrics", ",".join(METRICS))
    for _ in watched((*command, "--force-overwrite", "--export", report), jobs, folder / "ncu.log"):
        table = tool("ncu", "--import", report, "--page", "raw", "--csv", "--print-units", "base")
        (folder / "ncu.csv").write_text(table)
        for row in parse_raw(table):
            measured = [metric for metric in METRICS if row.get(metric, "")[:1].isdigit()]
            counts[row["Kernel Name"].partition("(")[0]] = {metric: int(number(row[metric])) for metric in measured}
    return counts


def sanitize(name: str, jobs: Jobs, folder: Path) -> dict[str, Report]:
    command = ("compute-sanitizer", "--tool", name, "--print-limit", "0", "--show-backtrace", "device")
    reports = {}
    for started, text in watched((*command, "--destroy-on-device-error", "kernel"), jobs, folder / f"{name}.log"):
        reports |= {kernel: report_on(kernel, text) for kernel in started}
    say(f"{name} found faults in {[kernel for kernel, report in reports.items() if report.message]}")
    return reports


def report_on(kernel: str, log: str) -> Report:
    """The sanitizer starts each line with a row of equals signs, and ends each error with a line of nothing else."""
    text = "\n".join(line.lstrip("=").strip() for line in log.splitlines() if line.startswith("====="))
    errors = [
        error for error in text.removeprefix("COMPUTE-SANITIZER").split("\n\n") if re.search(rf"\b{kernel}\b", error)
    ]
    lines = re.findall(rf"{re.escape(FILE_NAMES['cuda'])}:(\d+)", "".join(errors))
    message = errors[0].strip().splitlines()[0] if errors else ""
    return Report(message=message, lines=sorted({int(line) for line in lines}))


def compile_all(corpus: Sequence[Case], gpu: Gpu) -> Jobs:
    jobs = {}
    for case in corpus:
        try:
            jobs[case.name] = case.plan(gpu.target)
        except Exception as error:
            say(f"{case.name} does not compile: {error}")
    return jobs


def run_all(jobs: Jobs, gpu: Gpu) -> tuple[dict[str, str], dict[str, Any]]:
    """What each kernel printed, and the arrays that it changed."""
    printed, outputs = {}, {}
    for name, (plan, before) in jobs.items():
        after = {buffer: data.copy() for buffer, data in before.items()}
        try:
            printed[name] = gpu.run(plan, after).printed
        except (AnswerError, RuntimeError) as error:
            say(f"{name} failed: {error}")
        else:
            outputs |= {f"{name}.{buffer}": data for buffer, data in after.items() if (data != before[buffer]).any()}
    return printed, outputs


def save(recording: Recording, outputs: dict[str, Any], kept: set[str]) -> None:
    if kept:
        earlier = Recording.model_validate_json(RECORDS.read_bytes()).kernels
        kernels = {name: observed for name, observed in earlier.items() if name in kept} | recording.kernels
        recording = recording.model_copy(update={"kernels": kernels})
        with np.load(OUTPUTS) as arrays:
            outputs = {key: arrays[key] for key in arrays if key.partition(".")[0] in kept} | outputs
    RECORDS.write_text(recording.model_dump_json(indent=1, exclude_defaults=True) + "\n")
    np.savez_compressed(OUTPUTS, **outputs)


def main(folder: Path, names: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    corpus = [case for case in cases() if case.name in names or not names]
    corpus = [case for case in corpus if CARDS[case.card].arch <= HOPPER]  # the record is an H100's
    corpus = [case for case in corpus if not case.planted or case.planted.tool]  # the others might hang the card
    with closing(Gpu()) as gpu, ThreadPoolExecutor() as pool:
        measured_on, jobs = provenance(gpu), compile_all(corpus, gpu)
        corpus = [case for case in corpus if case.name in jobs]
        right = {case.name: jobs[case.name] for case in corpus if not case.planted}
        say(f"Compiled {len(jobs)} kernels")
        sanitizing = {}
        for name in TOOLS:
            planted = {case.name: jobs[case.name] for case in corpus if case.planted and case.planted.tool == name}
            sanitizing[name] = pool.submit(sanitize, name, right | planted, folder)
        with gpu.lock:
            say("The card is free")
            printed, outputs = run_all(right, gpu)
            say(f"Ran {len(printed)}")
            counts = profile({name: right[name] for name in printed}, folder)
            say(f"Profiled {len(counts)}")
    reports = {name: future.result() for name, future in sanitizing.items()}
    kernels = {
        case.name: Observed(
            digest=case.digest,
            printed=printed.get(case.name),
            counts=counts.get(case.name, {}),
            sanitizer={name: found[case.name] for name, found in reports.items() if case.name in found},
        )
        for case in corpus
    }
    tools = {name: re.findall(r"Version ([\d.]+)", tool(name, "--version")) for name in ("ncu", "compute-sanitizer")}
    versions = {name: "".join(found) for name, found in tools.items()} | measured_on.versions
    recording = Recording(measured_on=measured_on.model_copy(update={"versions": versions}), kernels=kernels)
    save(recording, outputs, kept={case.name for case in cases() if names and case.name not in names})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch), sys.argv[2:])
