"""What only a real card can show. These are skipped unless KERNEL_COURSE_DEVICE=gpu."""

import numpy as np
import pytest

from autograder.answer import Answer
from autograder.devices.arrays import in_place
from autograder.exercises import find_exercise
from autograder.findings import AnswerError
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry
from autograder.timing import BARE_COPY, BenchmarkJob, Output


def run(gpu, body):
    out = np.zeros(32, np.int32)
    plan, arrays = plan_launch(f"__global__ void k(int* out) {{ {body} }}", "k", Geometry(1, 32), (out,), gpu.target)
    with in_place(plan, arrays) as memory:
        printed = gpu.run(plan, memory).printed
    return out.tolist(), printed


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("out[1ll << 36] = 1;", "out_of_bounds"),
        ("out[threadIdx.x + 1] = 1;", "out_of_bounds"),
        ("*(int4*)(out + 1) = int4{};", "misaligned"),
        ("while (atomicAdd(out, 0) == 0) {}", "timeout"),
    ],
)
def test_the_gpu_works_again_after_a_fault(gpu, body, kind):
    with pytest.raises(AnswerError) as caught:
        run(gpu, body)
    assert caught.value.finding.kind == kind
    assert run(gpu, 'out[threadIdx.x] = threadIdx.x; if (!threadIdx.x) printf("hi\\n");') == ([*range(32)], "hi\n")


def test_an_answer_that_skips_work_on_the_timed_shape_earns_no_marks(gpu, judge, course):
    honest = course.solution("vector_add_one_each")
    answer = Answer(python=honest.python, cuda=honest.cuda.replace("i < n", "i < n && i < 1000000"))
    verdict = judge.correctness(find_exercise("vector_add"), answer)
    assert (verdict.marks, verdict.failure.finding.kind) == (0, "unwritten_output")


@pytest.mark.parametrize(
    ("fault", "kind"), [("out[1ll << 36] = 1;", "out_of_bounds"), ("while (atomicAdd(out, 0) < 0) {}", "timeout")]
)
def test_a_fault_in_a_benchmark_is_a_finding_and_prints_nothing(gpu, capfd, fault, kind):
    gpu.close()  # so that the next process writes to the captured stream
    source = (
        f"__global__ void k(int* out) {{ if (out[0] < 0) {{ {fault} }} }}"  # as the poison before each timed run is
    )
    plan, _ = plan_launch(source, "k", Geometry(1, 32), (np.zeros(1 << 16, np.int32),), gpu.target)
    with pytest.raises(AnswerError) as caught:
        gpu.benchmark(
            BenchmarkJob({"out": Output((1 << 16,), np.dtype(np.int32))}, {"answer": plan, "copy": BARE_COPY})
        )
    assert (caught.value.finding.kind, capfd.readouterr().err) == (kind, "")
