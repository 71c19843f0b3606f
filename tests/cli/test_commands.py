"""The commands, as a user runs them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import autograder
from autograder.progress.working_copy import copy_missing


def run(*arguments, cwd=None, env=None):
    command = [sys.executable, "-P", "-m", "autograder", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)


def test_list_json():
    rows = json.loads(run("list", "--json").stdout)
    assert {"id": "vector_add", "week": 1, "notebook": "day03_vector_add", "language": "cuda"} in rows
    assert sum(row["week"] == 1 for row in rows) == 18


def test_check_json_names_the_finding_and_its_line(course, tmp_path):
    answer = course.solution("vector_add_one_each")
    (tmp_path / "my answer.py").write_text(answer.python)
    (tmp_path / "my answer.cu").write_text(answer.cuda.replace("if (i < n) ", ""))
    done = run("check", "vector_add", tmp_path / "my answer.py", "--device", "sim", "--json")
    data = json.loads(done.stdout)
    assert (done.returncode, data["passed"], data["device"]) == (1, False, "sim")
    assert [(finding["kind"], finding["line"]) for finding in data["findings"]] == [("out_of_bounds", 4)]


@pytest.mark.parametrize("exercise_id", ["vector_add", "roofline"])
def test_a_student_can_check_a_file_saved_on_windows_with_no_solutions_near(
    course, student_copy, tmp_path, exercise_id
):
    for path in course.solutions.glob(f"week1/{exercise_id}.*"):
        (tmp_path / path.name).write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    env = {"PYTHONPATH": os.pathsep.join([str(student_copy), os.environ.get("PYTHONPATH", "")])}
    done = run("check", exercise_id, f"{exercise_id}.py", cwd=tmp_path, env=env)
    assert done.returncode == 0 and "passed all" in done.stdout
    assert "no reference solution" in run("check", exercise_id, cwd=tmp_path, env=env).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check", "vector_ad"], "Did you mean vector_add?"),
        (["check", "vector_add", "alone.py"], "its kernels go in"),
        (["check", "vector_add", "kernel.cu"], "needs its launcher"),
        (["check", "roofline", "utf16.py"], "not UTF-8"),
        (["bench", "roofline"], "no timed shape"),
        (["bench"], "no usable GPU"),
        (["init", "."], "not an empty folder"),
    ],
)
def test_a_bad_request_gets_a_message_and_status_2(tmp_path, arguments, words):
    (tmp_path / "alone.py").touch()
    (tmp_path / "kernel.cu").touch()
    (tmp_path / "utf16.py").write_text("x = 1", encoding="utf-16")
    done = run(*arguments, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_doctor_runs_both_languages():
    done = run("doctor")
    assert done.returncode == 0 and "ok    Triton on the simulator" in done.stdout


@pytest.mark.slow
def test_init_makes_a_course_that_is_fresh_and_has_a_gradebook(tmp_path):
    assert run("init", tmp_path / "my course").returncode == 0
    assert (tmp_path / "my course/gradebook.db").exists()
    assert run("build", "--check", cwd=tmp_path / "my course/source").returncode == 0


def test_the_working_copy_is_never_overwritten(course, tmp_path):
    first, second, *_ = copy_missing(course, tmp_path)
    first.write_text("my work")
    second.unlink()
    assert copy_missing(course, tmp_path) == [second]
    assert first.read_text() == "my work"


def test_simulate_works_in_place_and_counts_by_line():
    source = """__global__ void gather(const float* x, float* out) {
        __shared__ float staged[64];
        staged[2 * threadIdx.x] = x[8 * threadIdx.x];
        __syncthreads();
        out[threadIdx.x] = staged[62 - 2 * threadIdx.x];
    }"""
    x, out = np.arange(256, dtype=np.float32), np.zeros((32, 2), np.float32)[:, 0]
    counts = autograder.simulate(source, "gather", (1,), (32,), (x, out))
    assert out.tolist() == x[::8][::-1].tolist()
    assert (counts.global_load_sectors, counts.global_store_sectors, counts.shared_bank_conflicts) == (32, 4, 2)
    assert (counts.lines[3].global_load_sectors, counts.lines[5].shared_bank_conflicts) == (32, 1)
