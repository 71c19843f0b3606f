"""What a check skips or remembers to save time, and that it changes no result."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from small_course import needs_bubblewrap

from autograder.answer import Answer
from autograder.devices.simulator import TARGET, Simulator
from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.exercises.model import output
from autograder.exercises.tolerance import exactly
from autograder.judge import passes
from autograder.judge.large_cases import LargeCases
from autograder.judge.planning import plan_variants
from autograder.judge.trial import Trial
from autograder.planner import assembler
from autograder.planner.protocol import TensorSpec
from autograder.planner.sandbox import Sandbox
from autograder.shared_cache import CACHE_VARIABLE

CALL = [{"out": TensorSpec(shape=(4,), dtype="int32")}]
TRITON = """import triton
import triton.language as tl
@triton.jit
def k(out):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.inline_asm_elementwise("{} $0, $1;", "=r,r", [i], tl.int32, True, 1))
def f(out):
    k[(1,)](out)
"""


def cuda(body, name="f", prelude=""):
    launcher = f"from autograder import kernels\ndef {name}(out):\n    kernels.k((1,), (4,), (out,))"
    return Answer(cuda=f"{prelude}__global__ void k(int* out) {{ int t = threadIdx.x; {body} }}", python=launcher)


class Counted(Simulator):
    runs = 0

    def run(self, plan, memory):
        self.runs += 1
        return super().run(plan, memory)


@pytest.mark.parametrize(
    ("body", "right", "runs", "kind"),
    [
        ("out[t] = t;", [0, 1, 2, 3], 1, None),
        ("out[t] = t - 1;", [-1, 0, 1, 2], 2, None),
        ("if (t) out[t] = t - 1;", [-1, 0, 1, 2], 2, "unwritten_output"),
        ("out[t] += t + 1;", [0, 1, 2, 3], 3, "wrong_value"),
        ("atomicMax(out + t, t);", [0, 1, 2, 3], 2, "unwritten_output"),
    ],
)
def test_a_case_runs_on_a_second_poison_whenever_the_first_could_matter(judge, body, right, runs, kind):
    """The first poison is -1 in an int. A wrong value gets one more run, on zeros, which looks for its cause."""
    exercise = replace(
        find_exercise("vector_add"),
        arguments=lambda draw: {"out": output(4, dtype=np.int32)},
        oracle=lambda: {"out": exactly(np.array(right, np.int32))},
    )
    trial, device = Trial(exercise, case(), [0]), Counted(counting=False)
    failure = trial.run(plan_variants(judge.sandbox, "f", cuda(body), trial, TARGET)[0], device)
    assert (device.runs, failure and failure.finding.kind) == (runs, kind)


@pytest.mark.parametrize(
    ("first", "runs", "kind"),
    [
        ("out[t] = t;", 1, None),
        ("if (t) out[t] = t;", 3, "wrong_value"),
        ("((short*)out)[2 * t] = t;", 3, "wrong_value"),
        ("atomicMax(out + t, t);", 3, "wrong_value"),
    ],
)
def test_scratch_needs_a_second_poison_only_if_a_kernel_reads_the_first(judge, first, runs, kind):
    second = "__global__ void then(int* out, int* s) { int t = threadIdx.x; out[t] = s[t] >> 16 == -1 ? t : s[t]; }"
    launcher = (
        "import torch\nfrom autograder import kernels\ndef f(out):\n    s = torch.empty_like(out)\n"
        "    kernels.k(1, 4, (s,))\n    kernels.then(1, 4, (out, s))"
    )
    exercise = replace(
        find_exercise("vector_add"),
        arguments=lambda draw: {"out": output(4, dtype=np.int32)},
        oracle=lambda: {"out": exactly(np.arange(4, dtype=np.int32))},
    )
    answer = Answer(cuda=cuda(first, prelude=second).cuda, python=launcher)
    trial, device = Trial(exercise, case(), [0]), Counted(counting=False)
    failure = trial.run(plan_variants(judge.sandbox, "f", answer, trial, TARGET)[0], device)
    assert (device.runs, failure and failure.finding.kind) == (runs, kind)


def test_triton_is_checked_by_ptxas_for_the_simulator_and_assembled_only_for_a_card(judge):
    def planned(opcode, target):
        return judge.sandbox.plan(Answer(python=TRITON.format(opcode)), "f", target, CALL)

    assert "ptxas" in planned("nought.b32", TARGET).finding.message.lower()
    simulated, real = (
        planned("not.b32", target).plans[0][0].launches[0].kernel
        for target in (TARGET, TARGET.model_copy(update={"simulated": False}))
    )
    assert assembler.is_well_formed(simulated.ptx, TARGET.arch)
    assert simulated.ptx == real.ptx and simulated.cubin == b"" and real.cubin.startswith(b"\x7fELF")


def test_a_changed_header_of_the_learners_own_is_compiled_again(judge, tmp_path):
    answer = cuda("out[t] = VALUE;", prelude=f'#include "{tmp_path}/own.h"\n')
    for value in (12345, 54321):
        (tmp_path / "own.h").write_text(f"#define VALUE {value}\n")
        assert str(value) in judge.sandbox.plan(answer, "f", TARGET, CALL).plans[0][0].launches[0].kernel.ptx


@pytest.mark.parametrize("confined", [False, pytest.param(True, marks=needs_bubblewrap)])
def test_only_an_unconfined_sandbox_is_told_of_the_shared_cache(confined, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    answer = Answer(python=f"import os\ndef f(): return os.environ[{CACHE_VARIABLE!r}]")
    with closing(Sandbox(confined)) as sandbox:
        assert (str(tmp_path) in sandbox.call(answer, "f", ("os",), [[]]).values[0]) != confined


@pytest.fixture
def large_runs(monkeypatch, tmp_path):
    """The exercises whose large shapes are run, each by a judge that has only the shared cache to remember by."""
    runs = []
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setattr(passes, "_IN_THIS_PROCESS", {})
    monkeypatch.setattr(LargeCases, "first_failure", lambda _: runs.append(1))
    return runs


@pytest.mark.parametrize(
    ("change", "runs"), [("nothing", 1), ("answer", 2), ("exercise", 2), ("engine", 2), ("permissions", 2)]
)
def test_a_pass_of_the_large_shapes_is_kept_until_something_changes(
    judge, course, large_runs, monkeypatch, tmp_path, change, runs
):
    exercise, answer = find_exercise("vector_add"), course.solution("vector_add")
    judge.correctness(exercise, answer)
    passes._IN_THIS_PROCESS.clear()
    if change == "answer":
        answer = answer.model_copy(update={"cuda": "// new\n" + answer.cuda})
    if change == "exercise":
        exercise = replace(exercise, shapes=exercise.shapes * 2)
    if change == "engine":
        monkeypatch.setattr(passes, "_installation", lambda: b"another")
    if change == "permissions":
        tmp_path.chmod(0o777)
    judge.correctness(exercise, answer)
    assert len(large_runs) == runs
