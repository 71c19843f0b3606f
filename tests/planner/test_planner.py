"""What a launcher may do, and how its mistakes are reported."""

import numpy as np
import pytest
from pydantic import ValidationError

from autograder import values
from autograder.answer import MAX_ANSWER_CHARACTERS, Answer, cell_body
from autograder.devices.simulator import TARGET
from autograder.plan import Buffer, Fill, Plan, Pointer, Scalar
from autograder.planner.protocol import TensorSpec

KERNEL = "__global__ void k(const float* x, float* out, int n) { out[0] = x[n]; }"
LAUNCH = "kernels.k((1,), (32,), (x, out, 3))"
VECTOR = TensorSpec(shape=(100,), dtype="float32")
TRITON = """import triton
import triton.language as tl
@triton.jit
def bump(x):
    return x + 1
@triton.autotune([triton.Config({"BLOCK": 32}),
                  triton.Config({"BLOCK": 64})], key=[])
@triton.jit
def k(x, out, scale, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, bump(tl.load(x + i)) * scale)
def f(x, out):
    k[lambda meta: (128 // meta["BLOCK"],)](x, out, 0.5)
"""


@pytest.fixture
def plan(judge):
    def plan(body=LAUNCH, cuda=KERNEL, python=None):
        python = python or f"import torch\nfrom autograder import kernels\ndef f(x, out):\n    {body}"
        return judge.sandbox.plan(Answer(python=python, cuda=cuda), "f", TARGET, [{"x": VECTOR, "out": VECTOR}])

    return plan


@pytest.fixture
def call(judge):
    return lambda python, imports=(), refusable=(): judge.sandbox.call(
        Answer(python=python), "f", imports, [[2]], refusable
    )


def test_a_launch_is_recorded_with_scalars_in_the_declared_types(plan):
    cuda = "template <int N> __global__ void k(float* x, long long a, float b, unsigned char c, double d, void* e) {}"
    [[recorded]] = plan('kernels["k<4>"]((2, 3), 64, (x[5:], -1, 2, True, 0.5, None), shared_mem=16)', cuda).plans
    [launch] = recorded.steps
    assert (launch.grid, launch.block, launch.shared_mem) == ((2, 3, 1), (64, 1, 1), 16)
    scalars = [np.int64(-1), np.float32(2), np.uint8(1), np.float64(0.5), np.uint64(0)]
    assert launch.args == (Pointer(buffer="x", offset=20), *(Scalar(data=each.tobytes()) for each in scalars))


@pytest.mark.parametrize(("sizes", "planned"), [([1, 1, 2, 3], 3), ([1, 1, 1], 3), ([1, 0, 1], 1)])
def test_planning_ahead_stops_at_a_failure_or_after_so_many_kernels(judge, sizes, planned):
    cuda = "template <int N> __global__ void k(float* x) { *x = N; }"
    python = 'from autograder import kernels\ndef f(x, n):\n    kernels[f"k<{n}>"](n, 32, (x,))'
    calls = [{"x": VECTOR, "n": n} for n in sizes]
    plans = judge.sandbox.plan_some(Answer(python=python, cuda=cuda), "f", TARGET, calls, most_kernels=2)
    assert [plan.launches[0].grid[0] for [plan] in plans] == sizes[:planned]


def test_an_outline_has_the_numbers_of_each_launch_up_to_an_error_and_compiles_nothing(judge):
    python = """from autograder import kernels
def f(x, n):
    kernels[f"k<{n}, true>"]((n, 2), 32, (x, 7, 0.5))
    kernels.later(8 // n, 64, ())"""
    calls = [{"x": VECTOR, "n": n} for n in (0, 4)]
    outlines = judge.sandbox.outline(Answer(python=python, cuda="not C++"), "f", TARGET, calls)
    assert [[(x.name, x.grid, x.numbers) for x in launches] for launches in outlines] == [
        [("k", (0, 2), (32, 7, 0))],
        [("k", (4, 2), (32, 7, 4)), ("later", (2,), (64,))],
    ]


def test_an_outline_of_triton_takes_the_first_config(judge):
    answer = Answer(python=TRITON.replace("tl.store", "tl.no_such_function"))
    [[launch]] = judge.sandbox.outline(answer, "f", TARGET, [{"x": VECTOR, "out": VECTOR}])
    assert (launch.name, launch.grid, launch.numbers[0]) == ("k", (4,), 32)


def test_each_launch_comes_back_with_its_own_kernel(plan):
    cuda, order = "template <int N> __global__ void k(float* x) { *x = N; }", [1, 2, 1, 3, 3, 2]
    [[recorded]] = plan(f'for n in {order}: kernels[f"k<{{n}}>"](1, 32, (x,))', cuda).plans
    assert [launch.kernel.name for launch in recorded.launches] == [f"k<{n}>" for n in order]
    assert all(f".entry {launch.kernel.entry}(" in launch.kernel.ptx for launch in recorded.launches)


@pytest.mark.parametrize(("call", "value"), [("zeros_like(x, ", 0), ("ones_like(x, ", 1), ("full_like(x, 2.5, ", 2.5)])
def test_a_tensor_like_another_is_filled_without_importing_sympy(plan, call, value):
    reply = plan(f"s = torch.{call}dtype=torch.float16); {LAUNCH}; import sys; print('sympy' in sys.modules)")
    [fill] = reply.plans[0][0].fills
    assert (fill.nbytes, fill.pattern, reply.printed) == (200, np.float16(value).tobytes(), "False\n")


@pytest.mark.parametrize(
    ("line", "buffer", "offset", "nbytes", "value"),
    [
        ("out.zero_()", "out", 0, 400, 0),
        ("out.fill_(2.5)", "out", 0, 400, 2.5),
        ("out[1] = 3", "out", 4, 4, 3),
        ("out[10:] = -1.0", "out", 40, 360, -1),
        ("x = torch.zeros(5, device='cuda')", "scratch#1", 0, 20, 0),
        ("x = torch.full((5,), 7.0, device=x.device)", "scratch#1", 0, 20, 7),
        ("x = x.new_ones(2); torch.cuda.synchronize()", "scratch#1", 0, 8, 1),
    ],
)
def test_fills_are_recorded(plan, line, buffer, offset, nbytes, value):
    reply = plan(f"{line}; {LAUNCH}")
    assert reply.finding is None
    start = Pointer(buffer=buffer, offset=offset)
    assert reply.plans[0][0].steps[0] == Fill(start=start, nbytes=nbytes, pattern=np.float32(value).tobytes())


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("torch.add(x, x, out=out)", "no_launch", "`add`"),
        ("out.copy_(x)", "no_launch", "`copy_`"),
        ("out.copy_(torch.arange(100))", "no_launch", "`copy_`"),
        ("torch.arange(1 << 20, device='cuda')", "launch_error", "more than 1 MiB"),
        ("float(x[0])", "no_launch", "torch would do the work"),
        ("kernels.k((0,), (32,), (x, out, 3))", "launch_error", "nothing would run"),
        ("kernels.k((1.0,), (32,), (x, out, 3))", "launch_error", "whole numbers"),
        ("kernels.k((1,), (64, 32), (x, out, 3))", "launch_error", "2048 threads"),
        ("kernels.k((1, 70000), (32,), (x, out, 3))", "launch_error", "limits"),
        ("kernels.k((1,), (32,), (x, out))", "launch_error", "takes 3 arguments"),
        ("kernels.k((1,), (32,), x)", "launch_error", "tuple"),
        ("kernels.k((1,), (32,), (x, 3, out))", "launch_error", "is a pointer"),
        ("kernels.k((1,), (32,), (x, out, 2**31))", "launch_error", "cannot hold"),
        ("kernels.k((1,), (32,), (x.view(torch.float64), out, 3))", "launch_error", "holds float64"),
        ("kernels.k((1,), (32,), (torch.empty(3), out, 3))", "launch_error", "lives on the CPU"),
        ("kernels.k((1,), (32,), (x, out, 3), shared_mem=10**6)", "launch_error", "shared memory"),
        ("kernels.k((1,), (32,), (x.new_empty(2**30), out, 3))", "launch_error", "MiB of scratch"),
        (f"for _ in range(10**9): {LAUNCH}", "launch_error", "more than 256 launches"),
        ("kernels.other((1,), (32,), (x, out, 3))", "compile_error", "no __global__ function named other"),
        ("defined_in_another_cell()", "python_error", "NameError"),
        ("raise NotImplementedError()", "python_error", "Replace that line"),
        ("return (", "compile_error", "syntax error"),
    ],
)
def test_a_launchers_mistake_is_named_with_its_line(plan, body, kind, words):
    finding = plan(body).finding
    assert (finding.kind, finding.line, finding.sites[0].part) == (kind, 4, "python")
    assert words in finding.message


def test_a_launcher_that_launches_nothing_is_told_so(plan):
    assert plan("out.zero_()").finding.kind == "no_launch"


@pytest.mark.parametrize("before", ["", "\n\n", "  "])
def test_a_compile_error_has_the_line_of_the_cell(plan, before):
    cell = f"{before}%%cuda f\n__global__ void k(const float* x, float* out, int n) {{\n    out[0] = y;\n}}"
    [site] = plan(cuda=cell_body(cell)).finding.sites
    assert (site.part, cell.split("\n")[site.line - 1]) == ("cuda", "    out[0] = y;")


@pytest.mark.parametrize("header", ["stdint.h", "cmath", "cuda_runtime.h", "cuda_fp16.h", "cuda_fp8.h", "mma.h"])
def test_usual_headers_can_be_included(plan, header):
    assert plan(cuda=f"#include <{header}>\nconstexpr float LOW = -INFINITY; uint8_t;\n{KERNEL}").finding is None


def test_each_autotune_config_gets_a_plan(plan):
    [[*variants, first_call]] = plan(python=TRITON).plans
    assert first_call.is_tuning and len(first_call.launches) == 2
    assert [variant.launches[0].grid for variant in variants] == [(4, 1, 1), (2, 1, 1)]
    assert variants[0].launches[0].args[2] == Scalar(data=np.float32(0.5).tobytes())


@pytest.mark.parametrize(("old", "new", "line"), [("0, BLOCK)", "0, 33)", 10), ("x + 1", "y + 1", 5)])
def test_a_triton_compile_error_has_its_line(plan, old, new, line):
    finding = plan(python=TRITON.replace(old, new)).finding
    assert (finding.kind, finding.line) == ("compile_error", line)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import os; os._exit(0)", "crashed or exited"),
        ("import ctypes; ctypes.string_at(0)", "crashed or exited"),
        ("raise SystemExit", "SystemExit"),
        ("bytearray(1 << 36)", "MemoryError"),
        ("while True: print('x' * 10**6)", "too large"),
    ],
)
def test_the_sandbox_outlives_what_an_answer_does_to_its_process(plan, body, words):
    reply = plan(body)
    assert words in reply.finding.message and len(reply.printed) <= 4000
    assert plan().finding is None


@pytest.mark.slow
def test_an_endless_python_loop_is_stopped_at_its_line(call):
    finding = call("def f(x):\n    try:\n        while x: x += 0\n    except Exception:\n        return 1").finding
    assert (finding.kind, finding.line) == ("timeout", 3)


def test_one_answer_leaves_nothing_for_the_next(plan):
    assert plan(f"torch.left_behind = 1; {LAUNCH}").finding is None
    assert "AttributeError" in plan("torch.left_behind").finding.message


def test_an_oversized_answer_is_refused(call):
    assert "longer than" in call("#" * (MAX_ANSWER_CHARACTERS + 1)).finding.message


def test_only_the_exercises_packages_can_be_imported(call):
    answer = "import math\nimport numpy as np\ndef f(x):\n    return {'a': np.full(x, math.inf), 'b': np.int8(3)}"
    assert (call(answer).finding.line, call(answer).finding.kind) == (2, "python_error")
    result = values.loads(call(answer, ("numpy",)).values[0])
    assert result["b"] == 3 and result["a"].tolist() == [np.inf, np.inf]


def test_a_value_error_is_a_result_only_where_one_is_expected(call):
    answer = "def f(x):\n    raise ValueError('no')"
    assert values.loads(call(answer, refusable=[0]).values[0]) == values.Raised("ValueError")
    assert call(answer).finding.line == 2


def test_a_plan_cannot_reach_outside_its_buffers():
    fill = Fill(start=Pointer(buffer="out", offset=4), nbytes=8, pattern=b"\0")
    with pytest.raises(ValidationError, match="outside the buffer"):
        Plan(buffers={"out": Buffer(nbytes=8, itemsize=4)}, steps=(fill,))


@pytest.mark.parametrize(
    "table",
    [
        "torch.tensor([0., 1., 2.], device=out.device)",
        "torch.tensor([0, 1, 2], dtype=torch.float32, device='cuda')",
        "torch.tensor([0., 1., 2.]).cuda()",
        "torch.tensor([0., 1., 2.]).to('cuda')",
        "torch.tensor([0, 1, 2]).to(out.device, torch.float32)",
        "torch.tensor([0, 1, 2]).to(out)",
        "torch.as_tensor([0., 1., 2.], device=out.device)",
        "torch.from_numpy(__import__('numpy').arange(3, dtype='f4')).to(out.device)",
        "torch.arange(3, dtype=torch.float32, device=out.device)",
        "out.new_tensor([0, 1, 2])",
        "torch.empty(3, device=out.device).copy_(torch.arange(3))",
    ],
)
def test_a_table_from_the_launcher_keeps_its_values(plan, table):
    reply = plan(f"kernels.k((1,), (32,), ({table}, out, 2))")
    assert reply.finding is None
    assert reply.plans[0][0].steps[0].pattern == np.arange(3, dtype=np.float32).tobytes()


def test_a_config_that_does_not_fit_is_passed_over(plan):
    python = TRITON.replace("    i = tl.arange", "    tl.static_assert(BLOCK < 64)\n    i = tl.arange")
    [variants] = plan(python=python).plans
    assert [each.launches[0].grid for each in variants if not each.is_tuning] == [(4, 1, 1)]


def test_a_config_with_too_many_warps_is_passed_over(plan):
    [variants] = plan(python=TRITON.replace('{"BLOCK": 64}', '{"BLOCK": 64}, num_warps=64')).plans
    assert [each.launches[0].grid for each in variants if not each.is_tuning] == [(4, 1, 1)]


def test_an_answer_with_no_config_that_fits_is_told_why(plan):
    python = TRITON.replace("    i = tl.arange", "    tl.static_assert(BLOCK < 8, 'too wide')\n    i = tl.arange")
    assert "too wide" in plan(python=python).finding.sites[0].note
