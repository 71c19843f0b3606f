"""Numbers in a report read as a person would write them."""

from autograder.counters import Counters, Counts
from autograder.report.lines import counted_lines
from autograder.report.numbers import written


def test_a_large_figure_has_no_exponent():
    assert [written(x) for x in (0.25, 16.54, 2043.2)] == ["0.25", "16.5", "2,043"]


def test_one_of_something_is_singular():
    counts = Counts(global_store_requests=1, global_store_sectors=1, barriers=1, divergent_branches=1200)
    [line] = counted_lines(Counters(lines={1: counts}), ["code"])
    assert line.note == "1 global store request, 1 sector each; 1 barrier; 1,200 divergent branches"


def test_a_line_that_runs_many_of_the_instructions_has_its_share():
    counters = Counters(instructions=100, lines={1: Counts(instructions=95), 2: Counts(instructions=5)})
    assert [line.note for line in counted_lines(counters, "ab", with_instructions=True)] == ["95% of the instructions"]
