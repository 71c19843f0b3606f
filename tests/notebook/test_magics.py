"""A learner's round in a live kernel: write, call, get it wrong, read the report, mend it."""

from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import pytest
from nbclient import NotebookClient

from autograder.notebook import page
from autograder.notebook.workspace import Workspace

pytestmark = pytest.mark.slow

SETUP = "import numpy as np\nfrom autograder.notebook import *\nsetup(chapter=3)"
KERNEL = """%%cuda vector_add
__global__ void add(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}"""
LAUNCHER = """%%launcher vector_add
from autograder import kernels
def vector_add(a, b, out):
    kernels.add((len(a) // 256 + 1,), (256,), (a, b, out, len(a)))"""
CALL = "a = np.float32([1, 2]); out = np.zeros_like(a); vector_add(a, 10 * a, out); print(out)"
CHECK = "check('vector_add')"
ROUND = [
    (SETUP, "http://localhost:1/site/chapters/first-kernels.html"),
    (CHECK, "Run the `%%cuda vector_add` and `%%launcher vector_add` cells first"),
    (KERNEL.replace("+ b[i]", "+ c[i]"), 'line 4  if (i < n) out[i] = a[i] + c[i];  identifier "c" is undefined'),
    (KERNEL.replace("i < n", "i <= n"), ""),
    (CHECK, "Run the `%%launcher vector_add` cell first"),
    (LAUNCHER, ""),
    (CALL, "out of bounds"),
    ("print(out)", "[0. 0.]"),
    (CHECK, "vector_add: out of bounds on n = 1"),
    ("check_speed('vector_add')", "Speed counts once the answer is correct"),
    (KERNEL, ""),
    (CALL, "[11. 22.]"),
    ("check_speed('vector_add')", "2 of 2 speed marks"),
    (CHECK, "passed all 4 cases"),
    ("kernels.add(1, 32, (a, a, a, 2)); print(a)", "[2. 4.]"),
    ("kernels.add.count(1, 32, (np.tile(a, 2), a, np.tile(a, 2), 3))", "reads b[2]"),
    ("kernels.add(1, 32, (np.ones(2), a, out, 2))", "the array holds float64"),
    ("kernels.add.count(1, 32, (a, a, out, 2))", "2 global load requests, 1 sector each"),
    ("%%cuda\n__global__ void s(int* x) { __shared__ int t[99]; t[*x] = 1; x[1] = t[x[2]]; }", ""),
    ("r = kernels.s.resources(90); print(r.shared_bytes, r.spilled_bytes, 4 <= r.registers <= 32)", "396 0 True"),
    ("kernels.s.ptx()", "// line 2: __global__ void s(int* x)"),
    ("kernels.s.sass()", "// line 2: __global__ void s(int* x)"),
    (
        "%%cuda --ptx\n// __global__ void no() {}\n__global__ __launch_bounds__(32) void h(float* x) {\n*x /= 2; }",
        "mul.f32",
    ),
    ("%%cuda t --ptx\ntemplate <int N> __global__ void t(int* x) { *x = N; }", 'kernels["t<...>"].ptx()'),
    ("vector_add.ptx(a, a, out)", "st.global.f32"),
    ("vector_add.sass(a, a, out)", "STG.E"),
    ("[text.split()[0] for _, text in vector_add.sass(a, a, out).only('STG').rows]", "['//', 'STG.E']"),
    ("seconds = vector_add.time(a, a, out)", "µs on an H100 (estimated)"),
    ("print(1e-6 < seconds < 2e-6, 1e-6 < kernels.add.time(1, 32, (a, a, out, 2)) < 2e-6)", "True True"),
    ("%%cuda\n__global__ void q(int* x) {\nint n = x[0] // 2;\nint m = n; }", "`//` starts a comment"),
    ("kernels.missing", "No %%cuda cell"),
    (LAUNCHER.replace("256 + 1", "256 + one"), ""),
    (CHECK, "launcher line 4"),
]


def shown(output):
    data = output.get("data", {})
    return output.get("text", "") + output.get("evalue", "") + data.get("text/plain", "") + data.get("text/html", "")


def test_a_learners_round(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNEL_COURSE_SITE", "http://localhost:1/site/")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source, _ in ROUND])
    NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}).execute()
    for cell, (source, words) in zip(notebook.cells, ROUND, strict=True):
        text = "".join(map(shown, cell.outputs))
        assert words in text if words else not text, source


@pytest.mark.parametrize(("arch", "place"), [(75, "the simulator"), (80, "your card")])
def test_a_card_too_old_for_a_notebook_hands_it_to_the_simulator(monkeypatch, capsys, arch, place):
    state = Workspace()
    state.judge.gpu = SimpleNamespace(
        name="card", target=SimpleNamespace(arch=arch, sm_count=1, shared_limit=0), close=Mock()
    )
    monkeypatch.setattr(page, "workspace", lambda: state)
    monkeypatch.setattr(page, "get_ipython", Mock)
    monkeypatch.setattr(page, "serve_kernels", Mock())
    page.setup(chapter=4, min_arch=80)
    assert f"Kernels run on {place}" in capsys.readouterr().out
    assert (state.judge.gpu is None) == (arch == 75)
