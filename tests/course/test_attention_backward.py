"""The oracle of attention's backward pass, what its bounds let through, and the measure of what an answer holds."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from autograder.exercises.cases import Draw
from course.common import attention, held_memory
from course.week7.n03_attention_backward import in_kernels
from course.week7.n03_attention_backward.gradients import NAMES


def inputs(family="normal", **sizes):
    arguments = in_kernels.arguments(Draw(np.random.default_rng(0), family), **sizes)
    return {name: value for name, value in arguments.items() if name not in NAMES}


def in_fp16(x):
    return x.astype(np.float16).astype(np.float32)


def unchanged(x):
    return x


def modelled(causal, scores_as=unchanged, weights_as=unchanged, scale_first=False, **arrays):
    """One head, as a kernel rounds it."""
    q, k, v, out, lse, d_out = (x[0, 0].astype(np.float32) for x in arrays.values())
    scale, seen = q.shape[1] ** -0.5, np.arange(len(k)) <= attention.last_keys(len(q), len(k), causal)[:, None]
    weights = weights_as(np.exp(np.where(seen, scores_as(q @ k.T) * scale - lse[:, None], -np.inf)))
    d_scores = weights * (d_out @ v.T - (d_out * out).sum(axis=1, keepdims=True))
    d_scores = in_fp16(d_scores * scale) if scale_first else in_fp16(d_scores) * scale
    return dict(zip(NAMES, map(in_fp16, (d_scores @ k, d_scores.T @ q, in_fp16(weights).T @ d_out)), strict=True))


def shares_of_the_bounds(got, expected):
    return [np.max(np.abs(got[name] - right.value) / right.bound) for name, right in expected.items()]


def test_the_oracle_agrees_with_sdpa_on_grouped_causal_heads():
    given = inputs(batch=2, heads=4, kv_heads=2, queries=140, keys=150, dim=64, causal=True)
    leaves = [torch.tensor(given[name], dtype=torch.float64, requires_grad=True) for name in "qkv"]
    seen = torch.ones(140, 150, dtype=torch.bool).tril(10)
    out = torch.nn.functional.scaled_dot_product_attention(*leaves, attn_mask=seen, enable_gqa=True)
    out.backward(torch.tensor(given["d_out"], dtype=torch.float64))
    for leaf, expected in zip(leaves, in_kernels.oracle(**given).values(), strict=True):
        assert np.allclose(expected.value, leaf.grad, atol=1e-6)


@pytest.mark.parametrize("family", ["normal", "huge", "negative", "rising", "falling", "level"])
@pytest.mark.parametrize(
    ("queries", "keys", "causal"), [(1, 1, False), (900, 3, False), (3, 4200, True), (70, 70, True)]
)
def test_the_allowed_roundings_pass_in_either_order(family, queries, keys, causal):
    given = inputs(family, queries=queries, keys=keys, dim=128, causal=causal)
    expected = in_kernels.oracle(**given)
    for options in ({}, {"weights_as": in_fp16, "scale_first": True}):
        assert max(shares_of_the_bounds(modelled(**given, **options), expected)) < 1


def test_scores_in_fp16_fail():
    given = inputs("negative", queries=3, keys=37, dim=64)
    assert max(shares_of_the_bounds(modelled(**given, scores_as=in_fp16), in_kernels.oracle(**given))) > 5


@pytest.mark.parametrize(("queries", "keys", "name"), [(5, 4200, "dq"), (2100, 5, "dk"), (2100, 5, "dv")])
def test_leaving_a_small_tile_out_of_the_longest_sum_fails(queries, keys, name):
    def without_a_tile(weights):
        (weights if queries > keys else weights.T)[-16:] = 0
        return weights

    given = inputs(queries=queries, keys=keys, dim=128)
    expected = {name: in_kernels.oracle(**given)[name]}
    assert shares_of_the_bounds(modelled(**given, weights_as=without_a_tile), expected)[0] > 1


def held(kilobytes_after):
    """What is said of a process that has changed `kilobytes_after(n)` when it asks for tile n."""
    memory = SimpleNamespace(snapshot=dict, bytes_changed=lambda _: kilobytes_after(number) << 10)
    watch = held_memory.HeldMemory(SimpleNamespace(memory=memory), np.empty((4096, 16)), 32)
    for number in range(128):  # noqa: B007
        watch.measure()
    return held_memory.excess(watch.most)


def test_keeping_a_little_of_every_tile_is_too_much():
    assert "the limit is 128 KB" in held(lambda number: 48 + 2 * number)


@pytest.mark.parametrize("tiles", [range(128), range(60, 128), range(60, 70)])
def test_a_lone_jump_in_memory_is_not_held_against_an_answer(tiles):
    assert held(lambda number: 70 + 600 * (number in tiles)) is None
