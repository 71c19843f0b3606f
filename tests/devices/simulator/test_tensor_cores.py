"""WMMA and mma.sync."""

from fractions import Fraction

import numpy as np
import pytest
from simulator.simulating import finding, floats, line_of, run, zeros
from simulator.tensor_forms import (
    DOUBLE_MMA,
    MMA_FORMS,
    WMMA_FORMS,
    WMMA_HEADER,
    double_inputs,
    fragment_source,
    mma_case,
    wmma_case,
)


def output_of(case):
    out = np.zeros_like(case.expected)
    run(case.source, 1, 32, **{f"in{number}": array for number, array in enumerate(case.inputs)}, out=out)
    return out


@pytest.mark.parametrize("form", WMMA_FORMS, ids=str)
def test_every_wmma_form_in_every_layout(form):
    case = wmma_case(*form)
    np.testing.assert_array_equal(output_of(case), case.expected)


def test_every_mma_form():
    case = mma_case(list(MMA_FORMS))
    wrong = (output_of(case) != case.expected).any(axis=(1, 2))
    assert not [name for name, is_wrong in zip(MMA_FORMS, wrong, strict=True) if is_wrong]


def test_double_precision_is_a_chain_of_fused_multiply_adds():
    (a, bt, c), d = double_inputs(), np.zeros((4, 8, 8))
    run(DOUBLE_MMA, 1, 32, a=a, bt=bt, c=c, d=d)
    for row, column in np.ndindex(8, 8):
        total = c[row, column]
        for x, y in zip(a[row], bt[column], strict=True):
            total = float(Fraction(x) * Fraction(y) + Fraction(total))
        assert d[0, row, column] == total
    assert (d[2] <= d[0]).all() and (d[0] <= d[3]).all() and (d[2] < d[3]).all()


def test_the_accumulator_is_two_of_mma_sync_side_by_side():
    out = zeros(6, 32, 16, dtype=np.int32)
    run(fragment_source("f16", "f32", (16, 16, 16)), 1, 32, out=out)
    lane, i = np.arange(32)[:, None], np.arange(8)
    row, column = lane // 4 + 8 * (i // 2 % 2), 2 * (lane % 4) + i % 2 + 8 * (i // 4)
    np.testing.assert_array_equal(out[2, :, :8], 16 * row + column)
    np.testing.assert_array_equal(out[5, :, :8], row + 16 * column)


GEMM = """__global__ void k(const half* a, const half* b, float* c, int m, int n, int k) {
    int row = 16 * (4 * blockIdx.y + threadIdx.y), column = 16 * blockIdx.x;
    if (row >= m) return;
    fragment<matrix_a, 16, 16, 16, half, row_major> x;
    fragment<matrix_b, 16, 16, 16, half, row_major> y;
    fragment<accumulator, 16, 16, 16, float> z;
    fill_fragment(z, 1);
    for (int i = 0; i < k; i += 16) {
        load_matrix_sync(x, a + row * k + i, k);
        load_matrix_sync(y, b + i * n + column, n);
        for (int j = 0; j < x.num_elements; j++) x.x[j] = -x.x[j];
        mma_sync(z, x, y, z);
    }
    store_matrix_sync(c + row * n + column, z, n, mem_row_major);
}"""


def test_a_gemm_in_which_some_warps_have_no_tile():
    a, b, c = floats(80, 48).astype(np.float16), floats(48, 32).astype(np.float16), zeros(80, 32)
    counters = run(WMMA_HEADER + GEMM, (2, 2), (32, 4), a=a, b=b, c=c, m=80, n=32, k=48).counters
    np.testing.assert_allclose(c, 1 - a.astype(float) @ b.astype(float), atol=1e-5)
    assert counters.tensor_core_instructions == 30
    assert (counters.global_load_bytes, counters.global_load_sectors) == (60 * 512, 60 * 32)
    assert (counters.global_store_bytes, counters.global_store_sectors) == (c.nbytes, c.nbytes // 32)


def kernel(body):
    return f"""{WMMA_HEADER}__global__ void k(half* a, float* c, int n) {{
    __shared__ __align__(32) half s[16 * 72];
    __shared__ __align__(32) float sums[256];
    int t = threadIdx.x;
    fragment<matrix_a, 16, 16, 16, half, row_major> x;
    fragment<accumulator, 16, 16, 16, float> z;
    fill_fragment(x, 0), fill_fragment(z, t);
    for (int i = t; i < 16 * 72; i += 64) s[i] = i;
    __syncthreads();
    {body}  // here
    c[t] = (float)x.x[0] + z.x[0];
}}"""


def arguments(n=0):
    return {"a": zeros(256, dtype=np.float16), "c": zeros(256), "n": n}


@pytest.mark.parametrize(("pitch", "conflicts"), [(16, 4), (64, 28), (72, 0), (0, 0)])
def test_bank_conflicts_are_those_of_ldmatrix(pitch, conflicts):
    counters = run(kernel("load_matrix_sync(x, s, n);"), 1, 64, **arguments(pitch)).counters
    assert (counters.shared_load_requests, counters.shared_bank_conflicts) == (2, 2 * conflicts)


def test_a_generic_pointer_may_differ_between_warps():
    args = arguments(16)
    run(kernel("load_matrix_sync(x, t < 32 ? a : s, n);"), 2, 64, **args)
    lane = np.arange(32)
    np.testing.assert_array_equal(args["c"][:64] - np.arange(64), [0] * 32 + [*(lane // 4 * 16 + lane % 4 * 2)])


@pytest.mark.parametrize(
    ("body", "kind", "says"),
    [
        ("load_matrix_sync(x, a + 8, 16);", "out_of_bounds", "past the end of `a`"),
        ("load_matrix_sync(x, s, 80);", "out_of_bounds", "past the end of `s`"),
        ("store_matrix_sync(c, z, 20, mem_col_major);", "out_of_bounds", "writes past the end of `c`"),
        ("half own[256]; own[n] = 1; load_matrix_sync(x, t < n ? a : own, 16);", "out_of_bounds", "local arrays"),
        ("load_matrix_sync(x, s + 4, 16);", "misaligned", "starts at byte 8"),
        ("load_matrix_sync(x, s, 17);", "misaligned", "rows lie 34 bytes apart"),
        ("load_matrix_sync(x, s + 16 * t, 16);", "barrier_divergence", "different pointers"),
        ("load_matrix_sync(x, s, 8 * t);", "barrier_divergence", "different leading dimensions"),
        ("if (t < 40) load_matrix_sync(x, s, 16);", "barrier_divergence", "part of a warp"),
        ("s[t] = 7; load_matrix_sync(x, s, 16);", "race", "`s`"),
        ("store_matrix_sync(sums, z, 16, mem_row_major);", "race", "`sums`"),
        ("load_matrix_sync(z, sums, 16, mem_row_major);", "unwritten_shared", "`sums`"),
    ],
)
def test_faults(body, kind, says):
    source = kernel(body)
    found = finding(source, 2, 64, **arguments())
    assert (found.kind, found.line) == (kind, line_of(source, "// here"))
    assert says in found.message


@pytest.mark.parametrize("form", ["m16n8k16.col.col.f32.f16.f16.f32", "m16n8k16.row.col.f32.f16.bf16.f32"])
def test_a_form_that_does_not_exist(form):
    source = f"""__global__ void k(float* c) {{
        asm("mma.sync.aligned.{form} {{%0,%1,%2,%3}}, {{%4,%4,%4,%4}}, {{%4,%4}}, {{%0,%1,%2,%3}};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(threadIdx.x));
    }}"""
    assert finding(source, 1, 32, c=zeros(4)).kind == "compile_error"
