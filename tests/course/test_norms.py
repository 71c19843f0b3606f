"""The oracles of the two norm exercises agree with independent libraries, and accept what the statements say."""

import ml_dtypes
import numpy as np
import pytest
import torch

from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.judge.trial import Trial, outside_bound
from course.common.nvfp4 import decoded_rows
from course.week7.n02_norms_and_gradients import gradients
from course.week7.n02_norms_and_gradients.quantized_norm import FAMILIES, NEAR_TIE

FP4, FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn


def trial_of(exercise_id, family, **sizes):
    return Trial(find_exercise(exercise_id), case(family, **sizes), [0])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("error", [-9e-6, 9e-6])
def test_the_labs_read_what_torch_and_ml_dtypes_give_on_either_side_of_a_tie(family, error):
    trial = trial_of("rmsnorm_nvfp4", family, rows=131, k=1088)
    x, weight = (torch.from_numpy(trial.inputs[name]).double() for name in ("x", "weight"))
    y = torch.nn.functional.rms_norm(x, weight.shape, weight, trial.given["eps"]).numpy() * (1 + error)
    groups = y.reshape(131, -1, 16) / trial.given["global_scale"]
    scales = (np.abs(groups).max(axis=2, keepdims=True) / 6).clip(2**-6, 448).astype(FP8).astype(np.float64)
    right = ((groups / scales).astype(FP4).astype(np.float64) * scales).reshape(y.shape)
    assert np.array_equal(decoded_rows(*(trial.expected[name].value[None] for name in ("packed", "scales")))[0], right)


@pytest.mark.parametrize(("code", "passes"), [(0, True), (1, False)])
def test_only_a_zero_may_have_either_sign(code, passes):
    trial = trial_of("rmsnorm_nvfp4", "normal", rows=3, k=256)
    results = {name: expected.value.ravel().copy() for name, expected in trial.expected.items()}
    for shift in (0, 4):
        results["packed"][results["packed"] >> shift & 15 == code] |= 8 << shift
    assert (trial.compare(results) is None) == passes


@pytest.mark.parametrize("family", gradients.SIZES)
def test_the_gradients_are_autograds(family):
    trial = trial_of("rmsnorm_backward", family, rows=37, k=100)
    x, weight, dy = (torch.from_numpy(array).double().requires_grad_() for array in trial.inputs.values())
    torch.nn.functional.rms_norm(x, weight.shape, weight, trial.given["eps"]).backward(dy)
    for name, tensor in {"dx": x, "dweight": weight}.items():
        np.testing.assert_allclose(trial.expected[name].value, tensor.grad, rtol=1e-9)


@pytest.mark.parametrize(("rows", "passes"), [(slice(None), True), (slice(1, None), False)])
def test_the_longest_sum_of_dweight_may_go_one_atomic_at_a_time_and_may_lose_no_row(rows, passes):
    trial = trial_of("rmsnorm_backward", "normal", rows=20_000, k=64)
    x, dy = trial.inputs["x"][rows], trial.inputs["dy"][rows]
    terms = dy * x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + np.float32(trial.given["eps"]))
    assert outside_bound(np.cumsum(terms, axis=0)[-1], trial.expected["dweight"]).any() != passes


@pytest.mark.parametrize("family", FAMILIES)
def test_squares_that_are_added_one_by_one_move_no_value_across_a_tie(family):
    x = trial_of("rmsnorm_nvfp4", family, rows=16, k=16384).inputs["x"]
    rough, exact = (np.sqrt(np.cumsum(x.astype(dtype) ** 2, axis=1)[:, -1]) for dtype in (np.float32, np.float64))
    np.testing.assert_allclose(rough, exact, rtol=0.8 * NEAR_TIE)
