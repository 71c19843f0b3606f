"""Compile each kernel exercise's reference solution for each card, and see that its launches fit. Nothing is run.

python benchmarks/architectures.py [ID ...] [--arch 75 89]

It plans the largest visible case and the timed shapes, with every autotune config. A cell is the most shared memory
that a block asks for, in KB. It exits with 1 if an exercise fails on a card that has its instructions.
"""

import argparse
import math
import re
import sys
from contextlib import closing

from autograder.answer import Answer
from autograder.course import Course
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.model import KernelExercise
from autograder.findings import AnswerError
from autograder.judge.bench import card_needed
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.lessons.interactives import cards
from autograder.plan import Launch, Target
from autograder.planner.nvrtc import resources
from autograder.planner.sandbox import Sandbox

REGISTERS = 65536  # of an SM
TENSOR_MEMORY_COLUMNS = 512  # of a Blackwell SM
OTHER_RTX_CARDS = ({"arch": 86, "sms": 28, "shared_kb": 100}, {"arch": 120, "sms": 30, "shared_kb": 100})  # 3060, 5060


class DoesNotFitError(Exception):
    pass


def target_of(card: dict[str, int]) -> Target:
    reserved_kb = 1 if card["arch"] >= 80 else 0  # the driver's, in each block
    limit = (card["shared_kb"] - reserved_kb) * 1024
    return Target(arch=card["arch"], sm_count=card["sms"], shared_limit=limit, simulated=False)


def most_shared(sandbox: Sandbox, exercise: KernelExercise, target: Target) -> int:
    answer = Course.shipped().solution(exercise.id)
    trials = [Trial(exercise, max(exercise.cases, key=lambda case: case.weight), [0])]
    trials += [Trial(exercise, case, [0], shapes_only=True) for case in exercise.speed.cases] if exercise.speed else []
    try:
        plans = [plan for trial in trials for plan in plan_variants(sandbox, exercise.id, answer, trial, target)]
    except AnswerError as error:
        raise DoesNotFitError(" ".join([error.finding.message, *(site.note for site in error.finding.sites)])) from None
    launches = [launch for plan in plans for launch in plan.launches]
    distinct = {(launch.kernel.ptx, launch.block, launch.shared_mem): launch for launch in launches}
    return max(shared_bytes(answer, launch, target) for launch in distinct.values())


def shared_bytes(answer: Answer, launch: Launch, target: Target) -> int:
    """The planner has checked the dynamic part. Triton has no static part, and fits its registers to its block."""
    kernel, total = launch.kernel, launch.shared_mem
    if kernel.part == "cuda":
        used = resources(answer.cuda, kernel.name, target)
        total += used.shared_bytes
        if math.ceil(used.registers / 8) * 8 * math.prod(launch.block) > REGISTERS:
            raise DoesNotFitError(f"{kernel.name} has {used.registers} registers, in a block of {launch.block}")
    if total > target.shared_limit:
        raise DoesNotFitError(f"{kernel.name} needs {total} bytes of shared memory, of {target.shared_limit}")
    if any(int(columns) > TENSOR_MEMORY_COLUMNS for columns in re.findall(r"tcgen05\.alloc.*, (\d+);", kernel.ptx)):
        raise DoesNotFitError(f"{kernel.name} needs more tensor memory than an SM has")
    return total


def main() -> None:
    known = {card["arch"]: target_of(card) for card in (*cards().values(), *OTHER_RTX_CARDS)}
    kernels = [name for name, exercise in all_exercises().items() if isinstance(exercise, KernelExercise)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", default=kernels)
    parser.add_argument("--arch", nargs="+", type=int, choices=known, default=list(known))
    arguments, failures = parser.parse_args(), []
    print(f"{'':28}", *(f"{f'sm_{arch}':>7}" for arch in arguments.arch))
    with closing(Sandbox()) as sandbox:
        for exercise in map(find_exercise, arguments.ids):
            cells = []
            for target in (known[arch] for arch in arguments.arch):
                try:
                    cannot = card_needed(exercise, target)
                    cells.append("-" if cannot else f"{most_shared(sandbox, exercise, target) / 1024:.0f}")
                except DoesNotFitError as error:
                    cells.append("FAIL")
                    failures.append(f"{exercise.id} on sm_{target.arch}: {error}")
            print(f"{exercise.id:28}", *(f"{cell:>7}" for cell in cells), flush=True)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
