"""An exported GEMV reads the contest's padded vectors where they lie, whatever its design, or else gets copies."""

import re
import runpy
import subprocess
from types import SimpleNamespace

import pytest
import torch
from proof_files import COURSE

from autograder.answer import Answer
from autograder.planner.assembler import triton_tool
from course.week3.day15_nvfp4_gemv.boards import GEMV

CONTEST = SimpleNamespace(**runpy.run_path(str(COURSE.root / "benchmarks/run_submissions.py")))
ROWS, ROW_BYTES = 3, 96
GATHER = """#include <cuda_pipeline.h>
__global__ void other(int* out) { *out = 1; }
__device__ __noinline__ uint8_t at(const uint8_t* p, int i) { return p[i]; }
__global__ void gather(uint8_t* out, const uint8_t* in, int n) { int i = threadIdx.x; %s }"""
# Kernels of 288 threads that copy `in` to `out`.
FOLLOWED = {
    "flat index": "out[i] = in[i];",
    "wide loads with a cache hint": "if (i < n / 16) ((uint4*)out)[i] = __ldcs((const uint4*)in + i);",
    "a pointer that walks over the rows' ends": "if (!i) for (int j = 0; j < n; ++j) *out++ = *in++;",
    "backwards from the end": "if (i < 144) out[287 - i] = (in + n - i)[-1], out[143 - i] = (in + n - i)[-145];",
    "a guarded load in assembly": """unsigned x = 0;
        asm("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u8 %0, [ %1 + 0 ];}" : "+r"(x) : "l"(in + i), "r"(n));
        out[i] = x;""",
    "cp.async": """__shared__ uint4 tile[18];
        if (i < 18) __pipeline_memcpy_async(tile + i, in + 16 * i, 16);
        __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
        out[i] = ((uint8_t*)tile)[i];""",
}
NOT_FOLLOWED = {
    "a call": "out[i] = at(in, i);",
    "a pointer kept in memory": "__shared__ const uint8_t* p; if (!i) p = in; __syncthreads(); out[i] = p[i];",
    "a choice of two arrays": "out[i] = (n > 0 ? in : out)[i];",
    "a masked address": "out[i] = ((const uint8_t*)(size_t(in + i) & ~size_t(3)))[i % 4];",
}


def gathered(load, body, launch=lambda kernel, out, rows: kernel(1, rows.numel(), (out, rows, rows.numel()))):
    """Return whether the kernel `body` copies row 0 of each batch."""
    module = load("nvfp4_gemv", Answer(python="from autograder import kernels", cuda=GATHER % body), GEMV)
    padded = torch.randint(256, (ROWS, 128, ROW_BYTES), dtype=torch.uint8, generator=torch.manual_seed(0))
    out = torch.zeros(ROWS, ROW_BYTES, dtype=torch.uint8)
    with module._stand_ins(padded[:, 0]) as (rows,):
        launch(module.kernels.gather, out, rows)
    return torch.equal(out, padded[:, 0])


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *_: pytest.fail("A tensor was copied."))


@pytest.mark.parametrize("name", ["nvfp4_gemv_warp", "nvfp4_gemv", "nvfp4_gemv_shaped"])
def test_a_rung_is_right_on_batches_with_no_copy(name, load, no_copies):
    data, expected = CONTEST.gemv_problem("cpu", 128, 1536, 3)
    result = load("nvfp4_gemv", COURSE.solution(name), GEMV).custom_kernel(data)
    assert CONTEST.outcome(result, expected).startswith("pass")


@pytest.mark.parametrize("way", FOLLOWED)
def test_a_load_steps_over_the_gaps(way, load, no_copies):
    assert gathered(load, FOLLOWED[way])


@pytest.mark.parametrize("way", NOT_FOLLOWED)
def test_an_address_that_cannot_be_followed_gets_a_copy(way, load):
    with pytest.warns(UserWarning, match="is copied|uses their address"):
        assert gathered(load, NOT_FOLLOWED[way])


def test_a_launch_for_each_row_gets_a_copy(load):
    def launch(kernel, out, rows):
        for row in range(ROWS):
            kernel(1, ROW_BYTES, (out[row], rows[row], ROW_BYTES))

    with pytest.warns(UserWarning, match="is copied"):
        assert gathered(load, FOLLOWED["flat index"], launch)


def test_a_stand_in_is_filled_when_its_address_is_taken(load):
    rows = torch.arange(12, dtype=torch.uint8).view(3, 4)[:, :2]
    with load("nvfp4_gemv", COURSE.solution("nvfp4_gemv"), GEMV)._stand_ins(rows) as (stand_in,):
        with pytest.warns(UserWarning, match="is copied"):
            stand_in.view(-1).data_ptr()
        assert torch.equal(stand_in, rows)


@pytest.mark.parametrize("arch", [90, 100])
def test_the_rewritten_reference_assembles(arch, load, tmp_path):
    module, name = load("nvfp4_gemv", COURSE.solution("nvfp4_gemv"), GEMV), "nvfp4_gemv_kernel<false>"
    _, entry, _, ptx = module._nvrtc_compile(module._CUDA_SOURCE, module._CUDA_HEADERS, name, arch)
    ptx = module._with_spaced_loads(ptx, entry.decode(), [module._Spacing(1, 3584, 127 * 3584)])
    (tmp_path / "k.ptx").write_text(re.sub(r"\.version .*", ".version 8.7", ptx))  # as Triton's ptxas reads
    done = subprocess.run([triton_tool("ptxas"), f"-arch=sm_{arch}a", "k.ptx"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
