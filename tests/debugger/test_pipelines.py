"""What the simulator's findings and the debugger say of kernels that use mbarriers, the TMA and wgmma."""

import numpy as np
import pytest
from debugged import after, debugger_of, reversing, variables
from simulator.simulating import line_of

from autograder.debugger.terminal import text_after
from autograder.debugger.widget import DebuggerWidget
from autograder.findings import AnswerError
from autograder.judge.verdict import Failure
from autograder.planner.headers import in_wrappers_terms
from autograder.report.content import failure_report

RING = """#include <hopper.cuh>
__global__ void k(float* x, float* out) {
    __shared__ __align__(16) float ring[2][32];
    __shared__ Mbarrier landed[2], used[2];
    int t = threadIdx.x;
    if (t < 2) landed[t].init(1), used[t].init(32), fence_proxy_async();
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < 4; ++i) {
        int s = i % 2;
        if (t < 32) {
            landed[s].wait(i / 2);
            sum = fmaxf(sum, ring[s][t]);
            used[s].arrive();
        } else if (t == 32) {
            used[s].wait(i / 2 - 1);
            landed[s].arrive_expect(128);
            bulk_load(ring[s], x + 32 * i, 128, &landed[s]);
        }
    }
    if (t < 32) out[t] = sum;
}"""
STORES = """#include <hopper.cuh>
__global__ void k(float* x, float* out) {
    __shared__ __align__(16) float slabs[2][64];
    for (int part = 0; part < 3; ++part) {
        if (threadIdx.x == 0) tma_store_wait<1>();
        __syncthreads();
        slabs[part % 2][threadIdx.x] = part;
        fence_proxy_async();
        __syncthreads();
        if (threadIdx.x == 0) {
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
                         :: "l"(x + 64 * part), "r"(shared_address(slabs[part % 2])) : "memory");
            tma_store_commit();
        }
    }
    tma_store_wait<0>();
}"""
PRODUCT = """#include <hopper.cuh>
__global__ void k(float* x, float* out) {
    __shared__ __align__(1024) __half tile[64][64];
    for (int i = threadIdx.x; i < 64 * 64; i += 128) tile[i / 64][i % 64] = 1;
    fence_proxy_async();
    __syncthreads();
    float sums[32] = {};
    wgmma_fence(sums);
    wgmma(sums, descriptor_128(tile), descriptor_128(tile));
    wgmma_commit();
    wgmma_wait(sums);
    out[threadIdx.x] = sums[0];
}"""


def opened(source, old="", new=""):
    assert old in source
    arrays = np.zeros((2, 256), np.float32)
    return debugger_of(source.replace(old, new), "k", 1, 128 if source is PRODUCT else 64, tuple(arrays))


def notes(debugger):
    return {site.line: site.note for site in debugger.fault.sites}


def advice(debugger):
    return failure_report("k", debugger.subject.answer, Failure(debugger.fault)).advice


def test_a_hang_opens_at_the_first_wait_that_passed_too_soon():
    view = after(opened(RING, "landed[s].wait(i / 2)", "landed[s].wait(i)"))
    assert (view.line, variables(view)["i"][0]) == (line_of(RING, "landed[s].wait"), "1")


def test_a_wait_for_a_phase_that_has_passed_says_which_it_now_means():
    debugger = opened(RING, "landed[s].wait(i / 2)", "landed[s].wait(i)")
    assert "an even phase, so by now it waits for phase 2" in notes(debugger)[line_of(RING, "used[s].wait")]


def test_a_read_of_a_stage_that_was_never_filled_names_the_wait():
    debugger = opened(RING.replace("fmaxf(sum, ", "(sum + "), "landed[s].wait(i / 2)", "landed[s].wait(i)")
    assert "passed this wait at once" in notes(debugger)[line_of(RING, "landed[s].wait")]


def test_a_missing_release_is_not_put_down_to_parity():
    said = advice(opened(RING, "used[s].arrive();", "if (i != 1) used[s].arrive();"))
    assert "must be released" in said and "parity" not in said


def test_a_producer_that_never_starts_is_told_of_phase_minus_one():
    assert "phase -1" in advice(opened(RING, "wait(i / 2 - 1)", "wait(i / 2)"))


def test_a_copy_that_overruns_its_array_is_measured_in_bytes():
    debugger = opened(RING, "i, 128, &", "i, 512, &")
    assert debugger.fault.message == "A copy writes past the end of `ring`, which has 256 bytes."
    assert "a copy of 512 bytes at byte 0" in debugger.fault.sites[0].note


def test_a_wide_store_past_a_variable_gives_the_size_of_what_it_counts():
    debugger = opened(PRODUCT, "float sums", "((uint4*)tile)[400 + threadIdx.x] = {}; float sums")
    assert debugger.fault.message.endswith("which has 2048 elements of 4 bytes.")


def test_the_array_that_a_fault_names_is_in_front():
    source = RING.replace("float ring", "float other[4], ring").replace("int t =", "other[0] = 0; int t =")
    assert after(opened(source, "i, 128, &", "i, 512, &")).tab == "shared:ring"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("tma_store_commit();", "", "comes before the copy's commit"), ("wait<1>", "wait<2>", "the 2 newest groups")],
)
def test_a_wait_that_misses_a_store_is_named(old, new, words):
    assert words in notes(opened(STORES, old, new))[line_of(STORES, "wait<1>")]


def test_a_refill_names_the_wait_that_came_too_soon():
    alone = RING.replace("if (t < 32) {", "if (t < 0) {").replace("init(32)", "init(1)")
    debugger = opened(alone, "used[s].wait", "if (i > 1) used[s].arrive(); used[s].wait")
    assert "last waited here, for phase 0" in notes(debugger)[line_of(RING, "used[s].wait")]


def test_each_store_is_in_flight_once():
    assert after(opened(STORES, "tma_store_commit();", "")).pending == ["2 × copy from line 12 in flight"]


def test_a_wgmma_is_in_flight_once():
    assert after(opened(PRODUCT), "line 10").pending == ["1 × wgmma from line 9 in flight"]


def test_advice_names_the_wrappers_that_an_answer_includes():
    assert advice(opened(PRODUCT, "wgmma_commit();", "")) == (
        "Run `wgmma_commit()` after the wgmma, and then a `wgmma_wait(sums)` that covers its group."
    )


def test_advice_keeps_the_instructions_for_an_answer_with_no_wrappers():
    assert in_wrappers_terms("Run `wgmma.commit_group`.", "#include <cuda.h>").count("wgmma.") == 1


def test_a_wrapper_of_a_header_that_is_not_included_is_traced_to_it():
    with pytest.raises(AnswerError, match="#include <blackwell.cuh>"):
        opened(RING, "float sum", "fence_after_sync(); float sum")


def test_a_run_with_no_fault_says_so():
    assert after(opened(RING)).outcome == "It runs to its end with no fault. Its results are not checked here."


def test_a_run_with_a_wrong_result_is_not_called_well():
    assert not after(reversing("2 * value", "3 * value")).outcome


def test_a_grid_that_is_cut_short_says_how_to_see_the_rest():
    assert "A part of 2 × 32. `scroll ring ROW COLUMN`" in text_after(opened(RING), "show ring")


@pytest.mark.parametrize("command", ["help", "nonsense"])
def test_a_notebook_read_as_text_lists_the_commands(command):
    bundle, _ = DebuggerWidget(reversing(), command)._repr_mimebundle_()
    assert "bring that cell into view" in bundle["text/plain"]
