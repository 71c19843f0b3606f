"""The untrusted end of a refereed process: an answer, its driver, and the driver's socket to the referee."""

import io
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from autograder import values
from autograder.child_process import Channel
from autograder.planner import stopwatch, worker
from autograder.planner.protocol import PRINTED_CHARACTERS, RefereedRequest
from autograder.planner.seal import seal


class RefereeLine:
    """What a driver is given. Messages are the values that `autograder.values` can encode."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def send(self, value: object, topic: str = "value") -> None:
        self._channel.send_line(values.dumps([topic, value]))

    def receive(self) -> Any:
        return values.loads(self._channel.receive_line().decode())


class _Printer(io.TextIOBase):
    """A sealed process has no file to print to, so its text goes to the referee."""

    def __init__(self, line: RefereeLine) -> None:
        self._line, self._room = line, PRINTED_CHARACTERS

    def write(self, text: str) -> int:
        if shown := text[: self._room]:
            self._room -= len(shown)
            self._line.send(shown, "printed")
        return len(text)


def drive(request: RefereedRequest, channel: Channel) -> None:
    """Seal this process, load the answer once every process is ready, and run the driver."""
    line = RefereeLine(channel)
    sys.stdout = sys.stderr = _Printer(line)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path.cwd())  # or some of torch's modules make a folder as they load
    try:
        driver = pkgutil.resolve_name(request.driver)
        if request.seal:
            seal(request.seal)
    except Exception as error:
        channel.send_line(repr(error))
        return
    channel.send_line("ready")
    line.receive()
    stopwatch.start()
    try:
        driver(worker.python_function(request), line)
    except BaseException as error:
        line.send(worker.finding_of(error).model_dump(), "finding")
    line.receive()  # its memory may still be measured
