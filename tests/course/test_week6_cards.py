"""A GPU that lacks a lesson's instructions hands it to the simulator, and its owner is told."""

from unittest.mock import Mock

import pytest
from proof_files import stub

from autograder.exercises import find_exercise
from autograder.judge.bench import card_needed
from autograder.judge.judge import Judge
from autograder.notebook import page
from autograder.notebook.workspace import Workspace
from autograder.plan import Target
from autograder.report.content import correctness_report

ARCHS = {"T4": 75, "RTX 4090": 89, "H100": 90, "B200": 100, "RTX 5090": 120}
RUNS_ON = {"tma_transpose": {"H100", "B200", "RTX 5090"}, "wgmma_tile": {"H100"}}


def gpu(name):
    found = Mock(target=Target(arch=ARCHS[name], sm_count=1, shared_limit=0, simulated=False))
    found.name = name
    return found


@pytest.fixture
def welcome(monkeypatch, capsys):
    def welcome(name, lesson):
        state = Workspace()
        state.judge._installed_gpu = gpu(name)
        monkeypatch.setattr(page, "workspace", lambda: state)
        monkeypatch.setattr(page, "get_ipython", Mock)
        monkeypatch.setattr(page, "serve_kernels", Mock())
        page.setup(lesson)
        return capsys.readouterr().out

    return welcome


@pytest.mark.parametrize("name", ARCHS)
@pytest.mark.parametrize("exercise_id", RUNS_ON)
def test_a_notebook_says_where_it_runs_and_why(welcome, exercise_id, name):
    moved = f"than your {name}. Kernels run on the simulator, on your CPU, which plays the H100"
    expected = f"Kernels run on your {name}" if name in RUNS_ON[exercise_id] else moved
    assert expected in welcome(name, find_exercise(exercise_id).notebook.partition("/")[2])


@pytest.mark.parametrize("name", ["T4", "H100", "RTX 5090"])
def test_a_b200s_notebook_moves_any_other_card(welcome, name):
    moved = f"than your {name}. Kernels run on the simulator, on your CPU, which plays the B200"
    assert moved in welcome(name, "04_tensor_memory")


@pytest.mark.parametrize("exercise_id", RUNS_ON)
def test_only_a_card_that_has_its_instructions_times_an_exercise(exercise_id):
    able = {name for name in ARCHS if not card_needed(find_exercise(exercise_id), gpu(name).target)}
    assert able == RUNS_ON[exercise_id]


def test_a_checks_report_names_the_gpu_that_it_left_idle():
    answer = stub("wgmma_tile")
    with Judge(card="h100") as judge:
        judge._installed_gpu = gpu("RTX 5090")
        verdict = judge.correctness(find_exercise("wgmma_tile"), answer.model_copy(update={"python": "("}))
    assert "simulator (H100) · these kernels are not for your RTX 5090" in correctness_report(verdict).footer
