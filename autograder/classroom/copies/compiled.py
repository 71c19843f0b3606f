"""An answer's compiled kernels as hashes of their data flow, which know no name, comment, layout or dead code."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from autograder.answer import Answer
from autograder.cards import card_named
from autograder.classroom.copies.text import stable_hash
from autograder.exercises.model import KernelExercise
from autograder.judge.trial import Trial
from autograder.lessons.catalog import lesson_of
from autograder.line_table import answer_files, lines_named
from autograder.plan import Kernel, Part
from autograder.planner.sandbox import Sandbox
from autograder.stored import Stored

DEPTH = 3  # an instruction is known by its operation, and by those that feed it from this far back
MAX_INSTRUCTIONS = 20_000  # of a kernel
MAX_SANDBOXES = 8  # each holds torch
_INSTRUCTION = re.compile(r"[\s{]*(?:@!?%?\w+\s+)?([a-z][\w.:]*)\s+([^;]*);")
_OPERAND = re.compile(r"%[\w.]+|(?<![\w$])-?\d\w*")
_NO_RESULT = ("st.", "red.", "bar", "bra", "cp.", "stmatrix")


class Flow(Stored):
    """The hashes of an answer's kernels, by the part and the line that they come from. Empty if it does not compile."""

    lines: dict[Part, dict[int, list[int]]] = {}


def flows(answers: Sequence[tuple[KernelExercise, Answer]], cache: Path, confine: bool) -> Iterator[Flow]:
    """Yield the flow of each answer. It is compiled in a sandbox, unless `cache` has it from an earlier run."""
    sandboxes = [Sandbox(confine) for _ in range(min(MAX_SANDBOXES, len(os.sched_getaffinity(0))))]
    idle: SimpleQueue[Sandbox] = SimpleQueue()
    for sandbox in sandboxes:
        idle.put(sandbox)

    def flow(asked: tuple[KernelExercise, Answer]) -> Flow:
        exercise, answer = asked
        path = cache / f"{hashlib.sha256(repr((exercise.id, DEPTH, answer)).encode()).hexdigest()[:32]}.json"
        if path.exists():
            return Flow.read(path)
        sandbox = idle.get()
        try:
            found = _flow(sandbox, exercise, answer)
        finally:
            idle.put(sandbox)
        if found.lines:  # a failure may be the machine's, such as a timeout
            found.write(path)
        return found

    threads = ThreadPoolExecutor(len(sandboxes))
    try:
        yield from threads.map(flow, answers)
    finally:
        threads.shutdown(cancel_futures=True)
        for sandbox in sandboxes:
            sandbox.close()


def _flow(sandbox: Sandbox, exercise: KernelExercise, answer: Answer) -> Flow:
    """Compile the kernels that the launcher runs on the exercise's timed shape, or else on its last visible case."""
    lesson, case = lesson_of(exercise.notebook), exercise.speed.case if exercise.speed else exercise.cases[-1]
    target = card_named(lesson.manifest.card if lesson else None).target
    reply = sandbox.plan(answer, exercise.id, target, [Trial(exercise, case, [0], shapes_only=True).call])
    plans = reply.plans[0] if reply.plans else []
    lines: dict[Part, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for kernel in {launch.kernel.ptx: launch.kernel for plan in plans[-1:] for launch in plan.launches}.values():
        for line, value in hashes(kernel):
            lines[kernel.part][line].add(value)
    return Flow(lines={part: {line: sorted(found) for line, found in own.items()} for part, own in lines.items()})


def hashes(kernel: Kernel) -> Iterator[tuple[int, int]]:
    """Yield the answer's line and the hash of each instruction of a kernel."""
    own = answer_files(kernel.ptx, kernel.part)
    line, count = 0, 0
    made_by: dict[str, list[int]] = {}  # by register: the hash of what last wrote it, at each depth
    for text in _entry(kernel).replace(",\n", ",").split("\n"):
        line = next(iter(lines_named(text, own)), line)
        if not (match := _INSTRUCTION.match(text)) or (count := count + 1) > MAX_INSTRUCTIONS:
            continue
        operation, operands = match.groups()
        split = 0 if operation.startswith(_NO_RESULT) else operands.find("}" if operands.startswith("{") else ",") + 1
        written, read = _OPERAND.findall(operands[:split]), _OPERAND.findall(operands[split:])
        leaves = [re.sub(r"^%\D+\d+$", "%", each) for each in read]  # a special register keeps its name
        levels = [stable_hash(operation)]
        for depth in range(DEPTH):
            inputs = (
                str(made_by[each][depth]) if each in made_by else leaf for each, leaf in zip(read, leaves, strict=True)
            )
            levels.append(stable_hash(f"{operation} {sorted(inputs)}"))
        made_by |= dict.fromkeys(written, levels)
        yield line, levels[-1]


def _entry(kernel: Kernel) -> str:
    """Return the kernel's own part of its PTX, which may hold others that are never launched."""
    return re.split(r"\.entry\s", kernel.ptx.partition(f".entry {kernel.entry}(")[2])[0]
