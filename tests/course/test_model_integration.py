"""The integration notebook's machinery: a saved answer on torch tensors, and the model with and without a network."""

import runpy

import nbformat
import numpy as np
import pytest
import torch

from autograder.answer import Answer, cell_body
from autograder.course import Course
from autograder.exercises.cases import Draw
from autograder.submission import in_torch
from course.common import language_model, nvfp4
from course.week3.day18_validate_submit.exercises import edges_arguments, nvfp4_gemv_edges
from course.week5.n05_production_integration.exercises import clear_of_ties
from course.week5.n05_production_integration.linear import stand_in_gemv

pytestmark = pytest.mark.slow

KERNEL, NOTEBOOK = "nvfp4_gemv_edges", "week3/day18_validate_submit.ipynb"
LAST = "week5/05_production_integration.ipynb"
TINY = {"vocab_size": 256, "hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 3}


@pytest.fixture(scope="module")
def layer(course):
    return runpy.run_path(course.solution_path("nvfp4_linear"))


@pytest.fixture
def launcher(judge, course):
    return in_torch.TensorLauncher(judge, KERNEL, course.solution(KERNEL))


@pytest.fixture
def device(judge):
    return "cuda" if judge.gpu else "cpu"


@pytest.fixture
def saved_launcher(judge, monkeypatch):
    monkeypatch.setattr(in_torch.workspace(), "judge", judge)
    return in_torch.saved_launcher


def operands(device, m=5, k=48):
    arguments = edges_arguments(Draw(np.random.default_rng(k), "summable"), m, k, batches=2)
    del arguments["c"]
    tensors = [torch.tensor(arguments[name], device=device) for name in ("a", "b", "sfa", "sfb", "alpha")]
    return tensors, nvfp4_gemv_edges(**arguments)["c"].value


def test_the_kernel_and_the_stand_in_give_the_oracles_result(launcher, device):
    for m, k in [(5, 48), (3, 96), (5, 48)]:
        tensors, expected = operands(device, m, k)
        c = torch.zeros(2, m, dtype=torch.float16, device=device)
        launcher(*tensors, k, c)
        assert np.array_equal(c.cpu(), expected) and torch.equal(c, stand_in_gemv(*tensors))


def test_a_kernel_waits_for_torchs_stream_and_torch_for_it(gpu, launcher):
    (a, *others), expected = operands("cuda")
    late, c = torch.zeros_like(a), torch.zeros(2, 5, dtype=torch.float16, device="cuda")
    launcher(late, *others, 48, c)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        launcher(late.copy_(a), *others, 48, c)
        assert np.array_equal(c.cpu(), expected)


def test_a_strided_tensor_is_refused(launcher):
    tensors, _ = operands("cpu")
    with pytest.raises(ValueError, match="contiguous"):
        launcher(*tensors, 48, torch.zeros(5, 2, dtype=torch.float16).T)


def test_a_saved_notebooks_kernel_is_used(saved_launcher, course, capsys):
    assert saved_launcher(KERNEL, course.root / "source" / NOTEBOOK)
    assert "Using your" in capsys.readouterr().out


def test_a_wrong_kernel_gives_way_to_the_reference(saved_launcher, course, tmp_path, capsys):
    right = course.solution(KERNEL)
    (tmp_path / "mine.py").write_text(right.python)
    (tmp_path / "mine.cu").write_text(right.cuda.replace("sum * alpha[batch]", "sum"))
    assert saved_launcher(KERNEL, tmp_path / "mine.py")._answer == right
    assert "fails its check" in capsys.readouterr().out


def test_with_no_answer_and_no_reference_there_is_no_kernel(saved_launcher, course, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Course, "find", lambda: Course(tmp_path))
    assert saved_launcher(KERNEL, course.root / "release" / NOTEBOOK) is None
    said = capsys.readouterr().out
    assert "holds no answer" in said and "no kernel will run" in said


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_torch_quantizer_follows_day_13b_on_the_graded_inputs(layer, course, dtype):
    x = torch.tensor(clear_of_ties(Draw(np.random.default_rng(5), "normal"), (300, 160), 1e-5))
    packed, scales, _ = runpy.run_path(course.solution_path("nvfp4_quantize"))["nvfp4_quantize"](x.numpy())
    ours = layer["quantize"](x.to(dtype))
    assert np.array_equal(nvfp4.decoded(ours[0].numpy(), ours[1].numpy()), nvfp4.decoded(packed, scales))


def test_without_transformers_there_is_no_model(monkeypatch, capsys):
    monkeypatch.setattr(language_model, "find_spec", lambda name: None)
    assert language_model.load(on_gpu=False) is None
    assert "not installed" in capsys.readouterr().out


def test_without_a_network_a_random_model_takes_both_paths(layer, launcher, device, tmp_path, monkeypatch, capsys):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("transformers")
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(language_model, "ARCHITECTURE", language_model.ARCHITECTURE | TINY)
    before, calls = language_model.load(device == "cuda"), []
    assert "RANDOM" in capsys.readouterr().out

    def gemv(a, b, sfa, sfb, alpha):
        c = a.new_empty(a.shape[:2], dtype=torch.float16)
        launcher(a, b, sfa, sfb, alpha, 2 * a.shape[2], c)
        calls.append(torch.allclose(c, stand_in_gemv(a, b, sfa, sfb, alpha), rtol=2e-3, atol=1e-6))
        return c

    score = before.perplexity()
    after = before.replacing(lambda _, old: layer["nvfp4_linear"](old.weight, old.bias, gemv))
    assert after.perplexity() == pytest.approx(score, rel=0.05) and calls == []
    after.reply("Why?", 3)
    assert calls == [True] * 2 * 14
    assert before.perplexity() == score == pytest.approx(before.perplexity(token_by_token=True), rel=0.01)
    saved = sum(old.weight.numel() for old in before.linear_layers().values()) * (16 - 4.5) / 8 - 14 * 4
    assert before.megabytes() - after.megabytes() == pytest.approx(saved / 1e6)


@pytest.fixture(scope="module")
def quantize_rows(judge, course):
    cells = {cell.id: cell.source for cell in nbformat.read(course.root / "source" / LAST, as_version=4).cells}
    answer = Answer(cuda=cell_body(cells["rows-cuda"]), python=cell_body(cells["rows-python"]))

    def quantized(x):
        packed, scales = (torch.zeros(len(x), x.shape[1] // share, dtype=torch.uint8) for share in (2, 16))
        in_torch.TensorLauncher(judge, "quantize_rows", answer)(x.bfloat16(), packed, scales, g := torch.zeros(len(x)))
        return nvfp4.decoded(packed.numpy(), scales.numpy()), g.numpy()

    return quantized


def awkward_rows(k):
    """Normal values, equal ones, an outlier, zeros, and groups that rounding makes as long as it can."""
    rows = torch.randn(5, k, generator=torch.manual_seed(k))
    rows[1], rows[2, -1], rows[3], rows[4] = 1e-3, 1e3, 0, torch.tensor([6] + [0.26] * 15).repeat(k // 16)
    return rows


@pytest.mark.parametrize("k", [576, 14336])
def test_no_product_of_the_notebooks_quantized_rows_overflows_fp16(quantize_rows, k):
    values, _ = quantize_rows(awkward_rows(k))
    assert np.abs(values @ values.T).max() < 65504


@pytest.mark.parametrize("k", [576, 14336])
def test_the_notebooks_quantized_rows_are_within_the_formats_error(quantize_rows, k):
    x = awkward_rows(k).numpy()
    values, g = quantize_rows(torch.tensor(x))
    assert (np.linalg.norm(values * g[:, None] - x, axis=1) <= 0.16 * np.linalg.norm(x, axis=1)).all()


def test_the_step_for_a_graph_decodes_what_a_growing_cache_does():
    pytest.importorskip("transformers")
    model = language_model._random(
        language_model.ARCHITECTURE | TINY | {"initializer_range": 1.0}, "cpu", torch.float32
    )
    step, token = model.decoder(length=5)
    first, written = chr(int(token)), []
    for _ in range(5):
        step()
        written.append(int(token))
    assert model.reply(first, 5) == f"(token numbers) {written}"
