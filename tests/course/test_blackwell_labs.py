"""The labs' Blackwell forms on the simulated cards, and the marks of answers that are written for them."""

import pytest
from proof_files import COURSE, hidden_cases

from autograder.answer import Answer
from autograder.exercises import find_exercise
from autograder.judge.grading_cards import graded_speed
from autograder.judge.judge import Judge
from autograder.judge.kernel_cases import first_failure
from autograder.judge.verdict import Verdict
from autograder.submission.reading import read_answer

pytestmark = pytest.mark.slow

GEMV, DUAL = find_exercise("nvfp4_gemv"), find_exercise("nvfp4_dual_gemm")
ON_EVERY_CARD = ("#if __CUDA_ARCH__ >= 1000", "#if 1")
LOW_CODES = "__nv_cvt_fp4x2_to_halfraw2(uint8_t(low >> 8 * i), __NV_E2M1)"


@pytest.fixture(scope="module")
def simulating():
    with Judge("sim") as judge:
        yield judge


def gemv_with(*edits):
    answer = COURSE.solution(GEMV.id)
    for old, new in edits:
        assert answer.cuda.count(old) == 1
        answer = answer.model_copy(update={"cuda": answer.cuda.replace(old, new)})
    return answer


def as_if_right(judge, answer, lab=GEMV):
    return Verdict(exercise=lab, answer=answer, device="sim", device_name="simulator", seed=0, card=judge.card())


@pytest.mark.parametrize("lab", [GEMV, DUAL], ids=lambda lab: lab.id)
def test_the_reference_earns_every_mark_on_the_b200(simulating, lab):
    with simulating.on_card("b200"):
        verdict = simulating.correctness(lab, COURSE.solution(lab.id), hidden_cases(lab.id))
        assert verdict.failure is None
        assert simulating.speed(verdict).share == 1


@pytest.mark.parametrize("lab", [GEMV, DUAL], ids=lambda lab: lab.id)
def test_the_reference_passes_every_case_on_the_rtx_5090(simulating, lab):
    cases = (*lab.cases, *hidden_cases(lab.id))
    with simulating.on_card("rtx5090"):
        outcome = first_failure(simulating.sandbox, None, simulating.card(), lab, COURSE.solution(lab.id), cases, 0)
    assert outcome == (len(cases), None)


def test_a_dual_gemm_on_pairs_of_blocks_passes_every_case_and_earns_the_speed_marks(simulating):
    lab = find_exercise("nvfp4_dual_gemm_cuda")
    answer, cases = (
        read_answer(lab, COURSE.root / "tests/data/dual_gemm_on_pairs.py"),
        (*lab.cases, *hidden_cases(lab.id)),
    )
    with simulating.on_card("b200"):
        assert first_failure(simulating.sandbox, None, simulating.card(), lab, answer, cases, 0) == (len(cases), None)
        assert simulating.speed(as_if_right(simulating, answer, lab)).share == 1


def test_a_wrong_branch_for_blackwell_fails_there(simulating):
    with simulating.on_card("b200"):
        verdict = simulating.correctness(GEMV, gemv_with(("low >> 8 * i", "low >> 4 * i")))
    assert verdict.failure.finding.kind == "wrong_value"


def test_the_headers_conversion_is_told_of_the_b200_on_an_older_card(simulating):
    speed = simulating.speed(as_if_right(simulating, gemv_with(ON_EVERY_CARD)))
    assert speed.share < 1
    assert 'card="b200"' in speed.note


def test_in_class_the_headers_conversion_gets_the_b200s_speed_marks(simulating):
    speed = graded_speed(simulating, as_if_right(simulating, gemv_with(ON_EVERY_CARD)), None)
    assert (speed.share, speed.correctness.card.name) == (1, "B200")


def test_in_class_a_form_that_is_wrong_on_blackwell_gets_no_marks_from_it(simulating):
    answer = gemv_with(ON_EVERY_CARD, ("low >> 8 * i", "low >> (__CUDA_ARCH__ >= 1000 ? 4 : 8) * i"))
    speed = graded_speed(simulating, as_if_right(simulating, answer), None)
    assert speed.share < 1
    assert "it fails" in speed.note


def test_a_table_in_constant_memory_misses_the_b200s_target(simulating):
    table = "__constant__ __half2_raw TABLE[256];\nconstexpr int MAX_WARPS"
    answer = gemv_with(("constexpr int MAX_WARPS", table), (LOW_CODES, "TABLE[uint8_t(low >> 8 * i)]"))
    with simulating.on_card("b200"):
        assert simulating.speed(as_if_right(simulating, answer)).share < 1


def test_dot_scaled_on_an_h100_is_a_compile_error_at_its_line(simulating):
    python = COURSE.solution(DUAL.id).python.replace("kernels.target.arch in (100, 120)", "True")
    failure = simulating.correctness(DUAL, Answer(python=python)).failure
    assert failure.finding.kind == "compile_error"
    assert "tl.dot_scaled(" in python.split("\n")[failure.finding.line - 1]
    assert failure.finding.advice.startswith("The B200 and RTX 5090 have")


def test_dot_scaled_on_too_few_rows_is_told_what_the_b200_needs(simulating):
    python = COURSE.solution(DUAL.id).python.replace("k, 128, 64, 256", "k, 64, 64, 256")
    with simulating.on_card("b200"):
        finding = simulating.correctness(DUAL, Answer(python=python)).failure.finding
    assert "tl.dot_scaled(" in python.split("\n")[finding.line - 1]
    assert "at least 128 rows" in finding.sites[0].note


def test_an_answer_with_no_baseline_is_marked_by_its_counts_and_never_timed(simulating):
    lab = find_exercise("gemm_blackwell")
    with simulating.on_card("b200"):
        speed = simulating.speed(as_if_right(simulating, COURSE.solution(lab.id), lab))
    assert (speed.share, speed.timing, speed.estimated, speed.bound) == (1, None, None, None)
