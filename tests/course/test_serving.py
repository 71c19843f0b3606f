"""Week 5's referees, cost model and ranks. What answers earn is in the proofs."""

import os

import pytest
import torch
import torch.distributed as dist
from proof_files import COURSE

from autograder.exercises.drivers.fouls import Foul
from autograder.findings import AnswerError
from autograder.planner import ranks
from course.week5.n03_serving.engine import SERVER, Arrival, Engine, simulate


def reference(exercise_id):
    names = {}
    exec(COURSE.solution(exercise_id).python, names)
    return names[exercise_id]


def test_the_engines_clock_is_the_cost_models():
    run = Engine([Arrival(1.0, prompt=700, limit=9, output=3)], capacity=1000)
    for batch in ({0: 400}, {0: 300}, {0: 1}, {0: 1}):
        run.step(batch)
    token, weights, cached = 16e9 / 700e12, 16e9 / 3e12, 131_072 / 3e12
    first = 700 * token + 400 * cached
    gaps = [weights + 700 * cached, weights + 701 * cached]
    assert not run.requests
    assert run.figures() == pytest.approx((3 / (first + sum(gaps)), first, gaps[1]))


def test_an_evicted_request_frees_its_room_and_must_be_processed_again():
    run = Engine([Arrival(0.0, 60, 9, 9), Arrival(0.0, 50, 9, 9)], capacity=100)
    run.step({0: 60})
    run.step({0: "evict", 1: 50})
    assert [request.pending for request in run.requests.values()] == [61, 1]


def test_a_full_cache_with_nothing_to_run_is_called_a_deadlock():
    def hopeful(requests, capacity):
        room = capacity - sum(request.cached for request in requests)
        return {request.id: request.pending for request in requests} if room else {}

    with pytest.raises(Foul, match="At step 7, .* a deadlock"):
        simulate(hopeful, [Arrival(0.0, 45, 20, 20)] * 2, capacity=100)


def test_a_capacity_plan_agrees_with_the_simulation():
    """At the planned load the gap holds and no queue builds up. At twice that load, one does."""
    plan = reference("capacity_plan")(SERVER, 1000, 400, 50, 0.012)

    def served(rate):
        trace = [Arrival(number / rate, 400, 50, 50) for number in range(300)]
        return simulate(reference("continuous_batching"), trace, capacity=plan["batch"] * 450).figures()

    planned = served(1000 / plan["gpus"])
    assert planned.gap < 0.0125 and planned.first_token < 0.05
    assert served(2000 / plan["gpus"]).first_token > 0.5


def fault_of(function):
    with pytest.raises(AnswerError) as caught:
        ranks.on_ranks(function, 2)
    return caught.value.finding


def test_ranks_that_bring_different_shapes_are_named():
    finding = fault_of(lambda: dist.all_reduce(torch.ones(2 + dist.get_rank())))
    assert "rank 0 called `all_reduce(float32[2], op=SUM)`, but rank 1 called `all_reduce(float32[3]" in finding.message


def test_ranks_that_name_different_sources_are_named():
    assert "src=0)`, but rank 1" in fault_of(lambda: dist.broadcast(torch.ones(2), dist.get_rank())).message


def test_a_rank_that_waits_for_ever_is_named(monkeypatch):
    monkeypatch.setitem(ranks.SILENCE_SECONDS, "files", 0.5)
    finding = fault_of(lambda: dist.recv(torch.ones(1), 1 - dist.get_rank()))
    assert finding.kind == "timeout" and "ranks 0 and 1 neither returned" in finding.message


def test_a_rank_that_dies_is_named():
    assert "rank 1 crashed" in fault_of(lambda: os._exit(1) if dist.get_rank() else dist.barrier()).message
