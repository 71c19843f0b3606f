"""A PyTorch layer that keeps its weights in NVFP4, and calls the GEMV for a single token."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained
from autograder.exercises.model import PythonExercise
from course.common.nvfp4 import BLOCK, E2M1_VALUES, E4M3_VALUES, draw_scales

from .linear import WEIGHED_SHAPE

MOST_BITS = 4.75  # for each weight: 4.5, and room for tables
# As a share of the largest output. One wrong code moves an output by a few percent of that.
TOLERANCES = {"float32": 2e-3, "float16": 4e-3, "bfloat16": 2.5e-2}
WEIGHT_G, X_G = 1e-5, 7e-4  # as in real models, the sums overflow FP16 before these are applied, and their product is 0


class Run(BaseModel):
    """The referee's record."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    y: np.ndarray
    calls: int
    restored: bool
    bits: float  # for each weight of a large layer; 0 in a case that weighs none
    exact: bool = True  # that layer gives back the weights that NVFP4 holds without rounding
    gemv_sums: np.ndarray | None = None  # before alpha


def clear_of_ties(draw: Draw, shape: tuple[int, ...], g: float) -> np.ndarray:
    """Values that round by much, yet lie so far from any tie that every order of operations gives the same codes."""
    groups = math.prod(shape) // BLOCK
    scales = E4M3_VALUES[draw_scales(draw, groups, BLOCK, low=32, high=416)]
    places = draw.rng.integers(0, 7, (groups, BLOCK)) + draw.rng.uniform(-0.45, 0.45, (groups, BLOCK))
    values = np.interp(np.abs(places), np.arange(8), E2M1_VALUES[:8])
    values[np.arange(groups), draw.rng.integers(BLOCK, size=groups)] = 6 * draw.rng.uniform(0.98, 1.02, groups)
    first = draw.rng.integers(groups)
    scales[first], values[first, values[first].argmax()] = 448, 6
    return (draw.rng.choice([-g, g], values.shape) * scales * values).reshape(shape).astype(np.float32)


def layer_arguments(
    draw: Draw, m: int, x: tuple[int, ...], bias: bool = False, dtype: str = "float32"
) -> dict[str, Any]:
    weight, inputs = clear_of_ties(draw, (m, x[-1]), WEIGHT_G), clear_of_ties(draw, x, X_G)
    if draw.family == "zero":
        inputs[...] = 0
    offsets = draw(m, family="normal") / 50 if bias else None
    return {"weight": weight, "bias": offsets, "x": inputs, "dtype": dtype}


def compare_layers(result: Any, expected: Any, weight: np.ndarray, bias: Any, x: np.ndarray, dtype: str) -> str | None:
    run, right = Run.model_validate(result), Run.model_validate(expected)
    if run.calls != right.calls:
        path = (
            "one token, which takes one call" if right.calls else "several tokens, which take the dequantized weights"
        )
        return Explained("wrong_path", f"The layer calls `gemv` {run.calls} times. An x of shape {x.shape} is {path}.")
    errors = np.nan_to_num(np.abs(run.y - right.y), nan=np.inf)
    bound = TOLERANCES[dtype] * np.abs(right.y).max()
    if errors.max() > bound:
        at = np.unravel_index(errors.argmax(), errors.shape)
        path = "through `gemv`" if right.calls else "with dequantized weights and x as it is"
        problem = f"`y[{', '.join(map(str, at))}]` is {run.y[at]:.5g}, and {path} it should be {right.y[at]:.5g}."
        return _explained(problem, run.y, right.y, bound, weight, bias, x)
    if run.gemv_sums is not None and not _is_multiple(run.y - (0 if bias is None else bias), run.gemv_sums, 2 * bound):
        return Explained("wrong_path", "The layer calls `gemv`, but its output does not come from that call's result.")
    if not run.exact:
        return f"A layer of {WEIGHED_SHAPE[0]} x {WEIGHED_SHAPE[1]} weights, each exact in NVFP4, gives wrong results."
    if run.bits > MOST_BITS:
        problem = f"The layer holds {run.bits:.1f} bits for each weight, and NVFP4 needs 4.5."
        return Explained("weights_kept", f"{problem} Keep only the packed form.")
    if not run.restored:
        problem = "A layer that loads this one's `state_dict()` gives other results."
        return Explained("not_buffers", f"{problem} Register every tensor as a buffer.")
    return None


def _is_multiple(values: np.ndarray, of: np.ndarray, bound: float) -> bool:
    values, of = values.ravel(), np.nan_to_num(of.ravel()).astype(np.float64)
    return bool(np.abs(values - of * (of @ values) / (of @ of or 1)).max() <= bound)


def _explained(
    problem: str, got: np.ndarray, right: np.ndarray, bound: float, weight: np.ndarray, bias: Any, x: np.ndarray
) -> str:
    if np.isnan(got).any() and not x.any():
        return Explained("zero_global_scale", f"{problem} This x is all zeros, so your g is 0 and you divide by it.")
    if np.isinf(got).any():
        return Explained("overflow", f"{problem} The sum fits in FP16 only once `alpha` holds both global scales.")
    if bias is not None and np.abs(got + bias - right).max() <= bound:
        return Explained("bias_dropped", f"{problem} The difference is the bias.")
    if got.size > 2 and x.any() and got.any() and np.isfinite(got).all():
        factor = np.vdot(got, right) / np.vdot(right, right)
        if np.abs(got - factor * right).max() <= abs(factor) * bound:
            return Explained("constant_factor", f"{problem} Each is {factor:.4g} times what it should be.")
    swapped = x.reshape(-1, 2)[:, ::-1].reshape(x.shape) @ weight.T + (0 if bias is None else bias)
    if got.size > 2 and 3 * np.linalg.norm(got - swapped) < np.linalg.norm(got - right):
        return Explained("nibbles_swapped", f"{problem} Neighbours have changed places in their byte.")
    return problem


EXERCISES = (
    PythonExercise(
        id="nvfp4_linear",
        notebook="week5/05_production_integration",
        marks=10,
        arguments=layer_arguments,
        compare=compare_layers,
        imports=("torch",),
        driver=f"{__package__}.layer:drive",
        referee=f"{__package__}.linear:referee",
        cases=(
            case(m=5, x=(2, 16)),
            case(m=7, x=(1, 3, 48), bias=True),
            case(m=3, x=(1, 32)),
            case(m=7, x=(1, 1, 48), bias=True),
            case("zero", m=3, x=(1, 32), bias=True),
            case(m=5, x=(32,), dtype="float16"),
            case(m=5, x=(2, 1, 32), bias=True, dtype="bfloat16"),
        ),
        hints=(
            "Write `quantize` and `dequantize` first, and try them on `E2M1 * 448`, which should come back unchanged. "
            "The first two cases need only those and the prefill path.",
            "Convert to float32 before anything else: in FP16 the product of the two global scales is 0. Divide by "
            "the scale as it was rounded to E4M3, and keep `g` a tensor, with `torch.where` for an input of zeros.",
            "x is one token when it has exactly K elements, whatever its shape. `gemv` wants a batch axis of 1 in "
            "front of all five arguments, and returns FP16. Give the result x's dtype and leading axes, then the bias.",
        ),
    ),
)
