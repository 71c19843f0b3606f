"""Time one shape by the method of `bench`, and check every candidate's outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from autograder.answer import Answer
from autograder.devices.gpu import benchmarking, executor
from autograder.devices.gpu.client import card_lock
from autograder.exercises import find_exercise
from autograder.exercises.cases import Case
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.planner.sandbox import Sandbox
from autograder.results import Benchmark, SolutionTiming
from autograder.timing import BenchmarkJob, Library, Measurements, Output, bytes_moved
from benchmarks.sweep.family import Family, Peer, Tensors


class WrongOutputError(Exception):
    """A candidate's results differ from the family's reference."""


def measure(sandbox: Sandbox, family: Family, answers: Mapping[str, Answer], case: Case) -> Benchmark:
    """Time the answers beside the installed peers. Of an answer's autotune configs, the fastest counts."""
    trial, target = Trial(find_exercise(family.exercise), case, [0]), executor.card().target
    torch.cuda.set_stream(torch.cuda.ExternalStream(executor.stream().ptr))
    plans = {
        f"{name}#{index}": plan
        for name, answer in answers.items()
        for index, plan in enumerate(plan_variants(sandbox, family.exercise, answer, trial, target))
    }
    peers = [peer for peer in family.peers if peer.is_installed]
    baselines = {peer.baseline.name: peer.baseline for peer in peers}
    results = {peer.baseline.name: _first_call(peer, trial) for peer in peers}  # which may compile, so with no lock
    with card_lock():
        times = benchmarking.benchmark(BenchmarkJob(trial.arguments, plans | baselines, tuple(plans)))
        expected = family.reference(**{name: _on_card(value) for name, value in trial.given.items()})
        for name, outputs in times.outputs.items():
            results[name] = {key: _on_card(data.view(trial.outputs[key].dtype)) for key, data in outputs.items()}
        for name, outputs in results.items():
            _check(name, outputs, expected, family.tolerance)
    return Benchmark(
        case=case.shape,
        nbytes=bytes_moved(trial.arguments),
        flops=0,
        baselines={name: times.median(name) for name in baselines},
        solutions={name: _fastest(times, name, list(baselines)) for name in answers},
    )


def _on_card(value: Any) -> Any:
    if isinstance(value, Output):
        return torch.full(value.shape, torch.nan, dtype=getattr(torch, value.dtype.name), device="cuda")
    return torch.tensor(value, device="cuda") if isinstance(value, np.ndarray) else value


def _first_call(peer: Peer, trial: Trial) -> Tensors:
    """Call a library once, and return its results. A bare read or copy has none."""
    if not isinstance(library := peer.baseline, Library):
        return {}
    arguments = {name: _on_card(value) for name, value in trial.arguments.items()}
    prepared = library.prepare(*arguments.values()) if library.prepare else arguments.values()
    library.function(*prepared)
    return peer.results(*prepared) if peer.results else {name: arguments[name] for name in trial.outputs}


def _check(candidate: str, results: Tensors, expected: Tensors, tolerance: float) -> None:
    for name, result in results.items():
        wanted = expected[name].float().flatten()
        bound = tolerance * (wanted.abs() + wanted.square().mean().sqrt())
        if wrong := int((~((result.float().flatten() - wanted).abs() <= bound)).sum()):
            raise WrongOutputError(f"{candidate} has {wrong:,} of the {len(wanted):,} elements of {name} wrong")


def _fastest(times: Measurements, name: str, baselines: list[str]) -> SolutionTiming:
    best = min((label for label in times.seconds if label.startswith(f"{name}#")), key=times.median)
    return SolutionTiming(seconds=times.median(best), speed={each: times.speed(best, each) for each in baselines})
