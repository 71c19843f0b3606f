"""What the families with 4-bit weights share: NVFP4 in torch, and Humming, which is vLLM's kernels for them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from course.common import nvfp4

NVFP4 = {"dtype": "float4e2m1", "group_size": nvfp4.BLOCK, "scale_dtype": "float8e4m3"}


def decoded(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Return (..., K) values in FP32, from NVFP4's (..., K / 2) bytes of codes and (..., K / 16) of scales."""
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).view(*scales.shape, nvfp4.BLOCK)
    values = torch.as_tensor(nvfp4.E2M1_VALUES, device=packed.device)[codes.int()]
    return (values * scales.view(torch.float8_e4m3fn).float()[..., None]).flatten(-2)


def humming_product(
    packed: torch.Tensor, scales: torch.Tensor, config: Mapping[str, Any], rows: int
) -> Callable[[torch.Tensor, torch.Tensor], object]:
    """Repack (N, K / 2) bytes of weights, and return `product(inputs, out)` for (rows, K) and (rows, N) in FP16.

    `config` is Humming's name for their format. The even code is the low nibble, and an integer's code is 8 above it.
    """
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    n, k = packed.shape[0], 2 * packed.shape[1]
    with torch.device(packed.device):
        layer = HummingLayer(shape_n=n, shape_k=k, weight_config=dict(config), torch_dtype=torch.float16)
    layer.load_from_tensors({"weight": packed.view(torch.int32), "weight_scale": scales.view(layer.weight_scale.dtype)})
    layer.transform()
    # Its own choice for this many rows. Left to itself, it compiles its choices for every number of rows.
    [tuning] = (each for above, upto, each in get_heuristics_config(layer.humming_config) if above < rows <= upto)
    return partial(layer, tuning_config=tuning)
