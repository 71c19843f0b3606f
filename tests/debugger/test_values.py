"""What the debugger shows of variables, memories, fragments and pipelines."""

import numpy as np
import pytest
from debugged import X, after, debugger_of, details, marked, numbers, position, reversing, variables
from simulator import corpus

from autograder.answer import Answer
from autograder.cards import CARDS, card_named
from autograder.debugger.session import Debugger
from autograder.debugger.subject import Subject
from autograder.debugger.terminal import text_after
from autograder.debugger.view import Mark

TYPES = """\
#include <cuda_fp16.h>
struct Pair { int count; __half weight; };
__global__ void types(const float* x, float* out) {
    int t = threadIdx.x;
    unsigned codes = 0x7a21u + t;
    Pair pair = {-t, __float2half(0.5f * t)};
    const float* mine = x + 2 * t;
    bool odd = t % 2;
    float sums[8], unset;
    for (int j = 0; j < 8; ++j) {
        sums[j] = mine[0] + j;
    }
    if (odd) unset = 1;
    out[t] = sums[t % 8] + pair.count + __half2float(pair.weight) + codes + (odd ? unset : 0);
}"""
ASSIGNMENTS = """\
__global__ void k(int* out) {
    int t = threadIdx.x, a = 1, b = t;
    int c = a;
    a = b, b = c;
    if (t & 1) a = 7;
    else a += 3;
    while (b < t)
        b *= 2;
    out[t] = a + b;
}"""
MMA = """\
#include <cuda_fp16.h>
__global__ void product(const __half* a, const __half* b, float* out) {
    int g = threadIdx.x / 4, p = threadIdx.x % 4;
    const unsigned *l = (const unsigned*)a + 8 * g + p, *r = (const unsigned*)b + 8 * g + p;
    float d[4] = {};
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(l[0]), "r"(l[64]), "r"(l[4]), "r"(l[68]), "r"(r[0]), "r"(r[4]));
    for (int i = 0; i < 4; ++i) out[(g + i / 2 * 8) * 8 + 2 * p + i % 2] = d[i];
}"""  # noqa: E501
WMMA = """\
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void product(const __half* a, const __half* b, float* out) {
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sums; fill_fragment(sums, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(out, sums, 16, mem_row_major);
}"""
COPY = """\
#include <cuda_pipeline.h>
__global__ void copy(const float* x, float* out) {
    __shared__ float stage[32];
    __pipeline_memcpy_async(&stage[threadIdx.x], x + threadIdx.x, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[threadIdx.x] = stage[threadIdx.x];
}"""


def typed(old="", new=""):
    return debugger_of(TYPES.replace(old, new), "types", 1, 4, (X, np.zeros(4, np.float32)))


def from_corpus(name):
    """Return a debugger on a kernel of the simulator's corpus, its case, and a function that finds a line."""
    case = next(each for each in corpus.cases() if each.name == name)
    card = card_named(case.card)
    arrays = {key: value for key, value in case.arguments().items() if isinstance(value, np.ndarray)}
    debugger = Debugger(Subject(name, Answer(cuda=case.source), card, case.plan(card.target)[0], None, arrays))
    return debugger, case, lambda text: case.source[: case.source.rindex(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("pair.count", ["0", "-1", "-2", "-3"]),
        ("pair.weight", ["0", "0.5", "1", "1.5"]),
        ("mine", ["x", "x+2", "x+4", "x+6"]),
        ("odd", ["false", "true", "false", "true"]),
    ],
)
def test_a_variable_is_shown_by_its_type(name, cells):
    assert variables(after(typed(), "line 8"))[name][:4] == cells


@pytest.mark.parametrize(
    ("form", "text"),
    [("hex", "0x00007a21"), ("fp4", "(0.5, 1, -1, 6, 0, 0, 0, 0)"), ("half", "(50208, 0)"), ("", "31265")],
)
def test_a_variable_can_be_read_in_another_format(form, text):
    assert variables(after(typed(), f"line 5; format codes int; format codes {form}"))["codes"][0] == text


def test_a_variable_exists_only_once_it_is_set_and_only_in_its_block():
    debugger = typed()
    assert "codes" not in variables(after(debugger, "line 4"))
    assert variables(after(debugger, "line 11; line 11; line 11"))["j"][0] == "2"
    assert "j" not in variables(after(debugger, "line 14"))


def test_assignments_are_followed_through_copies_and_branches():
    debugger = debugger_of(ASSIGNMENTS, "k", 1, 4, (np.zeros(4, np.int32),))
    shown = [variables(after(debugger, command)) for command in ("line 4", "line 5; step", "line 6", "line 9")]
    assert [" ".join("".join(each[name][:4]) for name in "ab") for each in shown] == [
        "0123 1111",
        "0727 1111",
        "3757 1111",
        "3757 1124",
    ]


def test_a_loop_on_one_line_shows_each_turn_with_its_own_counter():
    debugger = typed("{\n        sums[j] = mine[0] + j;\n    }", "sums[j] = 10 * j;")
    turns = [variables(after(debugger, "line 10")) for _ in range(3)]
    assert [(turn["j"][0], turn[f"sums[{j}]"][0]) for j, turn in enumerate(turns)] == [
        ("0", "0"),
        ("1", "10"),
        ("2", "20"),
    ]


def test_a_long_array_shows_the_part_that_changed_until_it_is_expanded():
    debugger = typed()
    parts = {
        name: cells[1] for name, cells in variables(after(debugger, "line 11; line 11")).items() if "sums[" in name
    }
    assert parts == {"sums[1]": "3"}
    expanded = variables(after(debugger, "expand sums"))
    assert [expanded[f"sums[{j}]"][1] for j in range(8)] == ["2", "3", *"······"]


def test_a_call_shows_its_own_variables_and_then_its_callers():
    view = after(reversing(), "line 2")
    assert [(frame.function, frame.line) for frame in view.frames] == [("doubled", 2), ("reverse", 12)]
    assert variables(view)["twice"][:4] == ["·", "124", "·", "120"]


def test_shared_memory_is_empty_until_it_is_written():
    debugger = reversing()
    assert np.isnan(numbers(after(debugger, "show tile").grids[0])).all()
    assert numbers(after(debugger, "barrier").grids[0]).tolist() == X[:64].reshape(2, 32).tolist()


def test_the_cells_that_a_warp_touches_are_marked():
    assert marked(after(reversing(), "line 10").grids[0], Mark.READ) == [(1, column) for column in range(32)]


def test_a_shared_cell_leads_to_the_thread_that_wrote_it():
    debugger = reversing()
    writer = after(debugger, "line 10; show tile[1, 5]").details[1]
    assert (writer.text, writer.line) == ("thread 37 wrote it last", 8)
    assert position(after(debugger, writer.command)) == ("0", "37", 8)


def test_an_output_element_is_followed_through_shared_memory_and_a_call():
    debugger = reversing()
    hops = [(link.line, link.text) for link in after(debugger, "show out[65]").ways[0].hops]
    assert hops == [(8, "thread 62"), (10, "thread 1"), (2, "thread 1"), (14, "thread 1")]
    assert marked(after(debugger, "show x").grids[0], Mark.ORIGIN) == [divmod(126, 8)]


@pytest.mark.parametrize(("source", "line", "columns"), [(MMA, 6, 8), (WMMA, 9, 16)], ids=["mma", "wmma"])
def test_fragments_are_the_matrices_that_they_stand_for(source, line, columns):
    a, b = (np.random.default_rng(rows).integers(1, 9, (rows, 16)).astype(np.float16) for rows in (16, columns))
    debugger = debugger_of(source, "product", 1, 32, (a, b, np.zeros((16, columns), np.float32)))
    shown = [numbers(grid).tolist() for grid in after(debugger, f"line {line}").grids]
    assert shown == [a.tolist(), b.tolist(), (a.astype(float) @ b.T).tolist()]
    assert details(after(debugger, "show out[3, 5]"))[1].startswith("It comes from a[3, 0:16] and b[5, 0:16].")


def test_a_wgmma_shows_the_tiles_that_it_reads_from_shared_memory():
    debugger, _, _ = from_corpus("wgmma_swizzled_by_threads")
    first = debugger.replay.fragment_steps[0]
    a, b, d = map(numbers, after(debugger, f"time {first.index + 1} 96; show fragments").grids)
    assert d.any()
    assert d == pytest.approx(a @ b.T, rel=1e-3)


def test_a_fragments_element_names_its_lane_and_register():
    debugger = debugger_of(MMA, "product", 1, 32, (np.ones(256, "f2"), np.ones(128, "f2"), np.zeros(128, "f4")))
    assert details(after(debugger, "line 6; show A[9, 10]"))[1] == "Lane 5 holds it, in its register 3."


def test_a_copy_is_in_flight_until_it_is_waited_for():
    debugger = debugger_of(COPY, "copy", 1, 32, (X, np.zeros(32, np.float32)))
    flying = after(debugger, "line 5; show stage")
    assert flying.pending == ["1 × copy from line 4 in flight"]
    assert len(marked(flying.grids[0], Mark.IN_FLIGHT)) == 32
    landed = after(debugger, "barrier")
    assert (landed.pending, marked(landed.grids[0], Mark.IN_FLIGHT)) == ([], [])


def test_tensor_memory_holds_the_sums_after_the_product():
    debugger, case, line_of = from_corpus("tcgen05_tile")
    before = after(debugger, f"line {line_of('WAIT_STORES')}; show tmem").grids[0]
    assert np.isnan(numbers(before)).all()
    view = after(debugger, f"line {line_of('// waits')}; show tmem[3, 4]")
    assert numbers(view.grids[0]).tolist() == case.expected()["out"].reshape(256, 32)[:32].tolist()
    assert view.details[1].line == line_of("// multiplies")


def test_a_tcgen05_products_operands_and_scales_are_shown_to_every_thread():
    debugger, _, line_of = from_corpus("tcgen05_dual_nvfp4")
    grids = after(debugger, f"line {line_of('STORE_ROW')}; thread 100; show fragments").grids
    assert {grid.name: grid.shape for grid in grids} == {"A": (128, 64), "B": (64, 64), "SFA": (128, 4), "SFB": (64, 4)}


def test_a_tcgen05_products_scales_are_in_the_order_of_its_rows():
    debugger, case, line_of = from_corpus("tcgen05_dual_nvfp4")
    first_piece = case.plan(CARDS["b200"].target)[1]["sb"][:512].reshape(32, 4, 4)
    shown = numbers(after(debugger, f"line {line_of('// second')}; show SFB").grids[3])
    assert shown.tolist() == (1 + (first_piece[:, 2] - 56) / 8).tolist()  # rows 64 to 95; the byte 56 is 1.0


@pytest.mark.parametrize(("marker", "is_in_flight"), [("// multiplies", True), ("// loads", False)])
def test_a_tcgen05_product_is_in_flight_until_its_commit_is_waited_for(marker, is_in_flight):
    debugger, _, line_of = from_corpus("tcgen05_tile")
    view = after(debugger, f"line {line_of(marker)}")
    assert any("tcgen05.mma" in each for each in view.pending) == is_in_flight


def test_an_element_that_passed_through_tensor_memory_is_not_said_to_come_from_nowhere():
    debugger, _, line_of = from_corpus("tcgen05_tile")
    assert details(after(debugger, "show out[0]"))[1] == f"It cannot be followed back past line {line_of('// loads')}."


def test_the_timeline_has_each_phase_of_an_mbarrier():
    debugger, _, _ = from_corpus("tcgen05_tile")
    view = after(debugger, "end")
    assert [bar.text for track in view.tracks if track.name == "done" for bar in track.bars] == ["phase 0", "phase 1"]
    assert view.pending == ["done: phase 1 lacks 1 arrival"]


def test_the_terminal_shows_the_line_the_lanes_and_the_grid():
    words = [line.split() for line in text_after(reversing(), "line 10; show tile[1, 30]").splitlines()]
    assert ["->", "10", "float", "mine"] in [line[:4] for line in words]
    assert ["*", "mine", "float", *map(str, range(63, 55, -1))] in words
    assert ["1", *(f"{value}r" for value in range(56, 64))] in words


def test_the_source_cannot_steer_the_terminal():
    assert "\x1b" not in text_after(reversing("__syncthreads();", "__syncthreads(); // \x1b[2J"), "barrier")
