"""Run the simulator's corpus on this GPU and on the simulator, and print where they differ: `./run corpus [KERNEL...]`.

It exits with 1 if any kernel differs, and with 2 if there is no GPU. Kernels with a planted fault are never run, since
they might hang the card.
"""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
from simulator.corpus import Case, cases, ulps_between

from autograder.cards import CARDS, SIMULATED_ARCHS, card_of
from autograder.devices.base import Device, Memory
from autograder.devices.gpu import Gpu, NoGpuError
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.plan import Plan, Target

AGREES, DIFFERS, LEFT_OUT = "agrees", "DIFFERS", "left out"
_MAX_WORKERS = 16


@dataclass(frozen=True)
class Outcome:
    """What one device made of a kernel."""

    memory: Memory
    printed: str = ""
    error: str = ""


def outcome_of(device: Device, plan: Plan, before: Memory) -> Outcome:
    memory = {name: data.copy() for name, data in before.items()}
    try:
        return Outcome(memory, device.run(plan, memory).printed)
    except (AnswerError, RuntimeError) as error:
        return Outcome(memory, error=str(error))


def prepared(case: Case, gpu: Target) -> tuple[Plan, Memory, Outcome] | str:
    """Return a kernel's plan for the GPU, its inputs and the simulator's outcome, or why this GPU cannot take it."""
    card = card_of("GPU", gpu) if gpu.arch in SIMULATED_ARCHS else CARDS[case.card]
    try:
        plan, memory = case.plan(gpu)
    except Exception:  # Triton's errors have no common base
        return f"it does not compile for sm_{gpu.arch}"
    if any(launch.shared_mem > gpu.shared_limit for launch in plan.launches):
        return "it needs more shared memory"
    return plan, memory, outcome_of(Simulator(counting=False, card=card), *case.plan(card.target))


def _silence_the_compiler() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def prepared_apart(case: Case, gpu: Target) -> tuple[Plan, Memory, Outcome] | str:
    """Prepare a kernel in a process of its own, which Triton aborts on some instructions that a card lacks."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), _silence_the_compiler) as process:
        try:
            return process.submit(prepared, case, gpu).result()
        except BrokenExecutor:
            return f"the compiler crashes on it for sm_{gpu.arch}"


def differences(case: Case, simulated: Outcome, real: Outcome) -> Iterator[str]:
    """Yield a line for each way in which the two outcomes differ."""
    if simulated.error or real.error:
        yield f"simulator: {simulated.error or 'runs to its end'}"
        yield f"card: {real.error or 'runs to its end'}"
        return
    if simulated.printed != real.printed:
        yield f"the simulator prints {simulated.printed!r:.200}, and the card {real.printed!r:.200}"
    arrays = case.arguments()
    for name in case.compared:
        ours, theirs = (outcome.memory[name].view(arrays[name].dtype) for outcome in (simulated, real))
        wrong = np.flatnonzero(ulps_between(ours, theirs) > case.ulps if ours.dtype.kind == "f" else ours != theirs)
        if wrong.size:
            first = wrong[0]
            yield (
                f"{name}: {wrong.size:,} of {ours.size:,} elements. "
                f"{name}[{first}] is {ours[first]!s} on the simulator, and {theirs[first]!s} on the card"
            )


def compare(corpus: Sequence[Case], gpu: Device) -> Counter[str]:
    """Print each kernel's verdict as it comes, and return how many had each."""
    verdicts = Counter[str]()
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_WORKERS)) as pool:
        for case, ready in zip(corpus, pool.map(partial(prepared_apart, gpu=gpu.target), corpus), strict=True):
            if isinstance(ready, str):
                verdict, details = LEFT_OUT, [ready]
            else:
                plan, memory, simulated = ready
                details = list(differences(case, simulated, outcome_of(gpu, plan, memory)))
                verdict = DIFFERS if details else AGREES
            verdicts[verdict] += 1
            print(f"{verdict:9} {case.name}", *details, sep="\n            ", flush=True)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run corpus", description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="run only these")
    names, right = parser.parse_args().kernels, {case.name: case for case in cases() if not case.planted}
    if unknown := [name for name in names if name not in right]:
        parser.error(f"the corpus has no right kernel named {unknown[0]}")
    try:
        gpu = Gpu()
    except NoGpuError as error:
        parser.exit(2, f"There is no usable GPU: {error}. `./run doctor` says more.\n")
    multiprocessing.set_forkserver_preload(["__main__", "simulator.triton_compiling"])
    with closing(gpu):
        verdicts = compare([right[name] for name in names or right], gpu)
    print(
        f"On the {gpu.name} (sm_{gpu.target.arch}), the simulator agrees on {verdicts[AGREES]} kernels and differs on "
        f"{verdicts[DIFFERS]}. Left out: {verdicts[LEFT_OUT]}."
    )
    return int(verdicts[DIFFERS] > 0)


if __name__ == "__main__":
    sys.exit(main())
