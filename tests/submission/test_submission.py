"""`kernel-course submission`, and the files that it writes."""

import ast
import runpy
import subprocess
import sys
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
import torch
from proof_files import COURSE

from autograder.answer import Answer
from autograder.course import CourseError
from autograder.devices.arrays import in_place
from autograder.devices.simulator import TARGET, Simulator
from autograder.exercises import find_exercise
from autograder.planner import nvrtc
from autograder.planner.protocol import describe
from autograder.submission.boards import all_boards
from autograder.submission.compiling import failure_on_card
from autograder.submission.export import AVAILABLE, export
from autograder.submission.ranking import Entry, rank, table, timed
from autograder.timing import listed
from course.common.nvfp4 import decoded
from course.week1.day03_vector_add.boards import VECTOR_ADD, VECTOR_ADD_IN_FP32

BOARDS = {name: boards[0] for name, boards in all_boards().items()}
CONTEST = SimpleNamespace(**runpy.run_path(str(COURSE.root / "benchmarks/run_submissions.py")))
SMALL = {
    "nvfp4_gemv": (128, 256, 2),
    "nvfp4_dual_gemm": (128, 128, 256, 2),
    "nvfp4_group_gemm": ((136, 40), (128, 256), (256, 512)),
    "vectoradd_v2": (127,),
}
HALF_ADD = COURSE.solution("vector_add_one_each").model_copy(
    update={"cuda": "#include <cuda_fp16.h>\n" + COURSE.solution("vector_add_one_each").cuda.replace("float", "__half")}
)


def run(*arguments, cwd):
    command = [sys.executable, "-P", "-m", "autograder", "submission", *map(str, arguments), "--device", "sim"]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def saved(answer, folder):
    (folder / "mine.cu").write_text(answer.cuda)
    (folder / "mine.py").write_text(answer.python)
    return folder / "mine.py"


@pytest.mark.parametrize("name", BOARDS)
def test_an_exported_reference_is_right_on_the_contests_tensors(name, load, judge):
    answer, board = COURSE.solution(name), VECTOR_ADD_IN_FP32 if name == "vector_add" else BOARDS[name]
    module = load(name, answer, board)

    def simulated_triton(*args):
        tensors = listed({f"x{index}": each for index, each in enumerate(args)})
        assert all(tensor.is_contiguous() for tensor in tensors.values())
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        plan = judge.sandbox.plan(answer, name, TARGET, [describe(arrays.items())]).plans[0][0]
        with in_place(plan, arrays) as memory:
            Simulator().run(plan, memory)

    if not answer.cuda:
        setattr(module, name, simulated_triton)
    data, expected = CONTEST.PROBLEMS[board.name]("cpu", *SMALL[board.name])
    unwritten = [c for _, _, c in data[0]] if isinstance(expected, list) else data[-1]
    assert CONTEST.outcome(unwritten, expected).startswith("FAIL")
    assert CONTEST.outcome(module.custom_kernel(data), expected).startswith("pass")


@pytest.mark.parametrize("name", BOARDS)
def test_an_exported_file_keeps_the_servers_rules(name):
    text = export(name, COURSE.solution(name), BOARDS[name], "B200")
    assert text.startswith(f"#!POPCORN leaderboard {BOARDS[name].name}\n#!POPCORN gpu B200\n")
    assert "stream" not in text.lower()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert getattr(node, "module", node.names[0].name).partition(".")[0] in AVAILABLE


def test_the_contests_tensors_have_its_types_and_strides():
    (a, b, sfa, _, permuted, _, c), expected = CONTEST.gemv_problem("cpu", 256, 128, 3)
    assert (a.dtype, sfa.dtype, permuted.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e4m3fn, torch.float8_e4m3fn)
    assert (a.shape, a.stride(), b.shape, c.shape) == ((256, 64, 3), (64, 1, 256 * 64), (128, 64, 3), (256, 1, 3))
    assert (permuted.shape, permuted.stride()) == ((32, 4, 2, 4, 2, 3), (16, 4, 1024, 1, 512, 2048))
    row, group = np.indices((256, 8))
    gathered = permuted.view(torch.uint8).numpy()[row % 32, row // 32 % 4, row // 128, group % 4, group // 4]
    assert np.array_equal(gathered, sfa.view(torch.uint8).numpy())
    matrix = decoded(*(tensor.view(torch.uint8).numpy()[..., 1] for tensor in (a, sfa)))
    assert matrix.min() == 0 and matrix.max() == 3 and expected.shape == c.shape


def test_scalars_take_the_types_that_the_kernel_declares(load):
    cuda = """#include <stdint.h>
    #include <math.h>
    template <int N> __global__ void note(double* out, float x, bool y, int64_t z, double w, short s, float* none) {
        out[0] = x; out[1] = y; out[2] = z; out[3] = w; out[4] = s; out[5] = none ? -INFINITY : N;  // ''' \\ é
    }"""
    module = load("vector_add", Answer(python="from autograder import kernels as k", cuda=cuda), VECTOR_ADD)
    out = torch.zeros(6, dtype=torch.float64)
    module.k["note<7>"](1, (1,), (out, 2, True, -(2**40), 0.1, np.int32(-3), None))
    assert out.tolist() == [2, 1, -(2**40), 0.1, -3, 7]
    with pytest.raises(RuntimeError, match="absent does not compile"):
        module.k.absent(1, 1, ())


@pytest.mark.parametrize("arch", [90, 100])
@pytest.mark.parametrize(
    ("name", "kernel"), [("nvfp4_gemv", "nvfp4_gemv_kernel<false>"), ("nvfp4_dual_gemm_cuda", "decode_a_kernel")]
)
def test_exported_cuda_compiles_for_the_boards_cards(name, kernel, arch, load):
    module = load(name, COURSE.solution(name), BOARDS[name])
    assert module._nvrtc_compile(module._CUDA_SOURCE, module._CUDA_HEADERS, kernel, arch)[0]


def test_an_included_header_of_wrappers_goes_into_the_file(load):
    cuda = "#include <hopper.cuh>\n__global__ void k(unsigned* out) { *out = cluster_rank(); }"
    module = load("vector_add", Answer(python="from autograder import kernels", cuda=cuda), VECTOR_ADD)
    assert module._nvrtc_compile(module._CUDA_SOURCE, module._CUDA_HEADERS, "k", 90)[0]


def test_an_exported_file_compiles_in_a_process_without_the_course(tmp_path):
    (tmp_path / "entry.py").write_text(export("vector_add", HALF_ADD, VECTOR_ADD, "H100"))
    script = f"""if True:
        import sys; sys.modules.update(autograder=None, cupy=None, cuda=None)
        import torch, entry
        torch.version.cuda = {nvrtc.version()!r}
        print(entry._nvrtc_compile(entry._CUDA_SOURCE, entry._CUDA_HEADERS, "add_kernel", 90)[2])"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[1302, 1302, 1302, 104]\n", done.stderr


def test_the_refused_word_leaves_comments_and_docstrings():
    python = '"""A Stream."""\nfrom __future__ import annotations\né = 1; from autograder import kernels  # STREAMING\n'
    text = export(
        "vector_add", Answer(python=python, cuda="/* up\nstream */ int x; // it's a stream"), VECTOR_ADD, "L4"
    )
    assert "stream" not in text.lower() and "é = 1; kernels = _KERNELS" in text
    compile(text, "submission.py", "exec")


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (Answer(python="x = 1\nstreams = 2"), "line 2 of your Python"),
        (Answer(python="x = '# stream'"), "line 1 of your Python"),
        (Answer(cuda='\n\nprintf("// stream");'), "line 3 of your CUDA"),
        (Answer(python="import cupy"), "`import cupy`"),
        (Answer(python="def f():\n    from autograder.exercises import cases"), "Line 2"),
    ],
)
def test_what_the_runner_would_refuse_is_refused(answer, says):
    with pytest.raises(CourseError, match=says):
        export("vector_add", answer, VECTOR_ADD, "H100")


def test_the_working_copy_is_the_default(tmp_path):
    (tmp_path / "release/week1").mkdir(parents=True)
    assert "no working copy" in run("vector_add", cwd=tmp_path).stderr
    copy = tmp_path / "work/week1/day03_vector_add.ipynb"
    copy.parent.mkdir(parents=True)
    copy.write_bytes((COURSE.root / "release/week1" / copy.name).read_bytes())
    assert "holds no answer" in run("vector_add", cwd=tmp_path).stderr
    nbformat.write(nbformat.read(COURSE.root / "source/week1" / copy.name, as_version=4), copy)
    done = run("vector_add", "--gpu", "l4", cwd=tmp_path)
    assert done.returncode == 0 and str(copy) in done.stdout and "converts them" in done.stdout
    assert ".float()" in (text := (tmp_path / "submission_vector_add.py").read_text()) and "gpu L4\n" in text


def test_a_kernel_for_halves_gets_the_boards_tensors_as_they_are(tmp_path, load):
    done = run("vector_add", saved(HALF_ADD, tmp_path), "-o", "out.py", cwd=tmp_path)
    assert done.returncode == 0 and ".float()" not in (tmp_path / "out.py").read_text()
    data, expected = CONTEST.vector_add_problem("cpu", 129)
    assert CONTEST.outcome(load("vector_add", HALF_ADD, VECTOR_ADD).custom_kernel(data), expected).startswith("pass")


def test_a_wrong_answer_is_not_exported(tmp_path):
    wrong = HALF_ADD.model_copy(update={"cuda": HALF_ADD.cuda.replace("a[i] + b[i]", "a[i]")})
    done = run("vector_add", saved(wrong, tmp_path), cwd=tmp_path)
    assert done.returncode == 1 and "should be" in done.stdout and not list(tmp_path.glob("submission*"))


@pytest.mark.slow
def test_an_answer_that_does_not_compile_for_the_boards_card_is_not_exported(tmp_path):
    done = run("nvfp4_gemv", COURSE.root / "tests/data/b200_branch_syntax.py", cwd=tmp_path)
    assert done.returncode == 1 and not list(tmp_path.glob("submission*"))
    assert "simulator (B200)" in done.stdout and "line 13" in done.stdout


@pytest.mark.parametrize(("board", "status"), [("B200", 0), ("H100", 1)])
def test_an_answer_for_blackwell_alone_is_exported_for_that_card(board, status, tmp_path):
    fence = 'asm volatile("tcgen05.fence::before_thread_sync;"); if (i < n)'
    answer = HALF_ADD.model_copy(update={"cuda": HALF_ADD.cuda.replace("if (i < n)", fence)})
    done = run("vector_add", saved(answer, tmp_path), "--gpu", board, cwd=tmp_path)
    assert done.returncode == status and f"simulator ({board})" in done.stdout and "--card" not in done.stdout


def test_a_wrong_branch_for_the_boards_card_is_not_exported(tmp_path):
    cuda = HALF_ADD.cuda.replace("a[i] + b[i]", "__CUDA_ARCH__ >= 1000 ? a[i] : a[i] + b[i]")
    done = run("vector_add", saved(HALF_ADD.model_copy(update={"cuda": cuda}), tmp_path), "--gpu", "B200", cwd=tmp_path)
    assert done.returncode == 1 and "should be" in done.stdout and not list(tmp_path.glob("submission*"))


ADD_KERNEL = """#include <cuda_fp16.h>
template <int WIDTH> __global__ void add(const __half* a, const __half* b, __half* out, int n) {
    static_assert(WIDTH < 8);
    if (n < 0) asm volatile("%s");
}"""
ADD_LAUNCHER = """from autograder import kernels
def vector_add(a, b, out):
    kernels[f"add<{%s}>"]((1,), (32,), (a, b, out, a.numel()), shared_mem=%s)"""


@pytest.mark.parametrize(
    ("ptx", "width", "shared", "card", "kind"),
    [
        ("", "8 if a.numel() == 16384**2 else 1", 0, "H100", "compile_error"),
        ("", "8 if kernels.target.arch == 100 else 1", 0, "B200", "compile_error"),
        ("", "8 if kernels.target.arch == 100 else 1", 0, "H100", None),
        ("wgmma.fence.sync.aligned;", 1, 0, "H100", None),
        ("wgmma.fence.sync.aligned;", 1, 0, "B200", "compile_error"),
        ("", 1, 128 << 10, "A100", None),
        ("", 1, 128 << 10, "L4", "launch_error"),
    ],
)
def test_what_the_launcher_picks_on_the_board_is_compiled_for_its_card(ptx, width, shared, card, kind, judge):
    answer = Answer(cuda=ADD_KERNEL % ptx, python=ADD_LAUNCHER % (width, shared))
    failure = failure_on_card(judge.sandbox, find_exercise("vector_add"), answer, VECTOR_ADD, card)
    assert (failure and failure.finding.kind) == kind


@pytest.mark.parametrize(("card", "compiles"), [("H100", True), ("A100", False)])
def test_triton_is_compiled_for_the_boards_card(card, compiles, judge):
    python = """import triton, triton.language as tl
@triton.jit
def add(out):
    one = tl.inline_asm_elementwise("mov.u32 $0, %clusterid.x;", "=r", [], tl.int32, is_pure=False, pack=1)
    tl.store(out, one.to(tl.float16))
def vector_add_triton(a, b, out):
    add[(1,)](out)"""
    exercise = find_exercise("vector_add_triton")
    assert (failure_on_card(judge.sandbox, exercise, Answer(python=python), VECTOR_ADD, card) is None) == compiles


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["roofline"], "has no leaderboard"),
        (["vector_add", "absent.py"], "no file"),
        (["vector_add", "mine.cpp"], "not mine.cpp"),
        (["vector_add", "mine.py", "--gpu", "T4"], "not on T4"),
        (["vector_add", "mine.py", "-o", "mine.py"], "did not write it"),
    ],
)
def test_a_bad_request_gets_a_message(arguments, says, tmp_path):
    saved(HALF_ADD, tmp_path)
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and says in done.stderr


def test_a_ranking_is_by_geometric_mean():
    entries = [Entry("even", (5e-6, 5e-6)), Entry("wrong", note="It fails."), Entry("uneven", (1e-6, 16e-6))]
    lines = table("Title", ["small", "large"], entries).split("\n")
    assert [line.split()[1:3] for line in lines[2:4]] == [["uneven", "4.0"], ["even", "5.0"]]
    assert lines[4] == "Not ranked: wrong. It fails."


def test_the_recorded_rungs_are_ranked(capsys):
    rank("nvfp4_gemv")
    assert ". nvfp4_gemv " in capsys.readouterr().out


def test_only_a_right_version_is_timed(judge, tmp_path):
    exercise = find_exercise("vector_add")
    assert "points to float16" in timed(judge, exercise, saved(HALF_ADD, tmp_path)).note
    assert "no file" in timed(judge, exercise, tmp_path / "absent.py").note
    assert timed(judge, exercise, COURSE.solution_path("vector_add")).seconds  # with no GPU, by estimate
