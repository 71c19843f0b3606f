"""What each release's user docs show still works. The docs' own examples are run by the tests of each feature."""

import inspect
import json
from pkgutil import resolve_name
from typing import get_args

import nbformat
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from autograder import simulate
from autograder.classroom.cells import grade_id
from autograder.classroom.execute_tests import ExecuteTests
from autograder.cli import app
from autograder.course import Course
from autograder.findings import Kind

pytestmark = pytest.mark.slow

# Each with the parameters that may be given in order, and after the star those that are given by name.
CALLS = {
    "classroom.config:configure": "c root",
    "devices.simulator:Simulator.count": "self plan patterns",
    "devices.simulator:Simulator.run": "self plan memory",
    "exercises:shipped_exercises": "",
    "exercises.cases:case": "values",
    "exercises.cases:Draw.__call__": "self * dtype family",
    "exercises.cases:Draw.integers": "self low high * dtype",
    "exercises.metrics:Metric": "name measure advice",
    "exercises.metrics:Metric.at_least": "self limit",
    "exercises.metrics:Metric.at_most": "self limit",
    "exercises.mistakes:Explained": "cause text",
    "exercises.mistakes:Mistake": "cause advice gives shows",
    "exercises.model:KernelExercise": """* id notebook marks cases hints mistakes language arguments oracle speed
        min_arch shapes rungs instructions by_hand""",
    "exercises.model:PythonExercise": """* id notebook marks cases hints mistakes arguments oracle compare tolerance
        imports may_raise driver digest referee""",
    "exercises.model:Rung": "solution title * speed techniques advice hints",
    "exercises.model:Speed": "* marks case baseline target techniques beside counted flops further tiers",
    "exercises.model:output": "* dtype",
    "exercises.shapes:parallel": "most large",
    "exercises.shapes:serial": "most large",
    "exercises.shapes:shapes": "* extremes",
    "exercises.tolerance:Expected": "value bound",
    "exercises.tolerance:exactly": "value",
    "exercises.tolerance:rounded": "value roundings",
    "exercises.tolerance:sum_of_products": "a b product",
    "notebook:check": "exercise_id * shape random seed save card",
    "notebook:check_speed": "exercise_id",
    "notebook:climb": "exercise_id rung",
    "notebook:common": "name",
    "notebook:debug": "exercise_id * shape seed card do",
    "notebook:explore": "name",
    "notebook:ladder": "* roofline",
    "notebook:lesson": "name",
    "notebook:measure": "key experiment",
    "notebook:quiz": "address",
    "notebook:setup": "chapter min_arch",
    "notebook:show_header": "name",
    "notebook.hidden:grade": "exercise_id",
    "notebook.hidden:grade_speed": "exercise_id",
    "notebook.solved:solved": "exercise_id",
    "planner.kernels:Kernels.tensor_map": "self tensor box * swizzle fill l2_promotion element",
    "report.plots:bars": "values unit title muted log axes",
    "report.plots:canvas": "height rows cols bare",
    "report.plots:lines": "series x y title log",
    "report.plots:roofline": "points bandwidth peak title axes",
    "submission.ranking:rank": "exercise_id",
    "timing:Library": "name function prepare alternatives",
}
VALUES = """:kernels devices.simulator:TARGET findings:AnswerError notebook:kernels notebook.hidden:case
    timing:BARE_COPY timing:BARE_READ values:Raised exercises.metrics:ATOMICS_PER_MEGABYTE
    exercises.metrics:ATOMICS_PER_THREAD exercises.metrics:BANK_CONFLICTS exercises.metrics:BYTES_PER_BLOCK
    exercises.metrics:LOAD_SECTORS exercises.metrics:STORE_SECTORS exercises.metrics:THREADS
    exercises.metrics:TRAFFIC"""
COMMAND_LINES = """bench vector_add --json --save
build day03 --check
check vector_add answer.py --card b200 --shape n=100 --random 5 --seed 1 --save case.npz
check vector_add answer.py --device sim --json
class accept week1 someone
class assign
class copies week1 --earlier old --least 50 --text-only --json
class drop someone --file students.csv --undo
class due week1 2026-10-07 --section Evening
class due week1 2026-10-07 --zone UTC --penalty 10 --grace 5
class excuse week1 someone --file students.csv --undo
class export week1 --lms canvas --column Week --to grades.csv
class extend week1 someone 2026-10-08 --file dates.csv --encoding cp1252
class feedback week1 --to feedback.zip
class grade week1 --student someone --force --device sim --workers 2 --scheduler address --serial
class grade week1 --tls-ca-file ca.pem --tls-cert cert.pem --tls-key key.pem --no-tls
class gradescope week1 --minutes 20 --to autograder.zip
class handout week1 week2 --to handout.zip
class hub --to jupyterhub_config.py
class import week1 download.zip --drafts
class import week1 download.zip --times times.csv --zone UTC --encoding cp1252
class markers week1 first second --to marks.csv
class marks week1 marks.csv
class page week1 --to page.html
class roster roster.csv --drop-absent
class roster roster.csv --encoding cp1252
class slips 3 someone --file students.csv
class status --section Evening
class status week1
debug vector_add answer.py --card h100 --shape n=100 --seed 1 --do step
demo --device sim --folder demo --week 2
doctor
grade 1 --folder work --device sim
init course
install class
list --json
new exercise clamp_list --lesson clamping --language python
new lesson clamping --week 8 --title Clamping --exercise clamp --language cuda
profile vector_add answer.py n=100
prove vector_add --device sim
site --build site --port 8800 --no-browser
solution vector_add
start --folder work --port 8888 --no-browser --ip 0.0.0.0
status --folder work --all --json
submission vector_add answer.py --output entry.py --gpu H100 --device sim
update --folder work
validate notebook.ipynb"""
FINDINGS = """assertion barrier_divergence compile_error deadlock device_fault launch_error misaligned modified_input
    no_launch not_attempted out_of_bounds overflow python_error race timeout unsupported unwritten_output
    unwritten_shared wrong_value"""
COUNTERS = """instructions global_load_requests global_load_sectors global_load_bytes global_load_accesses
    global_store_requests global_store_sectors global_store_cache_lines global_store_bytes global_atomics
    shared_load_requests shared_load_bytes shared_store_requests shared_atomics shared_bank_conflicts multiply_adds
    tensor_core_instructions overlapped_copy_bytes shuffles barriers divergent_branches lines requests complete"""


def named(name):
    return resolve_name(f"autograder.{name}".replace(".:", ":"))


@pytest.mark.parametrize("name", CALLS)
def test_a_call_takes_the_same_arguments(name):
    ordered, _, by_name = (part.split() for part in CALLS[name].partition("*"))
    given = inspect.signature(named(name)).bind(*ordered, **{each: each for each in by_name}).arguments
    assert given == {each: each for each in (*ordered, *by_name)}


@pytest.mark.parametrize("name", VALUES.split())
def test_a_name_is_where_it_was(name):
    assert named(name) is not None


@pytest.mark.parametrize("line", COMMAND_LINES.splitlines())
def test_a_command_line_is_still_understood(line):
    command, words = typer.main.get_command(app), line.split()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    _, left_over, _ = command.make_parser(command.context_class(command)).parse_args(words)
    assert left_over == []


def test_the_kinds_of_finding_and_the_settings_are_kept():
    assert set(FINDINGS.split()) <= set(get_args(Kind))
    assert {"confine", "device", "seed", "timeout"} <= ExecuteTests.class_own_traits(config=True).keys()


def test_simulate_runs_a_kernel_and_returns_its_counters():
    x = np.ones(32, np.float32)
    source = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }"
    counters = simulate(source=source, name="twice", grid=(1,), block=(32,), args=(x,), shared_mem=0)
    assert x.tolist() == [2] * 32
    assert [name for name in COUNTERS.split() if not hasattr(counters, name)] == []


def test_every_notebook_keeps_its_name_its_graded_cells_and_their_magics(first_course, course):
    def graded(path):
        cells = filter(grade_id, nbformat.read(path, as_version=4).cells)
        return {(grade_id(cell), cell.source.partition("\n")[0] * cell.source.startswith("%%")) for cell in cells}

    for old in Course(first_course).notebooks("release"):
        assert graded(old) <= graded(course.root / old.relative_to(first_course)), old.name


def test_json_keeps_its_keys(tmp_path):
    def printed(*arguments):
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)

    (tmp_path / "wrong.py").write_text("def roofline(*_): return 0")
    check, status = printed("check", "roofline", tmp_path / "wrong.py"), printed("status", "--folder", tmp_path)
    assert check.keys() >= {"id", "passed", "device", "device_name", "seed", "findings"}
    assert check["findings"][0].keys() >= {"kind", "line", "message", "case", "cause", "advice", "sites"}
    assert status.keys() >= {"exercises", "next"} and status["exercises"][0].keys() >= {"id", "state", "passed", "best"}
    assert printed("list")[0].keys() >= {"id", "week", "notebook", "language"}
