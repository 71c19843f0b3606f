"""A GPU restores a kernel's `__device__` variables inside its timed plan, so it must restore no others."""

from autograder.devices.gpu.declarations import used_variables
from autograder.plan import Target
from autograder.planner.nvrtc import compile_kernel

H100 = Target(arch=90, sm_count=132, shared_limit=227 * 1024, simulated=False)
SOURCE = """
constexpr int ROWS = 4, x = 2, answer = 3;
const float SCALE = 0.25f;
enum { COLUMNS = 8 };
namespace tiles { constexpr int SIDE = 16; }
__device__ int arrived = 0, forgotten = 5;
__device__ float partial[4];

__global__ void k(float* out) {
    partial[threadIdx.x % ROWS] = SCALE * COLUMNS * tiles::SIDE * x * answer;
    if (atomicAdd(&arrived, 1) == 3) *out = partial[0];
}"""


def test_constants_and_unused_variables_are_not_restored():
    kernel = compile_kernel(SOURCE, "k", H100).kernel
    assert "ROWS" in kernel.ptx
    assert {declared.name for declared in used_variables(kernel)} == {"arrived", "partial"}
