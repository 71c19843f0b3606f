from collections.abc import Sequence
from typing import Any

import numpy as np

from autograder.exercises.cases import Draw, case
from autograder.exercises.mistakes import Explained
from autograder.exercises.model import PythonExercise
from autograder.exercises.results import difference

NOTEBOOK = "week5/04_tensor_parallel"
TOLERANCE = 1e-4  # of the largest output: FP32 is about 100 times as close, and FP16 about 10 times as far

Calls = Sequence[Sequence[Any]]  # each rank's x, wq, wk, wv, wo, bias and head_dim


def layer_arguments(draw: Draw, ranks: int, tokens: int, heads: int, kv_heads: int, head_dim: int) -> dict[str, Calls]:
    """Every rank gets arrays of the whole layer's shapes, with NaN for the weights that it has no need of."""
    hidden = 3 * head_dim + 1  # unlike any other size, so that no transposed product fits
    x, bias = draw(tokens, hidden), draw(hidden)
    wq, wk, wv = (draw(hidden, count * head_dim) / hidden**0.5 for count in (heads, kv_heads, kv_heads))
    wo = draw(heads * head_dim, hidden) / (heads * head_dim) ** 0.5
    calls = []
    for own in np.split(np.arange(heads), ranks):
        q = np.isin(np.arange(heads), own).repeat(head_dim)
        kv = np.isin(np.arange(kv_heads), own * kv_heads // heads).repeat(head_dim)
        weights = [np.where(kept, w, np.nan) for kept, w in ((q, wq), (kv, wk), (kv, wv), (q[:, None], wo))]
        calls.append([x, *weights, bias, head_dim])
    return {"calls": calls}


def whole_layer(calls: Calls, causal: bool = True) -> np.ndarray:
    """PyTorch's attention, in float64 and in one process."""
    import torch

    *arrays, head_dims = zip(*calls, strict=True)
    x, wq, wk, wv, wo, bias = (torch.from_numpy(np.fmax.reduce(parts)).double() for parts in arrays)
    q, k, v = ((x @ w).unflatten(1, (-1, head_dims[0])).transpose(0, 1) for w in (wq, wk, wv))
    heads = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    result: np.ndarray = (heads.transpose(0, 1).flatten(1) @ wo + bias).numpy()
    return result


def compare_ranks(record: Sequence[Any], expected: np.ndarray, calls: Calls) -> str | None:
    outputs, collectives = record
    for rank, output in enumerate(outputs):
        if output is None:
            advice = "Every rank returns the output, and `dist.all_reduce` works in place and returns None."
            return Explained("nothing_returned", f"Rank {rank} returned None. {advice}")
        if not isinstance(output, np.ndarray) or (output.shape, output.dtype) != (expected.shape, np.float32):
            return difference(output, expected.astype(np.float32), name=f"the result of rank {rank}")
    for rank, output in enumerate(outputs):
        if not _close(output, expected):
            place = np.unravel_index(np.argmax(np.abs(output - expected)), expected.shape)
            problem = f"On rank {rank}, `out[{place[0]}, {place[1]}]` is {output[place]:.5g}, and should be "
            problem += f"{expected[place]:.5g}."
            found = _cause(outputs, expected, calls)
            return Explained(found[0], f"{problem} {found[1]}") if found else problem
    if len(collectives) > 1:
        message = f"The output is right, but it took {len(collectives)} collectives, the first being {collectives[0]}."
        return Explained("too_many_collectives", f"{message} Each costs a wait for every rank. One is enough.")
    return None


def _cause(outputs: list[np.ndarray], expected: np.ndarray, calls: Calls) -> tuple[str, str] | None:
    ranks, bias, first = len(calls), calls[0][5], outputs[0]
    if np.isnan(outputs).any():
        return "another_ranks_weights", (
            "A rank has used weights that are not its own. Check its columns of `wq`, the same rows of `wo`, and the "
            "KV heads that its query heads use."
        )
    if any(_close(np.sum(outputs, axis=0), expected + extra * bias) for extra in (0, ranks - 1)):
        return "not_reduced", "Each rank holds only its own part of the sum. The ranks must add their parts up."
    if _close(first, expected):
        return "only_one_rank_has_it", "Rank 0 is right, but every rank needs the sum for the next layer."
    if _close(first, expected + (ranks - 1) * bias):
        return "bias_on_every_rank", f"The bias is in there {ranks} times: every rank added it before the sum."
    if _close(first, expected - bias):
        return "bias_left_out", "The bias is missing."
    if _close(first - bias, ranks * (expected - bias)):
        return "reduced_twice", f"The sum is {ranks} times too large. After an all-reduce, each rank has all of it."
    if _close(ranks * (first - bias), expected - bias):
        return "averaged", f"The sum is {ranks} times too small. The ranks hold parts of one sum, so do not average."
    if _close(first, whole_layer(calls, causal=False)):
        return "no_causal_mask", "Every token sees the tokens after it. The attention must be causal."
    return None


def _close(got: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.abs(got - expected).max() <= TOLERANCE * np.abs(expected).max())


EXERCISES = (
    PythonExercise(
        id="tensor_parallel_attention",
        notebook=NOTEBOOK,
        marks=8,
        imports=("torch", "numpy"),
        arguments=layer_arguments,
        driver="autograder.planner.relayed_rank:drive",
        referee="autograder.planner.relay:referee",
        oracle=whole_layer,
        compare=compare_ranks,
        cases=(
            case(ranks=2, tokens=3, heads=4, kv_heads=4, head_dim=2),
            case(ranks=4, tokens=7, heads=8, kv_heads=4, head_dim=8),
            case(ranks=4, tokens=5, heads=8, kv_heads=2, head_dim=4),
        ),
        hints=(
            "A rank runs `attention_layer` as it stands, on a smaller layer. Nearly all the work is in four slices.",
            "Work in heads, and multiply by `head_dim` last. Query head h uses KV head h // (heads // kv_heads), so "
            "find the KV heads of your first and your last query head, and take those and all between.",
            "`wq`, `wk` and `wv` are cut by columns, and `wo` by rows. Whatever a rank adds before the all-reduce is "
            "counted once for every rank.",
        ),
    ),
)
