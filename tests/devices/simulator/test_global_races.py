"""Races in global memory are found, and every orderly way to share it passes."""

import numpy as np
import pytest
import triton
import triton.language as tl
from simulator.simulating import finding, floats, run, zeros
from simulator.triton_compiling import run_triton

from autograder.devices.simulator import launch
from autograder.findings import AnswerError

BLOCKS, THREADS = 3, 64


def kernel(body):
    """The body starts on line 2."""
    start = "__global__ void k(float* a, float* out, int* flag) { int t = threadIdx.x, b = blockIdx.x, i = b * 64 + t;"
    return f"{start}\n{body}\n}}"


def arrays():
    return {"a": floats(200), "out": zeros(800), "flag": zeros(1, dtype=np.int32)}


@pytest.fixture(params=["one batch", "a batch for each block"])
def batches(request, monkeypatch):
    if request.param != "one batch":
        monkeypatch.setattr(launch, "_BATCH_LANES", THREADS)


@pytest.mark.parametrize(
    ("body", "says", "advises"),
    [
        ("out[t] = a[i];", "Two blocks write different values", "blockIdx"),
        ("if (t == 0) out[0] = a[b];", "Two blocks write different values", "atomicAdd"),
        ("out[b] = a[i];", "Two threads write different values", "threadIdx"),
        ("out[i] = 1; out[i ^ 32] = 2;", "Two threads write different values", "threadIdx"),
        (
            "((float4*)out)[b] = {1, 2, 3, 4}; __syncthreads(); if (t == 0) out[4 * b + 5] = a[b], out[4 * b + 1] = 7;",
            "Two blocks",
            "",
        ),
        ("out[b] += 1;", "Two threads race on `out`", "atomicAdd"),
        ("if (t == 0) out[0] += 1;", "Two blocks race on `out`", "atomicAdd"),
        ("a[i + 1] += a[i];", "Two threads race on `a`", "__syncthreads"),
        ("float x = a[b * 64]; if (t == 63) a[b * 64] = 1; out[i] = x;", "Two threads race on `a`", "__syncthreads"),
        ("out[i] = a[i]; __syncthreads(); a[i] = out[t];", "Two blocks race on `out`", "another array"),
        ("if (i == 0) out[0] = 0; __syncthreads(); atomicAdd(out, a[i]);", "Two blocks race on `out`", "launcher"),
        ("if (t == 0) out[b] = 0; atomicAdd(out + b, a[i]);", "Two threads race on `out`", "__syncthreads"),
        ("atomicAdd(out, a[i]); __syncthreads(); a[i] /= out[0];", "Two blocks race on `out`", "second kernel"),
    ],
)
def test_races(batches, body, says, advises):
    found = finding(kernel(body), BLOCKS, THREADS, **arrays())
    assert found.kind == "race" and found.message.startswith(says) and advises in found.advice, found


def test_both_lines_and_threads_are_named():
    found = finding(kernel("if (i == 70) out[5] = 1;\nif (i == 130) a[0] = out[5];"), BLOCKS, THREADS, **arrays())
    assert [(site.line, site.note) for site in found.sites] == [
        (3, "thread 2 of block 2 reads out[5]"),
        (2, "thread 6 of block 1 writes it, before or after"),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "for (int k = 0; k < 40 + *flag; k++) a[i] += k;",
        "out[b] = a[b]; if (a[i] > 0) *flag = 1;",  # the writers agree
        "out[t] = t; __syncthreads(); a[i] = out[63 - t];",  # each block fills the table for itself
        "float x = a[i ^ 63]; __syncthreads(); a[i] = x; __syncthreads(); out[i] = a[i ^ 32];",
        "float x = a[i ^ 1]; __syncwarp(); a[i] = x;",
        "float x = __shfl_xor_sync(~0u, a[i & ~31], 1); if (t % 32 == 0) a[i] = x + 1;",
        "((char*)out)[i] = i; ((short*)out)[200 + i] = ((char*)out)[i];",
        "float x = out[4 * i + 1]; ((float4*)out)[i] = {x, 1, 2, 3}; out[4 * i + 2] += x + *flag;",
        "if (t == 0) out[b] = 5; __syncthreads(); atomicAdd(out + b, 1); __syncthreads(); a[i] = out[b];",
        "if (i > *flag) atomicMax(flag, i);",
        "if (a[i] > 0) out[atomicAdd(flag, 1)] = a[i];",
        "if (t == 0) { while (atomicCAS(flag, 0, 1)); __threadfence(); *out += b; __threadfence(); *flag = 0; }",
        """if (t == 0) { while (*(volatile int*)flag < b); __threadfence();
           *out += b; __threadfence(); *(volatile int*)flag = b + 1; }""",
        """__shared__ bool last; out[i] = a[i]; __threadfence(); __syncthreads();
           if (t == 0) last = atomicAdd(flag, 1) == 2;
           __syncthreads();
           if (last) out[t] += out[64 + t] + out[128 + t], *flag = 0;""",
    ],
)
def test_no_false_alarm(batches, body):
    args = arrays()
    run(kernel(body), BLOCKS, THREADS, **args)
    assert any((args[name] != fresh).any() for name, fresh in arrays().items())


LAST_BLOCK = """__shared__ bool last; {before}
    if (t == 0) {{ {signal} }}
    __syncthreads();
    if (last) a[t] = {data}[t] + {data}[64 + t] + {data}[128 + t];"""
SIGNAL, VOLATILE = "last = atomicAdd(flag, 1) == 2;", "((volatile float*)out)"
RELEASE = 'int n; asm("atom.acq_rel.gpu.add.s32 %0, [%1], 1;" : "=r"(n) : "l"(flag) : "memory"); last = n == 2;'


@pytest.mark.parametrize(
    ("data", "before", "signal"),
    [
        ("out", "out[i] = i; __syncthreads();", SIGNAL),
        ("out", "out[i] = i; __threadfence_block(); __syncthreads();", SIGNAL),
        ("out", "out[i] = i; __threadfence();", SIGNAL),
        ("out", "out[i] = i; __syncthreads();", f"{SIGNAL} __threadfence();"),
        ("out", "atomicAdd(out + i, 1); __syncthreads();", SIGNAL),
        (VOLATILE, f"{VOLATILE}[i] = i; __syncthreads();", SIGNAL),
        (VOLATILE, "", f"{SIGNAL} {VOLATILE}[i] = i; __threadfence();"),
    ],
)
def test_data_handed_to_another_block_needs_a_fence_and_a_barrier(batches, data, before, signal):
    found = finding(kernel(LAST_BLOCK.format(data=data, before=before, signal=signal)), BLOCKS, THREADS, **arrays())
    assert found.kind == "race" and "__threadfence()" in found.advice, found


@pytest.mark.parametrize(
    ("data", "before", "signal"),
    [
        ("out", "out[i] = i; __syncthreads();", f"__threadfence(); {SIGNAL}"),
        ("out", "atomicAdd(out + i, i); __threadfence(); __syncthreads();", SIGNAL),
        (VOLATILE, f"{VOLATILE}[i] = i; __threadfence(); __syncthreads();", SIGNAL),
        ("out", "out[i] = i; __syncthreads();", RELEASE),
    ],
)
def test_data_that_is_handed_over_arrives(batches, data, before, signal):
    args = arrays()
    run(kernel(LAST_BLOCK.format(data=data, before=before, signal=signal)), BLOCKS, THREADS, **args)
    np.testing.assert_array_equal(args["a"][:64], 3 * np.arange(64) + 192)


def test_a_volatile_load_of_shared_memory_orders_no_blocks(batches):
    body = "__shared__ volatile float s[64]; s[t] = a[i]; if (!b) out[t] = s[t]; if (b) a[i] = s[t] + out[63 - t];"
    assert finding(kernel(body), BLOCKS, THREADS, **arrays()).kind == "race"


@triton.jit
def add_up(x, out, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@triton.jit
def double(x, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i))


def test_triton_programs_race_and_their_threads_do_not():
    with pytest.raises(AnswerError, match="(?s)Two programs write different values.*program 0 writes out.*atomic_add"):
        run_triton(add_up, 2, x=floats(32), out=zeros(1), BLOCK=16)
    x = floats(32)
    run_triton(double, 2, x=x, BLOCK=16)  # 8 threads load each element, and one stores it
    np.testing.assert_array_equal(x, 2 * floats(32))
