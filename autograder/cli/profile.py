"""`profile`.

The kernels run in this process, and not in the judge's GPU process: that one is killed when its work is done, and a
profiler collects its records only from a process that exits. The answer's Python still runs in the sandbox.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Annotated

import numpy as np
import typer

from autograder.answer import Answer
from autograder.course import Course, CourseError
from autograder.devices.base import NAN_BYTE, as_bytes
from autograder.devices.gpu import NoGpuError
from autograder.devices.gpu.client import card_lock
from autograder.exercises import find_exercise
from autograder.exercises.cases import Case
from autograder.exercises.model import KernelExercise
from autograder.findings import AnswerError
from autograder.judge.bench import card_needed
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.judge.verdict import Failure
from autograder.plan import Plan
from autograder.planner.sandbox import Sandbox
from autograder.report.content import failure_report
from autograder.report.text import as_text
from autograder.submission.reading import FILE_SUFFIXES, read_answer

MOST_GROWTH = 8  # of the product of the sizes: a timed shape is large already
_SIZE = re.compile(r"(\w+)=(.*)")


def profile(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="ID [FILE] [SIZE=N]...",
            help="FILE is a saved notebook, or FILE.py with FILE.cu beside it. Default: the reference. "
            "SIZE=N, such as n=8, replaces one size of the timed shape.",
        ),
    ],
) -> None:
    """Run answers once on their timed shapes, for a profiler to watch. Needs a GPU, and checks no output.

    Put `ncu --target-processes all`, `nsys profile` or `compute-sanitizer --target-processes application-only` in front
    of this command.
    """
    jobs = list(answers_named(words))
    with closing(Sandbox()) as sandbox:
        sandbox.warm_up()  # torch loads while the GPU starts
        executor = _start_gpu()
        card = executor.card()
        for exercise, timed, answer in jobs:
            if needed := card_needed(exercise, card.target):
                raise CourseError(f"{exercise.id} needs {needed}, and this is the {card.name}.")
            try:
                trial = Trial(exercise, timed, [0])
            except ValueError as error:  # NumPy's, for sizes that the exercise's contract rules out
                raise CourseError(f"{exercise.id} has no inputs of the shape {timed.shape}: {error}") from None
            try:
                for plan in plan_variants(sandbox, exercise.id, answer, trial, card.target):
                    _run(executor, plan, trial)
                    names = ", ".join(launch.kernel.name for launch in plan.launches)
                    print(f"{exercise.id}: ran {names} at {timed.shape} on the {card.name}")
            except AnswerError as error:
                print(as_text(failure_report(exercise.id, answer, Failure(error.finding, str(timed)))))
                raise typer.Exit(1) from None


def answers_named(words: Sequence[str]) -> Iterator[tuple[KernelExercise, Case, Answer]]:
    """Parse the arguments.

    Each word is an exercise's id or, for the id before it, the file that holds its answer or a size.
    """
    left = list(words)
    while left:
        name = left.pop(0)
        if Path(name).suffix:
            raise CourseError(f"Give an exercise's id and then, if you like, one .py, .cu or .ipynb file; not {name}.")
        exercise = find_exercise(name)
        if not isinstance(exercise, KernelExercise) or exercise.speed is None:
            raise CourseError(f"{name} has no timed shape.")
        given = left and left[0].lower().endswith(FILE_SUFFIXES)
        path = Path(left.pop(0)) if given else Course.find().solution_path(name)
        sizes = []
        while left and (size := _SIZE.fullmatch(left[0])):
            sizes.append((size[1], size[2]))
            left.pop(0)
        yield exercise, _resized(exercise.speed.case, sizes), read_answer(exercise, path)


def _resized(timed: Case, sizes: Sequence[tuple[str, str]]) -> Case:
    for name, text in sizes:
        if type(timed.sizes.get(name)) is not int or not re.fullmatch(r"[1-9][0-9]{0,11}", text):
            raise CourseError(f"{name}={text} is not a whole number from 1 up for one of the sizes {timed.shape}.")
    resized = replace(timed, sizes={**timed.sizes, **{name: int(text) for name, text in sizes}})
    if resized.weight > MOST_GROWTH * timed.weight:
        raise CourseError(f"{resized.shape} is more than {MOST_GROWTH} times the timed shape, {timed.shape}.")
    return resized


def _start_gpu() -> ModuleType:
    try:
        from autograder.devices.gpu import executor

        executor.card()
    except ModuleNotFoundError as error:
        raise NoGpuError("CuPy is not installed" if error.name == "cupy" else str(error)) from error
    except (ImportError, RuntimeError) as error:
        raise NoGpuError(str(error).strip().splitlines()[-1]) from error
    return executor


def _run(executor: ModuleType, plan: Plan, trial: Trial) -> None:
    """Run a plan once. Copies and memsets prepare the buffers, so a profiler sees only the answer's kernels."""
    import cupy

    with card_lock(), executor.kernel_faults_as_findings():
        buffers = {name: cupy.asarray(as_bytes(np.ascontiguousarray(data))) for name, data in trial.inputs.items()}
        for name in plan.buffers.keys() - buffers.keys():
            blank = buffers[name] = cupy.empty(plan.buffers[name].nbytes, np.uint8)
            cupy.cuda.runtime.memsetAsync(blank.data.ptr, NAN_BYTE, blank.size, executor.stream().ptr)
        executor.enqueue(plan, {name: data.data.ptr for name, data in buffers.items()})
        executor.wait()
