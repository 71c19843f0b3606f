"""The INT4 GEMV, with a scale for each 32 weights."""

from functools import partial
from typing import Any

import torch

from autograder.exercises.cases import case
from autograder.timing import BARE_READ, Library
from benchmarks.sweep.family import Family, Peer, Tensors
from benchmarks.sweep.four_bit import humming_product
from course.week2.day13a_int8_int4.exercises import GROUP

SHAPES = ((8192, 8192), (4096, 4096), (14336, 4096), (4096, 14336), (1024, 4096), (11008, 5120), (7168, 16384))
OFFSET_BINARY = 0x88  # both libraries store a weight plus 8, which is its two's complement with the top bit flipped
INNER_K_TILES = (2, 4, 8)  # the layouts that torch offers


def reference(packed: Any, scales: Any, x: Any) -> Tensors:
    nibbles = torch.stack([packed & 15, packed >> 4], dim=-1).view(*scales.shape, GROUP)
    return {"y": (((nibbles ^ 8).float() - 8) * scales.float()[..., None]).flatten(-2) @ x}


def for_humming(packed: Any, scales: Any, x: Any, y: Any) -> tuple[Any, Any, Any]:
    product = humming_product(packed ^ OFFSET_BINARY, scales, {"dtype": "uint4", "group_size": GROUP}, 1)
    return product, x[None].half(), y.new_empty((1, len(y)), dtype=torch.float16)


def for_torch(packed: Any, scales: Any, x: Any, y: Any) -> tuple[Any, Any, Any]:
    even_first = (packed << 4 | packed >> 4) ^ OFFSET_BINARY
    layouts = {tiles: torch._convert_weight_to_int4pack(even_first, tiles) for tiles in INNER_K_TILES}
    return x[None].bfloat16(), layouts, torch.stack([scales.T, torch.zeros_like(scales.T)], dim=-1).bfloat16()


def torch_product(tiles: int, x: Any, layouts: Any, scales_and_zeros: Any) -> Any:
    return torch._weight_int4pack_mm(x, layouts[tiles], GROUP, scales_and_zeros)


HUMMING = Library("Humming", lambda product, x, y: product(x, y), prepare=for_humming)
FIRST, *OTHERS = (partial(torch_product, tiles) for tiles in INNER_K_TILES)
TORCH = Library("torch's INT4 kernel", FIRST, prepare=for_torch, alternatives=tuple(OTHERS))

FAMILY = Family(
    title="The INT4 GEMV",
    exercise="gemv_int4",
    solutions=("gemv_int4_words",),
    cases=tuple(case(m=m, k=k) for m, k in SHAPES),
    peers=(
        Peer(BARE_READ),
        Peer(HUMMING, needs="humming", results=lambda product, x, y: {"y": y}),
        Peer(TORCH, results=lambda *prepared: {"y": FIRST(*prepared)}),
    ),
    reference=reference,
    tolerance=0.03,  # torch rounds the vector, the scales and each scaled weight to BF16
    note="The solution works in FP32 on the weights as they are stored. Humming is handed the vector in FP16 and "
    "`torch._weight_int4pack_mm` in BF16, and both their weights repacked. "
    "It loses to Humming where K is no multiple of a program's step, which is 2,048 or 4,096 weights.",
)
