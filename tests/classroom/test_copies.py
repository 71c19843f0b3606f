"""`class copies` finds disguised answers, and leaves out what honest answers share."""

import contextlib
import json
import random
import runpy
import shutil

import pytest
from term_files import ESSAY, assigned_template, copied, reference

from autograder.answer import Answer
from autograder.classroom.copies.matching import Work, alike, likeness
from autograder.classroom.copies.search import given_in, texts_of
from autograder.course import Course, CourseError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("term")]
DISGUISES = runpy.run_path(str(Course.shipped().root / "benchmarks/disguises.py"))["DISGUISES"]
LAB = '[lab]\nnotebooks = ["day06"]\nexercises = ["fix_the_race", "dot_reduction"]'
OWN = Answer(
    cuda="""
__global__ void dot(const float* a, const float* b, float* out, int n) {
    __shared__ float sums[32];  // of each warp, when n < 1 << 31
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = 0.0f;
    for (long i = (long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (long)gridDim.x * blockDim.x)
        sum += a[i] * b[i];
    for (int mask = 1; mask < 32; mask <<= 1) sum += __shfl_xor_sync(~0u, sum, mask);
    if (lane == 0) sums[warp] = sum;
    __syncthreads();
    if (warp != 0) return;
    sum = lane < blockDim.x / 32 ? sums[lane] : 0.0f;
    for (int mask = 16; mask >= 1; mask /= 2) sum = __shfl_xor_sync(~0u, sum, mask) + sum;
    if (lane == 0) atomicAdd(out, sum);
}""",
    python="""from autograder import kernels
def dot_reduction(a, b, out):
    out.zero_()
    kernels.dot((min(len(a) // 1024 + 1, 264),), (1024,), (a, b, out, len(a)))""",
)


def disguised(answer, how):
    return DISGUISES[how](answer, random.Random(0))


def work(answer):
    return Work.of(texts_of(answer), set())


def pairs(term, *arguments):
    return {tuple(each["students"]): each for each in json.loads(term.run("copies", *arguments, "--json"))}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    term = copied(assigned_template(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("copies") / "course")
    with contextlib.chdir(term.root):
        term.assign(LAB)
        answers = {
            "own_design": OWN,
            "reworded_copy": disguised(OWN, "all five, and reworded"),
            "renamed_reference": disguised(reference("dot_reduction"), "renamed"),
        }
        for student, answer in answers.items():
            term.hand_in(student, "lab", term.answered("lab", dot_reduction=answer))
        for student in ("untouched", "untouched_too"):
            term.hand_in(student, "lab", {"day06.ipynb": json.dumps(term.released("lab"))})
        yield term


@pytest.mark.parametrize("how", ["renamed", "reformatted", "commented", "reordered", "dead code", "all five"])
@pytest.mark.parametrize("name", ["gemm_tiled", "gemm_triton"])
def test_a_disguise_leaves_the_text_alike(name, how):
    assert likeness(work(reference(name)), work(disguised(reference(name), how))).text >= 0.9


def test_the_quick_comparison_of_every_two_finds_the_one_copy():
    answers = [*map(reference, ("gemm_tiled", "dot_reduction", "transpose_padded", "gemm_fp16")), OWN]
    works = [*map(work, answers), work(disguised(answers[3], "all five"))]
    assert [found.works for found in alike(works, 0.8)[0]] == [(works[3], works[5])]


def test_only_the_copies_are_listed_and_no_stub_or_short_answer(lab):
    found = pairs(lab, "lab")
    assert {each["exercise"] for each in found.values()} == {"dot_reduction"}
    assert {first for first, second in found if second.startswith("reference:")} == {"renamed_reference"}
    assert [pair for pair in found if not pair[1].startswith("reference:")] == [("own_design", "reworded_copy")]


def test_compiled_code_sees_through_a_rewording(lab):
    match = pairs(lab, "lab")["own_design", "reworded_copy"]
    assert match["text"] < match["compiled"] == 1


def test_an_earlier_term_is_searched_under_any_assignments_name(lab, tmp_path):
    for student in ("own_design", "reworded_copy"):
        shutil.copytree(lab.root / "submitted" / student / "lab", tmp_path / "spring/submitted" / student / "week1")
    found = pairs(lab, "lab", "--text-only", "--earlier", tmp_path / "spring")
    assert found["own_design", "earlier:spring/own_design"]["text"] == 1
    assert not [pair for pair in found if pair[0].startswith("earlier:")]


def test_a_folder_with_no_earlier_work_is_refused(lab, tmp_path):
    with pytest.raises(CourseError, match="has no folder of a student's with a notebook of lab"):
        lab.run("copies", "lab", "--text-only", "--earlier", tmp_path)


def test_the_page_shows_a_pair_side_by_side_as_text(lab):
    lab.run("copies", "lab")
    lab.run("page", "lab")
    page = (lab.root / "lab-class.html").read_text()
    assert "<b>own_design and reworded_copy</b>" in page
    assert "<mark>    if (lane == 0) sums[warp] = sum;</mark>" in page
    assert "when n &lt; 1 &lt;&lt; 31" in page


def test_a_renamed_copy_is_highlighted_in_every_line_but_the_stubs(lab):
    given, stub = given_in(lab.released("lab")), ["from autograder import kernels"]
    original, copy = (Work.of(texts_of(each), given, stub) for each in (OWN, disguised(OWN, "renamed")))
    assert [line for line, is_shared in original.listing(copy) if not is_shared] == ["}", *stub]


def test_thirty_identical_written_answers_are_all_listed(tmp_path, tmp_path_factory):
    term = copied(assigned_template(tmp_path_factory.getbasetemp()), tmp_path / "course")
    with contextlib.chdir(term.root):
        files = term.answered("hw1", ESSAY)
        for number in range(30):
            term.hand_in(f"identical{number}", "hw1", files)
        assert len(pairs(term, "hw1", "--text-only")) == 30 * 29 // 2
