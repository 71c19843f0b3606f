"""Time and memory of `class grade` on Week 1, on the simulator, for classes whose answers all differ.

python benchmarks/class_grading.py [STUDENTS ...]      # by default 12; with one worker, then one for each core

Every student answers every exercise. Their text differs, so no compiler's cache could serve two of them, and one in
three has a wrong answer. Time and memory cover the command and all its children: workers and sandboxes.
"""

import contextlib
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import psutil

from autograder.answer import Answer
from autograder.classroom.commands import create_course
from autograder.classroom.demo import fill_in
from autograder.course import Course

SAMPLE_SECONDS = 1
MISTAKES = ("missing_barrier", "bank_conflicts", "illegal_address")


def answer(course: Course, number: int, exercise_id: str) -> Answer:
    reference = course.solution(exercise_id)
    mistake = course.solutions / "samples/week1" / MISTAKES[number // 3 % len(MISTAKES)] / f"{exercise_id}.cu"
    cuda = mistake.read_text(encoding="utf-8") if number % 3 == 2 and mistake.exists() else reference.cuda
    moved = "\n" * number  # Triton's cache knows a kernel by its text and its first line
    return Answer(
        python=f"STUDENT = {number}\n{moved}{reference.python}",
        cuda=cuda and f"constexpr int STUDENT = {number};\n{moved}{cuda}",
    )


def measure(course: Course, students: int, workers: int) -> str:
    for number in range(students):
        folder = course.root / f"submitted/variant_{number:03}/week1"
        for path in shutil.copytree(course.root / "release/week1", folder).glob("*.ipynb"):
            fill_in(path, partial(answer, course, number))
    command = [sys.executable, "-m", "autograder", "class"]
    grade = [*command, "grade", "week1", "--device", "sim", "--workers", str(workers)]
    began, peak, cpu = time.monotonic(), 0, 0.0
    driver = psutil.Popen(grade, cwd=course.root, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        memory, seconds = usage(driver)
        peak, cpu = max(peak, memory), max(cpu, seconds)
        time.sleep(SAMPLE_SECONDS)
    wall = time.monotonic() - began
    subprocess.run([*command, "export", "week1"], cwd=course.root, check=True, stdout=subprocess.DEVNULL)
    with (course.root / "week1-grades.csv").open(encoding="utf-8") as file:
        scores = [float(row["score"] or "nan") for row in csv.DictReader(file)]
    if driver.returncode or scores.count(max(scores)) != students - students // 3:
        sys.exit(f"The marks are not those of these answers: {scores}")
    return f"| {students} | {workers} | {wall:.0f} | {wall / students:.1f} | {cpu / students:.1f} | {peak >> 20} |"


def usage(driver: psutil.Process) -> tuple[int, float]:
    """Memory, with shared pages counted once, and processor seconds, with those of children that have ended."""
    memory, seconds = 0, 0.0
    with contextlib.suppress(psutil.Error):
        for process in (driver, *driver.children(recursive=True)):
            seconds += sum(process.cpu_times()[:4])
            with contextlib.suppress(psutil.Error):
                memory += process.memory_full_info().pss
    return memory, seconds


def main(sizes: list[int]) -> None:
    print("| Students | Workers | Seconds | Seconds a student | Processor seconds a student | Peak MiB |")
    print("|---" * 6 + "|")
    for students, workers in product(sizes, sorted({1, len(os.sched_getaffinity(0))})):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(create_course(Course.shipped(), Path(folder), "week1"), students, workers), flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [12])
