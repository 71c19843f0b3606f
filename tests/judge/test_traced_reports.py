"""Reports that come from following a wrong element back. None of these mistakes has a pattern written for it."""

import math
from pathlib import Path

import pytest
from proof_files import Attempt

from autograder.answer import Answer
from autograder.devices.simulator import Simulator
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.findings import Site
from autograder.judge.diagnosis.failing_kernel import FailingKernel
from autograder.judge.diagnosis.related_lines import index_lines, overwriting
from autograder.judge.diagnosis.traced import decoding, diagnosis, routing
from autograder.judge.diagnosis.traced.element import TracedElement
from autograder.judge.trial import Trial
from autograder.report.content import correctness_report
from autograder.report.text import as_text

pytestmark = pytest.mark.slow
ANSWERS = Path(__file__).parents[1] / "data" / "reports"


def reported(judge, exercise_id, answer):
    verdict = judge.correctness(find_exercise(exercise_id), answer)
    return verdict.failure.finding, as_text(correctness_report(verdict))


@pytest.mark.parametrize(
    ("name", "line", "words", "never"),
    [
        ("gemm_registers__store_ignores_split", 44, "stores the result for `c[0, 4]` at `c[0, 8]`", "warns"),
        ("gemm_pipelined__b_fragment_pairs", 46, "registers of `b`", "step"),
        ("nvfp4_gemv__byte_perm", 9, "0x9, 0xa, 0xb", "Every element is zero"),
        ("softmax_online__maximum_reaches_one_warp", 13, "the maximum must reach every thread", "never"),
        ("gemm_tiled__two_extern_shared", 4, "begin at one address", "is used where"),
        ("gemm_tiled__accumulators_overrun", 8, "overruns the array", "larger grid"),
        ("dot_reduction__volatile_last_warp", 13, "__syncwarp()", "between the two"),
        ("gemm_triton__tf32", 15, 'input_precision="ieee"', "never"),
        ("gemv_triton__name_made_in_loop", 12, "inside a loop or a branch ends with it", "never"),
        ("nvfp4_gemv_naive__group_sum_not_reset", 17, "as it should be, and by `sfa[0, 0, 1]` too", "should be by"),
        ("gemm_pipelined__prefetches_same_b", 29, "loads `b[0, 128]`", "order along k"),
        ("softmax_stable__block_from_rows", 11, "size = triton.next_power_of_2(rows)", "must start where"),
        ("nvfp4_gemm__shift_before_widening", 14, "in `sfa[0, 0, 3]` becomes 0", "should depend on"),
        ("dot_atomic__clears_in_kernel", 6, "Set the starting value in the launcher", "Put __syncthreads()"),
        ("softmax_online__own_summary", 28, "a part of `pieces` that does not hold `x[0, 0]`", "look at the load"),
        ("quantized_decode_attention__last_token_repeats", 57, "in 28 places", "no input that is missing"),
        ("nvfp4_gemm__b_batch_stride", 21, "sets `b_lines`, for line 35", "sets `a_lines`"),
        ("gemm_triton__flat_grid", 17, "is turned into its place", "Round the grid up"),
    ],
)
def test_a_mistake_in_another_design_is_named(judge, name, line, words, never):
    finding, report = reported(judge, name.partition("__")[0], Answer.from_file(ANSWERS / f"{name}.py"))
    assert finding.line == line, report
    assert words in report
    assert never not in report


@pytest.mark.parametrize(
    ("exercise_id", "old", "new", "cause", "words"),
    [
        ("gemv_naive", "i < k;", "i < min(k, 64);", "terms_dropped", "should depend on `a[0, 64]`"),
        ("gemv_naive", "int i = 0", "int i = 1", "terms_dropped", "Of `a` it uses `a[0, 1:100]`"),
        ("gemv_naive", "++i", "i += i == 6 ? 2 : 1", "terms_dropped", "should depend on `a[0, 7]`"),
        ("gemv_naive", "x[i]", "x[k - 1 - i]", "wrong_index", "is multiplied by `x[4]`, and should be by `x[0]`"),
        ("gemv_naive", "a[row * k + i]", "a[row + i]", "wrong_index", "is made from `a[0, "),
        ("gemv_naive", "* x[i];", "* x[i] + (i == 9 ? a[row * k + 9] * x[9] : 0);", "terms_repeated", "added 2 times"),
        ("gemv_naive", "y[row] = sum", "y[row] = sum + (row == 1 ? a[1] : 0)", "terms_added", "`a[0, 1]` too"),
        ("gemv_naive", "y[row] = sum", "y[row] = sum + (row == 20 ? 7 : 0)", "constant_offset", "adds 7"),
        ("gemv_naive", "y[row] = sum", "y[row] = sum / (row != 20)", "", "/ 0 = "),
        ("gemv_naive", "y[row] = sum", "y[row] = sum * sum", "", "has its right value"),
        ("softmax_stable", "x - tl.max(x, axis=0))", "(x - tl.max(x, axis=0)) * 0.5)", "wrong_factor", "by 0.5"),
        ("flash_attention", "d = d * rescale +", "d = d +", "not_rescaled", "different maxima"),
    ],
)
def test_an_edit_is_traced_to_its_line(judge, exercise_id, old, new, cause, words):
    answer = Attempt(exercise_id, "edited", edits=[[old, new]]).answer
    finding, report = reported(judge, exercise_id, answer)
    assert (finding.cause, words in report) == (cause, True), report
    assert any(new in answer.line(site.part, site.line) for site in finding.sites), report


@pytest.mark.parametrize(
    ("exercise_id", "sizes"),
    [
        ("gemm_registers", {"m": 5, "n": 7, "k": 19}),
        ("softmax_online", {"rows": 2, "cols": 70}),
        ("nvfp4_gemv", {"m": 3, "k": 64, "batches": 2}),
        ("q4k_gemv", {"m": 2, "k": 256, "n": 2}),
        ("flash_attention_cuda", {"queries": 3, "keys": 5, "dim": 64}),
    ],
)
def test_a_right_element_passes_every_test_of_the_trace(judge, course, exercise_id, sizes):
    exercise, answer, simulator = find_exercise(exercise_id), course.solution(exercise_id), Simulator()
    trial = Trial(exercise, case(**sizes), [0])
    plan = judge.sandbox.plan(answer, exercise_id, simulator.target, [trial.call]).plans[0][0]
    kernel = FailingKernel(exercise, trial, plan, simulator, next(iter(trial.outputs)), math.inf)
    traced = TracedElement(kernel, answer, 1)
    assert traced.is_whole and all(traced.used.values())
    assert list(filter(None, diagnosis.causes(traced))) == []


def test_a_test_that_breaks_costs_only_its_own_finding(judge, monkeypatch):
    monkeypatch.setattr(routing, "misplaced", lambda *_: {}["unforeseen"])
    answer = Attempt("gemv_naive", "edited", edits=[["i < k;", "i < min(k, 64);"]]).answer
    assert reported(judge, "gemv_naive", answer)[0].cause == "terms_dropped"


def test_a_code_that_a_wrong_zero_hides_is_not_called_lost(judge, monkeypatch):
    monkeypatch.setattr(decoding, "wrong_code", lambda _: None)
    finding, report = reported(judge, "nvfp4_gemm", Answer.from_file(ANSWERS / "nvfp4_gemm__shift_before_widening.py"))
    assert (finding.cause, finding.line) == ("zero_factor", 14), report


TRANSPOSE = """__global__ void flip(const float* x, float* out, int rows, int cols) {
    int r = blockIdx.y * 16 + threadIdx.y, c = blockIdx.x * 16 + threadIdx.x;
    if (r < rows && c < cols) out[c * rows + r] = x[r * cols + c];
}"""


def test_a_grid_that_is_short_on_both_axes_is_too_small(judge):
    python = """from autograder import kernels
def transpose_naive(x, out):
    rows, cols = x.shape
    kernels.flip((max(cols // 16, 1), max(rows // 16, 1)), (16, 16), (x, out, rows, cols))"""
    finding, report = reported(judge, "transpose_naive", Answer(cuda=TRANSPOSE, python=python))
    assert (finding.cause, "has the grid" in report) == ("grid_too_small", True), report


def test_a_guard_that_stops_early_is_not_taken_for_blocks_that_overlap(judge):
    cuda = """__global__ void add(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < min(n, 300)) out[i] = a[i] + b[i];\n}"""
    python = """from autograder import kernels
def vector_add(a, b, out):
    kernels.add(((len(a) + 255) // 256,), (256,), (a, b, out, len(a)))"""
    finding, report = reported(judge, "vector_add", Answer(cuda=cuda, python=python))
    assert finding.cause == "part_unwritten", report


def test_a_variable_that_the_next_turn_reads_is_not_an_overwritten_sum():
    python = """def kernel(x, n):
    best, acc = 0, 0
    for i in range(n):
        top = tl.maximum(best, tl.load(x + i))
        acc = tl.exp(top)
        best = top"""
    assert [site.line for site in overwriting(Answer(python=python), Site(part="python", line=4))] == [5]


def test_a_fault_is_followed_by_the_line_that_sets_its_index_and_by_no_line_twice(judge):
    answer = Attempt("gemv_naive", "edited", edits=[["blockDim.x + threadIdx.x", "blockDim.x - threadIdx.x"]]).answer
    assert [site.line for site in reported(judge, "gemv_naive", answer)[0].sites] == [7, 4]


def test_a_stray_access_comes_with_the_lines_that_move_its_own_pointer():
    cuda = """__global__ void k(const float* a, const float* b, float* c, int n, int k) {
    const float* pa = a + threadIdx.x * k;
    const float* pb = b + threadIdx.x;
    float sum = 0;
    for (int i = 0; i < k; ++i) {
        sum += *pa * *pb;
        pa += 1;
        pb += k;
    }\n}"""
    assert [site.line for site in index_lines(Answer(cuda=cuda), Site(part="cuda", line=6), "b")] == [8, 3]


def test_an_infinity_times_a_tiles_padding_is_followed(judge):
    edits = [["tl.minimum(queries + reach, n_keys - 1)", "queries + reach"]]
    answer = Attempt("flash_attention_backward", "edited", edits=edits).answer
    finding, report = reported(judge, "flash_attention_backward", answer)
    assert any("tl.exp2" in answer.line(x.part, x.line) and "∞" in x.note for x in finding.sites), report


def test_an_index_that_comparisons_choose_is_not_said_to_ignore_its_inputs(judge):
    answer = Attempt("top_k", "edited", edits=[["return ~unsigned(key);", "return ~unsigned(key) + 1;"]]).answer
    assert "no input at all" not in reported(judge, "top_k", answer)[1]
