"""`doctor`: try each part that a check depends on."""

import platform
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.metadata import distributions, version

import numpy as np
import typer

from autograder.answer import Answer
from autograder.devices.arrays import in_place
from autograder.devices.base import Device
from autograder.devices.gpu import Gpu, NoGpuError
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.install import machine
from autograder.planner import confinement, nvrtc
from autograder.planner.protocol import describe
from autograder.planner.sandbox import Sandbox

_PROBES = {
    "CUDA C++": Answer(
        cuda="#include <cuda_fp16.h>\n__global__ void count(int* out) { out[threadIdx.x] = threadIdx.x; }",
        python="from autograder import kernels\ndef probe(out):\n    kernels.count((1,), (32,), (out,))",
    ),
    "Triton": Answer(
        python="import triton\nimport triton.language as tl\n@triton.jit\ndef count(out):\n"
        "    tl.store(out + tl.arange(0, 32), tl.arange(0, 32))\ndef probe(out):\n    count[(1,)](out)\n"
    ),
}


def doctor() -> None:
    """Check that this machine can compile and run kernels, and say where they will run."""
    if problem := machine.system_problem():
        print(f"FAIL  System: {problem}")
        raise typer.Exit(1)
    devices: list[Device] = [Simulator()]
    healthy = [
        _try("Python", platform.python_version),
        _try("Packages", lambda: ", ".join(f"{n} {version(n)}" for n in ("torch", "triton", "numpy"))),
        _try("Compiler", lambda: f"NVRTC {nvrtc.version()}"),
    ]
    driver = machine.find_driver()
    devices += _try_gpu(driver)
    sandbox = Sandbox()
    for device in devices:
        for language, probe in _PROBES.items():
            healthy.append(_try(f"{language} on the {device.name}", partial(_run, sandbox, probe, device)))
    sandbox.close()
    healthy.append(_try_confinement())
    print(f"Kernels will run on the {devices[-1].name}." if all(healthy) else machine.reinstalling(driver))
    raise typer.Exit(0 if all(healthy) else 1)


def _try_gpu(driver: machine.Driver | None) -> list[Device]:
    """Return the GPU, or else print why there is none, which is not a failure.

    CuPy's own error is the last resort, since it seldom names the cause.
    """
    installed = {(each.name or "").lower().replace("_", "-"): each.version for each in distributions()}
    if problem := machine.packages_problem(driver, installed):
        print(f"WARN  CUDA: {problem}")
    cause = machine.driver_problem(driver)
    if not cause:
        try:
            return [Gpu()]
        except NoGpuError as error:
            cause = f"{error}."
    print(f"--    GPU: none, and every exercise works on the simulator. {cause}")
    return []


def _try(label: str, attempt: Callable[[], str]) -> bool:
    try:
        print(f"ok    {label}: {attempt()}")
    except Exception as error:
        print(f"FAIL  {label}: {error}")
        return False
    return True


def _try_confinement() -> bool:
    """Try each way to confine answers. Only an instructor needs one, so having none is not a failure."""
    working = [mechanism for mechanism in confinement.MECHANISMS if not confinement.problem(mechanism)]
    for mechanism in confinement.MECHANISMS:
        if mechanism in working:
            use = "grading a class will use it" if mechanism == working[0] else f"{working[0]} is used first"
            print(f"ok    Confinement by {mechanism}: it works, and {use}")
        else:
            need = f"{working[0]} does its job" if working else "only grading a class needs one of the two"
            print(f"--    Confinement by {mechanism}: none, and {need}. {confinement.problem(mechanism)}")
    if not working:
        return True
    with closing(Sandbox(confined=True)) as sandbox:
        probes = {name: partial(_run, sandbox, probe, Simulator()) for name, probe in _PROBES.items()}
        return all(_try(f"{name} confined by {working[0]}", probe) for name, probe in probes.items())


def _run(sandbox: Sandbox, probe: Answer, device: Device) -> str:
    arrays = {"out": np.zeros(32, np.int32)}
    reply = sandbox.plan(probe, "probe", device.target, [describe(arrays.items())])
    if reply.finding:
        raise AnswerError(reply.finding)
    with in_place(reply.plans[0][0], arrays) as memory:
        device.run(reply.plans[0][0], memory)
    if not np.array_equal(arrays["out"], np.arange(32)):
        raise RuntimeError("a test kernel gave wrong values")
    return "a test kernel gave the right values"
