"""Record what torchao makes of some tensors, for the tests of four-bit formats, and compare it with the reference.

pip install --target /tmp/peer --no-deps torchao==0.18.0
PYTHONPATH=/tmp/peer python tools/record_torchao.py
"""

import runpy
from pathlib import Path

import numpy as np
import torch
import torchao
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.prototype.mx_formats.utils import to_blocked

from autograder import values
from autograder.course import Course
from course.common.nvfp4_quantizing import compare_quantized

FIXTURE = Path(__file__).parent.parent / "tests" / "data" / "torchao_nvfp4.json"
CREDIT = f"Outputs of torchao {torchao.__version__} (https://github.com/pytorch/ao, BSD-3-Clause), on the CPU."


def tensors(rows: int, k: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((rows, k), dtype=np.float32)
    factors = rng.choice([0, 1e-6, 1e-5, 1e-4, 1e-2, 1], (rows, k // 16)).repeat(16, axis=1)
    return {
        "normal": normal,
        "heavy-tailed": (0.02 * rng.standard_t(3, (rows, k))).astype(np.float32),
        "uneven blocks": (normal * factors).astype(np.float32),
        "bfloat16": torch.from_numpy(normal).bfloat16().float().numpy(),
        "small integers": rng.integers(-12, 13, (rows, k)).astype(np.float32),  # full of ties
    }


def quantized(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    g = per_tensor_amax_to_scale(torch.from_numpy(x).abs().max())
    scales, packed = nvfp4_quantize(torch.from_numpy(x), per_tensor_scale=g)
    return packed.numpy(), scales.view(torch.uint8).numpy(), g.item()


def main() -> None:
    scales = np.random.default_rng(0).integers(1, 127, (130, 5), dtype=np.uint8)
    record = {
        "credit": CREDIT,
        "made by": "tools/record_torchao.py",
        "quantized": {name: {"x": x, "result": quantized(x)} for name, x in tensors(4, 128).items()},
        "layout": {"scales": scales, "result": to_blocked(torch.from_numpy(scales)).numpy()},
    }
    FIXTURE.parent.mkdir(exist_ok=True)
    FIXTURE.write_text(values.dumps(record, indent=1) + "\n", encoding="utf-8")

    reference = runpy.run_path(str(Course.shipped().solution_path("nvfp4_quantize")))["nvfp4_quantize"]
    for name, x in tensors(256, 4096).items():
        ours, theirs = reference(x), quantized(x)
        changed = ours[0] ^ theirs[0]
        codes = (np.count_nonzero(changed & 0xF) + np.count_nonzero(changed >> 4)) / x.size
        scales_changed = np.mean(ours[1] != theirs[1])
        verdict = compare_quantized(list(theirs), list(ours), x) or "only ties"
        print(f"{name:15} {codes:.4%} of the codes and {scales_changed:.4%} of the scales differ: {verdict}")


if __name__ == "__main__":
    main()
