"""Grade the solutions and the untouched release with `nbgrader autograde`. Exit with 1 unless they get all and 0.

KERNEL_COURSE_DEVICE=sim python benchmarks/whole_course.py          # or gpu; by default, every week
python benchmarks/whole_course.py week2 week1/day03 --jobs 2        # a week, and the notebooks whose names start so

Each part has a course folder of its own, so that parts can be graded side by side. On a GPU they take turns.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

from autograder.classroom.cells import grade_id, is_test
from autograder.classroom.commands import create_course
from autograder.classroom.demo import BLANK, COMPLETE, fill_in
from autograder.classroom.records.folder import nbgrader_environment
from autograder.course import Course, CourseError
from autograder.judge.judge import Judge

SHARE_DUE = {COMPLETE: 1, BLANK: 0}


@dataclass(frozen=True)
class Result:
    student: str
    test: str
    marks: float | None  # in the gradebook; None if the test reached no verdict
    points: float
    report: str

    @property
    def as_due(self) -> bool:
        return self.marks == SHARE_DUE[self.student] * self.points


def grade(part: str, folder: Path, options: list[str]) -> list[Result]:
    week, _, start = part.partition("/")
    course = create_course(Course.shipped(), folder / part.replace("/", "-"), week)
    for student in SHARE_DUE:
        shutil.copytree(course.root / "release" / week, course.root / "submitted" / student / week)
    for path in (course.root / "submitted" / COMPLETE / week).glob("*.ipynb"):
        fill_in(path, course.solution)
    command = [
        sys.executable,
        "-m",
        "nbgrader",
        "autograde",
        week,
        f"--notebook={start}*",
        "--log-level=ERROR",
        *options,
    ]
    subprocess.run(command, cwd=course.root, env=os.environ | nbgrader_environment(), check=True)
    names = sorted(path.stem for path in (course.root / "release" / week).glob(f"{start}*.ipynb"))
    return [result for student in SHARE_DUE for name in names for result in results(course, week, name, student)]


def results(course: Course, week: str, name: str, student: str) -> list[Result]:
    with Gradebook(f"sqlite:///{course.root / 'gradebook.db'}") as gradebook:
        marks = {each.name: each.auto_score for each in gradebook.find_submission_notebook(name, week, student).grades}
    graded = nbformat.read(course.root / "autograded" / student / week / f"{name}.ipynb", as_version=4)
    return [
        Result(student, grade_id(cell), marks[grade_id(cell)], cell.metadata.nbgrader.points, report(cell))
        for cell in filter(is_test, graded.cells)
    ]


def report(test: nbformat.NotebookNode) -> str:
    shown = [output.data["text/plain"] for output in test.outputs if output.output_type == "display_data"]
    errors = [f"{output.ename}: {output.evalue}" for output in test.outputs if output.output_type == "error"]
    return "\n".join(shown + errors)


def summary(found: list[Result]) -> str:
    scores = (f"{name} {sum(each.marks or 0 for each in found if each.student == name):g}" for name in SHARE_DUE)
    points = [each.points for each in found if each.student == COMPLETE]
    return f"{', '.join(scores)}, of {sum(points):g} marks in {len(points)} tests"


def grade_all(parts: list[str], folder: Path, options: list[str], jobs: int) -> bool:
    began, everything, finished = time.monotonic(), [], 0
    with ThreadPoolExecutor(jobs) as pool:
        futures = {pool.submit(grade, part, folder, options): part for part in parts}
        for future in as_completed(futures):
            try:
                found = future.result()
            except CourseError as error:
                print(f"{futures[future]}: {error}", flush=True)
                continue
            print(f"{futures[future]}: {summary(found)}; done at {time.monotonic() - began:.0f} s", flush=True)
            for each in (each for each in found if not each.as_due):
                marks = "no verdict" if each.marks is None else f"{each.marks:g} of {each.points:g}"
                print(f"\nWRONG  {each.student}, {each.test}: {marks}\n{each.report}\n", flush=True)
            everything, finished = everything + found, finished + 1
    print(f"{finished} of {len(parts)} parts graded: {summary(everything)}")
    return finished == len(parts) and all(each.as_due for each in everything)


def main() -> None:
    release = Course.shipped().root / "release"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=sorted(path.name for path in release.glob("week*")))
    parser.add_argument("--jobs", type=int, default=1, help="how many parts are graded at once")
    parser.add_argument("--no-bubblewrap", action="store_true", help="the answers are the course's own")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the course folders here, and leave them")
    arguments = parser.parse_args()
    for week, _, start in (part.partition("/") for part in arguments.parts):
        if not any((release / week).glob(f"{start}*.ipynb")):
            parser.error(f"no notebook is release/{week}/{start}*")
    with Judge() as judge:
        kind, name = ("gpu", judge.gpu.name) if judge.gpu else ("sim", "simulator")
    print(f"Grading on the {name}, {'without' if arguments.no_bubblewrap else 'inside'} bubblewrap", flush=True)
    options = [f"--ExecuteTests.device={kind}", f"--ExecuteTests.confine={not arguments.no_bubblewrap}"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        sys.exit(0 if grade_all(arguments.parts, folder, options, arguments.jobs) else 1)


if __name__ == "__main__":
    main()
