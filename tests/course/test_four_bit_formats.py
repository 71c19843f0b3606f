"""INT4 and NVFP4: the references agree with independent codecs, and refuse what the formats cannot hold."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from proof_files import COURSE, stub

from autograder import values
from autograder.devices.simulator import TARGET
from autograder.planner.protocol import describe
from course.common import nvfp4, nvfp4_quantizing
from course.week2.day13a_int8_int4 import exercises as day13a
from course.week2.day13b_nvfp4 import exercises as day13b

FP4, FP8 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
TORCHAO = values.loads((Path(__file__).parents[1] / "data" / "torchao_nvfp4.json").read_text(encoding="utf-8"))


def reference(name):
    return runpy.run_path(str(COURSE.solution_path(name)))[name]


int4_pack, quantize, scale_layout = map(reference, ("int4_pack", "nvfp4_quantize", "nvfp4_scale_layout"))


def nibbles(packed):
    return np.stack([packed & 0xF, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)


def with_ties(levels):
    """The levels, the midpoints between them, and the float32 on either side of each midpoint."""
    ties = (levels[:-1] + levels[1:]) / 2
    return np.concatenate([levels, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])


def blocks_led_by(*columns):
    """A block for each row of the columns, after one that makes g = 1."""
    x = np.zeros((1 + len(columns[-1]), 16), np.float32)
    x[0, 0] = 2688
    x[1:, : len(columns)] = np.stack(np.broadcast_arrays(*columns), axis=-1)
    return x


def test_every_pair_of_int4_values_packs_as_ml_dtypes_encodes_them():
    q = np.indices((16, 16)).reshape(2, -1).T.astype(np.int8) - 8
    assert np.array_equal(nibbles(int4_pack(q)), q.astype(ml_dtypes.int4).view(np.uint8) & 0xF)


def test_every_e2m1_code_tie_and_saturation_agrees_with_ml_dtypes():
    magnitudes = np.append(with_ties(nvfp4.E2M1_VALUES[:8]), np.float32([6.01, 6.37]))
    numbers = np.concatenate([magnitudes, -magnitudes])
    packed, scales, g = quantize(blocks_led_by(6, numbers, numbers))  # in both nibbles
    assert g == 1 and (nvfp4.E4M3_VALUES[scales[1:]] == 1).all()
    expected = numbers.astype(FP4).view(np.uint8)
    assert set(expected) == set(range(16))
    assert np.array_equal(nibbles(packed)[1:, 1:3], np.stack([expected, expected], axis=-1))


def test_every_scale_and_tie_between_scales_agrees_with_ml_dtypes():
    x = blocks_led_by(6 * with_ties(nvfp4.E4M3_VALUES[:127]))
    ideal = np.maximum(x[:, :1].astype(np.float64) / 6, 2.0**-6)
    assert np.array_equal(quantize(x)[1], ideal.astype(np.float32).astype(FP8).view(np.uint8))


@pytest.mark.parametrize("name", TORCHAO["quantized"])
def test_torchao_differs_from_the_reference_only_at_ties(name):
    x, theirs = (TORCHAO["quantized"][name][key] for key in ("x", "result"))
    packed, scales, g = ours = quantize(x)
    assert day13b.compare_quantized(theirs, list(ours), x) is None
    assert g == theirs[2] and np.array_equal(scales, theirs[1])
    quotients = np.abs(x) / (nvfp4.E4M3_VALUES[scales].repeat(16, axis=-1) * g)
    differing = quotients[nibbles(packed) != nibbles(theirs[0])]
    assert (
        np.isclose(differing[:, None], nvfp4_quantizing.TIES, rtol=nvfp4_quantizing.NEAR_TIE, atol=0).any(axis=1).all()
    )


def test_the_scale_layout_is_torchaos():
    assert np.array_equal(scale_layout(TORCHAO["layout"]["scales"]), TORCHAO["layout"]["result"])


def test_a_scale_may_fall_on_either_side_of_a_tie_and_its_codes_follow_it():
    x = blocks_led_by(np.float32([6 * 17]), np.float32([43]))  # 17 lies between the scales 16 and 18
    nudged = x * np.float32([[1], [1 + 2e-7]])
    down, up = list(quantize(x)), list(quantize(nudged))
    assert down[1][1] + 1 == up[1][1] and not np.array_equal(down[0], up[0])
    assert day13b.compare_quantized(up, down, x) is None
    assert "Divide by the stored one" in day13b.compare_quantized([down[0], up[1], 1.0], down, x)


@pytest.mark.parametrize(
    "result",
    [
        None,
        [1, 2],
        [None, None, 1.0],
        [np.zeros(8, np.uint8), np.uint8([0x7F]), 1.0],
        [np.zeros(8, np.uint8), np.uint8([8]), "1"],
    ],
)
def test_a_malformed_result_is_described(result):
    x = np.zeros(16, np.float32)
    assert day13b.compare_quantized(result, list(quantize(x)), x)


def test_zeros_get_the_smallest_scale():
    x = np.zeros((2, 16), np.float32)
    packed, scales, g = quantize(x)
    assert not packed.any() and (scales == 0x08).all() and g == 1
    x[0] = 1
    packed, scales, _ = quantize(x)
    assert not packed[1].any() and scales.tolist() == [[0x7E], [0x08]]


@pytest.mark.parametrize("amax", [1e-45, 1e-40, 1e-30, 3e38])
def test_the_ends_of_float32_give_no_nan(amax):
    x = np.linspace(-amax, amax, 32).astype(np.float32)
    packed, scales, g = quantize(x)
    assert np.abs(nvfp4.decoded(packed, scales).astype(np.float64) * g - x).max() <= max(0.2 * amax, 2e-45)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nan_and_inf_are_refused(bad):
    with pytest.raises(ValueError, match="NaN or Inf"):
        quantize(np.float32([*range(31), bad]))


@pytest.mark.parametrize(("codec", "k"), [(int4_pack, 1), (int4_pack, 3), (quantize, 8), (quantize, 17)])
def test_a_codec_refuses_a_k_that_its_format_cannot_hold(codec, k):
    with pytest.raises(ValueError, match="K must be"):
        codec(np.zeros((16, k), np.int8))


def launcher_arguments(name, k):
    a, vector = np.zeros((2, k), np.int8), np.zeros(2, np.float32)
    packed = np.zeros((2, k // 2), np.uint8)
    return {
        "gemv_int8": (a, vector, a[0], 1.0, vector),
        "gemv_int4": (packed, np.zeros((2, k // 32), np.float16), np.zeros(k, np.float32), vector),
        "nvfp4_dequantize": (packed, np.zeros((2, k // 16), np.uint8), 1.0, np.zeros((2, k), np.float16)),
    }[name]


@pytest.mark.parametrize("answer_to", [COURSE.solution, stub], ids=["reference", "stub"])
@pytest.mark.parametrize(
    ("name", "k"), [("gemv_int8", 20), ("gemv_int8", 2**17), ("gemv_int4", 48), ("nvfp4_dequantize", 24)]
)
def test_a_launcher_refuses_a_k_that_its_format_cannot_hold(judge, answer_to, name, k):
    call = describe((f"argument{i}", value) for i, value in enumerate(launcher_arguments(name, k)))
    assert "ValueError: K must be" in judge.sandbox.plan(answer_to(name), name, TARGET, [call]).finding.message


def test_the_lookup_for_large_cases_equals_the_plain_oracle():
    rng = np.random.default_rng(0)
    packed, scales = rng.integers(256, size=(64, 512), dtype=np.uint8), rng.integers(127, size=(64, 64), dtype=np.uint8)
    plain = (nvfp4.decoded(packed, scales) * 2.0**-12).astype(np.float16)
    assert np.array_equal(day13b.dequantized(packed, scales, 2.0**-12)["out"].value, plain)


def test_the_library_baselines_do_the_same_work():
    import torch

    rng = np.random.default_rng(0)
    packed, scales = rng.integers(256, size=(4, 32), dtype=np.uint8), rng.integers(127, size=(4, 4), dtype=np.uint8)
    out, y = torch.empty(4, 64, dtype=torch.float16), torch.empty(4)
    day13b.torch_lookup(torch.from_numpy(packed), torch.from_numpy(scales), 0.5, out)
    assert np.array_equal(out.numpy(), day13b.dequantized(packed, scales, 0.5)["out"].value)

    operands = packed.view(np.int8), np.float32([1, 2, 3, 4]), packed[0].view(np.int8)
    day13a.torch_convert_first(*map(torch.from_numpy, operands), 0.5, y)
    assert np.array_equal(y.numpy(), day13a.int8_product(*operands, 0.5)["y"].value)


def test_the_tables_of_values_are_those_of_ml_dtypes():
    for table, dtype in ((nvfp4.E2M1_VALUES, ml_dtypes.float4_e2m1fn), (nvfp4.E4M3_VALUES, ml_dtypes.float8_e4m3fn)):
        assert table.tobytes() == np.arange(len(table), dtype=np.uint8).view(dtype).astype(np.float32).tobytes()
    assert (len(nvfp4.E2M1_VALUES), len(nvfp4.E4M3_VALUES)) == (16, 256)
