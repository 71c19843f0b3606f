"""What an answer printed is in its report, however it ended."""

import numpy as np
import pytest

from autograder import simulate
from autograder.answer import Answer
from autograder.devices.simulator import device
from autograder.exercises import find_exercise
from autograder.findings import AnswerError, Finding
from autograder.judge.verdict import Failure
from autograder.report.content import correctness_report, failure_report

# Its float4 stores are misaligned unless the rows are a multiple of 4 too.
CHECKS_COLUMNS_ONLY = Answer(
    cuda="""__global__ void tr(const float* x, float* out, int rows, int cols) {
    printf("HELLO rows=%d cols=%d\\n", rows, cols);
    for (int c = 0; c < cols; ++c)
        for (int r = 0; r < rows; r += 4) *(float4*)(out + c * rows + r) = make_float4(x[r * cols + c], 0, 0, 0);
}""",
    python="from autograder import kernels\ndef transpose_tiled(x, out):\n    kernels.tr(1, 1, (x, out, *x.shape))",
)


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("x[9] = 1;", "out_of_bounds"),
        ("assert(*x);", "assertion"),
        ("while (!*(volatile int*)x) {}", "deadlock"),
        ("for (;;) ++*(volatile int*)x;", "timeout"),
    ],
)
def test_simulate_prints_what_came_before_the_end(ending, kind, capsys, monkeypatch):
    monkeypatch.setattr(device.run_steps, "__defaults__", ((), 1e7))
    with pytest.raises(AnswerError, match=kind):
        simulate(f'__global__ void k(int* x) {{ printf("got here"); {ending} }}', "k", 1, 1, (np.zeros(1, np.int32),))
    assert capsys.readouterr().out == "got here"


@pytest.mark.slow
def test_a_report_has_what_was_printed_before_the_fault(judge):
    verdict = judge.correctness(find_exercise("transpose_tiled"), CHECKS_COLUMNS_ONLY)
    assert verdict.failure.finding.kind in ("misaligned", "out_of_bounds")
    assert correctness_report(verdict).printed.startswith("HELLO rows=")


@pytest.mark.slow
def test_what_python_printed_outlasts_its_crash(judge):
    answer = Answer(python="import os\ndef vector_add_triton(a, b, out):\n    print('got here')\n    os.abort()")
    assert judge.correctness(find_exercise("vector_add_triton"), answer).failure.printed == "got here\n"


def test_a_long_output_keeps_its_last_lines():
    failure = Failure(Finding(kind="assertion", message=""), printed="".join(f"{i}\n" for i in range(100)))
    lines = failure_report("k", Answer(), failure).printed.splitlines()
    assert lines[9:12] + lines[-1:] == ["9", "[80 lines are left out]", "90", "99"]
