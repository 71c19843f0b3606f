"""`kernel-course profile`, and the recorded Nsight Compute reports."""

import runpy
import shutil
import subprocess
import sys

import pytest

from autograder.cli.profile import answers_named
from autograder.course import Course, CourseError
from autograder.results.profiles import number, parse_raw, parse_sections, recorded_profile, stalls_in
from course.week2.day14_profiling import figures as day14

NOTEBOOK = "week2/day14_profiling.ipynb"
RECORDED = list(Course.shipped().lessons.glob("**/recorded/profiles/*.json"))
COMMAND = (sys.executable, "-m", "autograder", "profile")
DETAILS = """==PROF== Connected to process 1
"ID","Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Description"
"0","Launch Statistics","Grid Size","","56",
"0","Launch Statistics","Threads","thread","7,168",
"0","LaunchStats","","","","LaunchConfiguration","Too few blocks, by far."
"1","Occupancy","Achieved Occupancy","%","6.25",
"""
RAW = """"ID","gpu__time_duration.sum","smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio"
"","ns","inst"
"0","1,234,500","2.5"
"""


def test_an_answer_comes_from_the_reference_a_file_or_a_notebook(course):
    rung = course.solution_path("vector_add_one_each")
    words = ["vector_add", "vector_add", str(rung), "nvfp4_gemv_naive", str(course.root / "source" / NOTEBOOK)]
    reference, from_file, from_notebook = (answer for _, _, answer in answers_named(words))
    assert (reference, from_file) == (course.solution("vector_add"), course.solution(rung.stem))
    assert from_notebook.fingerprint() == course.solution("nvfp4_gemv_naive").fingerprint()


def test_a_size_changes_the_shape_of_the_exercise_before_it():
    shapes = [case.shape for _, case, _ in answers_named(["q4k_gemv", "n=8", "k=256", "q4k_gemv"])]
    assert shapes == ["m = 7168, k = 256, n = 8", "m = 7168, k = 16384, n = 1"]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["bandwidth_report"], "no timed shape"),
        (["fix_the_kernel"], "no timed shape"),
        (["q4k_gemv", "n=0"], "not a whole number from 1 up"),
        (["q4k_gemv", "n=2.5"], "not a whole number from 1 up"),
        (["q4k_gemv", "rows=8"], "one of the sizes m = 7168"),
        (["q4k_gemv", "n=8", "m=8000"], "more than 8 times"),
        (["vector_add", "{tmp}/mine.txt"], "one .py, .cu or .ipynb file"),
        (["vector_add", "{tmp}/mine.py"], "its kernels go in"),
        (["vector_add_triton", "{tmp}/latin.py"], "not UTF-8"),
        (["vector_add", "{tmp}/text.ipynb"], "not a whole notebook"),
        (["vector_add", "{tmp}/list.ipynb"], "not a whole notebook"),
        (["vector_add", "{root}/source/" + NOTEBOOK], "holds no answer"),
        (["nvfp4_gemv_naive", "{root}/release/" + NOTEBOOK], "holds no answer"),
    ],
)
def test_what_cannot_be_profiled_is_refused(course, tmp_path, words, says):
    for name, data in {"mine.py": b"pass", "latin.py": b"# \xe9", "text.ipynb": b"hello", "list.ipynb": b"[]"}.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(CourseError, match=says):
        list(answers_named([word.format(tmp=tmp_path, root=course.root) for word in words]))


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run([*COMMAND, "vector_add"], capture_output=True, text=True)
    assert done.returncode == 2 and "no usable GPU" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(shutil.which("ncu") is None, reason="needs Nsight Compute")
def test_under_nsight_compute_only_the_answers_kernel_is_seen(gpu, course):
    ncu = ("ncu", "--target-processes", "all", "--clock-control", "none", "--section", "LaunchStats")
    words = ("nvfp4_gemv_naive", course.root / "source" / NOTEBOOK)
    done = subprocess.run([*ncu, *COMMAND, *words], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Section: Launch Statistics") == 1 and "ran nvfp4_gemv_naive_kernel" in done.stdout


def test_a_note_joins_the_section_above_it():
    first, second = parse_sections(DETAILS)
    assert first["Launch Statistics"].rows == {"Grid Size": "56", "Threads": "7,168 thread"}
    assert first["Launch Statistics"].notes == ["Too few blocks, by far."]
    assert list(second) == ["Occupancy"]


def test_the_raw_page_gives_numbers_and_stalls():
    [launch] = parse_raw(RAW)
    assert number(launch["gpu__time_duration.sum"]) == 1_234_500
    assert stalls_in(launch) == {"long_scoreboard": 2.5}


@pytest.mark.parametrize("name", sorted(path.stem for path in RECORDED))
def test_a_recorded_report_is_of_the_present_reference(course, name):
    profile = recorded_profile(name)
    [(_, case, answer)] = answers_named(runpy.run_path(course.root / "tools/record_profiles.py")["REPORTS"][name])
    assert profile.case == case.shape
    assert f" {profile.kernel.removeprefix('void ').partition('<')[0]}(" in answer.cuda


def test_an_unknown_section_lists_those_that_exist():
    with pytest.raises(ValueError, match="Launch Statistics"):
        day14.report("transpose_naive", "Lunch")
