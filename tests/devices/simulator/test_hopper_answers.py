"""Answers with tensor maps and clusters, from the launcher to the result, and Gluon's own barriers."""

import numpy as np
import pytest
from hopper_answers import ANSWERS, GLUON
from simulator.corpus import cases

from autograder.answer import Answer
from autograder.cards import CARDS
from autograder.devices.arrays import in_place
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError
from autograder.planner.protocol import describe

H100 = CARDS["h100"]
X = np.arange(40 * 100, dtype=np.float32).reshape(40, 100)


def run(judge, answer):
    out = np.zeros_like(X)
    reply = judge.sandbox.plan(answer, "f", H100.target, [describe([("x", X), ("out", X)])])
    assert reply.finding is None
    with in_place(reply.plans[0][0], {"x": X, "out": out}) as memory:
        Simulator(card=H100).run(reply.plans[0][0], memory)
    return out


@pytest.mark.slow
@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_runs(judge, name):
    assert np.array_equal(run(judge, ANSWERS[name]), 2 * X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "kind", "line"),
    [
        ("    mbarrier.wait(arrived, 0)\n", "", "unwritten_shared", "tile.load"),
        ("2048", "4096", "deadlock", "mbarrier.wait"),
    ],
)
def test_a_fault_in_gluon_is_found_at_its_line(judge, old, new, kind, line):
    source = GLUON.python.replace(old, new)
    with pytest.raises(AnswerError) as caught:
        run(judge, Answer(python=source))
    assert caught.value.finding.kind == kind
    assert line in source.splitlines()[caught.value.finding.line - 1]


def test_bulk_copies_count_as_traffic_and_a_multicast_loads_once():
    case = next(case for case in cases() if case.name == "multicast_halves")
    counters = Simulator(card=H100).run(*case.plan(H100.target)).counters
    assert (counters.global_load_bytes, counters.global_load_sectors, counters.bulk_load_sectors) == (512, 16, 16)


def test_a_count_samples_whole_clusters():
    case = next(case for case in cases() if case.name == "cluster_rotation")
    large = case.model_copy(update={"launch": [400, 64], "args": dict.fromkeys(case.args, "int32[25600]")})
    assert Simulator(card=H100).count(large.plan(H100.target)[0], {}).global_store_bytes == 4 * 25600
