"""The simulated card: choosing it, playing a GPU, and never marking an answer down for what it lacks."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from autograder import simulate
from autograder.answer import Answer
from autograder.cards import CARDS, SIMULATED_ARCHS, Card, card_named, card_of
from autograder.cli import app
from autograder.devices.simulator import Simulator
from autograder.exercises import find_exercise
from autograder.findings import AnswerError
from autograder.judge import speed
from autograder.judge.grading_cards import graded_correctness
from autograder.judge.judge import Judge
from autograder.judge.verdict import Timing, Verdict
from autograder.notebook import checks, current, hidden, page
from autograder.notebook.workspace import Workspace
from autograder.plan import Target
from autograder.planner.protocol import describe

ADD = find_exercise("vector_add")
MUCH_SHARED = 200 << 10
WGMMA_FENCE = 'asm volatile("wgmma.fence.sync.aligned;");'
REAL_H200 = Target(arch=90, sm_count=132, shared_limit=227 << 10, simulated=False)


def adding(statement="", options="", before=""):
    """A right answer to vector_add, with one more statement on line 3 of its kernel."""
    return Answer(
        cuda=f"""__global__ void add(const float* a, const float* b, float* out, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {statement}
    if (i < n) out[i] = a[i] + b[i];
}}""",
        python=f"""from autograder import kernels
def vector_add(a, b, out):
    n = a.numel()
    {before}
    kernels.add((n + 255) // 256, 256, (a, b, out, n){options})
""",
    )


# It has one block on an SM, so that block must be large and its loads wide.
FAST_WITH_MUCH_SHARED = Answer(
    cuda="""__global__ void add(const float* a, const float* b, float* out, int n) {
    int first = blockIdx.x * 1024 + threadIdx.x;
    for (int i = first; i < n / 4; i += gridDim.x * 1024) {
        float4 x = ((const float4*)a)[i], y = ((const float4*)b)[i];
        ((float4*)out)[i] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
    }
    if (first < n % 4) out[n - 1 - first] = a[n - 1 - first] + b[n - 1 - first];
}""",
    python=f"""from autograder import kernels
def vector_add(a, b, out):
    n = a.numel()
    kernels.add(min(kernels.target.sm_count, n // 4096 + 1), 1024, (a, b, out, n), shared_mem={MUCH_SHARED})
""",
)


def in_triton(statement):
    return Answer(
        python=f"""import triton
import triton.language as tl
@triton.jit
def add(a, out):
    x = tl.load(a + tl.arange(0, 1))
    {statement}
    tl.store(out + tl.arange(0, 1), x)
def vector_add_triton(a, b, out):
    add[(1,)](a, out)
"""
    )


@pytest.fixture(scope="module")
def simulating():
    with Judge("sim") as judge:
        yield judge


@pytest.fixture
def a100(simulating):
    with simulating.on_card("a100"):
        yield simulating


@pytest.fixture
def notebook(a100, monkeypatch):
    state = Workspace()
    state.judge = a100
    for module in (checks, current, hidden, page):
        monkeypatch.setattr(module, "workspace", lambda: state)
    for module in (checks, hidden):
        monkeypatch.setattr(module, "note", Mock())
    return state


def beside(target, card=None):
    judge = Judge(card=card)
    judge._installed_gpu = Mock(target=target)
    judge._installed_gpu.name = "mock"
    return judge


def test_a_cards_name_is_read_in_either_case():
    assert card_named(" H100 ") is CARDS["h100"]


def test_an_unknown_card_is_told_the_choices():
    with pytest.raises(ValueError, match="a100, h100"):
        card_named("v100")


@pytest.mark.parametrize("arch", [75, 80, 86, 89, 90, 100, 120])
def test_a_gpu_is_played_with_an_architecture_that_the_simulator_has(arch):
    played = card_of("card", REAL_H200.model_copy(update={"arch": arch})).arch
    assert played in SIMULATED_ARCHS
    assert played == arch or arch not in SIMULATED_ARCHS


def test_beside_a_gpu_the_simulator_has_its_sms_and_shared_memory():
    card = beside(Target(arch=89, sm_count=58, shared_limit=99 << 10, simulated=False)).card(ADD)
    assert (card.sm_count, card.shared_limit) == (58, 99 << 10)


@pytest.mark.parametrize(("card", "uses_gpu"), [(None, True), ("h100", True), ("a100", False)])
def test_a_chosen_card_stands_in_for_a_gpu_of_another_architecture(card, uses_gpu):
    assert (beside(REAL_H200, card).gpu is not None) == uses_gpu


def test_simulate_runs_on_the_chosen_card():
    out = np.zeros(1, np.int32)
    simulate("__global__ void k(int* out) { *out = __CUDA_ARCH__; }", "k", 1, 1, (out,), MUCH_SHARED, card="h100")
    assert out[0] == 900


def test_simulate_names_the_card_with_enough_shared_memory():
    with pytest.raises(AnswerError, match='card="h100"'):
        simulate("__global__ void k() {}", "k", 1, 1, (), MUCH_SHARED, card="a100")


def test_simulate_names_the_cards_that_have_an_instruction():
    source = "__global__ void k(float2* x) { *x = __fadd2_rn(x[0], x[1]); }"
    with pytest.raises(AnswerError, match="The B200 and RTX 5090 have"):
        simulate(source, "k", 1, 1, (np.zeros(4, np.float32),))


@pytest.mark.parametrize("card", ["h100", "b200", "rtx5090"])
def test_from_hopper_on_an_array_of_fixed_size_may_exceed_48_kb(card):
    source = "__global__ void k(int* out) { __shared__ volatile int s[20000]; s[19999] = 7; *out = s[19999]; }"
    out = np.zeros(1, np.int32)
    simulate(source, "k", 1, 1, (out,), card=card)
    assert out[0] == 7


def test_the_command_takes_its_card_through_every_stage(tmp_path):
    answer = adding(options=f", shared_mem={MUCH_SHARED}", before="assert kernels.target.sm_count == 132")
    (tmp_path / "mine.cu").write_text(answer.cuda)
    (tmp_path / "mine.py").write_text(answer.python)
    line = ["check", "vector_add", str(tmp_path / "mine.py"), "--card", "h100", "--device", "sim", "--json"]
    data = json.loads(CliRunner().invoke(app, line).stdout)
    assert (data["passed"], data["simulated_card"]) == (True, "H100")
    assert data["speed"]["estimate"]["card"] == "H100"


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("vector_add", adding(options=f", shared_mem={MUCH_SHARED}")),
        ("vector_add", adding(options=f", shared_mem={MUCH_SHARED} * (n > 10**7)")),
        ("vector_add", adding("__shared__ volatile char s[8192]; s[threadIdx.x] = 1;", f", shared_mem={160 << 10}")),
        ("vector_add", adding(WGMMA_FENCE)),
        ("vector_add", adding(before="assert kernels.target.arch == 90")),
        ("vector_add_triton", in_triton("x = x.to(tl.float8e4nv).to(tl.float32)")),
    ],
    ids=["shared", "shared on large shapes", "static and dynamic", "wgmma", "assert", "fp8"],
)
def test_an_answer_that_needs_another_card_is_told_which(a100, name, answer):
    assert a100.correctness(find_exercise(name), answer).failure.finding.advice.count("--card h100") == 1


@pytest.mark.parametrize(
    "answer", [adding(options=f", shared_mem={300 << 10}"), adding("nonsense;"), adding(before="nonsense")]
)
def test_what_no_card_accepts_names_no_card(a100, answer):
    failure = a100.correctness(ADD, answer).failure
    assert failure.needs_card is None
    assert "card" not in failure.finding.advice


def test_in_class_an_answer_is_judged_on_the_card_that_it_needs(notebook):
    notebook.answers["vector_add"] = FAST_WITH_MUCH_SHARED
    assert hidden.grade("vector_add") == ADD.marks
    assert hidden.grade_speed("vector_add") > 0


def test_in_class_the_other_card_still_finds_a_wrong_answer(notebook):
    notebook.answers["vector_add"] = adding("if (i == 2) return;", f", shared_mem={MUCH_SHARED}")
    assert hidden.grade("vector_add") == 0


@pytest.mark.parametrize(
    ("answer", "card"),
    [
        (adding('asm volatile("tcgen05.fence::before_thread_sync;");'), "b200"),
        (adding(before="assert kernels.target.arch == 80"), "a100"),
        (adding(WGMMA_FENCE + '\nasm volatile("cp.async.commit;");'), None),
        (adding(WGMMA_FENCE, ", shared_mem=300 << 10"), None),
    ],
    ids=["tcgen05", "assert", "wgmma and a slip", "wgmma and too much"],
)
def test_the_default_card_names_another_only_for_what_it_lacks(simulating, answer, card):
    assert simulating.correctness(ADD, answer).failure.needs_card == card


ONLY_FOR_BLACKWELL = {
    "an instruction": adding('asm volatile("tcgen05.fence::before_thread_sync;");'),
    "no launch": adding(before="if kernels.target.arch < 100: return"),
    "an empty kernel": adding("if (__CUDA_ARCH__ < 1000) return;"),
    "a trap": adding("if (__CUDA_ARCH__ < 1000) { __trap(); return; }"),
}


@pytest.mark.parametrize("answer", ONLY_FOR_BLACKWELL.values(), ids=ONLY_FOR_BLACKWELL)
def test_in_class_an_answer_for_blackwell_alone_is_judged_there(simulating, answer):
    verdict = graded_correctness(simulating, ADD, answer, (), 0, None)
    assert (verdict.passed, verdict.card.name) == (True, "B200")


def test_in_class_an_answer_that_runs_and_is_wrong_gets_no_other_card(simulating):
    verdict = graded_correctness(simulating, ADD, adding("if (__CUDA_ARCH__ < 1000 && i == 2) return;"), (), 0, None)
    assert (verdict.passed, verdict.card.name) == (False, "H100")


def test_in_class_a_gpu_that_refuses_an_answer_leaves_it_to_a_simulated_card():
    with beside(REAL_H200) as judge:
        verdict = graded_correctness(judge, ADD, ONLY_FOR_BLACKWELL["an instruction"], (), 0, None)
    assert (verdict.passed, verdict.device, verdict.card.name) == (True, "sim", "B200")


@pytest.mark.parametrize(
    ("ptx", "cards"),
    [
        ("{ .reg .b64 x; add.f32x2 x, x, x; }", "The B200 and RTX 5090 have"),
        ("{ .reg .f32 x; redux.sync.max.f32 x, x, -1; }", "The B200 has"),
        ('{ .reg .b64 x; add.f32x2 x, x, x; }");\nasm volatile("cp.async.commit;', "The B200 and RTX 5090 have"),
    ],
    ids=["both", "one", "and a slip"],
)
def test_a_lacking_instruction_is_reported_with_every_card_that_has_it(simulating, ptx, cards):
    finding = simulating.correctness(ADD, adding(f'asm volatile("{ptx}");')).failure.finding
    assert (finding.kind, finding.line) == ("compile_error", 3)
    assert finding.advice.startswith(cards)


def test_a_checks_card_lasts_for_that_check(notebook):
    notebook.answers["vector_add"] = adding(options=f", shared_mem={MUCH_SHARED}")
    checks.check("vector_add", card="h100")
    assert notebook.verdicts["vector_add"].passed
    assert notebook.judge.card() is CARDS["a100"]


def test_setup_chooses_the_notebooks_card(notebook, monkeypatch, capsys):
    monkeypatch.setattr(page, "get_ipython", Mock)
    monkeypatch.setattr(page, "serve_kernels", Mock())
    page.setup(chapter=4, card="h100")
    assert "plays the H100" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "simulated_arch"),
    [
        (lambda python: python.replace("shared_mem=", f"shared_mem={MUCH_SHARED} + 0 * "), 90),
        (lambda python: python.replace("shared_mem=", "cluster=2, shared_mem="), 80),
    ],
    ids=["shared memory", "cluster"],
)
def test_what_a_gpu_has_verified_keeps_its_speed_marks(simulating, course, monkeypatch, change, simulated_arch):
    exercise, reference = find_exercise("gemm_pipelined"), course.solution("gemm_pipelined")
    answer = Answer(cuda=reference.cuda, python=change(reference.python))
    assert answer != reference
    timing = Timing(seconds=1, baseline_seconds=1, speed=1, target=0.5, reference_speed=None, nbytes=1)
    monkeypatch.setattr(speed, "_time", lambda *_: (timing, 0))
    card = Card("mock", simulated_arch, REAL_H200.sm_count, REAL_H200.shared_limit)
    correct = Verdict(exercise=exercise, answer=answer, device="gpu", device_name="mock", seed=0, card=card)
    assert speed.judge_speed(simulating.sandbox, Mock(target=REAL_H200), correct, None).share == 1


@pytest.mark.parametrize("target", [Simulator().target, REAL_H200], ids=["simulator", "gpu"])
@pytest.mark.parametrize(
    ("name", "answer", "line"),
    [
        ("vector_add", adding('asm volatile("cp.async.commit;");'), 3),
        ("vector_add", adding('asm volatile("{ .reg .pred p; setp.ne.b32 p, %0 0; }" :: "r"(i));'), 3),
        (
            "vector_add_triton",
            in_triton('x = tl.inline_asm_elementwise("nought.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)'),
            6,
        ),
    ],
    ids=["modifier", "syntax", "triton"],
)
def test_misspelt_ptx_is_a_compile_error_at_its_line(simulating, target, name, answer, line):
    call = describe((name, np.zeros(4, np.float32)) for name in ("a", "b", "out"))
    finding = simulating.sandbox.plan(answer, name, target, [call]).finding
    assert (finding.kind, finding.line) == ("compile_error", line)
