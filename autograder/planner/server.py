"""The sandbox's parent process: import once, then fork a limited child for each request."""

import contextlib
import gc
import os
import pkgutil
import resource
import select
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import psutil
from pydantic import ValidationError

from autograder.child_process import Channel, parent_channel
from autograder.findings import Finding
from autograder.planner import driving, worker
from autograder.planner.driver_sources import make_importable
from autograder.planner.isolation import FILE_BYTES, MEMORY_BYTES, Isolation, from_arguments
from autograder.planner.process_memory import own_memory_files
from autograder.planner.protocol import (
    CRASHED,
    PRINTED_CHARACTERS,
    CallRequest,
    Envelope,
    PlanRequest,
    PythonRequest,
    RefereedRequest,
    Reply,
)
from autograder.shared_cache import CACHE_VARIABLE
from autograder.startup import tune_process

WALL_SECONDS = 120  # with compilation, which the stopwatch leaves out
_WATCH_SECONDS = 0.05


def main() -> None:
    gc.disable()  # this process does little but import
    parent = parent_channel()
    if "--torch" in sys.argv:
        from autograder.planner import nvrtc, triton_hooks

        nvrtc.warm_up()
        triton_hooks.warm_up()
    with contextlib.suppress(EOFError), tempfile.TemporaryDirectory(prefix="kernel-course-") as home:
        isolation = from_arguments(Path(home, "scratch"))
        cache = isolation.cache()
        os.environ |= {"HOME": home, CACHE_VARIABLE: str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
        while True:
            sockets = parent.receive_descriptors()
            request = Envelope.model_validate_json(parent.receive_line()).request
            if isinstance(request, PythonRequest):
                _import_for(request)
            gc.freeze()  # or a child's collector would touch, and so copy, every page of these modules
            with contextlib.suppress(FileExistsError):  # an answer may have removed it, or put a file there
                cache.mkdir(0o700, parents=True)
            with tempfile.TemporaryDirectory(dir=isolation.scratch, ignore_cleanup_errors=True) as folder:
                if isinstance(request, RefereedRequest):
                    reply = _run_refereed(request, Path(folder), isolation, parent, sockets)
                else:
                    reply = _run_child(request, Path(folder), isolation, parent)
            parent.send_line(reply.model_dump_json())
    os._exit(0)  # unloading torch would take another half second


def _import_for(request: PythonRequest) -> None:
    """Import what the exercise names, never what the answer does. If one fails, the child fails too and says why."""
    make_importable(request.sources)
    for name in filter(None, (*request.imports, request.driver)):
        with contextlib.suppress(Exception):
            pkgutil.resolve_name(name)


def _run_child(request: PlanRequest | CallRequest, folder: Path, isolation: Isolation, parent: Channel) -> Reply:
    with tempfile.TemporaryFile(dir=isolation.spool) as printed, tempfile.TemporaryFile(dir=isolation.spool) as result:
        ended, held_by_child = os.pipe()
        pid = os.fork()
        if pid == 0:
            _child(request, folder, isolation, printed.fileno(), result.fileno(), held_by_child)
        os.close(held_by_child)
        try:
            exceeded_limit = _watch(ended, [pid], isolation, parent)
        finally:
            os.close(ended)
            isolation.end(pid)
        printed.seek(0)
        result.seek(0)
        try:
            reply = Reply(finding=exceeded_limit) if exceeded_limit else Reply.model_validate_json(result.read())
        except ValidationError:
            reply = Reply(finding=CRASHED)
        return reply.model_copy(update={"printed": printed.read(PRINTED_CHARACTERS).decode(errors="replace")})


def _run_refereed(
    request: RefereedRequest, folder: Path, isolation: Isolation, parent: Channel, sockets: Sequence[int]
) -> Reply:
    """Fork a child for each socket but the first, which the referee closes when it has finished with them."""
    hold, *waiting = sockets
    children = []
    while waiting:
        own = waiting.pop(0)
        if (pid := os.fork()) == 0:
            _refereed_child(request, folder, isolation, own, [hold, *waiting])
        os.close(own)
        children.append(pid)
    try:
        return Reply(finding=_watch(hold, children, isolation, parent))
    finally:
        os.close(hold)
        for pid in children:
            isolation.end(pid)


def _watch(ended: int, children: Sequence[int], isolation: Isolation, parent: Channel) -> Finding | None:
    """Wait for `ended` to be readable, or for a child to pass a limit."""
    deadline = time.monotonic() + WALL_SECONDS
    while True:
        ready = select.select([ended, parent.fileno()], [], [], _WATCH_SECONDS)[0]
        if parent.fileno() in ready:  # no request comes before this one's reply, so whoever sent it has gone
            raise EOFError
        if exceeded_limit := next(filter(None, map(isolation.exceeded_limit, children)), ""):
            return Finding(kind="python_error", message=exceeded_limit)
        if ready:
            return None
        if time.monotonic() > deadline:
            return Finding(kind="timeout", message=f"The answer was still running after {WALL_SECONDS} seconds.")


def _child(
    request: PlanRequest | CallRequest, folder: Path, isolation: Isolation, printed: int, result: int, ended: int
) -> NoReturn:
    try:
        _prepare_child(folder, printed)
        isolation.enter()
        reply = worker.handle(request).packed()
        with open(result, "w", encoding="utf-8") as file:
            file.write(reply.model_dump_json())
        sys.stdout.flush()
        os.write(ended, b".")  # a process that it forked may still hold the pipe open
    finally:
        os._exit(0)


def _refereed_child(
    request: RefereedRequest, folder: Path, isolation: Isolation, own: int, others: Sequence[int]
) -> NoReturn:
    try:
        _prepare_child(folder, os.open(os.devnull, os.O_WRONLY))
        worker.save(request.answer)
        referee, files = Channel(socket.socket(fileno=own)), own_memory_files()
        referee.send_descriptors(files)
        for descriptor in (*files, *others):
            os.close(descriptor)
        isolation.enter()
        driving.drive(request, referee)
    finally:
        os._exit(0)


def _prepare_child(folder: Path, printed: int) -> None:
    """Give a new child its folder, its standard streams and its limits."""
    gc.enable()
    os.chdir(folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    sys.stdout = os.fdopen(1, "w", buffering=1, encoding="utf-8")  # by lines, so that they outlast a crash or a kill
    mapped = psutil.Process().memory_info().vms
    limits = {resource.RLIMIT_AS: mapped + MEMORY_BYTES, resource.RLIMIT_FSIZE: FILE_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    tune_process()
    main()
