"""The parent's side of the GPU process: start it, take turns on the card, and replace it after a fault."""

import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from autograder.child_process import ChildProcess
from autograder.devices.base import DeviceKind, Memory, Run
from autograder.devices.gpu.card import Card
from autograder.plan import Plan, Target
from autograder.startup import module_command
from autograder.timing import BenchmarkJob, Measurements

SILENCE_SECONDS = 300  # the process times its kernels itself; this catches a process that is stuck
_MODULE = "autograder.devices.gpu.process"


class NoGpuError(RuntimeError):
    """There is no usable GPU; the message says why."""


def card_lock() -> FileLock:
    """Return the lock that gives a card to one job at a time, across users. A second job would spoil timings."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0].replace("/", "-") or "0"
    return FileLock(Path(tempfile.gettempdir()) / f"kernel-course-gpu-{visible}.lock", mode=0o666)


class Gpu:
    kind: DeviceKind = "gpu"

    def __init__(self) -> None:
        if find_spec("cupy") is None:
            raise NoGpuError("CuPy is not installed")
        self.lock = card_lock()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
        self._process = ChildProcess("the GPU process", module_command(_MODULE), environment)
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

    def benchmark(self, job: BenchmarkJob) -> Measurements:
        times: Measurements = self._ask("benchmark", job)
        return times

    def close(self) -> None:
        self._process.kill()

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
        try:
            with self._process.exchange(SILENCE_SECONDS) as channel:
                channel.send_pickle(request)
                return channel.receive_pickle()
        except (ChildProcessError, TimeoutError) as error:
            raise RuntimeError("the GPU process stopped answering") from error
