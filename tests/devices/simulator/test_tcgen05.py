"""What tcgen05 gives the counters, the observers and the slices, and that ptxas takes every form that runs."""

from itertools import product

import numpy as np
import pytest
from simulator.corpus import cases
from simulator.simulating import line_of, plan_for
from simulator.test_bulk_slices import marked, slice_marks, storages

from autograder.cards import CARDS
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.device import run_steps
from autograder.devices.simulator.forecast import forecast
from autograder.devices.simulator.instructions.decoder import Decoder
from autograder.devices.simulator.launch import Session
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.program import load_program
from autograder.devices.simulator.sampling import SparseMemory, Surveyor
from autograder.devices.simulator.tensor_memory import TensorMemory, TensorOperation
from autograder.findings import AnswerError
from autograder.planner.nvrtc import compile_kernel

B200 = CARDS["b200"]
CASES = {case.name: case for case in cases()}


def edited(name, old, new):
    case = CASES[name]
    assert old in case.source
    return case.model_copy(update={"source": case.source.replace(old, new)})


def run(case, *observers):
    plan, memory = case.plan(B200.target)
    return Simulator(card=B200, observers=observers).run(plan, memory).counters, memory


@pytest.mark.parametrize(
    ("name", "products", "loaded"),
    [
        ("tcgen05_dual_nvfp4", 8, 2 * 16384 + 2 * 2048),
        ("tcgen05_pair", 8, 65536 + 2 * 4096),
        ("tcgen05_narrow_floats", 8, 8192 + 1536),
    ],
)
def test_products_and_loaded_bytes_are_counted(name, products, loaded):
    counters, _ = run(CASES[name])
    assert (counters.tensor_core_instructions, counters.global_load_bytes) == (products, loaded)


@pytest.mark.parametrize(
    ("name", "multiply_adds", "of_fp4", "operand_bytes"),
    [
        ("tcgen05_dual_nvfp4", 128 * 128 * 256, 128 * 128 * 256, 2 * 16384),  # its collector saves half of A's
        ("tcgen05_pair", 512 * 32 * 128, 0, 65536 + 2 * 4096),
        ("scaled_nvfp4", 0, 64 * 32 * 128, 0),
    ],
)
def test_multiply_adds_and_operands_are_counted(name, multiply_adds, of_fp4, operand_bytes):
    card = CARDS[CASES[name].card]
    counters = Simulator(card=card).run(*CASES[name].plan(card.target)).counters
    counted = counters.tcgen05_multiply_adds, counters.fp4_multiply_adds, counters.tcgen05_operand_bytes
    assert counted == (multiply_adds, of_fp4, operand_bytes)


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ("// copies", "", 2),
        ("EXPECT(full + s,", "if (i) WAIT(empty + (i - 1) % 2, (i - 1) / 2); EXPECT(full + s,", 1),
    ],
)
def test_stages_in_flight_are_those_that_the_producer_has_not_waited_for(old, new, stages):
    assert run(edited("tcgen05_ring", old, new))[0].stages_in_flight == stages


def test_an_observer_sees_the_sums_in_tensor_memory():
    class Sums(Observer):
        def __init__(self, machine):
            self.memory = machine.state(TensorMemory)

        def on_async_start(self, operation):
            if isinstance(operation, TensorOperation) and operation.name == "tcgen05.dealloc":
                seen.append(self.memory.cells[:, :, :32].view(np.float32).ravel())

    seen, case = [], CASES["tcgen05_tile"]
    run(case, Sums)
    np.testing.assert_array_equal(seen, [case.expected()["out"]])


def test_unwritten_cells_that_the_result_does_not_use_are_no_fault():
    case = edited("tcgen05_tile", "AFTER_SYNC();\n    STORE", "float4 unused; TMEM_LOAD(unused, sums + 60);\n    STORE")
    np.testing.assert_array_equal(run(case)[1]["out"].view(np.float32), case.expected()["out"])


@pytest.mark.parametrize("lanes", ["0", "OWN_LANES + (128 << 16)"])
def test_a_warp_reaches_its_own_lanes_as_kernels_for_a_b200_name_them(lanes):
    case = edited("tcgen05_tile", "sums + OWN_LANES", f"sums + {lanes}")
    np.testing.assert_array_equal(run(case)[1]["out"].view(np.float32), case.expected()["out"])


@pytest.mark.parametrize("address", ["&done", "uint64_t(SHARED(&done))"], ids=["generic", "widened_as_by_triton_3_6"])
def test_a_commit_with_no_state_space_finds_its_mbarrier(address):
    commit = f'PTX("tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%0];" :: "l"({address}));'
    case = edited("tcgen05_tile", "MMA_COMMIT(&done);", commit)
    np.testing.assert_array_equal(run(case)[1]["out"].view(np.float32), case.expected()["out"])


def test_an_allocation_waits_until_another_warp_has_freed_the_columns():
    first = "if (t < 32) ALLOC(&slot, 512);\n    __syncthreads();\n    if (t >= 96) DEALLOC(0, 512);\n    "
    case = edited("tcgen05_tile", "if (t < 32) ALLOC", f"{first}if (t < 32) ALLOC")
    np.testing.assert_array_equal(run(case)[1]["out"].view(np.float32), case.expected()["out"])


def test_a_survey_runs_a_pair_together():
    case = CASES["tcgen05_pair"]
    plan, memory = case.plan(B200.target)
    surveyor = Surveyor(SparseMemory(plan, {"a": lambda: memory["a"], "b": lambda: memory["b"]}), B200.target)
    results, _ = surveyor.run(surveyor.survey({"out": np.array([16000])}), 1e9)
    np.testing.assert_array_equal(results["out"].view(np.int32), case.expected()["out"][8192:])


def test_a_slice_keeps_an_mma_that_decides_the_addresses():
    choosing = "float4 v; TMEM_LOAD(v, sums + OWN_LANES); out[row * 32 + (v.x > 0)] = 1;"
    case = edited("tcgen05_tile", "STORE_ROW(out + row * 32, sums + OWN_LANES, 32);", choosing)
    expected = np.arange(0, 8192, 32) + (case.expected()["out"][::32] > 0)
    assert marked(slice_marks(case, "stores", with_data=True), case)["out"] == expected.tolist()


def test_a_forecast_covers_an_if_on_the_sums_without_computing_them():
    rare = "float4 v; TMEM_LOAD(v, sums + OWN_LANES); if (v.x == 0.5f) out[t] = 1;"
    case = edited("tcgen05_tile", "STORE_ROW(out + row * 32, sums + OWN_LANES, 32);", rare)
    plan, memory = case.plan(B200.target)
    coverage = forecast(plan, storages(memory), ["a", "b"], B200.target).coverage
    assert (line_of(case.source, "// loads"), "st") in {(line, what) for _, line, what in coverage}


def transfers():
    for (shape, least), repeats, packs in product(
        {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, "16x32bx2": 1}.items(), (1, 4, 32), (False, True)
    ):
        registers = "{" + ", ".join(f"v{number}" for number in range(least * repeats)) + "}"
        form, split = f"sync.aligned.{shape}.x{repeats}", ", 64" * (shape == "16x32bx2")
        yield f"ld.{form}{'.pack::16b' * packs}.b32 {registers}, [t]{split}"
        yield f"st.{form}{'.unpack::16b' * packs}.b32 [t]{split}, {registers}"


def issued(group):
    multicasts = ["32x128b.warpx4", "64x128b.warpx2::02_13", "64x128b.warpx2::01_23"]
    for shape, packing in product(["128x256b", "128x128b", "4x256b", *multicasts], ["b4x16_p64", "b6x16_p32", ""]):
        yield f"cp.cta_group::{group}.{shape}{packing and '.b8x16.'}{packing} [t], d"
    mask = "{" + ", ".join("t" * 4 * group) + "}"
    forms = [(kind, rest) for kind in ("f16", "tf32", "i8", "f8f6f4") for rest in ("p", f"{mask}, p")]
    forms += [("f16", "p, 3"), ("tf32", f"{mask}, p, 3")]
    for kind, sizes in {
        "mxf8f6f4": ("", ".scale_vec::1X", ".block32"),
        "mxf4": ("", ".scale_vec::2X", ".block32"),
        "mxf4nvf4": (".scale_vec::2X", ".scale_vec::4X", ".block16", ".block32"),
    }.items():
        forms += [(f"{kind}.block_scale{size}", "[t], [t], p") for size in sizes]
    collectors = ["", *(f".collector::a::{usage}" for usage in ("fill", "use", "lastuse", "discard"))]
    for (kind, rest), a, collector in product(forms, ("d", "[t]"), collectors):
        yield f"mma.cta_group::{group}.kind::{kind}{collector} [t], {a}, d, t, {rest}"


def kernel_of(forms):
    declared = ".reg .b32 t, v<128>; .reg .b64 d; .reg .pred p; mov.b32 t, %0; mov.b64 d, %1; setp.ne.b32 p, t, 0;"
    body = "".join(f'"tcgen05.{form};\\n"\n' for form in forms)
    source = f'__global__ void k(int t, long long d) {{ asm volatile("{{ {declared}"\n{body}"}}" :: "r"(t), "l"(d)); }}'
    return compile_kernel(source, "k", B200.target).kernel


@pytest.mark.parametrize("forms", [[*transfers()], [*issued(1)], [*issued(2)]], ids=["transfers", "single", "pairs"])
def test_ptxas_assembles_the_forms_that_the_simulator_decodes(forms):
    kernel = kernel_of(forms)
    program = load_program(kernel.ptx, kernel.entry, "cuda", B200.arch)
    found = [each for block in program.blocks for each in block.body if each.name == "tcgen05"]
    assert len([Decoder(each, result_is_used=True).build() for each in found]) == len(forms)


@pytest.mark.parametrize(
    "form",
    [
        "shift.cta_group::1.down [t]",
        "mma.ws.cta_group::1.kind::f16 [t], d, d, t, p",
        "mma.sp.cta_group::1.kind::f16 [t], d, d, [t], t, p",
        "mma.cta_group::1.kind::f16.ashift [t], [t], d, t, p",
    ],
)
def test_a_form_that_the_simulator_lacks_is_unsupported(form):
    with pytest.raises(AnswerError) as caught:
        Simulator(card=B200).run(plan_for(kernel_of([form]), 1, 1, {"t": 0, "d": np.int64(0)}), {})
    assert caught.value.finding.kind == "unsupported"


def test_what_ptxas_rejects_is_a_compile_error():
    with pytest.raises(AnswerError) as caught:
        kernel_of(["cp.cta_group::1.32x128b [t], d"])
    assert caught.value.finding.kind == "compile_error"


def test_mixed_groups_are_a_compile_error_at_both_lines():
    source = """#include <cuda/ptx>
    __global__ void k() {
        cuda::ptx::tcgen05_relinquish_alloc_permit(cuda::ptx::cta_group_1);
        cuda::ptx::tcgen05_relinquish_alloc_permit(cuda::ptx::cta_group_2);
    }"""
    with pytest.raises(AnswerError) as caught:
        compile_kernel(source, "k", B200.target)
    assert (caught.value.finding.kind, [site.line for site in caught.value.finding.sites]) == ("compile_error", [3, 4])


def test_a_load_that_is_too_wide_for_the_launch_bounds_is_a_compile_error_at_its_line():
    results, outputs = (", ".join(form.format(i) for i in range(64)) for form in ("%{}", '"=r"(r[{}])'))
    source = f"""__global__ __launch_bounds__(1024) void k(unsigned* out) {{ unsigned r[64];
        asm volatile("tcgen05.ld.sync.aligned.32x32b.x64.b32 {{{results}}}, [%64];" : {outputs} : "r"(*out));
        for (int i = 0; i < 64; ++i) out[i] = r[i]; }}"""
    with pytest.raises(AnswerError, match="line 2: this needs more than the 64 registers"):
        compile_kernel(source, "k", B200.target)


def test_a_forecast_is_near_the_work_of_the_products():
    case = CASES["tcgen05_dual_nvfp4"]
    plan, memory = case.plan(B200.target)
    session = Session.on(plan, storages(memory), B200.target)
    expected = forecast(plan, storages(memory), ["a", "b", "sa", "sb"], B200.target).cost()
    run_steps(plan, session)
    assert 0.5 < expected / session.work < 2
