"""What the corpus cannot show of Blackwell's conversions, wide accesses and block-scaled mma.sync."""

import numpy as np
import pytest
from simulator.corpus import cases, formats
from simulator.simulating import memory_of, plan_for

from autograder.cards import BLACKWELL, CARDS
from autograder.devices.simulator import Simulator
from autograder.planner.nvrtc import compile_kernel

CORPUS = {case.name: case for case in cases()}
CONVERSIONS = ["narrow_floats_decoded", "narrow_floats_encoded", "powers_of_two_encoded"]


def run_case(name, card):
    case, card = CORPUS[name], CARDS[card]
    plan, memory = case.plan(card.target)
    Simulator(card=card, counting=False).run(plan, memory)
    return memory


@pytest.mark.parametrize("name", CONVERSIONS)
def test_the_instructions_convert_as_nvidias_software_does_on_an_older_card(name):
    np.testing.assert_array_equal(run_case(name, "b200")["out"], run_case(name, "a100")["out"])


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("narrow_floats_decoded", "cvt.rn.f16x2.e2m1x2"),
        ("narrow_floats_encoded", "cvt.rn.satfinite.e3m2x2.f32"),
        ("powers_of_two_encoded", "cvt.rp.satfinite.ue8m0x2.f32"),
        ("packed_floats", "fma.rn.f32x2"),
        ("bytes_stored_transposed", "stmatrix.sync.aligned.m16n8"),
        ("bytes_loaded_transposed", "ldmatrix.sync.aligned.m16n16"),
        ("scaled_nvfp4", "scale_vec::4X"),
        ("scaled_mxfp4", "scale_vec::2X"),
        ("scaled_mxfp8", "kind::mxf8f6f4"),
    ],
)
def test_the_compiler_chooses_the_instruction_that_a_kernel_is_evidence_for(name, instruction):
    case = CORPUS[name]
    assert instruction in case.plan(CARDS[case.card].target)[0].launches[0].kernel.ptx


@pytest.mark.parametrize(
    "name", [name for name, case in CORPUS.items() if CARDS[case.card].arch >= BLACKWELL and not case.planted]
)
def test_ptxas_assembles_what_the_simulator_runs(name):
    case = CORPUS[name]
    machine = CARDS[case.card].target.model_copy(update={"simulated": False})
    assert case.plan(machine)[0].launches[0].kernel.cubin


def finite_codes(kind, rng, count):
    codes = np.arange(127 if kind == "ue4m3" else 256, dtype=np.uint8)
    finite = codes if kind == "e2m1" else codes[np.isfinite(formats.decoded(codes, kind.removeprefix("u")))]
    return rng.permutation(np.resize(finite, count))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("scaled_nvfp4", ("e2m1", "e2m1")), ("scaled_mxfp4", ("e2m1", "e2m1")), ("scaled_mxfp8", ("e4m3", "e5m2"))],
)
def test_dot_scaled_is_right_on_every_code_and_on_widely_spread_scales(name, kinds):
    case, card, rng = CORPUS[name], CARDS["rtx5090"], np.random.default_rng(0)
    plan, memory = case.plan(card.target)
    scale_kind, factors = "e4m3" if name == "scaled_nvfp4" else "e8m0", []
    for operand, kind, rows in zip("ab", kinds, (64, 32), strict=True):
        codes, scales = memory[operand], memory[f"s{operand}"]
        codes[:] = finite_codes(kind, rng, len(codes))
        scales[:] = (
            finite_codes("ue4m3", rng, len(scales)) if scale_kind == "e4m3" else rng.integers(90, 160, len(scales))
        )
        factors.append(formats.scaled(codes, kind, scales, scale_kind, rows))
    Simulator(card=card).run(plan, memory)
    error = memory["out"].view(np.float32).reshape(64, 32) - factors[0] @ factors[1].T
    assert (np.abs(error) <= 2.0**-22 * (np.abs(factors[0]) @ np.abs(factors[1]).T)).all()


@pytest.mark.parametrize("kind", ["e2m1", "e2m3", "e3m2", "e4m3", "e5m2"])
def test_stochastic_rounding_of_four_values_is_unbiased(kind):
    register, bits = ("h", 4) if kind == "e2m1" else ("r", 8)
    source = f"""__global__ void k(const float* x, unsigned* out) {{
        unsigned {"short" * (bits == 4)} codes;
        asm("cvt.rs.satfinite.{kind}x4.f32 %0, {{%1, %2, %3, %4}}, %5;"
            : "={register}"(codes) : "f"(x[3]), "f"(x[2]), "f"(x[1]), "f"(x[0]), "r"(threadIdx.x * 0x01010101));
        out[threadIdx.x] = codes;
    }}"""
    card, args = CARDS["b200"], {"x": np.float32([0.1875, -1.3125, 5.125, -1e9]), "out": np.zeros(256, np.uint32)}
    Simulator(card=card).run(plan_for(compile_kernel(source, "k", card.target).kernel, 1, 256, args), memory_of(args))
    values = formats.decoded(args["out"][:, None] >> bits * np.arange(4) & (1 << bits) - 1, kind)
    least = formats.decoded(formats.encoded(args["x"][3:], kind), kind)
    np.testing.assert_array_equal(values.mean(axis=0), [*args["x"][:3], *least])
