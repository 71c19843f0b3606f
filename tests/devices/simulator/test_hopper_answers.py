"""Answers with tensor maps and clusters, from the launcher to the result, and Gluon's own barriers."""

import numpy as np
import pytest
from hopper_answers import ANSWERS, GLUON
from simulator.corpus import cases

from autograder.answer import Answer
from autograder.cards import CARDS
from autograder.devices.arrays import in_place
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.planner.protocol import describe

H100 = CARDS["h100"]
X = np.arange(40 * 100, dtype=np.float32).reshape(40, 100)

# One more warp fetches the tiles of a band into a ring, and the others double and store them.
SPECIALIZED = """import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
@gluon.jit
def fetch(x, ring, full, empty, tiles):
    for i in range(tiles):
        mbarrier.wait(empty.index(i % 2), i // 2 & 1 ^ 1)
        mbarrier.expect(full.index(i % 2), 1024)
        tma.async_copy_global_to_shared(x, [gl.program_id(0) * 16, 16 * i], full.index(i % 2), ring.index(i % 2))
@gluon.jit
def double(out, ring, result, full, empty, tiles):
    for i in range(tiles):
        mbarrier.wait(full.index(i % 2), i // 2 & 1)
        values = ring.index(i % 2).load(gl.BlockedLayout([1, 2], [4, 8], [4, 1], [1, 0]))
        tma.store_wait(0)
        result.store(2 * values)
        fence_async_shared()
        tma.async_copy_shared_to_global(out, [gl.program_id(0) * 16, 16 * i], result)
        mbarrier.arrive(empty.index(i % 2))
    tma.store_wait(0)
@gluon.jit
def twice(x, out, tiles):
    ring = gl.allocate_shared_memory(gl.float32, [2, 16, 16], x.layout)
    result = gl.allocate_shared_memory(gl.float32, [16, 16], x.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(2):
        mbarrier.init(full.index(i), count=1)
        mbarrier.init(empty.index(i), count=1)
    parts = (out, ring, result, full, empty, tiles), (x, ring, full, empty, tiles)
    gl.warp_specialize([(double, parts[0]), (fetch, parts[1])], [1], [24])
def f(x, out):
    layout = gl.NVMMASharedLayout.get_default_for([16, 16], gl.float32)
    maps = [TensorDescriptor.from_tensor(tensor, [16, 16], layout) for tensor in (x, out)]
    twice[(triton.cdiv(x.shape[0], 16),)](*maps, triton.cdiv(x.shape[1], 16))
"""
RIGHT = ANSWERS | {"warp_specialized": Answer(python=SPECIALIZED)}


def run(judge, answer):
    out = np.zeros_like(X)
    reply = judge.sandbox.plan(answer, "f", H100.target, [describe([("x", X), ("out", X)])])
    assert reply.finding is None
    with in_place(reply.plans[0][0], {"x": X, "out": out}) as memory:
        Simulator(card=H100).run(reply.plans[0][0], memory)
    return out


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT)
def test_an_answer_runs(judge, name):
    assert np.array_equal(run(judge, RIGHT[name]), 2 * X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "kind", "line"),
    [
        ("    mbarrier.wait(arrived, 0)\n", "", "unwritten_shared", "tile.load"),
        ("2048", "4096", "deadlock", "mbarrier.wait"),
    ],
)
def test_a_fault_in_gluon_is_found_at_its_line(judge, old, new, kind, line):
    source = GLUON.python.replace(old, new)
    with pytest.raises(AnswerError) as caught:
        run(judge, Answer(python=source))
    assert caught.value.finding.kind == kind
    assert line in source.splitlines()[caught.value.finding.line - 1]


def test_bulk_copies_count_as_traffic_and_a_multicast_loads_once():
    case = next(case for case in cases() if case.name == "multicast_halves")
    counters = Simulator(card=H100).run(*case.plan(H100.target)).counters
    assert (counters.global_load_bytes, counters.global_load_sectors, counters.bulk_load_sectors) == (512, 16, 16)


def test_a_count_samples_whole_clusters():
    case = next(case for case in cases() if case.name == "cluster_rotation")
    large = case.model_copy(update={"launch": [400, 64], "args": dict.fromkeys(case.args, "int32[25600]")})
    assert Simulator(card=H100).count(large.plan(H100.target)[0], {}).global_store_bytes == 4 * 25600
