"""What a referee and its driver are given to talk through. Messages are numbers, text, lists, dicts and arrays."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Line(Protocol):
    """The driver's end."""

    def send(self, value: object) -> None: ...

    def receive(self) -> Any: ...


class Memory(Protocol):
    """A process's memory, as the operating system shows it to the referee."""

    def own_bytes(self) -> int:
        """Return the size of the pages that the process has written to, and still has."""

    def snapshot(self) -> Any: ...

    def bytes_changed(self, since: Any) -> int:
        """Count the bytes that the process has written since a snapshot, and not freed."""


class Process(Protocol):
    """The referee's end: a process that holds the answer and its driver."""

    @property
    def memory(self) -> Memory: ...

    def send(self, value: object) -> None: ...

    def receive(self, kind: Any) -> Any:
        """Return the driver's next message, validated as a `kind`. If the answer has failed, raise its AnswerError."""


Start = Callable[[int], Sequence[Process]]  # starts that many processes, and ends any that it started before
