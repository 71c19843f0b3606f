"""Paired timing: each candidate is one CUDA graph over input sets that outgrow the L2, and they take turns."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from autograder.devices.base import NAN_BYTE, as_bytes
from autograder.devices.gpu.executor import card, enqueue, kernel_faults_as_findings, stream, upload_addresses, wait
from autograder.plan import Plan
from autograder.timing import (
    BARE_READ,
    Argument,
    Bare,
    Baseline,
    BenchmarkJob,
    Library,
    Measurements,
    Output,
    bytes_moved,
    gathered,
)

WALKED_BYTES = 1 << 30  # one replay walks at least this much, and at least four times the L2
MAX_SETS = 64
WARM_UP_ROUNDS = 2
ROUNDS = 31
FEWEST_ROUNDS = 3
BENCHMARK_SECONDS = 3  # a slow candidate gets fewer rounds
TRIAL_RUNS = 5  # for each of a library's alternatives
PAUSE_CYCLES = 500_000
READ_THREADS, READ_BYTES_PER_THREAD = 256, 64

Buffers = Mapping[str, Any]  # CuPy arrays of bytes
Replay = Callable[[], None]


def benchmark(job: BenchmarkJob) -> Measurements:
    stream()
    with kernel_faults_as_findings():
        times = _benchmark(job)
    # Other graders share the card. Not after a failure, which ends the process: freeing would fail, or wait for ever.
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    return times


def _benchmark(job: BenchmarkJob) -> Measurements:
    sets = _input_sets(job.arguments)
    outputs = [name for name, value in job.arguments.items() if isinstance(value, Output)]
    replays = {name: _prepare(candidate, job.arguments, sets) for name, candidate in job.candidates.items()}
    empty_the_l2 = _l2_emptier(len(sets) * bytes_moved(job.arguments))

    def time_once(name: str) -> float:
        empty_the_l2()
        # Poisoned outputs before each run: a kernel cannot skip work that an earlier run did.
        for buffers in sets:
            for output in outputs:
                runtime.memsetAsync(buffers[output].data.ptr, NAN_BYTE, buffers[output].size, stream().ptr)
        return replay_seconds(replays[name]) / len(sets)

    began = time.monotonic()
    for _ in range(WARM_UP_ROUNDS):
        for name in replays:
            time_once(name)
    round_seconds = (time.monotonic() - began) / WARM_UP_ROUNDS
    rounds = int(np.clip(BENCHMARK_SECONDS / round_seconds, FEWEST_ROUNDS, ROUNDS))
    times = Measurements({name: [] for name in replays})
    for left in reversed(range(rounds)):
        for name in list(replays)[:: 1 if left % 2 else -1]:  # nobody always runs after the same neighbour
            times.seconds[name].append(time_once(name))
            if left == 0 and name in job.inspected:
                times.outputs[name] = {output: sets[-1][output].get() for output in outputs}
    return times


def _l2_emptier(walked_bytes: int) -> Replay:
    """Return a read of other memory, for inputs that outgrow the L2.

    Loads that are marked evict-first displace only each other. A kernel of those would otherwise find the last sets
    still cached from the candidate before it.
    """
    if walked_bytes <= card().l2_bytes:
        return lambda: None
    return _bare(BARE_READ, {"other memory": cupy.zeros(3 * card().l2_bytes, np.uint8)})


def replay_seconds(replay: Replay) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    _bare_kernel("pause")((1,), (1,), (np.int64(PAUSE_CYCLES),))
    start.record()
    replay()
    end.record()
    wait()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3


def _input_sets(arguments: Mapping[str, Argument]) -> list[Buffers]:
    first = {
        name: cupy.empty(value.nbytes, np.uint8) if isinstance(value, Output) else cupy.asarray(as_bytes(value))
        for name, value in arguments.items()
        if isinstance(value, np.ndarray | Output)
    }
    size = max(bytes_moved(arguments), 1)
    wanted = math.ceil(max(WALKED_BYTES, 4 * card().l2_bytes) / size)
    room = runtime.memGetInfo()[0] // (4 * size)  # baselines and scratch need memory too
    copies = min(wanted, room, MAX_SETS) - 1
    return [first, *({name: data.copy() for name, data in first.items()} for _ in range(copies))]


def _prepare(candidate: Plan | Baseline, arguments: Mapping[str, Argument], sets: list[Buffers]) -> Replay:
    if isinstance(candidate, Library):
        return _capture_library(candidate, arguments, sets)
    if isinstance(candidate, Bare):
        return capture([_bare(candidate, buffers) for buffers in sets])
    sizes = {name: buffer.nbytes for name, buffer in candidate.buffers.items() if buffer.scratch}
    scratch = {name: cupy.full(size, NAN_BYTE, np.uint8) for name, size in sizes.items()}
    return capture([_planned(candidate, {**buffers, **scratch}) for buffers in sets])


def _planned(plan: Plan, buffers: Buffers) -> Replay:
    addresses = {name: data.data.ptr for name, data in buffers.items()}
    upload_addresses(plan, addresses)

    def replay(buffers_kept_alive_by: object = buffers) -> None:
        enqueue(plan, addresses)

    return replay


def _bare(baseline: Bare, buffers: Buffers) -> Replay:
    """Return a bare read or copy of the set's own bytes, since a card moves real data more slowly than zeros."""
    data = cupy.concatenate(list(buffers.values()))
    if baseline.motion == "copy":
        half = data.size // 512 * 256
        return lambda: data[half:].data.copy_from_device_async(data.data, half, stream())
    blocks = math.ceil(data.size / (READ_THREADS * READ_BYTES_PER_THREAD))
    sink = cupy.empty(1, np.uint32)
    return lambda: _bare_kernel("bare_read")((blocks,), (READ_THREADS,), (data, np.int64(data.size // 16), sink))


def capture(calls: list[Replay]) -> Replay:
    calls[0]()  # loads the code, which cannot happen during a capture
    wait()
    stream().begin_capture()
    for call in calls:
        call()
    graph = stream().end_capture()

    def replay(buffers_kept_alive_by: object = calls) -> None:
        graph.launch(stream())

    return replay


def _capture_library(library: Library, arguments: Mapping[str, Argument], sets: list[Buffers]) -> Replay:
    import torch

    def tensor(data: Any, like: np.ndarray | Output) -> Any:
        return torch.as_tensor(data, device="cuda").view(getattr(torch, like.dtype.name)).view(like.shape)

    named = [
        {name: tensor(buffers[name], x) if isinstance(x, np.ndarray | Output) else x for name, x in arguments.items()}
        for buffers in sets
    ]
    calls: list[Sequence[object]] = [list(gathered(each).values()) for each in named]
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream().ptr))
    if library.prepare is not None:
        calls = [library.prepare(*call) for call in calls]
    if not library.alternatives:
        return _capture_torch(library.function, calls)
    replays, refusals = [], []
    for function in (library.function, *library.alternatives):
        try:
            replays.append(_capture_torch(function, calls))
        except RuntimeError as refusal:  # how torch says that it has no kernel for this card or these arguments
            refusals.append(str(refusal))
    if not replays:
        raise RuntimeError(f"{library.name} does not run on this card: {refusals[0]}")
    return min(replays, key=lambda replay: min(replay_seconds(replay) for _ in range(TRIAL_RUNS)))


def _capture_torch(function: Callable[..., object], calls: list[Sequence[object]]) -> Replay:
    import torch

    function(*calls[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for call in calls:
            function(*call)

    def replay(tensors_kept_alive_by: object = calls) -> None:
        graph.replay()

    return replay


@cache
def _bare_kernel(name: str) -> Any:
    return cupy.RawKernel(Path(__file__).with_name("bare.cu").read_text(encoding="utf-8"), name)
