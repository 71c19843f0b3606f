"""The trusted end of a refereed process: a socket to the driver beside an answer, and a view of its memory."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from autograder import values
from autograder.child_process import Channel, MessageTooLongError
from autograder.findings import AnswerError, Finding, fault
from autograder.planner.process_memory import ProcessMemory
from autograder.planner.protocol import PRINTED_CHARACTERS

RECEIVED_BYTES = 64 << 20  # from one process, in all


class RefereedProcess:
    """Nothing that comes from it is trusted. `why_ended` returns the finding for a process that has gone."""

    def __init__(self, channel: Channel, why_ended: Callable[[], Finding]) -> None:
        self._channel, self._why_ended = channel, why_ended
        self._allowance = RECEIVED_BYTES
        self.printed = ""
        try:
            self.memory = ProcessMemory(*channel.receive_descriptors())
        except EOFError:
            message = "the sandbox could not start a process; `kernel-course doctor` looks for the cause"
            raise RuntimeError(message) from None

    def wait_until_ready(self) -> None:
        """Wait until the process is sealed. No answer has run yet, so a failure here is the grader's."""
        try:
            line = self._channel.receive_line()
        except EOFError:
            line = b"its process ended"
        if line != b"ready\n":
            raise RuntimeError(f"the sandbox could not start a driver: {line.decode().strip()}")

    def send(self, value: object) -> None:
        with contextlib.suppress(EOFError):  # `receive` says why
            self._channel.send_line(values.dumps(value))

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
                raise unexpected_message() from None

    def close(self) -> None:
        self._channel.close()
        self.memory.close()

    def _next_line(self) -> str:
        try:
            line = self._channel.receive_line(self._allowance)
        except MessageTooLongError:
            raise fault("python_error", f"The answer handed back over {RECEIVED_BYTES >> 20} MiB.") from None
        except EOFError:
            raise AnswerError(self._why_ended()) from None
        self._allowance -= len(line)
        return line.decode()


def unexpected_message() -> AnswerError:
    """Return the fault for a process that sends a message which its driver would not."""
    message = "The record of this run is not what the checker wrote. An answer must leave the checker's objects alone."
    return fault("wrong_value", message)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
