"""Tensor maps and clusters on a real Hopper card. These are skipped unless KERNEL_COURSE_DEVICE=gpu."""

import ctypes
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hopper_answers import ACCEPTED, ANSWERS, REFUSED, TMA_KERNEL, layout

from autograder import kernels
from autograder.cards import HOPPER
from autograder.devices.arrays import in_place
from autograder.devices.gpu.driver_calls import cuda_tensor_map
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.planner.protocol import describe
from autograder.submission.boards import Board
from autograder.submission.export import export
from autograder.submission.in_torch import TensorLauncher
from autograder.timing import BenchmarkJob, Output

X = np.arange(40 * 100, dtype=np.float32).reshape(40, 100)
EXPORTED_CHECK = """
x = torch.arange(4000.0, device="cuda").view(40, 100)
for given in (x, x + 1):
    out = torch.zeros_like(x)
    {launcher}(given, out)
    assert torch.equal(out, 2 * given)
"""


@pytest.fixture
def hopper(gpu):
    return gpu if gpu.target.arch == HOPPER else pytest.skip("needs an H100 or an H200")


def planned(judge, name):
    reply = judge.sandbox.plan(ANSWERS[name], "f", judge.gpu.target, [describe([("x", X), ("out", X)])])
    assert reply.finding is None
    return reply.plans[0][0]


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_runs(judge, hopper, name):
    plan, out = planned(judge, name), np.zeros_like(X)
    with in_place(plan, {"x": X, "out": out}) as memory:
        hopper.run(plan, memory)
    assert np.array_equal(out, 2 * X)


def test_a_timed_graph_gives_each_set_of_buffers_its_own_maps(judge, hopper):
    plans = {name: planned(judge, name) for name in ANSWERS}
    times = hopper.benchmark(BenchmarkJob({"x": X, "out": Output(X.shape, X.dtype)}, plans, tuple(plans)))
    assert [name for name in plans if times.outputs[name]["out"].tobytes() != (2 * X).tobytes()] == []


def test_a_notebooks_kernel_takes_a_map_of_a_view(hopper):
    view = X[1:, 4:50]
    out = np.zeros(view.shape, np.float32)
    args = (39, kernels.tensor_map(view, (8, 32), swizzle=128), out, 46)
    plan, arrays = plan_launch(TMA_KERNEL, "twice", Geometry((2, 5), 256), args, hopper.target)
    with in_place(plan, arrays) as memory:
        hopper.run(plan, memory)
    assert np.array_equal(out, 2 * view)


@pytest.mark.parametrize(
    "name", ["tensor_map", "maps_in_memory", "cluster_of_2", "host_descriptors", "device_descriptors"]
)
def test_the_torch_wrapper_follows_new_tensors(judge, hopper, name):
    launcher = TensorLauncher(judge, "f", ANSWERS[name])
    inputs = [torch.from_numpy(X + shift).cuda() for shift in (0, 1)]
    outputs = [torch.zeros_like(x) for x in inputs]
    for x, out in zip(inputs, outputs, strict=True):
        launcher(x, out)
    assert torch.equal(torch.stack(outputs), 2 * torch.stack(inputs))


@pytest.mark.parametrize("name", ["tensor_map", "maps_in_memory", "cluster_of_16", "cluster_dims", "no_allocator"])
def test_an_exported_file_runs(hopper, name, tmp_path):
    path, board = tmp_path / "submission.py", Board("twice", ("H100",), True, EXPORTED_CHECK, (), ())
    path.write_text(export("f", ANSWERS[name], board, "H100"), encoding="utf-8")
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("changes", "accepted"), [(x, True) for x in ACCEPTED] + [(x, False) for x, _ in REFUSED])
def test_the_driver_accepts_the_maps_that_a_plan_accepts(hopper, changes, accepted):
    memory, fields, statuses = torch.zeros(1 << 16, device="cuda"), layout(**changes), []

    def call(name, *args):
        statuses.append(getattr(ctypes.CDLL("libcuda.so.1"), name)(*args))

    cuda_tensor_map(call, memory.data_ptr() + fields["start"]["offset"], SimpleNamespace(**fields))
    assert statuses == [0 if accepted else 1]
