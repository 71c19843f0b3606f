"""An answer that shares its work out by a rule is tried on mixes of sizes that no other shape has."""

import pytest
from proof_files import COURSE

from autograder.answer import Answer
from autograder.cards import card_named
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.choosing import locate
from autograder.judge.large_cases import LargeCases
from autograder.judge.pairwise import PairwiseChoice, shares_by_a_rule, split_diagonals
from autograder.judge.random_shapes import corner_points, spread_points
from autograder.planner.protocol import Outline

SPLIT_ROWS = """
__global__ void sums(const float* a, const float* x, float* y, int m, int k, int chunk) {
    int row = blockIdx.x * 8 + threadIdx.x / 32, begin = blockIdx.y * chunk, end = min(begin + chunk, k);
    if (row >= m) return;
    float sum = 0;
    if (k % 2 == 0)
        for (int i = begin + threadIdx.x % 32 * 2; i < end; i += 64) {
            float2 left = *(const float2*)(a + row * k + i), right = *(const float2*)(x + i);
            sum += left.x * right.x + left.y * right.y;
        }
    else
        for (int i = begin + threadIdx.x % 32; i < end; i += 32) sum += a[row * k + i] * x[i];
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(y + row, sum);
}
"""
SPLIT_ROWS_LAUNCHER = """
from triton import cdiv
from autograder import kernels

def gemv_vectorized(a, x, y):
    m, k = a.shape
    chunk = max(4096, cdiv(k, UNIT * cdiv(2 * kernels.target.sm_count, cdiv(m, 8))) * UNIT)
    y.zero_()
    kernels.sums((cdiv(m, 8), cdiv(k, chunk)), (256,), (a, x, y, m, k, chunk))
"""
SPLIT_TILES = """
import triton
import triton.language as tl

@triton.jit
def product(a, b, c, n, k, chunk):
    rows, cols = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for start in range(tl.program_id(2) * chunk, (tl.program_id(2) + 1) * chunk, 16):
        steps = start + tl.arange(0, 16)
        left, right = tl.load(a + rows[:, None] * k + steps), tl.load(b + steps[:, None] * n + cols)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.atomic_add(c + rows[:, None] * n + cols, total)

def gemm_triton(a, b, c):
    (m, k), n = a.shape, b.shape[1]
    c.zero_()
    product[(m // 32, n // 32, 2)](a, b, c, n, k, k // 2)
"""


def large_cases(judge, exercise_id, answer):
    return LargeCases(judge.sandbox, None, card_named(), find_exercise(exercise_id), answer, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "kind"), [("1", "misaligned"), ("2", None)])
def test_a_share_that_is_ragged_only_once_the_card_is_full_is_found(judge, unit, kind):
    answer = Answer(cuda=SPLIT_ROWS, python=SPLIT_ROWS_LAUNCHER.replace("UNIT", unit))
    found = large_cases(judge, "gemv_vectorized", answer).first_failure()
    assert (found and found[1].finding.kind) == kind


def test_a_split_that_adds_whole_tiles_by_vector_atomics_passes(judge):
    point = locate(find_exercise("gemm_triton"), {"m": 1024, "n": 1024, "k": 64})
    assert large_cases(judge, "gemm_triton", Answer(python=SPLIT_TILES)).failure_at(point) is None


@pytest.mark.parametrize(
    ("name", "shares"),
    [("gemv_vectorized", False), ("vector_add", False), ("thread_index", False), ("gemm_hopper", True)],
)
def test_only_a_grid_that_follows_a_rule_of_several_sizes_gets_more_shapes(judge, name, shares):
    assert shares_by_a_rule(find_exercise(name), large_cases(judge, name, COURSE.solution(name))._paths) == shares


def test_a_sequence_of_kernels_that_has_not_run_goes_first_and_twice():
    def outline(points):
        names = ("rare" if point.own["m"] > 50_000 else "usual" for point in points)
        return [[Outline(name=name, grid=(1,), numbers=())] for name in names]

    exercise, is_rare = find_exercise("gemv_vectorized"), []
    choice = PairwiseChoice(exercise, [locate(exercise, {"m": m, "k": 9}) for m in (3, 4)], outline)
    while len(is_rare) < 2 and (each := choice.take()):
        is_rare.append(each.point.own["m"] > 50_000)
        choice.cover(each, has_run=True)
    assert is_rare == [True, True]
    assert not choice.has_new_sequence(choice.take())


@pytest.mark.parametrize(("keys_a_split", "tried"), [(512, [(533, 1066, True)]), (1 << 20, [])])
def test_a_causal_shape_is_added_if_its_keys_are_split(keys_a_split, tried):
    def outline(points):
        return [[Outline(name="k", grid=(-(-point.own["keys"] // keys_a_split),), numbers=())] for point in points]

    points = split_diagonals(find_exercise("flash_attention"), outline)
    assert [(point.own["queries"], point.own["keys"], point.own["causal"]) for point in points] == tried


def test_no_shape_gives_the_oracle_far_more_work_than_the_large_ones_do():
    exercise, offered = find_exercise("flash_attention"), []
    PairwiseChoice(exercise, [], lambda points: offered.extend(points) or [])
    causal = [x.own["queries"] * x.own["keys"] * x.own["heads"] for x in offered if x.own["causal"]]
    assert len(causal) > 20
    assert max(causal) < 4e8


def test_the_corners_pair_the_longest_sum_with_each_other_size():
    corners = [tuple(point.own.values()) for point in corner_points(find_exercise("top_k"))]
    assert corners == [(130, 160_000, 1), (1, 160_000, 64)]


@pytest.mark.parametrize("name", [name for name, each in all_exercises().items() if getattr(each, "shapes", ())])
def test_every_spread_shape_is_one_that_the_exercise_allows(name):
    points = [*corner_points(find_exercise(name)), *(point for point, _ in spread_points(find_exercise(name), 16))]
    sizes = [(point.shapes, point.case.sizes) for point in points]
    assert [shapes.case("", shapes.own_sizes(each)).sizes for shapes, each in sizes] == [each for _, each in sizes]
