"""The parent's side of the GPU process: start it, take turns on the card, and replace it after a fault."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from autograder.devices.base import DeviceKind, Memory, Run
from autograder.devices.gpu.card import Card
from autograder.plan import Plan, Target
from autograder.startup import module_command
from autograder.timing import Laps, Race

SILENCE_SECONDS = 300  # the process times its kernels itself; this catches a process that is stuck


class NoGpuError(RuntimeError):
    """There is no usable GPU; the message says why."""


def card_lock() -> FileLock:
    """One job at a time on a card, across processes and users: a neighbour would spoil the timings."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0].replace("/", "-") or "0"
    return FileLock(Path(tempfile.gettempdir()) / f"kernel-course-gpu-{visible}.lock", mode=0o666)


class Gpu:
    kind: DeviceKind = "gpu"

    def __init__(self) -> None:
        if find_spec("cupy") is None:
            raise NoGpuError("CuPy is not installed")
        self.lock = card_lock()
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        try:
            self.card: Card = self._ask("card")
        except RuntimeError as error:
            raise NoGpuError(str(error).strip().splitlines()[-1]) from error

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def target(self) -> Target:
        return self.card.target

    def run(self, plan: Plan, memory: Memory) -> Run:
        results, printed = self._ask("run", plan, dict(memory))
        for name, data in results.items():
            memory[name][:] = data
        return Run(printed=printed)

    def race(self, race: Race) -> Laps:
        laps: Laps = self._ask("race", race)
        return laps

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            process, channel = child
            process.kill()
            process.wait()
            channel.close()

    def _ask(self, job: str, *arguments: object) -> Any:
        try:
            self._exchange((job, arguments))  # the transfer and the imports need no turn on the card
            with self.lock:
                reply = self._exchange("go")
                if isinstance(reply, Exception):
                    self.close()  # before the next job's turn: only the end of its process stops a kernel
                    raise reply
        except BaseException:
            self.close()
            raise
        return reply

    def _exchange(self, request: object) -> object:
        if self._child is None:
            ours, theirs = socket.socketpair()
            with theirs:
                command = [*module_command("autograder.devices.gpu.process"), str(theirs.fileno())]
                environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
                process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment, start_new_session=True)
            ours.settimeout(SILENCE_SECONDS)
            self._child = process, ours
        try:
            with self._child[1].makefile("rwb") as channel:
                pickle.dump(request, channel, protocol=5)
                channel.flush()
                return pickle.load(channel)
        except (OSError, EOFError) as error:
            raise RuntimeError("the GPU process stopped answering") from error
