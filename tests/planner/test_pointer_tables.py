"""A launcher may be given lists of tensors, and hand its kernel their addresses in a table."""

import numpy as np
import pytest
from pydantic import ValidationError

from autograder.answer import Answer
from autograder.devices.arrays import in_place
from autograder.devices.base import as_bytes
from autograder.devices.simulator import TARGET, Simulator
from autograder.devices.simulator.footprint import UnknownFootprintError
from autograder.devices.simulator.sampling import SparseMemory, Surveyor
from autograder.findings import AnswerError
from autograder.plan import Buffer, Fill, Plan, Pointer
from autograder.planner.protocol import describe
from autograder.timing import BenchmarkJob, Output, gathered, listed

CUDA = """__global__ void twice(const long long* table) {
    const long long* row = table + 3 * blockIdx.x;
    if (threadIdx.x < row[2]) ((float*)row[1])[threadIdx.x] = 2 * ((const float*)row[0])[threadIdx.x];
}
__global__ void shorten(long long* table) { table[2] = 1; }
__global__ void first(long long x, long long out) { *(float*)out = *(const float*)x; }"""
ROWS = "[[x.data_ptr(), out.data_ptr(), len(x)] for x, out in zip(xs, outs)]"
TABLE = f"table = torch.tensor({ROWS}, device='cuda')"
LAUNCH = "kernels.twice((len(xs),), (32,), (table,))"


@pytest.fixture
def arrays():
    xs = [np.arange(1, 1 + n, dtype=np.float32) for n in (3, 0, 20)]
    return listed({"xs": xs, "outs": [np.zeros_like(x) for x in xs]})


@pytest.fixture
def plan(judge, arrays):
    def plan(*lines, target=TARGET):
        python = "import torch\nfrom autograder import kernels\ndef f(xs, outs):\n    " + "\n    ".join(lines)
        reply = judge.sandbox.plan(Answer(python=python, cuda=CUDA), "f", target, [describe(arrays.items())])
        return reply.finding or reply.plans[0][0]

    return plan


def run(device, plan, arrays):
    with in_place(plan, arrays) as memory:
        device.run(plan, memory)


def survey(plan, arrays):
    patterns = {name: lambda x=x: as_bytes(x) for name, x in arrays.items() if name.startswith("xs")}
    return Surveyor(SparseMemory(plan, patterns), TARGET).survey({"outs[2]": np.array([19])})


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        f"table = torch.tensor({ROWS}, pin_memory=True).to(xs[0].device, non_blocking=True)",
        f"table = torch.tensor({ROWS}, dtype=torch.uint64).pin_memory().cuda().view(torch.int64)",
        "table = torch.empty(9, dtype=torch.int64, device='cuda')\n"
        f"    for i, entry in enumerate(sum({ROWS}, [])): table[i] = entry",
    ],
)
def test_a_kernel_reaches_the_tensors_in_a_table(judge, plan, arrays, table):
    device = judge.gpu or Simulator()
    run(device, plan(table, LAUNCH, target=device.target), arrays)
    assert all(np.array_equal(out, 2 * x) for x, out in zip(*gathered(arrays).values(), strict=True))


def test_an_address_may_be_moved_and_passed_as_a_number(judge, plan, arrays):
    device, launch = judge.gpu or Simulator(), "kernels.first(1, 1, (xs[2][4:].data_ptr() + 8, outs[0].data_ptr()))"
    run(device, plan(launch, target=device.target), arrays)
    assert arrays["outs[0]"][0] == arrays["xs[2]"][6]


def test_a_stray_access_through_a_table_names_its_tensor(plan, arrays):
    with pytest.raises(AnswerError, match=r"past the end of `xs\[0\]`"):
        run(Simulator(), plan(TABLE.replace("len(x)", "len(x) + 1"), LAUNCH), arrays)


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ("out.data_ptr() - x.data_ptr()", "subtracts the addresses of two tensors"),
        ("out.data_ptr() + 16", "byte 16 of `outs[0]`, which has 12 bytes"),
        ("out.data_ptr() - 4", "byte -4 of `outs[0]`"),
    ],
)
def test_an_address_that_no_device_could_have_is_refused(plan, entry, says):
    assert says in plan(TABLE.replace("out.data_ptr()", entry), LAUNCH).message


def test_a_plan_cannot_table_a_buffer_that_it_lacks():
    fill = Fill(start=Pointer(buffer="table"), nbytes=8, pattern=bytes(8), pointers=((0, Pointer(buffer="other")),))
    with pytest.raises(ValidationError, match="outside the buffer 'other'"):
        Plan(buffers={"table": Buffer(nbytes=8, itemsize=8, scratch=True)}, steps=(fill,))


def test_a_survey_follows_a_table_that_two_launches_read(plan, arrays):
    assert 2 in survey(plan(TABLE, LAUNCH, LAUNCH), arrays).blocks[1]


def test_a_survey_does_not_trust_a_table_that_a_kernel_changes(plan, arrays):
    with pytest.raises(UnknownFootprintError):
        survey(plan(TABLE, "kernels.shorten(1, 1, (table,))", LAUNCH), arrays)


def test_a_long_table_is_counted_whole(plan):
    long = TABLE.replace(ROWS, f"{ROWS}[2:] * 1000")
    counters = Simulator().count(plan(long, "kernels.twice(1000, 32, (table,))"), {})
    assert counters.global_store_bytes == 1000 * 20 * 4


def test_each_timed_set_of_inputs_has_its_own_table(judge, plan, arrays):
    if judge.gpu is None:
        pytest.skip("it needs a GPU")
    arguments = {name: Output(x.shape, x.dtype) if name.startswith("outs") else x for name, x in arrays.items()}
    job = BenchmarkJob(arguments, {"f": plan(TABLE, LAUNCH, target=judge.gpu.target)}, ("f",))
    assert np.array_equal(judge.gpu.benchmark(job).outputs["f"]["outs[2]"].view(np.float32), 2 * arrays["xs[2]"])


def test_arguments_that_are_named_by_position_make_no_list():
    given = {"args[0]": 1, "args[1]": [2, 3]}
    assert gathered(listed(given)) == given
