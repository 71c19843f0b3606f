"""Run a function as several torch.distributed processes on this machine, and name what goes wrong between them.

A rank announces each collective to its parent, and starts it only once all the ranks have announced the same one. So a
mismatch, which would hang or corrupt memory, is reported at once. The processes meet in a private folder.
"""

import contextlib
import functools
import inspect
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

from autograder.findings import fault
from autograder.planner import file_group
from autograder.planner.rank_faults import Message, mismatch, on_rank, stuck
from autograder.planner.worker import answer_sites, finding_of

START_SECONDS = 60
STOP_SECONDS = 1
SILENCE_SECONDS = {"files": 8, "gloo": 8, "nccl": 120}  # between collectives; a GPU loads its libraries in that time
COLLECTIVES = (
    "all_reduce", "reduce", "broadcast", "all_gather", "all_gather_into_tensor", "reduce_scatter",
    "reduce_scatter_tensor", "gather", "scatter", "barrier",
)  # fmt: skip

Backend = Literal["files", "gloo", "nccl"]


class Run(NamedTuple):
    results: list[Any]  # of each rank, with an array in place of a tensor
    collectives: list[str]


def on_ranks(function: Callable[..., Any], ranks: int, *arguments: Any, backend: Backend = "files") -> list[Any]:
    """Call `function(*arguments)` in each of `ranks` processes. Arrays go in as tensors, and come back as arrays.

    "files" and "gloo" run on the processor, and only "files" opens no port.
    With "nccl", rank r uses GPU r. The processes are forks, so this process must not have used a GPU itself.
    """
    return drive(function, [arguments] * ranks, backend).results


def drive(function: Callable[..., Any], calls: Sequence[Sequence[Any]], backend: Backend = "files") -> Run:
    """Run `function` on one rank for each list of arguments, and return the results and the collectives made."""
    context = multiprocessing.get_context("fork")  # a fresh process would take seconds to import torch
    pipes, processes = [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(len(calls)):
                ours, theirs = context.Pipe()
                process = context.Process(target=_rank, args=(theirs, folder, backend, rank, function, calls))
                process.start()
                processes.append(process)
                pipes.append(ours)
                theirs.close()
            return _coordinate(pipes, SILENCE_SECONDS[backend])
        finally:
            _stop(processes, pipes)


def _stop(processes: Sequence[BaseProcess], pipes: Sequence[Connection]) -> None:
    try:
        for process in processes:
            process.kill()
    except PermissionError:  # Landlock's filter allows no signals. The server kills a rank that does not listen.
        for pipe in pipes:
            with contextlib.suppress(OSError):
                pipe.send("stop")
    for process in processes:
        process.join(STOP_SECONDS)


def _coordinate(pipes: Sequence[Connection], timeout: float) -> Run:
    _round(pipes, START_SECONDS)
    collectives: list[str] = []
    while True:
        for pipe in pipes:
            pipe.send("go")
        messages = _round(pipes, timeout)
        if len({message.state for message in messages}) > 1:
            raise mismatch(messages)
        if messages[0].state == "returned":
            return Run([message.value for message in messages], collectives)
        collectives.append(messages[0].state)


def _round(pipes: Sequence[Connection], seconds: float) -> list[Message]:
    """Return the next message of every rank."""
    deadline = time.monotonic() + seconds
    messages, silent = [], []
    for rank, pipe in enumerate(pipes):
        if not pipe.poll(max(0, deadline - time.monotonic())):
            silent.append(rank)
            continue
        try:
            messages.append(message := pipe.recv())
        except (EOFError, ConnectionError):
            raise fault("python_error", f"The process of rank {rank} crashed or exited.") from None
        if message.state == "failed":
            raise on_rank(rank, message.value)
    if silent:
        raise stuck(silent, f"For {seconds:g} seconds")
    return messages


def _rank(
    pipe: Connection,
    folder: str,
    backend: Backend,
    rank: int,
    function: Callable[..., Any],
    calls: Sequence[Sequence[Any]],
) -> None:
    try:
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        torch.set_num_threads(1)  # the parent's threads do not survive a fork
        device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
        if backend == "nccl":
            torch.cuda.set_device(device)
        file_group.register(Path(folder))
        dist.init_process_group(backend, init_method=f"file://{folder}/store", rank=rank, world_size=len(calls))
        announce_collectives(
            lambda call: _tell(pipe, Message(f"`{call}`", sites=answer_sites(traceback.extract_stack())))
        )
        _tell(pipe, Message("started"))
        result = function(*(torch.tensor(x, device=device) if isinstance(x, np.ndarray) else x for x in calls[rank]))
        _tell(pipe, Message("returned", result.numpy(force=True) if torch.is_tensor(result) else result))
    except BaseException as error:
        _tell(pipe, Message("failed", finding_of(error)))


def _tell(pipe: Connection, message: Message) -> None:
    """Send a message to the parent, and wait for its go-ahead.

    A rank that has ended waits too, as its peers may be using its sockets.
    """
    sys.stdout.flush()
    pipe.send(message)
    if pipe.recv() == "stop":
        os._exit(0)


def announce_collectives(announce: Callable[[str], None], **replaced: Callable[..., Any]) -> None:
    """Make each collective first call `announce` with its name and arguments, and put `replaced` in place of torch's.

    This reaches the modules that may have run `from torch.distributed import all_reduce` already.
    """
    functions = {name: _announcing(announce, name) for name in COLLECTIVES} | replaced
    announced = {id(getattr(dist, name)): function for name, function in functions.items()}
    for module in filter(None, map(sys.modules.get, (dist.__name__, "answer", "__main__"))):
        names = vars(module)
        names |= {name: announced[id(value)] for name, value in names.items() if id(value) in announced}


def _announcing(announce: Callable[[str], None], name: str) -> Callable[..., Any]:
    collective = getattr(dist, name)

    @functools.wraps(collective)
    def announced(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(collective).bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        tensors = [
            f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in given.values() if torch.is_tensor(x)
        ]
        options = [f"{key}={getattr(given[key], 'name', given[key])}" for key in ("op", "src", "dst") if key in given]
        announce(f"{name}({', '.join(tensors + options)})")
        return collective(*args, **kwargs)

    return announced
