"""What a report shows of an answer that is correct but slow."""

import runpy
from dataclasses import replace

import pytest
from proof_files import Attempt

from autograder.counters import Request
from autograder.devices.simulator import TARGET
from autograder.exercises import find_exercise
from autograder.plan import Launch
from autograder.planner.nvrtc import compile_kernel, resources
from autograder.report.html import as_html
from autograder.report.roofline import roofline_picture
from autograder.report.speed import speed_report
from autograder.report.text import as_text
from autograder.report.warps import warp_picture
from autograder.time_model.resources import occupancy, usage
from course.week1.day02_gpu_model.exercises import SM_LIMITS

SPILLS = """
__global__ void other(int* x) { *x = 1; }
__global__ __launch_bounds__(1024, 2) void spills(float* x) {
    __shared__ float tile[99];
    float kept[64];
    for (int i = 0; i < 64; ++i) kept[i] = x[i * threadIdx.x];
    tile[threadIdx.x] = kept[0];
    __syncthreads();
    for (int i = 0; i < 64; ++i) x[i * blockIdx.x] = kept[i] * tile[i];
}"""


def speed(judge, exercise_id, start):
    return judge.speed(judge.correctness(find_exercise(exercise_id), Attempt(exercise_id, "", start).answer))


def request(space, width, offsets):
    return Request(7, space, "load", "a", width, (*offsets, *[None] * (32 - len(offsets))))


@pytest.mark.parametrize(
    ("space", "width", "offsets", "waste", "words"),
    [
        ("global", 4, range(0, 128, 4), 1, "4 sectors for 128 bytes, which is ideal"),
        ("global", 4, range(4, 132, 4), 1.25, "5 sectors for 128 bytes, where 4 would do"),
        ("global", 4, range(0, 4096, 128), 8, "128 bytes apart"),
        ("global", 1, [40] * 32, 1, "1 sector for 1 byte,"),
        ("global", 16, [0, 64], 2, "2 sectors for 32 bytes"),
        ("shared", 4, range(0, 4096, 128), 32, "32 turns"),
        ("shared", 4, range(0, 4224, 132), 1, "one turn"),
        ("shared", 2, range(0, 64, 2), 1, "one turn"),
        ("shared", 16, range(0, 512, 16), 1, "lanes 0 to 7"),
        ("shared", 16, range(0, 1024, 32), 2, "2 turns"),
    ],
)
def test_a_warps_picture_states_its_cost(space, width, offsets, waste, words):
    picture = warp_picture(request(space, width, offsets))
    assert picture.waste == waste and words in picture.caption
    assert all(0 <= box.x < box.x + box.width <= 704.01 for box in picture.frames + picture.used)


def test_bank_conflicts_stand_beside_their_line(judge):
    report = speed_report(speed(judge, "transpose_padded", "transpose_tiled"))
    [conflicted] = [row for row in report.profile.lines if "31 bank conflicts each" in row.note]
    assert "= tile[threadIdx.x][y]" in conflicted.code
    assert "words  32  .  ." in as_text(report) and "4,096 bytes of shared memory" in as_text(report)
    assert as_html(report).count("<svg") == 1 and "<script" not in as_html(report)


def test_a_place_on_the_roofline_has_a_speed_only_from_a_timing(judge):
    verdict = speed(judge, "gemv_coalesced", "gemv_naive")
    place, text = verdict.profile.place, as_text(speed_report(verdict))
    # Each term has 2 FLOPs and 4 bytes of the matrix, for which a lane asks for a whole sector.
    assert place.intensity == pytest.approx(2 / 4, rel=0.01)
    assert place.requested_intensity == pytest.approx(2 / 33, rel=0.01)
    assert "32 sectors for 128 bytes" in text
    assert (place.speed is None) == (verdict.timing is None) == ("Yours reaches" not in text) == ("recorded" in text)
    timed = roofline_picture(replace(place, speed=place.intensity * place.bandwidth / 4))
    assert "25% of that" in timed.caption and timed.marks[0].y > timed.marks[0].roof


def test_a_triton_kernel_has_a_profile_too(judge):
    profile = speed(judge, "gemv_int4", "gemv_int4").profile
    assert 16 <= profile.kernels[0].registers <= 255 and profile.kernels[0].occupancy.blocks >= 1
    assert {request.array for request in profile.work.counters.requests} >= {"packed", "x", "y"}


def test_an_answer_that_meets_its_targets_is_shown_only_its_resources(judge):
    text = as_text(speed_report(speed(judge, "transpose_padded", "transpose_padded")))
    assert "registers a thread and no spills" in text and "no bank conflicts" in text
    assert "Line by line" not in text


@pytest.mark.parametrize("arch", [75, 80, 90])
def test_the_cubin_is_read_as_the_compiler_reports_it(arch):
    target = TARGET.model_copy(update={"arch": arch, "simulated": False})
    kernel, reported = compile_kernel(SPILLS, "spills", target).kernel, resources(SPILLS, "spills", target)
    launch = Launch(kernel=kernel, grid=(3, 1, 1), block=(64, 2, 1), args=(), shared_mem=100)
    read = usage(launch, kernel.cubin, target)
    assert (read.registers, read.shared_bytes, read.threads) == (reported.registers, 396 + 100, 128)
    assert read.local_bytes >= reported.spilled_bytes > 0
    assert usage(launch, kernel.cubin[:200], target) is None


@pytest.mark.parametrize(("card", "arch"), [("A100", 80), ("RTX 4090", 89), ("H100", 90)])
def test_the_occupancy_is_what_day_2_teaches(course, card, arch):
    taught = runpy.run_path(str(course.solution_path("occupancy")))["occupancy"]
    for launch, limit in (((80, 42, 0), "registers"), ((128, 32, 40_000), "shared"), ((32, 16, 0), "blocks")):
        found, expected = occupancy(arch, *launch), taught(*launch, SM_LIMITS[card])
        assert (found.blocks, found.share) == (expected["blocks"], expected["occupancy"]) and limit in found.limit
    assert occupancy(999, 32, 32, 0) is None
