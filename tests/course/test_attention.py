"""The attention oracle: its values, its short cut for the timed shape and its bound. And the top rung's jobs."""

import math

import numpy as np
import pytest
from proof_files import COURSE

from autograder.cards import CARDS
from autograder.exercises import find_exercise
from autograder.exercises.cases import Draw, case
from autograder.judge.kernel_cases import first_failure
from course.week4.n02_flash_attention import exercises as flash

LONG = 4096


def inputs(family="normal", **sizes):
    arguments = flash.arguments(Draw(np.random.default_rng(0), family), **sizes)
    return {name: arguments[name] for name in ("q", "k", "v", "causal")}


def in_fp16(x):
    return x.astype(np.float16).astype(np.float32)


def modelled(q, k, v, causal, tile=128, rescaled=True, kept=lambda total: total):
    """One head without a mask, as a kernel rounds it."""
    q, k, v = (x[0, 0].astype(np.float32) for x in (q, k, v))
    m, d, total = np.float32(-np.inf), 0, 0
    for first in range(0, len(k), tile):
        scores = q @ k[first : first + tile].T / math.sqrt(q.shape[1])
        new_m = np.maximum(m, scores.max(axis=1, keepdims=True))
        weights, rescale, m = np.exp(scores - new_m), np.exp(m - new_m), new_m
        d = d * rescale + weights.sum(axis=1, keepdims=True)
        total = kept(total * (rescale if rescaled else 1) + in_fp16(weights) @ v[first : first + tile])
    return {"out": in_fp16(total / d), "lse": (m + np.log(d))[:, 0]}


def share_of_the_bound(got, expected):
    return max(np.max(np.abs(got[name] - right.value) / right.bound) for name, right in expected.items())


def test_the_oracle_follows_the_definition():
    given = inputs(batch=2, heads=4, kv_heads=2, queries=3, keys=5, dim=64, causal=True)
    expected = flash.oracle(**given)
    q, k, v = (given[name].astype(np.float64) for name in "qkv")
    for batch, head, query in np.ndindex(2, 4, 3):
        seen = batch, head // 2, slice(query + 3)
        terms = np.exp(k[seen] @ q[batch, head, query] / 8)
        assert expected["lse"].value[batch, head, query] == pytest.approx(math.log(terms.sum()), abs=1e-6)
        assert expected["out"].value[batch, head, query] == pytest.approx(terms @ v[seen] / terms.sum(), abs=1e-6)


def test_shuffled_heads_all_differ_and_are_worked_out_once(monkeypatch):
    given = inputs("shuffled", batch=2, heads=8, kv_heads=8, queries=40, keys=40, dim=64)
    worked_out, bounded_head = [], flash._bounded_head
    monkeypatch.setattr(flash, "_bounded_head", lambda *head: worked_out.append(head) or bounded_head(*head))
    expected = flash.oracle(**given)
    assert len(worked_out) == flash.DISTINCT_HEADS
    assert len({head.tobytes() for head in expected["out"].value.reshape(16, -1)}) == 16
    for head in np.ndindex(2, 8):
        out, _, lse, _ = bounded_head(*(given[name][head] for name in "qkv"), False)
        assert np.allclose(expected["out"].value[head], out, atol=1e-6)
        assert np.allclose(expected["lse"].value[head], lse, atol=1e-6)


@pytest.mark.parametrize("family", ["normal", "huge", "negative", "rising", "falling", "large"])
@pytest.mark.parametrize("keys", [1, 3, 150, LONG])
def test_the_allowed_roundings_pass_with_any_tile(family, keys):
    given = inputs(family, queries=32, keys=keys, dim=128)
    expected = flash.oracle(**given)
    assert all(share_of_the_bound(modelled(**given, tile=tile), expected) < 1 for tile in (16, 128))


def test_a_missing_rescale_fails_on_a_long_sequence():
    given = inputs(queries=32, keys=LONG, dim=128)
    assert share_of_the_bound(modelled(**given, rescaled=False), flash.oracle(**given)) > 10


@np.errstate(over="ignore")
def test_a_total_in_fp16_fails():
    given = inputs("large", queries=2, keys=70, dim=64)
    assert share_of_the_bound(modelled(**given, kept=in_fp16), flash.oracle(**given)) > 10


def test_leaving_out_any_one_key_of_a_timed_head_fails():
    """It lowers each query's log-sum-exp by more than the key's weight."""
    given = inputs("shuffled", queries=LONG, keys=LONG, dim=128)
    lse = flash.oracle(**given)["lse"]
    q, k = (given[name][0, 0].astype(np.float32) for name in "qk")
    weights = np.exp(k @ q.T / math.sqrt(128) - lse.value[0, 0])
    assert (weights > lse.bound[0, 0]).any(axis=1).all()


@pytest.mark.slow
def test_the_hopper_rung_does_every_job_of_several_sections_with_four_warpgroups(judge):
    """With two SMs, a small shape has the rounds and sections of a large one. Its last warpgroup has no queries."""
    rung = COURSE.solution("flash_attention_cuda_hopper")
    assert "kernels.target.sm_count" in rung.python
    rung = rung.model_copy(update={"python": rung.python.replace("kernels.target.sm_count", "2")})
    cases = [case("rising", heads=5, kv_heads=1, queries=400, keys=430, dim=64, causal=True)]
    exercise = find_exercise("flash_attention_cuda")
    assert first_failure(judge.sandbox, None, CARDS["h100"], exercise, rung, cases, 0) == (1, None)
