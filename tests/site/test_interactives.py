"""Each interactive in a browser: it works by keyboard, and its numbers are those of the Python side."""

import itertools
import json
import runpy

import ml_dtypes
import numpy as np
import pytest
from proof_files import COURSE

from autograder import simulate
from autograder.lessons import interactives
from course.week1.day02_gpu_model.exercises import SM_LIMITS

pytestmark = pytest.mark.xdist_group("interactives")
each_interactive = pytest.mark.parametrize("name", interactives.names())
long_sweep = pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="module")  # only of arithmetic
TRY = """settings => settings.map(setting => {
    for (const [name, value] of Object.entries(setting)) {
        const field = document.querySelector(`[name=${name}]`);
        field.value = value;
        field.dispatchEvent(new Event("input"));
    }
    const shown = [...document.querySelectorAll("[data-fact]")];
    return Object.fromEntries(shown.map(b => [b.dataset.fact, b.dataset.value]));
})"""


@pytest.fixture
def show(page):
    def show(name):
        page.set_content(interactives.embedded(name))
        page.locator(".kci").wait_for()
        return page

    return show


@pytest.fixture
def facts(show):
    def facts(name, settings):
        page = show(name)
        page.get_by_text("Just show me").click()
        return [{key: float(value) for key, value in shown.items()} for shown in page.evaluate(TRY, settings)]

    return facts


def every(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def reference(name):
    return runpy.run_path(str(COURSE.solution_path(name)))[name]


@each_interactive
def test_it_takes_a_prediction_and_follows_its_controls_by_keyboard(show, name):
    page = show(name)
    outcome, verdict = page.locator("[data-fact]"), page.get_by_role("status")
    assert outcome.count() == 0
    while page.evaluate("document.activeElement.name") != "prediction":
        page.keyboard.press("Tab")
    page.keyboard.type("-12345\n")
    assert verdict.inner_text().startswith("You said -12,345")
    page.keyboard.press("Control+a")
    page.keyboard.type(outcome.first.inner_text() + "\n")
    assert verdict.inner_text().startswith("Right")
    page.evaluate("document.querySelector('[role=status]').replaceChildren()")
    for field in page.locator(".kci-controls input, .kci-controls select").all():
        before, setting = page.inner_html(".kci"), {field.get_attribute("name"): field.input_value()}
        keys = ("Home", "9") if field.get_attribute("type") else ("ArrowUp", "ArrowDown", "ArrowDown")
        assert any(field.press(key) or page.inner_html(".kci") != before for key in keys), setting
        page.evaluate(TRY, [setting])


@each_interactive
def test_bad_input_is_named_and_the_limits_work(show, name):
    page = show(name)
    page.get_by_text("Just show me").click()
    for field in page.locator(".kci-controls input").all():
        key, good = field.get_attribute("name"), field.input_value()
        for bad in ("", "1e99", "<b>x</b>"):
            assert page.evaluate(TRY, [{key: bad}]) == [{}]
            assert field.locator("..").inner_text().strip() in page.get_by_role("status").inner_text()
        for limit in filter(None, (field.get_attribute("min"), field.get_attribute("max"))):
            assert page.evaluate(TRY, [{key: limit}]) != [{}] or page.get_by_role("status").inner_text()
        assert page.evaluate(TRY, [{key: good}]) != [{}]


@long_sweep
def test_sectors_are_the_simulators(facts):
    settings = every(width=[1, 2, 4, 8, 16], stride=[0, 1, 2, 3, 8, 33], offset=[0, 1, 7])
    types = {1: "char", 2: "short", 4: "int", 8: "int2", 16: "int4"}
    for setting, shown in zip(settings, facts("coalescing-visualizer", settings), strict=True):
        source = f"using T = {types[setting['width']]};" + (
            "__global__ void k(const T* x, T* out, int stride, int offset) "
            "{ out[threadIdx.x] = x[offset + stride * threadIdx.x]; }"
        )
        x, out = (np.zeros(size, f"i{min(setting['width'], 4)}") for size in (8192, 128))
        counts = simulate(source, "k", 1, 32, (x, out, setting["stride"], setting["offset"]))
        assert shown["sectors"] == counts.global_load_sectors, setting


@long_sweep
def test_bank_conflicts_are_the_simulators(facts):
    reads = ["[lane][0]", "[0][lane]", "[lane][lane]", "[lane / 8][lane % 8]", "[lane / 2][0]", "[0][0]"]
    settings = every(read=[f"tile{read}" for read in reads], pitch=[32, 33, 34, 40, 63])
    for setting, shown in zip(settings, facts("bank-conflict-simulator", settings), strict=True):
        source = """__global__ void k(float* out) {
            __shared__ float tile[32][PITCH];
            int lane = threadIdx.x;
            for (int i = lane; i < 32 * PITCH; i += 32) (&tile[0][0])[i] = out[lane] + i;
            __syncthreads();
            out[lane] = READ;
        }""".replace("PITCH", str(setting["pitch"])).replace("READ", setting["read"])
        assert shown["conflicts"] == simulate(source, "k", 1, 32, (np.zeros(32, np.float32),)).shared_bank_conflicts


@pytest.mark.parametrize(
    ("name", "dtype", "bits"),
    [
        ("E2M1", ml_dtypes.float4_e2m1fn, 4),
        ("E4M3", ml_dtypes.float8_e4m3fn, 8),
        ("E5M2", ml_dtypes.float8_e5m2, 8),
        ("FP16", np.float16, 16),
        ("BF16", ml_dtypes.bfloat16, 16),
        ("FP32", np.float32, 32),
    ],
)
@long_sweep
def test_bits_are_those_of_ml_dtypes(facts, name, dtype, bits):
    high = np.arange(2 ** min(bits, 9)) << max(bits - 9, 0)  # every sign and exponent
    codes = np.unique([high, high + np.random.default_rng(0).integers(2 ** max(bits - 9, 0), size=high.size)])
    shown = facts("fp-bit-toggle", every(format=[name], code=codes.tolist()))
    with np.errstate(invalid="ignore"):
        expected = codes.astype(f"u{np.dtype(dtype).itemsize}").view(dtype).astype(np.float64)
    np.testing.assert_array_equal([each["value"] for each in shown], expected)


def test_a_bit_flips_by_keyboard_and_keeps_the_focus(show):
    page = show("fp-bit-toggle")
    page.get_by_text("Just show me").click()
    page.get_by_label("bit 7, sign").focus()
    for expected in ("-5", "5"):
        page.keyboard.press("Space")
        assert page.locator("[data-fact=value]").inner_text() == expected


def test_occupancy_is_the_drivers(facts):
    record = json.loads((COURSE.root / "tests/data/driver_occupancy.json").read_text())
    launches = [dict(zip(record["columns"], launch, strict=True)) for launch in record["launches"]]
    expected = [launch.pop("blocks") for launch in launches]
    assert "H100" in record["card"] and len(set(expected)) > 8
    assert [shown["blocks"] for shown in facts("occupancy-calculator", launches)] == expected


def test_occupancy_states_its_rules_and_shows_its_working(show):
    page = show("occupancy-calculator")
    page.evaluate(TRY, [{"threads": 128, "registers": 32, "shared": 32768}])
    assert "reserves 1 KB" in page.inner_text(".kci") and "rounded up to a multiple of 8" in page.inner_text(".kci")
    page.get_by_text("Just show me").click()
    assert "32,768 bytes and the reserved 1,024 take 33,792 of the 233,472, so 6 fit" in page.inner_text(".kci")


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("1,000, 1,001", ["1,000", "1,001"]),
        ("[-1,000.5; 2]", ["-1,001", "2"]),
        ("1,2,3", ["1", "2", "3"]),
        ("1,000", ["1,000"]),
        ("100,200", []),
        ("1,000,1,001", []),
        ("1,5 2,5", []),
    ],
)
def test_a_list_is_read_as_it_was_meant_or_refused(show, typed, numbers):
    page = show("softmax-viz")
    page.get_by_text("Just show me").click()
    page.evaluate(TRY, [{"logits": typed}])
    assert page.locator("td:first-child").all_inner_texts() == numbers
    assert ("one number or several" in page.get_by_role("status").inner_text()) == (not numbers)


def test_the_cards_limits_are_those_of_day_2():
    for name, limits in SM_LIMITS.items():
        card = interactives.cards()[name]
        assert (card["blocks"], card["warps"]) == (limits["blocks"], limits["warps"])
        assert 1024 * card["shared_kb"] == limits["shared_bytes"]


def test_scale_offsets_are_the_exercises(facts):
    settings = every(length=[256], row=[0, 31, 32, 127, 128, 200], k=[0, 17, 63, 64, 255])
    blocked = runpy.run_path(str(COURSE.solution_path("nvfp4_scale_layout")))["nvfp4_scale_layout"]
    layout = blocked(np.arange(256 * 16).reshape(256, 16))
    for shown in facts("scale-layout-explorer", settings):
        assert layout[int(shown["offset"])] == shown["plain"]


@long_sweep
@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_swizzles_are_the_exercises(facts, swizzle):
    settings = every(swizzle=[f"{swizzle} bytes"], first=[0, 3], row=[0, 2, 5, 15], piece=[0, swizzle // 16 - 1])
    for setting, shown in zip(settings, facts("swizzle-explorer", settings), strict=True):
        start = 128 * setting["first"]
        offset = reference("swizzle_offset")(setting["row"], 16 * setting["piece"], swizzle, start)
        assert 128 * shown["line"] + 16 * shown["place"] == start + offset, setting


@pytest.mark.parametrize(("expected", "ending"), [(1, "A race"), (2, "All 6 tiles"), (3, "A deadlock")])
def test_a_ring_ends_as_its_count_of_arrivals_decides(show, expected, ending):
    page = show("mbarrier-pipeline")
    page.get_by_text("Just show me").click()
    page.evaluate(TRY, [{"expected": expected, "step": 24}])
    assert ending in page.inner_text(".kci")


@pytest.mark.parametrize(("scheme", "bits"), [("INT4, symmetric", 4), ("INT8, symmetric", 8)])
def test_quantization_is_the_exercises(facts, scheme, bits):
    x = np.random.default_rng(1).standard_normal((20, 16)).astype(np.float32) ** 3
    codes, scales = reference("quantize_symmetric")(x, bits, 16)
    shown = facts("quantization-calc", every(scheme=[scheme], values=[str(row.tolist()) for row in x]))
    assert [each["lost"] for each in shown] == (codes == 0).sum(axis=1).tolist()
    np.testing.assert_allclose([each["scale"] for each in shown], scales.ravel(), rtol=1e-6)


@pytest.mark.parametrize(("name", "dtype"), [("FP32", np.float32), ("FP16", np.float16)])
def test_softmax_breaks_where_numpys_does(facts, name, dtype):
    rows = [[11, 11.2, 3], [88, 89, 91], [-20, -30], [-120, -200], [1, 2, 3]]
    with np.errstate(all="ignore"):
        expected = [np.isnan(powers / powers.sum()).sum() for powers in (np.exp(np.array(row, dtype)) for row in rows)]
    assert [each["broken"] for each in facts("softmax-viz", every(type=[name], logits=map(str, rows)))] == expected


@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [
        ("hierarchy-explorer", {"blocks": 200, "threads": 97}, {"warps": 800, "idle": 6200, "busy": 132}),
        ("warp-visualizer", {"condition": "thread < n", "n": 32}, {"issued": 5, "used": 100}),
        ("warp-visualizer", {"condition": "thread < n", "n": 33}, {"issued": 8}),
        ("memory-tier-explorer", {"side": 8192}, {"megabytes": 2**28 / 1e6, "micros": 2**28 / 3.35e6}),
        ("index-calculator", {"n": 97, "threads": 32}, {"spare": 31, "blocks": 4, "block": 2, "thread": 11}),
        ("matrix-mult-viz", {"y": 0, "x": 0}, {"value": -2 * -1 + 1 * 2 + 4 * 2, "flops": 120}),
        ("tile-coord-viz", {"down": 0}, {"masked": 12, "programs": 6, "corner": 8}),
        ("data-reuse-viz", {"height": 16, "width": 16}, {"loads": 512, "saving": 16, "intensity": 4}),
        ("bandwidth-calculator", {"megaflops": 134_000, "micros": 4000}, {"least": 2000, "share": 50}),
        ("bandwidth-calculator", {"megaflops": 0, "megabytes": 335}, {"least": 100, "intensity": 0}),
        ("double-buffer-viz", {"buffers": 1}, {"total": 25, "gain": 1}),
        ("double-buffer-viz", {"buffers": 3, "latency": 4}, {"total": 21}),
        ("qk-calculator", {"query": "0 0 0 0"}, {"score": 0, "weight": 1 / 3, "output": 20}),
        ("online-softmax-sim", {"logits": "1000, 1001, 0", "size": 1}, {"rescales": 1, "total": 1 + np.exp(-1)}),
        ("kv-cache-calculator", {"keys": "FP8", "values": "NVFP4"}, {"perToken": 51_200, "fit": 166}),
        ("swizzle-explorer", {"swizzle": "none, rows of 128"}, {"place": 1, "line": 5, "turns": 8}),
        ("mbarrier-pipeline", {"step": 1}, {"phase": 0, "arrivals": 0, "bytes": 4096}),
        ("mbarrier-pipeline", {"step": 3}, {"phase": 1, "arrivals": 1, "bytes": 0}),
        ("mbarrier-pipeline", {"step": 24}, {"phase": 3, "arrivals": 2, "bytes": 0}),
        ("tensor-memory-map", {}, {"column": 128 + 4 + 2, "lane": 6, "byte": 2, "used": 144, "allocated": 256}),
        ("tensor-memory-map", {"wanted": "a sum", "products": 2}, {"column": 100, "lane": 70, "allocated": 512}),
        ("tensor-memory-map", {"wanted": "a scale of B", "width": 256, "row": 200}, {"column": 264 + 8 + 6, "lane": 8}),
        ("tensor-memory-map", {"wanted": "a scale of B", "width": 64, "row": 40}, {"column": 72 + 4 + 1, "used": 80}),
    ],
)
def test_a_case_worked_by_hand(facts, name, setting, expected):
    (shown,) = facts(name, [setting])
    assert {key: shown[key] for key in expected} == pytest.approx(expected)
