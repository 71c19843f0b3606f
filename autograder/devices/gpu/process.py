"""The GPU process: it owns the CUDA context, the buffers and the clock, and runs no student Python."""

import ctypes
import os
import tempfile
import traceback
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from autograder.child_process import parent_channel
from autograder.findings import AnswerError
from autograder.timing import Library

PRINTED_BYTES = 20_000


def main() -> None:
    parent = parent_channel()
    with suppress(EOFError), tempfile.TemporaryFile() as printed:
        os.dup2(printed.fileno(), 1)  # where a kernel's printf arrives
        while True:
            job, arguments = parent.receive_pickle()
            _import_for(job, arguments)
            parent.send_pickle("ready")
            parent.receive_pickle()  # the parent now holds the card's lock
            try:
                reply = _do(job, arguments, printed)
            except Exception as error:
                if isinstance(error, AnswerError):
                    error.printed = _take(printed)
                parent.send_pickle(error if isinstance(error, AnswerError) else RuntimeError(traceback.format_exc()))
                os._exit(0)  # while the error still holds the buffers, whose release would print a traceback each
            parent.send_pickle(reply)
    os._exit(0)


def _import_for(job: str, arguments: tuple[Any, ...]) -> None:
    """Import what a job needs, before its turn on the card.

    An import that fails here fails again in the job, which reports it.
    """
    with suppress(Exception):
        import_module("cupy")
        if job == "benchmark" and any(isinstance(each, Library) for each in arguments[0].candidates.values()):
            import_module("torch")


def _do(job: str, arguments: tuple[Any, ...], printed: IO[bytes]) -> object:
    from autograder.devices.gpu import benchmarking, executor  # here, so that a broken CuPy is reported to the parent

    if job == "card":
        return executor.card()
    if job == "benchmark":
        return benchmarking.benchmark(*arguments)
    _take(printed)
    return executor.run(*arguments), _take(printed)


def _take(printed: IO[bytes]) -> str:
    ctypes.CDLL(None).fflush(None)
    text = os.pread(printed.fileno(), PRINTED_BYTES, 0)
    os.ftruncate(printed.fileno(), 0)
    os.lseek(printed.fileno(), 0, os.SEEK_SET)
    return text.decode(errors="replace")


if __name__ == "__main__":
    main()
