"""Blocks that signal to each other: every right design passes, and each missing fence, flag or wait is found."""

import numpy as np
import pytest
import triton
import triton.language as tl
from simulator.simulating import cuda_kernel, finding, memory_of, plan_for, run, zeros
from simulator.triton_compiling import run_triton

from autograder.devices.simulator import Simulator, launch
from autograder.findings import AnswerError

BLOCKS, THREADS = 7, 64
RELEASE, WAIT, ACQUIRE = "only then signal", "has not seen", "old copy"  # from the three kinds of advice


@pytest.fixture(params=[BLOCKS, 3], ids=["one batch", "three batches"])
def batches(request, monkeypatch):
    monkeypatch.setattr(launch, "_BATCH_LANES", request.param * THREADS)


def kernel(body, *edits):
    for old, new in edits:
        assert old in body
        body = body.replace(old, new)
    return f"""{"#include <cuda/atomic>" * ("cuda::" in body)}
#define V(p) ((volatile int*)(p))
__global__ void k(int* out, int* data, int* flag) {{ int t = threadIdx.x, b = blockIdx.x; __shared__ int s;
{body}
}}"""


def arrays():
    return {name: zeros(1024, dtype=np.int32) for name in ("out", "data", "flag")}


# Each of these leaves 1 + 2 + ... + 7 in out[0].
CHAIN = """if (b && t == 0) { while (!V(flag)[b - 1]); __threadfence(); /* acquire */ }
    __syncthreads(); /* after the wait */
    data[b * 64 + t] = b + 1 + (b ? data[(b - 1) * 64 + 63 - t] : 0);
    __syncthreads(); /* before the signal */
    if (t == 0) { __threadfence(); /* release */ V(flag)[b] = 1; }
    if (b == 6 && t == 0) *out = data[6 * 64];"""
REF = """if (t) return;
    using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
    if (b) while (!Flag(flag[b - 1]).load(cuda::memory_order_acquire));
    int sum = b + 1 + (b ? data[b - 1] : 0);
    data[b] = sum;
    Flag(flag[b]).store(1, cuda::memory_order_release);
    if (b == 6) *out = sum;"""
LOCK = """if (t % 32) return;
    while (atomicCAS(flag, 0, 1)); __threadfence(); /* acquire */
    *out += t ? b : 1;
    __threadfence(); /* release */ atomicExch(flag, 0);"""
TICKET_LOCK = """if (t) return;
    int mine = atomicAdd(flag, 1);
    while (V(flag)[1] != mine); __threadfence(); /* acquire */
    *out += b + 1;
    __threadfence(); /* release */ atomicAdd(flag + 1, 1);"""
LAST_BLOCK = """if (t) return;
    data[b] = b + 1; __threadfence(); /* release */
    if (atomicInc((unsigned*)flag, 6) == 6) for (int j = 0; j < 7; ++j) *out += data[j];"""
TREE = """if (t) return;
    data[b] = b + 1; __threadfence();
    if (atomicAdd(flag + b / 4, 1) != (b < 4 ? 3 : 2)) return;
    __threadfence();
    if (atomicAdd(flag + 2, 1) == 1) for (int j = 0; j < 7; ++j) *out += data[j];"""
LOOK_BACK = """if (t == 0) s = atomicAdd(flag + 99, 1);
    __syncthreads();
    if (t) return;
    int tile = s, sum = 0, state = 0;
    V(data)[tile] = tile + 1; __threadfence(); /* aggregate */ V(flag)[tile] = 1;
    for (int j = tile - 1; j >= 0 && state != 2; --j) {
        while (!(state = V(flag)[j]));
        sum += V(data)[state == 2 ? 64 + j : j];
    }
    V(data)[64 + tile] = sum + tile + 1; __threadfence(); /* prefix */ V(flag)[tile] = 2;
    if (tile == 6) *out = sum + 7;"""
PACKED = """if (t >= 32) return;
    volatile long long* status = (volatile long long*)flag;
    if (t == 0) status[b] = 1ll << 32 | (b + 1);
    long long word;
    do word = b - 1 - t < 0 ? 2ll << 32 : status[b - 1 - t]; while (__any_sync(~0u, word >> 32 == 0));
    int sum = b + 1 + __reduce_add_sync(~0u, t < __ffs(__ballot_sync(~0u, word >> 32 == 2)) ? (int)word : 0);
    if (t == 0) status[b] = 2ll << 32 | sum;
    if (t == 0 && b == 6) *out = sum;"""
NO_ACQUIRE, NO_RELEASE = ("__threadfence(); /* acquire */", ""), ("__threadfence(); /* release */", "")
BY_ATOMICS = (
    ("V(data)[tile] = tile + 1", "atomicExch(data + tile, tile + 1)"),
    ("V(data)[state == 2 ? 64 + j : j]", "atomicAdd(data + (state == 2 ? 64 + j : j), 0)"),
)

RIGHT = {
    "fence and flag": (CHAIN,),
    "every thread fences": (CHAIN, NO_RELEASE, ("__syncthreads(); /* before", "__threadfence(); __syncthreads(); /*")),
    "acquiring after the barrier": (CHAIN, NO_ACQUIRE, ("/* after the wait */", "__threadfence();")),
    "loads that pass the cache": (CHAIN, NO_ACQUIRE, ("data[(b - 1) * 64 + 63 - t]", "__ldcg(data + b * 64 - 1 - t)")),
    "named barriers": (CHAIN, ("__syncthreads();", 'asm volatile("bar.sync 1, 64;" ::: "memory");')),
    "counted tries": (
        CHAIN,
        ("while (!V(flag)[b - 1]);", "int n = 0; while (!V(flag)[b - 1]) ++n; out[b] = n;"),
    ),
    "atomic_ref": (REF,),
    "atomic_ref's defaults": (REF, (", cuda::memory_order_release", ""), ("cuda::memory_order_acquire", "")),
    "a lock": (LOCK,),
    "a ticket lock": (TICKET_LOCK,),
    "the last block": (LAST_BLOCK,),
    "two levels of last blocks": (TREE,),
    "a look-back with flags": (LOOK_BACK,),
    "a look-back by atomics": (LOOK_BACK, *BY_ATOMICS),
    "a packed status word": (PACKED,),
}
RACES = {
    "no fence before the flag": (RELEASE, CHAIN, NO_RELEASE),
    "a fence for the block only": (RELEASE, CHAIN, ("__threadfence(); /* release */", "__threadfence_block();")),
    "no barrier before the flag": (RELEASE, CHAIN, ("__syncthreads(); /* before the signal */", "")),
    "no fence after the wait": (ACQUIRE, CHAIN, NO_ACQUIRE),
    "a relaxed store": (RELEASE, REF, ("order_release", "order_relaxed")),
    "a relaxed load": (ACQUIRE, REF, ("order_acquire", "order_relaxed")),
    "a block's scope": (RELEASE, REF, ("scope_device", "scope_block")),
    "a lock without its first fence": (ACQUIRE, LOCK, NO_ACQUIRE),
    "a lock without its second fence": (RELEASE, LOCK, NO_RELEASE),
    "two locks for one word": (WAIT, LOCK, ("(flag,", "(flag + b % 2,")),
    "a ticket lock without a fence": (RELEASE, TICKET_LOCK, NO_RELEASE),
    "the last block without a fence": (RELEASE, LAST_BLOCK, NO_RELEASE),
    "the last block but one": (WAIT, LAST_BLOCK, ("== 6", "== 5")),
    "no second level": (
        WAIT,
        TREE,
        ("atomicAdd(flag + 2, 1) == 1", "atomicAdd(flag + 2 + b, 1) + b > 3"),
    ),
    "an aggregate without a fence": (RELEASE, LOOK_BACK, ("__threadfence(); /* aggregate */", "")),
    "atomics without a fence": (RELEASE, LOOK_BACK, *BY_ATOMICS, ("__threadfence(); /* aggregate */", "")),
    "a wait for the wrong flag": (WAIT, LOOK_BACK, ("V(flag)[j]", "V(flag)[tile - 1]")),
}


@pytest.mark.parametrize("design", RIGHT)
def test_a_right_design_passes(batches, design):
    args = arrays()
    run(kernel(*RIGHT[design]), BLOCKS, THREADS, **args)
    assert args["out"][0] == 28


@pytest.mark.parametrize("design", RACES)
def test_a_broken_handover_is_a_race(batches, design):
    advice, *source = RACES[design]
    found = finding(kernel(*source), BLOCKS, THREADS, **arrays())
    assert found.kind == "race" and advice in found.advice, found


def test_a_prefix_needs_its_fence_too(monkeypatch):
    monkeypatch.setattr(launch, "_BATCH_LANES", 3 * THREADS)
    found = finding(kernel(LOOK_BACK, ("__threadfence(); /* prefix */", "")), BLOCKS, THREADS, **arrays())
    assert found.kind == "race" and RELEASE in found.advice


@pytest.mark.parametrize(
    "source",
    [
        (CHAIN, ("while (!V(flag)[b - 1]);", "if (!V(flag)[b - 1]) out[1] = 1;")),
        (CHAIN, ("__syncthreads(); /* after the wait */", "")),
        (LOOK_BACK, ("while (!(state = V(flag)[j]));", "state = V(flag)[j];")),
    ],
    ids=["one look at the flag", "other warps do not wait", "one look in a look-back"],
)
def test_a_missing_wait_is_a_race(batches, source):
    assert finding(kernel(*source), BLOCKS, THREADS, **arrays()).kind == "race"


def test_a_missing_wait_for_a_packed_word_gives_a_wrong_sum(batches):
    args = arrays()
    run(kernel(PACKED, ("__any_sync(~0u, word >> 32 == 0)", "false")), BLOCKS, THREADS, **args)
    assert args["out"][0] == 27


@pytest.mark.parametrize(
    "source",
    [
        (CHAIN, ("V(flag)[b] = 1", "if (b != 4) V(flag)[b] = 1")),
        (CHAIN, ("V(flag)[b - 1]", "V(flag)[b]")),
        (LOCK, ("atomicExch(flag, 0);", "")),
        ("do { __syncthreads(); if (t == 0) s = V(flag)[0]; __syncthreads(); } while (!s);",),
    ],
    ids=["a flag is never set", "a block waits for itself", "a lock is never released", "the whole block polls"],
)
def test_a_wait_that_nothing_ends_is_a_deadlock(source):
    found = finding(kernel(*source), BLOCKS, THREADS, **arrays())
    assert found.kind == "deadlock" and "waits in this loop" in found.sites[0].note, found


def test_a_loop_that_moves_its_own_counter_in_memory_is_no_deadlock():
    args = arrays()
    run(kernel("while (atomicAdd(flag, 1) < 50);"), 1, 1, **args)
    assert args["flag"][0] == 51


GRID_BARRIER = """if (t) return;
    data[b] = b; __threadfence(); atomicAdd(flag, 1);
    while (V(flag)[0] < gridDim.x); __threadfence();
    out[b] = data[gridDim.x - 1 - b];"""


def test_blocks_that_fit_on_the_card_may_wait_for_later_ones():
    args = arrays()
    run(kernel(GRID_BARRIER), 264, 1024, **args)
    np.testing.assert_array_equal(args["out"][:264], np.arange(264)[::-1])


def test_blocks_that_do_not_fit_may_not():
    found = finding(kernel(GRID_BARRIER), 265, 1024, **arrays())
    assert found.kind == "deadlock" and "at most 264" in found.advice


@pytest.mark.parametrize(("crowded", "is_right"), [(False, True), (True, False)])
def test_a_window_of_32_tiles_is_too_short_on_a_crowded_card(crowded, is_right):
    args, source = arrays(), kernel(PACKED, ("b == 6", "b == 39"))
    Simulator(crowded=crowded).run(plan_for(cuda_kernel(source), 40, 1024, args), memory_of(args))
    assert (args["out"][0] == 820) == is_right


def test_a_look_back_can_be_counted():
    plan = plan_for(cuda_kernel(kernel(PACKED)), 500, THREADS, arrays())
    assert Simulator().count(plan, {}).complete


@pytest.mark.parametrize(("source", "waits"), [((PACKED,), 0), ((LOOK_BACK,), 0), ((REF,), BLOCKS - 2)])
def test_only_a_chain_waits_in_turn(source, waits):
    plan = plan_for(cuda_kernel(kernel(*source)), BLOCKS, THREADS, arrays())
    assert Simulator().count(plan, {}).waits_in_turn == waits


@triton.jit
def locked_sum(out, lock, TAKE: tl.constexpr, GIVE: tl.constexpr, BARRIER: tl.constexpr, SCOPE: tl.constexpr):
    i = tl.arange(0, 128)
    while tl.atomic_cas(lock, 0, 1, sem=TAKE) == 1:
        pass
    tl.store(out + i, tl.load(out + i) + tl.program_id(0) + 1)
    if BARRIER:
        tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=GIVE, scope=SCOPE)


def run_locked_sum(**changes):
    out, constants = zeros(128, dtype=np.int32), {"TAKE": "acquire", "GIVE": "release", "BARRIER": True, "SCOPE": "gpu"}
    run_triton(locked_sum, BLOCKS, out=out, lock=zeros(1, dtype=np.int32), **constants | changes)
    return out


@pytest.mark.parametrize("changes", [{}, {"TAKE": None, "GIVE": None}])
def test_tritons_lock_passes(changes):
    assert (run_locked_sum(**changes) == 28).all()


@pytest.mark.parametrize("changes", [{"TAKE": "relaxed"}, {"GIVE": "relaxed"}, {"BARRIER": False}, {"SCOPE": "cta"}])
def test_tritons_lock_needs_its_semantics_and_a_barrier(changes):
    with pytest.raises(AnswerError, match="Two programs race"):
        run_locked_sum(**changes)
