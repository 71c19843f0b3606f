"""Speed marks without a GPU, and what a learner is told with them."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from proof_files import attempts

from autograder.answer import Answer
from autograder.course import Course
from autograder.exercises import all_exercises, find_exercise
from autograder.exercises.recordings import load_recording
from autograder.judge.judge import Judge
from autograder.judge.verdict import Verdict
from autograder.report.data import as_data
from autograder.report.speed import Attempt, speed_report
from autograder.report.text import as_text
from autograder.time_model.estimates import ALLOWANCE, VERSION

DATA = Path(__file__).parents[1] / "data/speed"


@pytest.fixture(scope="module")
def speed_of():
    """Judge the speed of a file in DATA or of a reference, which are known to be right."""
    with Judge("sim") as judge:

        @cache
        def judged(name, card="h100"):
            exercise = find_exercise(name.partition("__")[0])
            answer = Answer.from_file(DATA / f"{name}.py") if "__" in name else Course.shipped().solution(name)
            with judge.on_card(card):
                known = {"exercise": exercise, "answer": answer, "card": judge.card()}
                return judge.speed(Verdict(**known, device="sim", device_name="simulator", seed=0))

        yield judged


@pytest.mark.parametrize(
    ("name", "measured", "share", "limit"),
    [
        ("gemm_registers__spills", 0.02, 0, "local memory"),
        ("nvfp4_gemv__constant_lut", 0.04, 0, "constant memory"),
        ("softmax_online__few_threads_unroll16", 1.03, 1, "DRAM"),
    ],
)
def test_a_design_unlike_the_reference_gets_the_marks_that_an_h100_gave(speed_of, name, measured, share, limit):
    """`measured` is its speed beside the reference's on that card."""
    verdict = speed_of(name)
    assert (verdict.share, verdict.estimated.estimate.limited_by) == (share, limit)
    assert 1 / 1.5 < verdict.estimated.speed / verdict.estimated.reference_speed / measured < 1.5


def test_an_answer_that_is_too_slow_to_count_still_has_its_estimate(judge):
    slow = next(each.answer for each in attempts("slow", "dot_grid_stride") if "too_few_threads" in str(each))
    known = {"exercise": find_exercise("dot_grid_stride"), "answer": slow}
    verdict = judge.speed(Verdict(**known, device="sim", device_name="simulator", seed=0))
    assert (verdict.failure, verdict.marks, verdict.estimated.estimate.limited_by) == (None, 0, "the last wave")


def test_an_estimate_that_missed_the_work_is_left_to_the_instructor(judge):
    """This answer is right, and slow. The time model reads `count` as 0."""
    cuda = """__device__ int count;
__global__ void set_kernel(int n) { count = n; }
__global__ void add_kernel(const float* a, const float* b, float* out) {
    for (int i = threadIdx.x, n = count; i < n; i += 32) out[i] = a[i] + b[i];
}"""
    python = """from autograder import kernels
def vector_add(a, b, out):
    kernels.set_kernel((1,), (1,), (a.numel(),))
    kernels.add_kernel((1,), (32,), (a, b, out))"""
    known = {"exercise": find_exercise("vector_add"), "answer": Answer(cuda=cuda, python=python)}
    verdict = judge.speed(Verdict(**known, device="sim", device_name="simulator", seed=0))
    assert (verdict.marks, verdict.failure.finding.kind) == (0, "unsupported")


@pytest.mark.parametrize(("blocks", "waits"), [("(a.numel() + 255) // 256", True), ("1", False)])
def test_a_rough_bound_waits_for_the_instructor_unless_it_is_too_slow_already(judge, blocks, waits):
    """The arguments are moved once in plain sight, and then again as often as `count` says."""
    cuda = """__device__ int count;
__global__ void set_kernel() { count = 50; }
__global__ void add_kernel(const float* a, const float* b, volatile float* out, int n) {
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)
        for (int j = 0; j <= count; ++j) out[i] = a[i] + b[i];
}"""
    python = f"""from autograder import kernels
def vector_add(a, b, out):
    kernels.set_kernel((1,), (1,), ())
    kernels.add_kernel(({blocks},), (256,), (a, b, out, a.numel()))"""
    known = {"exercise": find_exercise("vector_add"), "answer": Answer(cuda=cuda, python=python)}
    verdict = judge.speed(Verdict(**known, device="sim", device_name="simulator", seed=0))
    assert (verdict.marks, verdict.failure and verdict.failure.finding.kind) == (0, "unsupported" if waits else None)


def test_this_host_estimates_a_reference_as_it_was_recorded(speed_of):
    shapes = speed_of("nvfp4_gemv").estimated.shapes
    assert [shape.seconds for shape in shapes] == load_recording("nvfp4_gemv").estimate["seconds"]


def test_every_timed_exercise_has_an_estimate_from_the_present_model():
    timed = [name for name, exercise in all_exercises().items() if exercise.is_timed]
    assert {load_recording(name).estimate["model"] for name in timed} == {VERSION}


@pytest.mark.parametrize(("attainment", "share"), [(1.001 / (1 + ALLOWANCE), 1), (0.75, 0.5), (0.5, 0)])
def test_the_models_error_counts_in_the_students_favour(speed_of, attainment, share):
    timing = speed_of("vector_add").estimated
    assert replace(timing, speed=attainment * timing.target).share == pytest.approx(share)


def test_the_report_tells_estimates_from_measurements(speed_of):
    text = as_text(speed_report(speed_of("vector_add")))
    assert "µs on an H100 (estimated)" in text and "a bare copy takes 268 µs (measured)" in text
    assert "limited by DRAM" in text and "% of the time: DRAM" in text


def test_the_report_gives_the_change_since_the_last_attempt(speed_of):
    verdict = speed_of("vector_add")
    before = Attempt(2 * verdict.estimated.seconds, is_estimated=True)
    assert "2.00 times as fast as your last attempt" in as_text(speed_report(verdict, before))


def test_a_tier_says_that_it_is_by_estimate(speed_of):
    assert "That is gold, by estimate." in as_text(speed_report(speed_of("nvfp4_gemv")))


def test_the_json_has_a_labs_geometric_mean(speed_of):
    verdict = speed_of("nvfp4_gemv")
    first, second, third = (shape.seconds for shape in verdict.estimated.shapes)
    seconds = pytest.approx((first * second * third) ** (1 / 3), rel=1e-3)
    expected = {"seconds": seconds, "card": "H100", "limited_by": "DRAM"}
    assert as_data(verdict.correctness, verdict)["speed"]["estimate"] == expected


def test_another_cards_bound_gives_no_marks(speed_of):
    verdict = speed_of("vector_add", "a100")
    assert "on an A100 (a rough bound)" in as_text(speed_report(verdict))
    assert verdict.share == verdict.estimated.share == 1
