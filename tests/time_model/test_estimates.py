"""The time model on small kernels, each made so that one thing limits it."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from autograder.cards import CARDS
from autograder.findings import AnswerError
from autograder.plan import Buffer, Fill, Launch, Plan, Pointer, Scalar
from autograder.planner.nvrtc import compile_kernel
from autograder.time_model import rates, tracing
from autograder.time_model.estimates import Estimate, duration, mean_of
from autograder.time_model.patterns import wavefronts
from autograder.time_model.plans import estimate
from autograder.time_model.sampling import sample_of

H100, N = CARDS["h100"], 1 << 26
PROBES = json.loads(Path(rates.__file__).with_name("h100.json").read_bytes())["probes"]
COPY = "float4* p = (float4*)x + i; ((float4*)y)[i] = *p;"
REPEATING = "{} s = x[i]; for (int j = 0; j < n >> 12; ++j) s = {}; y[i] = s;"
STRIDING = "float s = 0; for (int j = i; j < n; j += gridDim.x * blockDim.x) s += x[j]; y[i] = s;"


def launch(body, blocks, threads=256, before="", card=H100, shared=0):
    source = f"""{before}
    __global__ void k(const float* __restrict__ x, float* y, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {body}
    }}"""
    kernel = compile_kernel(source, "k", card.target).kernel
    args = (Pointer(buffer="x"), Pointer(buffer="y"), Scalar(data=np.int32(N).tobytes()))
    return Launch(kernel=kernel, grid=(blocks, 1, 1), block=(threads, 1, 1), args=args, shared_mem=shared)


def estimated(*steps, card=H100, x=None):
    plan = Plan(buffers={name: Buffer(nbytes=4 * N, itemsize=4) for name in "xy"}, steps=steps)
    return estimate(plan, {} if x is None else {"x": x}, card, card)


def test_a_copy_takes_what_the_card_took():
    found = estimated(launch(COPY, N // 1024))
    assert found.seconds == pytest.approx(PROBES["size copy 256"][0], rel=0.05)
    assert str(found) == "about 180 µs on an H100 (estimated)"


@pytest.mark.parametrize(
    ("limit", "body", "blocks", "threads"),
    [
        ("DRAM", COPY, N // 1024, 256),
        ("latency", "y[i] = x[i];", N // 256, 256),
        ("launches", "y[i] = x[i];", 1, 32),
        ("block starts", "y[i] = x[i];", N // 32, 32),
        ("the last wave", STRIDING, 8, 256),
        ("atomics", "atomicAdd(y, x[i]);", 4096, 256),
        ("L2", "y[i % 8192 * 8192 + i / 8192] = x[i];", N // 256, 256),
        ("the FMA pipe|instruction issue", REPEATING.format("float", "s * s + 1"), 4224, 256),
        ("the special-function pipe", REPEATING.format("float", "__sinf(s)"), 4224, 256),
        ("the FP64 pipe", REPEATING.format("double", "s * s + 1"), 4224, 256),
        ("local memory", "float a[64] = {};" + REPEATING.format("float", "a[(j + n) % 64] += s"), 1056, 256),
        (
            "shared memory",
            "__shared__ volatile int t[8192];" + REPEATING.format("int", "s + t[i % 256 * 32]"),
            1056,
            256,
        ),
    ],
)
def test_the_limit_is_named(limit, body, blocks, threads):
    assert estimated(launch(body, blocks, threads)).limited_by in limit.split("|")


def test_shared_memory_that_leaves_few_warps_is_a_limit_of_occupancy():
    assert estimated(launch("y[i] = x[i];", N // 128, 128, shared=100 << 10)).limited_by == "occupancy"


def test_a_fences_wait_is_the_limit_and_is_blamed_on_its_line():
    body = "for (int j = 0; j < n >> 22; ++j) {\ny[i] = j;\n__threadfence();\n}"
    found = estimated(launch(body, 4096, 32, shared=40 << 10))
    assert (found.limited_by, found.lines[0].cause, found.lines[0].line) == ("fences", "fences", 6)


def test_the_costliest_line_uses_the_unit_that_is_the_limit():
    body = """__shared__ int bins[256];
    for (int j = i; j < n / 4; j += gridDim.x * blockDim.x) {
        uint4 v = ((const uint4*)x)[j];
        unsigned words[] = {v.x, v.y, v.z, v.w};
        for (int b = 0; b < 16; ++b) atomicAdd(bins + (words[b / 4] >> b % 4 * 8 & 255), 1);
    }
    y[i] = bins[threadIdx.x];"""
    found = estimated(launch(body, 528), x=np.random.default_rng(0).integers(256, size=1 << 16, dtype=np.uint8))
    assert found.limited_by == found.lines[0].cause == "shared memory"


def test_a_constant_table_costs_by_how_many_entries_a_warp_reads():
    body = "float s = 0; for (int j = i; j < n; j += gridDim.x * blockDim.x) s += T[(int)x[j] & 31]; y[i] = s;"
    step = launch(body, 1056, before="__constant__ float T[32];")
    assert estimated(step).limited_by != "constant memory"
    assert estimated(step, x=np.arange(32, dtype=np.float32)).limited_by == "constant memory"


@pytest.mark.parametrize(("pitch", "conflicts"), [(32, 12), (40, 0)])
def test_a_fragments_bank_conflicts_follow_its_pitch(pitch, conflicts):
    body = f"""__shared__ __align__(32) half tile[16][{pitch}];
        fragment<matrix_a, 16, 16, 16, half, row_major> a;
        load_matrix_sync(a, tile[0], {pitch});
        y[i] = a.x[0] + a.x[3] + a.x[5] + a.x[7];"""
    assert estimated(launch(body, 1, before="#include <mma.h>\nusing namespace nvcuda::wmma;")).conflicts == conflicts


def test_the_costliest_line_is_named_with_its_cause():
    [first, *_] = estimated(launch("float v = x[i];\natomicAdd(y, v);", 4096)).lines
    assert (first.line, first.cause) == (5, "atomics")


def test_data_that_all_blocks_share_comes_from_dram_once():
    body = "float s = 0; for (int j = 0; j < 256; ++j) s += x[{} + j * 256 + threadIdx.x]; y[i] = s;"
    own, common = (estimated(launch(body.format(start), 1024)) for start in ("blockIdx.x * 65536", "0"))
    assert own.limited_by == "DRAM" != common.limited_by
    assert common.seconds < own.seconds / 2


def test_skipping_a_loops_turns_changes_little(monkeypatch):
    step = launch(STRIDING, 1056)
    skipped = estimated(step).seconds
    monkeypatch.setattr(tracing.LoopSkipper, "_turns_left", lambda *_: 0)
    assert skipped == pytest.approx(estimated(step).seconds, rel=0.02)


@pytest.mark.parametrize(
    "loop",
    [
        "for (float f = 0; f < n >> 6; f += 512) s += x[i + (int)f];",
        "for (float f = 0; (int)f < n >> 6; f += 512) s += x[i + (int)f];",
        "for (double f = 512; f > 0; f -= 0.25) s += x[i + (int)(f * 2048)];",
    ],
)
def test_a_float_counter_is_moved_on_with_the_skipped_turns(monkeypatch, loop):
    monkeypatch.setattr(tracing, "BUDGET", 5e7)  # too little to run every turn
    skipped = estimated(step := launch(f"float s = 0; {loop} y[i] = s;", 1, 32))
    monkeypatch.undo()
    monkeypatch.setattr(tracing.LoopSkipper, "_turns_left", lambda *_: 0)
    assert not skipped.is_bound and skipped.seconds == pytest.approx(estimated(step).seconds, rel=0.05)


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0, m = *(int*)y; j < m; ++j) z[i] += x[j];",
        "for (int j = 0, m = *y + 9; j < m; ++j) z[i] += x[j];",
        "if (i < *(int*)y) z[i] = x[i];",
        "__shared__ int m; if (!threadIdx.x) m = *y; __syncthreads(); for (int j = 0; j < m; ++j) z[i] += x[j];",
    ],
    ids=["no turns", "some turns", "guard", "through shared memory"],
)
def test_work_that_depends_on_a_stored_value_gives_a_bound(body):
    step = launch(body, 4, before="__device__ float z[1024];")
    assert estimated(launch("*y = n;", 1, 1), step).is_bound
    assert not estimated(step).is_bound


@pytest.mark.parametrize(
    "body",
    [
        "float s = 0; for (int j = 0; j < n >> 20; ++j) if (y[j] > 0) s += y[64 + j * 256 + i]; y[i] = s;",
        "for (int j = 0, m = x[0]; j < m; ++j) y[i] += y[j];",
        "int old = *(int*)y, seen; do old = atomicCAS((int*)y, seen = old, max(old, i)); while (old != seen);",
        """__shared__ int t; __shared__ float part[256];
        for (;;) { part[threadIdx.x] = y[i + 1]; if (!threadIdx.x) t = atomicAdd((int*)y, 1); __syncthreads();
            if (t >= 64) break;
            y[i + 1] = part[255 - threadIdx.x]; __syncthreads(); }""",
        """y[i + 1] = x[i]; __threadfence();
        if (!threadIdx.x && atomicAdd((int*)y, 1) == gridDim.x - 1) for (int j = 2; j < n >> 20; ++j) y[1] += y[j];""",
    ],
    ids=["merge", "length that is an input", "compare and swap", "tickets", "last block"],
)
def test_stored_values_that_decide_no_work_leave_an_estimate(body):
    assert not estimated(launch("y[i] = 0;", 4), launch(body, 4), x=np.full(4, 9, np.float32)).is_bound


def test_a_mean_is_a_bound_if_any_shape_is():
    assert mean_of([Estimate(1, "H100", "DRAM"), Estimate(1, "H100", "DRAM", is_bound=True)]).is_bound


def test_launches_and_fills_add_up():
    step, fill = launch(COPY, N // 1024), Fill(start=Pointer(buffer="y"), nbytes=4 * N, pattern=b"\0")
    parts = 2 * estimated(step).seconds + estimated(fill).seconds
    assert estimated(fill, step, step).seconds == pytest.approx(parts, rel=0.01)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "if (n < 0) y[i] = 1;",
        'printf("%d", i);',
        "y[i] = far(x[i], n) / x[i + 1] + sinf(x[i]);",
        "switch (i % 6) { case 0: y[i] = 1; break; case 1: y[2 * i] = x[i]; break; case 3: y[0] = far(1, i); }",
        "int old = *(int*)y, seen; do old = atomicCAS((int*)y, seen = old, max(old, i)); while (old != seen);",
    ],
    ids=["empty", "idle", "printf", "calls", "switch", "compare and swap"],
)
def test_an_odd_kernel_has_an_estimate(body):
    far = "__device__ __noinline__ float far(float v, int n) { for (int j = 0; j < n % 9; ++j) v *= v; return v; }"
    found = estimated(launch(body, 3, 48, before=far))
    assert 0.9e-6 < found.seconds < 1e-5 and not found.is_bound


def test_a_wait_for_a_block_that_is_not_followed_ends():
    body = "volatile float* f = y; if (blockIdx.x) while (f[blockIdx.x - 1] == 0) {} f[blockIdx.x] = 1;"
    assert not estimated(launch(body, 100)).is_bound


def test_blocks_that_take_tickets_share_the_work():
    body = """__shared__ int t; float s = 0;
        for (;;) { __syncthreads(); if (!threadIdx.x) t = atomicAdd((int*)y, 1); __syncthreads();
            if (t >= n >> 16) break;
            for (int j = threadIdx.x; j < 1 << 14; j += 256) { float4 v = ((float4*)x)[(t << 14) + j]; s += v.x + v.y + v.z + v.w; } }
        y[i + 1] = s;"""  # noqa: E501
    assert estimated(launch(body, 528)).seconds == pytest.approx(PROBES["size read 256"][0], rel=0.3)


def test_turns_are_not_counted_twice_when_the_counter_is_in_memory(monkeypatch):
    body = """__shared__ int t; float s = 0;
        for (;;) { __syncthreads(); if (!threadIdx.x) t = atomicAdd((int*)y, 1); __syncthreads();
            if (t >= n >> 10) break;
            s += x[(t << 8) + threadIdx.x]; }
        y[i + 1] = s;"""
    found = estimated(step := launch(body, 528)).seconds
    monkeypatch.setattr(tracing.LoopSkipper, "_turns_left", lambda *_: 0)
    assert found == pytest.approx(estimated(step).seconds, rel=0.02)


def test_a_loop_that_cannot_be_followed_gives_a_bound(monkeypatch):
    monkeypatch.setattr(tracing, "BUDGET", 2e7)
    found = estimated(launch("float s = 0; for (unsigned j = 1; j != n; j = j * 5 + 1) s += x[j % n]; y[i] = s;", 1))
    assert "rough bound" in str(found) and found.seconds > 1e-3


def test_a_block_that_fits_on_no_sm_is_refused():
    body = "float a[99]; for (int j = 0; j < 99; ++j) a[j] = x[i + j * n]; __syncthreads(); y[0] = 0;"
    body += "for (int r = 0; r < n; ++r) for (int j = 0; j < 99; ++j) y[i] = a[j] *= a[(j + 1) % 99];"
    with pytest.raises(AnswerError, match="fits on no SM"):
        estimated(launch(body, 1, 1024))


@pytest.mark.parametrize(("name", "peak"), [("a100", 2.039e12), ("b200", 8e12), ("rtx5090", 1.792e12)])
def test_another_card_gets_a_bound_from_its_peaks(name, peak):
    found = estimated(launch(COPY, N // 1024, card=CARDS[name]), card=CARDS[name])
    assert (found.is_bound, found.card, found.limited_by) == (True, CARDS[name].name, "DRAM")
    assert found.seconds == pytest.approx(8 * N / peak, rel=0.01)


@pytest.mark.parametrize("name", [name for name in PROBES if name.startswith("shared LOAD") and " groups " in name])
def test_wide_loads_from_shared_memory_take_the_cycles_that_were_measured(name):
    width, group, lane, stride = (int(word) for word in name.split() if word.isdigit())
    offsets = width * (np.arange(32) // group * stride + np.arange(32) % group * lane)
    assert wavefronts(offsets[None], width, pairs=True)[0] == round(PROBES[name][1] / 1024 / 32)


@pytest.mark.parametrize("grid", [(1, 1, 1), (9, 1, 1), (32, 128, 1), (7, 5, 3), (1 << 20, 1, 1)])
def test_the_sample_has_the_mean_position_of_the_grid(grid):
    sample = sample_of(launch(COPY, 1).model_copy(update={"grid": grid}))
    assert sample.blocks.sum() == math.prod(grid)
    assert np.average(sample.clusters % grid[0], weights=sample.blocks) == pytest.approx((grid[0] - 1) / 2)


@pytest.mark.parametrize(("seconds", "words"), [(41.3e-6, "41 µs"), (0.999e-3, "1 ms"), (123.0, "120 s")])
def test_an_estimate_has_two_digits(seconds, words):
    assert duration(seconds) == words
