"""The trusted side's connection to one sandbox server, for a single request or for a refereed run."""

import contextlib
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder.answer import MAX_ANSWER_CHARACTERS
from autograder.child_process import Channel, ChildProcess
from autograder.findings import AnswerError, Finding
from autograder.planner import confinement
from autograder.planner.protocol import CRASHED, AnyRequest, Envelope, RefereedRequest, Reply
from autograder.planner.refereed import RefereedProcess
from autograder.shared_cache import CACHE_VARIABLE

_INHERITED = ("PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "TMPDIR", CACHE_VARIABLE)
_SETTINGS = {
    "PYTHONUTF8": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",  # threads do not survive a fork
    "OPENBLAS_NUM_THREADS": "1",
}
_TOO_LONG = Finding(kind="compile_error", message=f"The answer is longer than {MAX_ANSWER_CHARACTERS:,} characters.")


@dataclass(frozen=True)
class ServerKind:
    """Requests of one kind share a server."""

    torch: bool
    reference: bool = False
    hidden: tuple[Path, ...] = ()


class ServerConnection:
    def __init__(self, kind: ServerKind, confined: bool) -> None:
        command = [sys.executable, "-P", "-W", "ignore::DeprecationWarning", "-m", "autograder.planner.server"]
        command += ["--torch"] if kind.torch else []
        if confined:
            command = confinement.confined(command, confinement.require_confinement(), kind.hidden)
            environment = confinement.environment()
        else:
            environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            environment["PYTHONPATH"] = os.pathsep.join(path for path in sys.path if path)
        self.process = ChildProcess("the sandbox", command, environment | _SETTINGS, cleans_up=True)

    def ask(self, request: AnyRequest) -> Reply:
        if _is_too_long(request):
            return Reply(finding=_TOO_LONG)
        self.submit(request)
        return self.reply()

    def submit(self, request: AnyRequest, sockets: Sequence[socket.socket] = ()) -> None:
        with self._exchange() as channel:
            channel.send_descriptors([each.fileno() for each in sockets])
            channel.send_line(Envelope(request=request).model_dump_json())

    def reply(self) -> Reply:
        with self._exchange() as channel:
            line = channel.receive_line()
        return Reply.model_validate_json(line).unpacked()

    @contextlib.contextmanager
    def _exchange(self) -> Iterator[Channel]:
        try:
            with self.process.exchange() as channel:
                yield channel
        except ChildProcessError as error:
            raise RuntimeError("the sandbox stopped; `kernel-course doctor` looks for the cause") from error


class RefereedRun:
    """The processes of one case. They last until the next `start`, or `close`."""

    def __init__(self, server: ServerConnection, request: RefereedRequest) -> None:
        self._server, self._request = server, request
        self._processes: list[RefereedProcess] = []
        self._hold: socket.socket | None = None  # the server ends the processes when this closes

    @property
    def printed(self) -> str:
        return "".join(process.printed for process in self._processes)

    def start(self, count: int) -> list[RefereedProcess]:
        """Start `count` processes. No answer runs before all of them are shut in."""
        if _is_too_long(self._request):
            raise AnswerError(_TOO_LONG)
        self.close()
        (hold, *ours), theirs = zip(*(socket.socketpair() for _ in range(count + 1)), strict=True)
        self._server.submit(self._request, theirs)
        self._hold = hold
        for each in theirs:
            each.close()
        processes = [RefereedProcess(Channel(each), lambda: self._end() or CRASHED) for each in ours]
        self._processes += processes
        for process in processes:
            process.wait_until_ready()
        for process in processes:
            process.send("go")
        return processes

    def close(self) -> None:
        self._end()
        for process in self._processes:
            process.close()

    def _end(self) -> Finding | None:
        """End the processes, and return the limit that they passed, if any."""
        hold, self._hold = self._hold, None
        if hold is None:
            return None
        with hold:
            hold.shutdown(socket.SHUT_RDWR)  # a fork of this process may have a copy of it
        return self._server.reply().finding


def _is_too_long(request: AnyRequest) -> bool:
    return len(request.answer.python) + len(request.answer.cuda) > MAX_ANSWER_CHARACTERS
