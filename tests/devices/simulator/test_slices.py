"""A slice leaves out what it does not need, and still marks what the whole kernel stores."""

import random
import re

import numpy as np
import pytest
from simulator.simulating import cuda_kernel, line_of, memory_of, plan_for

from autograder.devices.simulator import TARGET, Simulator
from autograder.devices.simulator.footprint import Footprint, Marks
from autograder.devices.simulator.forecast import forecast
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.sampling import SparseMemory
from autograder.findings import AnswerError
from autograder.plan import Fill, Pointer

PLACES = 64  # for each thread
MMA = """__global__ void k(float* out, int turns) {
    float d[4] = {};
    for (int turn = 0; turn < turns; ++turn) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(0));
        INSIDE
    }
    AFTER
    out[threadIdx.x] = d[0];
}"""
RARE = 'if (d[0] == 0.5f) asm volatile("{ .reg .f32 t; sin.approx.f32 t, %0; mov.f32 %0, t; }" : "+f"(d[0]));  // rare'


def stored_by_slice(plan, budget=1e9):
    session, footprint = Session.on(plan, SparseMemory(plan, {}).fresh(), TARGET), Footprint(Marks(), ())
    session.observers = [lambda _: footprint]
    grid = Grid(plan.steps[0], session, "stores")
    grid.run(np.arange(grid.size), np.ones(grid.size, np.int64), budget, checked=False)
    return np.flatnonzero(footprint.marks["out"]).tolist()


def random_statements(rng, depth):
    """Each assignment is to one PTX register, which the compiler cannot rename."""
    for _ in range(rng.randint(2, 4)):
        x, y, z = rng.choices("abcd", k=3)
        kind = rng.choice(["set", "set", "guarded", "store", *["if", "loop"] * bool(depth)])
        if kind == "set":
            yield f'asm volatile("mad.lo.u32 {x}, {y}, {rng.randint(0, 5)}, {z};");'
        elif kind == "guarded":
            yield f'asm volatile("and.b32 e, {y}, 2; setp.eq.u32 p, e, 0; @p add.u32 {x}, {z}, 3;");'
        elif kind == "store":
            yield f"mine[GET({x}) % {PLACES}] = 1;"
        else:
            head = f"if (GET({x}) & 1)" if kind == "if" else f"for (int i = GET({x}) % 3; i > 0; --i)"
            yield f"{head} {{ {' '.join(random_statements(rng, depth - 1))} }}"


@pytest.mark.parametrize("seed", range(25))
def test_a_slice_follows_registers_that_are_written_many_times(seed):
    rng = random.Random(seed)
    source = f"""#define GET(r) ([] {{ unsigned v; asm volatile("mov.u32 %0, " #r ";" : "=r"(v)); return v; }}())
    __global__ void k(int* out) {{
        int* mine = out + threadIdx.x * {PLACES};
        asm volatile(".reg .u32 a, b, c, d, e; .reg .pred p;");
        asm volatile("mov.u32 a, %tid.x; shr.u32 b, a, 1; shr.u32 c, a, 2; mov.u32 d, 7;");
        {" ".join(statement for _ in range(3) for statement in random_statements(rng, 2))}
        mine[GET(a) % {PLACES}] = 1;
    }}"""
    args = {"out": np.zeros(32 * PLACES, np.int32)}
    plan = plan_for(cuda_kernel(source), 1, 32, args)
    Simulator().run(plan, memory_of(args))
    assert stored_by_slice(plan) == np.flatnonzero(args["out"]).tolist()


def test_a_loop_is_left_out_though_it_reuses_a_register_of_the_address():
    source = """__global__ void k(unsigned* out, int turns) {
        unsigned place;
        asm volatile(".reg .u32 a; mov.u32 a, %tid.x; add.u32 %0, a, 1;" : "=r"(place));
        for (int turn = 0; turn < turns; ++turn) asm volatile("add.u32 a, a, 32;");
        out[place] = 1;
    }"""
    plan = plan_for(cuda_kernel(source), 1, 2, {"out": np.zeros(4, np.int32), "turns": 1 << 30})
    assert stored_by_slice(plan, budget=1e6) == [1, 2]


@pytest.mark.parametrize(("place", "is_covered"), [("AFTER", True), ("INSIDE", False)])
def test_a_forecast_assumes_an_if_on_an_mmas_sums_only_outside_loops(place, is_covered):
    source = MMA.replace(place, RARE).replace("INSIDE", "").replace("AFTER", "")
    plan = plan_for(cuda_kernel(source), 1, 32, {"out": np.zeros(32, np.float32), "turns": 3})
    coverage = forecast(plan, SparseMemory(plan, {}).fresh(), [], TARGET).coverage
    assert ((line_of(source, "// rare"), "sin") in {(line, what) for _, line, what in coverage}) == is_covered


@pytest.mark.parametrize(("offset", "nbytes", "pattern"), [(0, 9000, b"\0"), (4, 8996, b"\0"), (0, 9000, b"\0\1")])
def test_a_fill_of_sparse_memory_replaces_what_was_there(offset, nbytes, pattern):
    plan = plan_for(cuda_kernel("__global__ void k(char* out) {}"), 1, 1, {"out": np.zeros(9000, np.uint8)})
    storages = SparseMemory(plan, {}).fresh()
    storages["out"].data[:] = 7
    fill = Fill(start=Pointer(buffer="out", offset=offset), nbytes=nbytes, pattern=pattern)
    Session.on(plan, storages, TARGET).fill(fill)
    assert storages["out"].data.tobytes() == b"\7" * offset + pattern * (nbytes // len(pattern))


def endless_in(loop, limit):
    source = f"__global__ void k(int* out, int n) {{ {loop} atomicAdd(out, 1); }}"
    plan = plan_for(cuda_kernel(source), 1, 32, {"out": np.zeros(1, np.int32), "n": limit})
    try:
        forecast(plan, SparseMemory(plan, {}).fresh(), [], TARGET)
    except AnswerError as error:
        return error.finding.message
    return ""


@pytest.mark.parametrize(("kind", "most"), [("unsigned char", 255), ("unsigned short", 65535)])
@pytest.mark.parametrize(("test", "excess"), [("i < n", 1), ("n > i", 1), ("i <= n", 0), ("i != n", 1)])
def test_a_narrow_counter_is_endless_just_beyond_its_range(kind, most, test, excess):
    loop = f"for ({kind} i = {most} - 9 + threadIdx.x % 2; {test}; ++i)"
    assert endless_in(loop, most + excess - 1) == ""
    assert f"to {most:,}, and is compared with {most + excess:,}" in endless_in(loop, most + excess)


@pytest.mark.parametrize(
    "loop",
    [
        "for (unsigned char i = 0; i < n; ++i) if (i * i > threadIdx.x + 99) break; else",
        "for (unsigned char i = 0; i < n; ++i) if (atomicAdd(out, 1) > 999) return; else",
        """for (unsigned char i = 0; i < n; ++i)
            asm volatile("{ .reg .pred p; setp.gt.u32 p, %0, 9; @p exit; }" :: "r"((int)i));""",
        "for (unsigned char i = 0; i < n; ++i, n -= 100)",
        "for (unsigned char i = 0; i < n - *(volatile int*)out * 100; ++i)",
    ],
)
def test_a_narrow_counter_may_end_in_another_way(loop):
    assert "its counter holds" not in endless_in(loop, 1000)


@pytest.mark.parametrize(
    ("loop", "right", "wrong"),
    [
        ("unsigned left = n; do { WORK } while (--left);", 1, 0),
        ("for (int left = n; left--;) WORK", 0, -1),
        ("for (unsigned i = 0; i < n; ++i) WORK", 9, -1),
        ("for (size_t i = 0; i < n; ++i) WORK", 9, -40),
        ("for (unsigned i = 64; i != n; i += 32) WORK", 640, 32),
        ("for (unsigned i = threadIdx.x; i != n + threadIdx.x; i += blockDim.x) WORK", 640, 641),
        ("for (unsigned i = 640; i != n; i -= 8) WORK", 0, 4),
    ],
)
@pytest.mark.parametrize("unrolling", ["", "#pragma unroll 1"])
def test_a_counter_that_must_wrap_around_to_reach_its_limit_is_found(loop, right, wrong, unrolling):
    loop = re.sub(r"\b(for|do)\b", rf"\n{unrolling}\n\1", loop).replace("WORK", "atomicAdd(out, 2);")
    assert endless_in(loop, right) == ""
    assert "misses its end" in endless_in(loop, wrong)


@pytest.mark.parametrize(
    ("loop", "limit"),
    [
        ("for (unsigned i = n - 1; i < n; --i)", 1000),
        ("for (int i = 0; i < n; ++i)", 2**31 - 1),
        ("for (size_t i = 0; i < (size_t)n * n; ++i)", 1 << 20),
        ("for (unsigned i = 0; i != n * 0x9E3779B9u; i += 0x9E3779B9u)", 1000),
        ("for (unsigned i = 0; i < n; ++i) if (i * i > threadIdx.x + 99) break; else", -1),
        ("for (unsigned i = 0; i < n; ++i) if (atomicAdd(out, 1) > 999) return; else", -1),
        ("for (unsigned i = 0; i < n; ++i, n /= 2)", -9),
        ("for (unsigned i = 0; i < n; ++i) if (i == 5) i = -9; else", -1),
        ("for (unsigned i = 0, count = *out - n; i < count; ++i)", 1),
        ("if (*out == 0) for (unsigned i = 0; i < n; ++i)", -1),
    ],
)
def test_a_loop_that_is_only_long_or_may_end_otherwise_is_not(loop, limit, monkeypatch):
    monkeypatch.setattr("autograder.devices.simulator.forecast._BUDGET", 1e7)
    assert endless_in(loop, limit) == ""
