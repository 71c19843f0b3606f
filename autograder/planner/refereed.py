"""The trusted end of a refereed process: a socket to the driver beside an answer, and a view of its memory."""

import contextlib
import functools
import socket
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from autograder import values
from autograder.findings import AnswerError, Finding, fault
from autograder.planner.process_memory import ProcessMemory
from autograder.planner.protocol import PRINTED_CHARACTERS

RECEIVED_BYTES = 64 << 20  # from one process, in all


class RefereedProcess:
    """Nothing that comes from it is trusted. `why_ended` returns the finding for a process that has gone."""

    def __init__(self, connection: socket.socket, why_ended: Callable[[], Finding]) -> None:
        self._connection, self._why_ended = connection, why_ended
        self._incoming = connection.makefile("rb")
        self._allowance = RECEIVED_BYTES
        self.printed = ""
        _, files, _, _ = socket.recv_fds(connection, 1, 2)
        if not files:
            raise RuntimeError("the sandbox could not start a process; `kernel-course doctor` looks for the cause")
        self.memory = ProcessMemory(*files)

    def wait_until_ready(self) -> None:
        """No answer has run yet, so whatever goes wrong here is the grader's fault."""
        if (line := self._incoming.readline()) != b"ready\n":
            raise RuntimeError(f"the sandbox could not start a driver: {line.decode().strip()}")

    def send(self, value: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` says why
            self._connection.sendall(values.dumps(value).encode() + b"\n")

    def receive(self, kind: Any) -> Any:
        """Return the driver's next message, validated as a `kind`. If the answer has failed, raise its AnswerError."""
        while True:
            try:
                topic, value = values.loads(self._next_line())
                if topic == "finding":
                    raise AnswerError(Finding.model_validate(value))
                if topic != "printed":
                    return _adapter(kind).validate_python([value])[0]
                self.printed = (self.printed + value)[:PRINTED_CHARACTERS]
            except values.MALFORMED:
                raise out_of_turn() from None

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
        self.memory.close()

    def _next_line(self) -> str:
        try:
            line = self._incoming.readline(self._allowance)
        except ConnectionError:
            line = b""
        self._allowance -= len(line)
        if not self._allowance:
            raise fault("python_error", f"The answer handed back over {RECEIVED_BYTES >> 20} MiB.")
        if not line.endswith(b"\n"):
            raise AnswerError(self._why_ended())
        return line.decode()


def out_of_turn() -> AnswerError:
    """The fault of a process that sends what its driver would not."""
    message = "The record of this run is not what the checker wrote. An answer must leave the checker's objects alone."
    return fault("wrong_value", message)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
