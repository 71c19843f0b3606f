"""Start a helper process, and exchange messages with it over a Unix socket that no other process can reach."""

import contextlib
import os
import pickle
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

_MAX_DESCRIPTORS = 253  # Linux's limit for one message
_EXIT_SECONDS = 5  # how long a process that has closed its channel is given to exit


class MessageTooLongError(Exception):
    pass


class Channel:
    """One end of a socket. A send or a receive raises EOFError if the other end has closed.

    A line is JSON, which the receiver validates. A pickle can run code: never receive one from an answer's process.
    """

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self._socket, self._reader = connection, connection.makefile("rb")

    def send_line(self, text: str) -> None:
        with _eof_on_disconnect():
            self._socket.sendall(text.encode() + b"\n")

    def receive_line(self, max_bytes: int = -1) -> bytes:
        """Return the next line, with its newline. Raise MessageTooLongError if it is over `max_bytes`."""
        with _eof_on_disconnect():
            line = self._reader.readline(max_bytes)
        if not line.endswith(b"\n"):
            raise MessageTooLongError if len(line) == max_bytes else EOFError
        return line

    def send_pickle(self, value: object) -> None:
        with _eof_on_disconnect(), self._socket.makefile("wb") as writer:
            pickle.dump(value, writer, protocol=5)  # which writes a large array without copying it

    def receive_pickle(self) -> Any:
        with _eof_on_disconnect():
            try:
                return pickle.load(self._reader)
            except pickle.UnpicklingError as error:  # cut short
                raise EOFError from error

    def send_descriptors(self, descriptors: Sequence[int]) -> None:
        """Pass open files. The other end must have read all earlier messages, or its buffer drops these."""
        with _eof_on_disconnect():
            socket.send_fds(self._socket, [b"."], descriptors)

    def receive_descriptors(self) -> list[int]:
        with _eof_on_disconnect():
            data, descriptors, _, _ = socket.recv_fds(self._socket, 1, _MAX_DESCRIPTORS)
        if not data:
            raise EOFError
        return descriptors

    def set_timeout(self, seconds: float | None) -> None:
        self._socket.settimeout(None if seconds is None else max(seconds, 1e-3))  # 0 would mean non-blocking

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


class ChildProcess:
    """A helper process that starts when it is first needed, and again after it has been stopped.

    The helper calls `parent_channel`, and exits when that closes. Ctrl-C does not reach one in its `own_session`.
    One that `cleans_up` after itself is never killed: after an error it is only told to exit.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        folder: Path | None = None,
        own_session: bool = True,
        cleans_up: bool = False,
    ) -> None:
        self._name, self._command, self._environment, self._folder = name, command, environment, folder
        self._own_session, self._cleans_up = own_session, cleans_up
        self._running: tuple[subprocess.Popen[bytes], Channel] | None = None

    def start(self) -> None:
        if self._running is None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    self._command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=self._environment,
                    cwd=self._folder,
                    start_new_session=self._own_session,
                )
            self._running = process, Channel(ours)

    @contextlib.contextmanager
    def exchange(self, timeout: float | None = None) -> Iterator[Channel]:
        """Yield the channel. Raise ChildProcessError if the helper ends, and TimeoutError if it stays silent.

        Any exception, an interrupt included, stops the helper, or the next request would read this one's reply.
        """
        self.start()
        assert self._running
        process, channel = self._running
        try:
            channel.set_timeout(timeout)
            try:
                yield channel
            except EOFError:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_EXIT_SECONDS)
                raise ChildProcessError(f"{self._name} ended with status {process.returncode}") from None
        except BaseException:
            if self._cleans_up:
                self.close(wait=False)
            else:
                self.kill()
            raise

    def close(self, wait: bool = True) -> None:
        """Tell the helper to exit, by closing its channel."""
        running, self._running = self._running, None
        if running is not None:
            process, channel = running
            channel.close()
            if wait:
                process.wait()

    def terminate(self) -> None:
        """Send SIGTERM. Unlike the other methods, this may be called while another thread is in an exchange."""
        if running := self._running:
            running[0].terminate()

    def kill(self) -> None:
        """Send SIGKILL, and wait until the helper has gone."""
        if self._running is not None:
            self._running[0].kill()
        self.close()


def parent_channel() -> Channel:
    """Return a helper's channel, taking it off standard input.

    Forks do not inherit it, and printed text goes to standard error.
    """
    channel = Channel(socket.socket(fileno=os.dup(0)))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    os.register_at_fork(after_in_child=channel.close)
    return channel


@contextlib.contextmanager
def _eof_on_disconnect() -> Iterator[None]:
    try:
        yield
    except ConnectionError as error:
        raise EOFError from error
