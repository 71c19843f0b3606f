"""The FP8 and integer codecs against independent ones, on what an exercise's check cannot see."""

import runpy

import numpy as np
import pytest
import torch
from proof_files import COURSE

import autograder
from course.common.gpt2 import gpt2_sample
from course.week2.day12a_fp8.exercises import ALL_CODES, FORMATS

SOLUTIONS = COURSE.root / "kernels_solution" / "week2"
each_format = pytest.mark.parametrize("exponent_bits", FORMATS)


def reference(name):
    return runpy.run_path(SOLUTIONS / f"{name}.py")[name]


@each_format
def test_every_code_survives_decoding_and_encoding_with_the_sign_of_zero(exponent_bits):
    out = np.empty(256, np.float32)
    source = COURSE.solution("fp8_decode").cuda
    autograder.simulate(source, "decode_kernel", (1,), (256,), (ALL_CODES.copy(), out, 256, exponent_bits))
    expected = ALL_CODES.view(FORMATS[exponent_bits]).astype(np.float32)
    numbers = ~np.isnan(expected)
    assert np.isnan(out[~numbers]).all()
    np.testing.assert_array_equal(out[numbers].view(np.uint32), expected[numbers].view(np.uint32))
    np.testing.assert_array_equal(reference("fp8_encode")(out, exponent_bits)[numbers], ALL_CODES[numbers])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("symmetric", [True, False])
def test_the_quantizers_choose_the_scales_and_zero_points_that_torch_does(bits, symmetric):
    x = np.concatenate(gpt2_sample())
    q, scales, *zero_points = reference("quantize_symmetric" if symmetric else "quantize_asymmetric")(x, bits, 32)
    observer = torch.ao.quantization.PerChannelMinMaxObserver(
        dtype=torch.qint8 if symmetric else torch.quint8,
        qscheme=torch.per_channel_symmetric if symmetric else torch.per_channel_affine,
        quant_min=1 - 2 ** (bits - 1) if symmetric else 0,
        quant_max=2 ** (bits - symmetric) - 1,
    )
    blocks = observer(torch.from_numpy(x.reshape(-1, 32)))
    their_scales, their_zeros = observer.calculate_qparams()
    zeros = zero_points[0].reshape(-1, 1).astype(int) if zero_points else 0
    np.testing.assert_allclose(scales.ravel(), their_scales, rtol=1e-6)
    np.testing.assert_array_equal(zeros, their_zeros[:, None])
    theirs = torch.fake_quantize_per_channel_affine(
        blocks, their_scales, their_zeros.int(), 0, observer.quant_min, observer.quant_max
    )
    steps_apart = np.abs(q.reshape(-1, 32) - zeros - np.rint(theirs.numpy() / scales.reshape(-1, 1)))
    assert steps_apart.max() <= 1 and steps_apart.mean() < 1e-3  # torch multiplies by 1 / scale, which moves ties


def test_stochastic_rounding_is_right_on_average():
    x, u = np.meshgrid(np.float32([-2.25, -0.125, 0, 0.875, 7]), np.arange(64, dtype=np.float32) / 64)
    np.testing.assert_array_equal(reference("round_stochastic")(x, u).mean(axis=0), x[0])
