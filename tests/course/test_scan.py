"""What Week 7's scan counts. What answers earn is in the proofs."""

import pytest
from proof_files import COURSE

from autograder.cards import card_named
from autograder.exercises import find_exercise
from autograder.judge.speed import counted_work

PUBLISH = "if (lane == 0) status[tile] = packed(AGGREGATE, aggregate);"


@pytest.mark.parametrize(("published", "meets_budgets"), [(PUBLISH, True), ("", False), (f"if (tile) {PUBLISH}", True)])
def test_a_scan_whose_tiles_wait_in_a_chain_misses_a_budget(judge, published, meets_budgets):
    exercise, reference = find_exercise("prefix_sum"), COURSE.solution("prefix_sum")
    answer = reference.model_copy(update={"cuda": reference.cuda.replace(PUBLISH, published)})
    [work] = counted_work(judge.sandbox, card_named(), exercise, answer, None)
    assert all(x.attainment(x.metric.measure(work)) == 1 for x in exercise.speed.techniques) == meets_budgets
