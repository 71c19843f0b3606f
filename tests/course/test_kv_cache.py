"""The KV-cache notebooks against independent libraries: the quantizer, the sample's findings, and the baseline."""

import runpy

import numpy as np
import pytest
import torch
from proof_files import COURSE

from autograder.exercises import find_exercise
from autograder.exercises.cases import case
from autograder.judge.trial import Trial
from course.common import kv_sample, nvfp4
from course.common.kv_sample import attend, round_trip
from course.week4.n03_kv_cache.exercises import RESULTS
from course.week4.n04_fused_quantized_attention import fp16_cache

LAYERS = kv_sample.layers()
LAB = find_exercise("quantized_decode_attention")


def reference(name):
    return runpy.run_path(str(COURSE.solution_path(name)))[name]


def scales(layer, headroom=2):
    return headroom * layer.k_amax / 448, headroom * layer.v_amax / 2688


def error(got, right):
    return np.linalg.norm(got - right) / np.linalg.norm(right)


@pytest.mark.parametrize("headroom", [0.25, 2, 4096])
def test_the_quantizer_stores_what_the_notebook_measures_with_ml_dtypes(headroom):
    layer = LAYERS[15]
    k_scale, v_scale = scales(layer, headroom)
    k, v, sfv = reference("kv_cache_quantize")(layer.k, layer.v, k_scale, v_scale)
    keys, values = nvfp4.E4M3_VALUES[k] * k_scale[:, None, None], nvfp4.decoded(v, sfv) * v_scale[:, None, None]
    assert np.isclose(keys, round_trip(layer.k, "FP8", layer.k_amax, headroom)).mean() > 0.999  # but for near-ties
    assert np.isclose(values, round_trip(layer.v, "NVFP4", layer.v_amax, headroom)).mean() > 0.999


def test_a_cache_that_grows_equals_one_made_whole_and_has_the_size_that_was_worked_out():
    layer, quantize = LAYERS[5], reference("kv_cache_quantize")
    whole = quantize(layer.k, layer.v, *scales(layer))
    pieces = [quantize(layer.k[:, at], layer.v[:, at], *scales(layer)) for at in (slice(255), slice(255, None))]
    for name, array, *parts in zip(RESULTS, whole, *pieces, strict=True):
        assert np.array_equal(np.hstack(parts), array), name
    config = {"num_hidden_layers": 1, "hidden_size": 576, "num_attention_heads": 9, "num_key_value_heads": 3}
    stored = sum(array.nbytes for array in (*whole, *scales(layer)))
    assert reference("kv_cache_bytes")(config, [256], "FP8", "NVFP4") == stored


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_format_does_about_three_times_the_harm_in_the_keys(layer):
    exact = attend(layer.q, layer.k, layer.v)
    for stored_as in ("FP8", "NVFP4"):
        keys = error(attend(layer.q, round_trip(layer.k, stored_as, layer.k_amax), layer.v), exact)
        values = error(attend(layer.q, layer.k, round_trip(layer.v, stored_as, layer.v_amax)), exact)
        assert 2.25 < keys / values < 3.5


def test_the_notebook_quotes_the_whole_models_recorded_divergences():
    text = (COURSE.root / "source/week4/03_kv_cache.ipynb").read_text(encoding="utf-8")
    divergence = kv_sample.whole_model().divergence
    for keys, values, size in (("FP8", "FP8", 256), ("FP8", "NVFP4", 200), ("NVFP4", "FP8", 200)):
        assert f"| {keys}, {values} | {size} | {1000 * divergence[keys, values]:.2g} |" in text


@pytest.mark.parametrize("folded", [True, False])
def test_the_baseline_does_the_labs_work(folded):
    trial = Trial(LAB, case(batch=2, capacity=100, heads=6, kv_heads=2, dim=64), [0])
    prepared = fp16_cache.widened(*map(torch.from_numpy, trial.inputs.values()), out=None)
    out = fp16_cache.sdpa(*prepared, backend="MATH", folded=folded)
    assert trial.compare({"out": out.contiguous().numpy().ravel().view(np.uint8)}) is None
