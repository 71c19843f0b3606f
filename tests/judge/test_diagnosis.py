"""A cause is named where the evidence shows it, and nowhere else. The proofs hold each exercise's own wrong answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from proof_files import Attempt, named_by

from autograder.cards import card_named
from autograder.devices.base import Run
from autograder.devices.simulator import Simulator
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.exercises.tolerance import Expected
from autograder.findings import AnswerError, Finding, Site, fault
from autograder.judge import kernel_cases
from autograder.judge.diagnosis import kernels
from autograder.judge.diagnosis.evidence import Sample
from autograder.judge.diagnosis.misreadings import misreading
from autograder.judge.diagnosis.patterns import low_precision, output_pattern
from autograder.judge.diagnosis.rewrites import rewrites
from autograder.judge.trial import Trial
from autograder.report.data import as_data


def pattern(got, expected):
    samples = [Sample({}, np.asarray(got, np.float64), expected)]
    return output_pattern(samples) or low_precision(samples)


def edited(exercise_id, old, new):
    return Attempt(exercise_id, "edited", edits=[[old, new]]).answer


def finding(judge, exercise_id, old, new):
    return judge.correctness(find_exercise(exercise_id), edited(exercise_id, old, new)).failure.finding


@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        (lambda x: x.T.reshape(x.shape), "transposed", "changed places"),
        (lambda x: np.hstack([x[:, :4].T, x[:, 4:] + 1]), "transposed", "first 4 x 4"),
        (lambda x: -2 * x, "constant_factor", "-2 times"),
        (lambda x: np.roll(x, 1, axis=1), "shifted", "element holds what the previous"),
        (lambda x: np.roll(x, -1, axis=0), "shifted", "row holds what the next"),
        (lambda x: x[::-1], "misplaced", "wrong places"),
        (lambda x: x + 3, "constant_offset", "3 too large"),
        (lambda x: 1 / x, "reciprocal", "upside down"),
        (lambda x: 1e-9 * x, "constant_factor", "1e-09 times"),
        (np.trunc, "integer_arithmetic", "whole number"),
        (np.abs, "sign_ignored", "lost its sign"),
        (lambda x: x.astype(np.float16), "low_precision", "three digits"),
    ],
)
def test_a_pattern_in_the_output_names_its_cause(change, cause, words):
    expected = np.random.default_rng(0).standard_normal((4, 6))
    found = pattern(change(expected), expected)
    assert found.name == cause and words in found.advice


@pytest.mark.parametrize("got", [[2.0], [2.0, 4.0, 6.0], [3.0, 2.0, 1.0], [1.001, 2.001, 3.001]])
def test_three_values_are_too_few_for_a_pattern(got):
    assert pattern(got, np.arange(1.0, len(got) + 1)) is None


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(1, 6), st.floats(0.05, 1), st.integers(0, 2**32))
def test_random_damage_gets_no_guess(rows, terms, share, seed):
    rng = np.random.default_rng(seed)

    def oracle(inputs):
        return Expected(inputs["a"] @ inputs["x"], 1e-6)

    def damaged():
        inputs = {"a": rng.standard_normal((rows, terms)), "x": rng.standard_normal(terms)}
        right = oracle(inputs).value
        return Sample(inputs, np.where(rng.random(rows) < share, rng.standard_normal(rows), right), right, 1e-6)

    samples = [damaged() for _ in range(3)]
    with np.errstate(all="ignore"):
        assert (misreading(samples, oracle, True) or output_pattern(samples) or low_precision(samples)) is None


@pytest.mark.parametrize(
    ("exercise_id", "old", "new"),
    [
        ("gemv_naive", "y[row] = sum", "y[row] = sum * (2 + row) + x[0] * x[0]"),
        ("gemv_naive", "y[row] = sum", "y[row] = row == 20 ? 7 : sum"),
        ("gemv_naive", "* x[i]", "* sinf(x[i])"),
        ("gemv_naive", "* x[i]", "+ x[i]"),
        ("gemv_naive", "y[row] = sum", "y[row] = sum > 3 ? 3 : sum"),
        ("nvfp4_gemv_naive", "sum += group_sum", "sum += group_sum * group_sum"),
        ("e2m1_table", "(1 + mantissa / 2)", "(1 + mantissa / 4)"),
    ],
)
def test_a_bug_that_fits_no_pattern_gets_no_guess(judge, exercise_id, old, new):
    found = finding(judge, exercise_id, old, new)
    assert (found.kind, found.cause) == ("wrong_value", "")


@pytest.mark.parametrize(
    ("old", "new", "cause", "words"),
    [
        ("x[i]", "fabsf(x[i])", "sign_ignored", "negative elements of `x`"),
        (" * x[i]", "", "input_ignored", "without `x`"),
    ],
)
def test_an_experiment_says_what_it_found(judge, old, new, cause, words):
    found = finding(judge, "gemv_naive", old, new)
    assert found.cause == cause and words in found.advice


@pytest.mark.parametrize(
    ("exercise_id", "old", "new", "cause"),
    [
        ("vector_add", "] + b[", "] - b[", "sign_flipped"),
        ("gemv_naive", "float sum = 0.0f", "int sum = 0", "integer_arithmetic"),
        ("nvfp4_gemv_naive", "__nv_fp8_e4m3", "__nv_fp8_e5m2", "scales_misread"),
        ("dot_reduction", "float sum = 0.0f;", "float sum;", "uninitialised"),
        ("nvfp4_gemv_naive", "sum += group_sum", "sum += fabsf(group_sum)", "sign_ignored"),
        ("softmax_online", "1.0f / row.sum", "1.0f", "not_normalised"),
        ("occupancy", "// block_bytes", "/ block_bytes", "not_rounded_down"),
        ("gemv_naive", "* x[i]", "* x[i] ** 2", "python_power"),
        ("vector_add_triton", "a_ptr + offsets", "a_ptr + offsets / 1", "true_division"),
        ("vector_add_triton", "offsets < n", "0 <= offsets & offsets < n", "comparison_not_bracketed"),
        ("vector_add_triton", "offsets < n", "offsets < tl.inf", "numpy_function"),
        ("gemv_python", "total += ", "total = ", "terms_dropped"),
    ],
)
def test_causes_that_no_proof_has(judge, exercise_id, old, new, cause):
    assert finding(judge, exercise_id, old, new).cause == cause


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("for (int s = n / 2; s > 1; s >>= 1) {}", "for (int s = n / 2; s > 0; s >>= 1) {}"),
        ("int s = n >> 1; while (s >= 2) s = s / 2;", "int s = n >> 1; while (s > 0) s = s / 2;"),
        ("for (int d = 8; d >= 1; d /= 2) {}", "for (int d = 2 * (8); d >= 1; d /= 2) {}"),
        ("for (int d = 1; d < 16; d <<= 1) {}", "for (int d = 1; d < 2 * (16); d <<= 1) {}"),
        ("for (int d = 2; d < n; d *= 2) {}", "for (int d = 1; d < n; d *= 2) {}"),
        ("{ int n; if (t == 0) n = 1; __syncwarp(); }", "{ __shared__ int n; if (t == 0) n = 1; __syncwarp(); }"),
        ("{ half a[4][4], b[4]; __syncwarp(); }", "{ __shared__ half a[4][4], b[4]; __syncwarp(); }"),
        ("{ int a[4]; int b[4]; __syncwarp(); }", "{ __shared__ int a[4]; __shared__ int b[4]; __syncwarp(); }"),
        ("if (0 <= i < m && 0 <= j < n) {}", "if (0 <= i  && i < m && 0 <= j  && j < n) {}"),
    ],
)
def test_a_slip_has_the_rewrite_that_mends_it(old, new):
    assert new in [rewrite.applied(old) for rewrite in rewrites(old, local_arrays=True)]


def test_usual_code_and_comments_get_no_rewrite():
    code = """{ __shared__ float sums[256]; float sum = 0;  // float total; 0 <= i < n
        for (int s = 256 / 2; s > 0; s /= 2) __syncthreads();
        for (int d = 16; d >= 1; d >>= 1) sum += 1 << d << 1;
        return sum; }"""
    assert list(rewrites(code, local_arrays=True)) == []


def test_a_rewrite_that_does_not_mend_is_not_offered(judge):
    answer = Attempt("dot_reduction", "two", edits=[["half > 0", "half > 1"], ["a[i] * b[i]", "a[i] + b[i]"]]).answer
    assert "lacks a round" not in judge.correctness(find_exercise("dot_reduction"), answer).failure.finding.advice


def test_a_bug_that_larger_blocks_hide_is_not_taken_for_a_swapped_launch(judge):
    edits = [["gridDim.x * blockDim.x", "blockDim.x"], ["(blocks,)", "(1024,)"], ["threads = 256", "threads = 32"]]
    verdict = judge.correctness(find_exercise("dot_grid_stride"), Attempt("dot_grid_stride", "x", edits=edits).answer)
    assert verdict.failure.finding.cause == "terms_repeated"


def test_a_wrong_index_comes_with_the_line_that_loads_and_reaches_the_json(judge):
    answer = edited("gemv_naive", "x[i]", "x[k - 1 - i]")
    [found] = as_data(judge.correctness(find_exercise("gemv_naive"), answer))["findings"]
    assert found["cause"] == "wrong_index" and "x[k - 1 - i]" in answer.line("cuda", found["line"])


def test_out_of_time_the_failure_stands_without_a_cause(judge, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_CPU_SECONDS", -1)
    found = finding(judge, "gemv_naive", "x[i]", "fabsf(x[i])")
    assert (found.kind, found.cause) == ("wrong_value", "")


def test_a_timed_shape_is_diagnosed_from_its_output_alone():
    trial = Trial(find_exercise("vector_add"), case(n=1000), [0])
    outputs = {"out": (2 * (trial.inputs["a"] + trial.inputs["b"])).view(np.uint8)}
    assert kernels.diagnosed_from_output(trial.compare(outputs), trial, outputs).finding.cause == "constant_factor"


class MockCard:
    """Like a GPU, it counts nothing and names no line."""

    kind, name, target = "gpu", "mock", Simulator().target

    def __init__(self, scale=1):
        self.scale = scale

    def run(self, plan, memory):
        try:
            Simulator().run(plan, memory)
        except AnswerError:
            raise fault("device_fault", "An illegal memory access.") from None
        memory["y"].view(np.float32)[:] *= self.scale
        return Run()


def on_a_card(judge, card, answer):
    exercise = find_exercise("gemv_naive")
    return kernel_cases.first_failure(judge.sandbox, card, card_named(), exercise, answer, exercise.cases, 0)[1].finding


def test_a_fault_on_a_gpu_is_rerun_for_its_line(judge):
    answer = edited("gemv_naive", "if (row >= m) return;", "")
    found = on_a_card(judge, MockCard(), answer)
    assert found.kind == "out_of_bounds" and "a[row * k + i]" in answer.line("cuda", found.line)


def test_what_goes_wrong_only_on_the_gpu_is_diagnosed_there(judge, course):
    assert on_a_card(judge, MockCard(scale=3), course.solution("gemv_naive")).cause == "constant_factor"


@pytest.mark.parametrize(
    ("kind", "cause", "edited_line", "named"),
    [
        ("wrong_value", "wrong_index", False, "cause"),
        ("wrong_value", "overflow", True, "wrong cause"),
        ("wrong_value", "", True, "line"),
        ("wrong_value", "", False, "nothing"),
        ("out_of_bounds", "", False, "line"),
    ],
)
def test_what_counts_as_named(kind, cause, edited_line, named):
    attempt = Attempt("gemv_naive", "edited", edits=[["x[i]", "x[row]"]], cause="wrong_index")
    line = next(number for number, text in enumerate(attempt.answer.cuda.split("\n"), 1) if "x[row]" in text)
    site = Site(part="cuda", line=line if edited_line else line + 1)
    assert named_by(attempt, Finding(kind=kind, message="", cause=cause, sites=(site,))) == named
