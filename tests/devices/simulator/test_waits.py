"""Threads that block: the others go on, a warp stays together, and a wait that can end is no deadlock."""

import numpy as np
import pytest
from simulator.corpus import FOLDER
from simulator.simulating import memory_of, plan_for, zeros

from autograder.cards import CARDS
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.footprint import Footprint, Marks
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.storage import Storage
from autograder.findings import AnswerError
from autograder.planner.nvrtc import compile_kernel

H100 = CARDS["h100"]
T = np.arange(64)
TEST = 'PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }" : "=r"(x) : "r"(SHARED(b)));'  # noqa: E501


def planned(body, count, grid, out):
    source = f"""{(FOLDER / "macros.cuh").read_text()}
    __global__ void k(int* out, int one) {{
        __shared__ int s[64];
        __shared__ uint64_t b[2];
        int t = threadIdx.x, x = 0;
        if (t < 2) INIT(b + t, {count});
        __syncthreads();
        {body}
        out[64 * blockIdx.x + t] = x;
    }}"""
    return plan_for(compile_kernel(source, "k", H100.target).kernel, grid, 64, {"out": out, "one": 1})


def run(body, count=32, grid=3):
    out = zeros(grid, 64, dtype=np.int32)
    Simulator(card=H100).run(planned(body, count, grid, out), memory_of({"out": out}))
    return out


RIGHT = {
    "one_lane_waits_and_its_warp_shuffles": (
        "if (t == 0) { WAIT(b, 0); x = s[40]; } x = __shfl_sync(~0u, x, 0);if (t >= 32) { s[t] = t; ARRIVE(b); }",
        40 * (T < 32),
    ),
    "one_lane_waits_for_its_warp": (
        "if (t < 32) { if (t == 0) WAIT(b, 0); __syncwarp(); x = s[32 + t]; } else { s[t] = t; ARRIVE(b); }",
        (T + 32) * (T < 32),
    ),
    "lanes_of_one_warp_wait_for_each_other": (
        "if (t % 2) { WAIT(b, 0); x = s[t - 1]; } if (t % 2 != one) { s[t] = t; ARRIVE(b); }",
        (T - 1) * (T % 2),
    ),
    "blocks_wait_at_different_times": (
        "bool first = (t < 32) == blockIdx.x % 2;"
        "if (!first) { WAIT(b, 0); x = s[t ^ 32]; } if (first == one) { s[t] = x = t % 32; ARRIVE(b); }",
        T % 32,
    ),
    "a_bounded_poll_gives_up": (f"int tries = 0; do {{ {TEST} }} while (!x && ++tries < 50 * one); x += tries;", 50),
    "all_arrivals_drop_out": (
        'if (t >= 32) { s[t] = 7; PTX("mbarrier.arrive_drop.shared.b64 _, [%0];" :: "r"(SHARED(b))); }'
        "WAIT(b, 0); x = s[63];",
        7,
    ),
    "an_arrival_at_barrier_0": (
        'if (t < 32) { s[t] = t; PTX("bar.arrive 0, 64;" ::); WAIT(b, 0); }'
        "else { __syncthreads(); x = s[t - 32]; ARRIVE(b); }",
        (T - 32) * (T >= 32),
    ),
    "a_whole_block_at_two_places": (
        's[t] = t; if (t < 32) { PTX("barrier.sync 1;" ::); x = s[t + 32]; }'
        'else { PTX("barrier.sync 1; // apart\\n" ::); x = s[t - 32]; }',
        T ^ 32,
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_wait_that_can_end(name):
    body, expected = RIGHT[name]
    np.testing.assert_array_equal(run(body), np.broadcast_to(expected, (3, 64)))


@pytest.mark.parametrize(
    ("body", "kind", "note"),
    [
        ("if (t == 0) WAIT(b, 0); x = __shfl_sync(~0u, t, 1);", "deadlock", "thread 0 of block 0 waits for phase 0"),
        ("if (t < 32 && blockIdx.x != 2) ARRIVE(b); WAIT(b, 0);", "deadlock", "thread 0 of block 2 waits"),
        ("if (t < 32) WAIT(b, 0); __syncthreads(); if (t >= 32) ARRIVE(b);", "deadlock", "thread 0 never comes"),
        (f"do {{ {TEST} out[64 * blockIdx.x + t] = one++; }} while (!x);", "deadlock", "0 of its 32 arrivals"),
        ("if (t < 32) { if (t == 0) WAIT(b, 0); x = s[32 + t]; } else { s[t] = t; ARRIVE(b); }", "race", "thread 1 "),
        ("if (t < 32) { WAIT(b, 0); x = s[32 + t]; } else { ARRIVE(b); s[t] = t; }", "race", "`s`"),
    ],
)
def test_a_wait_that_cannot_end_or_orders_too_little(body, kind, note):
    with pytest.raises(AnswerError) as caught:
        run(body)
    assert caught.value.finding.kind == kind
    assert note in str(caught.value)


ACQUIRE = 'do { PTX("ld.acquire.cta.shared.b32 %0, [%1];" : "=r"(x) : "r"(SHARED(s))); } while (!x);'
RELEASE = 'PTX("st.release.cta.shared.b32 [%0], 1;" :: "r"(SHARED(s)));'


@pytest.mark.parametrize(("wait", "signal"), [("WAIT(b, 0);", "ARRIVE(b);"), (ACQUIRE, RELEASE)])
def test_a_slice_waits_for_an_index_that_another_warp_hands_over(wait, signal):
    body = f"""if (t < 2) s[t] = 0; __syncthreads();
        if (t == 0) {{ {wait} out[s[1]] = 1; }}
        if (t == 32 * one) {{ s[1] = 100; {signal} }}"""
    out, footprint = zeros(128, dtype=np.int32), Footprint(Marks(), ())
    plan = planned(body, 1, 1, out)
    session = Session.on(plan, {"out": Storage(out.view(np.uint8))}, H100.target)
    session.observers = [lambda _: footprint]
    Grid(plan.steps[0], session, "stores").run(np.arange(1), np.ones(1, np.int64), 1e9, checked=False)
    assert np.flatnonzero(footprint.marks["out"]).tolist() == [*range(64), 100]
