"""Exported files run here with the real NVRTC, and the simulator in place of the driver."""

import ctypes
import importlib.util
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from autograder.devices.arrays import in_place
from autograder.devices.simulator import TARGET, Simulator
from autograder.planner import nvrtc
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.submission.export import export


class SimulatedDriver:
    """The four driver calls that an exported file makes. Arguments are read as the driver reads them, by address."""

    def __init__(self, source):
        self.source, self.names, self.functions, self.tensors, self.shared = source, {}, [None], {}, {}

    def cuModuleLoadData(self, module, image):
        self.ptx = None if image.startswith(b"\x7fELF") else image.decode()

    def cuModuleGetFunction(self, function, module, entry):
        function._obj.value = len(self.functions)
        self.functions.append((self.names[entry], self.ptx))

    def cuFuncSetAttribute(self, function, attribute, value):
        self.shared[function.value] = value

    def cuLaunchKernelEx(self, config, function, addresses, extra):
        sizes, shared_mem = [*config._obj.grid, *config._obj.block], config._obj.shared_mem
        assert shared_mem <= self.shared.get(function.value, 48 * 1024)
        name, ptx = self.functions[function.value]
        parameters = nvrtc.compile_kernel(self.source, name, TARGET).parameters
        args = [self._argument(*pair) for pair in zip(parameters, addresses, strict=True)]
        plan, arrays = plan_launch(self.source, name, Geometry(sizes[:3], sizes[3:], shared_mem, None), args, TARGET)
        if ptx:
            [launch] = plan.launches
            launch = launch.model_copy(update={"kernel": launch.kernel.model_copy(update={"ptx": ptx})})
            plan = plan.model_copy(update={"steps": (launch,)})
        with in_place(plan, arrays) as memory:
            Simulator().run(plan, memory)

    def _argument(self, parameter, address):
        dtype = np.dtype(np.uint64) if parameter.pointer else parameter.dtype
        value = np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0].item()
        if not parameter.pointer:
            return value
        if not value:
            return None
        tensor = self.tensors[value]
        span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return tensor.as_strided((span,), (1,)).numpy()


@pytest.fixture
def load(tmp_path, monkeypatch):
    card = SimpleNamespace(
        major=8, minor=0, multi_processor_count=TARGET.sm_count, shared_memory_per_block_optin=TARGET.shared_limit
    )
    monkeypatch.setattr(torch.version, "cuda", nvrtc.version())
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)

    def load(name, answer, board):
        path = tmp_path / "submission.py"
        path.write_text(export(name, answer, board, "H100"), encoding="utf-8")
        spec = importlib.util.spec_from_file_location("submission", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if answer.cuda:
            driver = SimulatedDriver(module._CUDA_SOURCE)
            library, compile_, data_ptr = module._cuda_library, module._nvrtc_compile, torch.Tensor.data_ptr

            def compiling(source, headers, kernel, arch):
                compiled = compile_(source, headers, kernel, arch)
                driver.names[compiled[1]] = kernel
                return compiled

            def noting(tensor):
                driver.tensors[data_ptr(tensor)] = tensor
                return data_ptr(tensor)

            module._cuda_library = lambda which: driver if which == "cu" else library(which)
            module._nvrtc_compile = compiling
            monkeypatch.setattr(torch.Tensor, "data_ptr", noting)
        return module

    return load
