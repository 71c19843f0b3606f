"""Where the debugger opens, and how its commands move it."""

import numpy as np
import pytest
from debugged import after, debugger_of, details, marked, position, reversing, variables

from autograder.debugger import recording, subject
from autograder.debugger.commands import CommandError
from autograder.debugger.view import Mark


def lines(debugger, command, count):
    return [after(debugger, command).line for _ in range(count)]


def test_a_right_kernel_opens_at_its_first_line():
    assert (view := after(reversing())).step == 1
    assert position(view)[:2] == ("0", "0")


def test_stepping_back_retraces_the_steps():
    debugger = reversing()
    forwards = [after(debugger), *(after(debugger, "step") for _ in range(after(debugger).steps - 1))]
    backwards = [after(debugger, "back") for _ in forwards[1:]]
    assert [(x.line, x.frames) for x in backwards] == [(x.line, x.frames) for x in forwards[-2::-1]]


def test_step_enters_a_function_and_next_does_not():
    debugger = reversing()
    after(debugger, "line 11")
    assert 2 in lines(debugger, "step", 4)
    after(debugger, "line 11")
    assert lines(debugger, "next", 2) == [12, 14]
    assert lines(debugger, "back next", 2) == [12, 11]


def test_next_stops_once_the_call_has_returned():
    assert variables(after(reversing(), "line 11; next"))["mine"][:2] == ["63", "124"]


def test_it_runs_to_a_barrier_either_way():
    assert after(reversing(), "barrier").line == after(reversing(), "end; back barrier").line == 9


def test_a_line_with_no_instructions_leads_to_the_next():
    assert after(reversing(), "line 6").line == 7


def test_only_the_lanes_that_take_a_branch_are_active():
    view = after(reversing(), "line 2")
    assert view.active == [False, True] * 16
    assert view.lane == 1


def test_another_block_opens_at_the_same_line_and_thread():
    view = after(reversing(), "line 10; thread 33; block 1")
    assert position(view) == ("1", "33", 10)
    assert variables(view)["mine"][1] == "94"


def test_warps_that_part_are_shown_at_their_own_lines():
    debugger = reversing("tile[t / 32][t % 32] = x[i];", "if (t < 32) tile[0][t] = x[i];\nelse tile[1][t - 32] = x[i];")
    views = [after(debugger, f"start; line {line}") for line in (8, 9)]
    assert views[1].warp == 1  # the only one that runs the line
    assert views[1].warps[1].line == 9 != views[1].warps[0].line


def test_it_opens_at_the_store_of_the_first_wrong_element():
    view = after(reversing("out[i] = mine;", "out[i] = mine + (i >= 70);"))
    assert position(view) == ("1", "6", 14)
    assert details(view)[:2] == ["out[70] is 122, and should be 121.", "It comes from x[121]."]


def test_an_element_that_is_never_written_opens_at_its_neighbour():
    view = after(reversing("out[i] = mine;", "if (i < 100) out[i] = mine;"))
    assert position(view) == ("1", "35", 14)
    assert details(view)[1] == "No thread writes it. This line writes out[99]."


def test_it_opens_at_the_thread_that_strays_with_its_variables():
    view = after(reversing("= x[i];", "= x[i + 1];"))
    assert position(view) == ("1", "63", 8)
    assert not view.is_finished
    assert variables(view)["i"][31] == "127"


def test_a_race_opens_at_the_read_and_leads_to_the_write():
    debugger = reversing("__syncthreads();", "")
    reader = after(debugger)
    assert reader.line == 10
    writer = after(debugger, "problem 2")
    assert writer.line == 8
    assert writer.grids[0].chosen == reader.grids[0].chosen
    assert writer.grids[0].chosen in marked(writer.grids[0], Mark.WRITTEN)


def test_a_deadlock_shows_where_each_warp_waits():
    view = after(reversing("__syncthreads();", 'if (t < 32) asm("bar.sync 1, 64;");\nelse asm("bar.sync 2, 64;");'))
    assert [warp.doing for warp in view.warps] == ["waiting at line 9", "waiting at line 10"]


def test_an_endless_loop_opens_at_the_end_of_the_record(monkeypatch):
    monkeypatch.setattr(recording, "MAX_STEPS", 500)
    monkeypatch.setattr("autograder.devices.simulator.device.run_steps.__defaults__", ((), 1e6))
    view = after(reversing("if (t % 2) {", "while (mine < 1e9f) { out[i] = mine; mine *= 0.25f;"))
    assert "The record ends at its limit, after 500 instructions." in view.notes[0]
    assert view.time > 450


def test_a_store_beyond_the_debug_record_is_shown_in_the_optimised_build(monkeypatch):
    monkeypatch.setattr(recording, "MAX_STEPS", 300)
    source = "__global__ void k(float* out) {\nint sum = 0;\nfor (int i = 0; i < 200; ++i) sum += i;\n*out = sum;\n}"
    view = after(debugger_of(source, "k", 1, 1, (np.zeros(1, np.float32),), {"out": [7]}))
    assert (view.line, view.is_debug_build) == (4, False)
    assert view.notes[0].startswith("The debug build's record does not reach the store.")


def test_arrays_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(subject, "MAX_BYTES", 1000)
    with pytest.raises(subject.CourseError, match="Use a smaller shape"):
        reversing()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("jump", "`jump` is not a command"),
        ("line 99", "no step on line 99"),
        ("back barrier", "no barrier before"),
        ("block 2", "the grid has 2"),
        ("thread 0,1", "a block has 64"),
        ("warp 2", "from 0 to 1"),
        ("lane 32", "from 0 to 31"),
        ("launch 1", "from 0 to 0"),
        ("show nothing", "There are: tile, x, out"),
        ("show tile[2, 0]", r"its shape is \[2, 32\]"),
        ("show x[999999999999]", "no element"),
        ("format x octal", "The formats are"),
        ("expand x", "no array or struct"),
    ],
)
def test_a_bad_command_says_why_and_moves_nothing(command, message):
    debugger = reversing()
    before = after(debugger)
    with pytest.raises(CommandError, match=message):
        after(debugger, command)
    assert after(debugger) == before
