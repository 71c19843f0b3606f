"""The trusted side of the sandbox: send an answer to a child process, and get plans or values back."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from autograder import values
from autograder.answer import MAX_ANSWER_CHARACTERS, Answer, Reference
from autograder.findings import Finding
from autograder.plan import Target
from autograder.planner import confinement
from autograder.planner.protocol import CACHE_VARIABLE, Arguments, CallRequest, PlanRequest, Reply, Request

_INHERITED = ("PATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "TMPDIR", CACHE_VARIABLE)
_SETTINGS = {
    "PYTHONUTF8": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",  # threads do not survive a fork
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class _Kind:
    """Requests of one kind share a server."""

    torch: bool
    reference: bool = False
    hidden: tuple[Path, ...] = ()


class Sandbox:
    """Holds compiled code between requests, so one Sandbox serves one person's answers.

    `confined` shuts them in, with whichever mechanism works here.
    """

    def __init__(self, confined: bool = False) -> None:
        self._confined = confined
        self._servers: dict[_Kind, _Server] = {}

    def warm_up(self) -> None:
        """Start importing torch now, while the learner reads."""
        self._server(_Kind(torch=True)).start()

    def plan(self, answer: Answer, function: str, target: Target, calls: Sequence[Arguments]) -> Reply:
        server = self._server(_Kind(torch=True, reference=isinstance(answer, Reference)))
        reply = server.ask(PlanRequest(answer=answer, function=function, target=target, calls=list(calls)))
        return _accounted_for(reply, len(reply.plans) == len(calls) and all(reply.plans))

    def call(
        self,
        answer: Answer,
        function: str,
        imports: tuple[str, ...],
        calls: Sequence[Sequence[object]],
        refusable: Iterable[int] = (),
        driver: str = "",
    ) -> Reply:
        encoded = [values.dumps(list(call)) for call in calls]
        request = CallRequest(
            answer=answer, function=function, imports=imports, calls=encoded, refusable=[*refusable], driver=driver
        )
        torch, reference = "torch" in imports, isinstance(answer, Reference)
        hidden = confinement.shortcuts(imports) if self._confined and not (torch or reference or driver) else ()
        reply = self._server(_Kind(torch, reference, hidden)).ask(request)
        return _accounted_for(reply, len(reply.values) == len(calls))

    def take_references_from(self, other: "Sandbox") -> None:
        """The servers that ran only reference solutions hold nothing of a student's, so they need not start again."""
        for kind in [kind for kind in other._servers if kind.reference]:
            self._servers[kind] = other._servers.pop(kind)

    def close(self) -> None:
        for server in self._servers.values():
            server.stop()

    def _server(self, kind: _Kind) -> "_Server":
        return self._servers.setdefault(kind, _Server(kind, self._confined))


def _accounted_for(reply: Reply, complete: bool) -> Reply:
    """A reply with no finding has a result for every call, whatever the answer did to its process."""
    if complete or reply.finding:
        return reply
    return Reply(finding=Finding(kind="python_error", message="The answer ended before it had handled every case."))


class _Server:
    def __init__(self, kind: _Kind, confined: bool) -> None:
        self._kind, self._confined = kind, confined
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> "subprocess.Popen[str]":
        if self._process is None:
            command = [sys.executable, "-P", "-W", "ignore::DeprecationWarning", "-m", "autograder.planner.server"]
            command += ["--torch"] if self._kind.torch else []
            if self._confined:
                command = confinement.confined(command, confinement.require_confinement(), self._kind.hidden)
                environment = confinement.environment()
            else:
                environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
                environment["PYTHONPATH"] = os.pathsep.join(path for path in sys.path if path)
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                encoding="utf-8",
                env=environment | _SETTINGS,
                start_new_session=True,  # out of reach of the notebook's interrupt button
            )
        return self._process

    def ask(self, request: PlanRequest | CallRequest) -> Reply:
        if len(request.answer.python) + len(request.answer.cuda) > MAX_ANSWER_CHARACTERS:
            message = f"The answer is longer than {MAX_ANSWER_CHARACTERS:,} characters."
            return Reply(finding=Finding(kind="compile_error", message=message))
        process = self.start()
        assert process.stdin and process.stdout
        try:
            print(Request(request=request).model_dump_json(), file=process.stdin, flush=True)
            line = process.stdout.readline()
            if not line:
                raise RuntimeError("the sandbox stopped; `kernel-course doctor` looks for the cause")
        except BaseException:  # after an interrupt too, or the next request would read this one's reply
            self.stop()
            raise
        return Reply.model_validate_json(line)

    def stop(self) -> None:
        """The server cleans up and exits when its input closes."""
        process, self._process = self._process, None
        if process is not None:
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            process.stdout.close()
