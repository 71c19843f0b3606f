"""Nothing that students are handed is an answer: no function of the checker, and no worked example."""

import ast
import itertools
import os
import re
import subprocess
import sys

import handout_calls
import pytest
from proof_files import COURSE

from autograder.answer import Answer, cell_body
from autograder.authoring.leaks import fingerprints, solution_texts, solutions_held
from autograder.classroom.regions import solutions_in
from autograder.devices.simulator import TARGET, Simulator
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.trial import Trial

pytestmark = pytest.mark.slow

PLANTED = """import numpy as np
def in_blocks(plain):
    padded = np.pad(plain, ((0, 0), (0, -plain.shape[1] % 128), (0, 0)))
    return padded.reshape(len(plain), -1, 4, 32, plain.shape[2] // 4, 4).transpose(0, 1, 4, 3, 2, 5)
"""
KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(([^)]*)\)")
DRIVEN = [exercise.id for exercise in all_exercises().values() if getattr(exercise, "driver", "")]


def parameters(python, name):
    [function] = [node for node in ast.parse(python).body if getattr(node, "name", "") == name]
    return [argument.arg for argument in function.args.args]


def test_no_function_of_the_handout_answers_a_python_exercise(tmp_path):
    (tmp_path / "planted.py").write_text(PLANTED)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "MPLBACKEND": "agg"}
    command = [sys.executable, handout_calls.__file__, "planted"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["nvfp4_scale_layout: planted.in_blocks"], done.stderr


def test_the_oracle_of_the_tested_kernel_needs_a_library_that_the_tests_lack():
    needed = handout_calls.libraries_of(find_exercise("nvfp4_gemv_edges").oracle)
    assert needed - set(find_exercise("write_the_tests").imports)


@pytest.mark.parametrize("exercise_id", DRIVEN)
def test_no_worked_example_answers_a_driven_exercise(judge, exercise_id):
    exercise = find_exercise(exercise_id)
    nodes = [*handout_calls.definitions(COURSE.root / "release" / f"{exercise.notebook}.ipynb")]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    offered = [line for line in imports if line.split()[1].partition(".")[0] in (*exercise.imports, "collections")]
    defined = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    copied = "\n".join([*offered, *(ast.unparse(node) for node in defined if not node.decorator_list)])
    count = len(parameters(COURSE.solution(exercise_id).python, exercise_id))
    names = [node.name for node in defined if isinstance(node, ast.ClassDef) or len(node.args.args) >= count]
    answers = {name: Answer(python=f"{copied}\n{exercise_id} = {name}") for name in names}
    assert [name for name, answer in answers.items() if judge.correctness(exercise, answer).passed] == []


def worked_kernels(path):
    """Each launcher among a notebook's worked examples, by name, with its CUDA C++."""
    cells = {}
    for text in handout_calls.worked_examples(path):
        if text.startswith(("%%cuda", "%%launcher", "%%triton")):
            magic, name = text.split()[:2]
            cells.setdefault(name, {})["cuda" if magic == "%%cuda" else "python"] = cell_body(text)
    return {name: Answer(**parts) for name, parts in cells.items() if f"def {name}(" in parts.get("python", "")}


def solves(judge, exercise, name, answer):
    """Whether the launcher is right on each visible case. Nothing is diagnosed, which would take seconds."""
    for case in sorted(exercise.cases, key=lambda case: case.weight):
        trial = Trial(exercise, case, [0])
        reply = judge.sandbox.plan(answer, name, TARGET, [trial.call])
        if reply.finding or trial.run(reply.plans[0][0], Simulator(counting=False)):
            return False
    return True


def exercises_solved_by(judge, name, answer):
    count = len(parameters(answer.python, name))
    kernels = [exercise for exercise in all_exercises().values() if exercise.language != "python"]
    fitting = [each for each in kernels if len(parameters(COURSE.solution(each.id).python, each.id)) == count]
    return [exercise.id for exercise in fitting if solves(judge, exercise, name, answer)]


@pytest.mark.parametrize("path", COURSE.notebooks("release"), ids=lambda path: path.stem)
def test_no_worked_kernel_answers_an_exercise(judge, path):
    found = {name: exercises_solved_by(judge, name, answer) for name, answer in worked_kernels(path).items()}
    assert {name: solved for name, solved in found.items() if solved} == {}


def pasted_into_exercises(cuda):
    """Each kernel of the text under the name and the launcher of each reference kernel with like parameters."""

    def pointers(declared):
        return ["*" in parameter for parameter in declared.split(",")]

    for exercise in all_exercises().values():
        reference = COURSE.solution(exercise.id)
        for (name, declared), (wanted, like) in itertools.product(KERNEL.findall(cuda), KERNEL.findall(reference.cuda)):
            if pointers(declared) == pointers(like):
                yield exercise, Answer(python=reference.python, cuda=cuda.replace(f"{name}(", f"{wanted}("))


@pytest.mark.parametrize("path", COURSE.notebooks("release"), ids=lambda path: path.stem)
def test_no_worked_kernel_answers_an_exercise_under_that_exercises_launcher(judge, path):
    texts = [cell_body(text) for text in handout_calls.worked_examples(path) if text.startswith("%%cuda")]
    pasted = [pair for text in texts for pair in pasted_into_exercises(text)]
    assert [exercise.id for exercise, answer in pasted if solves(judge, exercise, exercise.id, answer)] == []


def test_the_search_knows_a_kernel_that_is_an_answer(judge):
    assert "transpose_naive" in exercises_solved_by(judge, "transpose_tiled", COURSE.solution("transpose_tiled"))


def test_every_solution_is_found_in_a_text_however_short_it_is():
    texts = solution_texts(COURSE)
    marks = fingerprints(texts)
    regions = {file: solutions_in(text) for file, text in texts.items() if solutions_in(text)}
    assert [file for file, own in regions.items() if file not in solutions_held("\nx\n".join(own), marks)] == []


def test_floor_division_is_no_comment():
    marks = fingerprints({"half.py": "# BEGIN SOLUTION\nreturn n // 2\n# END SOLUTION"})
    assert solutions_held("return n // 3", marks) == []
    assert solutions_held("    return n // 2  # rounds down", marks) == ["half.py"]


def test_one_short_region_of_several_is_no_leak():
    marks = fingerprints(
        {"two.cu": "// BEGIN SOLUTION\ni = 0;\n// END SOLUTION\n// BEGIN SOLUTION\nj = 1;\n// END SOLUTION"}
    )
    assert solutions_held("i = 0;", marks) == []
    assert solutions_held("j = 1; k = 2; i = 0;", marks) == ["two.cu"]
