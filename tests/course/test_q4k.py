"""The Q4_K oracle and the reference kernel agree with llama.cpp's gguf package, bit for bit."""

import numpy as np
import pytest

from autograder import simulate
from autograder.exercises.cases import Draw
from course.common import q4k
from course.week5.n01_q4k import exercises as n01_q4k

FAMILIES = ("normal", "subnormal", "any-factor", "summable", "nibbles", "scales", "minimums")


@pytest.fixture
def gguf():
    return pytest.importorskip("gguf")


def drawn(family):
    return Draw(np.random.default_rng(3), family)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_oracle_gives_ggufs_bits(gguf, family):
    w = n01_q4k.weights(drawn(family), 37, 1280)
    theirs = gguf.dequantize(w, gguf.GGMLQuantizationType.Q4_K)
    assert theirs.shape == (37, 1280) and q4k.decoded(w).tobytes() == theirs.tobytes()


def test_packing_undoes_unpacking():
    w = n01_q4k.weights(drawn("any-factor"), 37, 1280)
    assert np.array_equal(q4k.packed(q4k.fields(w)), w)


def test_the_reference_kernel_decodes_a_tensor_from_a_gguf_file(gguf, course, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "one.gguf", "llama")
    writer.add_tensor("w", n01_q4k.weights(drawn("normal"), 3, 512), raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    [tensor] = gguf.GGUFReader(tmp_path / "one.gguf").tensors
    out = np.zeros((3, 512), np.float32)
    simulate(course.solution("q4k_dequantize").cuda, "q4k_dequantize_kernel", 6, 256, (np.array(tensor.data), out, 6))
    assert np.array_equal(out, gguf.dequantize(tensor.data, tensor.tensor_type))


@pytest.mark.parametrize("family", ["normal", "summable"])
def test_the_gemv_oracle_is_the_product_of_the_decoded_operands(family):
    arguments = n01_q4k.gemv_arguments(drawn(family), m=19, k=n01_q4k.K, n=3)
    del arguments["y"]
    expected = n01_q4k.gemv(**arguments)["y"]
    vectors = arguments["x"] * np.repeat(arguments["x_scales"].astype(np.float64), 32, axis=1)
    product = vectors @ q4k.decoded(arguments["w"]).T
    assert np.abs(expected.value - product).max() < 1e-6 * np.abs(product).max()
    assert np.any(expected.bound) == (family == "normal")  # the timed shape must be exact
