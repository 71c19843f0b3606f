"""The headers of wrappers: what they run, whose line a report names, and where they go."""

import numpy as np
import pytest

from autograder import kernels, simulate
from autograder.course import CourseError
from autograder.findings import AnswerError
from autograder.notebook import listings
from autograder.planner.headers import headers_for, supplied_headers
from autograder.submission.export import REFUSED_WORD

PRODUCT = """#include <hopper.cuh>
template <int N>
__global__ void product(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c) {
    __shared__ __align__(1024) __half left[64][64], right[N][64];
    __shared__ Mbarrier landed;
    int t = threadIdx.x;
    if (t == 0) landed.init(1), fence_proxy_async();
    __syncthreads();
    if (t == 0) {
        landed.arrive_expect(sizeof(left) + sizeof(right));
        tma_load(left, &a, 0, 0, &landed);
        tma_load(right, &b, 0, 0, &landed);
    }
    landed.wait(0);
    float sums[N / 2] = {};
    wgmma_fence(sums);
    for (int k = 0; k < 64; k += 16) wgmma(sums, descriptor_128(&left[0][k]), descriptor_128(&right[0][k]));
    wgmma_commit();
    wgmma_wait(sums);
    #pragma unroll
    for (int i = 0; i < N / 2; ++i)
        c[(16 * (t / 32) + t % 32 / 4 + 8 * (i / 2 % 2)) * N + 8 * (i / 4) + 2 * (t % 4) + i % 2] = sums[i];
}"""
SHARED_BOX = """#include "hopper.cuh"
__global__ void share(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to) {
    __shared__ __align__(128) float tile[2][4];
    __shared__ Mbarrier ready, landed;
    ready.init(2), landed.init(1), fence_proxy_async();
    cluster_sync();
    landed.arrive_expect(sizeof(tile));
    arrive_at(&ready, 0);
    if (cluster_rank() == 0) ready.wait(0), tma_multicast(tile, &from, 0, 0, &landed, 0b11);
    landed.wait(0);
    tma_store(&to, 0, 2 * cluster_rank(), tile);
    tma_store_commit();
    tma_store_wait();
    cluster_sync();
}"""


def multiply(source, n, card=None):
    a, b = (np.random.default_rng(rows).integers(-3, 4, (rows, 64)).astype(np.float16) for rows in (64, n))
    c = np.zeros((64, n), np.float32)
    maps = [kernels.tensor_map(each, each.shape, swizzle=128) for each in (a, b)]
    simulate(source, f"product<{n}>", 1, 128, (*maps, c), card=card)
    return c, a.astype(np.float32) @ b.T


def finding_of(source, n=64, card=None):
    with pytest.raises(AnswerError) as raised:
        multiply(source, n, card)
    return raised.value.finding


@pytest.mark.parametrize("n", [64, 128, 192, 256])
def test_the_wrappers_multiply_tiles_of_each_width(n):
    assert np.array_equal(*multiply(PRODUCT, n))


def test_the_wrappers_share_a_box_across_a_cluster():
    box, out = np.arange(8, dtype=np.float32).reshape(2, 4), np.zeros((4, 4), np.float32)
    simulate(SHARED_BOX, "share", 2, 1, [kernels.tensor_map(each, (2, 4)) for each in (box, out)], cluster=2)
    assert np.array_equal(out, np.vstack([box, box]))


@pytest.mark.parametrize(
    ("source", "n", "card", "kind", "line"),
    [
        (PRODUCT.replace("init(1)", "init(2)"), 64, None, "deadlock", 14),
        (PRODUCT, 32, None, "compile_error", 17),
        (PRODUCT, 64, "rtx5090", "compile_error", 16),
        (PRODUCT, 64, "a100", "compile_error", 7),
    ],
    ids=["a_fault", "a_width_that_it_lacks", "a_card_without_wgmma", "a_card_without_tma"],
)
def test_a_report_names_the_calling_line(source, n, card, kind, line):
    finding = finding_of(source, n, card)
    assert (finding.kind, finding.line) == (kind, line)


def test_a_name_that_the_header_has_too_is_explained():
    assert "other names than the header's" in finding_of(f"#define SUMS 32\n{PRODUCT}").advice


def test_wrappers_go_only_with_a_source_that_includes_them():
    assert ["hopper.cuh" in headers_for(source) for source in (PRODUCT, SHARED_BOX, "")] == [True, True, False]


def test_no_header_has_the_word_that_the_leaderboard_refuses():
    assert [name for name, text in supplied_headers().items() if REFUSED_WORD.search(text)] == []


def test_a_notebook_shows_one_section(monkeypatch):
    monkeypatch.setattr(listings, "display", (shown := []).append)
    listings.show_header("hopper.cuh", "TMA")
    assert "void tma_load(" in shown[0].data and "struct Mbarrier" not in shown[0].data


def test_an_unknown_section_gets_the_list():
    with pytest.raises(CourseError, match="It has: mbarriers, TMA"):
        listings.show_header("hopper.cuh", "tma")
