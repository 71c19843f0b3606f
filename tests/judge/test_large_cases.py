"""What the large shapes find beyond the proofs: rare kinds of block, and answers that the simulator cannot run."""

from dataclasses import replace

import nbformat
import pytest
from proof_files import COURSE, Attempt

from autograder.answer import Answer
from autograder.cards import card_named
from autograder.classroom.verdicts import status_of_test
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.model import output
from autograder.judge.choosing import large_points, locate
from autograder.judge.judge import Judge
from autograder.judge.large_cases import LargeCases
from autograder.judge.tiled_trial import TiledTrial
from autograder.report.data import as_data

# A block adds up 2,048 elements of the flat matrix. Where rows are a little shorter, one block in 100 meets three.
SPANS = """
extern "C" __global__ void spans(const float* a, const float* x, float* y, int m, int k) {
    int first = blockIdx.x * 2048, end = min(first + 2048, m * k), row = first / k, cut = min(end, (row + 1) * k);
    float sum = 0;
    for (int i = first + threadIdx.x; i < cut; i += 32) sum += a[i] * x[i - row * k];
    atomicAdd(y + row, sum);
    for (; cut < end; cut += k) {
        sum = START;
        ++row;
        for (int i = cut + threadIdx.x; i < min(end, cut + k); i += 32) sum += a[i] * x[i - cut];
        atomicAdd(y + row, sum);
    }
}
"""
SPANS_LAUNCHER = """
from autograder import kernels

def gemv_coalesced(a, x, y):
    m, k = a.shape
    y.zero_()
    kernels.spans((-(-m * k // 2048),), (32,), (a, x, y, m, k))
"""
# The last block takes what the others leave, so that wrapped shares still cover the output at nearly every length.
SHARES = """
extern "C" __global__ void shares(const float* a, const float* b, float* out, int n) {
    int first = SHARE(blockIdx.x), stop = blockIdx.x + 1 == gridDim.x ? n : SHARE(blockIdx.x + 1);
    for (int i = first + threadIdx.x; i < stop; i += blockDim.x) out[i] = a[i] + b[i];
}
"""
SHARES_LAUNCHER = """
from autograder import kernels

def vector_add(a, b, out):
    kernels.shares((BLOCKS,), (256,), (a, b, out, a.numel()))
"""
# The merge passes over a NaN, and so over poison, but not over most leftovers.
SHARES_MERGED = """
__global__ void sums(const float* a, const float* x, float* parts, int k) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += a[(blockIdx.x * 32 + threadIdx.x) * k + i] * x[i];
    parts[2 * (blockIdx.x * 32 + threadIdx.x)] = sum;
}
__global__ void merge(const float* parts, float* y, int count) {
    int row = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
    for (int i = 0; i < count; ++i) sum += isnan(parts[2 * row + i]) ? 0 : parts[2 * row + i];
    y[row] = sum;
}
"""
SHARES_MERGED_LAUNCHER = """
import torch
from autograder import kernels

def gemv_coalesced(a, x, y):
    m, k = a.shape
    parts = torch.empty(2 * m, device=a.device)
    kernels.sums(m // 32, 32, (a, x, parts, k))
    kernels.merge(m // 32, 32, (parts, y, COUNT))
"""


def failure_at(judge, exercise_id, answer, values=None, **sizes):
    exercise = find_exercise(exercise_id)
    point = locate(exercise, sizes)
    found = LargeCases(judge.sandbox, None, card_named(), exercise, answer, 0).failure_at(
        replace(point, values=values or point.values)
    )
    return found and found[1].finding.kind


@pytest.mark.parametrize(("start", "kind"), [("0", None), ("row == first / k ? 0 : sum", "wrong_value")])
def test_the_few_blocks_that_take_another_way_are_run(judge, start, kind):
    answer = Answer(cuda=SPANS.replace("START", start), python=SPANS_LAUNCHER)
    assert failure_at(judge, "gemv_coalesced", answer, m=3000, k=2029) == kind


@pytest.mark.parametrize(
    ("share", "blocks", "kind"),
    [
        ("(block) * n / gridDim.x", 4096, "overflow"),
        ("(block) * n / 4096", 4096, "overflow"),
        ("(block) * n / 4100", 4100, "overflow"),
        ("(int)(block) * n / (int)gridDim.x", 2000, "overflow"),
        ("(block) * n / gridDim.x", 2000, None),
        ("(size_t)(block) * n / gridDim.x", 4096, None),
        ("(n < 65536 ? (block) * n / 4096 : (size_t)(block) * n / 4096)", 4096, None),
    ],
)
def test_a_share_from_a_product_that_overflows_is_a_fault(judge, share, blocks, kind):
    cuda = f"#define SHARE(block) {share}\n{SHARES}"
    answer = Answer(cuda=cuda, python=SHARES_LAUNCHER.replace("BLOCKS", str(blocks)))
    assert failure_at(judge, "vector_add", answer, n=1_500_001) == kind


@pytest.mark.parametrize("rows", [4096, 65536], ids=["whole", "sampled"])
@pytest.mark.parametrize(("count", "kind"), [("1", None), ("2", "wrong_value")])
def test_unwritten_scratch_shows_on_a_large_shape_though_nan_is_ignored(judge, rows, count, kind):
    answer = Answer(cuda=SHARES_MERGED, python=SHARES_MERGED_LAUNCHER.replace("COUNT", count))
    assert failure_at(judge, "gemv_coalesced", answer, m=rows, k=32) == kind


def test_shares_that_a_later_launch_reads_by_atomics_are_run_too(judge):
    cuda = SHARES_MERGED.replace("const float* parts", "float* parts").replace(
        "isnan(parts[2 * row + i]) ? 0 : parts[2 * row + i]", "atomicExch(parts + 2 * row + i, 0.0f)"
    )
    answer = Answer(cuda=cuda, python=SHARES_MERGED_LAUNCHER.replace("COUNT", "1"))
    assert failure_at(judge, "gemv_coalesced", answer, m=65536, k=32) is None


def test_padding_that_joins_a_maximum_shows_on_low_scores(judge):
    edit = ('mask=real, other=-float("inf")', "mask=real, other=0.0")
    answer = Attempt("quantized_decode_attention", "padding", edits=[edit]).answer
    assert failure_at(judge, "quantized_decode_attention", answer, "shifted", capacity=70, dim=64) == "wrong_value"


class Forgiving:
    """A GPU on which every answer is right."""

    kind, name, target = "gpu", "mock", card_named().target


def test_marks_that_the_simulator_could_not_check_wait_for_the_instructor(judge, monkeypatch):
    reference = COURSE.solution("vector_add")
    allocating = reference.cuda.replace("{", "{ if (threadIdx.x == 0) atomicAdd((int*)malloc(4), 1);", 1)
    monkeypatch.setattr(Judge, "_gpu_for", lambda *_: Forgiving())
    monkeypatch.setattr(Judge, "_run_cases", lambda *_: (1, None))
    monkeypatch.setattr(LargeCases, "_run_on_gpu", lambda *_: None)
    states = []
    for answer in (reference, reference.model_copy(update={"cuda": allocating})):
        verdict = judge.correctness(find_exercise("vector_add"), answer)
        outputs = [
            nbformat.v4.new_output("display_data", {}, metadata={"kernel_course": as_data(verdict)}),
            nbformat.v4.new_output("execute_result", {"text/plain": str(verdict.marks)}, execution_count=1),
        ]
        metadata = {"nbgrader": {"grade_id": "vector_add-test", "points": verdict.exercise.marks}}
        states.append(
            (verdict.passed, status_of_test(nbformat.v4.new_code_cell(outputs=outputs, metadata=metadata)).state)
        )
    assert states == [(True, "graded"), (True, "unchecked")]


def is_a_matrix_of_tiles(exercise):
    ranges = exercise.shapes[0].ranges.values() if getattr(exercise, "shapes", ()) else ()
    return sum(bool(size.period) and size.most >= 4096 for size in ranges) >= 2


@pytest.mark.parametrize("exercise_id", [name for name, each in all_exercises().items() if is_a_matrix_of_tiles(each)])
def test_some_shape_gives_each_block_of_a_persistent_grid_three_tiles(exercise_id):
    """Two sets of sums, or of buffers, are first used again by a block's third tile."""
    exercise = find_exercise(exercise_id)
    names = [name for name, size in exercise.shapes[0].ranges.items() if size.period][:2]
    sizes = [
        [point.own[name] for name in names] for point in large_points(exercise) if point.shapes is exercise.shapes[0]
    ]
    tiles = [-(-rows // 128) * -(-columns // 256) for rows, columns in sizes]
    assert max(tiles) >= 3 * card_named("b200").sm_count


@pytest.mark.parametrize(
    ("scale", "is_drawn"),
    [(lambda draw, x: 0.5, False), (lambda draw, x: draw.rng.choice([1.0, 2.0]), True), (lambda _, x: x.max(), True)],
    ids=["constant", "drawn", "from_the_data"],
)
def test_a_large_shape_is_planned_with_its_own_scalars_and_drawn_only_for_their_sake(scale, is_drawn):
    def arguments(draw, n):
        return {"x": (x := draw(n)), "scale": scale(draw, x), "out": output(1)}

    exercise = replace(find_exercise("dot_reduction"), arguments=arguments)
    trial = TiledTrial(exercise, locate(exercise, {"n": 1 << 20}), [3])
    planned = trial.call["scale"]
    assert ("tile" in vars(trial)) == is_drawn
    assert planned == trial.tile.given["scale"]
