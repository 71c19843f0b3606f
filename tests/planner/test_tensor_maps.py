"""Tensor maps and clusters, from a launcher to the plan. tests/devices/gpu/test_hopper.py runs the same answers."""

import re

import numpy as np
import pytest
from cuda.bindings import driver
from hopper_answers import (
    ACCEPTED,
    ANSWERS,
    HOST_DESCRIPTORS,
    MAPS_IN_MEMORY,
    REFUSED,
    TMA_KERNEL,
    device_descriptors,
    layout,
)

from autograder import kernels
from autograder.answer import Answer
from autograder.cards import CARDS
from autograder.devices.arrays import in_place
from autograder.devices.gpu.driver_calls import CUDA_MAP_ELEMENTS
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.plan import MAP_ELEMENTS, Scalar, TensorMap
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.planner.protocol import describe

A100, H100 = CARDS["a100"].target, CARDS["h100"].target
X = np.arange(40 * 100, dtype=np.float32).reshape(40, 100)


def planned(judge, answer, target=H100):
    return judge.sandbox.plan(answer, "f", target, [describe([("x", X), ("out", X)])])


def launch_of(judge, answer):
    reply = planned(judge, answer)
    assert reply.finding is None
    return reply.plans[0][0].launches[0]


def direct(source, args, grid=4, cluster=None, target=H100):
    return plan_launch(source, "k", Geometry(grid, 32, 0, cluster), args, target)


@pytest.mark.parametrize("changes", ACCEPTED)
def test_a_map_that_the_driver_accepts_survives_json(changes):
    made = TensorMap(**layout(**changes))
    assert TensorMap.model_validate_json(made.model_dump_json()) == made


@pytest.mark.parametrize(("changes", "words"), REFUSED)
def test_a_map_that_the_driver_refuses_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        TensorMap(**layout(**changes))


def test_elements_are_numbered_as_the_driver_numbers_them():
    names = [driver.CUtensorMapDataType(number).name.partition("TYPE_")[2].lower() for number in range(16)]
    assert list(MAP_ELEMENTS) == list(CUDA_MAP_ELEMENTS) == names


@pytest.mark.parametrize("name", ANSWERS)
def test_each_argument_is_as_wide_as_its_parameter(judge, name):
    launch = launch_of(judge, ANSWERS[name])
    header = launch.kernel.ptx.partition(f".entry {launch.kernel.entry}(")[2].partition(")")[0]
    declared = re.findall(r"\.param[^,]*?\.[a-z](\d+) [^,\[]*(?:\[(\d+)\])?", header)
    passed = [len(x.data) if isinstance(x, Scalar) else 128 if isinstance(x, TensorMap) else 8 for x in launch.args]
    assert passed == [int(bits) // 8 * int(count or 1) for bits, count in declared]


def test_an_h100_gets_ptx_for_sm_90a(judge):
    assert ".target sm_90a" in launch_of(judge, ANSWERS["tensor_map"]).kernel.ptx


@pytest.mark.parametrize(
    ("name", "position", "box"), [("tensor_map", 1, (32, 8)), ("host_descriptors", 0, (32, 16)), ("gluon", 0, (32, 16))]
)
def test_a_map_has_its_innermost_dimension_first(judge, name, position, box):
    made = launch_of(judge, ANSWERS[name]).args[position]
    assert (made.start.buffer, made.element, made.swizzle) == ("x", "float32", 128)
    assert (made.sizes, made.strides, made.box) == ((100, 40), (400,), box)


def test_a_map_of_a_view_keeps_its_offset_and_strides(judge):
    answer = ANSWERS["tensor_map"]
    view = Answer(cuda=answer.cuda, python=answer.python.replace("tensor_map(x,", "tensor_map(x[1::2, 4:50],"))
    made = launch_of(judge, view).args[1]
    assert (made.start.offset, made.sizes, made.strides) == (416, (46, 20), (800,))


def test_a_map_of_a_numpy_view_reads_the_views_own_memory():
    tiles = kernels.tensor_map(X[1:, 4:50], (8, 32))
    plan, arrays = plan_launch(TMA_KERNEL, "twice", Geometry(1, 256), (1, tiles, X.copy(), 1), H100)
    made = plan.launches[0].args[1]
    assert arrays[made.start.buffer][made.strides[0] // 4 * 38 + 45] == X[39, 49]


@pytest.mark.parametrize(
    ("tensor", "box", "options", "words"),
    [
        (X.T, (8, 32), {}, "contiguous"),
        (X[:, :99].copy(), (8, 32), {}, "396 bytes"),
        (X, 32, {}, "the box has 1"),
        (X, (8, 32.0), {}, "whole numbers"),
        (X, (8, 32), {"swizzle": "128B"}, "swizzle cannot be '128B'"),
        (X, (8, 32), {"swizzle": 3}, "one of 0, 32, 64, 128"),
        (X, (8, 32), {"element": "float16"}, "another size"),
        ((8, 32), X, {}, "describes a tensor"),
    ],
)
def test_a_bad_map_is_a_launch_error(tensor, box, options, words):
    with pytest.raises(AnswerError, match=f"launch_error: .*{words}"):
        kernels.tensor_map(tensor, box, **options)


def test_a_bad_map_names_the_launchers_line(judge):
    answer = ANSWERS["tensor_map"]
    assert planned(judge, Answer(cuda=answer.cuda, python=answer.python.replace("=128", "=64"))).finding.line == 4


@pytest.mark.parametrize(
    ("parameter", "box", "target", "words"),
    [
        ("const __grid_constant__ CUtensorMap m", None, H100, "passes no tensor map"),
        ("const CUtensorMap* m", (8, 32), A100, "need sm_90"),
        ("float* m", (8, 32), H100, "is no CUtensorMap"),
        ("const __grid_constant__ CUtensorMap m", (256, 256), H100, "box of 262144 bytes"),
        ("const __grid_constant__ CUtensorMap m", (8, 32), A100, "need sm_90"),
    ],
)
def test_a_map_must_suit_its_parameter_and_card(parameter, box, target, words):
    with pytest.raises(AnswerError, match=words):
        argument = kernels.tensor_map(X, box) if box else X
        direct(f"#include <cuda.h>\n__global__ void k({parameter}) {{}}", (argument,), target=target)


@pytest.mark.parametrize(
    ("name", "blocks", "size"), [("cluster_of_16", 32, 16), ("cluster_dims", 32, 4), ("num_ctas", 8, 2)]
)
def test_a_launch_has_its_cluster_and_a_grid_of_blocks(judge, name, blocks, size):
    launch = launch_of(judge, ANSWERS[name])
    assert (launch.grid, launch.cluster) == ((blocks, 1, 1), (size, 1, 1))


def test_another_kernels_cluster_does_not_count():
    plan, _ = direct("__global__ void k() {}\n__global__ void __cluster_dims__(2) other() {}", ())
    assert plan.launches[0].cluster == (1, 1, 1)


@pytest.mark.parametrize(
    ("attribute", "grid", "cluster", "target", "words"),
    [
        ("", 3, 2, H100, "does not divide"),
        ("", 32, 32, H100, "the limit is 16"),
        ("", 4, 2.0, H100, "whole numbers"),
        ("", 4, 2, A100, "need sm_90"),
        ("__cluster_dims__(2)", 4, 4, H100, "is declared with"),
        ("__cluster_dims__(2, 2)", 4, None, H100, "does not divide"),
        ("__cluster_dims__()", 4, None, H100, "needs `cluster=`"),
        ("__launch_bounds__(32, 1, 2)", 4, 4, H100, "the limit is 2"),
    ],
)
def test_a_bad_cluster_is_a_launch_error(attribute, grid, cluster, target, words):
    with pytest.raises(AnswerError, match=f"launch_error: .*{words}"):
        direct(f"__global__ void {attribute} k() {{}}", (), grid, cluster, target)


def test_host_descriptors_become_plain_loads_on_a_card_without_tma(judge):
    plan, out = planned(judge, HOST_DESCRIPTORS, A100).plans[0][0], np.zeros_like(X)
    with in_place(plan, {"x": X, "out": out}) as memory:
        Simulator(card=CARDS["a100"]).run(plan, memory)
    assert np.array_equal(out, 2 * X)


@pytest.mark.parametrize("count", [1, 2])
def test_a_notebooks_kernel_takes_maps_by_pointer(count):
    out, maps = np.zeros_like(X), [kernels.tensor_map(part, (8, 32), swizzle=128) for part in (X, X[:, 32:])]
    source, maps = (MAPS_IN_MEMORY.cuda, maps) if count > 1 else (MAPS_IN_MEMORY.cuda.replace("% 2", "% 1"), maps[0])
    plan, arrays = plan_launch(source, "twice", Geometry((4, 5), 256), (40, maps, out, 100), H100)
    with in_place(plan, arrays) as memory:
        Simulator().run(plan, memory)
    assert np.array_equal(out, 2 * X)


def test_gluon_on_a_card_without_tma_names_the_line_and_the_card(judge):
    finding = planned(judge, ANSWERS["gluon"], A100).finding
    assert (finding.kind, finding.line) == ("compile_error", 13)
    assert finding.message == "This card is sm_80, and the Gluon kernel uses TMA."


def test_an_allocator_must_give_enough(judge):
    answer = device_descriptors("lambda *_: torch.empty(8, device='cuda')")
    assert "allocator must return" in planned(judge, answer).finding.message
