"""The lessons' experiments fit a T4 and an 8 GiB RTX card. Each test runs a notebook's own cell on a mocked card."""

import sys
from contextlib import closing, nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import nbformat
import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from autograder.course import Course
from autograder.lessons.interactives import cards
from autograder.notebook import callables, measuring
from autograder.notebook.workspace import Workspace
from autograder.plan import Target
from autograder.results import Provenance, recorded_experiment

T4 = Target(arch=75, sm_count=40, shared_limit=64 << 10, simulated=True)
RTX = Target(arch=89, sm_count=24, shared_limit=99 << 10, simulated=True)
H100 = Target(arch=90, sm_count=132, shared_limit=227 << 10, simulated=True)
ROOM = 6 << 30  # of an 8 GiB card, beside a desktop and the course's two CUDA contexts
ZEROS = Mock(
    random=lambda size, dtype: np.zeros(size, dtype), standard_normal=lambda size, dtype: np.zeros(size, np.float16)
)


class MeasuredError(Exception):
    """Ends a cell at its `measure`, before it draws."""


def text_of(notebook, cell_id):
    [path] = Course.shipped().root.glob(f"source/*/{notebook}*.ipynb")
    return next(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.id == cell_id)


def measured(notebook, cell_id, **names):
    """What the cell's experiment returns."""

    def measure(key, experiment):
        raise MeasuredError(experiment())

    with pytest.raises(MeasuredError) as ended:
        exec(text_of(notebook, cell_id), {"np": np, "rng": ZEROS, "measure": measure, **names})
    return ended.value.args[0]


def kernels_on(target):
    kernel = Mock(time=Mock(return_value=1.0))
    names = ("copy_array", "rolled_kernel", "unrolled_kernel", "sum_floats", "sum_float4s")
    return SimpleNamespace(target=target, **dict.fromkeys(names, kernel))


@pytest.mark.parametrize("card", cards().values(), ids=cards())
def test_an_sm_holds_the_warps_of_its_data_sheet(card):
    assert H100.model_copy(update={"arch": card["arch"]}).sm_warps == card["warps"]


@pytest.mark.parametrize(
    ("target", "warps"), [(T4, [8, 16, 24, 32]), (RTX, [8, 16, 24, 32, 48]), (H100, [8, 16, 24, 32, 48, 64])]
)
def test_day_2_plots_only_the_warps_that_an_sm_holds(target, warps):
    assert list(measured("day02", "copy-run", kernels=kernels_on(target))) == warps


@pytest.mark.parametrize(("target", "blocks"), [(T4, 4), (RTX, 6), (H100, 8)])
def test_day_6_ends_on_a_full_sm(target, blocks):
    assert list(measured("day06", "unroll-run", kernels=kernels_on(target)))[-1] == f"{blocks} blocks an SM, unrolled"


@pytest.mark.parametrize(("target", "warps"), [(T4, 32), (RTX, 48), (H100, 64)])
def test_day_8_ends_on_a_full_sm(target, warps):
    assert max(measured("day08", "in-flight-run", kernels=kernels_on(target))["float"]) == warps


@pytest.mark.parametrize("l2_mib", [3, 4, 50, 72])
def test_day_14s_arrays_lie_on_both_sides_of_the_l2(l2_mib, monkeypatch):
    cupy = MagicMock(arange=lambda size, dtype: np.broadcast_to(dtype(0), size))
    cupy.cuda.Device().attributes = {"L2CacheSize": l2_mib << 20}
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    sizes = measured("day14", "cache-run", negator=Mock, by_events=lambda work: 1.0)["the same array every time"]
    assert min(sizes) <= l2_mib / 3
    assert max(sizes) >= 3 * l2_mib


def test_an_rtx_card_times_every_flash_attention_launch_that_fits_it(monkeypatch, capsys):
    state = Workspace()
    state.store("chain", "python", text_of("02_flash", "chain-triton").partition("\n")[2])
    state.judge._installed_gpu = Mock(target=RTX, benchmark=lambda job: Mock(median=lambda name: 1.0))
    monkeypatch.setattr(callables, "workspace", lambda: state)
    with closing(state.judge):
        speeds = measured("02_flash", "launches-measure", chain=callables.Launcher("chain", "chain"))
    assert len(speeds) == 4
    assert capsys.readouterr().out == "128 x 128, 8 warps, num_stages=3 needs more shared memory than this card has.\n"


class PeakMemory(TorchDispatchMode):
    """Keeps the most bytes that were alive at once."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = {}, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.alive = {storage: size for storage, size in self.alive.items() if not storage.expired()}
            self.alive[StorageWeakRef(result.untyped_storage())] = result.untyped_storage().nbytes()
            self.peak = max(self.peak, sum(self.alive.values()))
        return result


@pytest.mark.parametrize(
    ("notebook", "cell_id"),
    [
        ("day10", "tf32-run"),
        ("01_attention", "traffic-measure"),
        ("02_flash", "causal-measure"),
        ("03_kv", "speed-measure"),
    ],
)
def test_an_experiment_fits_in_8_gib_where_only_the_math_backend_groups_heads(notebook, cell_id, monkeypatch):
    randn, math = torch.randn, torch.nn.functional.scaled_dot_product_attention

    def sdpa(q, k, v, **options):
        return torch.empty_like(q) if q.shape[1] == k.shape[1] else math(q, k, v, **options)

    monkeypatch.setattr(torch, "randn", lambda *shape, device, **options: randn(*shape, device="meta", **options))
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", sdpa)
    monkeypatch.setattr(torch, "set_float32_matmul_precision", Mock())
    monkeypatch.setattr("triton.testing.do_bench", lambda work, **_: work().dim())
    with PeakMemory() as memory:
        measured(notebook, cell_id, float=lambda tensor: 1.0)
    assert 0 < memory.peak < ROOM


@pytest.fixture
def cupy_on_a_t4(monkeypatch):
    gpu = Mock(lock=nullcontext())
    gpu.name = "T4"
    monkeypatch.setattr(measuring, "workspace", lambda: Mock(judge=Mock(gpu=gpu)))
    monkeypatch.setattr(measuring, "provenance", lambda gpu: Provenance.here("T4", "13.0", "13.0"))
    monkeypatch.setitem(sys.modules, "cupy", Mock())
    return sys.modules["cupy"]


def test_an_experiment_that_runs_out_of_memory_gives_its_recording_and_says_why(cupy_on_a_t4, capsys):
    result = measuring.measure("kv_cache_step", Mock(side_effect=torch.OutOfMemoryError))
    assert result.values == recorded_experiment("kv_cache_step").values
    assert result.card.endswith("(recorded)")
    assert "Your T4 has too little free memory" in capsys.readouterr().out


def test_any_other_error_of_an_experiment_is_raised(cupy_on_a_t4):
    with pytest.raises(ZeroDivisionError):
        measuring.measure("kv_cache_step", lambda: 1 / 0)


def test_an_experiment_gives_its_memory_back(cupy_on_a_t4):
    measuring.measure("kv_cache_step", lambda: 1)
    cupy_on_a_t4.get_default_memory_pool().free_all_blocks.assert_called_once()
