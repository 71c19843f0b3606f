"""Measure `class copies`: what it finds of disguised copies, what it wrongly lists, and its time on a large class.

.venv/bin/python benchmarks/copy_detection.py accuracy [FOLDER...]   # with more answers, as ID__NAME.right.py
.venv/bin/python benchmarks/copy_detection.py class 2000 [--compile]
"""

import argparse
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import nbformat
from disguises import DISGUISES

from autograder.answer import Answer
from autograder.authoring.assigning import assign
from autograder.authoring.proofs import read_proof
from autograder.classroom.commands import create_course
from autograder.classroom.copies.compiled import flows
from autograder.classroom.copies.matching import MIN_GRAMS, Work, likeness
from autograder.classroom.copies.search import given_in, texts_of
from autograder.classroom.demo import fill_in
from autograder.classroom.records.folder import Classroom
from autograder.classroom.regions import without_markers
from autograder.cli.class_copies import LEAST
from autograder.course import ASSIGNMENTS_FILE, Course
from autograder.exercises import all_exercises
from autograder.exercises.model import KernelExercise

COURSE = Course.shipped()
COMPILED = ("all five", "all five, and reworded")  # each single disguise is found by its text alone


def reference(name: str) -> Answer:
    answer = COURSE.solution(name)
    return Answer(cuda=without_markers(answer.cuda), python=without_markers(answer.python))


def independent(name: str, folders: list[Path]) -> Iterator[Answer]:
    """Yield the reference, the proof's right answers that are no edit of a solution, and those in the folders."""
    yield reference(name)
    part = "cuda" if all_exercises()[name].language == "cuda" else "python"
    for entry in read_proof(COURSE, name)["right"]:
        if getattr(entry, part) is not None:
            yield entry.answer_in(COURSE, name)
    yield from (Answer.from_file(path) for folder in folders for path in sorted(folder.glob(f"{name}__*.right.py")))


def accuracy(folders: list[Path], cache: Path) -> None:
    rng, copies, honest, short, asked = random.Random(0), {name: [] for name in DISGUISES}, [], [], {}
    for name, exercise in all_exercises().items():
        given = given_in(nbformat.read(COURSE.root / f"release/{exercise.notebook}.ipynb", as_version=4))
        works = [Work.of(texts_of(answer), given) for answer in independent(name, folders)]
        original, works = works[0], [work for work in works if len(work.text) >= MIN_GRAMS]
        honest += [(name, *pair) for pair in combinations(works, 2)]
        if len(original.text) < MIN_GRAMS:
            short.append(f"{name} ({len(original.text)})")
        for label, disguise in DISGUISES.items() if len(original.text) >= MIN_GRAMS else ():
            copies[label].append((name, original, Work.of(texts_of(disguise(original.answer, rng)), given)))
            works += [copies[label][-1][2]] if label in COMPILED else []
        asked |= {id(work): (exercise, work) for work in works if isinstance(exercise, KernelExercise)}
    compiled = flows([(exercise, work.answer) for exercise, work in asked.values()], cache, confine=False)
    for (_, work), flow in zip(asked.values(), compiled, strict=True):
        work.add(flow)
    print(f"Too short to compare, {len(short)} of {len(all_exercises())}: {', '.join(short)}.")
    print(f"{sum(not work.compiled for _, work in asked.values())} of {len(asked)} kernels did not compile.\n")
    print("| Pairs | Number | Listed by text | With compiled code | Lowest | Highest |\n|---|---|---|---|---|---|")
    for label, pairs in (*copies.items(), ("independent", honest)):
        found = [likeness(first, second) for _, first, second in pairs]
        by_text, by_both = (sum(getattr(each, key) >= LEAST for each in found) for key in ("text", "similarity"))
        lowest, highest = (pick(each.similarity for each in found) for pick in (min, max))
        print(f"| {label} | {len(found)} | {by_text} | {by_both} | {lowest:.2f} | {highest:.2f} |")
    listed = Counter(name for name, first, second in honest if likeness(first, second).similarity >= LEAST)
    print(f"\nIndependent pairs that are listed: {dict(listed)}")


def large_class(students: int, compile_too: bool) -> None:
    """Time an assignment of two notebooks, when every answer is another disguised copy of the reference."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        course = create_course(COURSE, Path(scratch, "course"), "week1")
        (course.root / ASSIGNMENTS_FILE).write_text('[week1]\nnotebooks = ["day05", "day06"]')
        assign(Classroom.load(course.root))
        references = {name: reference(name) for name, each in all_exercises().items() if each.week == 1}
        for released in (course.root / "release/week1").glob("*.ipynb"):
            path = Path(shutil.copy(released, scratch))
            fill_in(path, lambda name: Answer(cuda=f"<cuda {name}>", python=f"<python {name}>"))
            for number in range(students):
                (folder := course.root / f"submitted/student{number}/week1").mkdir(parents=True, exist_ok=True)
                (folder / path.name).write_text(_filled(path.read_text(), references, rng))
        command = [sys.executable, "-m", "autograder", "class", "copies", "week1", "--json"]
        command += [] if compile_too else ["--text-only"]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        listed = json.loads(subprocess.run(command, cwd=course.root, stdout=subprocess.PIPE, check=True).stdout)
        seconds, usage = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = usage.ru_utime + usage.ru_stime - before.ru_utime - before.ru_stime
    print(f"{students} students: {seconds:.0f} s, {usage.ru_maxrss >> 10} MiB.")
    print(f"{used:.0f} processor seconds, without those of any sandbox that compiled.")
    print(f"{len(listed)} matches, of {len({name for each in listed for name in each['students']})} authors.")
    print(f"{len({each['students'][0] for each in listed if 'reference:' in each['students'][1]})} match a reference.")


def _filled(text: str, references: dict[str, Answer], rng: random.Random) -> str:
    for name, answer in references.items():
        if f"<python {name}>" in text:
            answer = DISGUISES["dead code"](answer, rng)
            for part in ("cuda", "python"):
                text = text.replace(f"<{part} {name}>", json.dumps(getattr(answer, part))[1:-1])
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    (first := commands.add_parser("accuracy")).add_argument("folders", nargs="*", type=Path)
    first.add_argument("--cache", type=Path, help="keep the compiled code here")
    (second := commands.add_parser("class")).add_argument("students", type=int)
    second.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    if options.command == "class":
        large_class(options.students, options.compile)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            accuracy(options.folders, options.cache or Path(scratch))
