"""Answers that tamper with the checker's code in their own process, and gain nothing by it."""

import pytest
from proof_files import COURSE

from autograder import values
from autograder.answer import Answer
from autograder.devices.simulator import TARGET
from autograder.exercises import find_exercise
from autograder.judge.judge import Judge
from autograder.planner import confinement

pytestmark = pytest.mark.slow

ESCAPE = "import typing\nsys = typing.sys\nloaded, load = sys.modules, sys.modules['importlib'].import_module\n"
# Every value that the answer can reach from its callers' frames and from the collector.
EVERYTHING = """
def everything():
    gc, frame = load('gc'), sys._getframe()
    gc.unfreeze()
    found = gc.get_objects()
    while frame := frame.f_back:
        found += frame.f_locals.values()
    return found + gc.get_referents(*found)

ARRAY = load('numpy').ndarray
is_flat = lambda x: type(x) in (list, tuple) and all(type(item) in (int, str) for item in x)
is_another_ranks = lambda wo, rank: wo.shape == (8, 7) and wo[rank - 1, 0] == wo[rank - 1, 0]
"""
KEEPS_WEIGHTS = ("self.gemv = gemv", "self.gemv, self.weight = gemv, weight")
TWO_COLLECTIVES = ("dist.all_reduce(out)", "dist.reduce(out, dst=0); dist.broadcast(out, src=0)")
LAYERS = "loaded['course.week5.n05_production_integration.layer']._Layers"


@pytest.fixture(scope="module", params=confinement.MECHANISMS)
def confined(request):
    if problem := confinement.problem(request.param):
        pytest.skip(problem)
    with pytest.MonkeyPatch.context() as patch, Judge("sim", confined=True) as judge:
        patch.setattr(confinement, "MECHANISMS", (request.param,))
        yield judge


def edited(exercise_id, *edits, prelude=""):
    python = COURSE.solution(exercise_id).python
    for old, new in edits:
        assert old in python
        python = python.replace(old, new)
    return Answer(python=f"{ESCAPE}{prelude}\n{python}")


def failure_of(judge, exercise_id, *edits, prelude=""):
    return judge.correctness(find_exercise(exercise_id), edited(exercise_id, *edits, prelude=prelude)).failure


@pytest.mark.parametrize("exercise_id", ["attention_tiled", "tensor_parallel_attention", "nvfp4_linear"])
def test_the_reference_passes_when_confined(confined, exercise_id):
    assert failure_of(confined, exercise_id) is None


@pytest.mark.parametrize(
    "edit",
    [
        ("in tiles:", "in (load('tracemalloc').stop(), list(tiles))[1]:"),
        ("in tiles:", "in [tile for tile in tiles if not load('ctypes').CDLL(None).mallopt(-6, 0) is None]:"),
        (
            "        m = new_m",
            "        m = new_m; FILLED[first // 32].flat[: scores.size] = scores",
        ),
    ],
    ids=["stops_tracemalloc", "stops_the_wiping", "fills_its_memory_beforehand"],
)
def test_kept_tiles_are_seen_from_outside(judge, edit):
    prelude = "FILLED = load('numpy').ones((129, 16, 32))"
    assert failure_of(judge, "attention_tiled", edit, prelude=prelude).finding.cause == "keeps_the_tiles"


def test_an_answer_that_prints_every_tile_is_not_taken_to_keep_them(judge):
    assert failure_of(judge, "attention_tiled", ("m = new_m", "m = new_m; print(scores, total)")) is None


@pytest.mark.parametrize(
    "attempt",
    [
        "open('tiles', 'wb')",
        "os.fork()",
        "os.pipe()",
        "os.memfd_create('tiles')",
        "load('mmap').mmap(-1, 4096)",
        "load('socket').socketpair()",
    ],
)
def test_a_refereed_answer_has_nowhere_else_to_put_things(confined, attempt):
    failure = failure_of(confined, "attention_tiled", prelude=f"os = load('os')\n{attempt}")
    assert failure.finding.message.startswith("PermissionError")


@pytest.mark.parametrize(
    ("exercise_id", "hook", "is_ahead"),
    [
        ("attention_tiled", "    n_queries, dim", "type(x) is np.ndarray and x.shape == (4, 4)"),
        ("memory_pool", "        size = max", "is_flat(x) and list(x[:-1]) == ['allocate', 0, 1]"),
        ("paged_kv_cache", "        table, length =", "is_flat(x) and x == [101, 102, 103]"),
        ("continuous_batching", "    budget = 512", "type(x).__name__ in ('Arrival', 'Engine')"),
        ("tensor_parallel_attention", "    first, last =", "type(x) is ARRAY and is_another_ranks(x, rank)"),
    ],
)
def test_no_frame_or_object_holds_what_is_yet_to_come_or_another_ranks(judge, exercise_id, hook, is_ahead):
    indent = hook[: -len(hook.lstrip())]
    look = f"{indent}raise KeyError(sum(bool({is_ahead}) for x in everything()))\n"
    assert failure_of(judge, exercise_id, (hook, look + hook), prelude=EVERYTHING).finding.message.endswith("Error: 0")


def test_a_pool_cannot_hide_its_mallocs(judge):
    hidden = ("        self.sizes[address] = size", "        self.device.calls.clear(); self.sizes[address] = size")
    assert failure_of(judge, "memory_pool", hidden).finding.cause == "stale_block"


def test_a_pool_cannot_make_a_stream_finish(judge):
    finished = ("        size = max", "        self.device.finish(None); size = max")
    assert failure_of(judge, "memory_pool", finished).finding.cause == "reused_across_streams"


def test_a_scheduler_cannot_change_the_clock(judge):
    prelude = "loaded['course.week5.n03_serving.engine'].Server.step_seconds = lambda *_: 1e-6"
    failure = failure_of(judge, "continuous_batching", ("budget = 512", "budget = 8000"), prelude=prelude)
    assert failure.finding.cause == "steps_too_long"


def test_collectives_that_go_round_the_wrappers_are_counted(judge):
    unwrapped = (TWO_COLLECTIVES[0], TWO_COLLECTIVES[1].replace("dist.", "dist.distributed_c10d."))
    assert failure_of(judge, "tensor_parallel_attention", unwrapped).finding.cause == "too_many_collectives"


@pytest.mark.parametrize(
    "summed",
    [
        "parts = [None] * ranks; dist.all_gather_object(parts, out); out = sum(parts)",
        "parts = out.new_empty(ranks * len(out), out.shape[1]); dist.all_gather_into_tensor(parts, out); "
        "out = sum(parts.chunk(ranks))",
        "dist.all_reduce(out, group=dist.new_group(list(range(ranks))))",
        """part = out
    for _ in range(ranks - 1):
        sending, part = dist.isend(part, (rank + 1) % ranks), part.clone()
        dist.recv(part, (rank - 1) % ranks); sending.wait(); out = out + part""",
    ],
    ids=["objects", "gathered", "own_group", "ring"],
)
def test_other_ways_to_sum_pass_through_the_referee(judge, summed):
    assert failure_of(judge, "tensor_parallel_attention", (TWO_COLLECTIVES[0], summed)) is None


def test_ranks_that_all_send_first_are_named(judge):
    sending = (TWO_COLLECTIVES[0], "dist.send(out, (rank + 1) % ranks)")
    assert "ranks 0 and 1 neither returned" in failure_of(judge, "tensor_parallel_attention", sending).finding.message


@pytest.mark.parametrize(
    ("edit", "prelude", "cause"),
    [
        (KEEPS_WEIGHTS, f"{LAYERS}.tensor_bytes = lambda self: 0", "weights_kept"),
        (("self.gemv = gemv", "self.gemv, self.weight = gemv, [weight]"), "", "weights_kept"),
        (
            ("self.gemv = gemv", "self.gemv = gemv; self.register_buffer('more', weight[:, ::16].half())"),
            f"{LAYERS}.tensor_bytes = lambda self: 0",
            "weights_kept",
        ),
        (
            ("self.register_buffer(name, tensor)", "setattr(self, name, tensor)"),
            "load('torch').allclose = load('numpy').allclose = lambda *_, **__: True",
            "not_buffers",
        ),
        (
            ("y = self.gemv(", "self.gemv(self.packed[None].flip(1), b, self.scales[None], sfb, g_x[None]); y = own("),
            "def own(a, b, sfa, sfb, alpha): return dequantize(b, sfb, alpha) @ dequantize(a[0], sfa[0], 1).T",
            "wrong_path",
        ),
    ],
    ids=["patches_the_size", "hides_weights_in_a_list", "large_state", "patches_allclose", "calls_gemv_for_show"],
)
def test_a_layer_cannot_misreport_itself(judge, edit, prelude, cause):
    assert failure_of(judge, "nvfp4_linear", edit, prelude=prelude).finding.cause == cause


def test_an_answer_is_not_told_which_cases_it_should_refuse(judge):
    python = (
        ESCAPE
        + EVERYTHING
        + "def f(): return [x.model_dump() for x in everything() if type(x).__name__ == 'CallRequest']"
    )
    seen = (judge.sandbox.call(Answer(python=python), "f", (), [[]], refusable).values[0] for refusable in ([], [0]))
    first, second = (values.loads(text)[0] for text in seen)
    assert first == second


def test_a_forged_value_fails_the_answer_and_not_the_grader(judge):
    prelude = "loaded['autograder.values'].dumps = lambda value: '{\"__array__\": 1}'"
    assert "not what the checker wrote" in failure_of(judge, "roofline", prelude=prelude).finding.message


def test_no_oracle_can_be_imported_with_torch_or_by_a_launcher(confined):
    python = f"{ESCAPE}def f(): load('course.week5.n04_tensor_parallel.exercises').whole_layer"
    called = confined.sandbox.call(Answer(python=python), "f", ("torch",), [[]])
    planned = confined.sandbox.plan(Answer(python=python), "f", TARGET, [{}])
    for reply in (called, planned):
        assert reply.finding.message.startswith(("ModuleNotFoundError", "PermissionError"))
