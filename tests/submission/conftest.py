"""Exported files run here with the real NVRTC, and the simulator in place of the driver."""

import ctypes
import importlib.util
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from autograder.cards import BLACKWELL, card_named
from autograder.devices.arrays import in_place
from autograder.devices.gpu.driver_calls import CUDA_MAP_ELEMENTS
from autograder.devices.simulator import TARGET, Simulator
from autograder.exercises import find_exercise
from autograder.lessons.catalog import lesson_of
from autograder.planner import nvrtc
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.planner.tensor_maps import map_tensor
from autograder.submission.export import export


class SimulatedDriver:
    """The driver calls that an exported file makes. Arguments are read as the driver reads them, by address."""

    def __init__(self, source, card):
        self.card, self.maps = card, []
        self.source, self.names, self.functions, self.tensors, self.shared = source, {}, [None], {}, {}

    def cuModuleLoadData(self, module, image):
        self.ptx = None if image.startswith(b"\x7fELF") else image.decode()

    def cuModuleGetFunction(self, function, module, entry):
        function._obj.value = len(self.functions)
        self.functions.append((self.names[entry], self.ptx))

    def cuFuncSetAttribute(self, function, attribute, value):
        self.shared[function.value] = value

    def cuTensorMapEncodeTiled(self, encoded, element, rank, address, sizes, strides, box, steps, _, swizzle, *options):
        """The map's bytes hold only its number in `maps`."""
        array = self.tensors[address.value].numpy()
        assert (array.shape[::-1], array.strides[-2::-1]) == (tuple(sizes), tuple(strides)[: rank - 1])
        encoded.raw = len(self.maps).to_bytes(8, "little")
        self.maps.append(map_tensor(array, box[::-1], CUDA_MAP_ELEMENTS[element], swizzle=(0, 32, 64, 128)[swizzle]))

    def cuLaunchKernelEx(self, config, function, addresses, extra):
        sizes, shared_mem = [*config._obj.grid, *config._obj.block], config._obj.shared_mem
        assert shared_mem <= self.shared.get(function.value, 48 * 1024)
        name, ptx = self.functions[function.value]
        parameters = nvrtc.compile_kernel(self.source, name, self.card.target).parameters
        args = [self._argument(*pair) for pair in zip(parameters, addresses, strict=True)]
        cluster = config._obj.attributes[0].value[:3] if config._obj.attribute_count else None
        geometry = Geometry(sizes[:3], sizes[3:], shared_mem, cluster)
        plan, arrays = plan_launch(self.source, name, geometry, args, self.card.target)
        if ptx:
            [launch] = plan.launches
            launch = launch.model_copy(update={"kernel": launch.kernel.model_copy(update={"ptx": ptx})})
            plan = plan.model_copy(update={"steps": (launch,)})
        with in_place(plan, arrays) as memory:
            Simulator(card=self.card).run(plan, memory)

    def _argument(self, parameter, address):
        if parameter.is_tensor_map:
            return self.maps[int.from_bytes(ctypes.string_at(address, 8), "little")]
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
        major=8,
        minor=0,
        multi_processor_count=TARGET.sm_count,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block_optin=TARGET.shared_limit,
    )
    monkeypatch.setattr(torch.version, "cuda", nvrtc.version())
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)

    def load(name, answer, board):
        simulated = card_named(lesson_of(find_exercise(name).notebook).manifest.card)
        card.major = 10 if simulated.arch == BLACKWELL else 8
        path = tmp_path / "submission.py"
        path.write_text(export(name, answer, board, "H100"), encoding="utf-8")
        spec = importlib.util.spec_from_file_location("submission", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if answer.cuda:
            driver = SimulatedDriver(module._CUDA_SOURCE, simulated)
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
