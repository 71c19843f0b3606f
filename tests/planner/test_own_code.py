"""Code as people bring it: whole programs, torch tensors, and the habits of public launchers."""

from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch

from autograder import simulate
from autograder.answer import Answer, cell_body
from autograder.course import CourseError
from autograder.exercises import find_exercise
from autograder.findings import AnswerError
from autograder.notebook.callables import Launcher
from autograder.notebook.workspace import workspace
from autograder.submission.reading import answer_in

KERNEL = "\n__global__ void k(int* x) { *x = 7; }\n"
PROGRAMS = {
    "cub": "#include <cub/cub.cuh>" + KERNEL,
    "algorithm": "#include <algorithm>\n__global__ void k(int* x) { *x = std::max(7, *x); }",
    "iostream": "#include <iostream>\nusing namespace std;" + KERNEL,
    "main": KERNEL + "int main() { k<<<1, 1>>>(nullptr); puts(\"} /*\"); return '{'; }",
    "host function": "inline int twice(int x) { return 2 * x; }" + KERNEL,
    "host variables": "#include <vector>\nint x = 3; std::vector<int> all{1, 2};\nconst std::string s = \"\";" + KERNEL,
    "host class": "#include <chrono>\nstruct Timer { Timer() : t{0} {} std::chrono::seconds t; };" + KERNEL,
    "host typedef": "#include <string>\ntypedef struct { std::string x; } Options;" + KERNEL,
    "typedef": "typedef struct { int a; } P, *Q; typedef P R[2];\n__global__ void k(int* x) { R r{{7}}; *x = Q(r)->a; } void g() {}",  # noqa: E501
    "math constants": "#include <math.h>\n__global__ void k(int* x) { *x = 4 * M_PI_2 + M_2_SQRTPI; }",
    "binding": '#include <torch/extension.h>' + KERNEL + 'PYBIND11_MODULE(NAME, m) { m.def("k", &k); }',
    "namespace": "namespace a { void f(); constexpr int N = 7; }\n__global__ void k(int* x) { *x = a::N; } void g() {}",
    "constexpr": "constexpr int next(int i) { return i + 1; }\n__global__ void k(int* x) { *x = next(6); } void g() {}",
    "macro": "#define D __device__\nD int f() { return 7; }\n__global__ void k(int* x) { *x = f(); }\nint main() {}",
    "defined inside": "void g() {\n#define N 7\n#pragma omp parallel\n}\n__global__ void k(int* x) { *x = N; }",
    "windows lines": ("#include <iostream>\n#define A \\\n  1\nint main() {}" + KERNEL).replace("\n", "\r\n"),
}  # fmt: skip
TRITON = """import torch, triton, triton.language as tl
SMS = torch.cuda.get_device_properties(0).multi_processor_count
@triton.jit
def twice(x, out):
    tl.store(out + tl.arange(0, 32), 2 * tl.load(x + tl.arange(0, 32)))
def go(x):
    out = torch.empty_like(x)
    with torch.cuda.device(x.device):
        twice[(1,)](x, out)
    return """


def finding_of(source, name="k"):
    with pytest.raises(AnswerError) as raised:
        simulate(source, name, 1, 1, (np.zeros(1, np.int32),))
    return raised.value.finding


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_host_code_is_passed_over(source):
    simulate(source, "k", 1, 1, (x := np.zeros(1, np.int32),))
    assert x[0] == 7


def test_day_3s_whole_program_runs():
    cells = nbformat.read(Path(__file__).parents[2] / "source/week1/day03_vector_add.ipynb", 4).cells
    source = cell_body(next(cell.source for cell in cells if cell.id == "program-source"))
    simulate(source, "double_kernel", 1, 32, (np.ones(32, np.float32), out := np.zeros(32, np.float32)))
    assert (out == 2).all()


def test_a_type_that_only_the_launch_names_is_kept():
    source = "struct S { static const int N = 7; };\ntemplate <class T> __global__ void k(int* x) { *x = T::N; }"
    simulate(source + "\nint main() {}", "k<S>", 1, 1, (x := np.zeros(1, np.int32),))
    assert x[0] == 7


@pytest.mark.parametrize("body", ["x[1] = 0;", "*x = ;"])
def test_lines_keep_their_numbers(body):
    assert (
        finding_of(f"#include <iostream>\nint main() {{\n/* a\nb */ }}\n__global__ void k(int* x) {{\n{body} }}").line
        == 6
    )


def test_a_kernel_that_calls_a_host_function_is_told_to_mark_it():
    finding = finding_of("int twice(int x) { return 2 * x; }\n__global__ void k(int* x) { *x = twice(1); }")
    assert [site.line for site in finding.sites] == [2, 1]
    assert "__device__" in finding.advice


def test_a_missing_header_is_named_when_a_kernel_needs_it():
    assert "common.h (line 1)" in finding_of('#include "common.h"\n__global__ void k(int* x) { *x = WARP; }').advice


@pytest.mark.parametrize(
    ("kind", "options"),
    [("float", {}), ("float", {"requires_grad": True}), ("__nv_bfloat16", {"dtype": torch.bfloat16})],
)
def test_a_torch_tensor_changes_in_place(kind, options):
    x = torch.ones(8, **options)
    simulate(f"#include <cuda_bf16.h>\n__global__ void k({kind}* x) {{ x[threadIdx.x] = 2.0f; }}", "k", 1, 8, (x,))
    assert x.tolist() == [2] * 8


def launch(returned, x):
    workspace().store("go", "python", TRITON + returned)
    return Launcher("go", "go")(x)


@pytest.mark.slow
def test_a_launcher_returns_a_view_of_its_output():
    x = np.arange(32, dtype=np.float32)
    assert launch("out.view(4, 8).T[1:]", x).tolist() == (2 * x).reshape(4, 8).T[1:].tolist()


@pytest.mark.slow
def test_a_launcher_returns_tensors_for_tensors():
    out = launch("out", torch.ones(32, dtype=torch.bfloat16))
    assert (out.dtype, out.tolist()) == (torch.bfloat16, [2] * 32)


@pytest.mark.slow
def test_a_launcher_reads_the_card_from_torch_and_triton():
    driver = "triton.runtime.driver.active.utils.get_device_properties(0)['multiprocessor_count']"
    asked = launch(f"SMS, {driver}, torch.cuda.get_device_capability()[0]", np.ones(32, np.float32))
    card = workspace().judge.card()
    assert asked == (card.sm_count, card.sm_count, card.arch // 10)


def test_an_answer_is_read_from_its_cu_file(tmp_path):
    (tmp_path / "mine.cu").write_text("kernel")
    (tmp_path / "mine.py").write_text("launcher")
    assert answer_in(find_exercise("vector_add"), tmp_path / "mine.cu") == Answer(python="launcher", cuda="kernel")


def test_a_cu_file_alone_is_told_where_its_launcher_goes(tmp_path):
    (tmp_path / "mine.cu").write_text("kernel")
    with pytest.raises(CourseError, match="mine.py"):
        answer_in(find_exercise("vector_add"), tmp_path / "mine.cu")
