"""The rules that day 2 teaches are those of NVIDIA's own occupancy calculator, cuda_occupancy.h."""

import itertools
import runpy
import shutil
import subprocess

import pytest
from cuda.pathfinder import find_nvidia_header_directory
from proof_files import COURSE

from course.week1.day02_gpu_model.exercises import SM_LIMITS

CAPABILITIES = {"A100": (8, 0), "RTX 4090": (8, 9), "H100": (9, 0)}
THREADS = (1, 32, 33, 64, 96, 100, 128, 160, 256, 416, 672, 800, 1000, 1024)
SHARED_BYTES = (0, 1, 6272, 6273, 20_200, 49_152, 101_376, 101_377, 166_912, 166_913, 232_448, 232_449)
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>

int main() {
    cudaOccDeviceProp card;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    int warps, threads;
    size_t shared;
    while (scanf("%d %d %d %d %zu %d %d %zu", &card.computeMajor, &card.computeMinor, &warps,
                 &card.regsPerMultiprocessor, &card.sharedMemPerMultiprocessor,
                 &threads, &kernel.numRegs, &shared) == 8) {
        card.numSms = 1;
        card.warpSize = 32;
        card.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
        card.maxThreadsPerMultiprocessor = 32 * warps;
        card.regsPerBlock = 65536;
        card.sharedMemPerBlock = 48 * 1024;
        card.reservedSharedMemPerBlock = 1024;
        card.sharedMemPerBlockOptin = kernel.maxDynamicSharedSizeBytes = card.sharedMemPerMultiprocessor - 1024;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        cudaOccResult fit;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &card, &kernel, &state, threads, shared)) return 1;
        printf("%d %d %d %d %d\n", fit.blockLimitBlocks, fit.blockLimitWarps, fit.blockLimitRegs,
               fit.blockLimitSharedMem, fit.activeBlocksPerMultiprocessor);
    }
}
"""


@pytest.fixture(scope="module")
def calculator(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("NVIDIA's calculator is a C++ header, and there is no g++")
    program = tmp_path_factory.mktemp("occupancy") / "calculator"
    command = ["g++", "-x", "c++", "-", "-I", find_nvidia_header_directory("cudart"), "-o", program]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    return program


@pytest.mark.parametrize("card", SM_LIMITS)
def test_the_reference_agrees_with_nvidias_calculator(calculator, card):
    occupancy = runpy.run_path(str(COURSE.solution_path("occupancy")))["occupancy"]
    sm = SM_LIMITS[card]
    launches = list(itertools.product(THREADS, range(1, 256), SHARED_BYTES))
    limits = (*CAPABILITIES[card], sm["warps"], sm["registers"], sm["shared_bytes"])
    questions = "\n".join(" ".join(map(str, limits + launch)) for launch in launches)
    answers = subprocess.run([calculator], input=questions, text=True, capture_output=True, check=True).stdout
    for launch, line in zip(launches, answers.splitlines(), strict=True):
        ours = occupancy(*launch, sm)
        expected = [sm["blocks"], ours["by_warps"], ours["by_registers"], ours["by_shared"], ours["blocks"]]
        assert [int(word) for word in line.split()] == expected, launch
