"""The reference NVFP4 GEMV compiles to the instructions that the oldest card and Blackwell have."""

import pytest

from autograder.plan import Target
from autograder.planner.nvrtc import compile_kernel

pytestmark = pytest.mark.slow

E2M1_CONVERSION = "cvt.rn.f16x2.e2m1x2"
each_layout = pytest.mark.parametrize("name", ["nvfp4_gemv_kernel<false>", "nvfp4_gemv_kernel<true>"])


def compiled(course, name, arch):
    target = Target(arch=arch, sm_count=1, shared_limit=48 * 1024, simulated=False)
    return compile_kernel(course.solution("nvfp4_gemv").cuda, name, target).kernel


@each_layout
def test_a_t4_decodes_in_software(course, name):
    kernel = compiled(course, name, 75)
    assert kernel.cubin and ".target sm_75" in kernel.ptx
    assert "dp4a" in kernel.ptx and E2M1_CONVERSION not in kernel.ptx


@each_layout
@pytest.mark.parametrize("arch", [100, 120])
def test_blackwell_converts_in_hardware(course, name, arch):
    kernel = compiled(course, name, arch)
    assert kernel.cubin and f".target sm_{arch}a" in kernel.ptx
    assert E2M1_CONVERSION in kernel.ptx and "dp4a" not in kernel.ptx
